/* One dataset's changes in the XA transactions that are prepared. Their rows are logged before they are
 * visible, so their roots are resolved again at the commit, which has no rows. */
#pragma once

#include "export/feed/trace/tuple_transfer.h"

typedef struct {
    ChangedTuples changes;
    const char *sweep_reason;
} XaChanges;

/* A zero-initialized XaTracker is empty. */
typedef struct {
    XaChanges *current;   /* of the transaction being read; null unless it is an XA transaction */
    GHashTable *prepared; /* XaChanges by XID */
} XaTracker;

/* Call at the start of every transaction. */
void xa_tracker_start_transaction(XaTracker *tracker, bool is_xa, const Trace *trace);

/* Replaces the tuples of the current transaction with a sweep request if they exceed the memory limit. */
void xa_tracker_limit_memory(XaTracker *tracker);

void xa_tracker_prepare(XaTracker *tracker, Bytes xid);
void xa_tracker_roll_back(XaTracker *tracker, Bytes xid);

/* Adds the transaction's tuples to `changes`, and their memory in bytes to `*tuple_size`. Sets
 * `*sweep_reason` if they are incomplete. Returns false if the transaction does not affect the dataset. */
bool xa_tracker_commit(XaTracker *tracker, Bytes xid, ChangedTuples *changes, const char **sweep_reason,
                       size_t *tuple_size);

/* Calls changed_tuples_set_trace for every transaction. */
void xa_tracker_set_trace(XaTracker *tracker, const Trace *trace);

void xa_tracker_clear(XaTracker *tracker);
