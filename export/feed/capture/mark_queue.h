/* Marks the keys of a bulk update in slices, between which capture reads on, so that the changes of other
 * datasets do not wait for them. A dataset's position is stored only after its earlier keys are marked, so
 * the log repeats the keys that are still queued when capture ends. Not thread-safe. */
#pragma once

#include "export/feed/context/context.h"

typedef struct {
    FeedContext *feed;
    size_t max_key_count;
    GQueue entries; /* oldest first */
    size_t key_count;
    int64_t next_slice_time; /* monotonic */
} MarkQueue;

/* About 50 MiB for integer keys. */
constexpr size_t MAX_QUEUED_KEY_COUNT = 1'000'000;

/* With a `max_key_count` of 0, every key is marked at once. */
void mark_queue_init(MarkQueue *queue, FeedContext *feed, size_t max_key_count);
void mark_queue_clear(MarkQueue *queue);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MarkQueue, mark_queue_clear)

/* Marks `keys` if they are few, and otherwise moves them to the queue. */
[[nodiscard]] bool mark_queue_add(MarkQueue *queue, const FeedDataset *dataset, ByteSet *keys,
                                  GError **error);

/* If `dataset` has queued keys, copies its binlog `position` to store it after them, and returns true. */
bool mark_queue_defer_position(MarkQueue *queue, const FeedDataset *dataset, const char *position);

/* Marks one slice, unless that would take more than half of the time. */
[[nodiscard]] bool mark_queue_mark_slice_if_due(MarkQueue *queue, GError **error);
