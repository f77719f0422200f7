#include "export/feed/publish/lease.h"

#include "base/lock.h"
#include "base/sha256.h"
#include "db/grants.h"
#include "db/result.h"
#include "db/sql.h"
#include "sched/thread.h"

constexpr int64_t MANUAL_IDLE_TIMEOUT = 30 * SECOND;
constexpr int64_t MAX_RESPONSE_TIMEOUT = 10 * SECOND;
constexpr int64_t MIN_RESPONSE_TIMEOUT = 2 * SECOND; /* exceeds the wait of GET_LOCK */
constexpr int64_t MIN_RENEWALS_PER_TIMEOUT = 5;
constexpr size_t MAX_LOCK_NAME_LENGTH = 64;

struct Lease {
    CancelToken *stop_signal; /* set while `thread` runs */
    pthread_t thread;
    int64_t renewal_interval;
    _Atomic(GError *) loss_reason; /* set once */
    pthread_mutex_t mutex;         /* guards `connection` */
    Connection *connection;
    char *check_sql;
    bool is_read_only; /* the pinned server's role */
};

static const char *format_lock_name(Arena *arena, const Config *config, const DatasetConfig *dataset) {
    const char *name = arena_printf(arena, "rowfold:%s.%s",
                                    config->source.database ? config->source.database : "", dataset->topic);
    return sql_quote_string(
        arena, strlen(name) <= MAX_LOCK_NAME_LENGTH
                   ? name
                   : arena_printf(arena, "rowfold:%.48s", sha256_hash_bytes(bytes_from_string(name)).text));
}

static bool lock_topics(Lease *lease, const FeedContext *feed, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(Buffer) check_sql = {};
    sql_append(&check_sql, "SELECT " SERVER_ACCEPTS_WRITES_SQL ", TRUE");
    for (size_t i = 0; i < feed->dataset_count; i++) {
        const DatasetConfig *dataset = feed->datasets[i].config;
        const char *name = format_lock_name(arena, feed->config, dataset);
        /* The 1 s timeout lets the server detect the disconnect of a process that was just killed. */
        g_autoptr(Result) lock_result =
            result_query(lease->connection, arena_printf(arena, "SELECT GET_LOCK(%s, 1)", name), error);
        if (!lock_result)
            return false;
        if (!result_get_unsigned(lock_result, 0, 0))
            return fail_with_code(
                error, ERROR_BUSY,
                "another host is publishing the topic `%s`: it holds the lock %s on the database",
                dataset->topic, name);
        buffer_printf(&check_sql, " AND IS_USED_LOCK(%s) = CONNECTION_ID()", name);
    }
    lease->check_sql = g_strdup(buffer_get_string(&check_sql));
    return true;
}

static void *renew_lease(void *argument) {
    Lease *lease = argument;
    while (cancel_sleep(lease->stop_signal, lease->renewal_interval) && lease_check(lease, nullptr)) {
    }
    return nullptr;
}

Lease *lease_acquire(FeedContext *feed, CancelToken *cancel, GError **error) {
    const FeedConfig *config = &feed->config->feed;
    int64_t idle_timeout = config->failover == FAILOVER_AUTO ? config->failover_timeout : MANUAL_IDLE_TIMEOUT;
    Server server = source_pin_get_server(&feed->source_pin);
    SourceConfig source = server.source;
    /* A host that receives no response times out before the server releases its locks. */
    source.timeout = CLAMP(idle_timeout / 2, MIN_RESPONSE_TIMEOUT, MAX_RESPONSE_TIMEOUT);
    Lease *lease = g_new(Lease, 1);
    *lease = (Lease){.renewal_interval = MIN(SECOND, idle_timeout / MIN_RENEWALS_PER_TIMEOUT),
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .is_read_only = server.is_read_only,
                     .connection = connection_open(&source, cancel, error)};
    g_autofree char *timeout_sql = g_strdup_printf("SET wait_timeout = %d", (int)(idle_timeout / SECOND));
    if (!lease->connection || !connection_execute(lease->connection, timeout_sql, error) ||
        !grants_check_named_locks(lease->connection, error) || !lock_topics(lease, feed, error)) {
        lease_release(lease);
        return nullptr;
    }
    lease->stop_signal = cancel_new(nullptr);
    lease->thread = thread_start("lease", renew_lease, lease);
    return lease;
}

void lease_release(Lease *lease) {
    if (lease->stop_signal) {
        cancel_request(lease->stop_signal);
        pthread_join(lease->thread, nullptr);
        cancel_free(lease->stop_signal);
    }
    g_clear_pointer(&lease->connection, connection_close);
    if (lease->loss_reason)
        g_error_free(lease->loss_reason);
    g_free(lease->check_sql);
    g_free(lease);
}

/* Requires `lease->mutex`. */
static bool query_locks(Lease *lease, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    g_autoptr(Result) check_result = result_query(lease->connection, lease->check_sql, &query_error);
    bool holds_locks = check_result && result_get_unsigned(check_result, 0, 1);
    if (holds_locks && lease->is_read_only == !result_get_unsigned(check_result, 0, 0))
        return true;
    if (holds_locks)
        return fail_with_code(error, ERROR_UNAVAILABLE, "the database server became %s",
                              lease->is_read_only ? "writable" : "read-only");
    return fail_with_code(error, ERROR_UNAVAILABLE, "lost the publisher's lock on the database%s%s",
                          query_error ? ": " : "", query_error ? query_error->message : "");
}

bool lease_check(Lease *lease, GError **error) {
    SCOPED_LOCK(&lease->mutex);
    GError *loss_reason = nullptr;
    if (lease->connection && !query_locks(lease, &loss_reason)) {
        g_clear_pointer(&lease->connection, connection_close);
        lease->loss_reason = loss_reason;
    }
    return lease_check_last_renewal(lease, error);
}

bool lease_check_last_renewal(Lease *lease, GError **error) {
    const GError *loss_reason = lease->loss_reason;
    if (loss_reason)
        g_propagate_error(error, g_error_copy(loss_reason));
    return !loss_reason;
}

bool lease_update_replica_status(Lease *lease, ReplicaStatus *replica) {
    SCOPED_LOCK(&lease->mutex);
    return lease->connection && replica_update_status(lease->connection, replica, nullptr);
}
