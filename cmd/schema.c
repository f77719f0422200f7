#include "base/file.h"
#include "base/log.h"
#include "cmd/command.h"
#include "export/document/bind/definition.h"
#include "export/document/bind/schema_derivation.h"
#include "export/document/value/raw_json.h"
#include "export/format/dialect/json_schema.h"
#include "export/format/dialect/opensearch_mapping.h"
#include "export/format/dialect/sql_table.h"
#include "export/run/change_checkpoint.h"
#include "export/run/manifest.h"

typedef struct {
    const char *dataset_name;
    const SchemaNode *schema;
    bool has_change_destination;
} SchemaSource;

typedef struct {
    const char *name;
    bool is_table; /* accepts --location and --as */
    bool (*append)(Buffer *output, const SchemaSource *source, GError **error);
} SchemaFormat;

static char *format_name, *location, *file_format;

static bool append_table(Buffer *output, const SchemaSource *source, SqlDialect dialect, GError **error) {
    SqlTable table = {.dialect = dialect,
                      .name = source->dataset_name,
                      .schema = source->schema,
                      .destination_url = location,
                      .is_parquet = g_strcmp0(file_format, "parquet") == 0};
    if (!(source->has_change_destination ? sql_table_append_ddl_with_changes
                                         : sql_table_append_ddl)(output, &table, error))
        return false;
    const char *column_name = sql_table_find_rounded_column(&table);
    if (column_name)
        log_warning(
            "%s can lose digits of values such as those in `%s` when it parses JSON; Parquet is exact",
            dialect == SQL_DIALECT_HIVE ? "Hive" : "Spark before 4.0", column_name);
    return true;
}

static bool append_hive_table(Buffer *output, const SchemaSource *source, GError **error) {
    return append_table(output, source, SQL_DIALECT_HIVE, error);
}

static bool append_spark_table(Buffer *output, const SchemaSource *source, GError **error) {
    return append_table(output, source, SQL_DIALECT_SPARK, error);
}

static bool append_json_schema(Buffer *output, const SchemaSource *source, GError **) {
    g_auto(Buffer) json = {};
    json_schema_append(&json, source->schema, source->dataset_name);
    raw_json_append_pretty(output, buffer_get_bytes(&json));
    return true;
}

static bool append_mapping(Buffer *output, const SchemaSource *source, GError **error) {
    g_autoptr(json_t) mappings = opensearch_mapping_create(source->schema, source->dataset_name, error);
    if (!mappings)
        return false;
    g_autoptr(json_t) index_definition = json_pack("{sO}", "mappings", mappings);
    g_autofree char *text = json_dumps(index_definition, JSON_INDENT(2));
    buffer_append(output, bytes_from_string(text));
    return true;
}

static const SchemaFormat FORMATS[] = {
    {"hive", true, append_hive_table},
    {"spark", true, append_spark_table},
    {"json-schema", false, append_json_schema},
    {"opensearch", false, append_mapping},
};

static const SchemaFormat *find_format(GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(FORMATS); i++)
        if (g_strcmp0(FORMATS[i].name, format_name) == 0)
            return &FORMATS[i];
    g_autofree char *actual = format_name ? g_strdup_printf("`%s`", format_name) : g_strdup("missing");
    error_set(error, ERROR_USAGE, "--format is %s, expected hive, spark, json-schema or opensearch", actual);
    return nullptr;
}

static bool check_table_options(const SchemaFormat *format, GError **error) {
    if (!format->is_table && (location || file_format))
        return fail_with_code(error, ERROR_USAGE, "%s applies to --format hive and spark, not to %s",
                              location ? "--location" : "--as", format->name);
    if (file_format && !g_str_equal(file_format, "jsonl") && !g_str_equal(file_format, "parquet"))
        return fail_with_code(error, ERROR_USAGE, "--as is `%s`, expected jsonl or parquet", file_format);
    if (location && !*location)
        return fail_with_code(error, ERROR_USAGE, "--location is empty, expected the destination's URL");
    return true;
}

static bool read_run_schema(const char *run_directory, Arena *arena, SchemaSource *source, GError **error) {
    g_autoptr(Manifest) manifest = manifest_read(run_directory, error);
    if (!manifest)
        return false;
    *source = (SchemaSource){arena_strdup(arena, manifest->dataset),
                             manifest_get_schema(manifest, arena, error), manifest->has_change_destination};
    return source->schema != nullptr;
}

static bool derive_dataset_schema(const Invocation *invocation, Arena *arena, SchemaSource *source,
                                  GError **error) {
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    if (!config)
        return false;
    const DatasetConfig *dataset = config_find_dataset(config, invocation->arguments[0], error);
    if (!dataset)
        return false;
    g_autoptr(Connection) connection = connection_open(&config->source, invocation->cancel, error);
    if (!connection)
        return false;
    g_autoptr(Catalog) catalog = catalog_bind_dataset(config, dataset, connection, error);
    if (!catalog)
        return false;
    *source = (SchemaSource){invocation->arguments[0],
                             definition_derive_schema(arena, catalog->datasets->pdata[0], error),
                             dataset_has_change_destination(config, dataset)};
    return source->schema != nullptr;
}

/* A dataset's name has no slash. */
static bool load_schema(const Invocation *invocation, Arena *arena, SchemaSource *source, GError **error) {
    const char *argument = invocation->arguments[0];
    if (!file_check_local_path("RUN_DIR", argument, error))
        return false;
    g_autofree char *manifest_path = g_build_filename(argument, MANIFEST_NAME, nullptr);
    if (strchr(argument, '/') || g_file_test(manifest_path, G_FILE_TEST_EXISTS))
        return read_run_schema(argument, arena, source, error);
    return derive_dataset_schema(invocation, arena, source, error);
}

static bool run_schema_command(const Invocation *invocation, GError **error) {
    const SchemaFormat *format = find_format(error);
    if (!format || !check_table_options(format, error))
        return false;
    g_autoptr(Arena) arena = arena_new();
    SchemaSource source;
    if (!load_schema(invocation, arena, &source, error))
        return false;
    g_auto(Buffer) output = {};
    if (!format->append(&output, &source, error))
        return false;
    return command_print_line(buffer_get_bytes(&output), error);
}

const Command schema_command = {
    .name = "schema",
    .usage = "(DATASET | RUN_DIR) --format FORMAT",
    .summary = "Print a table definition, JSON Schema or index mapping",
    .examples = "  rowfold schema video --format spark --as parquet --location hdfs://nn1/warehouse\n"
                "  rowfold schema data/full/video/latest --format json-schema",
    .options =
        (const GOptionEntry[]){
            {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "What to print",
             "hive|spark|json-schema|opensearch"},
            {"location", 0, 0, G_OPTION_ARG_STRING, &location, "The destination; the table is at URL/DATASET",
             "URL"},
            {"as", 0, 0, G_OPTION_ARG_STRING, &file_format, "The format of the table's files (jsonl)",
             "jsonl|parquet"},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .skips_config_load = true,
    .run = run_schema_command,
};
