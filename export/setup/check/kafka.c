/* Checks the brokers, each topic's settings and permissions, and whether consumers can fetch a `ref`. */
#include "export/setup/check/checks.h"

#include "base/address.h"
#include "base/clock.h"
#include "export/transport/kafka/control_topic.h"
#include "export/transport/kafka/transaction_check.h"
#include "export/transport/message/refs.h"

constexpr int MIN_CONTROL_MESSAGE_SIZE = 1'000'000;

typedef struct {
    CheckContext *context;
    const DatasetConfig *dataset;
    KafkaTopicSettings settings;
    KafkaProducerSettings producer;
} TopicCheck;

static void suggest_setting(const TopicCheck *check, const char *name, int64_t value) {
    findings_add_hint(check->context->findings,
                      "kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s=%lld",
                      check->producer.bootstrap_servers, check->dataset->topic, name, (long long)value);
}

static void check_size_limit(const TopicCheck *check) {
    long long topic_limit = check->settings.max_message_bytes;
    if (topic_limit < 0 || (size_t)topic_limit >= check->producer.max_message_size)
        return;
    findings_add(check->context->findings, FINDING_WARNING,
                 "the topic `%s` accepts at most %lld bytes, but rowfold sends up to %zu before it falls "
                 "back to a `ref`",
                 check->dataset->topic, topic_limit, check->producer.max_message_size);
    findings_add_hint(check->context->findings,
                      "set kafka.message.max.bytes to %lld, or raise the topic's max.message.bytes",
                      topic_limit);
}

/* `setting_name` has the value `retention_ms`, and applies to the records that `record_kind` names. */
static void check_retention_time(const TopicCheck *check, const char *setting_name, int64_t retention_ms,
                                 const char *record_kind) {
    int64_t run_count;
    int64_t retained_age = check_get_retained_age(check->context->config, check->dataset, &run_count);
    int64_t retention = CLAMP(retention_ms, 0, INT64_MAX / MILLISECOND) * MILLISECOND;
    if (retention_ms < 0 || retention >= MAX(retained_age, DAY))
        return;
    g_autofree char *retention_text = findings_format_duration(retention);
    bool expires_before_next_run = retained_age && retention < retained_age / run_count;
    findings_add(check->context->findings, expires_before_next_run ? FINDING_ERROR : FINDING_WARNING,
                 "the topic `%s` retains %s for %s, so a consumer of %s could not replay the feed",
                 check->dataset->topic, record_kind, retention_text,
                 expires_before_next_run ? "even the newest run" : "an older run");
    suggest_setting(check, setting_name, (MAX(retained_age, DAY) + DAY) / MILLISECOND);
}

static void check_retention_size(const TopicCheck *check) {
    if (check->settings.retention_bytes < 0)
        return;
    g_autofree char *size_text = g_format_size((uint64_t)check->settings.retention_bytes);
    findings_add(
        check->context->findings, FINDING_WARNING,
        "the topic `%s` retains only %s of each partition, so a sweep or resend could remove a run's "
        "position before retention.ms",
        check->dataset->topic, size_text);
    suggest_setting(check, "retention.bytes", -1);
}

static void check_replicas(const TopicCheck *check) {
    const KafkaTopicSettings *settings = &check->settings;
    Findings *findings = check->context->findings;
    int required_count = kafka_topic_get_required_replica_count(settings);
    if (settings->in_sync_count < required_count) {
        findings_add(
            findings, FINDING_ERROR,
            "a partition of the topic `%s` has %d in-sync replicas, and min.insync.replicas requires %d, "
            "so the feed waits",
            check->dataset->topic, settings->in_sync_count, required_count);
        findings_add_hint(findings, "start the brokers that are down");
    } else if (required_count == 1 && settings->broker_count >= 3) {
        findings_add(findings, FINDING_WARNING,
                     "the topic `%s` can acknowledge a message that only one broker has, which is lost with "
                     "that broker's disk",
                     check->dataset->topic);
        findings_add_hint(findings, "give the topic 3 replicas and min.insync.replicas=2");
    }
}

void check_topic_settings(CheckContext *context, const DatasetConfig *dataset, KafkaTopicSettings settings,
                          KafkaProducerSettings producer) {
    TopicCheck check = {context, dataset, settings, producer};
    check_size_limit(&check);
    if (settings.deletes_by_age) {
        check_retention_time(&check, "retention.ms", settings.retention_ms, "messages");
        check_retention_size(&check);
    }
    if (settings.is_compacted)
        check_retention_time(&check, "delete.retention.ms", settings.delete_retention_ms, "deletes");
    check_replicas(&check);
}

/* `can_try_write` is false unless the broker is known to reject the request without writing. */
static void check_permissions(Findings *findings, const char *topic, KafkaInspector *inspector,
                              bool can_try_write) {
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(GError) write_error = nullptr;
    if (!kafka_inspector_check_read(inspector, topic, &read_error))
        findings_add_error(findings, read_error);
    if (can_try_write && !kafka_inspector_check_write(inspector, topic, &write_error))
        findings_add_error(findings, write_error);
    if (!read_error && !write_error)
        findings_add(findings, FINDING_OK, "the account may read %sthe topic `%s`",
                     can_try_write ? "and write " : "", topic);
}

static bool is_valid_topic_name(const char *name) {
    return !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-")];
}

/* Returns false if Kafka is unreachable. */
static bool check_topic(CheckContext *context, const DatasetConfig *dataset, KafkaInspector *inspector,
                        KafkaProducerSettings producer) {
    Findings *findings = context->findings;
    g_autoptr(GError) local_error = nullptr;
    if (!is_valid_topic_name(dataset->topic)) {
        findings_add(findings, FINDING_CONFIG_ERROR, "`%s` is not a valid Kafka topic name", dataset->topic);
        findings_add_hint(findings, "set the dataset's `topic` to a name of letters, digits and ._-");
        return true;
    }
    g_autoptr(json_t) end_position =
        kafka_inspector_get_end_position(inspector, dataset->topic, nullptr, context->cancel, &local_error);
    if (!end_position) {
        findings_add_error(findings, local_error);
        if (!error_is_retryable(local_error))
            return true;
        findings_add_hint(
            findings,
            "check kafka.bootstrap.servers and the security properties, and that the brokers are running");
        return !kafka_inspector_is_disconnected(inspector);
    }
    size_t partition_count = json_object_size(json_object_get(end_position, "offsets"));
    KafkaTopicSettings settings;
    if (!partition_count) {
        findings_add(
            findings, FINDING_WARNING,
            "there is no topic `%s`; the feed waits for it, unless the brokers create topics on demand",
            dataset->topic);
        findings_add_hint(findings, "kafka-topics.sh --bootstrap-server %s --create --topic %s",
                          producer.bootstrap_servers, dataset->topic);
        return true;
    }
    findings_add(findings, FINDING_OK, "the topic `%s` has %zu partition%s", dataset->topic, partition_count,
                 partition_count == 1 ? "" : "s");
    if (kafka_inspector_describe_topic(inspector, dataset->topic, &settings, &local_error))
        check_topic_settings(context, dataset, settings, producer);
    else
        findings_add(findings, FINDING_WARNING, "the size limit and retention are not checked: %s",
                     error_get_message(local_error));
    /* A server that lacks DescribeConfigs only emulates Kafka. */
    check_permissions(findings, dataset->topic, inspector,
                      !local_error || error_has_code(local_error, ERROR_DENIED));
    return true;
}

static void check_transactional_id(CheckContext *context, const char *topic) {
    g_autoptr(GError) local_error = nullptr;
    if (transaction_check_permission(context->config, topic, &local_error))
        findings_add(context->findings, FINDING_OK, "the account may use transactions on the topic `%s`",
                     topic);
    else
        findings_add_error(context->findings, local_error);
}

static void check_control_topic(CheckContext *context, KafkaInspector *inspector) {
    const char *topic = context->config->feed.control_topic;
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(json_t) end_position =
        kafka_inspector_get_end_position(inspector, topic, nullptr, context->cancel, &local_error);
    if (!end_position) {
        findings_add_error(context->findings, local_error);
        return;
    }
    if (!json_object_size(json_object_get(end_position, "offsets"))) {
        if (control_topic_create(context->config, true, &local_error))
            findings_add(context->findings, FINDING_OK, "the feed will create the control topic `%s`", topic);
        else
            findings_add_error(context->findings, local_error);
        return;
    }
    KafkaTopicSettings settings;
    bool is_described = kafka_inspector_describe_topic(inspector, topic, &settings, &local_error);
    check_permissions(context->findings, topic, inspector,
                      is_described || error_has_code(local_error, ERROR_DENIED));
    if (is_described && (settings.is_compacted || (settings.max_message_bytes >= 0 &&
                                                   settings.max_message_bytes < MIN_CONTROL_MESSAGE_SIZE)))
        findings_add(
            context->findings, FINDING_ERROR,
            "the control topic `%s` needs cleanup.policy=delete, and a max.message.bytes of at least %d",
            topic, MIN_CONTROL_MESSAGE_SIZE);
}

static void check_automatic_failover(CheckContext *context, KafkaInspector *inspector) {
    const Config *config = context->config;
    if (config->feed.failover != FAILOVER_AUTO || !config->feed.control_topic ||
        kafka_inspector_is_disconnected(inspector))
        return;
    check_control_topic(context, inspector);
    check_transactional_id(context, config->feed.control_topic);
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (dataset->topic)
            check_transactional_id(context, dataset->topic);
    }
}

static bool is_loopback_url(const char *url) {
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, nullptr);
    const char *host = uri && g_uri_get_host(uri) ? g_uri_get_host(uri) : "";
    return address_is_loopback(host);
}

static void check_ref_url(CheckContext *context, size_t max_message_size) {
    g_autofree char *url = refs_get_public_url(context->config);
    g_autofree char *size_text = g_format_size(max_message_size);
    if (!g_str_has_prefix(url, "http://") && !g_str_has_prefix(url, "https://")) {
        findings_add(context->findings, FINDING_CONFIG_ERROR,
                     "http.public_url is not an HTTP URL, so consumers cannot fetch a `ref`");
        findings_add_hint(context->findings, "start it with http:// or https://");
    } else if (is_loopback_url(url)) {
        findings_add(
            context->findings, FINDING_WARNING,
            "a document over %s is sent as a `ref` to %s, which consumers on other machines cannot reach",
            size_text, url);
        findings_add_hint(context->findings,
                          "set http.listen, http.token and http.public_url, and run `rowfold serve`");
    } else {
        findings_add(context->findings, FINDING_OK,
                     "a document over %s is sent as a `ref` to %s, which `rowfold serve` must serve",
                     size_text, url);
    }
}

void check_kafka(CheckContext *context) {
    const Config *config = context->config;
    g_autoptr(GError) local_error = nullptr;
    findings_add_heading(context->findings, "Kafka");
    g_autoptr(KafkaInspector) inspector = kafka_inspector_new(config, &local_error);
    KafkaProducerSettings producer;
    if (!inspector || !kafka_inspector_get_producer_settings(inspector, &producer, &local_error)) {
        findings_add_error(context->findings, local_error);
        return;
    }
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (dataset->topic && !check_topic(context, dataset, inspector, producer))
            break;
    }
    check_automatic_failover(context, inspector);
    check_ref_url(context, producer.max_message_size);
}
