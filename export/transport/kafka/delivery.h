/* A delivery to Kafka. Sends oversized documents as refs, and retries rejected records individually. */
#pragma once

#include "export/transport/kafka/record_sink.h"

/* These implement the `delivery_` functions of transport.h. `term` may be null, and must outlive the
 * delivery. The delivery owns `sink`. */
typedef struct KafkaDelivery KafkaDelivery;
KafkaDelivery *kafka_delivery_new(const Config *config, const DatasetConfig *dataset, RecordSink sink,
                                  const char *term);
void kafka_delivery_free(KafkaDelivery *delivery);
[[nodiscard]] bool kafka_delivery_send(KafkaDelivery *delivery, const Message *message, GError **error);
[[nodiscard]] bool kafka_delivery_finish(KafkaDelivery *delivery, GError **error);
DeliveryResult kafka_delivery_get_result(const KafkaDelivery *delivery, size_t message_index);
