#include "export/transport/kafka/offsets.h"

#include "export/transport/kafka/errors.h"

void kafka_offsets_extend(Offsets *offsets, const char *topic, int partition_count, int64_t offset) {
    while (offsets->cnt < partition_count)
        rd_kafka_topic_partition_list_add(offsets, topic, offsets->cnt)->offset = offset;
}

static bool check_response(rd_kafka_resp_err_t code, const char *topic, GError **error) {
    return !code || kafka_fail_topic(error, code, "look up", "Read", topic);
}

KafkaMetadata *kafka_fetch_metadata(rd_kafka_t *client, const char *topic, int timeout_ms, GError **error) {
    KafkaMetadata *metadata = nullptr;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client, topic, nullptr);
    rd_kafka_resp_err_t code = handle ? rd_kafka_metadata(client, false, handle, &metadata, timeout_ms)
                                      : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    g_clear_pointer(&handle, rd_kafka_topic_destroy);
    if (!code && !metadata->topic_cnt)
        code = RD_KAFKA_RESP_ERR__BAD_MSG;
    else if (!code && metadata->topics[0].err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        code = metadata->topics[0].err;
    if (check_response(code, topic, error))
        return metadata;
    if (metadata)
        rd_kafka_metadata_destroy(metadata);
    return nullptr;
}

bool kafka_count_partitions(rd_kafka_t *client, const char *topic, int timeout_ms, int *partition_count,
                            GError **error) {
    g_autoptr(KafkaMetadata) metadata = kafka_fetch_metadata(client, topic, timeout_ms, error);
    if (metadata)
        *partition_count = metadata->topics[0].partition_cnt;
    return metadata != nullptr;
}

/* Sends one ListOffsets request per broker. */
Offsets *kafka_offsets_find_by_time(rd_kafka_t *client, const Offsets *times, int timeout_ms,
                                    GError **error) {
    g_autoptr(Offsets) offsets = rd_kafka_topic_partition_list_copy(times);
    if (!offsets->cnt)
        return g_steal_pointer(&offsets);
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client, offsets, timeout_ms);
    for (int i = 0; i < offsets->cnt && !code; i++)
        code = offsets->elems[i].err;
    return check_response(code, times->elems[0].topic, error) ? g_steal_pointer(&offsets) : nullptr;
}

static void set_no_leader_error(const char *topic, int partition, GError **error) {
    error_set(error, ERROR_UNAVAILABLE, "cannot look up partition %d of the Kafka topic `%s`: %s", partition,
              topic, rd_kafka_err2str(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE));
}

Offsets *kafka_offsets_query(rd_kafka_t *client, const char *topic, int64_t boundary, int timeout_ms,
                             GError **error) {
    g_autoptr(KafkaMetadata) metadata = kafka_fetch_metadata(client, topic, timeout_ms, error);
    if (!metadata)
        return nullptr;
    const rd_kafka_metadata_topic_t *topic_metadata = &metadata->topics[0];
    for (int i = 0; i < topic_metadata->partition_cnt; i++) {
        if (topic_metadata->partitions[i].leader < 0) {
            set_no_leader_error(topic, topic_metadata->partitions[i].id, error);
            return nullptr;
        }
    }
    /* The protocol accepts a boundary instead of a timestamp. */
    g_autoptr(Offsets) boundaries = rd_kafka_topic_partition_list_new(topic_metadata->partition_cnt);
    kafka_offsets_extend(boundaries, topic, topic_metadata->partition_cnt, boundary);
    g_autoptr(Offsets) offsets = kafka_offsets_find_by_time(client, boundaries, timeout_ms, error);
    for (int i = 0; offsets && i < offsets->cnt; i++) {
        if (offsets->elems[i].offset < 0) {
            set_no_leader_error(topic, i, error);
            return nullptr;
        }
    }
    return g_steal_pointer(&offsets);
}

json_t *kafka_offsets_to_position(const char *topic, const Offsets *offsets) {
    json_t *partition_offsets = json_object();
    for (int i = 0; i < offsets->cnt; i++) {
        char name[16];
        g_snprintf(name, sizeof name, "%d", i);
        json_object_set_new(partition_offsets, name, json_integer(offsets->elems[i].offset));
    }
    return json_pack("{ss so}", "topic", topic, "offsets", partition_offsets);
}

Offsets *kafka_offsets_from_position(const char *topic, const json_t *position) {
    const json_t *partition_offsets = json_object_get(position, "offsets");
    if (g_strcmp0(json_string_value(json_object_get(position, "topic")), topic) != 0 ||
        !json_is_object(partition_offsets))
        return nullptr;
    Offsets *offsets = rd_kafka_topic_partition_list_new(0);
    for (int i = 0; (size_t)i < json_object_size(partition_offsets); i++) {
        char name[16];
        g_snprintf(name, sizeof name, "%d", i);
        kafka_offsets_extend(offsets, topic, i + 1,
                             json_integer_value(json_object_get(partition_offsets, name)));
    }
    return offsets;
}
