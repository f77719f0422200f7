#include "export/transport/kafka/inspect.h"

#include "base/retry.h"
#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/outage.h"
#include "export/transport/kafka/position.h"
#include "export/transport/kafka/topic_settings.h"

constexpr int64_t END_POSITION_TIMEOUT = 4 * SECOND;
constexpr int64_t RETRY_DELAY = 50 * MILLISECOND;
constexpr int MIN_REQUEST_TIMEOUT_MS = 250;
constexpr int MAX_REQUEST_TIMEOUT_MS = 2'000;
constexpr int PERMISSION_CHECK_TIMEOUT_MS = 5'000;

/* The protocol allows only -1, 0 and 1. */
constexpr char INVALID_ACKS[] = "2";

struct KafkaInspector {
    const Config *config;
    rd_kafka_t *client; /* a consumer, which never causes a broker to create a topic */
    KafkaOutage outage;
};

static void handle_client_error(rd_kafka_t *, int code, const char *reason, void *outage) {
    kafka_outage_record_error(outage, code, reason);
}

KafkaInspector *kafka_inspector_new(const Config *config, GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(config, RD_KAFKA_CONSUMER, error);
    if (!settings)
        return nullptr;
    g_autofree KafkaInspector *inspector = g_new(KafkaInspector, 1);
    *inspector = (KafkaInspector){.config = config};
    kafka_set_property(settings, "group.id", nullptr);
    kafka_set_property(settings, "enable.auto.commit", "false");
    kafka_set_property(settings, "enable.partition.eof", "true");
    rd_kafka_conf_set_opaque(settings, &inspector->outage);
    rd_kafka_conf_set_error_cb(settings, handle_client_error);
    inspector->client = kafka_client_new(config, RD_KAFKA_CONSUMER, settings, error);
    return inspector->client ? g_steal_pointer(&inspector) : nullptr;
}

void kafka_inspector_free(KafkaInspector *inspector) {
    kafka_client_free(inspector->client);
    g_free(inspector);
}

bool kafka_inspector_get_producer_settings(const KafkaInspector *inspector, KafkaProducerSettings *settings,
                                           GError **error) {
    g_autoptr(rd_kafka_conf_t) properties = kafka_settings_new(inspector->config, RD_KAFKA_PRODUCER, error);
    if (!properties)
        return false;
    *settings =
        (KafkaProducerSettings){.bootstrap_servers = kafka_get_bootstrap_servers(inspector->config),
                                .max_message_size = kafka_get_size_property(properties, "message.max.bytes")};
    return true;
}

json_t *kafka_inspector_get_end_position(KafkaInspector *inspector, const char *topic, const json_t *previous,
                                         CancelToken *cancel, GError **error) {
    KafkaOutage *outage = &inspector->outage;
    outage->brokers_down = false;
    /* `timeout` counts from the end of the first request. */
    Retry retry = {.timeout = END_POSITION_TIMEOUT - MIN_REQUEST_TIMEOUT_MS * MILLISECOND,
                   .first_delay = RETRY_DELAY};
    /* The first requests have short timeouts, so that a cancellation or a refused connection is detected
     * early. */
    for (int timeout_ms = MIN_REQUEST_TIMEOUT_MS; cancel_check(cancel, error);
         timeout_ms = MIN(2 * timeout_ms, MAX_REQUEST_TIMEOUT_MS)) {
        g_autoptr(GError) query_error = nullptr;
        json_t *position =
            kafka_position_query_end(inspector->client, topic, previous, timeout_ms, &query_error);
        if (position)
            return position;
        rd_kafka_poll(inspector->client, 0);
        if (outage->brokers_down && error_is_retryable(query_error)) {
            error_set(error, ERROR_UNAVAILABLE, "Kafka is unavailable (%s)", kafka_outage_get_reason(outage));
            return nullptr;
        }
        if (!retry_wait(&retry, &query_error, cancel, error))
            return nullptr;
    }
    return nullptr;
}

bool kafka_inspector_is_disconnected(const KafkaInspector *inspector) {
    return inspector->outage.brokers_down || rd_kafka_controllerid(inspector->client, 0) < 0;
}

bool kafka_inspector_describe_topic(KafkaInspector *inspector, const char *topic,
                                    KafkaTopicSettings *settings, GError **error) {
    return kafka_describe_topic(inspector->client, topic, MAX_REQUEST_TIMEOUT_MS, settings, error);
}

void kafka_diagnose_topic(const Config *config, const char *topic, CancelToken *cancel, GError **error) {
    g_autoptr(KafkaInspector) inspector = kafka_inspector_new(config, error);
    if (!inspector)
        return;
    g_autoptr(json_t) end_position =
        kafka_inspector_get_end_position(inspector, topic, nullptr, cancel, error);
    if (!end_position)
        return;
    KafkaTopicSettings settings;
    if (!json_object_size(json_object_get(end_position, "offsets")))
        error_set(error, ERROR_UNAVAILABLE, "the Kafka topic `%s` does not exist", topic);
    else if (kafka_inspector_describe_topic(inspector, topic, &settings, nullptr) &&
             settings.in_sync_count < kafka_topic_get_required_replica_count(&settings))
        error_set(error, ERROR_UNAVAILABLE,
                  "a partition of the Kafka topic `%s` has %d in-sync replicas, and min.insync.replicas "
                  "requires %d",
                  topic, settings.in_sync_count, kafka_topic_get_required_replica_count(&settings));
}

static rd_kafka_resp_err_t fetch_from_end(rd_kafka_topic_t *handle) {
    if (rd_kafka_consume_start(handle, 0, RD_KAFKA_OFFSET_END) != 0)
        return rd_kafka_last_error();
    rd_kafka_message_t *event = rd_kafka_consume(handle, 0, PERMISSION_CHECK_TIMEOUT_MS);
    rd_kafka_resp_err_t code = event ? event->err : rd_kafka_last_error();
    g_clear_pointer(&event, rd_kafka_message_destroy);
    rd_kafka_consume_stop(handle, 0);
    return code == RD_KAFKA_RESP_ERR__PARTITION_EOF ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
}

bool kafka_inspector_check_read(KafkaInspector *inspector, const char *topic, GError **error) {
    rd_kafka_topic_t *handle = rd_kafka_topic_new(inspector->client, topic, nullptr);
    rd_kafka_resp_err_t code = handle ? fetch_from_end(handle) : rd_kafka_last_error();
    g_clear_pointer(&handle, rd_kafka_topic_destroy);
    return !code || kafka_fail_topic(error, code, "read", "Read", topic);
}

static void store_delivery_result(rd_kafka_t *, const rd_kafka_message_t *report, void *) {
    *(rd_kafka_resp_err_t *)report->_private = report->err;
}

bool kafka_inspector_check_write(KafkaInspector *inspector, const char *topic, GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(inspector->config, RD_KAFKA_PRODUCER, error);
    if (!settings)
        return false;
    KafkaOutage outage = {};
    kafka_set_property(settings, "enable.idempotence", "false");
    kafka_set_property(settings, "acks", INVALID_ACKS);
    kafka_set_property(settings, "linger.ms", "0");
    rd_kafka_conf_set_opaque(settings, &outage);
    rd_kafka_conf_set_error_cb(settings, handle_client_error);
    rd_kafka_conf_set_dr_msg_cb(settings, store_delivery_result);
    rd_kafka_t *producer = kafka_client_new(inspector->config, RD_KAFKA_PRODUCER, settings, error);
    if (!producer)
        return false;
    rd_kafka_resp_err_t result = RD_KAFKA_RESP_ERR__TIMED_OUT;
    rd_kafka_resp_err_t code = rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION(0),
                                                 RD_KAFKA_V_OPAQUE(&result), RD_KAFKA_V_END);
    rd_kafka_flush(producer, PERMISSION_CHECK_TIMEOUT_MS);
    code = code ? code : result;
    rd_kafka_destroy(producer);
    return !code || code == RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS ||
           kafka_fail_topic(error, code, "write to", "Write", topic);
}
