/* Events accumulate in an open batch, which is sealed after the batch interval. Reading continues into the
 * next batch until the transactions of the sealed batch are visible; only then are its root keys resolved
 * and marked. */
#include "export/feed/capture/binlog_capture.h"

#include <inttypes.h>

#include "base/log.h"
#include "db/binlog/reset_detector.h"
#include "db/gtid.h"
#include "db/result.h"
#include "db/xa.h"
#include "export/feed/capture/binlog_dispatch.h"
#include "export/feed/capture/gtid_tracker.h"
#include "export/feed/state/positions.h"

static const char ACTIVITY[] = "read the binary log";
constexpr int64_t HEARTBEAT_INTERVAL = 20 * MILLISECOND;
constexpr int64_t VISIBILITY_CHECK_INTERVAL = 2 * MILLISECOND;
constexpr int64_t WATERMARK_INTERVAL = 250 * MILLISECOND;
constexpr int64_t COVERAGE_CHECK_INTERVAL = SECOND;
constexpr int64_t IDLE_SAVE_INTERVAL = SECOND;
constexpr size_t MAX_BATCH_SIZE = 2 * MIB;
/* Reading pauses at this open batch size until the sealed batch is marked. */
constexpr size_t MAX_BUFFERED_SIZE = 4 * MAX_BATCH_SIZE;

typedef struct {
    int64_t first_change_time; /* 0 if no event affects a dataset */
    size_t tuple_size;
    /* Of the last event that affects a dataset. */
    LogPosition last_change_position;
    uint64_t last_transaction_index;
    ResumePoint resume_point; /* set when the batch is sealed */
} EventBatch;

typedef struct {
    FeedContext *feed;
    bool once;
    CancelToken *cancel;
    Backoff *backoff;
    LogReader reader;
    const char *server_identity;
    bool commits_in_order;
    DatasetCapture *dataset_captures;
    ResumePoint start_point;
    BinlogDispatcher dispatcher;
    GHashTable *committing_xids; /* MariaDB: XA commits that were read, but may not be visible */
    uint64_t transaction_count;
    LogPosition last_event_position; /* of the last change event, even if no dataset was active */
    int64_t batch_interval, next_visibility_check_time, last_save_time;
    EventBatch open, sealed;
    bool has_sealed;
    MarkQueue mark_queue;
    LogPosition saved_position;
    GtidTracker gtid_tracker; /* does not advance while a batch is sealed */

    /* The end of the log at `watermark_time`. The capture lag is updated when the stream reaches it. */
    LogPosition watermark;
    int64_t watermark_time;
    bool reached_watermark;

    ResetDetector reset_detector;
    int64_t next_coverage_check_time;
} BinlogCapture;

#define FOR_EACH_DATASET_CAPTURE(capture)                                                                    \
    for (DatasetCapture *dataset_capture = (capture)->dataset_captures;                                      \
         dataset_capture < (capture)->dataset_captures + (capture)->feed->dataset_count; dataset_capture++)

static void record_change(BinlogCapture *capture) {
    EventBatch *open = &capture->open;
    if (!open->first_change_time)
        open->first_change_time = clock_get_monotonic();
    open->last_change_position = *binlog_get_position(capture->reader.stream);
    open->last_transaction_index = capture->transaction_count;
}

static void activate_datasets(BinlogCapture *capture) {
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (dataset_capture->state != DATASET_CAPTURE_WAITING ||
            position_compare(&binlog_get_resume_point(capture->reader.stream)->position,
                             &dataset_capture->resume_point.position) < 0)
            continue;
        dataset_capture->state = DATASET_CAPTURE_ACTIVE;
        dataset_capture->open.sweep_reason = g_steal_pointer(&dataset_capture->deferred_sweep_reason);
        if (dataset_capture->open.sweep_reason) {
            record_change(capture);
            /* The sweep must also cover the events that were skipped while the dataset was stale. */
            bool skipped_events =
                position_compare(&capture->last_event_position, &dataset_capture->resume_point.position) > 0;
            capture->open.last_change_position =
                skipped_events ? capture->last_event_position : dataset_capture->resume_point.position;
        }
    }
}

static void request_deferred_sweeps(BinlogCapture *capture) {
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (dataset_capture->state != DATASET_CAPTURE_ACTIVE || !dataset_capture->deferred_sweep_reason ||
            position_compare(&binlog_get_resume_point(capture->reader.stream)->position,
                             &dataset_capture->layouts.valid_from) < 0)
            continue;
        dataset_capture->open.sweep_reason = g_steal_pointer(&dataset_capture->deferred_sweep_reason);
        record_change(capture);
    }
}

/* MariaDB's snapshot position passes an XA commit before the storage engine has applied it. An XID that is
 * prepared again has been committed. */
static void track_xa_commit(BinlogCapture *capture, const Event *event, bool affects_dataset) {
    g_autofree char *xid = g_strndup(event->xid.data, event->xid.size);
    if (event->kind == EVENT_XA_PREPARE)
        g_hash_table_remove(capture->committing_xids, xid);
    else if (affects_dataset && connection_is_mariadb(capture->reader.connection))
        g_hash_table_add(capture->committing_xids, g_steal_pointer(&xid));
}

static bool read_event(BinlogCapture *capture, GError **error) {
    Event event;
    if (!binlog_next_event(capture->reader.stream, &event, error))
        return false;
    capture->transaction_count += event.kind == EVENT_TRANSACTION;
    if (event.kind != EVENT_NO_CHANGE && event.kind != EVENT_TRANSACTION)
        capture->last_event_position = *binlog_get_position(capture->reader.stream);
    bool affects_dataset;
    if (!binlog_dispatch_event(&capture->dispatcher, &event, &affects_dataset, &capture->open.tuple_size,
                               error))
        return false;
    if (affects_dataset)
        record_change(capture);
    if (event.xid.data)
        track_xa_commit(capture, &event, affects_dataset);
    return true;
}

/* An event arrives before its transaction is visible. MariaDB reports the log position of a snapshot. On
 * MySQL transactions become visible in log order, so the transactions that are still committing are the last
 * ones logged. */
static bool check_visibility(BinlogCapture *capture, bool *visible, GError **error) {
    const EventBatch *sealed = &capture->sealed;
    LogPosition snapshot_position = {};
    uint64_t committing_count = 0;
    if (connection_is_mariadb(capture->reader.connection)) {
        GHashTable *xids = capture->committing_xids;
        if (g_hash_table_size(xids) && !xa_remove_finished(capture->reader.connection, xids, error))
            return false;
        bool ok = position_get_snapshot(capture->reader.connection, &snapshot_position, error);
        *visible = !g_hash_table_size(xids) &&
                   position_compare(&snapshot_position, &sealed->last_change_position) >= 0;
        return ok;
    }
    bool ok = position_count_committing_transactions(capture->reader.connection, &committing_count, error);
    *visible = committing_count <=
               (capture->commits_in_order ? capture->transaction_count - sealed->last_transaction_index : 0);
    return ok;
}

/* Stores the sealed batch's sweep requests and positions in one transaction. */
static bool save_positions(BinlogCapture *capture, GError **error) {
    /* Root keys were looked up in the current tables. A later transaction that made a root unreachable marks
     * that root itself, unless a failover loses that transaction. */
    g_autofree char *read_gtid_set = nullptr;
    if (capture->sealed.first_change_time) {
        read_gtid_set = gtid_read_upper_bound(capture->reader.connection, error);
        if (!read_gtid_set)
            return false;
    }
    g_autoptr(GPtrArray) positions = g_ptr_array_new_with_free_func(g_free);
    AUTO_VECTOR(PositionUpdate) updates = {};
    FOR_EACH_DATASET_CAPTURE(capture) {
        PositionUpdate update = {.scope = dataset_capture->dataset->scope,
                                 .sweep_reason = dataset_capture->sealed.sweep_reason,
                                 .read_gtid_set = read_gtid_set};
        if (dataset_capture->sealed.advances_position) {
            char *position =
                dataset_capture_format_position(dataset_capture, &capture->sealed.resume_point,
                                                capture->server_identity, capture->gtid_tracker.gtid_set);
            g_ptr_array_add(positions, position);
            if (!mark_queue_defer_position(&capture->mark_queue, dataset_capture->dataset, position))
                update.position = bytes_from_string(position);
        }
        vector_append(&updates, update);
    }
    return state_save_positions(capture->feed->state, POSITION_BINLOG, updates.items, updates.count, error);
}

static bool mark_sealed_batch(BinlogCapture *capture, GError **error) {
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (!dataset_capture_mark_roots(dataset_capture, &capture->mark_queue, capture->reader.connection,
                                        error))
            return false;
    }
    if (!save_positions(capture, error))
        return false;
    log_debug("binlog batch marked up to %s:%" PRIu64 " (%zu bytes of tuples)",
              capture->sealed.resume_point.position.file,
              (uint64_t)capture->sealed.resume_point.position.offset, capture->sealed.tuple_size);
    capture->has_sealed = false;
    capture->gtid_tracker.is_unsaved = false;
    capture->saved_position = capture->sealed.resume_point.position;
    capture->last_save_time = clock_get_monotonic();
    backoff_record_success(capture->backoff, ACTIVITY);
    return true;
}

static bool rebind_datasets(BinlogCapture *capture, GError **error) {
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (!dataset_capture_rebind_if_due(dataset_capture, capture->reader.connection, error))
            return false;
        /* With `once`, every delete precedes the read. */
        if (!capture->once && dataset_capture->state == DATASET_CAPTURE_ACTIVE &&
            !reference_sets_load_if_due(&dataset_capture->references, dataset_capture->binding.trace,
                                        capture->reader.connection, error))
            return false;
    }
    return true;
}

static bool has_reached_watermark(const BinlogCapture *capture, const LogPosition *position) {
    return position_compare(position, &capture->watermark) >= 0;
}

static void seal_batch_if_due(BinlogCapture *capture, int64_t now) {
    const ResumePoint *resume_point = binlog_get_resume_point(capture->reader.stream);
    const EventBatch *open = &capture->open;
    bool position_changed = position_compare(&resume_point->position, &capture->saved_position) != 0 ||
                            capture->gtid_tracker.is_unsaved;
    bool due =
        open->first_change_time
            ? now - open->first_change_time >= capture->batch_interval || open->tuple_size >= MAX_BATCH_SIZE
            : position_changed && now - capture->last_save_time >= IDLE_SAVE_INTERVAL;
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (dataset_capture_is_retry_due(dataset_capture, now)) {
            if (!open->first_change_time)
                capture->open.first_change_time = now;
            due = true;
        }
    }
    if (!due && !(capture->once && (position_changed || open->first_change_time) &&
                  has_reached_watermark(capture, &resume_point->position)))
        return;
    capture->sealed = *open;
    capture->sealed.resume_point = *resume_point;
    capture->open = (EventBatch){};
    capture->has_sealed = true;
    capture->next_visibility_check_time = now;
    FOR_EACH_DATASET_CAPTURE(capture) {
        dataset_capture_seal_batch(dataset_capture);
    }
}

static bool update_watermark(BinlogCapture *capture, GError **error) {
    /* The position after irrelevant events need not be saved first, unless the process is about to exit. */
    bool idle = !capture->once && !capture->open.first_change_time;
    bool all_marked =
        has_reached_watermark(capture, idle ? &binlog_get_resume_point(capture->reader.stream)->position
                                            : &capture->saved_position);
    FOR_EACH_DATASET_CAPTURE(capture) {
        /* A blocked dataset has its own lag. With `once`, its lock is waited for. */
        if (dataset_capture_is_blocked(dataset_capture, capture->once))
            continue;
        all_marked &= dataset_capture->state == DATASET_CAPTURE_ACTIVE &&
                      (idle || dataset_capture->sealed.advances_position);
    }
    if (all_marked && !capture->reached_watermark) {
        capture->feed->capture_status.captured_until = capture->watermark_time;
        capture->reached_watermark = true;
    }
    if (!capture->reached_watermark || capture->once ||
        llabs(clock_get_realtime() - capture->watermark_time) < WATERMARK_INTERVAL)
        return true;
    capture->reached_watermark = false;
    capture->watermark_time = clock_get_realtime();
    return capture_get_log_end(capture->reader.connection, &capture->watermark, error);
}

bool binlog_capture_reset_if_incomplete(FeedContext *feed, Connection *connection, GError **coverage_error,
                                        GError **error) {
    g_autoptr(GError) check_error = nullptr;
    if (position_check_log_complete(connection, &check_error))
        return true;
    if (!error_has_code(check_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &check_error);
    if (!feed_reset_positions(feed, check_error->message, error))
        return false;
    g_propagate_error(coverage_error, g_steal_pointer(&check_error));
    return true;
}

/* The server may have been restarted with other options, or have become a replica. */
static bool check_log_coverage(BinlogCapture *capture, GError **error) {
    g_autoptr(GError) coverage_error = nullptr;
    capture->next_coverage_check_time = clock_get_monotonic() + COVERAGE_CHECK_INTERVAL;
    if (!binlog_capture_reset_if_incomplete(capture->feed, capture->reader.connection, &coverage_error,
                                            error))
        return false;
    if (!coverage_error)
        return true;
    return fail_with_code(error, ERROR_FAILED, "%s; until that is fixed, only sweeps detect changes",
                          coverage_error->message);
}

static bool run_capture_step(BinlogCapture *capture, GError **error) {
    int64_t now = clock_get_monotonic();
    if (!reset_detector_check(&capture->reset_detector, capture->reader.connection, capture->reader.stream,
                              now, capture->cancel, error))
        return false;
    if (now >= capture->next_coverage_check_time && !check_log_coverage(capture, error))
        return false;
    activate_datasets(capture);
    request_deferred_sweeps(capture);
    if (!capture->has_sealed) {
        const LogPosition *position = &binlog_get_resume_point(capture->reader.stream)->position;
        if (!gtid_tracker_advance(&capture->gtid_tracker, capture->reader.connection, position, now, error))
            return false;
        seal_batch_if_due(capture, now);
    }
    if (capture->has_sealed && now >= capture->next_visibility_check_time) {
        bool visible = !capture->sealed.first_change_time;
        if (!visible && !check_visibility(capture, &visible, error))
            return false;
        if (visible && !mark_sealed_batch(capture, error))
            return false;
        capture->next_visibility_check_time = clock_get_monotonic() + VISIBILITY_CHECK_INTERVAL;
    }
    if (!capture->has_sealed && (!rebind_datasets(capture, error) || !update_watermark(capture, error)))
        return false;
    if (capture->once && capture->reached_watermark)
        return true;
    if (!mark_queue_mark_slice_if_due(&capture->mark_queue, error))
        return false;
    if (capture->has_sealed && capture->open.tuple_size >= MAX_BUFFERED_SIZE) {
        cancel_sleep(capture->cancel, VISIBILITY_CHECK_INTERVAL);
        return cancel_check(capture->cancel, error);
    }
    return read_event(capture, error);
}

static bool open_capture(BinlogCapture *capture, GError **error) {
    FeedContext *feed = capture->feed;
    if (!binding_connect(&capture->reader.connection, feed, capture->cancel, error) ||
        !check_log_coverage(capture, error))
        return false;
    capture->server_identity = connection_get_server(capture->reader.connection)->log_identity;
    if (!connection_is_mariadb(capture->reader.connection)) {
        g_autoptr(Result) setting =
            result_query(capture->reader.connection, "SELECT @@global.binlog_order_commits", error);
        if (!setting)
            return false;
        capture->commits_in_order = result_get_unsigned(setting, 0, 0);
    }
    capture->watermark_time = clock_get_realtime();
    if (!reset_detector_start(&capture->reset_detector, capture->reader.connection, error) ||
        !capture_get_log_end(capture->reader.connection, &capture->watermark, error))
        return false;
    capture->start_point = (ResumePoint){.position = capture->watermark};
    capture->batch_interval = INT64_MAX;
    FOR_EACH_DATASET_CAPTURE(capture) {
        dataset_capture->feed = feed;
        dataset_capture->dataset = &feed->datasets[dataset_capture - capture->dataset_captures];
        if (!dataset_capture_start(dataset_capture, &capture->reader, capture->server_identity, error))
            return false;
        if (dataset_capture->state == DATASET_CAPTURE_WAITING &&
            position_compare(&dataset_capture->resume_point.position, &capture->start_point.position) <= 0) {
            capture->start_point = dataset_capture->resume_point;
            gtid_tracker_start(&capture->gtid_tracker, dataset_capture->stored_gtid_set);
        }
        capture->batch_interval =
            MIN(capture->batch_interval,
                config_get_interval(feed->config, dataset_capture->dataset->config, BINLOG_INTERVAL));
    }
    capture->reader.stream = binlog_open(&connection_get_server(capture->reader.connection)->source,
                                         &capture->start_point, HEARTBEAT_INTERVAL, capture->cancel, error);
    return capture->reader.stream != nullptr;
}

/* Datasets whose position is in the lost part of the log restart at its end, with a sweep. */
static bool discard_lost_positions(BinlogCapture *capture, const GError *cause, GError **error) {
    log_warning("cannot resume reading the binary log; falling back to a sweep: %s",
                error_get_message(cause));
    const LogPosition *lost_position =
        capture->reader.stream ? binlog_get_position(capture->reader.stream) : &capture->start_point.position;
    AUTO_VECTOR(PositionUpdate) updates = {};
    FOR_EACH_DATASET_CAPTURE(capture) {
        if (dataset_capture->dataset &&
            position_compare(&dataset_capture->resume_point.position, lost_position) <= 0)
            vector_append(&updates,
                          (PositionUpdate){.scope = dataset_capture->dataset->scope, .position = BYTES("")});
    }
    return state_save_positions(capture->feed->state, POSITION_BINLOG, updates.items, updates.count, error);
}

static bool capture_changes(BinlogCapture *capture, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    bool ok = open_capture(capture, &local_error);
    if (ok)
        capture_status_set_error(&capture->feed->capture_status, nullptr);
    while (ok && !(capture->once && capture->reached_watermark))
        ok = run_capture_step(capture, &local_error);
    if (error_has_code(local_error, ERROR_POSITION_LOST)) {
        if (!discard_lost_positions(capture, local_error, error))
            return false;
        local_error->code = ERROR_FAILED;
    }
    if (!ok)
        return fail_with_cause(error, &local_error);
    return true;
}

bool binlog_capture_run(FeedContext *feed, bool once, CancelToken *cancel, GError **error) {
    for (Backoff backoff = {};;) {
        g_autoptr(GError) local_error = nullptr;
        BinlogCapture capture = {.feed = feed,
                                 .once = once,
                                 .cancel = cancel,
                                 .backoff = &backoff,
                                 .reader.cancel = cancel,
                                 .committing_xids =
                                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                                 .dataset_captures = g_new0(DatasetCapture, feed->dataset_count)};
        capture.dispatcher = (BinlogDispatcher){
            .feed = feed, .dataset_captures = capture.dataset_captures, .reader = &capture.reader};
        mark_queue_init(&capture.mark_queue, feed, once ? 0 : MAX_QUEUED_KEY_COUNT);
        bool finished = capture_changes(&capture, &local_error);
        capture_status_set_error(&feed->capture_status, local_error);
        FOR_EACH_DATASET_CAPTURE(&capture) {
            dataset_capture_clear(dataset_capture);
        }
        g_clear_pointer(&capture.reader.stream, binlog_close);
        g_clear_pointer(&capture.reader.connection, connection_close);
        lookahead_clear(&capture.reader.lookahead);
        binlog_dispatcher_clear(&capture.dispatcher);
        g_hash_table_unref(capture.committing_xids);
        g_free(capture.dataset_captures);
        mark_queue_clear(&capture.mark_queue);
        gtid_tracker_clear(&capture.gtid_tracker);
        if (finished || !backoff_wait(&backoff, ACTIVITY, &local_error, !once, cancel, error))
            return finished;
    }
}
