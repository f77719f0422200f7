/* The offsets that this process's producers wrote, according to their delivery reports. Thread-safe; its
 * mutex is acquired after a producer's. */
#pragma once

#include "base/cancel.h"
#include "base/vector.h"

typedef struct {
    int64_t start, end; /* `end` is exclusive */
} OffsetRange;

typedef VECTOR(OffsetRange) OffsetRanges;

typedef struct OffsetTracker OffsetTracker;
OffsetTracker *offset_tracker_new(void);
void offset_tracker_free(OffsetTracker *tracker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OffsetTracker, offset_tracker_free)

/* A send lasts from before records are queued until all of them are reported. Returns its ID. */
size_t offset_tracker_begin_send(OffsetTracker *tracker);
void offset_tracker_end_send(OffsetTracker *tracker, size_t send_id);

/* Waits for the end of the sends that began before this call. Fails with ERROR_CANCELLED. */
[[nodiscard]] bool offset_tracker_wait_for_sends(OffsetTracker *tracker, CancelToken *cancel, GError **error);

/* The ranges of a partition must be added in ascending order. */
void offset_tracker_add_range(OffsetTracker *tracker, const char *topic, int partition, OffsetRange range);

/* Appends to `gaps` the untracked subranges of `range`, in ascending order. Discards the offsets before
 * `range.start`. */
void offset_tracker_find_gaps(OffsetTracker *tracker, const char *topic, int partition, OffsetRange range,
                              OffsetRanges *gaps);
