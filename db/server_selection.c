#include "db/server_selection.h"

#include "base/clock.h"
#include "db/client.h"
#include "db/replica.h"
#include "db/result.h"
#include "sched/pool.h"

/* A load balancer is assumed to reach each of its servers within this number of connections. */
constexpr unsigned MAX_SAMPLE_COUNT = 16;
constexpr unsigned INITIAL_SAMPLE_COUNT = 4;

/* The maximum time by which an unreachable host of a list delays server selection. */
constexpr int64_t PROBE_TIMEOUT = 3 * SECOND;

/* The first column is stored with positions, so it must not change. */
#define MARIADB_IDENTITY_SQL                                                                                 \
    "SELECT CONCAT_WS(' ', @@server_id, @@hostname, @@datadir), CONCAT(@@hostname, ':', "                    \
    "@@port), " SERVER_ACCEPTS_WRITES_SQL ", FALSE"
#define MYSQL_IDENTITY_SQL                                                                                   \
    "SELECT @@server_uuid, CONCAT(@@hostname, ':', @@port), " SERVER_ACCEPTS_WRITES_SQL ", "                 \
    "@@innodb_read_only"
enum { COLUMN_LOG_IDENTITY, COLUMN_NAME, COLUMN_ACCEPTS_WRITES, COLUMN_SHARES_STORAGE, COLUMN_UID };

static Result *query_identity(Connection *connection, GError **error) {
    if (!connection_is_mariadb(connection))
        return result_query(connection, MYSQL_IDENTITY_SQL, error);
    g_autoptr(GError) query_error = nullptr;
    Result *identity = result_query(connection, MARIADB_IDENTITY_SQL ", @@server_uid", &query_error);
    if (error_has_code(query_error, ERROR_QUERY)) /* releases before August 2024 have no server_uid */
        return result_query(connection, MARIADB_IDENTITY_SQL, error);
    if (query_error)
        g_propagate_error(error, g_steal_pointer(&query_error));
    return identity;
}

static bool identify_server(Connection *connection, const SourceConfig *source, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    g_autoptr(Result) identity = query_identity(connection, &query_error);
    if (query_error && !connection_is_usable(connection))
        return fail_with_cause(error, &query_error);
    if (query_error)
        return fail_with_code(error, error_is_retryable(query_error) ? ERROR_UNAVAILABLE : ERROR_FAILED,
                              "cannot identify the database server: %s", query_error->message);
    const char *log_identity = result_get_string(identity, 0, COLUMN_LOG_IDENTITY);
    const char *name = result_get_string(identity, 0, COLUMN_NAME);
    if (!log_identity || !*log_identity || !name)
        return fail_with_code(error, ERROR_FAILED,
                              "cannot identify the database server: its %s or hostname is empty",
                              connection_is_mariadb(connection) ? "server_id" : "server_uuid");
    /* Includes `name`, because a copied data directory keeps its server_uuid. */
    const char *uid = result_get_string(identity, 0, COLUMN_UID);
    g_autofree char *instance_identity = g_strjoin(" ", name, log_identity, uid, nullptr);
    bool accepts_writes = result_get_unsigned(identity, 0, COLUMN_ACCEPTS_WRITES);
    connection->server = (Server){
        .source = *source,
        .log_identity = g_intern_string(log_identity),
        .name = g_intern_string(name),
        .is_read_only = !accepts_writes,
        .is_writable = accepts_writes && !result_get_unsigned(identity, 0, COLUMN_SHARES_STORAGE),
    };
    connection->server.source.pinned_server = g_intern_string(instance_identity);
    return true;
}

/* Connects to `source->host`, and identifies the server that accepts the connection. */
static Connection *open_identified_connection(const SourceConfig *source, CancelToken *cancel,
                                              GError **error) {
    g_autoptr(Connection) connection = connection_open_session(source, cancel, error);
    return connection && identify_server(connection, source, error) ? g_steal_pointer(&connection) : nullptr;
}

static Connection *open_pinned_connection(const SourceConfig *source, CancelToken *cancel, GError **error) {
    const char *reached_name = nullptr;
    for (unsigned i = 0; i < MAX_SAMPLE_COUNT; i++) {
        g_autoptr(Connection) connection = open_identified_connection(source, cancel, error);
        if (!connection || connection->server.source.pinned_server == source->pinned_server)
            return g_steal_pointer(&connection);
        reached_name = connection->server.name;
    }
    error_set(error, ERROR_UNAVAILABLE, "the database's address now connects to the server %s, expected %.*s",
              reached_name, (int)strcspn(source->pinned_server, " "), source->pinned_server);
    return nullptr;
}

static SourceConfig select_address(const SourceConfig *source, size_t index) {
    SourceConfig selected = *source;
    selected.address_count = 0;
    if (source->address_count) {
        selected.host = source->addresses[index].host;
        selected.port = source->addresses[index].port ? source->addresses[index].port : source->port;
    }
    return selected;
}

static bool fail_multiple_writable_servers(const Server *server, const Server *other, GError **error) {
    return fail_with_code(
        error, ERROR_FAILED,
        "source.host connects to more than one writable server: %s and %s; set read_only on all but the "
        "primary",
        server->name, other->name);
}

/* One connection attempt, to identify the server at an address. */
typedef struct {
    SourceConfig source;
    CancelToken *cancel;
    Server server;
    GError *error;
} Probe;

static bool run_probe(void *argument, unsigned, GError **) {
    Probe *probe = argument;
    SourceConfig source = probe->source;
    source.timeout = MIN(source.timeout, PROBE_TIMEOUT);
    g_autoptr(Connection) connection = open_identified_connection(&source, probe->cancel, &probe->error);
    if (connection) {
        probe->server = connection->server;
        probe->server.source.timeout = probe->source.timeout;
    }
    return true;
}

/* A host that responds with an error might be writable, so only an unreachable host is skipped. */
static bool select_writable_server(Probe *probes, size_t probe_count, Server *server, GError **error) {
    const Server *writable_server = nullptr;
    ErrorCode code = ERROR_FAILED;
    g_auto(Buffer) reasons = {};
    for (Probe *probe = probes; probe < probes + probe_count; probe++) {
        if (probe->error && !error_is_retryable(probe->error))
            return fail_with_cause(error, &probe->error);
        if (probe->error) {
            code = ERROR_UNAVAILABLE;
            buffer_printf(&reasons, "; %s", probe->error->message);
        } else if (!probe->server.is_writable) {
            buffer_printf(&reasons, "; %s is read-only", probe->server.name);
        } else if (!writable_server) {
            writable_server = &probe->server;
        } else if (!server_is_same(writable_server, &probe->server)) {
            return fail_multiple_writable_servers(writable_server, &probe->server, error);
        }
    }
    if (!writable_server)
        return fail_with_code(error, code, "source.host lists no writable server%s",
                              buffer_get_string(&reasons));
    *server = *writable_server;
    return true;
}

static bool find_writable_host(const SourceConfig *source, CancelToken *cancel, Server *server,
                               GError **error) {
    size_t probe_count = source->address_count;
    g_autofree Probe *probes = g_new(Probe, probe_count);
    g_autoptr(Pool) pool = pool_new_interactive("host-probe", (unsigned)probe_count);
    for (size_t i = 0; i < probe_count; i++) {
        probes[i] = (Probe){.source = select_address(source, i), .cancel = cancel};
        pool_submit(pool, run_probe, &probes[i]);
    }
    bool found = pool_finish(pool, error) && select_writable_server(probes, probe_count, server, error);
    for (size_t i = 0; i < probe_count; i++)
        g_clear_error(&probes[i].error);
    return found;
}

Connection *connection_open(const SourceConfig *source, CancelToken *cancel, GError **error) {
    if (source->pinned_server)
        return open_pinned_connection(source, cancel, error);
    if (source->address_count <= 1) {
        SourceConfig selected = select_address(source, 0);
        return open_identified_connection(&selected, cancel, error);
    }
    Server server;
    if (!find_writable_host(source, cancel, &server, error))
        return nullptr;
    return open_pinned_connection(&server.source, cancel, error);
}

/* Replaces `*best` if `*candidate` is preferred: a writable server, else `previous`. */
static bool select_preferred_connection(Connection **best, Connection **candidate, const Server *previous,
                                        GError **error) {
    const Server *best_server = &(*best)->server, *server = &(*candidate)->server;
    bool is_same = server_is_same(best_server, server);
    if (!is_same && best_server->is_writable && server->is_writable)
        return fail_multiple_writable_servers(best_server, server, error);
    bool is_previous = previous && server_is_same(previous, server);
    if (is_same || server->is_writable || (is_previous && !best_server->is_writable)) {
        connection_close(*best);
        *best = g_steal_pointer(candidate);
    }
    return true;
}

static Connection *sample_address(const SourceConfig *source, const Server *previous,
                                  bool allows_single_sample, CancelToken *cancel, GError **error) {
    g_autoptr(Connection) best = connection_open(source, cancel, error);
    if (!best || source->address_count > 1)
        return g_steal_pointer(&best);
    if (allows_single_sample && server_is_same(previous, &best->server) &&
        previous->is_writable == best->server.is_writable)
        return g_steal_pointer(&best);
    for (unsigned i = 1; i < (previous ? MAX_SAMPLE_COUNT : INITIAL_SAMPLE_COUNT); i++) {
        g_autoptr(Connection) candidate = connection_open(source, cancel, error);
        if (!candidate || !select_preferred_connection(&best, &candidate, previous, error))
            return nullptr;
    }
    return g_steal_pointer(&best);
}

/* A member that has left its group keeps the group's name. If the query fails, the member is assumed to be
 * online. */
static bool is_online_in_group(Connection *connection) {
    g_autoptr(Result) members = result_query(connection,
                                             "SELECT 1 FROM performance_schema.replication_group_members "
                                             "WHERE MEMBER_ID = @@server_uuid AND MEMBER_STATE = 'ONLINE'",
                                             nullptr);
    return !members || members->row_count;
}

/* A stopped replica is reported as lagging instead, unless `was_writable`. MySQL reports no replication
 * status to an account without REPLICATION CLIENT. */
bool server_check_receives_changes(Connection *connection, bool was_writable, GError **error) {
    ReplicaStatus replica = {};
    if (!connection->server.is_read_only)
        return true;
    if (!replica_update_status(connection, &replica, error))
        return false;
    bool may_be_stopped =
        replica.state == REPLICA_STOPPED || (replica.state == REPLICA_UNKNOWN && !connection->is_mariadb);
    if (replica.state != REPLICA_NONE && !(was_writable && may_be_stopped))
        return true;
    g_autoptr(Result) cluster_settings =
        result_query(connection,
                     "SHOW GLOBAL VARIABLES WHERE Value NOT IN ('', 'OFF') AND "
                     "Variable_name IN ('innodb_read_only', 'wsrep_on', 'group_replication_group_name')",
                     error);
    if (!cluster_settings)
        return false;
    bool is_group_member = result_cell_equals(cluster_settings, 0, 0, "group_replication_group_name");
    if (is_group_member ? is_online_in_group(connection) : cluster_settings->row_count > 0)
        return true;
    return fail_with_code(
        error, ERROR_FAILED,
        "the database server %s is read-only and does not replicate%s, so it receives no changes; point "
        "source.host to the primary, or list every host there",
        connection->server.name,
        replica.state == REPLICA_UNKNOWN ? " (unverified: the account lacks REPLICATION CLIENT)" : "");
}

bool server_select(const SourceConfig *source, const Server *previous, bool allows_single_sample,
                   CancelToken *cancel, Server *server, GError **error) {
    g_assert(!source->pinned_server && (previous || !allows_single_sample));
    g_autoptr(Connection) connection = sample_address(source, previous, allows_single_sample, cancel, error);
    if (!connection)
        return false;
    bool was_writable = previous && previous->is_writable && server_is_same(previous, &connection->server);
    if (!server_check_receives_changes(connection, was_writable, error))
        return false;
    *server = connection->server;
    return true;
}
