/* A feed position in a Kafka topic, and the checks that it is still valid.
 *
 * librdkafka before 2.3 exposes no topic ID. So besides `topic` and `offsets`, a position has `cluster`, the
 * cluster ID, and `times`: for each partition, a time in milliseconds that exceeds the timestamp of every
 * record before the offset. A topic that is created later has newer records there. A position without these
 * members, or a time of 0, is checked only by its offsets. */
#pragma once

#include "export/transport/kafka/offsets.h"

/* Returns the end position of `topic`, which has no offsets if the topic does not exist. Partitions that the
 * broker omits keep their offsets from `previous`, which may be null. Fails like kafka_offsets_query, and
 * with ERROR_POSITION_LOST if `previous` belongs to another cluster, or the topic was re-created or
 * truncated. */
json_t *kafka_position_query_end(rd_kafka_t *client, const char *topic, const json_t *previous,
                                 int timeout_ms, GError **error);

/* Sets `*partition` to one with records after `position` that may be older than `horizon_ms`, or to -1.
 * `end_position` is that of the same topic. */
[[nodiscard]] bool kafka_position_find_older_records(rd_kafka_t *client, const char *topic,
                                                     const json_t *position, const json_t *end_position,
                                                     int64_t horizon_ms, int timeout_ms, int *partition,
                                                     GError **error);

/* Element N is the time of partition N, in its `offset`. */
Offsets *kafka_position_get_times(const char *topic, const json_t *position);

/* `cluster_id` may be null. Partitions that `times` lacks get the time 0. */
json_t *kafka_position_new(const char *topic, const char *cluster_id, const Offsets *offsets,
                           const Offsets *times);

/* Returns null if `position` has no cluster ID. */
const char *kafka_position_get_cluster_id(const json_t *position);

/* Whether no record precedes `position`. */
bool kafka_position_is_empty(const json_t *position);

/* Whether both are Kafka positions, with the same topic, cluster and offsets. */
bool kafka_position_has_equal_offsets(const json_t *first, const json_t *second);
