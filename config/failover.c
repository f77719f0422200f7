#include "config/failover.h"

#include "base/clock.h"

constexpr int64_t MIN_FAILOVER_TIMEOUT = 2 * SECOND;
constexpr int64_t MAX_FAILOVER_TIMEOUT = 10 * MINUTE;

static bool resolve_control_topic(Config *config, const ConfigYaml *feed, GError **error) {
    const char **control_topic = &config->feed.control_topic;
    for (guint i = 0; i < config->datasets->len && !*control_topic; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (dataset->topic)
            *control_topic = arena_printf(config->arena, "%s.control", dataset->topic);
    }
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (dataset->topic && g_strcmp0(dataset->topic, *control_topic) == 0)
            return config_yaml_fail(
                error, feed, "feed",
                "the control topic `%s` is the topic of `%s`; set another `control_topic`", *control_topic,
                dataset->name);
    }
    return true;
}

bool config_resolve_failover(Config *config, const ConfigYaml *root, GError **error) {
    if (config->feed.failover != FAILOVER_AUTO)
        return true;
    const ConfigYaml *feed = config_yaml_find(root, "feed"), *failover = config_yaml_find(feed, "failover");
    if (!config->kafka.names.count)
        return config_yaml_fail(error, failover, "feed.failover",
                                "`auto` needs `kafka`, because only the brokers can reject a stalled host");
    if (config->feed.standby)
        return config_yaml_fail(error, failover, "feed.failover",
                                "`auto` elects the publisher, so remove `standby: true`");
    int64_t timeout = config->feed.failover_timeout;
    if (timeout < MIN_FAILOVER_TIMEOUT || timeout > MAX_FAILOVER_TIMEOUT)
        return config_yaml_fail(error, config_yaml_find(feed, "failover_timeout"), "feed.failover_timeout",
                                "the value is %g s, expected 2s to 10m", clock_to_seconds(timeout));
    return resolve_control_topic(config, feed, error);
}
