#include "export/feed/trace/dependencies.h"

#include "db/identifier.h"
#include "db/sql_tokens.h"

constexpr char WHITESPACE[] = " \t\r\n";

static const char *const time_keywords[] = {"current_date", "current_time",   "current_timestamp",
                                            "localtime",    "localtimestamp", "utc_date",
                                            "utc_time",     "utc_timestamp",  nullptr};
static const char *const time_functions[] = {"now", "curdate", "curtime", "sysdate", nullptr};
static const char *const nondeterministic_keywords[] = {"current_role", "current_user", nullptr};
static const char *const nondeterministic_functions[] = {
    "connection_id", "encrypt",   "found_rows",  "is_free_lock", "is_used_lock", "last_insert_id",
    "lastval",       "load_file", "nextval",     "rand",         "random_bytes", "row_count",
    "session_user",  "sys_guid",  "system_user", "user",         "uuid",         "uuid_short",
    "uuid_v4",       "uuid_v7",   "version",     nullptr};

/* `token` is in `expression`, and ends at `remaining`. `function_names` may be null. */
static const char *get_untraceable_reason(const char *expression, const char *token, const char *remaining,
                                          GHashTable *function_names) {
    g_autofree char *name = g_ascii_strdown(token, -1);
    bool is_quoted = remaining[-1] == '`';
    size_t token_size = strlen(token);
    if (!is_quoted && (size_t)(remaining - expression) > token_size && *(remaining - token_size - 1) == '@')
        return "reads a variable";
    remaining += strspn(remaining, WHITESPACE);
    bool is_call = *remaining == '(';
    bool is_call_without_arguments = is_call && remaining[1 + strspn(remaining + 1, WHITESPACE)] == ')';
    if (is_quoted && !is_call)
        return nullptr;
    if (sql_is_subquery_keyword(token))
        return "has a subquery";
    if (is_call && function_names && sql_is_stored_function(function_names, token))
        return "calls a stored function";
    if (g_strv_contains(time_keywords, name) || (is_call && g_strv_contains(time_functions, name)) ||
        (is_call_without_arguments && g_str_equal(name, "unix_timestamp")))
        return "depends on the time";
    if (g_strv_contains(nondeterministic_keywords, name) ||
        (is_call && g_strv_contains(nondeterministic_functions, name)))
        return "calls a nondeterministic function";
    return nullptr;
}

static void analyze_expression(Dependencies *dependencies, const Table *table, const char *expression,
                               GHashTable *function_names) {
    g_auto(Buffer) token = {};
    for (const char *remaining = sql_read_token(expression, &token); remaining;
         remaining = sql_read_token(remaining, &token)) {
        const char *name = buffer_get_string(&token);
        /* Some server versions ignore accents in a column name, so every matching column is a dependency. */
        for (guint i = 0; i < table->columns->len; i++) {
            const Column *column = columns_get(table->columns, i);
            if (identifier_equals_ignoring_accents(column->name, name) &&
                !columns_contain(dependencies->columns, column))
                g_ptr_array_add(dependencies->columns, (void *)column);
        }
        if (!dependencies->untraceable_reason)
            dependencies->untraceable_reason =
                get_untraceable_reason(expression, name, remaining, function_names);
    }
}

Dependencies dependencies_analyze(Arena *arena, const Node *node, GHashTable *function_names) {
    const Table *table = node->table;
    Dependencies dependencies = {arena_new_array(arena), table->is_view ? "is a view" : nullptr};
    g_ptr_array_extend(dependencies.columns, node->used_columns, nullptr, nullptr);
    for (guint i = 0; i < node->expressions->len; i++)
        analyze_expression(&dependencies, table, node->expressions->pdata[i], function_names);
    /* The loop also visits the columns that it appends. A generated column cannot call a stored function. */
    bool has_virtual_column = false;
    for (guint i = 0; i < dependencies.columns->len; i++) {
        const Column *column = columns_get(dependencies.columns, i);
        has_virtual_column |= column->is_virtual;
        if (!column->is_virtual || !column->expression || dependencies.untraceable_reason)
            continue;
        analyze_expression(&dependencies, table, column->expression, nullptr);
        if (dependencies.untraceable_reason)
            dependencies.untraceable_reason = arena_printf(arena, "has the virtual column `%s`, which %s",
                                                           column->name, dependencies.untraceable_reason);
    }
    /* A virtual column is not reliably logged, and may be computed from any other column. */
    if (has_virtual_column)
        dependencies.columns = table->columns;
    return dependencies;
}
