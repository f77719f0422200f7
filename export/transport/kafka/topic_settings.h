/* A topic's settings, from a DescribeConfigs request. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "export/transport/kafka/topic_description.h"

/* Describes `topic`, which must exist. Blocks for up to three times `timeout_ms`. Fails with ERROR_DENIED,
 * ERROR_UNAVAILABLE, or ERROR_UNSUPPORTED if the broker does not implement the request. */
[[nodiscard]] bool kafka_describe_topic(rd_kafka_t *client, const char *topic, int timeout_ms,
                                        KafkaTopicSettings *settings, GError **error);
