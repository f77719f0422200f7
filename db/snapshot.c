#include "db/snapshot.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/retry.h"
#include "db/connection_limit.h"
#include "db/gtid.h"
#include "db/load_limits.h"
#include "db/lock_guard.h"
#include "db/replica.h"
#include "db/schema.h"
#include "db/server_selection.h"
#include "db/snapshot_sync.h"

constexpr int MAX_READ_ATTEMPTS = 3;
#define LOCK_TIMEOUT_SQL "SET lock_wait_timeout = 5"

/* An independent read is retried for as long as the pool has existed, which is the work that a failure would
 * discard, and for at least MIN_RETRY_TIMEOUT. */
constexpr int64_t MIN_RETRY_TIMEOUT = 4 * SECOND;
constexpr int64_t FIRST_RETRY_DELAY = 20 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = SECOND;

constexpr int64_t KILL_TIMEOUT = SECOND;

struct Snapshot {
    SnapshotMode mode;
    SourceConfig source; /* pinned */
    CancelToken *cancel;
    LockGuard *guard;
    SnapshotPosition position;
    int64_t time, monotonic_time;

    /* Guards `load_limits`. A thread holds it while the limits are exceeded, which stops the other readers.
     * Lock order: this mutex, then `mutex`. */
    pthread_mutex_t load_mutex;
    LoadLimits load_limits;

    pthread_mutex_t mutex; /* guards the members below */
    pthread_cond_t connection_released;
    GPtrArray *idle_connections;
    unsigned acquired_count;
    SessionIds session_ids;   /* of every connection that was opened */
    SessionIds cancelled_ids; /* their queries may still be running */
    char *last_disconnect_message;
};

bool snapshot_begin(Connection *connection, GError **error) {
    return connection_execute(connection, BEGIN_SNAPSHOT, error);
}

bool snapshot_end(Connection *connection, GError **error) {
    return connection_execute(connection, "COMMIT", error);
}

static Connection *open_connection(Snapshot *snapshot, GError **error) {
    g_autoptr(Connection) connection = connection_open(&snapshot->source, snapshot->cancel, error);
    if (!connection)
        return nullptr;
    if (snapshot->mode == SNAPSHOT_INDEPENDENT && !connection_execute(connection, LOCK_TIMEOUT_SQL, error))
        return nullptr;
    SCOPED_LOCK(&snapshot->mutex);
    vector_append(&snapshot->session_ids, connection_get_session_id(connection));
    return g_steal_pointer(&connection);
}

static Connection *acquire_connection(Snapshot *snapshot, GError **error) {
    SCOPED_LOCK(&snapshot->mutex);
    while (!snapshot->idle_connections->len && snapshot->acquired_count)
        pthread_cond_wait(&snapshot->connection_released, &snapshot->mutex);
    if (!snapshot->idle_connections->len) {
        error_set(error, ERROR_UNAVAILABLE,
                  "lost every connection to the database, and the snapshot with them: %s",
                  snapshot->last_disconnect_message);
        return nullptr;
    }
    snapshot->acquired_count++;
    return g_ptr_array_steal_index(snapshot->idle_connections, snapshot->idle_connections->len - 1);
}

/* A shared snapshot closes a broken connection without replacing it, because its read view cannot be
 * recreated. Otherwise it is the last to be acquired, and is then replaced. */
static void release_connection(Snapshot *snapshot, Connection *connection, const GError *read_error) {
    SCOPED_LOCK(&snapshot->mutex);
    snapshot->acquired_count--;
    bool is_usable = connection_is_usable(connection);
    if (!is_usable && error_has_code(read_error, ERROR_CANCELLED))
        vector_append(&snapshot->cancelled_ids, connection_get_session_id(connection));
    if (is_usable || snapshot->mode == SNAPSHOT_INDEPENDENT) {
        g_ptr_array_insert(snapshot->idle_connections, is_usable ? -1 : 0, connection);
        pthread_cond_signal(&snapshot->connection_released);
        return;
    }
    lock_guard_remove_connection(snapshot->guard, connection);
    connection_close(connection);
    g_free(snapshot->last_disconnect_message);
    snapshot->last_disconnect_message = g_strdup(read_error ? read_error->message : "closed");
    pthread_cond_broadcast(&snapshot->connection_released);
}

static bool check_not_yielded(const Snapshot *snapshot, GError **error) {
    const char *yield_reason = lock_guard_get_yield_reason(snapshot->guard);
    return !yield_reason || fail_with_code(error, ERROR_SCHEMA_CHANGED, "%s", yield_reason);
}

static bool read_shared(Snapshot *snapshot, SnapshotReader read, void *context, GError **error) {
    for (Retry retry = {.max_attempt_count = MAX_READ_ATTEMPTS}; check_not_yielded(snapshot, error);) {
        g_autoptr(GError) read_error = nullptr;
        Connection *connection = acquire_connection(snapshot, &read_error);
        if (!connection)
            return check_not_yielded(snapshot, error) && fail_with_cause(error, &read_error);
        bool succeeded = read(context, connection, &read_error);
        /* A lost connection does not count as an attempt: the pool size limits those retries. */
        bool is_disconnect = !connection_is_usable(connection) && error_is_retryable(read_error);
        release_connection(snapshot, connection, read_error);
        if (succeeded)
            return true;
        if (!check_not_yielded(snapshot, error))
            return false;
        if (!is_disconnect && !retry_wait(&retry, &read_error, nullptr, error))
            return false;
        log_warning("%s; trying again", read_error->message);
    }
    return false;
}

static bool reconnect_if_broken(Snapshot *snapshot, Connection **connection, GError **error) {
    if (connection_is_usable(*connection))
        return true;
    Connection *new_connection = open_connection(snapshot, error);
    if (!new_connection)
        return false;
    connection_close(*connection);
    *connection = new_connection;
    return true;
}

static bool read_in_transaction(Snapshot *snapshot, Connection **connection, SnapshotReader read,
                                void *context, GError **error) {
    if (!reconnect_if_broken(snapshot, connection, error) || !snapshot_begin(*connection, error))
        return false;
    lock_guard_add_connection(snapshot->guard, *connection);
    bool succeeded = read(context, *connection, error);
    /* A failure leaves the rows valid. It has broken the connection, which the next read replaces. */
    if (connection_is_usable(*connection))
        (void)snapshot_end(*connection, nullptr);
    lock_guard_remove_connection(snapshot->guard, *connection);
    return succeeded;
}

static bool read_independent(Snapshot *snapshot, SnapshotReader read, void *context, GError **error) {
    Retry retry = {.timeout = MAX(clock_get_monotonic() - snapshot->monotonic_time, MIN_RETRY_TIMEOUT),
                   .first_delay = FIRST_RETRY_DELAY,
                   .max_delay = MAX_RETRY_DELAY};
    for (int schema_failure_count = 0;;) {
        Connection *connection = acquire_connection(snapshot, error);
        g_assert(connection);
        g_autoptr(GError) read_error = nullptr;
        bool succeeded = read_in_transaction(snapshot, &connection, read, context, &read_error);
        release_connection(snapshot, connection, read_error);
        if (succeeded)
            return true;
        /* A table that was rebuilt after the transaction began can be read in the next one. */
        if (error_has_code(read_error, ERROR_SCHEMA_CHANGED) && ++schema_failure_count < MAX_READ_ATTEMPTS)
            continue;
        if (!retry_wait(&retry, &read_error, snapshot->cancel, error))
            return false;
        if (retry.failure_count == 1)
            log_warning("%s; trying again", read_error->message);
    }
}

static bool read_with_retries(Snapshot *snapshot, SnapshotReader read, void *context, GError **error) {
    return snapshot->mode == SNAPSHOT_SHARED ? read_shared(snapshot, read, context, error)
                                             : read_independent(snapshot, read, context, error);
}

static void copy_session_ids(Snapshot *snapshot, SessionIds *ids) {
    SCOPED_LOCK(&snapshot->mutex);
    for (size_t i = 0; i < snapshot->session_ids.count; i++)
        vector_append(ids, snapshot->session_ids.items[i]);
}

static bool check_load_limits(void *context, Connection *connection, GError **error) {
    Snapshot *snapshot = context;
    AUTO_VECTOR(uint64_t) own_ids = {};
    copy_session_ids(snapshot, &own_ids);
    return load_limits_check(&snapshot->load_limits, connection, &own_ids, error);
}

static bool wait_for_load_limits(Snapshot *snapshot, GError **error) {
    if (!load_limits_are_configured(&snapshot->source))
        return true;
    SCOPED_LOCK(&snapshot->load_mutex);
    const LoadLimits *limits = &snapshot->load_limits;
    while (limits->is_exceeded || clock_get_monotonic() >= limits->next_check_time) {
        cancel_sleep(snapshot->cancel, limits->next_check_time - clock_get_monotonic());
        if (!cancel_check(snapshot->cancel, error) ||
            !read_with_retries(snapshot, check_load_limits, snapshot, error))
            return false;
    }
    return true;
}

bool snapshot_read(Snapshot *snapshot, SnapshotReader read, void *context, GError **error) {
    return wait_for_load_limits(snapshot, error) && read_with_retries(snapshot, read, context, error);
}

static bool query_log_completeness(Connection *connection, bool *is_complete, GError **error) {
    g_autoptr(GError) check_error = nullptr;
    *is_complete = position_check_log_complete(connection, &check_error);
    if (!*is_complete && !error_has_code(check_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &check_error);
    return true;
}

/* Acquires each table's metadata lock on every connection now. An ALTER that queued between two
 * connections' first reads would otherwise wait for one while the other waited for it. */
static bool acquire_metadata_locks(Snapshot *snapshot, const TableUses *uses, GError **error) {
    const GPtrArray *connections = snapshot->idle_connections;
    for (guint i = 0; i < connections->len; i++)
        lock_guard_add_connection(snapshot->guard, connections->pdata[i]);
    g_autofree char *sql = lock_probe_format_query(uses);
    g_autoptr(GError) local_error = nullptr;
    if (connection_execute_all(connections, LOCK_TIMEOUT_SQL, &local_error) &&
        connection_execute_all(connections, sql, &local_error))
        return true;
    if (error_has_code(local_error, ERROR_UNAVAILABLE))
        local_error->code = ERROR_SCHEMA_CHANGED;
    return fail_with_cause(error, &local_error);
}

/* A shared snapshot must not start without its probe connection. Keeps no connection after a failure. */
static bool open_required_connections(void *context, GError **error) {
    Snapshot *snapshot = context;
    g_autoptr(Connection) connection = open_connection(snapshot, error);
    if (!connection || (snapshot->mode == SNAPSHOT_SHARED && !lock_guard_connect(snapshot->guard, error)))
        return false;
    g_ptr_array_add(snapshot->idle_connections, g_steal_pointer(&connection));
    return true;
}

static bool open_further_connections(Snapshot *snapshot, unsigned requested_count, GError **error) {
    GPtrArray *connections = snapshot->idle_connections;
    while (connections->len < requested_count) {
        g_autoptr(GError) connect_error = nullptr;
        Connection *connection = open_connection(snapshot, &connect_error);
        if (connection) {
            g_ptr_array_add(connections, connection);
        } else if (error_has_code(connect_error, ERROR_UNAVAILABLE)) {
            /* The server is at its connection limit: release a quarter for other clients. */
            g_ptr_array_set_size(connections, (gint)MAX(connections->len * 3 / 4, 1));
            log_warning("reading on %u connections, not %u: %s", connections->len, requested_count,
                        connect_error->message);
            break;
        } else {
            return fail_with_cause(error, &connect_error);
        }
    }
    return true;
}

/* Only a warning, because stopping replication or writes during an export is common practice. */
static void warn_if_stale(Connection *connection) {
    ReplicaStatus replica = {};
    if (replica_update_status(connection, &replica, nullptr) && replica_get_staleness_reason(&replica))
        log_warning("the source %s, so what is read may be out of date",
                    replica_get_staleness_reason(&replica));
    g_autoptr(GError) demotion_error = nullptr;
    if (!server_check_receives_changes(connection, false, &demotion_error))
        log_warning("what is read may be out of date: %s", demotion_error->message);
}

/* Begins the transactions, and sets `position` to bounds that were read before and after that. */
static bool begin_transactions(const SourceConfig *source, GPtrArray *connections, const GPtrArray *tables,
                               const GPtrArray *expressions, CancelToken *cancel, SnapshotPosition *position,
                               GError **error) {
    Connection *connection = connections->pdata[0];
    bool log_is_complete;
    LogPosition log_position;
    g_auto(GtidCheckpoint) checkpoint = {};
    if (!query_log_completeness(connection, &log_is_complete, error) ||
        !gtid_checkpoint_read(&checkpoint, connection, error) ||
        !position_get_visible(connection, &log_position, error))
        return false;
    if (!snapshot_synchronize(source, connections, tables, expressions, cancel, error))
        return false;
    /* A feed that started from this position after logging was fixed would miss the unlogged changes. */
    if (!log_is_complete)
        return true;
    connection = connections->pdata[0];
    if (connection_is_mariadb(connection) && !position_get_snapshot(connection, &log_position, error))
        return false;
    position->log_position = log_position;
    if (!checkpoint.gtid_set || position_compare(&checkpoint.log_end, &log_position) > 0)
        return true;
    position->min_gtid_set = g_steal_pointer(&checkpoint.gtid_set);
    position->max_gtid_set = gtid_read_upper_bound(connection, error);
    return position->max_gtid_set != nullptr;
}

static bool start_shared_snapshot(Snapshot *snapshot, const SnapshotRequest *request, GError **error) {
    GPtrArray *connections = snapshot->idle_connections;
    warn_if_stale(connections->pdata[0]);
    if (!begin_transactions(&snapshot->source, connections, request->tables, request->expressions,
                            snapshot->cancel, &snapshot->position, error))
        return false;
    snapshot->time = clock_get_realtime();
    return acquire_metadata_locks(snapshot, request->uses, error);
}

Snapshot *snapshot_open(const SnapshotRequest *request, GError **error) {
    g_assert(request->connection_count > 0 && request->source->pinned_server);
    g_autoptr(Snapshot) snapshot = g_new(Snapshot, 1);
    *snapshot =
        (Snapshot){.mode = request->mode,
                   .source = *request->source,
                   .cancel = request->cancel,
                   .guard = lock_guard_new(request->source, request->uses),
                   .monotonic_time = clock_get_monotonic(),
                   .load_mutex = PTHREAD_MUTEX_INITIALIZER,
                   .load_limits = {.source = &snapshot->source, .progress = request->progress},
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .connection_released = PTHREAD_COND_INITIALIZER,
                   .idle_connections = g_ptr_array_new_with_free_func((GDestroyNotify)connection_close)};
    if (!connection_limit_retry(open_required_connections, snapshot, request->cancel, error) ||
        !wait_for_load_limits(snapshot, error) ||
        !open_further_connections(snapshot, request->connection_count, error))
        return nullptr;
    snapshot->position.server = connection_get_server(snapshot->idle_connections->pdata[0])->log_identity;
    if (request->mode == SNAPSHOT_SHARED && !start_shared_snapshot(snapshot, request, error))
        return nullptr;
    return g_steal_pointer(&snapshot);
}

/* Best effort: otherwise each query keeps its locks until it has a row to send. */
static void kill_cancelled_queries(const Snapshot *snapshot) {
    SourceConfig source = snapshot->source;
    source.timeout = KILL_TIMEOUT;
    g_autoptr(Connection) connection = connection_open(&source, nullptr, nullptr);
    if (connection)
        (void)sessions_kill(connection, &snapshot->cancelled_ids, nullptr);
}

void snapshot_free(Snapshot *snapshot) {
    lock_guard_free(snapshot->guard);
    g_ptr_array_unref(snapshot->idle_connections);
    if (snapshot->cancelled_ids.count)
        kill_cancelled_queries(snapshot);
    snapshot->load_limits.progress->wait_reason = WAIT_NONE;
    vector_clear(&snapshot->session_ids);
    vector_clear(&snapshot->cancelled_ids);
    g_free(snapshot->last_disconnect_message);
    g_free(snapshot->position.min_gtid_set);
    g_free(snapshot->position.max_gtid_set);
    pthread_cond_destroy(&snapshot->connection_released);
    pthread_mutex_destroy(&snapshot->mutex);
    pthread_mutex_destroy(&snapshot->load_mutex);
    g_free(snapshot);
}

const SnapshotPosition *snapshot_get_position(const Snapshot *snapshot) {
    return &snapshot->position;
}

int64_t snapshot_get_time(const Snapshot *snapshot) {
    return snapshot->time;
}
