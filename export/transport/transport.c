#include "export/transport/transport.h"

#include "base/lock.h"
#include "export/transport/file/driver.h"
#include "export/transport/kafka/driver.h"

struct Transport {
    const TransportDriver *driver;
    void *state;
    pthread_mutex_t mutex; /* serializes `new_delivery` */
};

struct Delivery {
    const TransportDriver *driver;
    void *state;
};

const TransportDriver *transport_get_driver(const Config *config) {
    return config->kafka.names.count > 0 ? &kafka_transport_driver : &file_transport_driver;
}

bool transport_uses_kafka(const Config *config) {
    return transport_get_driver(config) == &kafka_transport_driver;
}

bool transport_check(const Config *config, GError **error) {
    return transport_get_driver(config)->check(config, error);
}

Transport *transport_open(const Config *config, GError **error) {
    const TransportDriver *driver = transport_get_driver(config);
    void *state = driver->open(config, error);
    if (!state)
        return nullptr;
    Transport *transport = g_new(Transport, 1);
    *transport = (Transport){.driver = driver, .state = state};
    pthread_mutex_init(&transport->mutex, nullptr);
    return transport;
}

void transport_close(Transport *transport) {
    transport->driver->close(transport->state);
    pthread_mutex_destroy(&transport->mutex);
    g_free(transport);
}

void transport_set_term(Transport *transport, const char *term, OffsetTracker *own_offsets) {
    g_assert(transport->driver->set_term);
    transport->driver->set_term(transport->state, term, own_offsets);
}

void transport_set_writer(Transport *transport, const char *topic, struct FencedWriter *writer) {
    g_assert(transport->driver->set_writer);
    transport->driver->set_writer(transport->state, topic, writer);
}

Delivery *delivery_new(Transport *transport, const DatasetConfig *dataset, CancelToken *cancel) {
    g_assert(dataset->topic);
    Delivery *delivery = g_new(Delivery, 1);
    delivery->driver = transport->driver;
    SCOPED_LOCK(&transport->mutex);
    delivery->state = transport->driver->new_delivery(transport->state, dataset, cancel);
    return delivery;
}

void delivery_free(Delivery *delivery) {
    delivery->driver->free_delivery(delivery->state);
    g_free(delivery);
}

bool delivery_send(Delivery *delivery, const Message *message, GError **error) {
    return delivery->driver->send_message(delivery->state, message, error);
}

bool delivery_finish(Delivery *delivery, GError **error) {
    return delivery->driver->finish_delivery(delivery->state, error);
}

DeliveryResult delivery_get_result(const Delivery *delivery, size_t message_index) {
    return delivery->driver->get_result(delivery->state, message_index);
}

json_t *transport_get_end_position(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                                   GError **error) {
    if (!dataset->topic)
        return json_null();
    return transport_get_driver(config)->get_end_position(config, dataset, cancel, error);
}

char *transport_get_destination(const Config *config, const DatasetConfig *dataset) {
    return transport_get_driver(config)->get_destination(config, dataset);
}
