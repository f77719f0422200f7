/* The start and end offsets of a topic's partitions. Element N of an Offsets list is partition N. */
#pragma once

#include "base/jansson_util.h"
#include "export/transport/kafka/client.h"

typedef rd_kafka_topic_partition_list_t Offsets;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Offsets, rd_kafka_topic_partition_list_destroy)

/* Appends partitions at `offset` until the list has `partition_count` elements. */
void kafka_offsets_extend(Offsets *offsets, const char *topic, int partition_count, int64_t offset);

/* Returns 0 if `offsets` lacks `partition`. */
static inline int64_t kafka_offsets_get(const Offsets *offsets, int partition) {
    return partition < offsets->cnt ? offsets->elems[partition].offset : 0;
}

typedef const rd_kafka_metadata_t KafkaMetadata;
static inline void kafka_metadata_free(KafkaMetadata *metadata) {
    rd_kafka_metadata_destroy(metadata);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KafkaMetadata, kafka_metadata_free)

/* The result has one topic, with 0 partitions if it does not exist. Fails like kafka_fail_topic. */
KafkaMetadata *kafka_fetch_metadata(rd_kafka_t *client, const char *topic, int timeout_ms, GError **error);
[[nodiscard]] bool kafka_count_partitions(rd_kafka_t *client, const char *topic, int timeout_ms,
                                          int *partition_count, GError **error);

/* `boundary` is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. Fails like kafka_fail_topic. */
Offsets *kafka_offsets_query(rd_kafka_t *client, const char *topic, int64_t boundary, int timeout_ms,
                             GError **error);

/* `times` has a time in milliseconds as each `offset`. Returns the offset of each partition's first record
 * with that timestamp or a later one, or a negative offset if there is none. */
Offsets *kafka_offsets_find_by_time(rd_kafka_t *client, const Offsets *times, int timeout_ms, GError **error);

json_t *kafka_offsets_to_position(const char *topic, const Offsets *offsets);

/* Returns null if `position` is null, or belongs to another transport or topic. */
Offsets *kafka_offsets_from_position(const char *topic, const json_t *position);
