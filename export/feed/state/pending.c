#include "export/feed/state/pending.h"

#include <inttypes.h>

#include "export/feed/state/database.h"

/* A key's `generation` is its latest mark, and `since` its earliest that is undelivered. */

static bool update_generation(Database *database, Scope scope, Lane lane, Bytes key, int64_t generation) {
    return database_execute(
        database, database_prepare(
                      database, "UPDATE pending SET generation = ? WHERE scope = ? AND lane = ? AND key = ?",
                      "iiik", generation, scope, (int64_t)lane, key));
}

int64_t pending_mark(State *state, Scope scope, Lane lane, const ByteSet *keys, uint32_t first_index,
                     uint32_t key_count) {
    Database *database = state_get_database(state);
    int64_t generation = state_advance_timestamp(state, GLOBAL_SCOPE, FACT_GENERATION);
    int64_t added_count = 0;
    for (uint32_t i = first_index; i < first_index + key_count; i++) {
        Bytes key = byte_set_get(keys, i);
        /* A sweep often finds a change that is already pending. */
        if (lane == LANE_SWEEP && update_generation(database, scope, LANE_CHANGE, key, generation))
            continue;
        if (database_execute(database,
                             database_prepare(database,
                                              "INSERT OR IGNORE INTO pending VALUES (?1, ?2, ?3, ?4, ?4)",
                                              "iiki", scope, (int64_t)lane, key, generation)))
            added_count++;
        else
            update_generation(database, scope, lane, key, generation);
    }
    state_add_integer(state, scope, "marked", key_count);
    state_add_integer(state, scope, "merged", key_count - added_count);
    state_add_integer(state, scope, "pending", added_count);
    return generation;
}

void pending_visit(State *state, Scope scope, Lane lane, Bytes after_key, PendingVisitor visit,
                   void *context) {
    Database *database = state_get_database(state);
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT key, generation FROM pending WHERE scope = ? AND lane = ? AND key > ? ORDER BY key",
        "iik", scope, (int64_t)lane, after_key);
    while (database_step(database, rows) &&
           visit(context, database_get_key(rows, 0), sqlite3_column_int64(rows, 1))) {
    }
    sqlite3_reset(rows);
}

void pending_restart(State *state, Scope scope) {
    state_add_integer(state, scope, FACT_RESTART_COUNT, 1);
}

int64_t pending_get_restart_count(State *state, Scope scope) {
    return state_get_integer(state, scope, FACT_RESTART_COUNT);
}

bool pending_is_restarting(State *state, Scope scope) {
    return state_get_integer(state, scope, "pending") &&
           state_get_integer(state, scope, FACT_COMPLETED_RESTART_COUNT) <
               pending_get_restart_count(state, scope);
}

void pending_clear(State *state, const BatchCompletion *completion, const ByteSet *keys,
                   const int64_t *generations) {
    Database *database = state_get_database(state);
    Scope scope = completion->scope;
    bool is_restarted = pending_get_restart_count(state, scope) != completion->restart_count;
    int64_t removed_count = 0, remarked_count = 0;
    for (uint32_t i = 0; i < keys->count; i++) {
        Bytes key = byte_set_get(keys, i);
        if (!is_restarted &&
            database_execute(
                database,
                database_prepare(
                    database,
                    "DELETE FROM pending WHERE scope = ? AND lane = ? AND key = ? AND generation = ?", "iiki",
                    scope, (int64_t)completion->lane, key, generations[i])))
            removed_count++;
        else
            remarked_count += database_execute(
                database, database_prepare(database,
                                           "UPDATE pending SET since = ?4 + 1 WHERE scope = ?1 AND lane = ?2 "
                                           "AND key = ?3 AND generation > ?4",
                                           "iiki", scope, (int64_t)completion->lane, key, generations[i]));
    }
    /* A key that the index cannot find would be published forever. */
    if (!is_restarted && removed_count + remarked_count < keys->count) {
        g_autofree char *description = g_strdup_printf(
            "table `pending` is inconsistent: %" PRId64 " of %u keys not found (scope %" PRId64 ", lane %d)",
            keys->count - removed_count - remarked_count, keys->count, scope, (int)completion->lane);
        database_record_corruption(database, description);
    }
    if (!is_restarted)
        state_set_integer(state, scope, FACT_COMPLETED_RESTART_COUNT, completion->restart_count);
    /* A mark of an in-flight key was counted as merged, but remains pending. A restart counts as a mark. */
    state_add_integer(state, scope, "merged", completion->discarded_count - remarked_count);
    state_add_integer(state, scope, "marked", keys->count - removed_count - remarked_count);
    state_add_integer(state, scope, "pending", -removed_count);
    state_add_integer(state, scope, "sent", completion->sent_count);
    state_add_integer(state, scope, "deleted", completion->deleted_count);
    state_add_integer(state, scope, "failed", completion->failed_count);
}

bool pending_has_marks_up_to(State *state, Scope scope, Lane lane, int64_t generation) {
    Database *database = state_get_database(state);
    return database_read_integer(
        database, database_prepare(
                      database, "SELECT 1 FROM pending WHERE scope = ? AND lane = ? AND since <= ? LIMIT 1",
                      "iii", scope, (int64_t)lane, generation));
}

int64_t pending_get_mark_time(State *state, Scope scope, Bytes key) {
    static_assert(LANE_COUNT == 4, "the query lists the lanes, so that it uses the primary key");
    Database *database = state_get_database(state);
    return database_read_integer(
        database,
        database_prepare(
            database, "SELECT MIN(since) FROM pending WHERE scope = ? AND lane IN (0, 1, 2, 3) AND key = ?",
            "ik", scope, key));
}

int64_t pending_get_oldest_time(State *state, Scope scope) {
    Database *database = state_get_database(state);
    int64_t oldest_time = 0;
    for (int64_t lane = 0; lane < LANE_COUNT; lane++) {
        int64_t mark_time = database_read_integer(
            database,
            database_prepare(database,
                             "SELECT MIN(since) FROM (SELECT * FROM (SELECT since FROM pending WHERE "
                             "scope = ?1 AND lane = ?2 ORDER BY key LIMIT 500) "
                             "UNION ALL SELECT * FROM (SELECT since FROM pending WHERE scope = ?1 "
                             "AND lane = ?2 ORDER BY key DESC LIMIT 500))",
                             "ii", scope, lane));
        if (mark_time && (!oldest_time || mark_time < oldest_time))
            oldest_time = mark_time;
    }
    return oldest_time;
}

int64_t pending_get_merge_count(State *state, Scope scope) {
    return state_get_integer(state, scope, "merged");
}

FeedCounts pending_get_counts(State *state, Scope scope) {
    return (FeedCounts){.marked = state_get_integer(state, scope, "marked"),
                        .merged = pending_get_merge_count(state, scope),
                        .sent = state_get_integer(state, scope, "sent"),
                        .deleted = state_get_integer(state, scope, "deleted"),
                        .failed = state_get_integer(state, scope, "failed"),
                        .pending = state_get_integer(state, scope, "pending")};
}
