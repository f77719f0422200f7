#include "export/feed/repair/sweeper.h"

#include "base/lock.h"
#include "base/log.h"
#include "export/feed/context/binding.h"
#include "export/feed/repair/sweep.h"
#include "export/feed/state/sweeps.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr int64_t MIN_DEFAULT_INTERVAL = MINUTE;
constexpr int64_t POSTPONEMENT = HOUR;

/* Lets a daily export finish later than the previous one, or cross a daylight saving change, with no sweep.
 */
constexpr int64_t SCHEDULE_GRACE_PERIOD = 6 * HOUR;

static const char OVERDUE_REASON[] = "no sweep or export has checked for unlogged writes for a day or more";

/* Delays after a sweep, as multiples of its duration, so that repeated requests cannot cause continuous
 * sweeps. */
constexpr int64_t PERIODIC_DELAY_FACTOR = 10;
constexpr int64_t REQUESTED_DELAY_FACTOR = 4;

typedef struct {
    SweepStatus status;
    bool has_current_reason;
    int64_t next_periodic_time, next_requested_time;
    int64_t postponement_end_time; /* monotonic */
    CancelToken *sweep_cancel;     /* set while `status.running` */
    Progress progress;
    GError *error;
    Backoff backoff;
} SweepSchedule;

struct Sweeper {
    FeedContext *feed;
    CaptureMode mode;
    CancelToken *cancel;
    pthread_t thread;
    /* Guards `status`, `next_requested_time`, `postponement_end_time`, `sweep_cancel` and `error`. */
    pthread_mutex_t mutex;
    SweepSchedule *schedules;
};

static bool find_periodic_reason(FeedContext *feed, const FeedDataset *dataset, CaptureMode mode,
                                 CancelToken *cancel, const char **reason, GError **error) {
    if (mode != CAPTURE_BINLOG) {
        *reason = mode == CAPTURE_POLL ? "polling cannot detect deletes or late commits"
                                       : "changes are detected only by sweeps";
        return true;
    }
    g_autoptr(Connection) connection = nullptr;
    g_auto(Binding) binding = {};
    if (!binding_connect(&connection, feed, cancel, error) ||
        !binding_refresh_traced(&binding, feed, dataset, connection, error))
        return false;
    *reason = g_intern_string(binding.trace->untraceable_reason);
    return true;
}

static int64_t get_configured_period(const Config *config, const DatasetConfig *dataset) {
    return dataset->sweep ? dataset->sweep : config->feed.sweep;
}

int64_t sweeper_get_max_comparison_age(const Config *config, const DatasetConfig *dataset) {
    return MAX(get_configured_period(config, dataset), DAY + (dataset->schedule ? SCHEDULE_GRACE_PERIOD : 0));
}

/* `*deadline` is the real time at which `dataset` needs a sweep even with no other reason. */
static bool get_sweep_deadline(FeedContext *feed, const FeedDataset *dataset, int64_t *deadline,
                               GError **error) {
    int64_t comparison_time;
    if (!state_get_comparison_time(feed->state, dataset->scope, &comparison_time, error))
        return false;
    *deadline = comparison_time + sweeper_get_max_comparison_age(feed->config, dataset->config);
    return true;
}

bool sweeper_find_reason(FeedContext *feed, const FeedDataset *dataset, CaptureMode mode, CancelToken *cancel,
                         const char **reason, GError **error) {
    int64_t deadline;
    if (!find_periodic_reason(feed, dataset, mode, cancel, reason, error) ||
        !get_sweep_deadline(feed, dataset, &deadline, error))
        return false;
    if (!*reason && clock_get_realtime() >= deadline)
        *reason = OVERDUE_REASON;
    return true;
}

int64_t sweeper_compute_period(const Config *config, const DatasetConfig *dataset, int64_t duration) {
    int64_t configured_period = get_configured_period(config, dataset);
    return configured_period ? configured_period
                             : MAX(MIN_DEFAULT_INTERVAL, PERIODIC_DELAY_FACTOR * duration);
}

static bool update_periodic_reason(Sweeper *sweeper, const FeedDataset *dataset, GError **error) {
    SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    const char *reason;
    if (!find_periodic_reason(sweeper->feed, dataset, sweeper->mode, sweeper->cancel, &reason, error))
        return false;
    SCOPED_LOCK(&sweeper->mutex);
    schedule->status.periodic_reason = reason;
    schedule->has_current_reason = true;
    return true;
}

static void clear_postponement(SweepSchedule *schedule) {
    schedule->postponement_end_time = 0;
    schedule->status.postponed_until = 0;
}

static bool claim_sweep_if_due(Sweeper *sweeper, const FeedDataset *dataset, bool requested,
                               bool periodic_allowed, int64_t deadline) {
    SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    SCOPED_LOCK(&sweeper->mutex);
    /* The capture thread built its trace at another time, possibly with other grants. */
    if (!schedule->status.periodic_reason)
        schedule->status.periodic_reason = dataset->untraceable_reason;
    int64_t now = clock_get_monotonic();
    int64_t realtime = clock_get_realtime();
    schedule->status.due_time =
        schedule->status.periodic_reason ? realtime + MAX(schedule->next_periodic_time - now, 0) : deadline;
    if (now < schedule->postponement_end_time)
        return false;
    schedule->status.postponed_until = 0;
    schedule->status.running = (requested && now >= schedule->next_requested_time) ||
                               (periodic_allowed && realtime >= schedule->status.due_time);
    if (schedule->status.running)
        schedule->sweep_cancel = cancel_new(sweeper->cancel);
    return schedule->status.running;
}

static bool run_sweep_if_due(Sweeper *sweeper, const FeedDataset *dataset, GError **error) {
    FeedContext *feed = sweeper->feed;
    SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    SweepConditions conditions;
    if (!state_read_sweep_conditions(feed->state, dataset->scope, &conditions, error))
        return false;
    bool requested = conditions.is_requested;
    /* Each sweep restarts the in-flight batches, so none would complete if delivery took longer than the
     * period. */
    bool periodic_allowed = !conditions.is_restarting;
    if (!schedule->has_current_reason && !update_periodic_reason(sweeper, dataset, error))
        return false;
    int64_t deadline;
    if (!get_sweep_deadline(feed, dataset, &deadline, error))
        return false;
    if (!claim_sweep_if_due(sweeper, dataset, requested, periodic_allowed, deadline))
        return true;
    int64_t start_time = clock_get_monotonic();
    int64_t start_realtime = clock_get_realtime();
    const char *reason = schedule->status.periodic_reason ? schedule->status.periodic_reason : OVERDUE_REASON;
    g_autoptr(GError) sweep_error = nullptr;
    bool ok = sweep_dataset(feed, dataset, reason, &schedule->progress, schedule->sweep_cancel, &sweep_error);
    int64_t end_time = clock_get_monotonic();
    SCOPED_LOCK(&sweeper->mutex);
    schedule->status.running = false;
    g_autoptr(CancelToken) sweep_cancel = g_steal_pointer(&schedule->sweep_cancel);
    if (!ok)
        return cancel_is_requested(sweep_cancel) || fail_with_cause(error, &sweep_error);
    clear_postponement(schedule); /* a cancellation came too late */
    schedule->status.finish_time = clock_get_realtime();
    schedule->status.start_time = start_realtime;
    schedule->status.duration = end_time - start_time;
    schedule->next_requested_time = end_time + REQUESTED_DELAY_FACTOR * (end_time - start_time);
    schedule->status.period = sweeper_compute_period(feed->config, dataset->config, end_time - start_time);
    schedule->next_periodic_time = end_time + schedule->status.period;
    schedule->has_current_reason = !requested; /* the cause may have been DDL */
    return true;
}

static void *run_sweeper(void *argument) {
    Sweeper *sweeper = argument;
    FeedContext *feed = sweeper->feed;
    do {
        for (size_t i = 0; i < feed->dataset_count; i++) {
            Backoff *backoff = &sweeper->schedules[i].backoff;
            if (clock_get_monotonic() < backoff->next_attempt_time)
                continue;
            g_autofree char *activity = g_strdup_printf("sweep `%s`", feed->datasets[i].config->name);
            g_autoptr(GError) local_error = nullptr;
            int64_t start_time = clock_get_monotonic();
            if (run_sweep_if_due(sweeper, &feed->datasets[i], &local_error)) {
                backoff_record_success(backoff, activity);
            } else {
                backoff_record_failure(backoff, activity, local_error);
                backoff->next_attempt_time +=
                    REQUESTED_DELAY_FACTOR * MIN(clock_get_monotonic() - start_time, MINUTE);
            }
            SCOPED_LOCK(&sweeper->mutex);
            int64_t *failing_since = &sweeper->schedules[i].status.failing_since;
            if (!local_error)
                *failing_since = 0;
            else if (!*failing_since)
                *failing_since = clock_get_realtime();
            g_clear_error(&sweeper->schedules[i].error);
            sweeper->schedules[i].error = g_steal_pointer(&local_error);
        }
    } while (cancel_sleep(sweeper->cancel, STATE_POLL_INTERVAL));
    return nullptr;
}

Sweeper *sweeper_start(FeedContext *feed, CaptureMode mode, CancelToken *cancel) {
    Sweeper *sweeper = g_new(Sweeper, 1);
    *sweeper = (Sweeper){.feed = feed,
                         .mode = mode,
                         .cancel = cancel,
                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                         .schedules = g_new0(SweepSchedule, feed->dataset_count)};
    for (size_t i = 0; i < feed->dataset_count; i++)
        sweeper->schedules[i].progress = sweep_create_progress();
    sweeper->thread = thread_start("sweep", run_sweeper, sweeper);
    return sweeper;
}

void sweeper_free(Sweeper *sweeper) {
    pthread_join(sweeper->thread, nullptr);
    for (size_t i = 0; i < sweeper->feed->dataset_count; i++)
        g_clear_error(&sweeper->schedules[i].error);
    g_free(sweeper->schedules);
    g_free(sweeper);
}

SweepStatus sweeper_get_status(Sweeper *sweeper, const FeedDataset *dataset) {
    SCOPED_LOCK(&sweeper->mutex);
    const SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    SweepStatus status = schedule->status;
    status.wait_reason = schedule->progress.wait_reason;
    return status;
}

GError *sweeper_get_error(Sweeper *sweeper, const FeedDataset *dataset) {
    SCOPED_LOCK(&sweeper->mutex);
    const GError *sweep_error = sweeper->schedules[dataset->index].error;
    return sweep_error ? g_error_copy(sweep_error) : nullptr;
}

bool sweeper_skip_delay(Sweeper *sweeper, const FeedDataset *dataset) {
    SCOPED_LOCK(&sweeper->mutex);
    SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    bool was_postponed = schedule->status.postponed_until != 0;
    schedule->next_requested_time = 0;
    clear_postponement(schedule);
    return was_postponed;
}

bool sweeper_cancel_sweep(Sweeper *sweeper, const FeedDataset *dataset, int64_t *postponed_until,
                          GError **error) {
    SCOPED_LOCK(&sweeper->mutex);
    SweepSchedule *schedule = &sweeper->schedules[dataset->index];
    if (!schedule->status.running && !schedule->status.failing_since)
        return fail_with_code(error, ERROR_BUSY, "no sweep of `%s` is running", dataset->config->name);
    if (schedule->sweep_cancel)
        cancel_request(schedule->sweep_cancel);
    schedule->postponement_end_time = clock_get_monotonic() + POSTPONEMENT;
    schedule->status.postponed_until = clock_get_realtime() + POSTPONEMENT;
    *postponed_until = schedule->status.postponed_until;
    log_warning(
        "the sweep of `%s` was cancelled, so the changes that it would find stay unpublished; it starts "
        "again in %.0f minutes, or after POST /sweep/%s",
        dataset->config->name, (double)POSTPONEMENT / MINUTE, dataset->config->name);
    return true;
}
