#include "base/clock.h"
#include "db/binlog/stream.h"
#include "db/grants.h"
#include "db/result.h"

static bool check_format(Connection *connection, GError **error) {
    g_autoptr(Result) format = result_query(connection, "SELECT @@global.binlog_format", error);
    if (!format)
        return false;
    if (!result_cell_equals(format, 0, 0, "ROW"))
        return fail_with_code(error, ERROR_UNSUPPORTED, "the server's binlog_format is %s; set it to ROW",
                              result_get_string(format, 0, 0));
    return true;
}

static bool check_log_complete(Connection *connection, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (position_check_log_complete(connection, &local_error))
        return true;
    if (!error_has_code(local_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &local_error);
    return fail_with_code(error, ERROR_UNSUPPORTED, "%s; change that in the server's options and restart it",
                          local_error->message);
}

static bool fail_without_grant(Connection *connection, const char *privileges, GError **error) {
    g_autofree char *grant = grants_format_statement(connection, privileges, "*.*");
    return fail_with_code(error, ERROR_UNSUPPORTED, "the account may not read the binary log; %s", grant);
}

bool binlog_check(Connection *connection, CancelToken *cancel, GError **error) {
    const SourceConfig *source = &connection_get_server(connection)->source;
    ResumePoint log_end = {};
    if (!check_log_complete(connection, error) || !check_format(connection, error) ||
        !position_get_log_end(connection, &log_end.position, error))
        return false;
    if (!*log_end.position.file)
        return fail_without_grant(connection,
                                  connection_is_mariadb(connection) ? "BINLOG MONITOR, REPLICATION SLAVE"
                                                                    : "REPLICATION CLIENT, REPLICATION SLAVE",
                                  error);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(BinlogStream) probe_stream =
        binlog_open(source, &log_end, PROBE_HEARTBEAT_INTERVAL, cancel, &local_error);
    if (probe_stream)
        return true;
    if (!error_has_code(local_error, ERROR_DENIED))
        return fail_with_cause(error, &local_error);
    /* Distinguishes an authentication failure from a missing privilege. */
    g_autoptr(Connection) probe_connection = connection_open(source, cancel, error);
    if (!probe_connection)
        return false;
    return fail_without_grant(connection, "REPLICATION SLAVE", error);
}
