#include "export/feed/state/failed_keys.h"

#include "base/clock.h"
#include "export/feed/state/database.h"

constexpr int64_t FIRST_RETRY_DELAY = 5 * SECOND;
constexpr int64_t MAX_RETRY_DELAY = 10 * MINUTE;

/* A retry time more than MAX_RETRY_DELAY ahead was set before the clock was stepped back. */
#define IS_DUE "scope = ?1 AND (retry_at <= ?2 OR retry_at - ?3 > ?2)"

void failed_keys_add(State *state, Scope scope, Bytes key, Lane lane, const char *reason) {
    Database *database = state_get_database(state);
    database_execute(
        database,
        database_prepare(database,
                         "INSERT INTO failed VALUES (?1, ?2, ?3, ?4, 1, ?5 + ?6) ON CONFLICT DO "
                         "UPDATE SET lane = ?3, reason = ?4, "
                         "attempts = attempts + 1, retry_at = ?5 + MIN(?6 << MIN(attempts, 16), ?7)",
                         "ikitiii", scope, key, (int64_t)lane, reason, clock_get_realtime(),
                         FIRST_RETRY_DELAY, MAX_RETRY_DELAY));
}

void failed_keys_remove(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    database_execute(database, database_prepare(database, "DELETE FROM failed WHERE scope = ? AND key = ?",
                                                "ik", scope, key));
}

bool failed_keys_exist(State *state, Scope scope) {
    return failed_keys_are_due(state, scope, INT64_MAX);
}

int64_t failed_keys_count(State *state, Scope scope) {
    Database *database = state_get_database(state);
    return database_read_integer(
        database, database_prepare(database, "SELECT COUNT(*) FROM failed WHERE scope = ?", "i", scope));
}

char *failed_keys_get_reason(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    return database_read_string(
        database, database_prepare(database, "SELECT reason FROM failed WHERE scope = ? AND key = ?", "ik",
                                   scope, key));
}

void failed_keys_visit(State *state, Scope scope, int64_t max_key_count,
                       void (*visit)(void *context, const FailedKey *failed_key), void *context) {
    Database *database = state_get_database(state);
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT key, lane, reason, attempts, retry_at FROM failed WHERE scope = ? LIMIT ?", "ii",
        scope, max_key_count);
    while (database_step(database, rows))
        visit(context, &(FailedKey){.key = database_get_key(rows, 0),
                                    .lane = (Lane)sqlite3_column_int(rows, 1),
                                    .reason = (const char *)sqlite3_column_text(rows, 2),
                                    .attempt_count = sqlite3_column_int64(rows, 3),
                                    .retry_at = sqlite3_column_int64(rows, 4)});
}

bool failed_keys_are_due(State *state, Scope scope, int64_t now) {
    Database *database = state_get_database(state);
    return database_read_integer(database,
                                 database_prepare(database, "SELECT 1 FROM failed WHERE " IS_DUE " LIMIT 1",
                                                  "iii", scope, now, MAX_RETRY_DELAY));
}

void failed_keys_retry(State *state, Scope scope, int64_t now) {
    Database *database = state_get_database(state);
    for (int64_t lane = 0; lane < LANE_COUNT; lane++) {
        g_auto(ByteSet) keys = {};
        sqlite3_stmt *rows = database_prepare(
            database, "UPDATE failed SET retry_at = ?5 + ?3 WHERE " IS_DUE " AND lane = ?4 RETURNING key",
            "iiiii", scope, now, MAX_RETRY_DELAY, lane, clock_get_realtime());
        while (database_step(database, rows))
            byte_set_add(&keys, database_get_key(rows, 0));
        if (keys.count)
            pending_mark(state, scope, (Lane)lane, &keys, 0, keys.count);
    }
}
