#include "db/side_effects.h"

#include "db/result.h"
#include "db/sql.h"

#define HAS_TRIGGER_PRIVILEGE_SQL                                                                            \
    "PRIVILEGE_TYPE = 'TRIGGER' AND CAST(REPLACE(GRANTEE, '''', '') AS BINARY) = CAST(CURRENT_USER() AS "    \
    "BINARY)"

bool side_effects_is_engine_self_contained(const char *lowercase_engine) {
    static const char *const engines[] = {"innodb", "myisam",  "aria",   "memory", "archive",
                                          "csv",    "rocksdb", "tokudb", nullptr};
    return lowercase_engine && g_strv_contains(engines, lowercase_engine);
}

/* information_schema omits the triggers of a table without that privilege. It does not list the privileges of
 * roles, nor MySQL's partial revokes, and of the grants whose patterns match a database only one applies. */
static bool check_trigger_privilege(Connection *connection, const char *quoted_database,
                                    const char *quoted_name, bool *has_privilege, GError **error) {
    g_autofree char *sql = g_strdup_printf(
        "SELECT 1 FROM information_schema.USER_PRIVILEGES WHERE " HAS_TRIGGER_PRIVILEGE_SQL " %s "
        "UNION ALL SELECT 1 FROM information_schema.SCHEMA_PRIVILEGES WHERE " HAS_TRIGGER_PRIVILEGE_SQL
        " AND CAST(REPLACE(TABLE_SCHEMA, '\\\\_', '_') AS BINARY) = CAST(%s AS BINARY) "
        "UNION ALL SELECT 1 FROM information_schema.TABLE_PRIVILEGES WHERE " HAS_TRIGGER_PRIVILEGE_SQL
        " AND CAST(TABLE_SCHEMA AS BINARY) = CAST(%s AS BINARY)"
        " AND CAST(TABLE_NAME AS BINARY) = CAST(%s AS BINARY)",
        connection_is_mariadb(connection) ? "" : "/*!80016 AND NOT @@global.partial_revokes */",
        quoted_database, quoted_database, quoted_name);
    g_autoptr(Result) grants = result_query(connection, sql, error);
    *has_privilege = grants && grants->row_count;
    return grants != nullptr;
}

bool side_effects_query(Connection *connection, const char *database, const char *table_name,
                        SideEffects *side_effects, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const char *quoted_database = sql_quote_string(arena, database);
    const char *quoted_name = sql_quote_string(arena, table_name);
    g_autoptr(Result) table = result_query(
        connection,
        arena_printf(arena,
                     "SELECT LOWER(ENGINE), (SELECT COUNT(*) FROM information_schema.TRIGGERS "
                     "WHERE EVENT_OBJECT_SCHEMA = %s AND EVENT_OBJECT_TABLE = %s) "
                     "FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
                     quoted_database, quoted_name, quoted_database, quoted_name),
        error);
    bool has_privilege;
    if (!table || !connection_check_omitted_tables(connection, error) ||
        !check_trigger_privilege(connection, quoted_database, quoted_name, &has_privilege, error))
        return false;
    if (table->row_count != 1 || !side_effects_is_engine_self_contained(result_get_string(table, 0, 0)))
        *side_effects = SIDE_EFFECTS_UNKNOWN;
    else if (result_get_unsigned(table, 0, 1))
        *side_effects = SIDE_EFFECTS_TRIGGERS;
    else
        *side_effects = has_privilege ? SIDE_EFFECTS_NONE : SIDE_EFFECTS_HIDDEN_TRIGGERS;
    return true;
}
