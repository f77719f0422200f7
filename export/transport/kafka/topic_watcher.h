/* Reads ranges of a topic, including aborted records. Joins no consumer group and contacts no group
 * coordinator. Owned by one thread. */
#pragma once

#include "base/jansson_util.h"
#include "config/config.h"
#include "export/transport/kafka/topic_position.h"
#include "export/transport/message/message.h"
#include "export/transport/message/offset_tracker.h"

typedef struct TopicWatcher TopicWatcher;
TopicWatcher *topic_watcher_new(const Config *config, GError **error);
void topic_watcher_free(TopicWatcher *watcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TopicWatcher, topic_watcher_free)

typedef struct {
    Message message;
    bool is_ref;       /* `message.document` is a ref pointer */
    int64_t timestamp; /* in microseconds */
    int partition;
} TopicRecord;

typedef struct {
    const char *topic;
    CancelToken *cancel;
    int64_t fetch_timeout; /* the longest wait for a record, in microseconds; 0 is 30 s */

    /* Called for each record that rowfold wrote. */
    bool (*visit)(void *context, const TopicRecord *record, GError **error);
    void *context;
} TopicScan;

/* Visits the messages from `position` to the end of the topic whose offsets are not in `own_offsets`, and
 * fetches nothing if there are none. Returns the end position, which the caller owns. An outage is an
 * ERROR_UNAVAILABLE. */
json_t *topic_watcher_read_gaps(TopicWatcher *watcher, const TopicScan *scan, const json_t *position,
                                OffsetTracker *own_offsets, GError **error);

/* Visits the messages among the last `record_count` records of each partition. */
[[nodiscard]] bool topic_watcher_read_tail(TopicWatcher *watcher, const TopicScan *scan, int64_t record_count,
                                           GError **error);

/* Visits the retained messages from `start_position` (null: the oldest) to `end_position`. */
[[nodiscard]] bool topic_watcher_read_range(TopicWatcher *watcher, const TopicScan *scan,
                                            const json_t *start_position, const json_t *end_position,
                                            GError **error);

/* Visits the retained messages of `ranges`, which has an element for each partition. */
[[nodiscard]] bool topic_watcher_read_offsets(TopicWatcher *watcher, const TopicScan *scan,
                                              const OffsetRange *ranges, int partition_count, GError **error);

/* The position of the oldest retained record, and of the end. They have no partition if `topic` does not
 * exist. The caller owns them. */
json_t *topic_watcher_get_start(TopicWatcher *watcher, const char *topic, GError **error);
json_t *topic_watcher_get_end(TopicWatcher *watcher, const char *topic, GError **error);

/* As kafka_position_query_end: returns the end, or fails with ERROR_POSITION_LOST if `position` is invalid.
 */
json_t *topic_watcher_verify_position(TopicWatcher *watcher, const char *topic, const json_t *position,
                                      GError **error);
