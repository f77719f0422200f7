#include "export/transport/kafka/topic_watcher.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/position.h"
#include "export/transport/kafka/record.h"

constexpr int REQUEST_TIMEOUT_MS = 2'000;
constexpr int POLL_TIMEOUT_MS = 50;
constexpr int64_t DEFAULT_FETCH_TIMEOUT = 30 * SECOND;

struct TopicWatcher {
    rd_kafka_t *client;
};

typedef struct {
    OffsetRanges ranges; /* the offsets to visit */
    size_t range_index;  /* of the first range that has not been read completely */
    bool is_fetching;
} PartitionCursor;

typedef struct {
    const TopicScan *scan;
    rd_kafka_topic_t *handle;
    PartitionCursor *cursors; /* by partition */
    int partition_count, fetching_count;
} RangeReader;

/* The producer reports outages. */
static void log_client_error(rd_kafka_t *, int, const char *reason, void *) {
    log_debug("kafka: topic watcher: %s", reason);
}

TopicWatcher *topic_watcher_new(const Config *config, GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(config, RD_KAFKA_CONSUMER, error);
    if (!settings)
        return nullptr;
    /* Only librdkafka's simple consumer API works without `group.id`. */
    kafka_set_property(settings, "group.id", nullptr);
    kafka_set_property(settings, "enable.auto.commit", "false");
    kafka_set_property(settings, "enable.partition.eof", "true");
    kafka_set_property(settings, "auto.offset.reset", "earliest");
    rd_kafka_conf_set_error_cb(settings, log_client_error);
    rd_kafka_t *client = kafka_client_new(config, RD_KAFKA_CONSUMER, settings, error);
    if (!client)
        return nullptr;
    TopicWatcher *watcher = g_new(TopicWatcher, 1);
    watcher->client = client;
    return watcher;
}

void topic_watcher_free(TopicWatcher *watcher) {
    kafka_client_free(watcher->client);
    g_free(watcher);
}

static RangeReader create_reader(const TopicScan *scan, int partition_count) {
    return (RangeReader){.scan = scan,
                         .cursors = g_new0(PartitionCursor, (size_t)partition_count),
                         .partition_count = partition_count};
}

static void clear_reader(RangeReader *reader) {
    for (int i = 0; i < reader->partition_count; i++)
        vector_clear(&reader->cursors[i].ranges);
    g_free(reader->cursors);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RangeReader, clear_reader)

static bool fail_read(const RangeReader *reader, rd_kafka_resp_err_t code, GError **error) {
    return kafka_fail_topic(error, code, "read", "Read", reader->scan->topic);
}

static bool start_fetching(RangeReader *reader, rd_kafka_queue_t *queue, GError **error) {
    for (int i = 0; i < reader->partition_count; i++) {
        PartitionCursor *cursor = &reader->cursors[i];
        if (!cursor->ranges.count)
            continue;
        if (rd_kafka_consume_start_queue(reader->handle, i, cursor->ranges.items[0].start, queue) != 0)
            return fail_read(reader, rd_kafka_last_error(), error);
        cursor->is_fetching = true;
        reader->fetching_count++;
    }
    return true;
}

static void stop_fetching(RangeReader *reader, int partition) {
    if (!reader->cursors[partition].is_fetching)
        return;
    rd_kafka_consume_stop(reader->handle, partition);
    reader->cursors[partition].is_fetching = false;
    reader->fetching_count--;
}

/* Returns the first range that ends after `offset`, or null. */
static const OffsetRange *advance_cursor(PartitionCursor *cursor, int64_t offset) {
    while (cursor->range_index < cursor->ranges.count &&
           cursor->ranges.items[cursor->range_index].end <= offset)
        cursor->range_index++;
    return cursor->range_index < cursor->ranges.count ? &cursor->ranges.items[cursor->range_index] : nullptr;
}

static bool handle_event(RangeReader *reader, const rd_kafka_message_t *event, GError **error) {
    if (event->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        stop_fetching(reader, event->partition);
        return true;
    }
    if (event->err)
        return fail_read(reader, event->err, error);
    PartitionCursor *cursor = &reader->cursors[event->partition];
    const OffsetRange *range = advance_cursor(cursor, event->offset);
    KafkaRecord record = {};
    if (range && event->offset >= range->start && kafka_record_parse(event, &record)) {
        TopicRecord topic_record = {record.message, record.is_ref,
                                    rd_kafka_message_timestamp(event, nullptr) * MILLISECOND,
                                    event->partition};
        if (!reader->scan->visit(reader->scan->context, &topic_record, error))
            return false;
    }
    if (!advance_cursor(cursor, event->offset + 1))
        stop_fetching(reader, event->partition);
    return true;
}

static bool consume_events(RangeReader *reader, rd_kafka_queue_t *queue, GError **error) {
    int64_t timeout = reader->scan->fetch_timeout ? reader->scan->fetch_timeout : DEFAULT_FETCH_TIMEOUT;
    for (int64_t last_event_time = clock_get_monotonic(); reader->fetching_count;) {
        if (!cancel_check(reader->scan->cancel, error))
            return false;
        if (clock_get_monotonic() - last_event_time > timeout)
            return fail_read(reader, RD_KAFKA_RESP_ERR__TIMED_OUT, error);
        rd_kafka_message_t *event = rd_kafka_consume_queue(queue, POLL_TIMEOUT_MS);
        if (!event)
            continue;
        bool is_handled = handle_event(reader, event, error);
        rd_kafka_message_destroy(event);
        if (!is_handled)
            return false;
        last_event_time = clock_get_monotonic();
    }
    return true;
}

static bool read_ranges(TopicWatcher *watcher, RangeReader *reader, GError **error) {
    reader->handle = rd_kafka_topic_new(watcher->client, reader->scan->topic, nullptr);
    if (!reader->handle)
        return fail_read(reader, rd_kafka_last_error(), error);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(watcher->client);
    bool succeeded = start_fetching(reader, queue, error) && consume_events(reader, queue, error);
    for (int i = 0; i < reader->partition_count; i++)
        stop_fetching(reader, i);
    rd_kafka_queue_destroy(queue);
    g_clear_pointer(&reader->handle, rd_kafka_topic_destroy);
    return succeeded;
}

static Offsets *query_offsets(TopicWatcher *watcher, const char *topic, int64_t boundary, GError **error) {
    rd_kafka_poll(watcher->client, 0);
    return kafka_offsets_query(watcher->client, topic, boundary, REQUEST_TIMEOUT_MS, error);
}

json_t *topic_watcher_get_start(TopicWatcher *watcher, const char *topic, GError **error) {
    g_autoptr(Offsets) offsets = query_offsets(watcher, topic, RD_KAFKA_OFFSET_BEGINNING, error);
    return offsets ? kafka_offsets_to_position(topic, offsets) : nullptr;
}

json_t *topic_watcher_get_end(TopicWatcher *watcher, const char *topic, GError **error) {
    g_autoptr(Offsets) offsets = query_offsets(watcher, topic, RD_KAFKA_OFFSET_END, error);
    return offsets ? kafka_offsets_to_position(topic, offsets) : nullptr;
}

json_t *topic_watcher_verify_position(TopicWatcher *watcher, const char *topic, const json_t *position,
                                      GError **error) {
    rd_kafka_poll(watcher->client, 0);
    return kafka_position_query_end(watcher->client, topic, position, REQUEST_TIMEOUT_MS, error);
}

bool topic_watcher_read_offsets(TopicWatcher *watcher, const TopicScan *scan, const OffsetRange *ranges,
                                int partition_count, GError **error) {
    g_auto(RangeReader) reader = create_reader(scan, partition_count);
    for (int i = 0; i < partition_count; i++)
        if (ranges[i].start < ranges[i].end)
            vector_append(&reader.cursors[i].ranges, ranges[i]);
    return read_ranges(watcher, &reader, error);
}

bool topic_watcher_read_range(TopicWatcher *watcher, const TopicScan *scan, const json_t *start_position,
                              const json_t *end_position, GError **error) {
    if (!topic_position_exceeds(end_position, start_position))
        return true;
    size_t partition_count = topic_position_count_partitions(end_position);
    g_autofree OffsetRange *ranges = g_new(OffsetRange, partition_count);
    for (size_t i = 0; i < partition_count; i++)
        ranges[i] = (OffsetRange){topic_position_get_offset(start_position, i),
                                  topic_position_get_offset(end_position, i)};
    return topic_watcher_read_offsets(watcher, scan, ranges, (int)partition_count, error);
}

json_t *topic_watcher_read_gaps(TopicWatcher *watcher, const TopicScan *scan, const json_t *position,
                                OffsetTracker *own_offsets, GError **error) {
    g_autoptr(Offsets) start_offsets = kafka_offsets_from_position(scan->topic, position);
    g_assert(start_offsets);
    g_autoptr(json_t) end_position = topic_watcher_verify_position(watcher, scan->topic, position, error);
    g_autoptr(Offsets) end_offsets = kafka_offsets_from_position(scan->topic, end_position);
    /* A record is in the topic before its delivery report arrives. */
    if (!end_offsets || !offset_tracker_wait_for_sends(own_offsets, scan->cancel, error))
        return nullptr;
    kafka_offsets_extend(start_offsets, scan->topic, end_offsets->cnt, 0);
    g_auto(RangeReader) reader = create_reader(scan, end_offsets->cnt);
    for (int i = 0; i < end_offsets->cnt; i++) {
        OffsetRange range = {start_offsets->elems[i].offset, end_offsets->elems[i].offset};
        offset_tracker_find_gaps(own_offsets, scan->topic, i, range, &reader.cursors[i].ranges);
    }
    if (!read_ranges(watcher, &reader, error))
        return nullptr;
    return g_steal_pointer(&end_position);
}

bool topic_watcher_read_tail(TopicWatcher *watcher, const TopicScan *scan, int64_t record_count,
                             GError **error) {
    g_autoptr(Offsets) first_offsets = query_offsets(watcher, scan->topic, RD_KAFKA_OFFSET_BEGINNING, error);
    if (!first_offsets)
        return false;
    g_autoptr(Offsets) end_offsets = query_offsets(watcher, scan->topic, RD_KAFKA_OFFSET_END, error);
    if (!end_offsets)
        return false;
    kafka_offsets_extend(first_offsets, scan->topic, end_offsets->cnt, 0);
    g_autofree OffsetRange *ranges = g_new(OffsetRange, (size_t)end_offsets->cnt);
    for (int i = 0; i < end_offsets->cnt; i++) {
        int64_t end = end_offsets->elems[i].offset;
        ranges[i] = (OffsetRange){MAX(first_offsets->elems[i].offset, end - record_count), end};
    }
    return topic_watcher_read_offsets(watcher, scan, ranges, end_offsets->cnt, error);
}
