#include "export/feed/state/batches.h"

#include "export/feed/state/digests.h"
#include "export/feed/state/failed_keys.h"
#include "export/feed/state/read_gtids.h"

struct PendingView {
    State *state;
};

bool state_read_pending(State *state, void (*read)(void *context, const PendingView *view), void *context,
                        GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    read(context, &(PendingView){state});
    return transaction_commit(&transaction, error);
}

void pending_view_visit_keys(const PendingView *view, Scope scope, Lane lane, Bytes after_key,
                             PendingVisitor visit, void *context) {
    pending_visit(view->state, scope, lane, after_key, visit, context);
}

void pending_view_visit_large_documents(const PendingView *view, Scope scope, LargeDocumentVisitor visit,
                                        void *context) {
    large_documents_visit(view->state, scope, visit, context);
}

int64_t pending_view_get_merge_count(const PendingView *view, Scope scope) {
    return pending_get_merge_count(view->state, scope);
}

int64_t pending_view_get_restart_count(const PendingView *view, Scope scope) {
    return pending_get_restart_count(view->state, scope);
}

bool state_reserve_version(State *state, Scope scope, int64_t *version, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    *version = state_advance_timestamp(state, scope, FACT_VERSION);
    return transaction_commit(&transaction, error);
}

bool state_read_is_published(State *state, Scope scope, Bytes key, bool *is_published, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *is_published = digests_contain(state, scope, key);
    return transaction_commit(&transaction, error);
}

static void update_large_document(State *state, const DeliveredBatch *batch, Bytes key,
                                  const KeyResult *result) {
    if (result->was_large) {
        g_autofree char *superseded_ref = large_documents_get_ref(state, batch->scope, key);
        if (superseded_ref)
            batch->on_ref_superseded(batch->context, superseded_ref);
        large_documents_remove(state, batch->scope, key);
    }
    if (result->ref || result->digest.size >= HEAVY_DOCUMENT_SIZE)
        large_documents_set(state, batch->scope,
                            &(LargeDocument){.key = key, .size = result->digest.size, .ref = result->ref});
}

static void store_result(State *state, const DeliveredBatch *batch, Bytes key, const KeyResult *result,
                         MessageStamp stamp) {
    if (result->status == KEY_SENT)
        digests_record_upsert(state, batch->scope, key, result->digest.hash, stamp);
    else if (result->status == KEY_DELETED)
        digests_record_delete(state, batch->scope, key, stamp);
    else
        digests_remove(state, batch->scope, key);
    update_large_document(state, batch, key, result);
}

bool state_store_messages(State *state, const DeliveredBatch *messages, const MessageStamp *stamps,
                          uint32_t first_index, uint32_t key_count, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    bool has_large_documents = large_documents_exist(state, messages->scope);
    for (uint32_t i = first_index; i < first_index + key_count; i++) {
        KeyResult result = messages->results[i];
        result.was_large = has_large_documents;
        store_result(state, messages, byte_set_get(messages->keys, i), &result, stamps[i]);
    }
    return transaction_commit(&transaction, error);
}

bool state_complete_batch(State *state, const DeliveredBatch *batch, GError **error) {
    Scope scope = batch->scope;
    BatchCompletion completion = {.scope = scope, .lane = batch->lane, .restart_count = batch->restart_count};
    g_auto(Transaction) transaction = transaction_begin_write(state);
    bool has_failed_keys = failed_keys_exist(state, scope);
    for (uint32_t i = 0; i < batch->keys->count; i++) {
        Bytes key = byte_set_get(batch->keys, i);
        const KeyResult *result = &batch->results[i];
        if (result->status == KEY_FAILED) {
            failed_keys_add(state, scope, key, batch->lane, result->reason);
            completion.failed_count++;
            continue;
        }
        completion.sent_count += result->status == KEY_SENT;
        completion.deleted_count += result->status == KEY_DELETED;
        completion.discarded_count += result->status == KEY_DISCARDED;
        if (!batch->is_forwarded)
            store_result(state, batch, key, result, batch->stamp);
        if (has_failed_keys)
            failed_keys_remove(state, scope, key);
    }
    read_gtids_add(state, scope, batch->read_gtid_set);
    pending_clear(state, &completion, batch->keys, batch->generations);
    return transaction_commit(&transaction, error);
}
