#include "db/replica.h"

#include "base/clock.h"
#include "db/result.h"

constexpr int64_t MIN_REPORTED_LAG = MINUTE;

static Result *query_channels(Connection *connection, GError **error) {
    if (connection_is_mariadb(connection))
        return result_query(connection, "SHOW ALL SLAVES STATUS", error);
    g_autoptr(GError) query_error = nullptr;
    Result *channels = result_query(connection, "SHOW REPLICA STATUS", &query_error);
    if (error_has_code(query_error, ERROR_QUERY)) /* before MySQL 8.0.22 */
        return result_query(connection, "SHOW SLAVE STATUS", error);
    if (query_error)
        g_propagate_error(error, g_steal_pointer(&query_error));
    return channels;
}

static void aggregate_channel_status(const Result *channels, ReplicaStatus *replica) {
    size_t lag_column_index = MIN(result_find_column(channels, "Seconds_Behind_Master"),
                                  result_find_column(channels, "Seconds_Behind_Source"));
    for (size_t row_index = 0; row_index < channels->row_count && replica->state != REPLICA_STOPPED;
         row_index++) {
        replica->state =
            result_get_string(channels, row_index, lag_column_index) ? REPLICA_RUNNING : REPLICA_STOPPED;
        replica->lag =
            MAX(replica->lag, (int64_t)result_get_unsigned(channels, row_index, lag_column_index) * SECOND);
    }
}

/* MariaDB reports to any account whether the server has ever replicated, and whether a replication thread is
 * running. */
static bool infer_status_without_privilege(Connection *connection, ReplicaStatus *replica, GError **error) {
    enum { COLUMN_ACCEPTS_WRITES, COLUMN_IS_IDLE, COLUMN_HAS_REPLICATED };
    g_autoptr(Result) variables =
        result_query(connection,
                     connection_is_mariadb(connection) ? "SELECT " SERVER_ACCEPTS_WRITES_SQL
                                                         ", variable_value = 0, @@gtid_slave_pos <> '' "
                                                         "FROM information_schema.global_status "
                                                         "WHERE variable_name = 'Slaves_running'"
                                                       : "SELECT " SERVER_ACCEPTS_WRITES_SQL ", FALSE, FALSE",
                     error);
    if (!variables)
        return false;
    if (!variables->row_count || result_get_unsigned(variables, 0, COLUMN_ACCEPTS_WRITES))
        return true;
    if (!result_get_unsigned(variables, 0, COLUMN_IS_IDLE))
        replica->state = REPLICA_UNKNOWN;
    else if (result_get_unsigned(variables, 0, COLUMN_HAS_REPLICATED))
        replica->state = REPLICA_STOPPED;
    return true;
}

bool replica_update_status(Connection *connection, ReplicaStatus *replica, GError **error) {
    *replica = (ReplicaStatus){.access_denied = replica->access_denied};
    g_autoptr(GError) query_error = nullptr;
    g_autoptr(Result) channels = replica->access_denied ? nullptr : query_channels(connection, &query_error);
    if (channels) {
        aggregate_channel_status(channels, replica);
        return true;
    }
    if (query_error && !error_has_code(query_error, ERROR_DENIED))
        return fail_with_cause(error, &query_error);
    replica->access_denied = true;
    return infer_status_without_privilege(connection, replica, error);
}

const char *replica_get_staleness_reason(const ReplicaStatus *replica) {
    if (replica->state == REPLICA_STOPPED)
        return "is a replica that is not replicating";
    return replica->lag >= MIN_REPORTED_LAG ? "is a replica that is over a minute behind" : nullptr;
}

const char *replica_get_required_privilege(const Connection *connection) {
    return connection_is_mariadb(connection) ? "SLAVE MONITOR" : "REPLICATION CLIENT";
}
