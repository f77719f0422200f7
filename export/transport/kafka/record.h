/* A message as a Kafka record: key, value, and the headers `op`, `cause`, `version` and `term`. With an
 * envelope, the header `document` locates the document in the value, so that no reader needs the template. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "export/transport/message/envelope.h"

typedef struct {
    Message message;
    bool is_ref; /* `message.document` is a ref pointer */

    const Envelope *envelope; /* null for a bare document, and in a parsed record */
    size_t envelope_value_size,
        envelope_header_size; /* what it adds, in bytes; the latter is an upper bound */
} KafkaRecord;

/* Call after the other members are set. `envelope` may be null, and must outlive the record. */
void kafka_record_set_envelope(KafkaRecord *record, const Envelope *envelope);

/* An upper bound, in bytes, for a batch of this one record, including framing and the headers other than
 * `term` and those of an envelope. */
static inline size_t kafka_record_estimate_size(size_t key_size, size_t value_size) {
    return key_size + value_size + 160;
}

/* The same estimate that the key and value of the record's delivery report give. */
static inline size_t kafka_record_get_size(const KafkaRecord *record) {
    return kafka_record_estimate_size(record->message.key.size,
                                      record->message.document.size + record->envelope_value_size);
}

/* An upper bound, in bytes, for the header `term`. */
static inline size_t kafka_record_estimate_term_size(Bytes term) {
    return term.size + 16;
}

/* Queues a copy of `record`. The delivery report returns `tag`. */
rd_kafka_resp_err_t kafka_record_produce(rd_kafka_t *client, rd_kafka_topic_t *topic,
                                         const KafkaRecord *record, void *tag);

/* Returns false if rowfold did not write `kafka_message`. `record` points into it. */
bool kafka_record_parse(const rd_kafka_message_t *kafka_message, KafkaRecord *record);
