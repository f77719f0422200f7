/* The export schedule of one dataset. Reads no clock: callers pass `now`, in wall-clock microseconds. */
#pragma once

#include "sched/cron.h"

typedef struct {
    const Cron *cron; /* null if the dataset is exported only on request */
    GTimeZone *zone;
    int64_t covered_until; /* every tick up to this time has had a run */
    int64_t next_tick;     /* the first tick after `covered_until`; 0 without a schedule */
    int64_t retry_at, last_duration;
    unsigned failure_count;
} ExportSchedule;

/* `covered_until` is the start time of the newest run or, without a run, when the dataset was first served.
 */
void export_schedule_set_cron(ExportSchedule *schedule, const Cron *cron, GTimeZone *zone,
                              int64_t covered_until);

/* Returns the start time of the next run, or 0 if there is none. One run covers all missed ticks. */
int64_t export_schedule_get_next_time(const ExportSchedule *schedule);

/* Call periodically: it also corrects `schedule` after a backward clock step. */
bool export_schedule_is_due(ExportSchedule *schedule, int64_t now);

bool export_schedule_is_overdue(const ExportSchedule *schedule, int64_t now);

void export_schedule_record_success(ExportSchedule *schedule, int64_t start_time, int64_t now);

/* Skips the ticks up to `now`, and any pending retry. */
void export_schedule_record_cancellation(ExportSchedule *schedule, int64_t now);

void export_schedule_record_failure(ExportSchedule *schedule, int64_t now);
