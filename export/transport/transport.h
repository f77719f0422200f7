/* Delivers feed messages to the configured transport: Kafka, or one file per minute. */
#pragma once

#include "export/transport/message/driver.h"

/* Thread-safe. Opening one requires the publisher's lease. An invalid `kafka` property is an ERROR_USAGE; an
 * unreachable broker is not an error. */
typedef struct Transport Transport;
Transport *transport_open(const Config *config, GError **error);
void transport_close(Transport *transport);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Transport, transport_close)

/* Adds `term` to the first message of each delivery, and records the offsets of delivered messages in
 * `own_offsets`, which must outlive `transport`. Requires Kafka, and must precede the first delivery. */
void transport_set_term(Transport *transport, const char *term, OffsetTracker *own_offsets);

/* Delivers the messages of `topic` through `writer`, which must outlive the deliveries. With FAILOVER_AUTO
 * this must precede the topic's first delivery. */
void transport_set_writer(Transport *transport, const char *topic, struct FencedWriter *writer);

const TransportDriver *transport_get_driver(const Config *config);
bool transport_uses_kafka(const Config *config);

/* Validates the transport's configuration without connecting. Fails with ERROR_USAGE. */
[[nodiscard]] bool transport_check(const Config *config, GError **error);

/* A batch of messages with distinct keys, owned by one thread. Several may be open at once. */
typedef struct Delivery Delivery;
Delivery *delivery_new(Transport *transport, const DatasetConfig *dataset, CancelToken *cancel);
void delivery_free(Delivery *delivery);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Delivery, delivery_free)

/* Copies `message`. Blocks while the send queue is full, which bounds memory during an outage. */
[[nodiscard]] bool delivery_send(Delivery *delivery, const Message *message, GError **error);

/* Waits until every message is durable or individually rejected. If this or delivery_send fails, each message
 * may or may not have arrived, but none arrives after the next message sent for its key. */
[[nodiscard]] bool delivery_finish(Delivery *delivery, GError **error);

/* Valid after delivery_finish. `message_index` counts the calls of delivery_send from 0. */
DeliveryResult delivery_get_result(const Delivery *delivery, size_t message_index);

/* The current end of the feed, for a manifest; the caller owns it. Needs no lease. Fails within seconds, with
 * ERROR_UNAVAILABLE, if Kafka is unreachable. */
json_t *transport_get_end_position(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                                   GError **error);

/* A string that identifies the destination of the dataset's messages. The caller frees it. */
char *transport_get_destination(const Config *config, const DatasetConfig *dataset);
