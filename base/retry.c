#include "base/retry.h"

constexpr int64_t FIRST_LOCK_DELAY = MILLISECOND / 20;
constexpr int64_t MAX_LOCK_DELAY = 10 * MILLISECOND;
constexpr unsigned MAX_DOUBLING_COUNT = 20;

static bool is_busy(const GError *error) {
    return error_has_code(error, ERROR_BUSY);
}

Retry retry_create_for_lock(int64_t timeout) {
    return (Retry){.is_retryable = is_busy,
                   .timeout = timeout,
                   .first_delay = FIRST_LOCK_DELAY,
                   .max_delay = MAX_LOCK_DELAY};
}

int64_t retry_compute_delay(int64_t first_delay, int64_t max_delay, unsigned failure_count) {
    g_assert(failure_count >= 1);
    return MIN(first_delay << MIN(failure_count - 1, MAX_DOUBLING_COUNT), MAX(first_delay, max_delay));
}

bool retry_wait(Retry *retry, GError **attempt_error, CancelToken *cancel, GError **error) {
    g_assert(*attempt_error);
    int64_t now = clock_get_monotonic();
    if (retry->failure_count++ == 0)
        retry->first_failure_time = now;
    bool is_retryable = (retry->is_retryable ? retry->is_retryable : error_is_retryable)(*attempt_error);
    bool is_expired = retry->timeout && now - retry->first_failure_time >= retry->timeout;
    if (!is_retryable || is_expired || retry->failure_count == retry->max_attempt_count)
        return fail_with_cause(error, attempt_error);
    cancel_sleep(cancel, retry_compute_delay(retry->first_delay, retry->max_delay, retry->failure_count));
    return cancel_check(cancel, error);
}
