#include "export/transport/kafka/delivery.h"

#include "base/log.h"
#include "export/transport/message/refs.h"

struct KafkaDelivery {
    const Config *config;
    const DatasetConfig *dataset;
    Envelope *envelope; /* compiled for the first message; null without templates */
    RecordSink sink;
    uint32_t message_count;
    Bytes unsent_term;           /* empty once the term header is sent */
    GHashTable *refs, *failures; /* message index to Checksum, and to error message */
};

KafkaDelivery *kafka_delivery_new(const Config *config, const DatasetConfig *dataset, RecordSink sink,
                                  const char *term) {
    KafkaDelivery *delivery = g_new(KafkaDelivery, 1);
    *delivery = (KafkaDelivery){.config = config,
                                .dataset = dataset,
                                .sink = sink,
                                .unsent_term = term ? bytes_from_string(term) : (Bytes){},
                                .refs = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                                .failures = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
    return delivery;
}

void kafka_delivery_free(KafkaDelivery *delivery) {
    delivery->sink.operations->free(delivery->sink.batch);
    g_clear_pointer(&delivery->envelope, envelope_free);
    g_hash_table_unref(delivery->refs);
    g_hash_table_unref(delivery->failures);
    g_free(delivery);
}

static bool add_record(KafkaDelivery *delivery, uint32_t message_index, const KafkaRecord *record,
                       bool exclusive, GError **error) {
    return delivery->sink.operations->add(delivery->sink.batch, message_index, record, exclusive, error);
}

/* A storage error fails only this message, so that it does not block the messages that need no ref. */
static bool send_as_ref(KafkaDelivery *delivery, uint32_t message_index, const Message *message,
                        bool exclusive, GError **error) {
    Checksum sha256;
    g_autoptr(GError) store_error = nullptr;
    if (!refs_store(delivery->config, message->document, &sha256, &store_error)) {
        g_hash_table_insert(
            delivery->failures, GUINT_TO_POINTER(message_index),
            g_strdup_printf(
                "cannot store the document of %zu bytes, which is too large for the topic, as a ref: %s",
                message->document.size, store_error->message));
        return true;
    }
    RecordSink sink = delivery->sink;
    if (sink.operations->replicate_ref &&
        !sink.operations->replicate_ref(sink.batch, &sha256, message->document, error))
        return false;
    g_hash_table_insert(delivery->refs, GUINT_TO_POINTER(message_index), g_memdup2(&sha256, sizeof sha256));
    g_auto(Buffer) pointer = {};
    refs_append_pointer(&pointer, delivery->config, &sha256, message->document.size);
    KafkaRecord record = {.message = *message, .is_ref = true};
    record.message.document = buffer_get_bytes(&pointer);
    kafka_record_set_envelope(&record, delivery->envelope);
    return add_record(delivery, message_index, &record, exclusive, error);
}

bool kafka_delivery_send(KafkaDelivery *delivery, const Message *message, GError **error) {
    uint32_t message_index = delivery->message_count++;
    if (!message_index &&
        !envelope_compile(delivery->dataset, message->is_key_json, &delivery->envelope, error))
        return false;
    KafkaRecord record = {.message = *message};
    kafka_record_set_envelope(&record, delivery->envelope);
    size_t size = kafka_record_get_size(&record) + record.envelope_header_size;
    size_t size_limit = delivery->sink.operations->get_size_limit(delivery->sink.batch);
    bool needs_ref = message->document.data && size > size_limit;
    /* The header must not turn a document that fits into a ref, so it may be deferred to a later message. */
    if (delivery->unsent_term.size &&
        (needs_ref || size + kafka_record_estimate_term_size(delivery->unsent_term) <= size_limit)) {
        record.message.term = delivery->unsent_term;
        delivery->unsent_term = (Bytes){};
    }
    if (needs_ref)
        return send_as_ref(delivery, message_index, &record.message, false, error);
    return add_record(delivery, message_index, &record, false, error);
}

/* A record that is sent exclusively is the cause of its next rejection, so a message is sent at most three
 * times: in a batch, exclusively, and as a ref. */
static bool handle_rejection(KafkaDelivery *delivery, KafkaRejection *rejection, GError **error) {
    KafkaRecord *record = &rejection->record;
    kafka_record_set_envelope(record, delivery->envelope);
    log_debug("kafka: message %u of a batch was rejected: %s", rejection->index,
              rd_kafka_err2str(rejection->code));
    if (!rejection->is_cause)
        return add_record(delivery, rejection->index, record, true, error);
    if (rejection->too_large && !record->is_ref && record->message.document.data)
        return send_as_ref(delivery, rejection->index, &record->message, true, error);
    g_hash_table_insert(delivery->failures, GUINT_TO_POINTER(rejection->index),
                        g_strdup_printf("Kafka rejected the message%s: %s",
                                        record->is_ref ? " even as a ref" : "",
                                        rd_kafka_err2str(rejection->code)));
    return true;
}

bool kafka_delivery_finish(KafkaDelivery *delivery, GError **error) {
    RecordSink sink = delivery->sink;
    while (sink.operations->wait(sink.batch, error)) {
        g_autofree KafkaRejection *rejection = sink.operations->pop_rejection(sink.batch);
        if (!rejection)
            return true;
        if (!handle_rejection(delivery, rejection, error))
            return false;
    }
    return false;
}

DeliveryResult kafka_delivery_get_result(const KafkaDelivery *delivery, size_t message_index) {
    const char *failure = g_hash_table_lookup(delivery->failures, GSIZE_TO_POINTER(message_index));
    if (failure)
        return (DeliveryResult){.failure = failure};
    return (DeliveryResult){.ref = g_hash_table_lookup(delivery->refs, GSIZE_TO_POINTER(message_index))};
}
