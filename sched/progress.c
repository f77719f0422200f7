#include "sched/progress.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

constexpr int64_t TERMINAL_INTERVAL = 250 * MILLISECOND;
constexpr int64_t LOG_INTERVAL = 10 * SECOND;

const char *wait_reason_get_name(WaitReason reason) {
    static const char *const names[] = {[WAIT_THREADS_RUNNING] = "threads_running",
                                        [WAIT_REPLICA_LAG] = "replica_lag",
                                        [WAIT_SCHEMA_CHANGE] = "schema_change"};
    return names[reason];
}

double progress_get_fraction(const Progress *progress) {
    return MIN((double)progress->byte_count / (double)MAX(progress->expected_byte_count, 1), 0.99);
}

static char *format_progress(const Progress *progress) {
    const char *activity = progress->activity;
    WaitReason wait_reason = progress->wait_reason;
    if (wait_reason != WAIT_NONE)
        return g_strdup_printf("%s: waiting (%s)", activity, wait_reason_get_name(wait_reason));
    if (!progress->start_time)
        return g_strdup_printf("%s: planning", activity);
    double elapsed_seconds = clock_to_seconds(MAX(clock_get_monotonic() - progress->start_time, 1));
    double fraction = progress_get_fraction(progress);
    uint64_t remaining_seconds =
        fraction > 0 ? (uint64_t)(elapsed_seconds * (1 - fraction) / fraction) + 1 : 0;
    g_autofree char *remaining_text =
        fraction > 0
            ? g_strdup_printf("%" PRIu64 ":%02" PRIu64, remaining_seconds / 60, remaining_seconds % 60)
            : g_strdup("unknown time");
    return g_strdup_printf("%s: %.0f%%, %" PRIu64 " of %" PRIu64
                           " shards, %.0f documents/s, %.1f MB/s, %s left",
                           activity, 100 * fraction, progress->shard_count, progress->expected_shard_count,
                           (double)progress->document_count / elapsed_seconds,
                           (double)progress->byte_count / 1e6 / elapsed_seconds, remaining_text);
}

bool progress_wait_for_pool(const Progress *progress, Pool *pool, GError **error) {
    bool is_terminal = log_is_terminal();
    int64_t interval = progress->interval ? progress->interval
                       : is_terminal      ? TERMINAL_INTERVAL
                                          : LOG_INTERVAL;
    while (!pool_wait_until_idle(pool, interval)) {
        g_autofree char *line = format_progress(progress);
        if (is_terminal)
            log_write_transient(line);
        else
            log_info("%s", line);
    }
    return pool_finish(pool, error);
}

void progress_reset(Progress *progress) {
    progress->start_time = 0;
    progress->wait_reason = WAIT_NONE;
    progress->document_count = progress->byte_count = progress->shard_count = 0;
    progress->expected_document_count = progress->expected_byte_count = progress->expected_shard_count = 0;
}
