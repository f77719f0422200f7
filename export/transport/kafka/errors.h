/* Converts librdkafka's error codes. The message for a refused permission names the ACL to add. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"

/* `operation` and `resource_option` are spelled as for kafka-acls.sh: "Read", "--group". The caller frees the
 * result. */
char *kafka_format_acl_hint(const char *operation, const char *resource_option, const char *resource_name);

/* Fails with "cannot ACTION the Kafka topic ...". `acl_operation` is the permission that `action` requires.
 * The code is ERROR_DENIED, ERROR_USAGE for an invalid name, and otherwise ERROR_UNAVAILABLE. */
[[nodiscard]] bool kafka_fail_topic(GError **error, rd_kafka_resp_err_t code, const char *action,
                                    const char *acl_operation, const char *topic);

/* Like kafka_fail_topic, for a request of the consumer group `group` that reads `topic`. */
[[nodiscard]] bool kafka_fail_group(GError **error, rd_kafka_resp_err_t code, const char *group,
                                    const char *topic);
