#include "export/transport/kafka/driver.h"

#include "base/log.h"
#include "export/transport/kafka/client.h"
#include "export/transport/kafka/delivery.h"
#include "export/transport/kafka/inspect.h"
#include "export/transport/kafka/reader.h"

typedef struct {
    const Config *config;
    KafkaProducer *producer; /* null with FAILOVER_AUTO */
    GHashTable *writers;     /* with FAILOVER_AUTO: topic to FencedWriter */
    char *term;              /* null, like `own_offsets`, until set_term */
    OffsetTracker *own_offsets;
} KafkaTransport;

static bool check_config(const Config *config, GError **error) {
    for (guint i = 0; i < config->datasets->len; i++) {
        g_autoptr(Envelope) envelope = nullptr;
        if (!envelope_compile(config->datasets->pdata[i], false, &envelope, error))
            return false;
    }
    g_autoptr(rd_kafka_conf_t) settings = kafka_settings_new(config, RD_KAFKA_PRODUCER, error);
    return settings != nullptr;
}

static void *open_transport(const Config *config, GError **error) {
    bool is_fenced = config->feed.failover == FAILOVER_AUTO;
    KafkaProducer *producer = is_fenced ? nullptr : kafka_producer_new(config, error);
    if (!is_fenced && !producer)
        return nullptr;
    KafkaTransport *transport = g_new(KafkaTransport, 1);
    *transport = (KafkaTransport){
        .config = config, .producer = producer, .writers = g_hash_table_new(g_str_hash, g_str_equal)};
    return transport;
}

static void close_transport(void *state) {
    KafkaTransport *transport = state;
    g_clear_pointer(&transport->producer, kafka_producer_unref);
    g_hash_table_unref(transport->writers);
    g_free(transport->term);
    g_free(transport);
}

static void set_term(void *state, const char *term, OffsetTracker *own_offsets) {
    KafkaTransport *transport = state;
    transport->term = g_strdup(term);
    transport->own_offsets = own_offsets;
    kafka_producer_track_offsets(transport->producer, own_offsets);
}

static void set_writer(void *state, const char *topic, FencedWriter *writer) {
    KafkaTransport *transport = state;
    g_hash_table_insert(transport->writers, (char *)topic, writer);
}

/* If no producer can be created, the failed producer remains, and fails the next delivery. */
static void replace_producer(KafkaTransport *transport) {
    g_autoptr(GError) local_error = nullptr;
    KafkaProducer *replacement = kafka_producer_new(transport->config, &local_error);
    if (!replacement) {
        log_error("cannot replace the Kafka producer: %s", error_get_message(local_error));
        return;
    }
    kafka_producer_unref(transport->producer);
    transport->producer = replacement;
    kafka_producer_track_offsets(replacement, transport->own_offsets);
    log_debug("kafka: replaced the producer after a fatal error");
}

static void *new_delivery(void *state, const DatasetConfig *dataset, CancelToken *cancel) {
    KafkaTransport *transport = state;
    FencedWriter *writer = g_hash_table_lookup(transport->writers, dataset->topic);
    if (writer)
        return kafka_delivery_new(transport->config, dataset, record_sink_new_fenced(writer, cancel),
                                  nullptr);
    if (kafka_producer_needs_replacement(transport->producer))
        replace_producer(transport);
    return kafka_delivery_new(transport->config, dataset,
                              record_sink_new(transport->producer, dataset->topic, cancel), transport->term);
}

static void free_delivery(void *delivery) {
    kafka_delivery_free(delivery);
}

static bool send_message(void *delivery, const Message *message, GError **error) {
    return kafka_delivery_send(delivery, message, error);
}

static bool finish_delivery(void *delivery, GError **error) {
    return kafka_delivery_finish(delivery, error);
}

static DeliveryResult get_result(const void *delivery, size_t message_index) {
    return kafka_delivery_get_result(delivery, message_index);
}

static json_t *get_end_position(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                                GError **error) {
    g_autoptr(KafkaInspector) inspector = kafka_inspector_new(config, error);
    return inspector ? kafka_inspector_get_end_position(inspector, dataset->topic, nullptr, cancel, error)
                     : nullptr;
}

static char *get_destination(const Config *config, const DatasetConfig *dataset) {
    const char *servers = kafka_get_bootstrap_servers(config);
    return g_strdup_printf("kafka %s %s", servers ? servers : "", dataset->topic ? dataset->topic : "");
}

const TransportDriver kafka_transport_driver = {
    .check = check_config,
    .open = open_transport,
    .close = close_transport,
    .set_term = set_term,
    .set_writer = set_writer,
    .new_delivery = new_delivery,
    .free_delivery = free_delivery,
    .send_message = send_message,
    .finish_delivery = finish_delivery,
    .get_result = get_result,
    .get_end_position = get_end_position,
    .get_destination = get_destination,
    .read = feed_read_kafka,
};
