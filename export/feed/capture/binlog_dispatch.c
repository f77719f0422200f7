#include "export/feed/capture/binlog_dispatch.h"

#include "export/feed/capture/schema_change.h"

/* All capture waits while DDL releases its locks. After this time, the altered datasets are swept. */
constexpr int64_t DDL_LOCK_TIMEOUT = SECOND;

/* An event, and what is derived from it once for all datasets. */
typedef struct {
    const Event *event;
    const char *sweep_reason;   /* for every dataset */
    TableReferences references; /* of a statement */
    int64_t lock_deadline;      /* of DDL; monotonic */
    size_t tuple_size;
} Dispatch;

/* A sweep that is requested now does not see the changes of an XA transaction. */
static void request_sweep_at_xa_commit(DatasetCapture *capture, const char *reason) {
    if (capture->xa.current)
        capture->xa.current->sweep_reason = reason;
}

static bool request_sweep(DatasetCapture *capture, const char *reason) {
    capture->open.sweep_reason = reason;
    request_sweep_at_xa_commit(capture, reason);
    return true;
}

static bool handle_unlogged_rows(DatasetCapture *capture, const char *reason) {
    reference_sets_clear(&capture->references);
    return request_sweep(capture, reason);
}

static void subscribe_watch(BinlogDispatcher *dispatcher, DatasetCapture *capture, const TableWatch *watch) {
    vector_append(&dispatcher->subscribers,
                  (RowSubscriber){watch, &capture->open.changes, &capture->open.sweep_reason});
    /* The open batch needs the rows too: the transaction may commit in one phase, or write to MyISAM. */
    XaChanges *xa = capture->xa.current;
    if (xa)
        vector_append(&dispatcher->subscribers, (RowSubscriber){watch, &xa->changes, &xa->sweep_reason});
}

static bool has_bound_layout(const TableMap *map, const TableWatch *watch) {
    return watch->has_denied_columns ? table_map_has_columns(map, watch->table)
                                     : table_map_matches(map, watch->table);
}

static bool dispatch_rows(BinlogDispatcher *dispatcher, const Event *event, DatasetCapture *capture) {
    const Trace *trace = capture->binding.trace;
    const LogPosition *position = binlog_get_position(dispatcher->reader->stream);
    bool affects_dataset = false;
    xa_tracker_limit_memory(&capture->xa);
    for (size_t i = 0; i < trace->watches.count && capture->state == DATASET_CAPTURE_ACTIVE; i++) {
        const TableWatch *watch = trace_get_watch(trace, i);
        if (!row_changes_match_watch(event, watch))
            continue;
        affects_dataset = true;
        LayoutMatch layout = layout_history_classify_event(&capture->layouts, watch, event->table, position);
        if (layout == LAYOUT_UNKNOWN) {
            capture->deferred_sweep_reason = "one of its tables was altered before its logged rows were read";
            request_sweep_at_xa_commit(capture, capture->deferred_sweep_reason);
            reference_sets_clear(&capture->references);
        } else if (layout == LAYOUT_PREFIX || has_bound_layout(event->table, watch)) {
            if (!reference_sets_claim_deletes(&capture->references, watch, position))
                subscribe_watch(dispatcher, capture, watch);
        } else {
            dataset_capture_invalidate(capture, "a logged row does not fit its table");
        }
    }
    size_t subscriber_count = dispatcher->subscribers.count;
    reference_sets_subscribe(&capture->references, event, &dispatcher->subscribers);
    return affects_dataset || dispatcher->subscribers.count > subscriber_count;
}

/* The watches include every table from which a change can cascade to the dataset. */
static bool may_write_watched_table(const TableReferences *references, const Trace *trace) {
    for (size_t i = 0; i < references->count; i++) {
        const TableReference *reference = &references->items[i];
        for (size_t j = 0; reference->may_be_written && j < trace->watches.count; j++)
            if (table_has_name(trace_get_watch(trace, j)->table, reference->table.database,
                               reference->table.name))
                return true;
    }
    return false;
}

/* Returns whether the event affects the dataset. */
static bool dispatch_to_dataset(BinlogDispatcher *dispatcher, Dispatch *dispatch, DatasetCapture *capture) {
    const Event *event = dispatch->event;
    switch (event->kind) {
    case EVENT_NO_CHANGE:
    case EVENT_TRANSACTION:
        xa_tracker_start_transaction(&capture->xa, event->starts_xa, capture->binding.trace);
        return false;
    case EVENT_XA_PREPARE:
        xa_tracker_prepare(&capture->xa, event->xid);
        return false;
    case EVENT_XA_ROLLBACK:
        xa_tracker_roll_back(&capture->xa, event->xid);
        return false;
    case EVENT_XA_COMMIT:
        return xa_tracker_commit(&capture->xa, event->xid, &capture->open.changes,
                                 &capture->open.sweep_reason, &dispatch->tuple_size);
    case EVENT_UNTRACED:
        return handle_unlogged_rows(capture, g_intern_string(event->description));
    case EVENT_STATEMENT:
        if (may_write_watched_table(&dispatch->references, capture->binding.trace))
            return handle_unlogged_rows(capture, "a change to one of its tables was logged as a statement");
        return dispatch->sweep_reason && handle_unlogged_rows(capture, dispatch->sweep_reason);
    case EVENT_DDL:
        return schema_change_apply(capture, event, dispatcher->reader, dispatch->lock_deadline);
    default:
        return dispatch_rows(dispatcher, event, capture);
    }
}

bool binlog_dispatch_event(BinlogDispatcher *dispatcher, const Event *event, bool *affects_dataset,
                           size_t *tuple_size, GError **error) {
    *affects_dataset = false;
    if (event->kind == EVENT_NO_CHANGE && !event->starts_xa)
        return true;
    Dispatch dispatch = {.event = event};
    if (event->kind == EVENT_DDL) {
        dispatch.lock_deadline = clock_get_monotonic() + DDL_LOCK_TIMEOUT;
        statement_filter_apply_ddl(&dispatcher->statement_filter, event);
    }
    if (event->kind == EVENT_STATEMENT)
        dispatch.sweep_reason =
            statement_filter_list_tables(&dispatcher->statement_filter, event, dispatcher->reader,
                                         &dispatcher->feed->config->feed.ignore_tables, &dispatch.references);
    dispatcher->subscribers.count = 0;
    for (size_t i = 0; i < dispatcher->feed->dataset_count; i++) {
        DatasetCapture *capture = &dispatcher->dataset_captures[i];
        if (capture->state == DATASET_CAPTURE_ACTIVE)
            *affects_dataset |= dispatch_to_dataset(dispatcher, &dispatch, capture);
    }
    vector_clear(&dispatch.references);
    *tuple_size += dispatch.tuple_size;
    if (!event->table || !*affects_dataset)
        return true;
    if (dispatcher->subscribers.count &&
        !row_changes_collect(event, dispatcher->subscribers.items, dispatcher->subscribers.count,
                             dispatcher->reader->connection, tuple_size, error))
        return false;
    for (size_t i = 0; i < dispatcher->feed->dataset_count; i++) {
        DatasetCapture *capture = &dispatcher->dataset_captures[i];
        const char *sweep_reason = reference_sets_finish_event(&capture->references);
        if (sweep_reason)
            request_sweep(capture, sweep_reason);
    }
    return true;
}

void binlog_dispatcher_clear(BinlogDispatcher *dispatcher) {
    statement_filter_clear(&dispatcher->statement_filter);
    vector_clear(&dispatcher->subscribers);
}
