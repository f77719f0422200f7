#include "db/load_limits.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "db/result.h"

constexpr int64_t CHECK_INTERVAL = 250 * MILLISECOND;
constexpr int64_t LOG_INTERVAL = MINUTE;

/* MySQL counts its idle event scheduler in Threads_running. */
static bool count_idle_daemons(Connection *connection, uint64_t *daemon_count, GError **error) {
    *daemon_count = 0;
    if (connection_is_mariadb(connection))
        return true;
    g_autoptr(Result) scheduler = result_query(connection, "SELECT @@event_scheduler = 'ON'", error);
    if (!scheduler)
        return false;
    *daemon_count = result_get_unsigned(scheduler, 0, 0);
    return true;
}

/* Appends a description to `excess` if the limit is exceeded. */
static bool check_threads_running(const LoadLimits *limits, Connection *connection, const SessionIds *own_ids,
                                  Buffer *excess, GError **error) {
    uint64_t max_count = (uint64_t)limits->source->max_threads_running, own_count, daemon_count;
    if (!max_count)
        return true;
    g_autoptr(Result) status = result_query(connection, "SHOW GLOBAL STATUS LIKE 'Threads_running'", error);
    if (!status)
        return false;
    uint64_t running_count = result_get_unsigned(status, 0, 1);
    if (running_count <= max_count)
        return true;
    if (!sessions_count_running(connection, own_ids, &own_count, error) ||
        !count_idle_daemons(connection, &daemon_count, error))
        return false;
    if (running_count > max_count + own_count + daemon_count)
        buffer_printf(excess,
                      "%" PRIu64 " other threads are running, and source.max_threads_running is %" PRIu64,
                      running_count - own_count - daemon_count, max_count);
    return true;
}

/* A stopped replica has no lag that waiting could reduce. */
static bool check_replica_lag(LoadLimits *limits, Connection *connection, Buffer *excess, GError **error) {
    int64_t max_lag = limits->source->max_replica_lag;
    if (!max_lag)
        return true;
    if (!replica_update_status(connection, &limits->replica, error))
        return false;
    if (limits->replica.state == REPLICA_UNKNOWN)
        return fail_with_code(
            error, ERROR_DENIED,
            "source.max_replica_lag is set, but the account cannot query the replica's lag; "
            "GRANT %s ON *.*",
            replica_get_required_privilege(connection));
    if (limits->replica.state == REPLICA_RUNNING && limits->replica.lag > max_lag)
        buffer_printf(excess, "the replica is %.0f s behind, and source.max_replica_lag is %g s",
                      clock_to_seconds(limits->replica.lag), clock_to_seconds(max_lag));
    return true;
}

bool load_limits_check(LoadLimits *limits, Connection *connection, const SessionIds *own_ids,
                       GError **error) {
    g_auto(Buffer) excess = {};
    WaitReason reason = WAIT_THREADS_RUNNING;
    if (!check_threads_running(limits, connection, own_ids, &excess, error))
        return false;
    if (!excess.size) {
        reason = WAIT_REPLICA_LAG;
        if (!check_replica_lag(limits, connection, &excess, error))
            return false;
    }
    int64_t now = clock_get_monotonic();
    limits->next_check_time = now + CHECK_INTERVAL;
    limits->is_exceeded = excess.size > 0;
    limits->progress->wait_reason = limits->is_exceeded ? reason : WAIT_NONE;
    if (limits->is_exceeded && now >= limits->next_log_time) {
        log_info("%s is waiting: %s", limits->progress->activity, buffer_get_string(&excess));
        limits->next_log_time = now + LOG_INTERVAL;
    }
    return true;
}
