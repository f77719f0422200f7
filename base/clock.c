#include "base/clock.h"

#include <glib.h>
#include <time.h>

int64_t clock_get_realtime(void) {
    return g_get_real_time();
}

int64_t clock_get_monotonic(void) {
    return g_get_monotonic_time();
}

char *clock_format_time(int64_t time) {
    time_t seconds = time / SECOND;
    struct tm fields;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &fields));
    return g_strdup_printf("%s.%03dZ", text, (int)(time % SECOND / MILLISECOND));
}

bool clock_parse_time(const char *text, int64_t *time) {
    g_autoptr(GDateTime) date_time = g_date_time_new_from_iso8601(text, nullptr);
    if (date_time)
        *time = g_date_time_to_unix(date_time) * SECOND + g_date_time_get_microsecond(date_time);
    return date_time != nullptr;
}

bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline) {
    struct timespec deadline_spec = {deadline / SECOND, deadline % SECOND * 1000};
    return pthread_cond_timedwait(condition, mutex, &deadline_spec) == 0;
}

void clock_init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}
