#include "export/feed/trace/table_kinds.h"

#include "db/result.h"
#include "db/side_effects.h"
#include "db/sql.h"

static Result *query_table_metadata(Connection *connection, const char *select_sql, const Table *table,
                                    GError **error) {
    g_auto(Buffer) sql = {};
    buffer_printf(&sql, "%s AND TABLE_SCHEMA = ", select_sql);
    sql_append_string(&sql, bytes_from_string(table->database));
    sql_append(&sql, " AND TABLE_NAME = ");
    sql_append_string(&sql, bytes_from_string(table->name));
    return result_query(connection, buffer_get_string(&sql), error);
}

/* An implicit system-time period has no column to watch. Its logged rows do not match the table layout,
 * which triggers a sweep, so subscribing to updates is sufficient. */
static bool watch_row_end(Trace *trace, const Table *table, Connection *connection, GError **error) {
    g_autoptr(Result) row_end = query_table_metadata(
        connection,
        "SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE GENERATION_EXPRESSION = 'ROW END'", table,
        error);
    if (!row_end)
        return false;
    const Column *column =
        row_end->row_count ? table_find_column(table, result_get_string(row_end, 0, 0), nullptr) : nullptr;
    for (size_t i = 0; i < trace->watches.count; i++) {
        TableWatch *watch = &trace->watches.items[i];
        if (watch->table != table || !watch->on_delete)
            continue;
        GPtrArray *columns = arena_new_array(trace->arena);
        if (watch->on_update_of)
            g_ptr_array_extend(columns, (GPtrArray *)watch->on_update_of, nullptr, nullptr);
        if (column)
            g_ptr_array_add(columns, (void *)column);
        watch->on_update_of = columns;
        watch->reference = (CascadeReference){};
    }
    return true;
}

static bool detect_denied_columns(Trace *trace, const Table *table, Connection *connection, GError **error) {
    g_autofree char *sql = g_strconcat("SELECT * FROM ", table->quoted_name, " LIMIT 0", nullptr);
    g_autoptr(GError) probe_error = nullptr;
    if (connection_execute(connection, sql, &probe_error))
        return true;
    if (!error_has_code(probe_error, ERROR_DENIED))
        return fail_with_cause(error, &probe_error);
    trace->untraceable_reason = arena_printf(
        trace->arena,
        "this account may read only some columns of `%s`, and so not its foreign keys or generated columns",
        table->name);
    for (size_t i = 0; i < trace->watches.count; i++)
        trace->watches.items[i].has_denied_columns |= trace->watches.items[i].table == table;
    return true;
}

static bool apply_table_kind(Trace *trace, const Table *table, Connection *connection, GError **error) {
    g_autoptr(Result) metadata = query_table_metadata(
        connection,
        "SELECT LOWER(ENGINE), TABLE_TYPE FROM information_schema.TABLES WHERE ENGINE IS NOT NULL", table,
        error);
    if (!metadata || !metadata->row_count)
        return metadata != nullptr;
    if (!trace->untraceable_reason &&
        !side_effects_is_engine_self_contained(result_get_string(metadata, 0, 0)))
        trace->untraceable_reason =
            arena_printf(trace->arena, "`%s` has the engine %s, whose rows may be written elsewhere",
                         table->name, result_get_string(metadata, 0, 0));
    if (!result_cell_equals(metadata, 0, 1, "SYSTEM VERSIONED"))
        return detect_denied_columns(trace, table, connection, error);
    return watch_row_end(trace, table, connection, error);
}

bool table_kinds_apply(Trace *trace, Connection *connection, GError **error) {
    g_autoptr(GHashTable) visited_tables = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < trace->watches.count; i++) {
        const Table *table = trace_get_watch(trace, i)->table;
        if (g_hash_table_add(visited_tables, (void *)table) &&
            !apply_table_kind(trace, table, connection, error))
            return false;
    }
    return true;
}
