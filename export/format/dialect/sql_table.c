#include "export/format/dialect/sql_table.h"

#include <float.h>

#include "export/format/change_table.h"

#define PARTITION_COLUMN "dt"
/* Spark's JSON reader fills a column of this name with the lines that it cannot parse. */
#define SPARK_CORRUPT_RECORD_COLUMN "_corrupt_record"

static const char *get_dialect_name(const SqlTable *table) {
    return table->dialect == SQL_DIALECT_HIVE ? "Hive" : "Spark";
}

/* Returns why the dialect cannot hold `name`, or null if it can. */
static const char *get_name_defect(const SqlTable *table, const char *name, bool is_top_level) {
    if (!*name)
        return "it is empty";
    /* Clients split scripts and substitute variables before they parse, also between backticks. */
    if (g_regex_match_simple("[\\x00-\\x1F\\x7F;]|\\$\\{", name, 0, 0))
        return "it contains a control character, `;` or `${`";
    if (is_top_level && g_ascii_strcasecmp(name, PARTITION_COLUMN) == 0)
        return "the partition column has that name";
    if (table->dialect == SQL_DIALECT_SPARK)
        return is_top_level && !table->is_parquet && g_str_equal(name, SPARK_CORRUPT_RECORD_COLUMN)
                   ? "the JSON reader reserves it"
                   : nullptr;
    /* The metastore keeps names in delimited lists, and a struct as unquoted text. */
    if (is_top_level)
        return strpbrk(name, ".:,") ? "it contains `.`, `:` or `,`" : nullptr;
    return g_regex_match_simple("^[A-Za-z0-9_]+$", name, 0, 0)
               ? nullptr
               : "a nested name may contain only ASCII letters, digits and `_`";
}

/* `path` is that of `node` with a trailing dot, or empty for the root. */
static bool check_names(const SqlTable *table, const SchemaNode *node, const char *path, GError **error) {
    if (node->kind != SCHEMA_STRUCT)
        return !node->child_count || check_names(table, node->children, path, error);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (const SchemaNode *field = node->children; field < node->children + node->child_count; field++) {
        const char *defect = get_name_defect(table, field->name, node == table->schema);
        if (defect)
            return fail_with_code(error, ERROR_USAGE,
                                  "%s cannot hold the name of the field `%s%s` of `%s`: %s; rename the field",
                                  get_dialect_name(table), path, field->name, table->name, defect);
        g_autofree char *folded_name = g_utf8_strdown(field->name, -1);
        const char *other_name = g_hash_table_lookup(names, folded_name);
        if (other_name)
            return fail_with_code(
                error, ERROR_USAGE,
                "the fields `%s%s` and `%s%s` of `%s` differ only by case, which %s ignores; rename one",
                path, other_name, path, field->name, table->name, get_dialect_name(table));
        g_hash_table_insert(names, g_steal_pointer(&folded_name), (void *)field->name);
        g_autofree char *field_path = g_strconcat(path, field->name, ".", nullptr);
        if (!check_names(table, field, field_path, error))
            return false;
    }
    return true;
}

static void append_identifier(Buffer *output, const char *name) {
    buffer_append_char(output, '`');
    for (const char *character = name; *character; character++)
        buffer_append(output, *character == '`' ? BYTES("``") : (Bytes){character, 1});
    buffer_append_char(output, '`');
}

/* Octal escapes also hide `;` and `${` from a client. */
static void append_string_literal(Buffer *output, const char *text) {
    buffer_append_char(output, '\'');
    for (const char *character = text; *character; character++)
        if (g_ascii_iscntrl(*character) || strchr("'\"\\;$", *character))
            buffer_printf(output, "\\%03o", (unsigned)*character);
        else
            buffer_append_char(output, *character);
    buffer_append_char(output, '\'');
}

/* Neither dialect has unsigned types, so those take the next wider one. */
static const char *get_integer_type(const SchemaNode *type) {
    static const char *const names[] = {"TINYINT", "SMALLINT", "INT", "BIGINT", "DECIMAL(20,0)"};
    return names[__builtin_ctz(type->bit_width / 8) + type->is_unsigned];
}

static const char *get_scalar_type(SqlDialect dialect, const SchemaNode *type) {
    switch (type->kind) {
    case SCHEMA_BOOLEAN:
        return "BOOLEAN";
    case SCHEMA_INTEGER:
        return get_integer_type(type);
    case SCHEMA_FLOAT:
        return "FLOAT";
    case SCHEMA_DOUBLE:
        return "DOUBLE";
    case SCHEMA_BYTES:
        return "BINARY";
    case SCHEMA_DATE:
        return "DATE";
    case SCHEMA_DATETIME:
        return dialect == SQL_DIALECT_SPARK ? "TIMESTAMP_NTZ" : "TIMESTAMP";
    case SCHEMA_TIMESTAMP:
        return "TIMESTAMP";
    default:
        return "STRING";
    }
}

static void append_type(Buffer *output, SqlDialect dialect, const SchemaNode *type) {
    if (type->kind == SCHEMA_DECIMAL) {
        buffer_printf(output, "DECIMAL(%u,%u)", type->precision, type->scale);
        return;
    }
    if (!type->child_count) {
        buffer_append(output, bytes_from_string(get_scalar_type(dialect, type)));
        return;
    }
    buffer_printf(output, "%s",
                  type->kind == SCHEMA_STRUCT ? "STRUCT<"
                  : type->kind == SCHEMA_LIST ? "ARRAY<"
                                              : "MAP<STRING, ");
    for (size_t i = 0; i < type->child_count; i++) {
        if (type->kind == SCHEMA_STRUCT) {
            buffer_append(output, i ? BYTES(", ") : BYTES(""));
            append_identifier(output, type->children[i].name);
            buffer_append(output, BYTES(": "));
        }
        append_type(output, dialect, &type->children[i]);
    }
    buffer_append_char(output, '>');
}

static void append_columns(Buffer *output, const SqlTable *table) {
    for (size_t i = 0; i < table->schema->child_count; i++) {
        buffer_append(output, i ? BYTES(",\n  ") : BYTES(" (\n  "));
        append_identifier(output, table->schema->children[i].name);
        buffer_append_char(output, ' ');
        append_type(output, table->dialect, &table->schema->children[i]);
    }
}

static void append_location(Buffer *output, const SqlTable *table) {
    const char *url = table->destination_url;
    if (!url)
        return;
    g_autofree char *location = g_strconcat(url, g_str_has_suffix(url, "/") ? "" : "/", table->name, nullptr);
    buffer_append(output, BYTES("\nLOCATION "));
    append_string_literal(output, location);
}

static void append_hive_clauses(Buffer *output, const SqlTable *table) {
    buffer_append(output, BYTES("\n)\nPARTITIONED BY (`" PARTITION_COLUMN "` STRING)\n"));
    if (table->is_parquet)
        buffer_append(output, BYTES("STORED AS PARQUET"));
    else
        buffer_append(output,
                      BYTES("ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.JsonSerDe'\n"
                            "WITH SERDEPROPERTIES ('timestamp.formats' = 'iso8601')\nSTORED AS TEXTFILE"));
    append_location(output, table);
    buffer_append(output, BYTES("\nTBLPROPERTIES ('discover.partitions' = 'true')"));
}

static void append_spark_clauses(Buffer *output, const SqlTable *table) {
    buffer_append(output, BYTES(",\n  `" PARTITION_COLUMN "` STRING\n)\n"));
    /* By default, Spark 3 rejects dates before 1900 in Parquet, and strings over 20 MB in JSON. It also fails
     * a query on 2020-00-00 if its legacy parser accepts that, which the pattern's brackets prevent. */
    if (table->is_parquet)
        buffer_append(output, BYTES("USING parquet\nOPTIONS (datetimeRebaseMode 'CORRECTED')"));
    else
        buffer_append(output,
                      BYTES("USING json\nOPTIONS (maxStringLen '2147483647', dateFormat '[yyyy-MM-dd]', "
                            "enableDateTimeParsingFallback 'false')"));
    buffer_append(output, BYTES("\nPARTITIONED BY (`" PARTITION_COLUMN "`)"));
    append_location(output, table);
}

/* Spark 3 reads a number in a STRING column as a double. Hive reads every fraction so, and truncates a time
 * with an offset to milliseconds. */
static bool is_rounded_in_json(SqlDialect dialect, const SchemaNode *type) {
    for (size_t i = 0; i < type->child_count; i++)
        if (is_rounded_in_json(dialect, &type->children[i]))
            return true;
    if (type->kind == SCHEMA_NUMBER || type->kind == SCHEMA_JSON)
        return true;
    bool is_long_fraction = type->kind == SCHEMA_DECIMAL && type->scale && type->precision > DBL_DIG;
    return dialect == SQL_DIALECT_HIVE && (is_long_fraction || type->kind == SCHEMA_TIMESTAMP);
}

const char *sql_table_find_rounded_column(const SqlTable *table) {
    for (size_t i = 0; !table->is_parquet && i < table->schema->child_count; i++)
        if (is_rounded_in_json(table->dialect, &table->schema->children[i]))
            return table->schema->children[i].name;
    return nullptr;
}

static char *format_table_name(const SqlTable *table) {
    return g_strcanon(g_strdup(table->name), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
}

static bool append_create_table(Buffer *output, const SqlTable *table, GError **error) {
    if (!check_names(table, table->schema, "", error))
        return false;
    g_autofree char *name = format_table_name(table);
    bool is_hive = table->dialect == SQL_DIALECT_HIVE;
    buffer_printf(output, "CREATE %sTABLE `%s`", is_hive ? "EXTERNAL " : "", name);
    append_columns(output, table);
    (is_hive ? append_hive_clauses : append_spark_clauses)(output, table);
    buffer_append(output, BYTES(";\n"));
    return true;
}

static void append_repair(Buffer *output, const SqlTable *table) {
    g_autofree char *name = format_table_name(table);
    buffer_printf(output, "MSCK REPAIR TABLE `%s` SYNC PARTITIONS;", name);
}

bool sql_table_append_ddl(Buffer *output, const SqlTable *table, GError **error) {
    if (!append_create_table(output, table, error))
        return false;
    append_repair(output, table);
    return true;
}

static void append_select_list(Buffer *output, const SchemaNode *schema, const char *qualifier) {
    for (size_t i = 0; i < schema->child_count; i++) {
        buffer_printf(output, "%s%s.", i ? ", " : "SELECT ", qualifier);
        append_identifier(output, schema->children[i].name);
    }
}

/* A row of the run is replaced if its key has any change. The join is on typed values, because a key's text
 * cannot be computed in SQL for every type. */
static void append_view(Buffer *output, const SqlTable *table, const SchemaNode *key_fields) {
    g_autofree char *name = format_table_name(table);
    buffer_printf(output,
                  "CREATE VIEW `%1$s_current` AS\n"
                  "WITH `%1$s_newest_run` AS (\n"
                  "  SELECT `dt`, `min_version`, `min_changes_dt` FROM `%1$s" RUN_TABLE_SUFFIX
                  "` ORDER BY `dt` DESC LIMIT 1\n"
                  "), `%1$s_last_changes` AS (\n"
                  "  SELECT `op`, `key_fields`, `document` FROM (\n"
                  "    SELECT `op`, `key_fields`, `document`,\n"
                  "      ROW_NUMBER() OVER (PARTITION BY `key` ORDER BY `version` DESC) AS `age`\n"
                  "    FROM `%1$s" CHANGE_TABLE_SUFFIX "`\n"
                  "    WHERE `dt` >= (SELECT MAX(`min_changes_dt`) FROM `%1$s_newest_run`)\n"
                  "      AND `version` >= (SELECT MAX(`min_version`) FROM `%1$s_newest_run`)\n"
                  "  ) `ranked` WHERE `age` = 1\n"
                  ")\n",
                  name);
    append_select_list(output, table->schema, "r");
    buffer_printf(output, "\nFROM `%1$s` r LEFT JOIN `%1$s_last_changes` c", name);
    for (size_t i = 0; i < key_fields->child_count; i++) {
        buffer_append(output, i ? BYTES(" AND r.") : BYTES(" ON r."));
        append_identifier(output, key_fields->children[i].name);
        buffer_append(output, BYTES(" <=> c.`key_fields`."));
        append_identifier(output, key_fields->children[i].name);
    }
    buffer_printf(output,
                  "\nWHERE r.`dt` = (SELECT MAX(`dt`) FROM `%s_newest_run`) AND c.`op` IS NULL\nUNION ALL\n",
                  name);
    append_select_list(output, table->schema, "c.`document`");
    buffer_printf(output, "\nFROM `%s_last_changes` c WHERE c.`op` = 'upsert';\n", name);
}

static bool check_key_fields(const SqlTable *table, const SchemaNode *key_fields, GError **error) {
    for (const SchemaNode *field = key_fields->children;
         field < key_fields->children + key_fields->child_count; field++)
        if (!change_table_supports_key_field(field))
            return fail_with_code(
                error, ERROR_USAGE,
                "the key field `%s` of `%s` has the type %s, expected a scalar for joining the "
                "changes; add `as: string`",
                field->name, table->name, schema_tree_get_type_name(field));
    return true;
}

bool sql_table_append_ddl_with_changes(Buffer *output, const SqlTable *table, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    SqlTable change_table = *table, run_table = *table;
    change_table.name = arena_printf(arena, "%s" CHANGE_TABLE_SUFFIX, table->name);
    change_table.schema = change_table_create_schema(arena, table->schema);
    run_table.name = arena_printf(arena, "%s" RUN_TABLE_SUFFIX, table->name);
    run_table.schema = run_table_create_schema(arena);
    run_table.is_parquet = false;
    const SchemaNode *key_fields = change_table_get_key_fields(change_table.schema);
    if (!check_key_fields(table, key_fields, error) || !append_create_table(output, table, error) ||
        !append_create_table(output, &change_table, error) || !append_create_table(output, &run_table, error))
        return false;
    append_view(output, table, key_fields);
    /* The run table is first, so that each partition that it names is discovered afterwards. */
    append_repair(output, &run_table);
    buffer_append_char(output, '\n');
    append_repair(output, table);
    buffer_append_char(output, '\n');
    append_repair(output, &change_table);
    return true;
}
