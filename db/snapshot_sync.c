#include "db/snapshot_sync.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "db/lock_targets.h"
#include "db/position.h"
#include "db/result.h"

constexpr int MAX_PROOF_ATTEMPTS = 20;
constexpr int MAX_LOCK_ATTEMPTS = 3;

/* Writers queue behind a pending table lock, so this bounds how long they are blocked. */
constexpr int64_t LOCK_TIMEOUT = 200 * MILLISECOND;
/* lock_wait_timeout has a resolution of one second, and applies if KILL QUERY fails. wait_timeout makes the
 * server release the lock if this process stalls while holding it. */
#define LOCK_SESSION_SQL "SET lock_wait_timeout = 1, wait_timeout = 3"

static bool prove_by_position(GPtrArray *connections, guint *consistent_count, GError **error) {
    guint connection_count = connections->len, best_index = 0;
    g_autofree LogPosition *positions = g_new(LogPosition, connection_count);
    if (!connection_execute_all(connections, BEGIN_SNAPSHOT, error))
        return false;
    for (guint i = 0; i < connection_count; i++)
        if (!position_get_snapshot(connections->pdata[i], &positions[i], error))
            return false;
    for (guint i = 0, max_match_count = 0; i < connection_count; i++) {
        guint match_count = 0;
        for (guint j = i; j < connection_count; j++)
            match_count += position_compare(&positions[i], &positions[j]) == 0;
        if (match_count > max_match_count) {
            max_match_count = match_count;
            best_index = i;
        }
    }
    *consistent_count = 0;
    for (guint i = best_index; i < connection_count; i++)
        if (position_compare(&positions[i], &positions[best_index]) == 0) {
            void *connection = connections->pdata[i];
            connections->pdata[i] = connections->pdata[*consistent_count];
            connections->pdata[(*consistent_count)++] = connection;
        }
    return true;
}

/* A transaction owns its GTID from before it is visible until it is in gtid_executed, so these
 * three reads, in this order, prove that no transaction became visible in between. */
static bool prove_by_gtid(GPtrArray *connections, guint *consistent_count, GError **error) {
    Connection *first_connection = connections->pdata[0];
    g_autoptr(Result) executed_before =
        result_query(first_connection, "SELECT @@global.gtid_executed", error);
    if (!executed_before || !connection_execute_all(connections, BEGIN_SNAPSHOT, error))
        return false;
    g_autoptr(Result) owned_gtids = result_query(first_connection, "SELECT @@global.gtid_owned", error);
    if (!owned_gtids)
        return false;
    g_autoptr(Result) executed_after = result_query(first_connection, "SELECT @@global.gtid_executed", error);
    if (!executed_after)
        return false;
    bool is_unchanged =
        !result_get_bytes(owned_gtids, 0, 0).size &&
        bytes_equal(result_get_bytes(executed_before, 0, 0), result_get_bytes(executed_after, 0, 0));
    *consistent_count = is_unchanged ? connections->len : 1;
    return true;
}

/* Starts a transaction on every connection, moves the largest group whose read views contain the same logged
 * transactions to the front of `connections`, and sets `*consistent_count` to its size. Repeats that until
 * the group has `required_count` connections, at most MAX_PROOF_ATTEMPTS times. */
static bool begin_with_proof(GPtrArray *connections, guint required_count, guint *consistent_count,
                             GError **error) {
    bool is_mariadb = connection_is_mariadb(connections->pdata[0]);
    *consistent_count = 0;
    for (int i = 0; i < MAX_PROOF_ATTEMPTS && *consistent_count < required_count; i++) {
        bool succeeded = is_mariadb ? prove_by_position(connections, consistent_count, error)
                                    : prove_by_gtid(connections, consistent_count, error);
        if (!succeeded)
            return false;
    }
    return true;
}

static bool lock_tables(Connection *lock_connection, Connection *kill_connection, const GPtrArray *targets,
                        GError **error) {
    g_auto(Buffer) sql = {};
    for (guint i = 0; i < targets->len; i++) {
        const LockTarget *target = targets->pdata[i];
        buffer_printf(&sql, "%s %s AS t%u READ", i ? "," : "LOCK TABLES", target->quoted_name, i);
    }
    if (!connection_execute(lock_connection, LOCK_SESSION_SQL, error) ||
        !connection_send(lock_connection, buffer_get_string(&sql), error))
        return false;
    if (!connection_wait_for_response(lock_connection, LOCK_TIMEOUT))
        (void)connection_kill_query(kill_connection, lock_connection, nullptr); /* see LOCK_SESSION_SQL */
    return connection_read_response(lock_connection, error);
}

/* Returns the connection that holds the lock. At the connection limit, removes that connection from
 * `connections`. */
static Connection *acquire_lock(const SourceConfig *source, GPtrArray *connections, const GPtrArray *tables,
                                const GPtrArray *expressions, CancelToken *cancel, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const GPtrArray *targets = lock_targets_list(arena, connections->pdata[0], tables, expressions, error);
    if (!targets)
        return nullptr;
    g_autoptr(Connection) lock_connection = connection_open(source, cancel, nullptr);
    if (!lock_connection)
        lock_connection = g_ptr_array_steal_index(connections, connections->len - 1);
    for (Retry retry = {.max_attempt_count = MAX_LOCK_ATTEMPTS, .first_delay = LOCK_TIMEOUT};;) {
        g_autoptr(GError) attempt_error = nullptr;
        if (lock_tables(lock_connection, connections->pdata[0], targets, &attempt_error))
            return g_steal_pointer(&lock_connection);
        if (!retry_wait(&retry, &attempt_error, cancel, error))
            return nullptr;
    }
}

/* Returns text that continues the message of `lock_error`. */
static const char *get_lock_hint(const GError *lock_error) {
    if (error_has_code(lock_error, ERROR_DENIED))
        return "; GRANT LOCK TABLES on these tables' database";
    if (error_has_code(lock_error, ERROR_UNSUPPORTED))
        return "";
    return error_is_retryable(lock_error) ? "; export while no long write transaction is open"
                                          : "; allow LOCK TABLES on the server";
}

/* `log_error` is why log positions cannot replace the lock, or null. */
static void warn_of_fewer_connections(const SourceConfig *source, guint used_count, guint opened_count,
                                      const GError *lock_error, const GError *log_error) {
    g_auto(Buffer) log_hint = {};
    if (!source->trust_binlog)
        buffer_printf(&log_hint, ", or set source.trust_binlog if every write is logged");
    if (log_error)
        buffer_printf(&log_hint, " (source.trust_binlog has no effect while %s)", log_error->message);
    log_warning(
        "reading on %u of %u connections, because they need a brief table lock to share a snapshot: %s%s%s",
        used_count, opened_count, lock_error->message, get_lock_hint(lock_error),
        buffer_get_string(&log_hint));
}

bool snapshot_synchronize(const SourceConfig *source, GPtrArray *connections, const GPtrArray *tables,
                          const GPtrArray *expressions, CancelToken *cancel, GError **error) {
    if (connections->len == 1)
        return connection_execute_all(connections, BEGIN_SNAPSHOT, error);
    g_autoptr(GError) log_error = nullptr;
    if (!position_check_identifies_snapshot(connections->pdata[0], &log_error) &&
        !error_has_code(log_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &log_error);
    /* Comparing positions does not detect writes under sql_log_bin = 0, or under a log filter that the
     * account cannot query. */
    bool uses_log = source->trust_binlog && !log_error;
    guint consistent_count = 1;
    if (uses_log && !begin_with_proof(connections, connections->len, &consistent_count, error))
        return false;
    if (consistent_count == connections->len)
        return true;

    g_autoptr(GError) lock_error = nullptr;
    g_autoptr(Connection) lock_connection =
        acquire_lock(source, connections, tables, expressions, cancel, &lock_error);
    /* The unlock also proves that the lock was held throughout. */
    if (lock_connection)
        return connection_execute_all(connections, BEGIN_SNAPSHOT, error) &&
               connection_execute(lock_connection, "UNLOCK TABLES", error);

    bool started = uses_log
                       ? begin_with_proof(connections, (connections->len + 1) / 2, &consistent_count, error)
                       : connection_execute(connections->pdata[0], BEGIN_SNAPSHOT, error);
    if (!started)
        return false;
    if (consistent_count < connections->len)
        warn_of_fewer_connections(source, consistent_count, connections->len, lock_error, log_error);
    g_ptr_array_set_size(connections, (gint)consistent_count);
    return true;
}
