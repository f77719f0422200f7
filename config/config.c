#include "config/config.h"

#include "base/suggest.h"
#include "config/failover.h"
#include "config/index.h"
#include "config/option_file.h"
#include "config/options.h"

#define LOCAL_CONFIG_PATH "rowfold.yaml"
#define SYSTEM_CONFIG_PATH "/etc/rowfold/rowfold.yaml"
constexpr unsigned MAX_DEFAULT_THREAD_COUNT = 50;

static const char *find_default_config_path(GError **error) {
    if (g_file_test(LOCAL_CONFIG_PATH, G_FILE_TEST_EXISTS))
        return LOCAL_CONFIG_PATH;
    if (g_file_test(SYSTEM_CONFIG_PATH, G_FILE_TEST_EXISTS))
        return SYSTEM_CONFIG_PATH;
    error_set(error, ERROR_USAGE,
              "there is no ./" LOCAL_CONFIG_PATH " or " SYSTEM_CONFIG_PATH
              "; name a configuration with -c FILE");
    return nullptr;
}

/* The first member of both DatasetConfig and DictionaryConfig is the name. */
static const void *find_entry_by_name(const GPtrArray *entries, const char *kind, const char *name,
                                      GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < entries->len; i++) {
        const char *candidate = *(const char **)entries->pdata[i];
        if (g_str_equal(candidate, name))
            return entries->pdata[i];
        g_ptr_array_add(names, (void *)candidate);
    }
    g_autofree char *suggestion = suggest_name(name, names);
    error_set(error, ERROR_USAGE, "there is no %s `%s`%s", kind, name,
              *suggestion ? suggestion : "; define it first");
    return nullptr;
}

const DatasetConfig *config_find_dataset(const Config *config, const char *name, GError **error) {
    return find_entry_by_name(config->datasets, "dataset", name, error);
}

const DictionaryConfig *config_find_dictionary(const Config *config, const char *name, GError **error) {
    return find_entry_by_name(config->dictionaries, "dictionary", name, error);
}

static bool check_topics(const Config *config, GError **error) {
    g_autoptr(GHashTable) dataset_names_by_topic = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (!dataset->topic)
            continue;
        const char *other_dataset_name = g_hash_table_lookup(dataset_names_by_topic, dataset->topic);
        if (other_dataset_name)
            return fail_with_code(
                error, ERROR_USAGE,
                "%s: `%s` has the topic `%s` too, and their keys would collide; set a distinct "
                "`topic` for each",
                dataset->node.table.location, other_dataset_name, dataset->topic);
        g_hash_table_insert(dataset_names_by_topic, (void *)dataset->topic, (void *)dataset->name);
    }
    return true;
}

bool config_is_dataset_delivered(const DestinationConfig *destination, const char *dataset) {
    for (size_t i = 0; i < destination->datasets.count; i++)
        if (g_str_equal(destination->datasets.items[i].text, dataset))
            return true;
    return !destination->datasets.count;
}

static bool have_common_table(const Config *config, const DestinationConfig *a, const DestinationConfig *b) {
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (config_is_dataset_delivered(a, dataset->name) && config_is_dataset_delivered(b, dataset->name))
            return g_str_equal(a->url.text, b->url.text);
    }
    return false;
}

/* With `changes`, DATASET_changes and DATASET_runs are directories beside DATASET. */
static bool check_change_tables(const Config *config, const DestinationConfig *destination,
                                const ConfigYaml *key, GError **error) {
    static const char *const suffixes[] = {"_changes", "_runs"};
    for (guint i = 0; destination->changes && i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        for (size_t j = 0; j < G_N_ELEMENTS(suffixes); j++) {
            g_autofree char *name = g_strconcat(dataset->name, suffixes[j], nullptr);
            if (config_is_dataset_delivered(destination, dataset->name) &&
                config_is_dataset_delivered(destination, name) && config_find_dataset(config, name, nullptr))
                return config_yaml_fail(
                    error, key, "destinations",
                    "`changes` of `%s` needs the directory `%s` for `%s`, but a dataset has "
                    "that name; rename it",
                    destination->name, name, dataset->name);
        }
    }
    return true;
}

static bool check_destinations(const Config *config, const ConfigYaml *root, GError **error) {
    for (guint i = 0; i < config->destinations->len; i++) {
        const DestinationConfig *destination = config->destinations->pdata[i];
        const ConfigYaml *key = config_yaml_get_key(config_yaml_find(root, "destinations"), i);
        if (!destination->url.text)
            return config_yaml_fail(error, key, "destinations", "`%s` needs a `url`", destination->name);
        if (destination->compression && destination->format != DELIVERY_PARQUET)
            return config_yaml_fail(error, key, "destinations",
                                    "`compression` of `%s` needs `format: parquet`", destination->name);
        for (size_t j = 0; j < destination->datasets.count; j++)
            if (!config_find_dataset(config, destination->datasets.items[j].text, error))
                return fail_with_prefix(error, "%s: ", destination->datasets.items[j].location);
        if (!check_change_tables(config, destination, key, error))
            return false;
        for (guint j = 0; j < i; j++) {
            const DestinationConfig *other = config->destinations->pdata[j];
            if (have_common_table(config, destination, other))
                return config_yaml_fail(error, key, "destinations",
                                        "`%s` and `%s` deliver the same dataset to %s; change one `url`",
                                        other->name, destination->name, destination->url.text);
        }
    }
    return true;
}

static bool read_defaults_file(Config *config, const ConfigYaml *root, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (!config->source.defaults_file)
        return true;
    if (option_file_read(config->arena, config->source.defaults_file, &config->source, &local_error))
        return true;
    return config_yaml_fail(error, config_yaml_find(config_yaml_find(root, "source"), "defaults_file"),
                            "source.defaults_file", "%s", error_get_message(local_error));
}

static bool check_consistency(const Config *config, const ConfigYaml *root, GError **error) {
    const ConfigYaml *source = config_yaml_find(root, "source");
    if (!source)
        return config_yaml_fail(error, root, "",
                                "add `source`, with the server's host or socket, user and database");
    if (!config->datasets->len)
        return config_yaml_fail(error, root, "",
                                "add `datasets`, such as `datasets: {video: {table: video}}`");
    bool is_remote = config->source.address_count > 1 ||
                     (config->source.host && !g_str_equal(config->source.host, "localhost"));
    if (config->source.socket && is_remote)
        return config_yaml_fail(error, config_yaml_find(source, "socket"), "source",
                                "`host` and `socket` name two servers; keep one");
    if (config->source.tls == TLS_VERIFY_CA && !config->source.tls_ca)
        return config_yaml_fail(error, source, "source",
                                "`tls: verify-ca` needs `tls_ca`, the certificate that signed the server's");
    if (config->source.tls_key && !config->source.tls_cert)
        return config_yaml_fail(error, source, "source", "`tls_key` needs `tls_cert`");
    if (!config->http.tls_cert != !config->http.tls_key)
        return config_yaml_fail(error, config_yaml_find(root, "http"), "http",
                                "HTTPS needs both `tls_cert` and `tls_key`");
    if (!check_destinations(config, root, error))
        return false;
    return check_topics(config, error);
}

static Config *load_config(const char *path, GPtrArray *errors, GError **error) {
    if (!path)
        path = find_default_config_path(error);
    if (!path)
        return nullptr;
    g_autoptr(Config) config = config_ref(g_new0(Config, 1));
    Arena *arena = config->arena = arena_new();
    config->path = arena_strdup(arena, path);
    config->dictionaries = arena_new_array(arena);
    config->datasets = arena_new_array(arena);
    config->destinations = arena_new_array(arena);
    config->threads = MIN(2 * g_get_num_processors(), MAX_DEFAULT_THREAD_COUNT);
    config->timezone = arena_adopt(arena, g_time_zone_new_local(), (GDestroyNotify)g_time_zone_unref);

    g_autofree char *absolute_path = g_canonicalize_filename(path, nullptr);
    g_autofree char *base_directory = g_path_get_dirname(absolute_path);
    ConfigReader reader = {.arena = arena, .base_directory = base_directory, .errors = errors};
    const OptionGroup groups[] = {{config_options, config}, {}};
    const ConfigYaml *root = config_yaml_load(arena, path, error);
    if (!root)
        return nullptr;
    if (root->kind != CONFIG_YAML_MAP) {
        config_yaml_set_error(error, root, "", "expected `source:` and `datasets:` at the top level");
        return nullptr;
    }
    if (!config_reader_read_map(&reader, root, "", groups, error) || (errors && errors->len))
        return nullptr;
    if (!read_defaults_file(config, root, error) || !check_consistency(config, root, error) ||
        !config_resolve_failover(config, root, error) || !index_config_resolve(config, error))
        return nullptr;
    return g_steal_pointer(&config);
}

Config *config_load(const char *path, GError **error) {
    return load_config(path, nullptr, error);
}

Config *config_load_collecting_errors(const char *path, GPtrArray *errors) {
    GError *fatal_error = nullptr;
    Config *config = load_config(path, errors, &fatal_error);
    if (fatal_error)
        g_ptr_array_add(errors, fatal_error);
    return config;
}

Config *config_ref(Config *config) {
    config->reference_count++;
    return config;
}

void config_unref(Config *config) {
    if (--config->reference_count)
        return;
    arena_free(config->arena);
    g_free(config);
}

int64_t config_get_interval(const Config *config, const DatasetConfig *dataset, int64_t default_interval) {
    return dataset->interval       ? dataset->interval
           : config->feed.interval ? config->feed.interval
                                   : default_interval;
}
