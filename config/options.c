#include "config/options.h"

#include <stddef.h>

#include "base/buffer.h"
#include "config/hosts.h"
#include "config/message.h"
#include "config/nodes.h"
#include "config/settings.h"
#include "config/units.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"
constexpr int MAX_NAME_LENGTH = 200;

static bool parse_compression(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    g_autofree char *name = g_ascii_strdown(setting->yaml->text, -1);
    Compression *compression = setting->target;
    guint64 level = 0;
    if (g_str_equal(name, "gzip") ||
        (g_str_has_prefix(name, "gzip:") &&
         g_ascii_string_to_unsigned(g_strstrip(name + 5), 10, 1, 9, &level, nullptr)))
        *compression = (Compression){CODEC_GZIP, (int)level};
    else if (g_str_equal(name, "zstd"))
        compression->codec = CODEC_ZSTD;
    else if (g_str_equal(name, "none"))
        compression->codec = CODEC_NONE;
    else
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "`%s` is not one of: gzip, gzip:1 to gzip:9, zstd, none",
                                setting->yaml->text);
    return true;
}

static bool parse_timezone(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    /* POSIX offsets are positive to the west, so GLib would parse UTC+8 as eight hours behind UTC. */
    if (g_regex_match_simple("^[A-Za-z]+ ?[+-]\\d", setting->yaml->text, 0, 0))
        return config_yaml_fail(
            error, setting->yaml, setting->path,
            "`%s` can mean east or west of UTC; write a name like Asia/Shanghai, or an offset "
            "like \"+08:00\"",
            setting->yaml->text);
    GTimeZone *zone = g_time_zone_new_identifier(setting->yaml->text);
    *(GTimeZone **)setting->target =
        arena_adopt(setting->reader->arena, zone, (GDestroyNotify)g_time_zone_unref);
    if (!zone)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "`%s` is not a time zone; write one like Asia/Shanghai, UTC or \"+08:00\"",
                                setting->yaml->text);
    return true;
}

static bool parse_retention_limit(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    RetentionLimit *limit = setting->target;
    const char *text = setting->yaml->text;
    if (units_parse_count(text, &limit->run_count, nullptr) && limit->run_count > 0)
        return true;
    if (units_parse_duration(text, &limit->age, nullptr) && limit->age > 0)
        return true;
    return config_yaml_fail(error, setting->yaml, setting->path,
                            "`%s` is neither a count of runs, like 4, nor an age, like 4d", text);
}

static bool parse_schedule(const Setting *setting, GError **error) {
    Cron *cron = arena_alloc(setting->reader->arena, Cron, 1);
    *(const Cron **)setting->target = cron;
    if (!setting_require_scalar(setting, error))
        return false;
    if (!cron_parse(setting->yaml->text, cron, error))
        return setting_locate_error(setting, error);
    return true;
}

static bool parse_marker(const Setting *setting, GError **error) {
    static const char *const reserved_names[] = {"_manifest.json", "_digests", "_plan.json", "_receipts",
                                                 nullptr};
    if (!parse_text(setting, error))
        return false;
    const char *name = setting->yaml->text;
    if (name[0] != '_' || name[strspn(name, NAME_CHARACTERS)] || strlen(name) > MAX_NAME_LENGTH)
        return config_yaml_fail(
            error, setting->yaml, setting->path,
            "`%s` must start with `_`, or Hadoop reads it as data, and contain only letters, digits and ._-",
            name);
    if (g_strv_contains(reserved_names, name))
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "a run already has a `%s`; choose another name", name);
    return true;
}

static bool parse_properties(const Setting *setting, GError **error) {
    Properties *properties = setting->target;
    return parse_pairs(setting, &properties->names, &properties->values, error);
}

static bool parse_topic(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    bool is_published;
    const char **topic = setting->target, *name = setting->yaml->text;
    if (units_parse_boolean(name, &is_published, nullptr)) {
        *topic = is_published ? *topic : nullptr;
        return true;
    }
    *topic = name;
    if (name[strspn(name, NAME_CHARACTERS)])
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "`%s` is not a valid Kafka topic; use letters, digits and ._-", name);
    return true;
}

#define CHOICES(...)                                                                                         \
    .choices = (const char *const[]) {                                                                       \
        __VA_ARGS__, nullptr                                                                                 \
    }

#define OFFSET(member) offsetof(SourceConfig, member)
static const Option source_options[] = {
    {"host", parse_hosts, 0,
     "`host[:port]`, or a list of them, of which the [writable one](failover.md) is used",
     .documented_default = "the local socket"},
    {"port", parse_count, OFFSET(port), "its TCP port", .documented_default = "3306", .minimum = 1,
     .maximum = 65535},
    {"socket", parse_path, OFFSET(socket), "its Unix socket, instead of `host`",
     .documented_default = "the client's"},
    {"user", parse_text, OFFSET(user), "the account", .documented_default = "the login name"},
    {"password", parse_text, OFFSET(password), "its password", .documented_default = "`MYSQL_PWD`"},
    {"database", parse_text, OFFSET(database), .help = "the database of tables without a `database.` prefix"},
    {"defaults_file", parse_path, OFFSET(defaults_file),
     .help = "a mysql option file, such as `~/.my.cnf`, for the keys that are not set here"},
    {"tls", parse_choice, OFFSET(tls),
     "the [TLS mode](#tls-to-the-database): `verify`, `verify-ca`, `encrypt` or `off`",
     .documented_default = "`verify`; `off` for socket and loopback",
     CHOICES("verify", "verify-ca", "encrypt", "off")},
    {"tls_ca", parse_path, OFFSET(tls_ca), "the certificates to trust", .documented_default = "the system's"},
    {"tls_cert", parse_path, OFFSET(tls_cert), .help = "a PEM client certificate"},
    {"tls_key", parse_path, OFFSET(tls_key), "its private key, unencrypted",
     .documented_default = "in `tls_cert`"},
    {"trust_binlog", parse_boolean, OFFSET(trust_binlog),
     "every write is logged, so an export needs no [table lock](export.md#snapshot-and-grants)",
     .default_value = "false"},
    {"max_rows_per_second", parse_count, OFFSET(max_rows_per_second),
     "the rate limit for rows that exports and sweeps read", .minimum = 1},
    {"max_threads_running", parse_count, OFFSET(max_threads_running),
     "exports and sweeps [wait](operations.md#throttling) while other clients run more statements than this",
     .minimum = 1},
    {"max_replica_lag", parse_duration, OFFSET(max_replica_lag),
     "exports and sweeps wait while the source is a replica that is further behind than this",
     .default_value = nullptr},
    {"max_export_restarts", parse_count, OFFSET(max_export_restarts),
     "how often an export restarts after it [yields](export.md#schema-changes) to a schema change",
     .default_value = "10"},
    {"timeout", parse_duration, OFFSET(timeout), "the read timeout for a query", .default_value = "10m"},
    {},
};
#undef OFFSET

#define OFFSET(member) offsetof(RetentionConfig, member)
static const Option retention_options[] = {
    {"keep", parse_retention_limit, OFFSET(keep),
     "finished runs kept for each dataset: a count, or an age such as `4d`", .default_value = "4"},
    {"archive", parse_path, OFFSET(archive), .help = "older runs move here instead of being deleted"},
    {"feed", parse_duration, OFFSET(feed),
     "how long feed files and superseded large documents [stay](operations.md#retention)",
     .default_value = "7d"},
    {},
};
#undef OFFSET

static bool parse_capture_mode(const Setting *setting, GError **error) {
    bool is_auto =
        setting->yaml->kind == CONFIG_YAML_SCALAR && g_ascii_strcasecmp(setting->yaml->text, "auto") == 0;
    return is_auto || parse_choice(setting, error);
}

static bool parse_table_patterns(const Setting *setting, GError **error) {
    if (!parse_located_strings(setting, error))
        return false;
    const LocatedStrings *patterns = setting->target;
    for (size_t i = 0; i < patterns->count; i++)
        if (!strchr(patterns->items[i].text, '.') || strpbrk(patterns->items[i].text, ",`"))
            return config_yaml_fail(
                error, setting->yaml, setting->path,
                "got `%s`, expected `database.table` without backticks, or a list such as `[a.b, c.*]`",
                patterns->items[i].text);
    return true;
}

#define OFFSET(member) offsetof(FeedConfig, member)
static const Option feed_options[] = {
    {"changes", parse_capture_mode, OFFSET(changes),
     "the [mode](feed.md#modes); `auto` selects the first that is supported", .default_value = "auto",
     CHOICES("binlog", "poll", "sweep")},
    {"interval", parse_duration, OFFSET(interval), "how long changes are batched before they are published",
     .documented_default = "`100ms` binlog, `10s` poll"},
    {"sweep", parse_duration, OFFSET(sweep),
     "the interval between [periodic sweeps](feed.md#what-costs-a-sweep); above a day, it also "
     "delays the [daily sweep](feed.md#the-daily-sweep)",
     .documented_default = "`1m`, or ten times the last sweep's length if that is more"},
    {"ignore_tables", parse_table_patterns, OFFSET(ignore_tables),
     "tables whose [logged statements](feed.md#statements-and-xa) change no other table: a list of "
     "`database.table`, in which `*` matches any text",
     .default_value = "mysql.rds_*"},
    {"stuck_after", parse_duration, OFFSET(stuck_after),
     "the lag at which [`/healthz`](operations.md#monitoring) fails", .default_value = "5m"},
    {"standby", parse_boolean, OFFSET(standby),
     "`serve` exports, but publishes only after `POST /feed/resume`", .default_value = "false"},
    {"failover", parse_choice, OFFSET(failover),
     "with `auto`, hosts [elect the publisher](failover.md#automatic-takeover); it needs `kafka`",
     .default_value = "manual", CHOICES("manual", "auto")},
    {"failover_timeout", parse_duration, OFFSET(failover_timeout),
     "with `failover: auto`, how long a publisher may stall or be unreachable before it is replaced",
     .default_value = "10s"},
    {"control_topic", parse_topic, OFFSET(control_topic),
     "with `failover: auto`, the Kafka topic through which the hosts communicate",
     .documented_default = "the first dataset's topic and `.control`"},
    {},
};
#undef OFFSET

#define OFFSET(member) offsetof(HttpConfig, member)
static const Option http_options[] = {
    {"listen", parse_text, OFFSET(listen), "address and port; a non-loopback address needs `token`",
     .default_value = "127.0.0.1:8460"},
    {"public_url", parse_text, OFFSET(public_url), "the address that consumers use",
     .documented_default = "from `listen`"},
    {"token", parse_text, OFFSET(token), .help = "[bearer token](http.md#access) for every route"},
    {"read_token", parse_text, OFFSET(read_token), .help = "bearer token for GET only"},
    {"tls_cert", parse_path, OFFSET(tls_cert), .help = "PEM certificate, for HTTPS"},
    {"tls_key", parse_path, OFFSET(tls_key), .help = "its private key"},
    {},
};
#undef OFFSET

const Option dictionary_options[] = {
    {"refresh", parse_duration, offsetof(DictionaryConfig, refresh),
     "the interval at which the feed reloads it", .default_value = "10m"},
    {},
};

#define OFFSET(member) offsetof(IndexConfig, member)
static const Option index_options[] = {
    {"url", parse_text, OFFSET(url), .help = "the cluster in which `serve` keeps a [search index](index.md)"},
    {"alias", parse_text, OFFSET(alias), "the alias to query",
     .documented_default = "the dataset's name, in lower case"},
    {"mapping", parse_path, OFFSET(mapping),
     .help = "a file that is laid over the [default mapping](index.md#mapping)"},
    {"max_rejected", parse_count, OFFSET(max_rejected),
     "the alias does not move to an index with more rejected documents", .documented_default = "`0`"},
    {"tls_ca", parse_path, OFFSET(tls_ca), "the certificates to trust", .documented_default = "the system's"},
    {},
};
#undef OFFSET

#define OFFSET(member) offsetof(DatasetConfig, member)
const Option dataset_options[] = {
    {"schedule", parse_schedule, OFFSET(schedule),
     .help = "five-field cron, for [`serve`](operations.md#schedules)"},
    {"shards", parse_count, OFFSET(shards), "the number of parts in a run",
     .documented_default = "[by size](export.md#planning)", .minimum = 1, .maximum = 99999},
    {"topic", parse_topic, OFFSET(topic), "`false` excludes the dataset from the feed",
     .documented_default = "the dataset's name"},
    {"interval", parse_duration, OFFSET(interval), "for this dataset",
     .documented_default = "`feed.interval`"},
    {"sweep", parse_duration, OFFSET(sweep), "for this dataset", .documented_default = "`feed.sweep`"},
    {"message", parse_section, OFFSET(message), "the format of Kafka messages", .section = message_options},
    {"index", parse_section, OFFSET(index), "a search index", .section = index_options},
    {},
};
#undef OFFSET

static bool parse_storage_url(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    if (!storage_url_parse(setting->reader->arena, setting->yaml->text, setting->reader->base_directory,
                           setting->target, error))
        return setting_locate_error(setting, error);
    return true;
}

static bool parse_dataset_names(const Setting *setting, GError **error) {
    if (!parse_located_strings(setting, error))
        return false;
    if (!((const LocatedStrings *)setting->target)->count)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "the list is empty; name a dataset, or remove the key to select all");
    return true;
}

#define OFFSET(member) offsetof(DestinationConfig, member)
const Option destination_options[] = {
    {"url", parse_storage_url, OFFSET(url),
     .help = "a path, `s3://BUCKET/PREFIX`, or `webhdfs://` or `swebhdfs://HOST:PORT/PATH`"},
    {"format", parse_choice, OFFSET(format),
     "`jsonl` delivers the parts as they are; `parquet` converts them", .default_value = "jsonl",
     CHOICES("jsonl", "parquet")},
    {"compression", parse_choice, OFFSET(compression), "the codec of Parquet files",
     .documented_default = "`zstd`", CHOICES("zstd", "snappy")},
    {"datasets", parse_dataset_names, OFFSET(datasets), "the datasets to deliver",
     .documented_default = "all"},
    {"changes", parse_duration, OFFSET(changes), "also deliver the feed, at this interval",
     .documented_default = "off"},
    {"keep", parse_count, OFFSET(keep), "the partitions kept for each dataset", .documented_default = "all",
     .minimum = 1},
    {"tls_ca", parse_path, OFFSET(tls_ca), "the certificates to trust", .documented_default = "the system's"},
    {},
};
#undef OFFSET

/* Names become directory names and URL segments. */
static bool is_valid_name(const char *name) {
    if (!*name || strchr("._-", name[0]) || strlen(name) > MAX_NAME_LENGTH)
        return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < 0x80 && !strchr(NAME_CHARACTERS, *c))
            return false;
    return true;
}

typedef bool (*EntryReader)(const Setting *setting, const char *name, const ConfigYaml *yaml, GError **error);

static bool parse_named_entries(const Setting *setting, EntryReader read_entry, GError **error) {
    const ConfigYaml *map = setting->yaml;
    if (map->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, map, setting->path,
                                "expected a map of names to nodes, such as `video: {table: video}`");
    for (guint i = 0; i < map->keys->len; i++) {
        const ConfigYaml *key = config_yaml_get_key(map, i);
        if (!is_valid_name(key->text))
            return config_yaml_fail(error, key, setting->path,
                                    "`%s` cannot be a name; use at most %d bytes of letters, digits and ._-, "
                                    "starting with a letter or digit",
                                    key->text, MAX_NAME_LENGTH);
        g_autoptr(GError) local_error = nullptr;
        if (!read_entry(setting, key->text, config_yaml_get_item(map, i), &local_error) &&
            !config_reader_collect_error(setting->reader, &local_error, error))
            return false;
    }
    return true;
}

static bool read_dictionary(const Setting *setting, const char *name, const ConfigYaml *yaml,
                            GError **error) {
    DictionaryConfig *dictionary = arena_alloc(setting->reader->arena, DictionaryConfig, 1);
    dictionary->name = name;
    g_ptr_array_add(*(GPtrArray **)setting->target, dictionary);
    return nodes_read_root(setting->reader, yaml,
                           config_reader_join_path(setting->reader, setting->path, name), &dictionary->node,
                           (OptionGroup){dictionary_options, dictionary}, error);
}

static bool read_dataset(const Setting *setting, const char *name, const ConfigYaml *yaml, GError **error) {
    DatasetConfig *dataset = arena_alloc(setting->reader->arena, DatasetConfig, 1);
    dataset->name = dataset->topic = name;
    g_ptr_array_add(*(GPtrArray **)setting->target, dataset);
    return nodes_read_root(setting->reader, yaml, name, &dataset->node,
                           (OptionGroup){dataset_options, dataset}, error);
}

static bool read_destination(const Setting *setting, const char *name, const ConfigYaml *yaml,
                             GError **error) {
    DestinationConfig *destination = arena_alloc(setting->reader->arena, DestinationConfig, 1);
    destination->name = name;
    g_ptr_array_add(*(GPtrArray **)setting->target, destination);
    const char *path = config_reader_join_path(setting->reader, setting->path, name);
    const OptionGroup groups[] = {{destination_options, destination}, {}};
    return config_reader_read_map(setting->reader, yaml, path, groups, error);
}

static bool parse_destinations(const Setting *setting, GError **error) {
    if (setting->yaml->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "expected a map of names to destinations, such as `lake: {url: /mnt/lake}`");
    return parse_named_entries(setting, read_destination, error);
}

static bool parse_dictionaries(const Setting *setting, GError **error) {
    return parse_named_entries(setting, read_dictionary, error);
}

static bool parse_datasets(const Setting *setting, GError **error) {
    return parse_named_entries(setting, read_dataset, error);
}

#define OFFSET(member) offsetof(Config, member)
const Option config_options[] = {
    {"source", parse_section, OFFSET(source), "the database", .section = source_options},
    {"data_dir", parse_path, OFFSET(data_dir), "runs, feed files and state", .default_value = "data"},
    {"threads", parse_count, OFFSET(threads), "workers for an export, with a connection each",
     .documented_default = "2 x CPUs, at most 50", .minimum = 1, .maximum = 1024},
    {"timezone", parse_timezone, OFFSET(timezone),
     "for schedules and run names: `Asia/Shanghai`, `UTC` or `+08:00`",
     .documented_default = "the machine's"},
    {"compression", parse_compression, OFFSET(compression),
     "`gzip` (ISA-L), `gzip:1` to `gzip:9` (zlib), `zstd` or `none`", .default_value = "gzip"},
    {"max_document", parse_size, OFFSET(max_document), "a larger document is an error that names its key",
     .default_value = "256MiB", .minimum = 1, .maximum = 1024 * MIB},
    {"marker", parse_marker, OFFSET(marker), "the completion marker's name, which starts with `_`",
     .default_value = "_SUCCESS"},
    {"hmac_key", parse_text, OFFSET(hmac_key), .help = "the secret for [`as: hmac`](values.md#hmac) fields"},
    {"retention", parse_section, OFFSET(retention), "the retention limits", .section = retention_options},
    {"kafka", parse_properties, OFFSET(kafka),
     .help = "[librdkafka properties](kafka.md); without them the feed goes to files"},
    {"feed", parse_section, OFFSET(feed), "the change feed", .section = feed_options},
    {"http", parse_section, OFFSET(http), "the service's HTTP server", .section = http_options},
    {"dictionaries", parse_dictionaries, OFFSET(dictionaries),
     .help = "small [tables kept in memory](#datasets-and-dictionaries), by name"},
    {"datasets", parse_datasets, OFFSET(datasets),
     .help = "the [documents to build](#datasets-and-dictionaries), by name"},
    {"destinations", parse_destinations, OFFSET(destinations),
     .help = "where runs are [delivered](destinations.md), by name"},
    {},
};
