#include "db/grants.h"

#include <mysqld_error.h>

#include "db/client.h"
#include "db/result.h"
#include "db/sql.h"

char *grants_format_statement(Connection *connection, const char *privileges, const char *objects) {
    g_autoptr(Result) current_user = result_query(connection, "SELECT CURRENT_USER()", nullptr);
    const char *account = current_user ? result_get_string(current_user, 0, 0) : nullptr,
               *separator = account ? strrchr(account, '@') : nullptr;
    g_auto(Buffer) statement = {};
    buffer_printf(&statement, "GRANT %s ON %s TO ", privileges, objects);
    sql_append_string(&statement,
                      separator ? (Bytes){account, (size_t)(separator - account)} : BYTES("USER"));
    sql_append(&statement, "@");
    sql_append_string(&statement, bytes_from_string(separator ? separator + 1 : "%"));
    return g_strdup(buffer_get_string(&statement));
}

bool grants_check_lock_tables(Connection *connection, const char *database, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) probe_error = nullptr;
    /* The server checks the database-level LOCK TABLES privilege first. If that is granted, the probe fails
     * later, with ER_TABLEACCESS_DENIED_ERROR (no SELECT privilege) or ER_NO_SUCH_TABLE. */
    const char *sql = arena_printf(arena, "LOCK TABLES %s.`rowfold: no such table` READ",
                                   sql_quote_identifier(arena, database));
    if (connection_execute(connection, sql, &probe_error))
        return connection_execute(connection, "UNLOCK TABLES", error);
    unsigned error_number = mysql_errno(connection->handle);
    if (error_number == ER_TABLEACCESS_DENIED_ERROR || error_number == ER_NO_SUCH_TABLE)
        return true;
    return fail_with_cause(error, &probe_error);
}

bool grants_check_named_locks(Connection *connection, GError **error) {
    g_autoptr(GError) probe_error = nullptr;
    if (connection_execute(connection,
                           "SELECT GET_LOCK(CONCAT('rowfold probe ', CONNECTION_ID()), 0), "
                           "RELEASE_LOCK(CONCAT('rowfold probe ', CONNECTION_ID()))",
                           &probe_error))
        return true;
    if (!error_has_code(probe_error, ERROR_QUERY) && !error_has_code(probe_error, ERROR_DENIED))
        return fail_with_cause(error, &probe_error);
    return fail_with_code(
        error, ERROR_UNSUPPORTED,
        "the feed needs GET_LOCK to prevent two hosts from publishing, but the server rejects it: %s; "
        "allow it (on Percona XtraDB Cluster, pxc_strict_mode = PERMISSIVE), or read from a replica "
        "outside the cluster",
        probe_error->message);
}
