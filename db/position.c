#include "db/position.h"

#include "db/result.h"

/* Succeeds with a null `*status` if the account lacks the privilege. */
static bool read_log_status(Connection *connection, Result **status, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    *status = result_query(connection, "SHOW MASTER STATUS", &query_error);
    if (error_has_code(query_error, ERROR_QUERY)) { /* renamed in MySQL 8.4 */
        g_clear_error(&query_error);
        *status = result_query(connection, "SHOW BINARY LOG STATUS", &query_error);
    }
    if (!*status && !error_has_code(query_error, ERROR_DENIED))
        return fail_with_cause(error, &query_error);
    return true;
}

static void set_position(LogPosition *position, const char *file, uint64_t offset) {
    *position = (LogPosition){.offset = offset};
    g_strlcpy(position->file, file ? file : "", sizeof position->file);
}

bool position_get_log_end(Connection *connection, LogPosition *position, GError **error) {
    g_autoptr(Result) status = nullptr;
    if (!read_log_status(connection, &status, error))
        return false;
    set_position(position, status ? result_get_string(status, 0, 0) : nullptr,
                 status ? result_get_unsigned(status, 0, 1) : 0);
    return true;
}

bool position_get_snapshot(Connection *connection, LogPosition *position, GError **error) {
    g_autoptr(Result) status = result_query(connection, "SHOW STATUS LIKE 'binlog_snapshot_%'", error);
    if (status)
        set_position(position, result_get_string(status, 0, 1), result_get_unsigned(status, 1, 1));
    return status != nullptr;
}

bool position_count_committing_transactions(Connection *connection, uint64_t *transaction_count,
                                            GError **error) {
    g_autoptr(Result) anonymous_count =
        result_query(connection, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'", error);
    if (!anonymous_count)
        return false;
    g_autoptr(Result) owned_gtid_count = result_query(
        connection, "SELECT LENGTH(@@global.gtid_owned) - LENGTH(REPLACE(@@global.gtid_owned, '#', ''))",
        error);
    if (!owned_gtid_count)
        return false;
    *transaction_count =
        result_get_unsigned(anonymous_count, 0, 1) + result_get_unsigned(owned_gtid_count, 0, 0);
    if (!anonymous_count->row_count)
        return fail_with_code(error, ERROR_FAILED,
                              "cannot count committing transactions: the server has no status variable "
                              "Ongoing_anonymous_transaction_count");
    return true;
}

bool position_get_visible(Connection *connection, LogPosition *position, GError **error) {
    constexpr int MAX_ATTEMPT_COUNT = 50;
    if (connection_is_mariadb(connection))
        return position_get_snapshot(connection, position, error);
    if (!position_get_log_end(connection, position, error))
        return false;
    uint64_t committing_count = 1;
    for (int i = 0; position->file[0] && committing_count && i < MAX_ATTEMPT_COUNT; i++)
        if (!position_count_committing_transactions(connection, &committing_count, error))
            return false;
    if (committing_count)
        *position = (LogPosition){};
    return true;
}

int position_compare(const LogPosition *left, const LogPosition *right) {
    /* A file name's sequence number is one digit longer after 999999. */
    int length_order = (int)strlen(left->file) - (int)strlen(right->file);
    int file_order = length_order ? length_order : strcmp(left->file, right->file);
    return file_order ? file_order : (left->offset > right->offset) - (left->offset < right->offset);
}

/* Queries information_schema, because a build without Galera has no wsrep_on, and a release before 12.3 no
 * binlog_storage_engine. */
#define MARIADB_LOG_SETTINGS_SQL                                                                             \
    "SELECT @@log_bin, @@log_slave_updates OR (@@gtid_slave_pos = '' AND NOT EXISTS (SELECT 1 FROM "         \
    "information_schema.global_variables WHERE variable_name = 'wsrep_on' AND variable_value = 'ON')), "     \
    "(SELECT variable_value FROM information_schema.global_variables "                                       \
    "WHERE variable_name = 'binlog_storage_engine')"

bool position_check_log_complete(Connection *connection, GError **error) {
    g_autoptr(Result) settings =
        result_query(connection,
                     connection_is_mariadb(connection) ? MARIADB_LOG_SETTINGS_SQL
                                                       : "SELECT @@log_bin, @@log_slave_updates",
                     error);
    g_autoptr(Result) status = nullptr;
    if (!settings)
        return false;
    if (!result_get_unsigned(settings, 0, 0))
        return fail_with_code(error, ERROR_UNSUPPORTED, "the server's binary log is off (log_bin)");
    if (!result_get_unsigned(settings, 0, 1))
        return fail_with_code(error, ERROR_UNSUPPORTED,
                              "the server does not log the changes that it replicates (log_slave_updates)");
    if (result_get_bytes(settings, 0, 2).size)
        return fail_with_code(
            error, ERROR_UNSUPPORTED,
            "the server's binary log is stored in %s (binlog_storage_engine), so it cannot be read "
            "from a file position",
            result_get_string(settings, 0, 2));
    if (!read_log_status(connection, &status, error))
        return false;
    if (status && (result_get_bytes(status, 0, 2).size || result_get_bytes(status, 0, 3).size))
        return fail_with_code(error, ERROR_UNSUPPORTED,
                              "the server's binary log is filtered (binlog_do_db, binlog_ignore_db)");
    return true;
}

bool position_check_identifies_snapshot(Connection *connection, GError **error) {
    if (!position_check_log_complete(connection, error))
        return false;
    if (connection_is_mariadb(connection))
        return true;
    g_autoptr(Result) gtid_mode = result_query(connection, "SELECT @@global.gtid_mode", error);
    if (!gtid_mode)
        return false;
    if (!result_cell_equals(gtid_mode, 0, 0, "ON"))
        return fail_with_code(error, ERROR_UNSUPPORTED, "the server's gtid_mode is %s, expected ON",
                              result_get_string(gtid_mode, 0, 0));
    return true;
}
