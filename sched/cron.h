/* Five-field cron schedules: minute, hour, day of month, month, day of week. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* A bit for each value that matches. */
typedef struct {
    uint64_t minutes, hours, days, months, weekdays;
    bool matches_either_day; /* both day fields are restricted, so a match in one is enough */
} Cron;

[[nodiscard]] bool cron_parse(const char *text, Cron *cron, GError **error);

/* Returns the first scheduled time later than `after`. Across a UTC offset change, a schedule with fixed
 * hours runs once: a skipped time at the end of the gap, and a repeated time at its first occurrence. */
int64_t cron_get_next_time(const Cron *cron, GTimeZone *zone, int64_t after);
