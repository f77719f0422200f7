/* Every time and duration in the program is in microseconds. */
#pragma once

#include <pthread.h>
#include <stdint.h>

constexpr int64_t MILLISECOND = 1000;
constexpr int64_t SECOND = 1000 * MILLISECOND;
constexpr int64_t MINUTE = 60 * SECOND;
constexpr int64_t HOUR = 60 * MINUTE;
constexpr int64_t DAY = 24 * HOUR;

/* The wall clock, which can be stepped forward or backward. */
int64_t clock_get_realtime(void);

/* For durations and deadlines. */
int64_t clock_get_monotonic(void);

static inline double clock_to_seconds(int64_t duration) {
    return (double)duration / SECOND;
}

/* Formats `time` as RFC 3339 in UTC, to the millisecond. The caller frees the result. */
char *clock_format_time(int64_t time);
bool clock_parse_time(const char *text, int64_t *time);

/* Waits on `condition` with `mutex` held. Returns false once the monotonic time `deadline` has passed. */
bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);

/* Initializes `condition` on the monotonic clock, as clock_wait_until requires. */
void clock_init_condition(pthread_cond_t *condition);
