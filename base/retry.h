/* The shared retry loop: which errors are retried, how often, and with what delay.
 *
 *     for (Retry retry = {.max_attempt_count = 3, .first_delay = SECOND};;) {
 *         g_autoptr(GError) local_error = nullptr;
 *         if (attempt_operation(&local_error))
 *             return true;
 *         if (!retry_wait(&retry, &local_error, cancel, error))
 *             return false;
 *     }
 */
#pragma once

#include "base/cancel.h"
#include "base/clock.h"

/* Durations are in microseconds. Not thread-safe. */
typedef struct {
    bool (*is_retryable)(const GError *error); /* null is error_is_retryable */
    unsigned max_attempt_count;                /* 0 is no limit */
    int64_t timeout;                           /* counted from the first failure; 0 is no limit */
    int64_t first_delay, max_delay;            /* the delay doubles up to `max_delay`; 0 keeps it constant */

    /* Set by retry_wait. */
    unsigned failure_count;
    int64_t first_failure_time;
} Retry;

/* Polls for a lock that another process holds (ERROR_BUSY), for up to `timeout`; 0 is no limit. */
Retry retry_create_for_lock(int64_t timeout);

/* Returns the delay after `failure_count` failures. `failure_count` must be at least 1. */
int64_t retry_compute_delay(int64_t first_delay, int64_t max_delay, unsigned failure_count);

/* Sleeps until the next attempt is due. Moves `*attempt_error` to `error` instead if it is not retryable or
 * a limit is reached. Fails with ERROR_CANCELLED if `cancel` is requested. */
[[nodiscard]] bool retry_wait(Retry *retry, GError **attempt_error, CancelToken *cancel, GError **error);
