/* A librdkafka consumer of one topic, and the lookup of its start offsets. Owned by one thread. */
#pragma once

#include "export/transport/kafka/outage.h"
#include "export/transport/kafka/position.h"
#include "export/transport/message/read_request.h"

typedef struct KafkaConsumer KafkaConsumer;
struct KafkaConsumer {
    const FeedReadRequest *request;
    rd_kafka_t *client;
    KafkaOutage outage;
    json_t *end_position; /* as of the last query; may be null */
    Offsets *times;       /* of the start position (see position.h); set by kafka_consumer_find_start */

    /* Called during a poll with the partitions that the group assigns, or with null before it revokes them.
     */
    void (*reassign)(KafkaConsumer *consumer, rd_kafka_topic_partition_list_t *partitions);
};

/* Requires `consumer->request` and `consumer->reassign` to be set. */
[[nodiscard]] bool kafka_consumer_open(KafkaConsumer *consumer, GError **error);

/* Leaves the group, which commits the stored offsets, and destroys the client. */
void kafka_consumer_close(KafkaConsumer *consumer);

/* Sends one request. If Kafka is unavailable, logs the outage and succeeds with `*partition_count` unchanged.
 */
[[nodiscard]] bool kafka_consumer_count_partitions(KafkaConsumer *consumer, int *partition_count,
                                                   GError **error);

/* Replaces `consumer->end_position` and sets `*is_updated`, unless Kafka is unavailable. Fails with
 * ERROR_POSITION_LOST if the topic was re-created. */
[[nodiscard]] bool kafka_consumer_update_end(KafkaConsumer *consumer, bool *is_updated, GError **error);

/* The request's start offsets, ignoring its group. Retries during outages. The caller owns the result. */
Offsets *kafka_consumer_find_start(KafkaConsumer *consumer, GError **error);

/* The group's committed offsets. If it has none, commits the request's start offsets, or 0 if `from_oldest`.
 * Retries during outages. The caller owns the result. */
Offsets *kafka_consumer_find_group_position(KafkaConsumer *consumer, bool from_oldest, GError **error);

[[nodiscard]] bool kafka_consumer_fail_position_lost(const KafkaConsumer *consumer, int partition,
                                                     GError **error);
