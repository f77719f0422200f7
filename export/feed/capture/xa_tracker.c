#include "export/feed/capture/xa_tracker.h"

constexpr size_t MAX_TRANSACTION_TUPLE_SIZE = 8 * MIB;

static void free_changes(void *pointer) {
    XaChanges *transaction = pointer;
    changed_tuples_clear(&transaction->changes);
    g_free(transaction);
}

void xa_tracker_start_transaction(XaTracker *tracker, bool is_xa, const Trace *trace) {
    g_clear_pointer(&tracker->current, free_changes);
    if (!is_xa)
        return;
    tracker->current = g_new0(XaChanges, 1);
    changed_tuples_init(&tracker->current->changes, trace);
}

void xa_tracker_limit_memory(XaTracker *tracker) {
    XaChanges *transaction = tracker->current;
    if (!transaction || changed_tuples_get_size(&transaction->changes) <= MAX_TRANSACTION_TUPLE_SIZE)
        return;
    const Trace *trace = transaction->changes.trace;
    changed_tuples_clear(&transaction->changes);
    changed_tuples_init(&transaction->changes, trace);
    transaction->sweep_reason = "a large XA transaction was committed";
}

void xa_tracker_prepare(XaTracker *tracker, Bytes xid) {
    if (!tracker->current) {
        xa_tracker_roll_back(tracker, xid);
        return;
    }
    if (!tracker->prepared)
        tracker->prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_changes);
    g_hash_table_insert(tracker->prepared, g_strndup(xid.data, xid.size), g_steal_pointer(&tracker->current));
}

void xa_tracker_roll_back(XaTracker *tracker, Bytes xid) {
    g_autofree char *key = g_strndup(xid.data, xid.size);
    if (tracker->prepared)
        g_hash_table_remove(tracker->prepared, key);
}

bool xa_tracker_commit(XaTracker *tracker, Bytes xid, ChangedTuples *changes, const char **sweep_reason,
                       size_t *tuple_size) {
    g_autofree char *key = g_strndup(xid.data, xid.size);
    XaChanges *transaction = tracker->prepared ? g_hash_table_lookup(tracker->prepared, key) : nullptr;
    if (!transaction) {
        *sweep_reason = "an XA commit of a transaction that was prepared before capture started";
        return true;
    }
    size_t size = changed_tuples_get_size(&transaction->changes);
    bool affects_dataset = size || transaction->sweep_reason;
    if (transaction->sweep_reason)
        *sweep_reason = transaction->sweep_reason;
    changed_tuples_merge(changes, &transaction->changes);
    *tuple_size += size;
    g_hash_table_remove(tracker->prepared, key);
    return affects_dataset;
}

static void set_transaction_trace(void *, void *value, void *trace) {
    XaChanges *transaction = value;
    if (!changed_tuples_set_trace(&transaction->changes, trace))
        transaction->sweep_reason = "its tables were altered during an XA transaction";
}

void xa_tracker_set_trace(XaTracker *tracker, const Trace *trace) {
    if (tracker->current)
        set_transaction_trace(nullptr, tracker->current, (void *)trace);
    if (tracker->prepared)
        g_hash_table_foreach(tracker->prepared, set_transaction_trace, (void *)trace);
}

void xa_tracker_clear(XaTracker *tracker) {
    g_clear_pointer(&tracker->current, free_changes);
    g_clear_pointer(&tracker->prepared, g_hash_table_unref);
}
