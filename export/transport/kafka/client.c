#include "export/transport/kafka/client.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/suggest.h"
#include "sched/thread.h"

constexpr int SYSLOG_WARNING = 4;
constexpr int SYSLOG_DEBUG = 7;
constexpr int DESTROY_TIMEOUT_SECONDS = 2;
constexpr int MAX_LOG_LINES_PER_MINUTE = 5;

typedef struct {
    const char *name, *value;
} KafkaPropertyDefault;

static const KafkaPropertyDefault common_defaults[] = {
    {"client.id", "rowfold"},
    {"reconnect.backoff.max.ms", "2000"},
    {"socket.keepalive.enable", "true"},
    {"socket.nagle.disable", "true"},
    {},
};

static const KafkaPropertyDefault producer_defaults[] = {
    {"enable.idempotence", "true"},
    {"acks", "all"},
    {"partitioner", "murmur2_random"},
    {"compression.codec", "lz4"},
    {"message.timeout.ms", "0"},
    {"queue.buffering.max.kbytes", "65536"},
    {"linger.ms", "1"},
    {},
};

static const KafkaPropertyDefault consumer_defaults[] = {
    {"fetch.wait.max.ms", "20"},
    /* A full queue pauses fetching for a second, so only the limit in bytes should apply. */
    {"queued.min.messages", "500000"},
    {"session.timeout.ms", "10000"},
    {"heartbeat.interval.ms", "1000"},
    {"auto.commit.interval.ms", "1000"},
    {},
};

/* Values are in the normalized form of rd_kafka_conf_get, which covers every alias and spelling. */
static const struct {
    const char *name, *required_value, *forbidden_value, *reason;
} property_rules[] = {
    {"request.required.acks", .required_value = "-1",
     .reason = "a message could be lost unless all replicas have it"},
    {"enable.idempotence", .required_value = "true",
     .reason = "a retry could put a key's messages out of order"},
    {"partitioner", .forbidden_value = "random", .reason = "a key's messages must remain in one partition"},
    {"partitioner", .forbidden_value = "consistent_random",
     .reason = "the empty key would move between partitions"},
    {"transactional.id", .required_value = "",
     .reason = "rowfold sets it itself, with `feed.failover: auto`"},
    {"enable.gapless.guarantee", .required_value = "false",
     .reason = "one rejected message would stop the producer"},
    {"delivery.report.only.error", .required_value = "false",
     .reason = "rowfold needs a delivery report for every message"},
};

void kafka_set_property(rd_kafka_conf_t *settings, const char *name, const char *value) {
    char error_text[256];
    if (rd_kafka_conf_set(settings, name, value, error_text, sizeof error_text) != RD_KAFKA_CONF_OK)
        g_error("librdkafka: %s", error_text);
}

size_t kafka_get_size_property(const rd_kafka_conf_t *settings, const char *name) {
    char value[32] = "";
    rd_kafka_conf_get(settings, name, value, &(size_t){sizeof value});
    return g_ascii_strtoull(value, nullptr, 10);
}

static void set_defaults(rd_kafka_conf_t *settings, const KafkaPropertyDefault *defaults) {
    for (; defaults->name; defaults++)
        kafka_set_property(settings, defaults->name, defaults->value);
}

static bool acquire_log_quota(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int64_t minute, line_count;
    SCOPED_LOCK(&mutex);
    int64_t current_minute = clock_get_monotonic() / MINUTE;
    line_count = current_minute == minute ? line_count + 1 : 1;
    minute = current_minute;
    return line_count <= MAX_LOG_LINES_PER_MINUTE;
}

/* Called on librdkafka's threads. Skips connection failures, which KafkaOutage logs from the error callback.
 */
static void forward_log(const rd_kafka_t *, int level, const char *facility, const char *text) {
    bool is_for_other_client_type =
        g_str_equal(facility, "CONFWARN") && strstr(text, "will be ignored by this");
    if (level == SYSLOG_DEBUG) /* only with the `debug` property */
        log_info("kafka: %s: %s", facility, text);
    else if (level <= SYSLOG_WARNING && !is_for_other_client_type && !g_str_equal(facility, "FAIL") &&
             acquire_log_quota())
        log_warning("kafka: %s", text);
}

static bool fail_unknown_property(const LocatedString *name, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(rd_kafka_conf_t) default_settings = rd_kafka_conf_new();
    size_t string_count;
    const char **pairs = rd_kafka_conf_dump(default_settings, &string_count);
    for (size_t i = 0; i < string_count; i += 2)
        g_ptr_array_add(names, g_strdup(pairs[i]));
    rd_kafka_conf_dump_free(pairs, string_count);
    /* The dump omits aliases, and properties that have no default. */
    static const char *const unlisted_names[] = {"bootstrap.servers", "sasl.username",   "sasl.password",
                                                 "linger.ms",         "ssl.ca.location", "acks"};
    for (size_t i = 0; i < G_N_ELEMENTS(unlisted_names); i++)
        g_ptr_array_add(names, g_strdup(unlisted_names[i]));
    g_autofree char *suggestion = suggest_name(name->text, names);
    return fail_with_code(error, ERROR_USAGE, "%s: librdkafka %s has no property `%s`%s", name->location,
                          rd_kafka_version_str(), name->text, suggestion);
}

static bool check_rules(const rd_kafka_conf_t *settings, const LocatedString *name, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(property_rules); i++) {
        char value[32] = "";
        rd_kafka_conf_get(settings, property_rules[i].name, value, &(size_t){sizeof value});
        if (property_rules[i].required_value ? !g_str_equal(value, property_rules[i].required_value)
                                             : g_str_equal(value, property_rules[i].forbidden_value))
            return fail_with_code(error, ERROR_USAGE, "%s: remove this setting of `%s`: %s", name->location,
                                  name->text, property_rules[i].reason);
    }
    return true;
}

static bool set_property(rd_kafka_conf_t *settings, const LocatedString *name, const char *value,
                         GError **error) {
    char ignored_error_text[256];
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(settings, name->text, value, ignored_error_text, sizeof ignored_error_text);
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return fail_unknown_property(name, error);
    if (result == RD_KAFKA_CONF_OK)
        return true;
    return fail_with_code(error, ERROR_USAGE,
                          "%s: librdkafka does not accept this value for `%s`; see its CONFIGURATION.md",
                          name->location, name->text);
}

const char *kafka_get_bootstrap_servers(const Config *config) {
    const char *servers = nullptr;
    for (size_t i = 0; i < config->kafka.names.count; i++) {
        const char *name = config->kafka.names.items[i].text;
        if (g_str_equal(name, "bootstrap.servers") || g_str_equal(name, "metadata.broker.list"))
            servers = config->kafka.values.items[i].text;
    }
    return servers;
}

rd_kafka_conf_t *kafka_settings_new(const Config *config, rd_kafka_type_t type, GError **error) {
    g_autoptr(rd_kafka_conf_t) settings = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(settings, forward_log);
    kafka_set_property(settings, "log.thread.name", "false");
    set_defaults(settings, common_defaults);
    set_defaults(settings, type == RD_KAFKA_PRODUCER ? producer_defaults : consumer_defaults);
    for (size_t i = 0; i < config->kafka.names.count; i++) {
        const LocatedString *name = &config->kafka.names.items[i];
        if (!set_property(settings, name, config->kafka.values.items[i].text, error))
            return nullptr;
        if (type == RD_KAFKA_PRODUCER && !check_rules(settings, name, error))
            return nullptr;
    }
    /* Default Java consumers also read aborted records, and an open transaction must not hide later ones. */
    if (type == RD_KAFKA_CONSUMER)
        kafka_set_property(settings, "isolation.level", "read_uncommitted");
    const char *servers = kafka_get_bootstrap_servers(config);
    if (servers && *servers)
        return g_steal_pointer(&settings);
    error_set(error, ERROR_USAGE, "%s: kafka: add `bootstrap.servers`, such as HOST:9092", config->path);
    return nullptr;
}

/* Reports incompatible properties or unreadable files, with the configured values redacted. */
static void set_client_error(const Config *config, const char *error_text, GError **error) {
    g_autoptr(GString) text = g_string_new(error_text);
    const char *location = config->path;
    for (size_t i = 0; i < config->kafka.names.count; i++) {
        const LocatedString *name = &config->kafka.names.items[i];
        const char *value = config->kafka.values.items[i].text;
        bool contains_value = strlen(value) > strlen("true") && g_string_replace(text, value, "...", 0) > 0;
        if (contains_value || strstr(error_text, name->text))
            location = name->location;
    }
    error_set(error, ERROR_USAGE, "%s: librdkafka rejects the `kafka` properties: %s", location, text->str);
}

rd_kafka_t *kafka_client_new(const Config *config, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                             GError **error) {
    char error_text[512];
    rd_kafka_t *client = rd_kafka_new(type, settings, error_text, sizeof error_text);
    if (!client) {
        rd_kafka_conf_destroy(settings);
        set_client_error(config, error_text, error);
    }
    return client;
}

static void *destroy_client(void *client) {
    rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return nullptr;
}

/* librdkafka waits for its commits to time out, which can take minutes. Version 2.0 waits forever if a
 * partition that it was reading no longer exists. */
void kafka_client_free(rd_kafka_t *client) {
    pthread_t thread = thread_start("kafka-close", destroy_client, client);
    struct timespec deadline = {.tv_sec = clock_get_realtime() / SECOND + DESTROY_TIMEOUT_SECONDS};
    if (pthread_timedjoin_np(thread, nullptr, &deadline) != 0)
        pthread_detach(thread);
}
