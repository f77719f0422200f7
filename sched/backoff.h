/* Exponential backoff with rate-limited logging, for long-lived loops. A zero-initialized Backoff is ready
 * to use. Not thread-safe. */
#pragma once

#include "base/cancel.h"

typedef struct {
    unsigned failure_count;
    unsigned persistent_failure_count; /* consecutive failures that are not retryable */
    int64_t next_attempt_time, last_log_time;
} Backoff;

/* `activity` is a verb phrase for the log message "cannot ACTIVITY". */
void backoff_record_failure(Backoff *backoff, const char *activity, const GError *attempt_error);
void backoff_record_success(Backoff *backoff, const char *activity);

/* Whether `persistent_failure_count` has reached the limit at which waiting callers receive the error. */
bool backoff_is_exhausted(const Backoff *backoff);

/* Records `*attempt_error` and sleeps until the next attempt. Fails if `cancel` is requested. Unless
 * `retry_forever`, also moves `*attempt_error` to `error` if it needs an operator or `backoff` is exhausted.
 */
[[nodiscard]] bool backoff_wait(Backoff *backoff, const char *activity, GError **attempt_error,
                                bool retry_forever, CancelToken *cancel, GError **error);

typedef bool (*RetryCallback)(void *context, GError **error);

/* Calls `attempt` until it succeeds or backoff_wait fails. */
[[nodiscard]] bool backoff_retry(const char *activity, RetryCallback attempt, void *context,
                                 bool retry_forever, CancelToken *cancel, GError **error);
