/* Runs statements and streams their rows. */
#include "db/client.h"

#include <mysqld_error.h>
#include <poll.h>

#include "base/clock.h"

static bool send_statement(Connection *connection, Bytes sql, GError **error) {
    statement_log_begin(&connection->statement_log, mysql_thread_id(connection->handle), sql);
    if (mysql_send_query(connection->handle, sql.data, sql.size) != 0)
        return connection_fail(connection, error);
    return true;
}

static bool open_result(Connection *connection, GError **error) {
    if (mysql_read_query_result(connection->handle) != 0)
        return connection_fail(connection, error);
    if (mysql_field_count(connection->handle))
        connection->result = mysql_use_result(connection->handle);
    return true;
}

bool connection_send(Connection *connection, const char *sql, GError **error) {
    return send_statement(connection, bytes_from_string(sql), error);
}

bool connection_wait_for_response(Connection *connection, int64_t timeout) {
    return poll(&(struct pollfd){.fd = connection->socket, .events = POLLIN}, 1,
                (int)(timeout / MILLISECOND)) > 0;
}

bool connection_read_response(Connection *connection, GError **error) {
    return open_result(connection, error) && connection_finish_query(connection, error);
}

bool connection_execute(Connection *connection, const char *sql, GError **error) {
    int64_t start_time = clock_get_monotonic();
    bool succeeded = connection_send(connection, sql, error) && connection_read_response(connection, error);
    connection->round_trip_time = MIN(connection->round_trip_time, clock_get_monotonic() - start_time);
    return succeeded;
}

bool connection_execute_all(const GPtrArray *connections, const char *sql, GError **error) {
    for (guint i = 0; i < connections->len; i++)
        if (!connection_send(connections->pdata[i], sql, error))
            return false;
    for (guint i = 0; i < connections->len; i++)
        if (!connection_read_response(connections->pdata[i], error))
            return false;
    return true;
}

bool connection_kill_query(Connection *connection, const Connection *target, GError **error) {
    g_autofree char *sql = g_strdup_printf("KILL QUERY %lu", mysql_thread_id(target->handle));
    return connection_execute(connection, sql, error);
}

bool connection_query(Connection *connection, Bytes sql, GError **error) {
    return send_statement(connection, sql, error) && open_result(connection, error);
}

/* An error that occurs while fetching rows is set on the connection handle, not on the statement. */
static bool fail_prepared_statement(Connection *connection, GError **error) {
    MYSQL_STMT *statement = connection->binary.statement;
    return mysql_stmt_errno(statement) ? connection_fail_with_code(connection, mysql_stmt_errno(statement),
                                                                   mysql_stmt_error(statement), error)
                                       : connection_fail(connection, error);
}

bool connection_query_columns(Connection *connection, Bytes sql, const bool *raw_float_flags,
                              size_t flag_count, GError **error) {
    /* MySQL needs an extra round trip to prepare a statement. */
    if (connection->prepare_unsupported ||
        (!connection->is_mariadb && connection->round_trip_time > MILLISECOND))
        return connection_query(connection, sql, error);
    statement_log_begin(&connection->statement_log, mysql_thread_id(connection->handle), sql);
    if (binary_rows_open(&connection->binary, connection->handle, sql, raw_float_flags, flag_count))
        return true;
    unsigned error_number = mysql_stmt_errno(connection->binary.statement);
    if (error_number == ER_MAX_PREPARED_STMT_COUNT_REACHED || error_number == ER_NEED_REPREPARE ||
        error_number == ER_UNKNOWN_COM_ERROR) {
        statement_log_end(&connection->statement_log, error_number);
        connection->prepare_unsupported = true;
        return connection_query(connection, sql, error);
    }
    return fail_prepared_statement(connection, error);
}

bool connection_next_row(Connection *connection, Row *row) {
    if (connection->binary.column_count)
        return binary_rows_next(&connection->binary, row);
    if (!connection->result)
        return false;
    row->values = mysql_fetch_row(connection->result);
    if (!row->values)
        return false;
    row->sizes = mysql_fetch_lengths(connection->result);
    return true;
}

bool connection_finish_query(Connection *connection, GError **error) {
    if (connection->binary.column_count) {
        if (!binary_rows_finish(&connection->binary, &connection->warning_count))
            return fail_prepared_statement(connection, error);
        statement_log_end(&connection->statement_log, 0);
        return true;
    }
    while (connection->result && !mysql_errno(connection->handle) && mysql_fetch_row(connection->result)) {
    }
    bool is_complete = !mysql_errno(connection->handle) || connection_fail(connection, error);
    connection->warning_count = mysql_warning_count(connection->handle);
    g_clear_pointer(&connection->result, mysql_free_result);
    statement_log_end(&connection->statement_log, 0);
    return is_complete;
}

/* Sets `*message` to the first warning of the last result set that has one of two codes, if there is one. */
static bool find_warning(Connection *connection, unsigned first_code, unsigned second_code, char **message,
                         GError **error) {
    enum { COLUMN_LEVEL, COLUMN_CODE, COLUMN_MESSAGE };
    if (!connection->warning_count)
        return true;
    if (!connection_query(connection, BYTES("SHOW WARNINGS"), error))
        return false;
    for (Row row; !*message && connection_next_row(connection, &row);) {
        guint64 code = g_ascii_strtoull(row.values[COLUMN_CODE], nullptr, 10);
        if (code == first_code || code == second_code)
            *message = g_strdup(row.values[COLUMN_MESSAGE]);
    }
    return connection_finish_query(connection, error);
}

bool connection_check_truncation(Connection *connection, GError **error) {
    g_autofree char *warning = nullptr;
    if (!find_warning(connection, ER_WARN_ALLOWED_PACKET_OVERFLOWED, ER_CUT_VALUE_GROUP_CONCAT, &warning,
                      error))
        return false;
    if (warning)
        return fail_with_code(error, ERROR_QUERY,
                              "the server truncated a value: %s; raise its max_allowed_packet", warning);
    return true;
}

bool connection_check_omitted_tables(Connection *connection, GError **error) {
    g_autofree char *warning = nullptr;
    if (connection->is_mariadb &&
        !find_warning(connection, ER_LOCK_WAIT_TIMEOUT, ER_WARN_I_S_SKIPPED_TABLE, &warning, error))
        return false;
    if (warning)
        return fail_with_code(error, ERROR_UNAVAILABLE, "information_schema omitted a locked table: %s",
                              warning);
    return true;
}
