#include "db/lock_targets.h"

#include "db/identifier.h"
#include "db/result.h"
#include "db/schema.h"
#include "db/sql.h"
#include "db/sql_tokens.h"

static void add_target(Arena *arena, GPtrArray *targets, const char *database, const char *quoted_name,
                       bool is_view) {
    LockTarget *target = arena_alloc(arena, LockTarget, 1);
    *target = (LockTarget){database, quoted_name, is_view};
    g_ptr_array_add(targets, target);
}

static bool contains_name(GHashTable *lowercase_names, const char *name) {
    g_autofree char *lowercase_name = identifier_to_lowercase(name);
    return g_hash_table_contains(lowercase_names, lowercase_name);
}

/* Adds the tokens that follow the start of a subquery to `subquery_tokens`, in lower case. */
static bool scan_expression(const char *expression, GHashTable *function_names, GHashTable *subquery_tokens,
                            GError **error) {
    g_auto(Buffer) token_buffer = {};
    bool has_subquery = false;
    for (const char *remaining = sql_read_token(expression, &token_buffer); remaining;
         remaining = sql_read_token(remaining, &token_buffer)) {
        const char *token = buffer_get_string(&token_buffer);
        if (remaining[strspn(remaining, " \t\r\n")] == '(' && sql_is_stored_function(function_names, token))
            return fail_with_code(
                error, ERROR_UNSUPPORTED,
                "the tables that the stored function `%s` reads are unknown; replace it with a subquery",
                token);
        if (has_subquery)
            g_hash_table_add(subquery_tokens, identifier_to_lowercase(token));
        has_subquery |= sql_is_subquery_keyword(token);
    }
    return true;
}

/* The first two columns of `tables` are the database and the name. */
static const char *quote_table_name(Arena *arena, const Result *tables, size_t row_index) {
    return arena_printf(arena, "%s.%s", sql_quote_identifier(arena, result_get_string(tables, row_index, 0)),
                        sql_quote_identifier(arena, result_get_string(tables, row_index, 1)));
}

/* Adds every table that the tokens could name. The two system schemas cannot be locked. */
static bool add_subquery_tables(Arena *arena, Connection *connection, GHashTable *subquery_tokens,
                                GPtrArray *targets, GError **error) {
    g_autoptr(Result) tables =
        result_query(connection,
                     "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_SCHEMA = DATABASE(), TABLE_TYPE = 'VIEW' "
                     "FROM information_schema.TABLES WHERE TABLE_SCHEMA NOT IN ('information_schema', "
                     "'performance_schema')",
                     error);
    if (!tables)
        return false;
    for (size_t i = 0; i < tables->row_count; i++) {
        const char *database = result_get_string(tables, i, 0), *name = result_get_string(tables, i, 1);
        bool is_database_named =
            result_get_unsigned(tables, i, 2) || contains_name(subquery_tokens, database);
        if (is_database_named && contains_name(subquery_tokens, name))
            add_target(arena, targets, arena_strdup(arena, database), quote_table_name(arena, tables, i),
                       result_get_unsigned(tables, i, 3));
    }
    return true;
}

static bool add_expression_tables(Arena *arena, Connection *connection, const GPtrArray *expressions,
                                  GPtrArray *targets, GError **error) {
    g_autoptr(GHashTable) function_names = sql_load_function_names(connection, error);
    if (!function_names)
        return false;
    g_autoptr(GHashTable) subquery_tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (guint i = 0; i < expressions->len; i++)
        if (!scan_expression(expressions->pdata[i], function_names, subquery_tokens, error))
            return false;
    return !g_hash_table_size(subquery_tokens) ||
           add_subquery_tables(arena, connection, subquery_tokens, targets, error);
}

/* A table on which the account has no privileges could itself be a view that calls a stored function. */
static bool check_references_accessible(Arena *arena, Connection *connection, const char *view_name,
                                        const char *definition, GError **error) {
    g_autoptr(GRegex) pattern =
        g_regex_new("(?:from|join) \\(*(`(?:[^`]|``)+`\\.`(?:[^`]|``)+`)(?![.`])", 0, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    for (g_regex_match(pattern, definition, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr)) {
        g_autofree char *table_name = g_match_info_fetch(match, 1);
        g_autoptr(GError) probe_error = nullptr;
        if (connection_execute(connection,
                               arena_printf(arena, "SHOW COLUMNS FROM %s WHERE FALSE", table_name),
                               &probe_error))
            continue;
        if (!error_has_code(probe_error, ERROR_DENIED))
            return fail_with_cause(error, &probe_error);
        return fail_with_code(
            error, ERROR_UNSUPPORTED,
            "the view %s reads %s, on which the account has no privileges, and which may call a stored "
            "function; GRANT SELECT on it",
            view_name, table_name);
    }
    return true;
}

/* Unlike MySQL, MariaDB does not extend a view's lock to the tables of the functions that it calls. In a
 * view's definition every table name is qualified and quoted, and of function names only a stored function's
 * is quoted. */
static bool check_views_call_no_function(Arena *arena, Connection *connection, const GPtrArray *targets,
                                         GError **error) {
    GPtrArray *referencing_texts = arena_new_array(arena);
    for (guint i = 0; i < targets->len; i++) {
        const LockTarget *target = targets->pdata[i];
        if (target->is_view)
            g_ptr_array_add(referencing_texts, (void *)target->quoted_name);
    }
    if (!referencing_texts->len)
        return true;
    g_autoptr(Result) views = result_query(
        connection, "SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS", error);
    if (!views)
        return false;
    g_autofree bool *visited_flags = g_new0(bool, views->row_count);
    for (guint i = 0; i < referencing_texts->len; i++)
        for (size_t row_index = 0; row_index < views->row_count; row_index++) {
            const char *name = quote_table_name(arena, views, row_index),
                       *definition = result_get_string(views, row_index, 2);
            if (visited_flags[row_index] || !strcasestr(referencing_texts->pdata[i], name))
                continue;
            visited_flags[row_index] = true;
            if (!definition || !*definition)
                return fail_with_code(
                    error, ERROR_UNSUPPORTED,
                    "cannot determine whether the view %s calls a stored function; GRANT SHOW VIEW on it",
                    name);
            if (strstr(definition, "`("))
                return fail_with_code(
                    error, ERROR_UNSUPPORTED,
                    "the view %s calls a stored function, whose tables are unknown; replace it with "
                    "a subquery",
                    name);
            if (!check_references_accessible(arena, connection, name, definition, error))
                return false;
            g_ptr_array_add(referencing_texts, (void *)definition);
        }
    return true;
}

GPtrArray *lock_targets_list(Arena *arena, Connection *connection, const GPtrArray *tables,
                             const GPtrArray *expressions, GError **error) {
    GPtrArray *targets = arena_new_array(arena);
    for (guint i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        add_target(arena, targets, table->database, table->quoted_name, table->is_view);
    }
    if (expressions->len && !add_expression_tables(arena, connection, expressions, targets, error))
        return nullptr;
    if (connection_is_mariadb(connection) && !check_views_call_no_function(arena, connection, targets, error))
        return nullptr;
    return targets;
}
