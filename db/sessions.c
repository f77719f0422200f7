#include "db/sessions.h"

#include <inttypes.h>

#include "db/client.h"
#include "db/result.h"
#include "db/sql.h"

uint64_t connection_get_session_id(const Connection *connection) {
    return connection->session_id;
}

bool session_ids_contain(const SessionIds *ids, uint64_t id) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

/* Appends to `found_ids` the sessions that match `ID IN (ids) condition`. Compares the user name too, because
 * a restarted server reuses IDs. */
static bool find_sessions(Connection *connection, const SessionIds *ids, const char *condition,
                          SessionIds *found_ids, GError **error) {
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ID FROM information_schema.PROCESSLIST "
                     "WHERE LEFT(USER(), CHAR_LENGTH(USER) + 1) = CONCAT(USER, '@') AND (ID IN (NULL");
    for (size_t i = 0; i < ids->count; i++)
        buffer_printf(&sql, ", %" PRIu64, ids->items[i]);
    buffer_printf(&sql, ") %s)", condition);
    g_autoptr(Result) sessions = result_query(connection, buffer_get_string(&sql), error);
    for (size_t i = 0; sessions && i < sessions->row_count; i++)
        vector_append(found_ids, result_get_unsigned(sessions, i, 0));
    return sessions != nullptr;
}

bool sessions_find_waiting(Connection *connection, const SessionIds *ids, SessionIds *waiting_ids,
                           GError **error) {
    return find_sessions(connection, ids, "AND STATE LIKE 'Waiting for %metadata lock'", waiting_ids, error);
}

bool sessions_count_running(Connection *connection, const SessionIds *ids, uint64_t *running_count,
                            GError **error) {
    AUTO_VECTOR(uint64_t) running_ids = {};
    if (!find_sessions(connection, ids, "AND COMMAND <> 'Sleep' OR COMMAND LIKE 'Binlog Dump%'", &running_ids,
                       error))
        return false;
    *running_count = running_ids.count;
    return true;
}

bool sessions_kill(Connection *connection, const SessionIds *ids, GError **error) {
    /* A proxy with its own session IDs may interpret the argument of KILL as one of them. */
    if (connection->session_id != mysql_thread_id(connection->handle))
        return true;
    AUTO_VECTOR(uint64_t) existing_ids = {};
    if (!find_sessions(connection, ids, "", &existing_ids, error))
        return false;
    for (size_t i = 0; i < existing_ids.count; i++) {
        g_autofree char *sql = g_strdup_printf("KILL CONNECTION %" PRIu64, existing_ids.items[i]);
        g_autoptr(GError) kill_error = nullptr;
        /* The statement also fails if the session has just ended. */
        if (!connection_execute(connection, sql, &kill_error) && !connection_is_usable(connection))
            return fail_with_cause(error, &kill_error);
    }
    return true;
}
