#include "export/transport/kafka/errors.h"

char *kafka_format_acl_hint(const char *operation, const char *resource_option, const char *resource_name) {
    g_autofree char *quoted_name = g_shell_quote(resource_name);
    return g_strdup_printf(
        "add the ACL: kafka-acls.sh --add --allow-principal User:ACCOUNT --operation %s %s %s", operation,
        resource_option, quoted_name);
}

bool kafka_fail_topic(GError **error, rd_kafka_resp_err_t code, const char *action, const char *acl_operation,
                      const char *topic) {
    if (code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return fail_with_code(error,
                              code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION ? ERROR_USAGE : ERROR_UNAVAILABLE,
                              "cannot %s the Kafka topic `%s`: %s", action, topic, rd_kafka_err2str(code));
    g_autofree char *hint = kafka_format_acl_hint(acl_operation, "--topic", topic);
    return fail_with_code(error, ERROR_DENIED, "cannot %s the Kafka topic `%s`: %s; %s", action, topic,
                          rd_kafka_err2str(code), hint);
}

bool kafka_fail_group(GError **error, rd_kafka_resp_err_t code, const char *group, const char *topic) {
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return kafka_fail_topic(error, code, "read", "Read", topic);
    if (code != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
        return fail_with_code(error, ERROR_UNAVAILABLE, "cannot use the Kafka group `%s`: %s", group,
                              rd_kafka_err2str(code));
    g_autofree char *hint = kafka_format_acl_hint("Read", "--group", group);
    return fail_with_code(error, ERROR_DENIED, "cannot use the Kafka group `%s`: %s; %s", group,
                          rd_kafka_err2str(code), hint);
}
