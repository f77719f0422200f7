#include "export/transport/kafka/control_topic.h"

#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/producer.h"

constexpr int REQUEST_TIMEOUT_MS = 3'000;
constexpr int DEFAULT_REPLICATION_FACTOR = -1;
constexpr char RETENTION_MS[] = "86400000";

struct ControlSender {
    const char *topic;
    KafkaProducer *producer;
};

Message control_topic_create_message(Bytes payload) {
    return (Message){.key = BYTES("rowfold"), .document = payload, .version = 1};
}

static rd_kafka_resp_err_t request_creation(rd_kafka_t *client, const char *name, bool validates_only) {
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, 1, DEFAULT_REPLICATION_FACTOR, nullptr, 0);
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    rd_kafka_NewTopic_set_config(topic, "retention.ms", RETENTION_MS);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, REQUEST_TIMEOUT_MS, nullptr, 0);
    rd_kafka_AdminOptions_set_validate_only(options, validates_only, nullptr, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_CreateTopics(client, &topic, 1, options, queue);
    rd_kafka_event_t *response = rd_kafka_queue_poll(queue, 2 * REQUEST_TIMEOUT_MS);
    rd_kafka_resp_err_t code = response ? rd_kafka_event_error(response) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (!code) {
        size_t result_count;
        const rd_kafka_topic_result_t **results =
            rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(response), &result_count);
        code = result_count ? rd_kafka_topic_result_error(results[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    rd_kafka_event_destroy(response);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_NewTopic_destroy(topic);
    return code;
}

bool control_topic_create(const Config *config, bool validates_only, GError **error) {
    const char *name = config->feed.control_topic;
    KafkaProducer *producer = kafka_producer_new(config, error);
    if (!producer)
        return false;
    rd_kafka_resp_err_t code = request_creation(kafka_producer_get_client(producer), name, validates_only);
    kafka_producer_unref(producer);
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return true;
    return kafka_fail_topic(error, code, "create", "Create", name);
}

ControlSender *control_sender_new(const Config *config, GError **error) {
    KafkaProducer *producer = kafka_producer_new_for_topic(config, config->feed.control_topic, false, error);
    if (!producer)
        return nullptr;
    ControlSender *sender = g_new(ControlSender, 1);
    *sender = (ControlSender){.topic = config->feed.control_topic, .producer = producer};
    return sender;
}

void control_sender_free(ControlSender *sender) {
    kafka_producer_unref(sender->producer);
    g_free(sender);
}

bool control_sender_send(ControlSender *sender, Bytes payload, CancelToken *cancel, GError **error) {
    KafkaBatch *batch = kafka_batch_new(sender->producer, sender->topic, cancel);
    KafkaRecord record = {.message = control_topic_create_message(payload)};
    bool is_queued = kafka_batch_add(batch, 0, &record, false, error);
    kafka_batch_free(batch);
    return is_queued;
}
