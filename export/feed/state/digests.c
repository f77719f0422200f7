#include "export/feed/state/digests.h"

#include "export/feed/state/database.h"

void digests_set(State *state, Scope scope, Bytes key, uint64_t hash) {
    Database *database = state_get_database(state);
    database_execute(database,
                     database_prepare(database, "REPLACE INTO digests (scope, key, hash) VALUES (?, ?, ?)",
                                      "iki", scope, key, (int64_t)hash));
}

void digests_record_upsert(State *state, Scope scope, Bytes key, uint64_t hash, MessageStamp stamp) {
    Database *database = state_get_database(state);
    database_execute(database,
                     database_prepare(database, "REPLACE INTO digests VALUES (?, ?, ?, ?, ?)", "ikiii", scope,
                                      key, (int64_t)hash, stamp.version, (int64_t)stamp.cause));
}

void digests_record_delete(State *state, Scope scope, Bytes key, MessageStamp stamp) {
    Database *database = state_get_database(state);
    digests_remove(state, scope, key);
    database_execute(database, database_prepare(database, "REPLACE INTO deletes VALUES (?, ?, ?, ?)", "ikii",
                                                scope, key, stamp.version, (int64_t)stamp.cause));
}

void digests_remove(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    database_execute(database, database_prepare(database, "DELETE FROM digests WHERE scope = ? AND key = ?",
                                                "ik", scope, key));
}

bool digests_contain(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    return database_read_integer(
        database,
        database_prepare(database, "SELECT 1 FROM digests WHERE scope = ? AND key = ?", "ik", scope, key));
}

void digests_remove_all(State *state, Scope scope) {
    Database *database = state_get_database(state);
    database_execute(database, database_prepare(database, "DELETE FROM digests WHERE scope = ?", "i", scope));
    database_execute(database, database_prepare(database, "DELETE FROM deletes WHERE scope = ?", "i", scope));
    database_execute(database, database_prepare(database, "DELETE FROM large WHERE scope = ?", "i", scope));
}

void large_documents_set(State *state, Scope scope, const LargeDocument *document) {
    Database *database = state_get_database(state);
    database_execute(database,
                     database_prepare(database, "REPLACE INTO large VALUES (?, ?, ?, ?)", "ikit", scope,
                                      document->key, (int64_t)document->size, document->ref));
}

bool large_documents_exist(State *state, Scope scope) {
    Database *database = state_get_database(state);
    return database_read_integer(
        database, database_prepare(database, "SELECT 1 FROM large WHERE scope = ? LIMIT 1", "i", scope));
}

void large_documents_remove(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    database_execute(database, database_prepare(database, "DELETE FROM large WHERE scope = ? AND key = ?",
                                                "ik", scope, key));
}

char *large_documents_get_ref(State *state, Scope scope, Bytes key) {
    Database *database = state_get_database(state);
    return database_read_string(
        database,
        database_prepare(database, "SELECT ref FROM large WHERE scope = ? AND key = ?", "ik", scope, key));
}

void large_documents_visit(State *state, Scope scope, LargeDocumentVisitor visit, void *context) {
    Database *database = state_get_database(state);
    sqlite3_stmt *rows =
        database_prepare(database, "SELECT key, size, ref FROM large WHERE scope = ?", "i", scope);
    while (database_step(database, rows))
        visit(context, &(LargeDocument){.key = database_get_key(rows, 0),
                                        .size = (uint32_t)sqlite3_column_int64(rows, 1),
                                        .ref = (const char *)sqlite3_column_text(rows, 2)});
}
