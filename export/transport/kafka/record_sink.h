/* Where a delivery puts its records: a KafkaBatch, or the transactions of a FencedWriter. */
#pragma once

#include "export/transport/kafka/fenced_writer.h"
#include "export/transport/kafka/producer.h"

/* The operations have the contracts of the `kafka_batch_` functions of the same names. */
typedef struct {
    size_t (*get_size_limit)(void *batch);
    bool (*add)(void *batch, uint32_t record_index, const KafkaRecord *record, bool exclusive,
                GError **error);
    bool (*wait)(void *batch, GError **error);
    KafkaRejection *(*pop_rejection)(void *batch);
    void (*free)(void *batch);

    /* Makes a ref's document available to the other hosts, before its pointer is added. May be null. */
    bool (*replicate_ref)(void *batch, const Checksum *sha256, Bytes document, GError **error);
} RecordSinkOperations;

/* Owned by one thread, which frees it with `operations->free`. */
typedef struct {
    const RecordSinkOperations *operations;
    void *batch;
} RecordSink;

RecordSink record_sink_new(KafkaProducer *producer, const char *topic, CancelToken *cancel);

/* Buffers its records until `wait`, so that no transaction is open while documents are built. */
RecordSink record_sink_new_fenced(FencedWriter *writer, CancelToken *cancel);
