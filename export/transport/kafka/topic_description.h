/* The result of describing a topic, without librdkafka's types. */
#pragma once

#include <stdint.h>

/* A limit of -1 is no limit. */
typedef struct {
    int64_t max_message_bytes, retention_ms, retention_bytes, delete_retention_ms;
    bool deletes_by_age;              /* cleanup.policy includes `delete` */
    bool is_compacted;                /* cleanup.policy includes `compact` */
    int64_t min_in_sync_count;        /* min.insync.replicas */
    int broker_count;                 /* of the running brokers */
    int replica_count, in_sync_count; /* the lowest of any partition */
} KafkaTopicSettings;

/* The number of in-sync replicas that a write needs. */
static inline int kafka_topic_get_required_replica_count(const KafkaTopicSettings *settings) {
    return settings->min_in_sync_count < settings->replica_count ? (int)settings->min_in_sync_count
                                                                 : settings->replica_count;
}
