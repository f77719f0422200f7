#include "export/feed/state/digest_diff.h"

#include "base/lock.h"
#include "export/feed/state/transaction.h"

struct DigestDiff {
    pthread_mutex_t mutex;
    Database database;
    State *state; /* null for digest_diff_new_without_state */
    Scope scope;
};

static DigestDiff *open_diff(State *state, Scope scope) {
    DigestDiff *diff = g_new(DigestDiff, 1);
    *diff = (DigestDiff){.mutex = PTHREAD_MUTEX_INITIALIZER, .state = state, .scope = scope};
    if (state)
        state_connect(state, &diff->database);
    else
        database_open(&diff->database, ":memory:"); /* temporary tables still use a file */
    database_execute_script(
        &diff->database,
        "PRAGMA temp_store = FILE; PRAGMA temp.journal_mode = OFF; PRAGMA temp.cache_size = -32768;"
        "CREATE TEMP TABLE observed (key BLOB PRIMARY KEY, hash INT) WITHOUT ROWID; BEGIN");
    return diff;
}

DigestDiff *digest_diff_new(State *state, Scope scope) {
    return open_diff(state, scope);
}

DigestDiff *digest_diff_new_without_state(void) {
    DigestDiff *diff = open_diff(nullptr, GLOBAL_SCOPE);
    database_execute_script(
        &diff->database,
        "CREATE TEMP TABLE digests (scope INT, key BLOB, hash INT, PRIMARY KEY (scope, key)) WITHOUT ROWID");
    return diff;
}

void digest_diff_add_expected(DigestDiff *diff, Bytes key, uint64_t hash) {
    Database *database = &diff->database;
    database_execute(database, database_prepare(database, "REPLACE INTO temp.digests VALUES (?, ?, ?)", "iki",
                                                diff->scope, key, (int64_t)hash));
}

bool digest_diff_is_expected(DigestDiff *diff, Bytes key) {
    Database *database = &diff->database;
    return database_read_integer(
        database, database_prepare(database, "SELECT 1 FROM digests WHERE scope = ? AND key = ?", "ik",
                                   diff->scope, key));
}

void digest_diff_free(DigestDiff *diff) {
    database_close(&diff->database);
    g_free(diff);
}

void digest_diff_add_observed(DigestDiff *diff, Bytes key, uint64_t hash) {
    SCOPED_LOCK(&diff->mutex);
    Database *database = &diff->database;
    database_execute(database, database_prepare(database, "REPLACE INTO observed VALUES (?, ?)", "ki", key,
                                                (int64_t)hash));
}

/* Matches SQLite's order of blobs. */
static int compare_keys(sqlite3_stmt *first, sqlite3_stmt *second) {
    Bytes first_key = database_get_bytes(first, 0), second_key = database_get_bytes(second, 0);
    int order = memcmp(first_key.data, second_key.data, MIN(first_key.size, second_key.size));
    return order ? order : (first_key.size > second_key.size) - (first_key.size < second_key.size);
}

bool digest_diff_finish(DigestDiff *diff, DifferenceVisitor visit, void *context, GError **error) {
    Database *database = &diff->database;
    /* Ends the transaction, so that the queries read the current digests instead of an old snapshot. */
    database_execute_script(database, "COMMIT");
    sqlite3_stmt *observed_rows =
        database_prepare(database, "SELECT key, hash FROM observed ORDER BY key", "");
    sqlite3_stmt *stored_rows = database_prepare(
        database, "SELECT key, hash FROM digests WHERE scope = ? ORDER BY key", "i", diff->scope);
    bool has_observed = database_step(database, observed_rows),
         has_stored = database_step(database, stored_rows);
    while ((has_observed || has_stored) && !database->error) {
        int order = !has_stored ? -1 : !has_observed ? 1 : compare_keys(observed_rows, stored_rows);
        uint64_t hash = order <= 0 ? (uint64_t)sqlite3_column_int64(observed_rows, 1) : 0;
        bool is_equal = order == 0 && hash == (uint64_t)sqlite3_column_int64(stored_rows, 1);
        if (!is_equal && !visit(context, database_get_key(order <= 0 ? observed_rows : stored_rows, 0),
                                order <= 0 ? &hash : nullptr, error))
            return false;
        if (order <= 0)
            has_observed = database_step(database, observed_rows);
        if (order >= 0)
            has_stored = database_step(database, stored_rows);
    }
    if (diff->state && error_has_code(database->error, ERROR_CORRUPT))
        state_record_corruption(diff->state, database->error);
    return database_check(database, error);
}
