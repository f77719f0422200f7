/* The tables that were last found locked. Threads that serve every dataset check here before they read, so
 * they skip a blocked dataset instead of waiting. A locked table is probed again at a bounded rate, however
 * many tables are locked and however many datasets read them. Thread-safe. */
#pragma once

#include <pthread.h>

#include "db/connection.h"

typedef struct {
    const Config *config;
    pthread_mutex_t mutex;   /* guards the members below */
    GHashTable *probe_times; /* the quoted name of a locked table to the monotonic time of its next probe */
    int64_t next_probe_time; /* of any locked table */
} TableLocks;

void table_locks_init(TableLocks *locks, const Config *config);
void table_locks_clear(TableLocks *locks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TableLocks, table_locks_clear)

/* Fails with ERROR_UNAVAILABLE, and leaves `connection` usable, if one of `tables` (Table) is locked. A table
 * that is missing or denied counts as unlocked. */
[[nodiscard]] bool table_locks_check(TableLocks *locks, const GPtrArray *tables, Connection *connection,
                                     GError **error);

/* table_locks_check for the tables of `dataset` and its dictionaries, repeated until the monotonic time
 * `deadline` while one is locked. With a `deadline` of 0 it does not wait. */
[[nodiscard]] bool table_locks_check_dataset(TableLocks *locks, const DatasetConfig *dataset,
                                             Connection *connection, int64_t deadline, GError **error);

/* Makes the queries of `connection` wait at most one second for a lock that a check cannot foresee: one that
 * is acquired after it, or on a table that only an expression reads. */
[[nodiscard]] bool table_locks_limit_wait(Connection *connection, GError **error);

/* Returns the error for a table of `dataset` that was last found locked, or null. Sends no query. */
GError *table_locks_get_error(TableLocks *locks, const DatasetConfig *dataset);

/* Whether an operation on `connection` failed because of a lock, or for another transient reason that
 * concerns only its statement. */
static inline bool table_locks_is_lock_error(const GError *error, const Connection *connection) {
    return error_is_retryable(error) && connection_is_usable(connection);
}
