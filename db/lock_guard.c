#include "db/lock_guard.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/lock.h"
#include "db/client.h"
#include "db/sessions.h"
#include "sched/backoff.h"
#include "sched/thread.h"

/* A shorter transaction is never probed. */
constexpr int64_t MIN_GUARDED_DURATION = 100 * MILLISECOND;
constexpr int64_t PROBE_INTERVAL = 100 * MILLISECOND;
constexpr int64_t PROBE_TIMEOUT = 3 * SECOND;
constexpr char ACTIVITY[] = "watch for waiting schema changes";

typedef struct {
    Connection *connection;
    uint64_t session_id;
    int64_t start_time;
} GuardedSession;

struct LockGuard {
    SourceConfig source;
    TableUses uses;
    CancelToken *stop_signal;
    Connection *probe_connection;
    _Atomic(const char *) yield_reason;
    /* Keeps `stop_signal` from closing the probe connection before every KILL is sent. Lock order: this
     * mutex, then `registry.mutex`. */
    pthread_mutex_t kill_mutex;

    /* Guarded by `registry.mutex`. */
    VECTOR(GuardedSession) sessions;
    int64_t start_time;
    bool has_thread;
    pthread_t thread;
};

/* One timer for the process starts the guards' threads, so that a short transaction costs none. */
static struct {
    pthread_mutex_t mutex;
    GPtrArray *guards;
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Appends the IDs of the sessions that were added before `cutoff_time`. */
static void list_sessions(const LockGuard *guard, int64_t cutoff_time, SessionIds *ids) {
    SCOPED_LOCK(&registry.mutex);
    for (size_t i = 0; i < guard->sessions.count; i++) {
        const GuardedSession *session = &guard->sessions.items[i];
        if (session->start_time < cutoff_time && !session->connection->yield_reason)
            vector_append(ids, session->session_id);
    }
}

/* Closing the socket ends an idle session, and keeps its thread from sending another query. */
static void disconnect_sessions(LockGuard *guard, int64_t cutoff_time, const SessionIds *excluded_ids,
                                const char *reason, SessionIds *disconnected_ids) {
    SCOPED_LOCK(&registry.mutex);
    for (size_t i = 0; i < guard->sessions.count; i++) {
        const GuardedSession *session = &guard->sessions.items[i];
        if (session->start_time >= cutoff_time || session_ids_contain(excluded_ids, session->session_id))
            continue;
        guard->yield_reason = reason;
        session->connection->yield_reason = reason;
        shutdown(session->connection->socket, SHUT_RDWR);
        vector_append(disconnected_ids, session->session_id);
    }
}

static bool end_sessions(LockGuard *guard, int64_t cutoff_time, const SessionIds *excluded_ids,
                         const Table *blocked_table, GError **error) {
    g_autofree char *reason = g_strdup_printf(
        "released the locks on %s, because a schema change or LOCK TABLES was waiting for them",
        blocked_table->quoted_name);
    AUTO_VECTOR(uint64_t) ids = {};
    SCOPED_LOCK(&guard->kill_mutex);
    disconnect_sessions(guard, cutoff_time, excluded_ids, g_intern_string(reason), &ids);
    return !ids.count || sessions_kill(guard->probe_connection, &ids, error);
}

bool lock_guard_connect(LockGuard *guard, GError **error) {
    if (guard->probe_connection && !connection_is_usable(guard->probe_connection))
        g_clear_pointer(&guard->probe_connection, connection_close);
    if (!guard->probe_connection)
        guard->probe_connection = connection_open(&guard->source, guard->stop_signal, error);
    return guard->probe_connection != nullptr;
}

static bool yield_if_blocking(LockGuard *guard, const SessionIds *ids, int64_t cutoff_time, GError **error) {
    const Table *blocked_table, *other_blocked_table = nullptr;
    if (!lock_guard_connect(guard, error) ||
        !lock_probe_find_blocked_table(guard->probe_connection, &guard->uses, nullptr, &blocked_table, error))
        return false;
    if (!blocked_table)
        return true;
    /* A session that waits for the only blocked table does not hold it. With two, it may hold the other. */
    AUTO_VECTOR(uint64_t) waiting_ids = {};
    if (!sessions_find_waiting(guard->probe_connection, ids, &waiting_ids, error))
        return false;
    if (waiting_ids.count && !lock_probe_find_blocked_table(guard->probe_connection, &guard->uses,
                                                            blocked_table, &other_blocked_table, error))
        return false;
    if (other_blocked_table)
        waiting_ids.count = 0;
    return end_sessions(guard, cutoff_time, &waiting_ids, blocked_table, error);
}

static void *run_guard(void *argument) {
    LockGuard *guard = argument;
    Backoff backoff = {};
    do {
        int64_t cutoff_time = clock_get_monotonic() - MIN_GUARDED_DURATION;
        AUTO_VECTOR(uint64_t) ids = {};
        list_sessions(guard, cutoff_time, &ids);
        if (!ids.count)
            continue;
        g_autoptr(GError) probe_error = nullptr;
        if (yield_if_blocking(guard, &ids, cutoff_time, &probe_error))
            backoff_record_success(&backoff, ACTIVITY);
        else
            backoff_record_failure(&backoff, ACTIVITY, probe_error);
    } while (cancel_sleep(guard->stop_signal, PROBE_INTERVAL));
    return nullptr;
}

static void start_due_guards() {
    int64_t cutoff_time = clock_get_monotonic() - MIN_GUARDED_DURATION;
    SCOPED_LOCK(&registry.mutex);
    for (guint i = 0; i < registry.guards->len; i++) {
        LockGuard *guard = registry.guards->pdata[i];
        if (guard->has_thread || guard->start_time >= cutoff_time)
            continue;
        guard->thread = thread_start("lock-guard", run_guard, guard);
        guard->has_thread = true;
    }
}

static void *run_timer(void *) {
    while (cancel_sleep(nullptr, PROBE_INTERVAL))
        start_due_guards();
    return nullptr;
}

LockGuard *lock_guard_new(const SourceConfig *source, const TableUses *uses) {
    g_assert(source->pinned_server);
    LockGuard *guard = g_new(LockGuard, 1);
    *guard = (LockGuard){.source = *source,
                         .stop_signal = cancel_new(nullptr),
                         .kill_mutex = PTHREAD_MUTEX_INITIALIZER,
                         .start_time = clock_get_monotonic()};
    guard->source.timeout = MIN(source->timeout, PROBE_TIMEOUT);
    for (size_t i = 0; i < uses->count; i++)
        vector_append(&guard->uses, uses->items[i]);
    SCOPED_LOCK(&registry.mutex);
    if (!registry.guards) {
        registry.guards = g_ptr_array_new();
        pthread_detach(thread_start("lock-timer", run_timer, nullptr));
    }
    g_ptr_array_add(registry.guards, guard);
    return guard;
}

void lock_guard_free(LockGuard *guard) {
    {
        SCOPED_LOCK(&registry.mutex);
        g_ptr_array_remove_fast(registry.guards, guard);
        guard->sessions.count = 0;
    }
    {
        SCOPED_LOCK(&guard->kill_mutex);
        cancel_request(guard->stop_signal);
    }
    if (guard->has_thread)
        pthread_join(guard->thread, nullptr);
    g_clear_pointer(&guard->probe_connection, connection_close);
    cancel_free(guard->stop_signal);
    vector_clear(&guard->sessions);
    vector_clear(&guard->uses);
    g_free(guard);
}

void lock_guard_add_connection(LockGuard *guard, Connection *connection) {
    GuardedSession session = {connection, connection_get_session_id(connection), clock_get_monotonic()};
    SCOPED_LOCK(&registry.mutex);
    vector_append(&guard->sessions, session);
}

void lock_guard_remove_connection(LockGuard *guard, const Connection *connection) {
    SCOPED_LOCK(&registry.mutex);
    for (size_t i = 0; i < guard->sessions.count; i++)
        if (guard->sessions.items[i].connection == connection)
            guard->sessions.items[i] = guard->sessions.items[--guard->sessions.count];
}

const char *lock_guard_get_yield_reason(const LockGuard *guard) {
    return guard->yield_reason;
}
