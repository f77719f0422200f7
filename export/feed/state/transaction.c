#include "export/feed/state/transaction.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/feed/state/state_guard.h"
#include "sched/fair_lock.h"

struct State {
    FairLock
        lock; /* held through a transaction; fair, so that a series of large ones delays a small one little */
    Database database;
    StateGuard guard;
    int64_t initial_change_count; /* SQLite's count of changed rows, when the transaction began */
    int64_t commit_count;         /* a lower bound for FACT_COMMITS */
    atomic_bool is_lost;
};

Database *state_get_database(State *state) {
    return &state->database;
}

bool state_is_lost(State *state) {
    return state->is_lost;
}

/* Quarantines the file unless it was already replaced. Requires the lock, and no open transaction. */
static void quarantine_state_file(State *state, const GError *cause) {
    if (state->is_lost)
        return;
    g_autoptr(GError) local_error = nullptr;
    state_guard_lock(&state->guard);
    if (database_has_moved(&state->database))
        log_warning("%s was replaced or removed, so the feed's state is opened again", state->database.path);
    else if (state_guard_quarantine(&state->guard, &local_error))
        log_warning("the feed's state is corrupt, so it is quarantined as %s" QUARANTINE_SUFFIX
                    ", and the feed rebuilds it: %s",
                    state->database.path, cause->message);
    else
        log_error("the feed's state is corrupt (%s), and %s", cause->message, error_get_message(local_error));
    state_guard_unlock(&state->guard);
    state->is_lost = true;
}

void state_record_corruption(State *state, const GError *cause) {
    fair_lock_acquire(&state->lock);
    quarantine_state_file(state, cause);
    fair_lock_release(&state->lock);
}

static void check_state_not_lost(State *state, Database *database) {
    if (!state->is_lost && !database_has_moved(&state->database))
        return;
    g_clear_error(&database->error);
    database_record_corruption(database,
                               "the file is corrupt or was removed; the feed rebuilds it; try again");
}

void state_connect(State *state, Database *connection) {
    fair_lock_acquire(&state->lock);
    state_guard_lock(&state->guard);
    *connection = (Database){.path = g_strdup(state->database.path)};
    check_state_not_lost(state, connection);
    if (!connection->error) {
        database_close(connection);
        database_open(connection, state->database.path);
        connection->expected_format = state->database.expected_format;
        database_get_format_version(connection); /* the first read opens the log */
    }
    state_guard_unlock(&state->guard);
    fair_lock_release(&state->lock);
}

static void check_commit_count(State *state) {
    int64_t stored_count = state_get_integer(state, GLOBAL_SCOPE, FACT_COMMITS);
    if (stored_count >= state->commit_count)
        return;
    g_autofree char *description = g_strdup_printf("its last transactions are missing: it has %" PRId64
                                                   " commits, expected at least %" PRId64,
                                                   stored_count, state->commit_count);
    database_record_corruption(&state->database, description);
}

static void enable_write_ahead_log(Database *database) {
    /* SQLite's busy timeout does not apply to the lock that this pragma acquires. */
    Retry retry = retry_create_for_lock(SECOND);
    while (!database->error && sqlite3_exec(database->handle, "PRAGMA journal_mode = WAL", nullptr, nullptr,
                                            nullptr) == SQLITE_BUSY) {
        g_autoptr(GError) lock_error = nullptr;
        error_set(&lock_error, ERROR_BUSY, "%s is locked", database->path);
        if (!retry_wait(&retry, &lock_error, nullptr, nullptr))
            break; /* the script below records the error */
    }
    database_execute_script(
        database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; "
                  "PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864");
}

static bool open_file(State *state, const Migrations *migrations, GError **error) {
    Database *database = &state->database;
    const char *path = state->guard.path;
    bool exists;
    if (!file_check_exists(path, &exists, error))
        return false;
    if (!exists && !state_guard_remove_stale_files(&state->guard, error))
        return false;
    int64_t commit_count = state_guard_get_commit_count(&state->guard);
    database_open(database, path);
    database->expected_format = migrations->latest_format;
    int64_t format = database_get_format_version(database);
    if (!database_check_format_supported(database, format, error))
        return false;
    if (format < 0 || format > migrations->latest_format || (format == 0 && commit_count && exists))
        database_record_corruption(database, "the file is empty, or its header is invalid");
    enable_write_ahead_log(database);
    g_auto(Transaction) transaction = transaction_begin_write(state);
    migrations_apply(migrations, database, format);
    if (format == 0) {
        state_set_integer(state, GLOBAL_SCOPE, FACT_COMMITS, commit_count);
        state_set_integer(state, GLOBAL_SCOPE, FACT_REBUILDING, state_guard_had_state(&state->guard));
    }
    state->commit_count = commit_count;
    check_commit_count(state);
    return transaction_commit(&transaction, error);
}

State *state_open(const char *path, GError **error) {
    return state_open_with_migrations(path, &state_migrations, error);
}

State *state_open_with_migrations(const char *path, const Migrations *migrations, GError **error) {
    for (bool is_retry = false;; is_retry = true) {
        g_autoptr(GError) local_error = nullptr;
        g_autoptr(State) state = g_new0(State, 1);
        fair_lock_init(&state->lock);
        if (!state_guard_open(&state->guard, path, error))
            return nullptr;
        state_guard_lock(&state->guard);
        bool is_open = open_file(state, migrations, &local_error);
        state_guard_unlock(&state->guard);
        if (is_open)
            return g_steal_pointer(&state);
        if (!state->is_lost || is_retry) {
            g_propagate_error(error, g_steal_pointer(&local_error));
            return nullptr;
        }
    }
}

void state_close(State *state) {
    state_guard_lock(&state->guard);
    database_close(&state->database);
    state_guard_close(&state->guard);
    fair_lock_clear(&state->lock);
    g_free(state);
}

static Transaction begin_transaction(State *state, const char *sql) {
    Database *database = &state->database;
    fair_lock_acquire(&state->lock);
    if (state->is_lost)
        check_state_not_lost(state, database);
    state->initial_change_count = database->handle ? sqlite3_total_changes64(database->handle) : 0;
    database_execute(database, database_prepare(database, sql, ""));
    return (Transaction){state};
}

Transaction transaction_begin_write(State *state) {
    return begin_transaction(state, "BEGIN IMMEDIATE");
}

Transaction transaction_begin_read(State *state) {
    return begin_transaction(state, "BEGIN");
}

/* Returns the new count, or 0 if the transaction wrote nothing. */
static int64_t increment_commit_count(State *state) {
    if (state->database.error ||
        sqlite3_total_changes64(state->database.handle) == state->initial_change_count)
        return 0;
    check_commit_count(state);
    int64_t commit_count = state_get_integer(state, GLOBAL_SCOPE, FACT_COMMITS) + 1;
    state_set_integer(state, GLOBAL_SCOPE, FACT_COMMITS, commit_count);
    return commit_count;
}

bool transaction_commit(Transaction *transaction, GError **error) {
    State *state = g_steal_pointer(&transaction->state);
    g_assert(state);
    Database *database = &state->database;
    int64_t commit_count = increment_commit_count(state);
    database_execute(database, database_prepare(database, "COMMIT", ""));
    if (database->error && database->handle)
        sqlite3_exec(database->handle, "ROLLBACK", nullptr, nullptr, nullptr);
    /* Checked after the commit, so that a commit to a quarantined file never reports success. */
    if (database->handle)
        check_state_not_lost(state, database);
    if (error_has_code(database->error, ERROR_CORRUPT))
        quarantine_state_file(state, database->error);
    bool is_committed = database_check(database, error);
    if (is_committed && commit_count) {
        state->commit_count = commit_count;
        state_guard_set_commit_count(&state->guard, commit_count);
    }
    fair_lock_release(&state->lock);
    return is_committed;
}

void transaction_roll_back(Transaction *transaction) {
    if (!transaction->state)
        return;
    Database *database = &transaction->state->database;
    if (!database->error)
        error_set(&database->error, ERROR_CANCELLED, "the transaction was not committed");
    /* With an error recorded, this rolls back and fails. It still quarantines a corrupt file. */
    (void)transaction_commit(transaction, nullptr);
}

Scope state_get_scope(State *state, const char *kind, const char *name) {
    Database *database = &state->database;
    database_execute(database,
                     database_prepare(database, "INSERT OR IGNORE INTO scopes (kind, name) VALUES (?, ?)",
                                      "tt", kind, name));
    return database_read_integer(
        database,
        database_prepare(database, "SELECT id FROM scopes WHERE kind = ? AND name = ?", "tt", kind, name));
}

static sqlite3_stmt *select_fact(Database *database, Scope scope, const char *fact) {
    return database_prepare(database, "SELECT value FROM facts WHERE scope = ? AND name = ?", "it", scope,
                            fact);
}

static const char set_fact_sql[] = "REPLACE INTO facts VALUES (?, ?, ?)";

int64_t state_get_integer(State *state, Scope scope, const char *fact) {
    return database_read_integer(&state->database, select_fact(&state->database, scope, fact));
}

void state_set_integer(State *state, Scope scope, const char *fact, int64_t value) {
    database_execute(&state->database,
                     database_prepare(&state->database, set_fact_sql, "iti", scope, fact, value));
}

void state_add_integer(State *state, Scope scope, const char *fact, int64_t increment) {
    if (increment)
        state_set_integer(state, scope, fact, state_get_integer(state, scope, fact) + increment);
}

int64_t state_advance_timestamp(State *state, Scope scope, const char *fact) {
    int64_t now = clock_get_realtime(), min_value = state_get_integer(state, scope, fact) + 1;
    state_set_integer(state, scope, fact, MAX(now, min_value));
    return MAX(now, min_value);
}

void state_get_bytes(State *state, Scope scope, const char *fact, Buffer *value) {
    sqlite3_stmt *rows = select_fact(&state->database, scope, fact);
    while (database_step(&state->database, rows))
        buffer_append(value, database_get_bytes(rows, 0));
}

void state_set_bytes(State *state, Scope scope, const char *fact, Bytes value) {
    database_execute(&state->database,
                     database_prepare(&state->database, set_fact_sql, "itb", scope, fact, value));
}

bool state_value_equals(State *state, Scope scope, const char *fact, const char *text) {
    g_auto(Buffer) value = {};
    state_get_bytes(state, scope, fact, &value);
    return bytes_equal(buffer_get_bytes(&value), bytes_from_string(text));
}
