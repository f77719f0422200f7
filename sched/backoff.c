#include "sched/backoff.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"

constexpr int64_t FIRST_RETRY_DELAY = 50 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = 5 * SECOND;
constexpr int64_t FAILURE_LOG_INTERVAL = 30 * SECOND;
constexpr unsigned MAX_PERSISTENT_FAILURE_COUNT = 3;

/* Whether `error` persists until an operator changes the configuration, the grants or the server. */
static bool is_operator_action_required(const GError *error) {
    return error_has_code(error, ERROR_USAGE) || error_has_code(error, ERROR_DENIED) ||
           error_has_code(error, ERROR_NOT_FOUND) || error_has_code(error, ERROR_UNSUPPORTED) ||
           error_has_code(error, ERROR_POSITION_LOST);
}

void backoff_record_failure(Backoff *backoff, const char *activity, const GError *attempt_error) {
    if (error_has_code(attempt_error, ERROR_CANCELLED))
        return;
    int64_t now = clock_get_monotonic();
    if (!backoff->failure_count || now - backoff->last_log_time >= FAILURE_LOG_INTERVAL) {
        log_warning("cannot %s, and will keep trying: %s", activity, error_get_message(attempt_error));
        backoff->last_log_time = now;
    }
    backoff->failure_count++;
    backoff->next_attempt_time =
        now + retry_compute_delay(FIRST_RETRY_DELAY, MAX_RETRY_DELAY, backoff->failure_count);
    backoff->persistent_failure_count =
        error_is_retryable(attempt_error) ? 0 : backoff->persistent_failure_count + 1;
}

void backoff_record_success(Backoff *backoff, const char *activity) {
    if (backoff->failure_count)
        log_info("can %s again", activity);
    *backoff = (Backoff){};
}

bool backoff_is_exhausted(const Backoff *backoff) {
    return backoff->persistent_failure_count >= MAX_PERSISTENT_FAILURE_COUNT;
}

bool backoff_wait(Backoff *backoff, const char *activity, GError **attempt_error, bool retry_forever,
                  CancelToken *cancel, GError **error) {
    if (!cancel_check(cancel, error))
        return false;
    if (!retry_forever && is_operator_action_required(*attempt_error))
        return fail_with_cause(error, attempt_error);
    backoff_record_failure(backoff, activity, *attempt_error);
    if (!retry_forever && backoff_is_exhausted(backoff))
        return fail_with_cause(error, attempt_error);
    cancel_sleep(cancel, backoff->next_attempt_time - clock_get_monotonic());
    return cancel_check(cancel, error);
}

bool backoff_retry(const char *activity, RetryCallback attempt, void *context, bool retry_forever,
                   CancelToken *cancel, GError **error) {
    for (Backoff backoff = {};;) {
        g_autoptr(GError) attempt_error = nullptr;
        if (attempt(context, &attempt_error)) {
            backoff_record_success(&backoff, activity);
            return true;
        }
        if (!backoff_wait(&backoff, activity, &attempt_error, retry_forever, cancel, error))
            return false;
    }
}
