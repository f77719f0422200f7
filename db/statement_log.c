#include "db/statement_log.h"

#include "base/clock.h"
#include "base/log.h"

constexpr size_t MAX_LOGGED_SQL_SIZE = 300;

void statement_log_begin(StatementLog *log, unsigned long connection_id, Bytes sql) {
    if (!log_is_enabled(LOG_DEBUG))
        return;
    g_autofree char *prefix = g_utf8_make_valid(sql.data, (gssize)MIN(sql.size, MAX_LOGGED_SQL_SIZE));
    g_strdelimit(prefix, "\r\n\t", ' ');
    g_free(log->sql);
    *log = (StatementLog){.sql = g_strconcat(prefix, sql.size > MAX_LOGGED_SQL_SIZE ? "..." : "", nullptr),
                          .connection_id = connection_id,
                          .start_time = clock_get_monotonic()};
}

void statement_log_end(StatementLog *log, unsigned error_number) {
    if (!log->sql)
        return;
    g_autofree char *sql = g_steal_pointer(&log->sql);
    double duration_ms = (double)(clock_get_monotonic() - log->start_time) / MILLISECOND;
    if (error_number)
        log_debug("SQL on connection %lu, %.3f ms, error %u: %s", log->connection_id, duration_ms,
                  error_number, sql);
    else
        log_debug("SQL on connection %lu, %.3f ms: %s", log->connection_id, duration_ms, sql);
}
