/* Kafka transactions on a producer that has a `transactional.id`. One thread at a time may call these. */
#pragma once

#include "export/transport/kafka/producer.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_error_t, rd_kafka_error_destroy)

/* Fails with "cannot OPERATION ...": with ERROR_DENIED if `cause` is a missing ACL, which the message names,
 * and otherwise with ERROR_UNAVAILABLE. */
[[nodiscard]] bool kafka_transaction_fail(GError **error, const rd_kafka_error_t *cause,
                                          const char *operation, const char *topic);

/* Makes the brokers reject every earlier producer with the same `transactional.id`, and abort its open
 * transaction. `timeout` is in microseconds. Fails with ERROR_DENIED if an ACL is missing. */
[[nodiscard]] bool kafka_transaction_init(KafkaProducer *producer, const char *topic, int64_t timeout,
                                          CancelToken *cancel, GError **error);

typedef struct KafkaTransaction {
    KafkaRejection *const *records; /* with distinct keys */
    size_t record_count;
    GQueue *rejections; /* receives a KafkaRejection for each record that the topic does not accept */
    CancelToken *cancel;
} KafkaTransaction;

/* Commits every record that the topic accepts. A rejection aborts a transaction, so the other records are
 * then sent again. After a failure, `*is_producer_usable` says whether `producer` can begin another. */
[[nodiscard]] bool kafka_transaction_commit(KafkaProducer *producer, const char *topic,
                                            const KafkaTransaction *transaction, bool *is_producer_usable,
                                            GError **error);
