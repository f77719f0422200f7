#include "export/transport/kafka/position.h"

#include <inttypes.h>

#include "base/clock.h"

/* A time is raised by a step that grows by TIME_STEP_FACTOR, so these attempts cover 2,000 years. */
constexpr int MAX_TIME_ATTEMPT_COUNT = 11;
constexpr int64_t FIRST_TIME_STEP_MS = 1'000;
constexpr int64_t TIME_STEP_FACTOR = 16;

Offsets *kafka_position_get_times(const char *topic, const json_t *position) {
    const json_t *array = json_object_get(position, "times");
    Offsets *times = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < json_array_size(array); i++)
        kafka_offsets_extend(times, topic, times->cnt + 1,
                             MAX(json_integer_value(json_array_get(array, i)), 0));
    return times;
}

json_t *kafka_position_new(const char *topic, const char *cluster_id, const Offsets *offsets,
                           const Offsets *times) {
    json_t *position = kafka_offsets_to_position(topic, offsets), *array = json_array();
    for (int i = 0; i < offsets->cnt; i++)
        json_array_append_new(array, json_integer(kafka_offsets_get(times, i)));
    json_object_set_new(position, "cluster", jansson_new_string(cluster_id));
    json_object_set_new(position, "times", array);
    return position;
}

const char *kafka_position_get_cluster_id(const json_t *position) {
    return json_string_value(json_object_get(position, "cluster"));
}

bool kafka_position_is_empty(const json_t *position) {
    const char *name;
    json_t *offset;
    json_object_foreach(json_object_get(position, "offsets"), name, offset) {
        if (json_integer_value(offset))
            return false;
    }
    return true;
}

bool kafka_position_has_equal_offsets(const json_t *first, const json_t *second) {
    static const char *const names[] = {"topic", "cluster", "offsets"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!json_equal(json_object_get(first, names[i]), json_object_get(second, names[i])))
            return false;
    return true;
}

/* `found_offsets` is a result of kafka_offsets_find_by_time. */
static bool is_found_before(const Offsets *found_offsets, int partition, int64_t offset) {
    int64_t found_offset = found_offsets->elems[partition].offset;
    return found_offset >= 0 && found_offset < offset;
}

/* Starts from the current time, and raises it where a producer's clock was ahead of this host's. */
static Offsets *find_times(rd_kafka_t *client, const char *topic, const Offsets *offsets, int timeout_ms,
                           GError **error) {
    g_autoptr(Offsets) times = rd_kafka_topic_partition_list_new(offsets->cnt);
    kafka_offsets_extend(times, topic, offsets->cnt, clock_get_realtime() / MILLISECOND + 1);
    int64_t step_ms = FIRST_TIME_STEP_MS;
    for (int attempt = 1;; attempt++, step_ms *= TIME_STEP_FACTOR) {
        g_autoptr(Offsets) found_offsets = kafka_offsets_find_by_time(client, times, timeout_ms, error);
        if (!found_offsets)
            return nullptr;
        bool has_newer_record = false;
        for (int i = 0; i < offsets->cnt; i++) {
            if (!is_found_before(found_offsets, i, offsets->elems[i].offset))
                continue;
            has_newer_record = true;
            times->elems[i].offset = attempt < MAX_TIME_ATTEMPT_COUNT ? times->elems[i].offset + step_ms : 0;
        }
        if (!has_newer_record || attempt == MAX_TIME_ATTEMPT_COUNT)
            return g_steal_pointer(&times);
    }
}

static bool check_offsets(const char *topic, const Offsets *offsets, const Offsets *end_offsets,
                          GError **error) {
    bool has_common_record = false;
    for (int i = 0; i < offsets->cnt; i++) {
        int64_t offset = offsets->elems[i].offset, end_offset = kafka_offsets_get(end_offsets, i);
        /* A broker with outdated metadata omits new partitions; check_times then identifies the topic. */
        if (offset > end_offset && (i < end_offsets->cnt || !has_common_record))
            return fail_with_code(
                error, ERROR_POSITION_LOST,
                "the Kafka topic `%s` was re-created or truncated: partition %d ends at offset "
                "%" PRId64 ", expected at least %" PRId64,
                topic, i, end_offset, offset);
        has_common_record |= offset > 0;
    }
    return true;
}

static bool check_times(rd_kafka_t *client, const char *topic, const json_t *position, const Offsets *offsets,
                        int partition_count, int timeout_ms, GError **error) {
    g_autoptr(Offsets) times = kafka_position_get_times(topic, position);
    while (times->cnt > partition_count)
        rd_kafka_topic_partition_list_del_by_idx(times, times->cnt - 1);
    g_autoptr(Offsets) found_offsets = kafka_offsets_find_by_time(client, times, timeout_ms, error);
    if (!found_offsets)
        return false;
    for (int i = 0; i < times->cnt; i++)
        if (times->elems[i].offset && is_found_before(found_offsets, i, kafka_offsets_get(offsets, i)))
            return fail_with_code(error, ERROR_POSITION_LOST,
                                  "the Kafka topic `%s` was re-created or truncated: offset %" PRId64
                                  " of partition %d was written after the position at offset %" PRId64,
                                  topic, found_offsets->elems[i].offset, i, offsets->elems[i].offset);
    return true;
}

static bool check_cluster(const char *topic, const json_t *position, const char *cluster_id, GError **error) {
    const char *expected_id = kafka_position_get_cluster_id(position);
    if (!cluster_id || !expected_id || g_str_equal(cluster_id, expected_id))
        return true;
    return fail_with_code(error, ERROR_POSITION_LOST,
                          "the Kafka topic `%s` is in the cluster %s, but the position is in the cluster %s",
                          topic, cluster_id, expected_id);
}

static char *get_cluster_id(rd_kafka_t *client) {
    char *id = rd_kafka_clusterid(client, 0), *copy = g_strdup(id);
    if (id)
        rd_kafka_mem_free(client, id);
    return copy;
}

json_t *kafka_position_query_end(rd_kafka_t *client, const char *topic, const json_t *previous,
                                 int timeout_ms, GError **error) {
    g_autoptr(Offsets) end_offsets =
        kafka_offsets_query(client, topic, RD_KAFKA_OFFSET_END, timeout_ms, error);
    if (!end_offsets)
        return nullptr;
    g_autofree char *cluster_id = get_cluster_id(client);
    g_autoptr(Offsets) offsets = kafka_offsets_from_position(topic, previous);
    if (offsets && !end_offsets->cnt)
        return json_deep_copy(previous);
    if (offsets && !(check_cluster(topic, previous, cluster_id, error) &&
                     check_offsets(topic, offsets, end_offsets, error) &&
                     check_times(client, topic, previous, offsets, end_offsets->cnt, timeout_ms, error)))
        return nullptr;
    g_autoptr(Offsets) times = find_times(client, topic, end_offsets, timeout_ms, error);
    if (!times)
        return nullptr;
    g_autoptr(Offsets) previous_times = kafka_position_get_times(topic, previous);
    for (int i = end_offsets->cnt; offsets && i < offsets->cnt; i++) {
        kafka_offsets_extend(end_offsets, topic, i + 1, offsets->elems[i].offset);
        kafka_offsets_extend(times, topic, i + 1, kafka_offsets_get(previous_times, i));
    }
    return kafka_position_new(topic, cluster_id, end_offsets, times);
}

bool kafka_position_find_older_records(rd_kafka_t *client, const char *topic, const json_t *position,
                                       const json_t *end_position, int64_t horizon_ms, int timeout_ms,
                                       int *partition, GError **error) {
    g_autoptr(Offsets) offsets = kafka_offsets_from_position(topic, position);
    g_autoptr(Offsets) end_offsets = kafka_offsets_from_position(topic, end_position);
    g_assert(offsets && end_offsets);
    g_autoptr(Offsets) horizons = rd_kafka_topic_partition_list_new(end_offsets->cnt);
    kafka_offsets_extend(horizons, topic, end_offsets->cnt, MAX(horizon_ms, 0));
    g_autoptr(Offsets) newer_offsets = kafka_offsets_find_by_time(client, horizons, timeout_ms, error);
    if (!newer_offsets)
        return false;
    g_autoptr(Offsets) times = kafka_position_get_times(topic, position);
    *partition = -1;
    for (int i = 0; i < end_offsets->cnt && *partition < 0; i++) {
        /* A partition that was added after the position is newer than partition 0's time. */
        int64_t offset = kafka_offsets_get(offsets, i),
                time_ms = kafka_offsets_get(times, i < times->cnt ? i : 0);
        if (time_ms && time_ms < horizon_ms && offset < end_offsets->elems[i].offset &&
            !is_found_before(newer_offsets, i, offset + 1))
            *partition = i;
    }
    return true;
}
