/* Queries of Kafka that change nothing, without librdkafka's types. Owned by one thread. */
#pragma once

#include "base/cancel.h"
#include "base/jansson_util.h"
#include "config/config.h"
#include "export/transport/kafka/topic_description.h"

typedef struct KafkaInspector KafkaInspector;

/* The effective producer properties. */
typedef struct {
    const char *bootstrap_servers; /* owned by the Config */
    size_t max_message_size;       /* message.max.bytes */
} KafkaProducerSettings;

/* Sets `error` to the reason why `topic` accepts no messages, if one is found. Blocks for a few seconds. */
void kafka_diagnose_topic(const Config *config, const char *topic, CancelToken *cancel, GError **error);

/* Fails with ERROR_USAGE if a `kafka` property of `config` is invalid. */
KafkaInspector *kafka_inspector_new(const Config *config, GError **error);
void kafka_inspector_free(KafkaInspector *inspector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KafkaInspector, kafka_inspector_free)

[[nodiscard]] bool kafka_inspector_get_producer_settings(const KafkaInspector *inspector,
                                                         KafkaProducerSettings *settings, GError **error);

/* kafka_position_query_end, retried for a few seconds. */
json_t *kafka_inspector_get_end_position(KafkaInspector *inspector, const char *topic, const json_t *previous,
                                         CancelToken *cancel, GError **error);

/* After a failed query, whether no broker responds, so that the queries for other topics would fail too. */
bool kafka_inspector_is_disconnected(const KafkaInspector *inspector);

/* The functions below require that `topic` exists. They block for a few seconds at most, and fail with
 * ERROR_DENIED if the account lacks the permission. */

[[nodiscard]] bool kafka_inspector_describe_topic(KafkaInspector *inspector, const char *topic,
                                                  KafkaTopicSettings *settings, GError **error);

/* Fetches from the end of a partition. */
[[nodiscard]] bool kafka_inspector_check_read(KafkaInspector *inspector, const char *topic, GError **error);

/* Sends a produce request with an invalid `acks` value, which a broker rejects after it has checked the
 * permission, so nothing is written. */
[[nodiscard]] bool kafka_inspector_check_write(KafkaInspector *inspector, const char *topic, GError **error);
