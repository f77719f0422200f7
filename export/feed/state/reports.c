#include "export/feed/state/reports.h"

#include "export/feed/state/digests.h"
#include "export/feed/state/failed_keys.h"
#include "export/feed/state/sweep_requests.h"

bool state_read_counts(State *state, const Scope *scopes, size_t scope_count, FeedCounts *counts,
                       GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    for (size_t i = 0; i < scope_count; i++)
        counts[i] = pending_get_counts(state, scopes[i]);
    return transaction_commit(&transaction, error);
}

bool state_read_backlog(State *state, Scope scope, DatasetBacklog *backlog, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *backlog = (DatasetBacklog){.counts = pending_get_counts(state, scope),
                                .failed_key_count = failed_keys_count(state, scope),
                                .is_sweep_requested = sweep_request_is_pending(state, scope)};
    if (backlog->is_sweep_requested)
        backlog->sweep_request_time = state_get_integer(state, scope, FACT_SWEEP_PENDING_SINCE);
    if (backlog->counts.pending)
        backlog->oldest_pending_time = pending_get_oldest_time(state, scope);
    return transaction_commit(&transaction, error);
}

typedef struct {
    const FailedKeyQuery *query;
    size_t scope_index;
} FailedKeyCursor;

static void forward_failed_key(void *context, const FailedKey *failed_key) {
    const FailedKeyCursor *cursor = context;
    cursor->query->visit_key(cursor->query->context, cursor->scope_index, failed_key);
}

bool state_visit_failed_keys(State *state, const FailedKeyQuery *query, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    for (size_t i = 0; i < query->scope_count; i++) {
        if (query->visit_count)
            query->visit_count(query->context, i, failed_keys_count(state, query->scopes[i]));
        failed_keys_visit(state, query->scopes[i], query->max_key_count, forward_failed_key,
                          &(FailedKeyCursor){query, i});
    }
    return transaction_commit(&transaction, error);
}

bool state_find_failed_key(State *state, Scope scope, const ByteSet *keys, Bytes *key, char **reason,
                           GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *reason = nullptr;
    for (uint32_t i = 0; i < keys->count && !*reason; i++) {
        *key = byte_set_get(keys, i);
        *reason = failed_keys_get_reason(state, scope, *key);
    }
    return transaction_commit(&transaction, error);
}

bool state_visit_key_statuses(State *state, Scope scope, const ByteSet *keys, uint32_t first_index,
                              uint32_t key_count, KeyStatusVisitor visit, void *context, GError **error) {
    g_assert(first_index + key_count <= keys->count);
    g_auto(Transaction) transaction = transaction_begin_read(state);
    bool has_failed_keys = failed_keys_exist(state, scope);
    for (uint32_t i = first_index; i < first_index + key_count; i++) {
        Bytes key = byte_set_get(keys, i);
        g_autofree char *reason = has_failed_keys ? failed_keys_get_reason(state, scope, key) : nullptr;
        if (reason)
            visit(context, key, KEY_FAILED, reason);
        else
            visit(context, key, digests_contain(state, scope, key) ? KEY_SENT : KEY_DELETED, nullptr);
    }
    return transaction_commit(&transaction, error);
}

static void add_ref_checksum(void *checksums, const LargeDocument *document) {
    if (document->ref)
        g_hash_table_add(checksums, g_strdup(document->ref));
}

bool state_read_current_refs(State *state, const Scope *scopes, size_t scope_count, GHashTable *checksums,
                             bool *is_complete, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *is_complete = true;
    for (size_t i = 0; i < scope_count; i++) {
        if (!state_get_integer(state, scopes[i], FACT_STARTED) || sweep_request_is_pending(state, scopes[i]))
            *is_complete = false;
        large_documents_visit(state, scopes[i], add_ref_checksum, checksums);
    }
    return transaction_commit(&transaction, error);
}
