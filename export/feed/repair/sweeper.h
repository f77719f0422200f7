/* Runs requested and periodic sweeps, one at a time, on a dedicated thread. */
#pragma once

#include "export/feed/context/context.h"
#include "sched/progress.h"

typedef struct Sweeper Sweeper;

typedef struct {
    bool running;
    const char *periodic_reason;               /* null if swept only on request or when overdue */
    int64_t start_time, finish_time, duration; /* of the last sweep; 0 before the first */
    int64_t period;
    int64_t due_time;        /* real time of the next sweep that is not requested; 0 if not yet known */
    int64_t failing_since;   /* 0 if the last attempt succeeded */
    int64_t postponed_until; /* real time; 0 unless a cancelled sweep is waiting */
    WaitReason wait_reason;
} SweepStatus;

/* In binlog mode only datasets with an `untraceable_reason` are swept periodically; otherwise all are. The
 * others are swept when overdue: see sweeper_get_max_comparison_age. */
Sweeper *sweeper_start(FeedContext *feed, CaptureMode mode, CancelToken *cancel);

/* Joins the thread. First request the `cancel` that was passed to sweeper_start. */
void sweeper_free(Sweeper *sweeper);

SweepStatus sweeper_get_status(Sweeper *sweeper, const FeedDataset *dataset);

/* Why the last attempt to sweep `dataset` failed, or null. The caller frees the result. */
GError *sweeper_get_error(Sweeper *sweeper, const FeedDataset *dataset);

/* Lets a requested sweep of `dataset` start without the delay after the previous sweep. Also ends a
 * postponement, and returns whether there was one. */
bool sweeper_skip_delay(Sweeper *sweeper, const FeedDataset *dataset);

/* Stops the sweep of `dataset`, and starts none before the real time `*postponed_until`. Its request stays
 * pending, because changes may depend on it. Fails with ERROR_BUSY if none is running or being retried. */
[[nodiscard]] bool sweeper_cancel_sweep(Sweeper *sweeper, const FeedDataset *dataset,
                                        int64_t *postponed_until, GError **error);

/* Sets `*reason` to why `dataset` needs periodic sweeps in `mode` or is overdue (a static string), or to
 * null. */
[[nodiscard]] bool sweeper_find_reason(FeedContext *feed, const FeedDataset *dataset, CaptureMode mode,
                                       CancelToken *cancel, const char **reason, GError **error);

/* The time with no sweep or export comparison after which `dataset` is swept, in microseconds. This finds the
 * writes that the binary log omits. */
int64_t sweeper_get_max_comparison_age(const Config *config, const DatasetConfig *dataset);

/* The delay between periodic sweeps after one that took `duration`; both in microseconds. */
int64_t sweeper_compute_period(const Config *config, const DatasetConfig *dataset, int64_t duration);
