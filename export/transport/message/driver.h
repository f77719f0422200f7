/* The interface that each transport implements. transport.h and feed_reader.h document the operations. */
#pragma once

#include "export/transport/message/offset_tracker.h"
#include "export/transport/message/read_request.h"

struct FencedWriter;

/* `transport` is the result of `open`, and `delivery` the result of `new_delivery`. */
typedef struct {
    bool (*check)(const Config *config, GError **error);
    void *(*open)(const Config *config, GError **error);
    void (*close)(void *transport);
    void (*set_term)(void *transport, const char *term, OffsetTracker *own_offsets);     /* Kafka only */
    void (*set_writer)(void *transport, const char *topic, struct FencedWriter *writer); /* Kafka only */

    /* The caller serializes the calls of `new_delivery` on one transport. */
    void *(*new_delivery)(void *transport, const DatasetConfig *dataset, CancelToken *cancel);
    void (*free_delivery)(void *delivery);
    bool (*send_message)(void *delivery, const Message *message, GError **error);
    bool (*finish_delivery)(void *delivery, GError **error);
    DeliveryResult (*get_result)(const void *delivery, size_t message_index);

    /* `get_end_position` and `read` require a dataset that has a topic. */
    json_t *(*get_end_position)(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                                GError **error);
    char *(*get_destination)(const Config *config, const DatasetConfig *dataset);
    bool (*read)(const FeedReadRequest *request, RefResolver *resolver, GError **error);
} TransportDriver;
