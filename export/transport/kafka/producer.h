/* One librdkafka producer, its batches, and the thread that handles its delivery reports. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"
#include "export/transport/kafka/record.h"
#include "export/transport/message/offset_tracker.h"

/* Thread-safe and reference-counted. Each batch holds a reference. */
typedef struct KafkaProducer KafkaProducer;
KafkaProducer *kafka_producer_new(const Config *config, GError **error);
void kafka_producer_unref(KafkaProducer *producer);

#define TRANSACTIONAL_ID_PREFIX "rowfold."

/* A producer for `topic` only. With `is_transactional`, its `transactional.id` is the prefix and `topic`. */
KafkaProducer *kafka_producer_new_for_topic(const Config *config, const char *topic, bool is_transactional,
                                            GError **error);
rd_kafka_t *kafka_producer_get_client(KafkaProducer *producer);

/* Must precede the first batch. `own_offsets` must outlive `producer`; null disables tracking. */
void kafka_producer_track_offsets(KafkaProducer *producer, OffsetTracker *own_offsets);

/* Whether the producer had a fatal error and has no request in flight, so that a new one cannot reorder
 * messages. */
bool kafka_producer_needs_replacement(KafkaProducer *producer);

/* Records that one thread sends and then waits for. Freeing a batch does not cancel its queued records. */
typedef struct KafkaBatch KafkaBatch;
KafkaBatch *kafka_batch_new(KafkaProducer *producer, const char *topic, CancelToken *cancel);
void kafka_batch_free(KafkaBatch *batch);

/* The largest kafka_record_estimate_size() that the topic is expected to accept. */
size_t kafka_batch_get_size_limit(const KafkaBatch *batch);

/* Queues a copy of `record`. With `exclusive`, no other record of the topic is in flight until this one is
 * acknowledged, so that a rejection applies to it only. */
[[nodiscard]] bool kafka_batch_add(KafkaBatch *batch, uint32_t record_index, const KafkaRecord *record,
                                   bool exclusive, GError **error);

/* Waits until each record is delivered or rejected. Fails with ERROR_UNAVAILABLE or ERROR_CANCELLED. */
[[nodiscard]] bool kafka_batch_wait(KafkaBatch *batch, GError **error);

/* A record that was rejected for its content or, unless `is_cause`, for that of another record in the same
 * request. */
typedef struct {
    uint32_t index;
    rd_kafka_resp_err_t code;
    bool too_large, is_cause;
    KafkaRecord record;
    char storage[];
} KafkaRejection;

/* Copies `record`. The caller frees the result. */
KafkaRejection *kafka_rejection_new(uint32_t record_index, const KafkaRecord *record,
                                    rd_kafka_resp_err_t code, bool is_cause);

/* Removes and returns the latest rejection, or null. The caller frees it. */
KafkaRejection *kafka_batch_pop_rejection(KafkaBatch *batch);
