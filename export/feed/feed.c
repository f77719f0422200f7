#include "export/feed/feed.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/retry.h"
#include "db/connection_limit.h"
#include "export/feed/capture/binlog_capture.h"
#include "export/feed/capture/mode.h"
#include "export/feed/capture/poll_capture.h"
#include "export/feed/context/partial_catalog.h"
#include "export/feed/repair/sweep.h"
#include "export/feed/state/reports.h"
#include "export/feed/state/sweeps.h"
#include "export/full/staged_run.h"
#include "sched/backoff.h"
#include "sched/thread.h"

/* A `resend` holds the publisher's lock briefly if no feed is running. */
constexpr int64_t PUBLISHER_LOCK_TIMEOUT = 2 * SECOND;

const char *capture_mode_get_name(CaptureMode mode) {
    return mode == CAPTURE_BINLOG ? "binlog" : mode == CAPTURE_POLL ? "poll" : "sweep";
}

static bool choose_capture_mode(Feed *feed, const Catalog *catalog, Connection *connection, GError **error) {
    g_autoptr(GError) binlog_error = nullptr;
    feed->mode = capture_mode_choose(feed->context->config, catalog->datasets, connection, feed->cancel,
                                     &binlog_error);
    if (!binlog_error)
        return true;
    if (!error_has_code(binlog_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &binlog_error);
    /* With a missing grant or another binlog_format, the log still has every change, so positions stay valid.
     */
    if (!binlog_capture_reset_if_incomplete(feed->context, connection, nullptr, error))
        return false;
    if (feed->mode == CAPTURE_BINLOG)
        return fail_with_cause(error, &binlog_error);
    log_info("not using the binary log: %s", binlog_error->message);
    return true;
}

/* A dataset that is not bound may have another definition, so its fingerprint matches no stored one. */
static bool request_sweeps_if_redefined(FeedContext *context, const PartialCatalog *bound, GError **error) {
    g_auto(GStrv) fingerprints = g_new0(char *, context->dataset_count + 1);
    for (size_t i = 0, bound_count = 0; i < context->dataset_count; i++)
        fingerprints[i] = bound->errors.items[i]
                              ? g_strdup("unknown")
                              : definition_format_fingerprint(bound->catalog->datasets->pdata[bound_count++]);
    return state_request_sweeps_if_redefined(context->state, context->scopes, fingerprints,
                                             context->dataset_count, error);
}

/* The first poll only sets the watermark, so it must precede the first sweep's snapshot. */
static bool poll_all_datasets(Feed *feed, Connection *connection, GError **error) {
    for (size_t i = 0; feed->mode == CAPTURE_POLL && i < feed->context->dataset_count; i++) {
        g_auto(Binding) binding = {};
        const FeedDataset *dataset = &feed->context->datasets[i];
        g_autoptr(GError) poll_error = nullptr;
        if (binding_refresh_traced(&binding, feed->context, dataset, connection, &poll_error) &&
            poll_dataset(feed->context, dataset, binding.trace, connection, &poll_error))
            continue;
        if (!connection_is_usable(connection) || state_is_lost(feed->context->state))
            return fail_with_cause(error, &poll_error);
        feed_set_capture_error(feed->context, dataset, poll_error);
    }
    return true;
}

/* The lease, a publish worker and the probe that precedes its deletes, plus the connections of capture. */
static unsigned get_min_connection_count(CaptureMode mode) {
    if (mode == CAPTURE_BINLOG)
        return 5;
    return mode == CAPTURE_POLL ? 4 : 3;
}

typedef struct {
    Feed *feed;
    PartialCatalog bound;
} SourceInspection;

static bool inspect_source(void *argument, GError **error) {
    SourceInspection *inspection = argument;
    Feed *feed = inspection->feed;
    FeedContext *context = feed->context;
    PartialCatalog *bound = &inspection->bound;
    g_autoptr(Connection) connection = nullptr;
    if (!binding_connect(&connection, feed->context, feed->cancel, error))
        return false;
    if (!partial_catalog_bind(bound, context->dataset_configs, &context->table_locks, START_LOCK_TIMEOUT,
                              connection, error) ||
        !partial_catalog_check_usable(bound, error))
        return false;
    if (!choose_capture_mode(feed, bound->catalog, connection, error) ||
        !connection_limit_check(connection, get_min_connection_count(feed->mode), "the feed", error))
        return false;
    /* Only binlog capture and polling clear the error again. A sweep reports its own. */
    for (size_t i = 0; i < context->dataset_count; i++)
        feed_set_capture_error(context, &context->datasets[i],
                               feed->mode == CAPTURE_SWEEP ? nullptr : bound->errors.items[i]);
    return poll_all_datasets(feed, connection, error);
}

static bool start_publisher(Feed *feed, bool skip_delays, GError **error) {
    for (Retry retry = retry_create_for_lock(PUBLISHER_LOCK_TIMEOUT);;) {
        g_autoptr(GError) start_error = nullptr;
        feed->publisher = publisher_start(feed->context, skip_delays, feed->cancel, &start_error);
        if (feed->publisher)
            return true;
        if (!retry_wait(&retry, &start_error, feed->cancel, error))
            return false;
    }
}

static bool prepare_feed(Feed *feed, bool is_once, GError **error) {
    if (!start_publisher(feed, is_once, error) ||
        !publisher_wait_for_election(feed->publisher, !is_once, feed->cancel, error))
        return false;
    publisher_forward_restart(feed->publisher, feed->cancel);
    SourceInspection inspection = {.feed = feed};
    bool is_inspected =
        backoff_retry("reach the database", inspect_source, &inspection, false, feed->cancel, error);
    g_auto(PartialCatalog) bound = inspection.bound;
    if (!is_inspected || !request_sweeps_if_redefined(feed->context, &bound, error))
        return false;
    if (!publisher_retry_failed_keys(feed->context, error))
        return false;
    log_info("following changes by %s", capture_mode_get_name(feed->mode));
    return true;
}

static const GError *get_restart_reason(Feed *feed) {
    return feed->publisher ? publisher_get_restart_reason(feed->publisher) : nullptr;
}

typedef bool (*FeedAction)(Feed *feed, GError **error);

/* Prepares a feed and calls `action`, again with a new feed if a failover interrupts either. */
static Feed *open_feed(FeedContext *context, bool is_once, FeedAction action, CancelToken *cancel,
                       GError **error) {
    if (!context->dataset_count) {
        error_set(error, ERROR_USAGE, "every dataset has `topic: false`, so there is no feed");
        return nullptr;
    }
    while (true) {
        g_autoptr(Feed) feed = g_new(Feed, 1);
        *feed = (Feed){.context = context, .cancel = cancel_new(cancel)};
        g_autoptr(GError) local_error = nullptr;
        if (prepare_feed(feed, is_once, &local_error) && action(feed, &local_error))
            return g_steal_pointer(&feed);
        if (!get_restart_reason(feed)) {
            g_propagate_error(error, g_steal_pointer(&local_error));
            return nullptr;
        }
    }
}

static void *run_capture(void *argument) {
    Feed *feed = argument;
    /* Binlog capture logs and retries every failure, and returns only when cancelled. */
    if (feed->mode == CAPTURE_BINLOG)
        (void)binlog_capture_run(feed->context, false, feed->cancel, nullptr);
    else if (feed->mode == CAPTURE_POLL)
        poll_capture_run(feed->context, feed->cancel);
    return nullptr;
}

static bool start_threads(Feed *feed, GError **) {
    feed->sweeper = sweeper_start(feed->context, feed->mode, feed->cancel);
    feed->refresher = dictionary_refresher_start(feed->context, feed->mode, feed->cancel);
    feed->capture_thread = thread_start("capture", run_capture, feed);
    return true;
}

Feed *feed_start(FeedContext *context, CancelToken *cancel, GError **error) {
    return open_feed(context, false, start_threads, cancel, error);
}

void feed_stop(Feed *feed) {
    const GError *restart_reason = get_restart_reason(feed);
    if (restart_reason)
        log_warning("restarting the feed: %s", restart_reason->message);
    cancel_request(feed->cancel);
    if (feed->sweeper) {
        pthread_join(feed->capture_thread, nullptr);
        sweeper_free(feed->sweeper);
    }
    g_clear_pointer(&feed->refresher, dictionary_refresher_free);
    g_clear_pointer(&feed->publisher, publisher_stop);
    cancel_free(feed->cancel);
    g_free(feed);
}

typedef struct {
    Feed *feed;
    const FeedDataset *dataset;
} DatasetSweep;

static bool run_required_sweep(void *argument, GError **error) {
    const DatasetSweep *sweep = argument;
    Feed *feed = sweep->feed;
    FeedContext *context = feed->context;
    SweepConditions conditions;
    if (!state_read_sweep_conditions(context->state, sweep->dataset->scope, &conditions, error))
        return false;
    const char *reason;
    if (!sweeper_find_reason(context, sweep->dataset, feed->mode, feed->cancel, &reason, error))
        return false;
    if (!conditions.is_requested && !reason)
        return true;
    Progress progress = sweep_create_progress();
    return sweep_dataset(context, sweep->dataset, reason, &progress, feed->cancel, error);
}

typedef struct {
    const FeedContext *feed;
    Buffer text;
} FailureSummary;

static void append_failed_count(void *context, size_t dataset_index, int64_t key_count) {
    FailureSummary *summary = context;
    if (key_count)
        buffer_printf(&summary->text, "%s%" PRId64 " of `%s`", summary->text.size ? "; " : "", key_count,
                      summary->feed->datasets[dataset_index].config->name);
}

static void append_failed_key(void *context, size_t, const FailedKey *failed_key) {
    FailureSummary *summary = context;
    buffer_printf(&summary->text, "; key %.*s: %s", BYTES_PRINTF_ARGS(failed_key->key), failed_key->reason);
}

static bool check_no_failed_keys(FeedContext *context, GError **error) {
    constexpr int64_t MAX_REPORTED_KEY_COUNT = 5;
    FailureSummary summary = {.feed = context};
    FailedKeyQuery query = {.scopes = context->scopes,
                            .scope_count = context->dataset_count,
                            .max_key_count = MAX_REPORTED_KEY_COUNT,
                            .visit_count = append_failed_count,
                            .visit_key = append_failed_key,
                            .context = &summary};
    bool is_read = state_visit_failed_keys(context->state, &query, error);
    g_auto(Buffer) text = summary.text;
    if (is_read && text.size)
        return fail_with_code(error, ERROR_FAILED, "some keys could not be published: %s",
                              buffer_get_string(&text));
    return is_read;
}

static bool wait_until_lanes_drained(Feed *feed, const FeedDataset *dataset, GError **error) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        DeliveryBarrier barrier = {.dataset = dataset, .lane = lane, .generation = INT64_MAX};
        for (bool is_delivered = false; !is_delivered;) {
            if (!publisher_wait_for_delivery(feed->context, feed->publisher, barrier, SECOND, &is_delivered,
                                             error))
                return false;
            if (!cancel_check(feed->cancel, error))
                return false;
        }
    }
    return true;
}

static bool sweep_if_required(Feed *feed, const FeedDataset *dataset, GError **error) {
    g_autoptr(GError) capture_error = feed_get_capture_error(feed->context, dataset);
    /* A sweep covers the changes of a poll that a lock prevented. */
    if (capture_error && !error_is_retryable(capture_error))
        return fail_with_cause(error, &capture_error);
    return backoff_retry("sweep", run_required_sweep, &(DatasetSweep){feed, dataset}, false, feed->cancel,
                         error);
}

/* Continues after a dataset fails, and returns the first failure. */
static bool deliver_datasets(Feed *feed, GError **error) {
    g_autoptr(GError) first_error = nullptr;
    for (size_t i = 0; i < feed->context->dataset_count; i++) {
        const FeedDataset *dataset = &feed->context->datasets[i];
        g_autoptr(GError) dataset_error = nullptr;
        if (publisher_wait_until_ready(feed->publisher, dataset, feed->cancel, &dataset_error) &&
            sweep_if_required(feed, dataset, &dataset_error) &&
            wait_until_lanes_drained(feed, dataset, &dataset_error))
            continue;
        if (cancel_is_requested(feed->cancel) || state_is_lost(feed->context->state))
            return fail_with_cause(error, &dataset_error);
        if (first_error)
            log_error("cannot publish `%s`: %s", dataset->config->name, error_get_message(dataset_error));
        else
            first_error = g_steal_pointer(&dataset_error);
    }
    if (first_error)
        return fail_with_cause(error, &first_error);
    return true;
}

static bool publish_committed_changes(Feed *feed, GError **error) {
    FeedContext *context = feed->context;
    if (feed->mode == CAPTURE_BINLOG) {
        feed->refresher = dictionary_refresher_start_for_cache(context, feed->cancel);
        if (!binlog_capture_run(context, true, feed->cancel, error))
            return false;
    }
    if (!deliver_datasets(feed, error))
        return false;
    return check_no_failed_keys(context, error);
}

bool feed_run_once(FeedContext *context, CancelToken *cancel, GError **error) {
    g_autoptr(Feed) feed = open_feed(context, true, publish_committed_changes, cancel, error);
    return feed != nullptr;
}
