#include "export/document/bind/key_check.h"

#include "db/result.h"
#include "db/sql.h"
#include "export/document/bind/query.h"

static const char *get_key_location(const BoundDefinition *definition) {
    const NodeConfig *config = definition->root->config;
    return config->key.count ? config->key.items[0].location : config->table.location;
}

/* A dataset's key is published as Unicode. A dictionary's is not, but a range bound on an ENUM or SET is
 * found by the text of its labels. */
static bool needs_round_trip_check(const BoundDefinition *definition, const Column *column) {
    return !column_round_trips_unicode(column) && (definition->dataset || column->labels);
}

static bool check_unicode_round_trip(const BoundDefinition *definition, const Column *column,
                                     Connection *connection, GError **error) {
    g_auto(Buffer) sql = {};
    buffer_printf(&sql,
                  "SELECT HEX(self.%s) FROM %s self WHERE HEX(self.%s) <> HEX(CONVERT(CONVERT(self.%s USING "
                  "utf8mb4) USING %s))",
                  column->quoted_name, definition->root->table->quoted_name, column->quoted_name,
                  column->quoted_name, column->charset);
    query_append_condition(&sql, definition->root);
    sql_append(&sql, " LIMIT 1");
    g_autoptr(Result) violation = result_query(connection, buffer_get_string(&sql), error);
    if (!violation)
        return false;
    if (!violation->row_count)
        return true;
    return fail_with_code(
        error, ERROR_FAILED,
        "%s: the %s key 0x%s in `%s`.`%s` has no unique Unicode representation; correct that row, "
        "exclude it with `where`, or choose another `key`",
        get_key_location(definition), column->charset, result_get_string(violation, 0, 0),
        definition->root->table->name, column->name);
}

bool key_check(const BoundDefinition *definition, Connection *connection, GError **error) {
    const GPtrArray *columns = definition->key.columns;
    for (guint i = 0; i < columns->len; i++)
        if (needs_round_trip_check(definition, columns_get(columns, i)) &&
            !check_unicode_round_trip(definition, columns_get(columns, i), connection, error))
            return false;
    if (definition->key_is_unique)
        return true;
    const Node *root = definition->root;
    g_auto(Buffer) null_condition = {};
    g_auto(Buffer) sql = {};
    for (guint i = 0; i < columns->len; i++)
        buffer_printf(&null_condition, "%sself.%s IS NULL", i ? " OR " : "",
                      columns_get(columns, i)->quoted_name);
    buffer_printf(&sql, "SELECT MAX(%s), ", buffer_get_string(&null_condition));
    query_append_tuple_columns(&sql, columns);
    buffer_printf(&sql, " FROM %s self WHERE TRUE", root->table->quoted_name);
    query_append_condition(&sql, root);
    /* A dictionary row with a null key is valid, but no lookup matches it. */
    if (!definition->dataset)
        buffer_printf(&sql, " AND NOT (%s)", buffer_get_string(&null_condition));
    sql_append(&sql, " GROUP BY ");
    query_append_columns(&sql, columns);
    buffer_printf(&sql, " HAVING COUNT(*) > 1 OR MAX(%s) LIMIT 1", buffer_get_string(&null_condition));
    g_autoptr(Result) violation = result_query(connection, buffer_get_string(&sql), error);
    if (!violation)
        return false;
    if (!violation->row_count)
        return true;

    const char *location = get_key_location(definition);
    if (result_get_unsigned(violation, 0, 0))
        return fail_with_code(
            error, ERROR_FAILED,
            "%s: a row of `%s` has a null key; choose another `key`, or exclude such rows with `where`",
            location, root->table->name);
    g_auto(Buffer) tuple = {};
    g_auto(Buffer) text = {};
    for (guint i = 0; i < columns->len; i++)
        tuple_append(&tuple, result_get_bytes(violation, 0, i + 1), i + 1 == columns->len);
    key_append_text(&definition->key, buffer_get_bytes(&tuple), &text);
    return fail_with_code(error, ERROR_FAILED,
                          "%s: the key is not unique: several rows of `%s` have %s; choose another `key`",
                          location, root->table->name, buffer_get_string(&text));
}
