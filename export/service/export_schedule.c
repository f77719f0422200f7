#include "export/service/export_schedule.h"

#include "base/clock.h"

constexpr int64_t MIN_RETRY_DELAY = 5 * SECOND;
constexpr int64_t MAX_RETRY_DELAY = 30 * MINUTE;
constexpr int64_t RETRY_DELAY_FACTOR = 3;
constexpr int64_t MIN_GRACE_PERIOD = MINUTE;
constexpr int64_t MAX_GRACE_PERIOD = 6 * HOUR;

/* A smaller backward clock step must not repeat a run. A larger one means that the clock was wrong before. */
constexpr int64_t MAX_BACKWARD_CLOCK_STEP = DAY;

void export_schedule_set_cron(ExportSchedule *schedule, const Cron *cron, GTimeZone *zone,
                              int64_t covered_until) {
    schedule->cron = cron;
    schedule->zone = zone;
    schedule->covered_until = covered_until;
    schedule->next_tick = cron ? cron_get_next_time(cron, zone, covered_until) : 0;
}

int64_t export_schedule_get_next_time(const ExportSchedule *schedule) {
    return schedule->failure_count ? schedule->retry_at : schedule->next_tick;
}

bool export_schedule_is_due(ExportSchedule *schedule, int64_t now) {
    if (schedule->covered_until > now + MAX_BACKWARD_CLOCK_STEP)
        export_schedule_set_cron(schedule, schedule->cron, schedule->zone, now);
    schedule->retry_at = MIN(schedule->retry_at, now + MAX_RETRY_DELAY);
    int64_t next_time = export_schedule_get_next_time(schedule);
    return next_time && now >= next_time;
}

bool export_schedule_is_overdue(const ExportSchedule *schedule, int64_t now) {
    if (!schedule->next_tick || now < schedule->next_tick)
        return false;
    int64_t period =
        cron_get_next_time(schedule->cron, schedule->zone, schedule->next_tick) - schedule->next_tick;
    return now - schedule->next_tick >
           CLAMP(period / 4, MIN_GRACE_PERIOD, MAX_GRACE_PERIOD) + 2 * schedule->last_duration;
}

void export_schedule_record_success(ExportSchedule *schedule, int64_t start_time, int64_t now) {
    schedule->failure_count = 0;
    schedule->last_duration = CLAMP(now - start_time, 0, MAX_GRACE_PERIOD);
    export_schedule_set_cron(schedule, schedule->cron, schedule->zone,
                             MAX(start_time, schedule->covered_until));
}

void export_schedule_record_cancellation(ExportSchedule *schedule, int64_t now) {
    schedule->failure_count = 0;
    export_schedule_set_cron(schedule, schedule->cron, schedule->zone, MAX(now, schedule->covered_until));
}

void export_schedule_record_failure(ExportSchedule *schedule, int64_t now) {
    int64_t delay = MIN_RETRY_DELAY;
    for (unsigned i = 0; i < schedule->failure_count && delay < MAX_RETRY_DELAY; i++)
        delay *= RETRY_DELAY_FACTOR;
    schedule->failure_count++;
    schedule->retry_at = now + MIN(delay, MAX_RETRY_DELAY);
    /* The backoff never delays the attempt at the next tick. */
    if (schedule->cron)
        schedule->retry_at = MIN(schedule->retry_at, cron_get_next_time(schedule->cron, schedule->zone, now));
}
