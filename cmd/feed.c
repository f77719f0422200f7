#include "export/feed/feed.h"
#include "cmd/command.h"
#include "export/consumer/changes/change_stream.h"
#include "export/feed/counts_logger.h"
#include "export/service/delivery_workers.h"
#include "sched/backoff.h"

constexpr char START_ACTIVITY[] = "start the feed";
constexpr int64_t COUNTS_LOG_INTERVAL = MINUTE;

static gboolean once;

/* With `failover: auto`, feed_start returns only on the elected host. */
static bool is_publishing(void *) {
    return true;
}

/* Returns when `feed` is cancelled, by a signal or by a failover. */
static bool monitor_feed(const Feed *feed, const CountsLogger *counts_logger, GError **error) {
    g_autoptr(DeliveryWorkers) workers = delivery_workers_start(&(DeliveryOptions){
        .config = feed->context->config, .is_publishing = is_publishing, .cancel = feed->cancel});
    int64_t next_log_time = clock_get_monotonic() + COUNTS_LOG_INTERVAL;
    while (cancel_sleep(feed->cancel, STATE_POLL_INTERVAL)) {
        if (state_is_lost(feed->context->state))
            return fail_with_code(error, ERROR_CORRUPT, "the state database must be rebuilt");
        if (clock_get_monotonic() >= next_log_time) {
            counts_logger_log(counts_logger);
            next_log_time = clock_get_monotonic() + COUNTS_LOG_INTERVAL;
        }
    }
    return true;
}

/* Only the first start can fail. After a failover, feed_start is retried until a server is usable. */
static bool publish_until_cancelled(FeedContext *context, const CountsLogger *counts_logger,
                                    CancelToken *cancel, GError **error) {
    bool has_started = false;
    for (Backoff backoff = {}; !cancel_is_requested(cancel);) {
        g_autoptr(GError) start_error = nullptr;
        g_autoptr(Feed) feed = feed_start(context, cancel, &start_error);
        if (!feed && (!has_started || state_is_lost(context->state)))
            return fail_with_cause(error, &start_error);
        if (!feed) {
            if (!backoff_wait(&backoff, START_ACTIVITY, &start_error, true, cancel, error))
                return false;
            continue;
        }
        has_started = true;
        backoff_record_success(&backoff, START_ACTIVITY);
        if (!monitor_feed(feed, counts_logger, error))
            return false;
    }
    return true;
}

static bool publish_changes(void *cancel, FeedContext *feed, GError **error) {
    g_autoptr(CountsLogger) counts_logger = counts_logger_new(feed);
    bool ok = once ? feed_run_once(feed, cancel, error)
                   : publish_until_cancelled(feed, counts_logger, cancel, error);
    if (ok || !(error_has_code(*error, ERROR_BUSY) || error_has_code(*error, ERROR_USAGE)))
        counts_logger_log(counts_logger);
    return ok;
}

static bool run_feed_command(const Invocation *invocation, GError **error) {
    if (!command_check_may_publish(invocation->config, error))
        return false;
    g_autoptr(GError) feed_error = nullptr;
    if (feed_run_with_context(invocation->config, publish_changes, invocation->cancel, !once,
                              invocation->cancel, &feed_error))
        return !once || change_streams_deliver_all(invocation->config, invocation->cancel, error);
    /* Without --once, a signal is the normal way to stop. */
    if (!once && error_has_code(feed_error, ERROR_CANCELLED))
        return true;
    return fail_with_cause(error, &feed_error);
}

const Command feed_command = {
    .name = "feed",
    .usage = "",
    .summary = "Publish changes, to Kafka or to files",
    .examples = "  rowfold feed\n  rowfold feed --once",
    .options =
        (const GOptionEntry[]){
            {"once", 0, 0, G_OPTION_ARG_NONE, &once,
             "Exit once every change committed before the start is delivered", nullptr},
            {},
        },
    .run = run_feed_command,
};
