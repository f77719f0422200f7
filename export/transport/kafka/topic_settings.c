#include "export/transport/kafka/topic_settings.h"

#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/offsets.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_event_t, rd_kafka_event_destroy)

static bool fail_request(rd_kafka_resp_err_t code, const char *topic, GError **error) {
    if (code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE)
        return fail_with_code(
            error, ERROR_UNSUPPORTED,
            "cannot read the settings of the Kafka topic `%s`: the broker has no DescribeConfigs", topic);
    return kafka_fail_topic(error, code, "read the settings of", "DescribeConfigs", topic);
}

static void parse_setting(const char *name, const char *value, KafkaTopicSettings *settings) {
    const struct {
        const char *name;
        int64_t *member;
    } integers[] = {{"max.message.bytes", &settings->max_message_bytes},
                    {"retention.ms", &settings->retention_ms},
                    {"retention.bytes", &settings->retention_bytes},
                    {"delete.retention.ms", &settings->delete_retention_ms},
                    {"min.insync.replicas", &settings->min_in_sync_count}};
    for (size_t i = 0; i < G_N_ELEMENTS(integers); i++)
        if (g_str_equal(name, integers[i].name))
            *integers[i].member = g_ascii_strtoll(value, nullptr, 10);
    if (g_str_equal(name, "cleanup.policy")) {
        settings->deletes_by_age = strstr(value, "delete") != nullptr;
        settings->is_compacted = strstr(value, "compact") != nullptr;
    }
}

static rd_kafka_resp_err_t parse_response(rd_kafka_event_t *response, KafkaTopicSettings *settings) {
    rd_kafka_resp_err_t code = response ? rd_kafka_event_error(response) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return code;
    size_t resource_count = 0, entry_count = 0;
    const rd_kafka_ConfigResource_t **resources = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(response), &resource_count);
    if (!resource_count)
        return RD_KAFKA_RESP_ERR__BAD_MSG;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resources[0], &entry_count);
    for (size_t i = 0; i < entry_count; i++)
        if (rd_kafka_ConfigEntry_value(entries[i]))
            parse_setting(rd_kafka_ConfigEntry_name(entries[i]), rd_kafka_ConfigEntry_value(entries[i]),
                          settings);
    return rd_kafka_ConfigResource_error(resources[0]);
}

static rd_kafka_event_t *send_request(rd_kafka_t *client, const char *topic, int broker_id, int timeout_ms) {
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, nullptr, 0);
    rd_kafka_AdminOptions_set_broker(options, broker_id, nullptr, 0);
    rd_kafka_DescribeConfigs(client, &resource, 1, options, queue);
    rd_kafka_event_t *response = rd_kafka_queue_poll(queue, 2 * timeout_ms);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_queue_destroy(queue);
    return response;
}

bool kafka_describe_topic(rd_kafka_t *client, const char *topic, int timeout_ms, KafkaTopicSettings *settings,
                          GError **error) {
    g_autoptr(KafkaMetadata) metadata = kafka_fetch_metadata(client, topic, timeout_ms, error);
    if (!metadata)
        return false;
    const rd_kafka_metadata_topic_t *topic_metadata = &metadata->topics[0];
    if (!topic_metadata->partition_cnt)
        return fail_request(RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, topic, error);
    *settings = (KafkaTopicSettings){.max_message_bytes = -1,
                                     .retention_ms = -1,
                                     .retention_bytes = -1,
                                     .delete_retention_ms = -1,
                                     .deletes_by_age = true,
                                     .broker_count = metadata->broker_cnt,
                                     .replica_count = INT_MAX,
                                     .in_sync_count = INT_MAX};
    int broker_id = -1; /* any broker can answer, and a leader is known to be running */
    for (int i = 0; i < topic_metadata->partition_cnt; i++) {
        const rd_kafka_metadata_partition_t *partition = &topic_metadata->partitions[i];
        settings->replica_count = MIN(settings->replica_count, partition->replica_cnt);
        settings->in_sync_count = MIN(settings->in_sync_count, partition->isr_cnt);
        broker_id = MAX(broker_id, partition->leader);
    }
    if (broker_id < 0)
        return fail_request(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, topic, error);
    g_autoptr(rd_kafka_event_t) response = send_request(client, topic, broker_id, timeout_ms);
    rd_kafka_resp_err_t code = parse_response(response, settings);
    return !code || fail_request(code, topic, error);
}
