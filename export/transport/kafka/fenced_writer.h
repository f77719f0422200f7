/* Writes to one topic in transactions, under the `transactional.id` "rowfold.TOPIC", so that the brokers
 * reject the topic's earlier writers. Each topic has its own producer, because a transaction waits for all of
 * its partitions. Thread-safe. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"
#include "export/transport/message/message.h"

typedef struct FencedWriter FencedWriter;
typedef struct KafkaTransaction KafkaTransaction;

/* Copies the document of a ref to the other hosts. */
typedef struct {
    bool (*replicate)(void *context, const Checksum *sha256, Bytes document, CancelToken *cancel,
                      GError **error);
    void *context;
} RefReplicator;

/* The writer accepts no message before fenced_writer_fence and fenced_writer_enable. */
FencedWriter *fenced_writer_new(const Config *config, const char *topic, RefReplicator ref_replicator);
void fenced_writer_free(FencedWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FencedWriter, fenced_writer_free)

/* Replaces the producer, and disables `writer`. On success no earlier writer can add a record to the topic.
 * Fails after 10 s of an outage, and with ERROR_DENIED if an ACL is missing. */
[[nodiscard]] bool fenced_writer_fence(FencedWriter *writer, CancelToken *cancel, GError **error);

/* Accepts the messages whose version exceeds `version_floor`. */
void fenced_writer_enable(FencedWriter *writer, int64_t version_floor);

/* Disables `writer`, whose deliveries then fail with a copy of `cause`. */
void fenced_writer_disable(FencedWriter *writer, const GError *cause);

/* False also after a later writer has fenced this one, or after another fatal error. */
bool fenced_writer_is_enabled(FencedWriter *writer);

/* As kafka_batch_get_size_limit. */
size_t fenced_writer_get_size_limit(FencedWriter *writer);

/* As kafka_transaction_commit. Waits for the transactions of other threads. */
[[nodiscard]] bool fenced_writer_commit(FencedWriter *writer, const KafkaTransaction *transaction,
                                        GError **error);

/* Commits `message` in a transaction of its own. */
[[nodiscard]] bool fenced_writer_send(FencedWriter *writer, const Message *message, CancelToken *cancel,
                                      GError **error);

[[nodiscard]] bool fenced_writer_replicate_ref(FencedWriter *writer, const Checksum *sha256, Bytes document,
                                               CancelToken *cancel, GError **error);
