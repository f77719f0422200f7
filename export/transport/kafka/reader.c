#include "export/transport/kafka/reader.h"

#include "base/log.h"
#include "base/retry.h"
#include "export/transport/kafka/consumer.h"
#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/record.h"
#include "export/transport/kafka/reorder_filter.h"
#include "export/transport/kafka/topic_watcher.h"

constexpr size_t FLUSH_SIZE = 256 * KIB;
constexpr size_t MAX_RETAINED_SIZE = 16 * MIB;
constexpr int64_t TOPIC_CHECK_INTERVAL = 10 * SECOND;
constexpr int64_t TOPIC_POLL_INTERVAL = SECOND / 2;
constexpr int64_t REF_RETRY_DELAY = SECOND;
constexpr int64_t REF_LOG_INTERVAL = 30 * SECOND;
constexpr int POLL_TIMEOUT_MS = 50;

/* A transaction marker has the broker's time, which the consumer does not see. It is assumed to exceed the
 * timestamp of the next message, or this host's time, by less than this. */
constexpr int64_t MARKER_TIME_MARGIN_MS = 10 * MINUTE / MILLISECOND;

typedef struct {
    KafkaConsumer consumer; /* must be first: handle_assignment casts it to the reader */
    const FeedReadRequest *request;
    RefResolver *resolver;
    Buffer resolved_document;

    Offsets *next_offsets; /* the next offsets to consume; null while the group has assigned no partitions */
    GHashTable *unfinished_partitions; /* the partitions whose end has not been reached */
    ReorderFilter reorder_filter;
    Offsets *rotation_offsets; /* the end offsets at the filter's last rotation; may be null */
    size_t unflushed_size;
    int64_t topic_check_time, end_check_time;
    bool topic_is_new, has_logged_foreign_record;
    GError *rebalance_error; /* set by handle_assignment during a poll */
} KafkaReader;

static bool flush_messages(KafkaReader *reader, GError **error) {
    const FeedReadRequest *request = reader->request;
    if (!reader->unflushed_size)
        return true;
    reader->unflushed_size = 0;
    const char *cluster_id = kafka_position_get_cluster_id(reader->consumer.end_position);
    g_autoptr(json_t) position = request->group
                                     ? nullptr
                                     : kafka_position_new(request->dataset->topic, cluster_id,
                                                          reader->next_offsets, reader->consumer.times);
    if (!request->flush(request->context, position, error))
        return false;
    /* librdkafka ignores the partitions that are assigned to other consumers. */
    if (request->group)
        rd_kafka_offsets_store(reader->consumer.client, reader->next_offsets);
    return true;
}

static void handle_assignment(KafkaConsumer *consumer, rd_kafka_topic_partition_list_t *partitions) {
    KafkaReader *reader = (KafkaReader *)consumer;
    if (!reader->rebalance_error)
        flush_messages(reader, &reader->rebalance_error);
    g_clear_pointer(&reader->next_offsets, rd_kafka_topic_partition_list_destroy);
    g_hash_table_remove_all(reader->unfinished_partitions);
    if (!partitions || reader->rebalance_error)
        return;
    reader->next_offsets =
        kafka_consumer_find_group_position(consumer, reader->topic_is_new, &reader->rebalance_error);
    if (!reader->next_offsets)
        return;
    for (int i = 0; i < partitions->cnt; i++) {
        rd_kafka_topic_partition_t *assignment = &partitions->elems[i];
        kafka_offsets_extend(reader->next_offsets, assignment->topic, assignment->partition + 1, 0);
        assignment->offset = reader->next_offsets->elems[assignment->partition].offset;
        g_hash_table_add(reader->unfinished_partitions, GINT_TO_POINTER(assignment->partition));
    }
}

static void assign_all_partitions(KafkaReader *reader) {
    for (int i = 0; i < reader->next_offsets->cnt; i++)
        g_hash_table_add(reader->unfinished_partitions, GINT_TO_POINTER(i));
    rd_kafka_assign(reader->consumer.client, reader->next_offsets);
}

/* Replaces the ref pointer in `message` with its document. Retries during outages, unless `stop_at_end`. */
static bool resolve_ref(KafkaReader *reader, Message *message, GError **error) {
    const FeedReadRequest *request = reader->request;
    if (request->keep_ref_pointers)
        return true;
    Retry retry = {.max_attempt_count = request->stop_at_end ? 1 : 0, .first_delay = REF_RETRY_DELAY};
    for (int64_t next_log_time = 0;;) {
        g_autoptr(GError) ref_error = nullptr;
        if (ref_resolve(reader->resolver, message->document, &reader->resolved_document, &ref_error))
            break;
        g_prefix_error(&ref_error, "%s: cannot get the document of key `%.*s`: ", request->dataset->name,
                       BYTES_PRINTF_ARGS(message->key));
        if (!flush_messages(reader, error))
            return false;
        if (!request->stop_at_end && error_is_retryable(ref_error) &&
            clock_get_monotonic() >= next_log_time) {
            next_log_time = clock_get_monotonic() + REF_LOG_INTERVAL;
            log_warning("%s; waiting for it", ref_error->message);
        }
        if (!retry_wait(&retry, &ref_error, request->cancel, error))
            return false;
    }
    message->document = buffer_get_bytes(&reader->resolved_document);
    return true;
}

/* Sets the next offset of `partition`, and keeps its time above the timestamp of every earlier record.
 * `has_gap` is whether offsets without a message were skipped, which transaction markers may occupy. */
static void advance_partition(KafkaReader *reader, int partition, int64_t next_offset, int64_t timestamp_ms,
                              bool has_gap) {
    int64_t *offset = &reader->next_offsets->elems[partition].offset;
    if (!reader->request->group) {
        Offsets *times = reader->consumer.times;
        kafka_offsets_extend(times, reader->request->dataset->topic, partition + 1, 0);
        int64_t *time_ms = &times->elems[partition].offset;
        int64_t margin_ms = has_gap ? MARKER_TIME_MARGIN_MS : 1;
        /* The time stays unknown if records with unknown timestamps precede the start position. */
        if (*time_ms || !*offset)
            *time_ms = MAX(*time_ms, MIN(timestamp_ms, INT64_MAX - margin_ms) + margin_ms);
    }
    *offset = next_offset;
}

static bool add_to_reorder_filter(void *filter, const TopicRecord *record, GError **) {
    reorder_filter_accept(filter, &record->message, record->partition);
    return true;
}

static bool read_skipped_messages(KafkaReader *reader, GError **error) {
    const FeedReadRequest *request = reader->request;
    ReorderFilter *filter = &reader->reorder_filter;
    g_autofree OffsetRange *ranges = g_new(OffsetRange, (size_t)filter->partition_count);
    for (int i = 0; i < filter->partition_count; i++)
        ranges[i] = reorder_filter_get_skipped_range(filter, i);
    TopicScan scan = {.topic = request->dataset->topic,
                      .cancel = request->cancel,
                      .visit = add_to_reorder_filter,
                      .context = filter};
    g_autoptr(TopicWatcher) watcher = topic_watcher_new(request->config, error);
    return watcher && topic_watcher_read_offsets(watcher, &scan, ranges, filter->partition_count, error);
}

/* Retries during outages. */
static bool activate_reorder_filter(KafkaReader *reader, GError **error) {
    for (Retry retry = {.first_delay = TOPIC_POLL_INTERVAL}; !reader->reorder_filter.is_active;) {
        g_autoptr(GError) read_error = nullptr;
        if (read_skipped_messages(reader, &read_error))
            reader->reorder_filter.is_active = true;
        else if (!retry_wait(&retry, &read_error, reader->request->cancel, error))
            return false;
    }
    return true;
}

static bool pass_message(KafkaReader *reader, KafkaRecord *record, const rd_kafka_message_t *kafka_message,
                         GError **error) {
    const FeedReadRequest *request = reader->request;
    ReorderFilter *filter = &reader->reorder_filter;
    int partition = kafka_message->partition;
    if (!filter->is_active &&
        !reorder_filter_skip(filter, record->message.key, partition, kafka_message->offset) &&
        !activate_reorder_filter(reader, error))
        return false;
    if (filter->is_active && !reorder_filter_accept(filter, &record->message, partition))
        return true;
    if (record->is_ref && !resolve_ref(reader, &record->message, error))
        return false;
    if (!request->consume(request->context, &record->message, error))
        return false;
    buffer_reset(&reader->resolved_document, MAX_RETAINED_SIZE);
    return true;
}

static bool consume_record(KafkaReader *reader, const rd_kafka_message_t *kafka_message, GError **error) {
    const FeedReadRequest *request = reader->request;
    KafkaRecord record = {};
    if (kafka_record_parse(kafka_message, &record)) {
        if (!pass_message(reader, &record, kafka_message, error))
            return false;
    } else if (!reader->has_logged_foreign_record) {
        reader->has_logged_foreign_record = true;
        log_warning("the Kafka topic `%s` has messages that rowfold did not write; they are skipped",
                    request->dataset->topic);
    }
    advance_partition(reader, kafka_message->partition, kafka_message->offset + 1,
                      rd_kafka_message_timestamp(kafka_message, nullptr),
                      kafka_message->offset >
                          kafka_offsets_get(reader->next_offsets, kafka_message->partition));
    reader->unflushed_size +=
        kafka_record_estimate_size(kafka_message->key_len, record.message.document.size);
    return reader->unflushed_size < FLUSH_SIZE || flush_messages(reader, error);
}

/* Transaction markers and compaction leave offsets that no message has. */
static void handle_partition_end(KafkaReader *reader, const rd_kafka_message_t *event) {
    g_hash_table_remove(reader->unfinished_partitions, GINT_TO_POINTER(event->partition));
    if (!reader->next_offsets || event->offset <= reader->next_offsets->elems[event->partition].offset)
        return;
    advance_partition(reader, event->partition, event->offset, clock_get_realtime() / MILLISECOND, true);
    reader->unflushed_size++;
}

static bool handle_event(KafkaReader *reader, const rd_kafka_message_t *kafka_message, GError **error) {
    switch (kafka_message->err) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return consume_record(reader, kafka_message, error);
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        handle_partition_end(reader, kafka_message);
        return true;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return kafka_fail_topic(error, kafka_message->err, "read", "Read", reader->request->dataset->topic);
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        /* librdkafka looks up the coordinator of `group.id` even for a consumer that joins no group. */
        return !reader->request->group || kafka_fail_group(error, kafka_message->err, reader->request->group,
                                                           reader->request->dataset->topic);
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        if (!flush_messages(reader, error))
            return false;
        return kafka_consumer_fail_position_lost(&reader->consumer, kafka_message->partition, error);
    case RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED: /* librdkafka logs this, and rejoins the group */
        return true;
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
        kafka_outage_record_error(&reader->consumer.outage, RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN, "");
        return true;
    default: /* includes an undecodable batch, which librdkafka would skip */
        if (!flush_messages(reader, error))
            return false;
        return fail_with_code(error, ERROR_FAILED, "cannot read the Kafka topic `%s`: %s",
                              reader->request->dataset->topic, rd_kafka_message_errstr(kafka_message));
    }
}

/* Detects the start and the end of an outage, and new partitions, of which only a group is notified. */
static bool check_topic(KafkaReader *reader, GError **error) {
    KafkaConsumer *consumer = &reader->consumer;
    rd_kafka_poll(consumer->client, 0);
    if (!consumer->outage.brokers_down && !consumer->outage.start_time &&
        clock_get_monotonic() - reader->topic_check_time < TOPIC_CHECK_INTERVAL)
        return true;
    int partition_count = 0;
    if (!kafka_consumer_count_partitions(consumer, &partition_count, error))
        return false;
    reader->topic_check_time = clock_get_monotonic();
    if (!reader->request->group && partition_count > reader->next_offsets->cnt) {
        kafka_offsets_extend(reader->next_offsets, reader->request->dataset->topic, partition_count, 0);
        assign_all_partitions(reader);
    }
    return true;
}

static bool has_read_up_to(const KafkaReader *reader, const Offsets *end_offsets) {
    if (!reader->request->group && end_offsets->cnt > reader->next_offsets->cnt)
        return false;
    g_autoptr(Offsets) assignment = nullptr;
    if (rd_kafka_assignment(reader->consumer.client, &assignment))
        return false;
    for (int i = 0; i < assignment->cnt; i++) {
        int partition = assignment->elems[i].partition;
        if (kafka_offsets_get(reader->next_offsets, partition) < kafka_offsets_get(end_offsets, partition))
            return false;
    }
    return true;
}

/* Detects a re-created topic, and limits the reorder filter to the keys that were read since the reader was
 * last up to date. */
static bool check_end_position(KafkaReader *reader, GError **error) {
    if (!reader->next_offsets || clock_get_monotonic() - reader->end_check_time < TOPIC_CHECK_INTERVAL)
        return true;
    bool is_updated;
    if (!kafka_consumer_update_end(&reader->consumer, &is_updated, error))
        return false;
    reader->end_check_time = clock_get_monotonic();
    if (!is_updated || (reader->rotation_offsets && !has_read_up_to(reader, reader->rotation_offsets)))
        return true;
    reorder_filter_rotate(&reader->reorder_filter);
    g_clear_pointer(&reader->rotation_offsets, rd_kafka_topic_partition_list_destroy);
    reader->rotation_offsets =
        kafka_offsets_from_position(reader->request->dataset->topic, reader->consumer.end_position);
    return true;
}

static bool is_finished(const KafkaReader *reader) {
    return reader->request->stop_at_end && reader->next_offsets &&
           !g_hash_table_size(reader->unfinished_partitions);
}

static bool read_messages(KafkaReader *reader, GError **error) {
    while (!is_finished(reader) && !cancel_is_requested(reader->request->cancel)) {
        if (!reader->unflushed_size && !(check_topic(reader, error) && check_end_position(reader, error)))
            return false;
        rd_kafka_message_t *kafka_message =
            rd_kafka_consumer_poll(reader->consumer.client, reader->unflushed_size ? 0 : POLL_TIMEOUT_MS);
        bool succeeded = reader->rebalance_error ? fail_with_cause(error, &reader->rebalance_error)
                         : kafka_message         ? handle_event(reader, kafka_message, error)
                                                 : flush_messages(reader, error);
        g_clear_pointer(&kafka_message, rd_kafka_message_destroy);
        if (!succeeded)
            return false;
    }
    if (!flush_messages(reader, error))
        return false;
    return cancel_check(reader->request->cancel, error);
}

/* The topic may not exist yet, since a broker can create it on the first message. */
static bool wait_for_topic(KafkaReader *reader, int *partition_count, GError **error) {
    const FeedReadRequest *request = reader->request;
    for (*partition_count = -1; kafka_consumer_count_partitions(&reader->consumer, partition_count, error);) {
        if (*partition_count > 0)
            return true;
        if (*partition_count == 0 && !reader->topic_is_new) {
            g_autoptr(Offsets) start = kafka_consumer_find_start(&reader->consumer, error);
            if (!start || request->stop_at_end)
                return start != nullptr;
            reader->topic_is_new = true;
            log_info("the Kafka topic `%s` does not exist yet; waiting for it", request->dataset->topic);
        }
        if (!cancel_sleep(request->cancel, TOPIC_POLL_INTERVAL))
            return cancel_check(request->cancel, error);
    }
    return false;
}

static bool read_topic(KafkaReader *reader, GError **error) {
    const char *topic = reader->request->dataset->topic;
    int partition_count;
    if (!wait_for_topic(reader, &partition_count, error))
        return false;
    if (!partition_count)
        return true;
    reader->reorder_filter.partition_count = partition_count;
    reader->topic_check_time = reader->end_check_time = clock_get_monotonic();
    if (reader->request->group) {
        g_autoptr(Offsets) topics = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
        rd_kafka_resp_err_t code = rd_kafka_subscribe(reader->consumer.client, topics);
        if (code)
            return fail_with_code(error, ERROR_FAILED, "cannot join the Kafka group `%s`: %s",
                                  reader->request->group, rd_kafka_err2str(code));
        return read_messages(reader, error);
    }
    reader->next_offsets = reader->topic_is_new ? rd_kafka_topic_partition_list_new(partition_count)
                                                : kafka_consumer_find_start(&reader->consumer, error);
    if (!reader->next_offsets)
        return false;
    kafka_offsets_extend(reader->next_offsets, topic, partition_count, 0);
    assign_all_partitions(reader);
    return read_messages(reader, error);
}

bool feed_read_kafka(const FeedReadRequest *request, RefResolver *resolver, GError **error) {
    g_autoptr(GHashTable) unfinished_partitions = g_hash_table_new(nullptr, nullptr);
    KafkaReader reader = {.consumer = {.request = request, .reassign = handle_assignment},
                          .request = request,
                          .resolver = resolver,
                          .unfinished_partitions = unfinished_partitions};
    if (!kafka_consumer_open(&reader.consumer, error))
        return false;
    bool succeeded = read_topic(&reader, error);
    /* The list holds references into the client. */
    g_clear_pointer(&reader.next_offsets, rd_kafka_topic_partition_list_destroy);
    g_clear_pointer(&reader.rotation_offsets, rd_kafka_topic_partition_list_destroy);
    kafka_consumer_close(&reader.consumer);
    reorder_filter_clear(&reader.reorder_filter);
    buffer_clear(&reader.resolved_document);
    return succeeded;
}
