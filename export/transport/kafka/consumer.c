#include "export/transport/kafka/consumer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/topic_settings.h"

constexpr int64_t RETRY_DELAY = 200 * MILLISECOND;
constexpr int64_t CLOSE_TIMEOUT = 3 * SECOND;
constexpr int REQUEST_TIMEOUT_MS = 2'000;

static void handle_client_error(rd_kafka_t *, int code, const char *reason, void *argument) {
    KafkaConsumer *consumer = argument;
    kafka_outage_record_error(&consumer->outage, code, reason);
}

static void handle_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t code,
                             rd_kafka_topic_partition_list_t *partitions, void *argument) {
    KafkaConsumer *consumer = argument;
    bool is_assignment = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && consumer->reassign;
    if (consumer->reassign)
        consumer->reassign(consumer, is_assignment ? partitions : nullptr);
    rd_kafka_assign(client, is_assignment ? partitions : nullptr);
}

bool kafka_consumer_open(KafkaConsumer *consumer, GError **error) {
    const FeedReadRequest *request = consumer->request;
    rd_kafka_conf_t *settings = kafka_settings_new(request->config, RD_KAFKA_CONSUMER, error);
    if (!settings)
        return false;
    /* The reader depends on these properties, so they override the configuration. librdkafka requires
     * `group.id` even for a consumer that joins no group. */
    kafka_set_property(settings, "group.id", request->group ? request->group : "rowfold");
    kafka_set_property(settings, "enable.auto.commit", request->group ? "true" : "false");
    kafka_set_property(settings, "enable.auto.offset.store", "false");
    kafka_set_property(settings, "auto.offset.reset", "error");
    kafka_set_property(settings, "enable.partition.eof", "true");
    kafka_set_property(settings, "partition.assignment.strategy", "range,roundrobin");
    rd_kafka_conf_set_opaque(settings, consumer);
    rd_kafka_conf_set_error_cb(settings, handle_client_error);
    rd_kafka_conf_set_rebalance_cb(settings, handle_rebalance);
    consumer->client = kafka_client_new(request->config, RD_KAFKA_CONSUMER, settings, error);
    return consumer->client != nullptr;
}

static bool leave_group(KafkaConsumer *consumer) {
    rd_kafka_t *client = consumer->client;
    rd_kafka_poll(client, 0);
    if (consumer->outage.brokers_down)
        return false;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_error_destroy(rd_kafka_consumer_close_queue(client, queue));
    for (int64_t deadline = clock_get_monotonic() + CLOSE_TIMEOUT;
         !rd_kafka_consumer_closed(client) && clock_get_monotonic() < deadline;) {
        rd_kafka_message_t *discarded_message = rd_kafka_consume_queue(queue, 10);
        g_clear_pointer(&discarded_message, rd_kafka_message_destroy);
    }
    rd_kafka_queue_destroy(queue);
    return rd_kafka_consumer_closed(client);
}

void kafka_consumer_close(KafkaConsumer *consumer) {
    consumer->reassign = nullptr;
    g_clear_pointer(&consumer->end_position, json_decref);
    g_clear_pointer(&consumer->times, rd_kafka_topic_partition_list_destroy);
    if (consumer->request->group && !leave_group(consumer))
        log_warning(
            "cannot commit the last offsets of the Kafka group `%s`, so some messages will be read again",
            consumer->request->group);
    kafka_client_free(consumer->client);
}

/* Updates the outage state after a request, and consumes `*attempt_error`, which is null on success. After a
 * retryable error, sleeps and returns true. */
static bool finish_attempt(KafkaConsumer *consumer, GError **attempt_error, GError **error) {
    g_autoptr(GError) local_error = g_steal_pointer(attempt_error);
    if (local_error && !error_is_retryable(local_error))
        return fail_with_cause(error, &local_error);
    rd_kafka_poll(consumer->client, 0);
    if (!local_error) {
        kafka_outage_end(&consumer->outage, clock_get_monotonic());
        return true;
    }
    if (!*consumer->outage.reason)
        kafka_outage_record_error(&consumer->outage, RD_KAFKA_RESP_ERR__FAIL, local_error->message);
    kafka_outage_continue(&consumer->outage, clock_get_monotonic());
    return retry_wait(&(Retry){.first_delay = RETRY_DELAY}, &local_error, consumer->request->cancel, error);
}

bool kafka_consumer_count_partitions(KafkaConsumer *consumer, int *partition_count, GError **error) {
    GError *attempt_error = nullptr;
    int actual_count;
    if (kafka_count_partitions(consumer->client, consumer->request->dataset->topic, REQUEST_TIMEOUT_MS,
                               &actual_count, &attempt_error))
        *partition_count = actual_count;
    return finish_attempt(consumer, &attempt_error, error);
}

static Offsets *fetch_first_offsets(KafkaConsumer *consumer, GError **error) {
    for (GError *attempt_error = nullptr;;) {
        Offsets *offsets = kafka_offsets_query(consumer->client, consumer->request->dataset->topic,
                                               RD_KAFKA_OFFSET_BEGINNING, REQUEST_TIMEOUT_MS, &attempt_error);
        if (!finish_attempt(consumer, &attempt_error, error) || offsets)
            return offsets;
    }
}

/* Replaces `consumer->end_position` if `previous` is still valid. */
static bool query_end_position(KafkaConsumer *consumer, const json_t *previous, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    json_t *end_position = kafka_position_query_end(consumer->client, consumer->request->dataset->topic,
                                                    previous, REQUEST_TIMEOUT_MS, &query_error);
    if (error_has_code(query_error, ERROR_POSITION_LOST))
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "%s; export a new run unless there is one, then " LOST_POSITION_HINT,
                              query_error->message);
    if (!end_position)
        return fail_with_cause(error, &query_error);
    json_decref(consumer->end_position);
    consumer->end_position = end_position;
    return true;
}

static bool fetch_end_position(KafkaConsumer *consumer, const json_t *previous, GError **error) {
    for (GError *attempt_error = nullptr;;) {
        bool succeeded = query_end_position(consumer, previous, &attempt_error);
        if (!finish_attempt(consumer, &attempt_error, error))
            return false;
        if (succeeded)
            return true;
    }
}

bool kafka_consumer_update_end(KafkaConsumer *consumer, bool *is_updated, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    *is_updated = query_end_position(consumer, consumer->end_position, &query_error);
    return *is_updated || error_is_retryable(query_error) || fail_with_cause(error, &query_error);
}

bool kafka_consumer_fail_position_lost(const KafkaConsumer *consumer, int partition, GError **error) {
    return fail_with_code(error, ERROR_POSITION_LOST,
                          "the Kafka topic `%s` no longer retains the position to read from in partition "
                          "%d; " LOST_POSITION_HINT,
                          consumer->request->dataset->topic, partition);
}

static bool check_offsets_retained(KafkaConsumer *consumer, Offsets *start, GError **error) {
    g_autoptr(Offsets) first_offsets = fetch_first_offsets(consumer, error);
    if (!first_offsets)
        return false;
    /* A partition that was added after the position is read from offset 0. */
    kafka_offsets_extend(start, consumer->request->dataset->topic, first_offsets->cnt, 0);
    for (int i = 0; i < start->cnt; i++)
        if (i >= first_offsets->cnt || start->elems[i].offset < first_offsets->elems[i].offset)
            return kafka_consumer_fail_position_lost(consumer, i, error);
    return true;
}

/* Compaction removes a delete once it is older than delete.retention.ms, and keeps the other offsets. */
static bool check_deletes_retained(KafkaConsumer *consumer, GError **error) {
    const char *topic = consumer->request->dataset->topic;
    KafkaTopicSettings settings;
    if (!kafka_describe_topic(consumer->client, topic, REQUEST_TIMEOUT_MS, &settings, error))
        return false;
    if (!settings.is_compacted || settings.delete_retention_ms < 0)
        return true;
    int64_t horizon_ms = clock_get_realtime() / MILLISECOND - settings.delete_retention_ms;
    int partition;
    if (!kafka_position_find_older_records(consumer->client, topic, consumer->request->position,
                                           consumer->end_position, horizon_ms, REQUEST_TIMEOUT_MS, &partition,
                                           error))
        return false;
    if (partition < 0)
        return true;
    return fail_with_code(
        error, ERROR_POSITION_LOST,
        "the Kafka topic `%s` is compacted, and the position in partition %d is older than its "
        "delete.retention.ms of %lld, so deletes may be missing; " LOST_POSITION_HINT,
        topic, partition, (long long)settings.delete_retention_ms);
}

static bool check_compaction(KafkaConsumer *consumer, GError **error) {
    const FeedReadRequest *request = consumer->request;
    if (request->allow_missing_deletes || kafka_position_is_empty(consumer->end_position) ||
        kafka_position_has_equal_offsets(request->position, consumer->end_position))
        return true;
    for (GError *attempt_error = nullptr;;) {
        check_deletes_retained(consumer, &attempt_error);
        if (error_has_code(attempt_error, ERROR_DENIED))
            log_warning("deletes that compaction has removed are not detected: %s", attempt_error->message);
        if (error_has_code(attempt_error, ERROR_DENIED) || error_has_code(attempt_error, ERROR_UNSUPPORTED))
            g_clear_error(&attempt_error);
        bool succeeded = !attempt_error;
        if (!finish_attempt(consumer, &attempt_error, error))
            return false;
        if (succeeded)
            return true;
    }
}

Offsets *kafka_consumer_find_start(KafkaConsumer *consumer, GError **error) {
    const FeedReadRequest *request = consumer->request;
    const char *topic = request->dataset->topic;
    const json_t *position = request->from_end ? nullptr : request->position;
    if (!fetch_end_position(consumer, position, error))
        return nullptr;
    if (request->from_end)
        position = consumer->end_position;
    g_autoptr(Offsets) start = kafka_offsets_from_position(topic, position);
    g_clear_pointer(&consumer->times, rd_kafka_topic_partition_list_destroy);
    consumer->times = kafka_position_get_times(topic, start ? position : nullptr);
    if (!start) {
        start = fetch_first_offsets(consumer, error);
        /* No record precedes these offsets, so the lowest time is valid. */
        kafka_offsets_extend(consumer->times, topic, start ? start->cnt : 0, 1);
        return g_steal_pointer(&start);
    }
    if (!request->from_end &&
        !(check_offsets_retained(consumer, start, error) && check_compaction(consumer, error)))
        return nullptr;
    return g_steal_pointer(&start);
}

static bool check_group_response(const KafkaConsumer *consumer, rd_kafka_resp_err_t code,
                                 const Offsets *offsets, GError **error) {
    for (int i = 0; i < offsets->cnt && !code; i++)
        code = offsets->elems[i].err;
    return !code ||
           kafka_fail_group(error, code, consumer->request->group, consumer->request->dataset->topic);
}

static Offsets *fetch_committed_offsets(KafkaConsumer *consumer, GError **error) {
    const char *topic = consumer->request->dataset->topic;
    for (GError *attempt_error = nullptr;;) {
        g_autoptr(Offsets) offsets = rd_kafka_topic_partition_list_new(0);
        int partition_count = 0;
        bool succeeded = kafka_count_partitions(consumer->client, topic, REQUEST_TIMEOUT_MS, &partition_count,
                                                &attempt_error);
        kafka_offsets_extend(offsets, topic, partition_count, RD_KAFKA_OFFSET_INVALID);
        if (partition_count)
            succeeded = check_group_response(
                consumer, rd_kafka_committed(consumer->client, offsets, REQUEST_TIMEOUT_MS), offsets,
                &attempt_error);
        if (!finish_attempt(consumer, &attempt_error, error))
            return nullptr;
        if (succeeded)
            return g_steal_pointer(&offsets);
    }
}

Offsets *kafka_consumer_find_group_position(KafkaConsumer *consumer, bool from_oldest, GError **error) {
    g_autoptr(Offsets) offsets = fetch_committed_offsets(consumer, error);
    if (!offsets)
        return nullptr;
    bool has_position = false;
    for (int i = 0; i < offsets->cnt; i++) {
        has_position |= offsets->elems[i].offset >= 0;
        offsets->elems[i].offset = MAX(offsets->elems[i].offset, 0);
    }
    if (has_position)
        return g_steal_pointer(&offsets);
    Offsets *start = from_oldest ? g_steal_pointer(&offsets) : kafka_consumer_find_start(consumer, error);
    rd_kafka_resp_err_t code = start ? rd_kafka_commit(consumer->client, start, false) : 0;
    if (code)
        log_warning("cannot commit the start offsets of the Kafka group `%s` yet: %s",
                    consumer->request->group, rd_kafka_err2str(code));
    return start;
}
