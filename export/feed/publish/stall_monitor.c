#include "export/feed/publish/stall_monitor.h"

#include "base/log.h"
#include "export/transport/kafka/inspect.h"
#include "export/transport/transport.h"
#include "sched/thread.h"

constexpr int64_t CHECK_INTERVAL = 500 * MILLISECOND;
constexpr int64_t STALL_TIMEOUT = 2 * SECOND;
constexpr int64_t REPORT_INTERVAL = 30 * SECOND;

struct StallMonitor {
    FeedContext *feed;
    BatchScheduler *scheduler;
    CancelToken *cancel;
    pthread_t thread;
};

/* The producer retries without reporting an error, so a query of the topic's partitions provides the cause.
 * Returns false if the batch was delivered in the meantime. */
static bool report_stall(const StallMonitor *monitor, const FeedDataset *dataset, int64_t wait_start_time) {
    g_autoptr(GError) topic_error = nullptr;
    if (transport_uses_kafka(monitor->feed->config))
        kafka_diagnose_topic(monitor->feed->config, dataset->config->topic, monitor->cancel, &topic_error);
    if (cancel_is_requested(monitor->cancel) ||
        batch_scheduler_get_wait_start_time(monitor->scheduler, dataset) != wait_start_time)
        return false;
    g_autoptr(GError) stall_error = nullptr;
    error_set(&stall_error, ERROR_UNAVAILABLE, "messages to `%s` are unacknowledged after %.0f s%s%s",
              dataset->config->topic, clock_to_seconds(clock_get_monotonic() - wait_start_time),
              topic_error ? ": " : "", topic_error ? topic_error->message : "");
    log_warning("cannot publish `%s`, and will keep trying: %s", dataset->config->name, stall_error->message);
    batch_scheduler_set_stall_error(monitor->scheduler, dataset, wait_start_time, stall_error);
    return true;
}

static void *run_monitor(void *argument) {
    const StallMonitor *monitor = argument;
    const FeedContext *feed = monitor->feed;
    g_autofree int64_t *report_times = g_new0(int64_t, feed->dataset_count);
    while (cancel_sleep(monitor->cancel, CHECK_INTERVAL))
        for (size_t i = 0; i < feed->dataset_count; i++) {
            const FeedDataset *dataset = &feed->datasets[i];
            int64_t wait_start_time = batch_scheduler_get_wait_start_time(monitor->scheduler, dataset);
            int64_t due_time = report_times[i] > wait_start_time ? report_times[i] + REPORT_INTERVAL
                                                                 : wait_start_time + STALL_TIMEOUT;
            if (wait_start_time && clock_get_monotonic() >= due_time &&
                report_stall(monitor, dataset, wait_start_time))
                report_times[i] = clock_get_monotonic();
        }
    return nullptr;
}

StallMonitor *stall_monitor_start(FeedContext *feed, BatchScheduler *scheduler) {
    StallMonitor *monitor = g_new(StallMonitor, 1);
    *monitor = (StallMonitor){.feed = feed, .scheduler = scheduler, .cancel = cancel_new(nullptr)};
    monitor->thread = thread_start("stall-monitor", run_monitor, monitor);
    return monitor;
}

void stall_monitor_stop(StallMonitor *monitor) {
    cancel_request(monitor->cancel);
    pthread_join(monitor->thread, nullptr);
    cancel_free(monitor->cancel);
    g_free(monitor);
}
