#include "export/transport/message/offset_tracker.h"

#include "base/clock.h"
#include "base/lock.h"

constexpr int64_t SEND_POLL_INTERVAL = 20 * MILLISECOND;

struct OffsetTracker {
    pthread_mutex_t mutex;
    GHashTable *partitions; /* "PARTITION TOPIC" to OffsetRanges */
    GQueue open_send_ids;   /* ascending */
    size_t last_send_id;
};

static void free_ranges(void *value) {
    OffsetRanges *ranges = value;
    vector_clear(ranges);
    g_free(ranges);
}

OffsetTracker *offset_tracker_new(void) {
    OffsetTracker *tracker = g_new(OffsetTracker, 1);
    *tracker =
        (OffsetTracker){.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .partitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_ranges)};
    return tracker;
}

void offset_tracker_free(OffsetTracker *tracker) {
    g_hash_table_unref(tracker->partitions);
    g_queue_clear(&tracker->open_send_ids);
    g_free(tracker);
}

size_t offset_tracker_begin_send(OffsetTracker *tracker) {
    SCOPED_LOCK(&tracker->mutex);
    tracker->last_send_id++;
    g_queue_push_tail(&tracker->open_send_ids, GSIZE_TO_POINTER(tracker->last_send_id));
    return tracker->last_send_id;
}

void offset_tracker_end_send(OffsetTracker *tracker, size_t send_id) {
    SCOPED_LOCK(&tracker->mutex);
    g_queue_remove(&tracker->open_send_ids, GSIZE_TO_POINTER(send_id));
}

static size_t get_last_send_id(OffsetTracker *tracker) {
    SCOPED_LOCK(&tracker->mutex);
    return tracker->last_send_id;
}

static bool has_open_send(OffsetTracker *tracker, size_t max_send_id) {
    SCOPED_LOCK(&tracker->mutex);
    const GList *oldest = tracker->open_send_ids.head;
    return oldest && GPOINTER_TO_SIZE(oldest->data) <= max_send_id;
}

bool offset_tracker_wait_for_sends(OffsetTracker *tracker, CancelToken *cancel, GError **error) {
    size_t max_send_id = get_last_send_id(tracker);
    while (has_open_send(tracker, max_send_id))
        if (!cancel_sleep(cancel, SEND_POLL_INTERVAL))
            return cancel_check(cancel, error);
    return true;
}

/* Requires the mutex. */
static OffsetRanges *get_ranges(OffsetTracker *tracker, const char *topic, int partition) {
    g_autofree char *name = g_strdup_printf("%d %s", partition, topic);
    OffsetRanges *ranges = g_hash_table_lookup(tracker->partitions, name);
    if (!ranges) {
        ranges = g_new0(OffsetRanges, 1);
        g_hash_table_insert(tracker->partitions, g_steal_pointer(&name), ranges);
    }
    return ranges;
}

void offset_tracker_add_range(OffsetTracker *tracker, const char *topic, int partition, OffsetRange range) {
    SCOPED_LOCK(&tracker->mutex);
    OffsetRanges *ranges = get_ranges(tracker, topic, partition);
    /* Offsets decrease only if the partition was truncated or recreated. */
    while (ranges->count && ranges->items[ranges->count - 1].end > range.start)
        ranges->count--;
    if (ranges->count && ranges->items[ranges->count - 1].end == range.start)
        ranges->items[ranges->count - 1].end = range.end;
    else
        vector_append(ranges, range);
}

void offset_tracker_find_gaps(OffsetTracker *tracker, const char *topic, int partition, OffsetRange range,
                              OffsetRanges *gaps) {
    SCOPED_LOCK(&tracker->mutex);
    OffsetRanges *ranges = get_ranges(tracker, topic, partition);
    size_t retained_count = 0;
    int64_t gap_start = range.start;
    for (size_t i = 0; i < ranges->count; i++) {
        OffsetRange written = ranges->items[i];
        if (written.end <= range.start)
            continue;
        ranges->items[retained_count++] = written;
        int64_t gap_end = MIN(written.start, range.end);
        if (gap_start < gap_end)
            vector_append(gaps, (OffsetRange){gap_start, gap_end});
        gap_start = written.end;
    }
    ranges->count = retained_count;
    if (gap_start < range.end)
        vector_append(gaps, (OffsetRange){gap_start, range.end});
}
