#include "export/feed/state/key_history.h"

#include "export/feed/state/database.h"
#include "export/feed/state/failed_keys.h"
#include "export/feed/state/sweep_requests.h"

constexpr int64_t DELETES_PER_TRANSACTION = 16'384;

static void read_last_message(Database *database, Scope scope, Bytes key, KeyHistory *history) {
    sqlite3_stmt *row = database_prepare(
        database,
        "SELECT version, cause, hash FROM digests WHERE scope = ?1 AND key = ?2 UNION ALL "
        "SELECT version, cause, NULL FROM deletes WHERE scope = ?1 AND key = ?2 ORDER BY 3 DESC",
        "ik", scope, key);
    if (database_step(database, row)) {
        history->last_message.version = sqlite3_column_int64(row, 0);
        history->last_message.cause = (Cause)sqlite3_column_int(row, 1);
        history->is_published = sqlite3_column_type(row, 2) != SQLITE_NULL;
        history->hash = (uint64_t)sqlite3_column_int64(row, 2);
    }
    sqlite3_reset(row);
}

bool state_read_key_history(State *state, Scope scope, Bytes key, KeyHistory *history, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *history = (KeyHistory){.is_bootstrapped = state_get_integer(state, scope, FACT_STARTED),
                            .is_sweep_requested = sweep_request_is_pending(state, scope),
                            .pending_since = pending_get_mark_time(state, scope, key),
                            .failure_reason = failed_keys_get_reason(state, scope, key)};
    read_last_message(state_get_database(state), scope, key, history);
    return transaction_commit(&transaction, error);
}

bool state_remove_old_deletes(State *state, int64_t cutoff_time, GError **error) {
    for (int64_t removed_count = DELETES_PER_TRANSACTION; removed_count == DELETES_PER_TRANSACTION;) {
        g_auto(Transaction) transaction = transaction_begin_write(state);
        Database *database = state_get_database(state);
        removed_count = database_execute(
            database, database_prepare(database,
                                       "DELETE FROM deletes WHERE (scope, key) IN "
                                       "(SELECT scope, key FROM deletes WHERE version < ? LIMIT ?)",
                                       "ii", cutoff_time, DELETES_PER_TRANSACTION));
        if (!transaction_commit(&transaction, error))
            return false;
    }
    return true;
}
