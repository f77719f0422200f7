#include "export/feed/capture/dataset_capture.h"

#include "base/jansson_util.h"
#include "export/feed/state/positions.h"
#include "export/run/source_position.h"

/* Above this count, a sweep replaces the tuples that a lock has deferred. */
constexpr size_t MAX_DEFERRED_TUPLE_COUNT = 250'000;

bool capture_get_log_end(Connection *connection, LogPosition *position, GError **error) {
    bool ok = connection_is_mariadb(connection) ? position_get_snapshot(connection, position, error)
                                                : position_get_log_end(connection, position, error);
    if (!ok)
        return false;
    if (!position->file[0])
        return fail_with_code(
            error, ERROR_FAILED,
            "cannot get the binary log position: the server reports no log file; check log_bin");
    return true;
}

void dataset_capture_clear(DatasetCapture *capture) {
    changed_tuples_clear(&capture->open.changes);
    changed_tuples_clear(&capture->sealed.changes);
    capture->open = capture->sealed = (ChangeBatch){};
    capture->trace_backoff = (Backoff){};
    xa_tracker_clear(&capture->xa);
    reference_sets_clear(&capture->references);
    layout_history_clear(&capture->layouts);
    binding_clear(&capture->binding);
    g_clear_pointer(&capture->stored_gtid_set, g_free);
}

/* Reads the end of the log before binding, so that DDL which the binding missed arrives as an event. */
static bool bind_dataset(DatasetCapture *capture, Connection *connection, GError **error) {
    dataset_capture_clear(capture);
    capture->resume_point = (ResumePoint){};
    if (!capture_get_log_end(connection, &capture->resume_point.position, error) ||
        !binding_refresh_traced(&capture->binding, capture->feed, capture->dataset, connection, error) ||
        !capture_get_log_end(connection, &capture->bind_position, error))
        return false;
    changed_tuples_init(&capture->open.changes, capture->binding.trace);
    changed_tuples_init(&capture->sealed.changes, capture->binding.trace);
    capture->feed->datasets[capture->dataset->index].untraceable_reason =
        g_intern_string(capture->binding.trace->untraceable_reason);
    capture->state = DATASET_CAPTURE_WAITING;
    return true;
}

/* Reports the result of an attempt in the log and the status. `attempt_error` is null for a success. */
static void record_attempt(DatasetCapture *capture, Backoff *backoff, const GError *attempt_error) {
    g_autofree char *activity = g_strdup_printf("follow `%s`", capture->dataset->config->name);
    if (attempt_error)
        backoff_record_failure(backoff, activity, attempt_error);
    else
        backoff_record_success(backoff, activity);
    feed_set_capture_error(capture->feed, capture->dataset, attempt_error);
}

static bool try_bind_dataset(DatasetCapture *capture, Connection *connection, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (!bind_dataset(capture, connection, &local_error) && !connection_is_usable(connection))
        return fail_with_cause(error, &local_error);
    record_attempt(capture, &capture->rebind_backoff, local_error);
    capture->is_locked = error_is_retryable(local_error);
    if (!local_error)
        return true;
    capture->state = DATASET_CAPTURE_STALE;
    if (!capture->deferred_sweep_reason)
        capture->deferred_sweep_reason =
            capture->is_locked ? "its tables were locked at the start" : "its tables were altered";
    return true;
}

/* Returns whether the log after `start` has DDL that accounts for a changed layout. */
static bool find_layout_changes(DatasetCapture *capture, LogReader *reader, const ResumePoint *start) {
    if (!lookahead_update(&reader->lookahead, reader->connection, start, reader->cancel, nullptr))
        return false;
    layout_history_build(&capture->layouts, capture->binding.trace, &reader->lookahead);
    return capture->layouts.changes.count > 0;
}

bool dataset_capture_start(DatasetCapture *capture, LogReader *reader, const char *server_identity,
                           GError **error) {
    if (!try_bind_dataset(capture, reader->connection, error))
        return false;
    if (capture->state == DATASET_CAPTURE_STALE)
        return true;
    g_auto(Buffer) stored_position = {};
    if (!state_read_position(capture->feed->state, POSITION_BINLOG, capture->dataset->scope, &stored_position,
                             error))
        return false;
    g_autoptr(json_t) json =
        json_loadb(buffer_get_string(&stored_position), stored_position.size, 0, nullptr);
    LogPosition position;
    if (!source_position_from_json(json, server_identity, &position, &capture->deferred_sweep_reason))
        return true;
    if (position_compare(&position, &capture->resume_point.position) > 0) {
        capture->deferred_sweep_reason = "the binary log was reset";
        return true;
    }
    ResumePoint stored_point = {
        .position = position,
        .anchor_offset = (uint64_t)json_integer_value(json_object_get(json, POSITION_ANCHOR_OFFSET)),
        .anchor_hash = (uint64_t)json_integer_value(json_object_get(json, POSITION_ANCHOR_HASH))};
    if (!source_position_has_layout(json, capture->binding.definition) &&
        !find_layout_changes(capture, reader, &stored_point)) {
        capture->deferred_sweep_reason = "its tables were altered";
        return true;
    }
    /* Periodic sweeps stop now, and the last one may be older than the stored position. */
    if (json_is_true(json_object_get(json, "blind")) && !capture->binding.trace->untraceable_reason)
        capture->deferred_sweep_reason = "until now the log did not show all of its changes";
    capture->stored_gtid_set = g_strdup(json_string_value(json_object_get(json, POSITION_GTID_SET)));
    capture->resume_point = stored_point;
    return true;
}

void dataset_capture_invalidate(DatasetCapture *capture, const char *reason) {
    capture->state = DATASET_CAPTURE_STALE;
    capture->deferred_sweep_reason = reason;
    capture->open.rebind = true;
}

void dataset_capture_seal_batch(DatasetCapture *capture) {
    if (capture->trace_backoff.failure_count) {
        ChangedTuples deferred_changes = capture->sealed.changes;
        if (changed_tuples_merge(&deferred_changes, &capture->open.changes) > MAX_DEFERRED_TUPLE_COUNT) {
            changed_tuples_clear(&deferred_changes);
            changed_tuples_init(&deferred_changes, capture->binding.trace);
            capture->open.sweep_reason = "too many rows changed while a table was locked";
        }
        capture->sealed.changes = capture->open.changes;
        capture->open.changes = deferred_changes;
    }
    ChangedTuples empty_changes = capture->sealed.changes;
    capture->sealed = capture->open;
    capture->sealed.advances_position =
        capture->state == DATASET_CAPTURE_ACTIVE && !capture->deferred_sweep_reason;
    capture->open = (ChangeBatch){.changes = empty_changes};
}

static void invalidate_changed_dictionaries(const DatasetCapture *capture) {
    const GPtrArray *nodes = capture->binding.definition->nodes;
    const Trace *trace = capture->binding.trace;
    for (size_t i = 0; i < trace->stages.count; i++) {
        if (!capture->sealed.changes.stages[i].count)
            continue;
        size_t node_index = i < nodes->len ? i : trace->stages.items[i].next_stage_index;
        for (const Node *node = nodes->pdata[node_index]; node; node = node->parent)
            if (node->dictionary_index != NO_DICTIONARY)
                dictionary_cache_invalidate(capture->feed->schema_cache.dictionaries, node->dictionary_index);
    }
}

bool dataset_capture_mark_roots(DatasetCapture *capture, MarkQueue *mark_queue, Connection *connection,
                                GError **error) {
    ChangeBatch *sealed = &capture->sealed;
    if (sealed->sweep_reason || sealed->rebind)
        schema_cache_invalidate(&capture->feed->schema_cache);
    if (!sealed->changes.trace)
        return true;
    invalidate_changed_dictionaries(capture);
    g_auto(ByteSet) keys = {};
    g_autoptr(GError) local_error = nullptr;
    bool limit_exceeded;
    g_autoptr(GPtrArray) tables = changed_tuples_list_tables(&sealed->changes);
    if (table_locks_check(&capture->feed->table_locks, tables, connection, &local_error) &&
        changed_tuples_resolve_roots(&sealed->changes, connection, &keys, &limit_exceeded, &local_error)) {
        if (capture->trace_backoff.failure_count)
            record_attempt(capture, &capture->trace_backoff, nullptr);
        if (limit_exceeded)
            sealed->sweep_reason = "one change affects over a million rows";
        return mark_queue_add(mark_queue, capture->dataset, &keys, error);
    }
    if (table_locks_is_lock_error(local_error, connection)) {
        record_attempt(capture, &capture->trace_backoff, local_error);
        sealed->advances_position = false;
        return true;
    }
    if (!error_has_code(local_error, ERROR_SCHEMA_CHANGED) && !error_has_code(local_error, ERROR_QUERY) &&
        !error_has_code(local_error, ERROR_DENIED))
        return fail_with_cause(error, &local_error);
    dataset_capture_invalidate(capture, "its tables were altered");
    sealed->advances_position = false;
    sealed->rebind = true;
    schema_cache_invalidate(&capture->feed->schema_cache);
    return true;
}

char *dataset_capture_format_position(const DatasetCapture *capture, const ResumePoint *resume_point,
                                      const char *server_identity, const char *gtid_set) {
    g_autoptr(json_t) json =
        source_position_to_json(&resume_point->position, server_identity, capture->binding.definition);
    if (position_compare(&resume_point->position, &capture->layouts.valid_from) < 0)
        source_position_clear_layout(json);
    json_object_set_new(json, POSITION_ANCHOR_OFFSET, json_integer((json_int_t)resume_point->anchor_offset));
    json_object_set_new(json, POSITION_ANCHOR_HASH, json_integer((json_int_t)resume_point->anchor_hash));
    json_object_set_new(json, "blind", json_boolean(capture->binding.trace->untraceable_reason));
    if (gtid_set)
        json_object_set_new(json, POSITION_GTID_SET, json_string(gtid_set));
    return json_dumps(json, JSON_COMPACT);
}

bool dataset_capture_rebind_if_due(DatasetCapture *capture, Connection *connection, GError **error) {
    bool retry_due = capture->rebind_backoff.failure_count &&
                     clock_get_monotonic() >= capture->rebind_backoff.next_attempt_time;
    if (!capture->sealed.rebind && !retry_due)
        return true;
    return try_bind_dataset(capture, connection, error);
}

bool dataset_capture_is_blocked(const DatasetCapture *capture, bool only_persistent) {
    if (only_persistent)
        return capture->rebind_backoff.failure_count && !capture->is_locked;
    return capture->rebind_backoff.failure_count || capture->trace_backoff.failure_count;
}

bool dataset_capture_is_retry_due(const DatasetCapture *capture, int64_t now) {
    return capture->trace_backoff.failure_count && now >= capture->trace_backoff.next_attempt_time;
}
