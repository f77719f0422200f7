#include "export/feed/counts_logger.h"

#include <inttypes.h>

#include "base/log.h"
#include "export/feed/state/reports.h"

struct CountsLogger {
    FeedContext *feed;
    FeedCounts *initial_counts;
};

/* Returns null if the state cannot be read, which the feed itself reports. */
static FeedCounts *read_counts(FeedContext *feed) {
    g_autofree FeedCounts *counts = g_new(FeedCounts, feed->dataset_count);
    if (!state_read_counts(feed->state, feed->scopes, feed->dataset_count, counts, nullptr))
        return nullptr;
    return g_steal_pointer(&counts);
}

CountsLogger *counts_logger_new(FeedContext *feed) {
    CountsLogger *logger = g_new(CountsLogger, 1);
    *logger = (CountsLogger){feed, read_counts(feed)};
    return logger;
}

void counts_logger_free(CountsLogger *logger) {
    g_free(logger->initial_counts);
    g_free(logger);
}

void counts_logger_log(const CountsLogger *logger) {
    g_autofree FeedCounts *counts = read_counts(logger->feed);
    for (size_t i = 0; counts && logger->initial_counts && i < logger->feed->dataset_count; i++) {
        FeedCounts initial = logger->initial_counts[i], current = counts[i];
        log_info("feed `%s`: %" PRId64 " changes in: %" PRId64 " sent, %" PRId64 " deleted, %" PRId64
                 " merged, %" PRId64 " failed, %" PRId64 " pending",
                 logger->feed->datasets[i].config->name, current.marked - initial.marked + initial.pending,
                 current.sent - initial.sent, current.deleted - initial.deleted,
                 current.merged - initial.merged, current.failed - initial.failed, current.pending);
    }
}
