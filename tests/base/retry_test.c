#include "base/retry.h"
#include "tests/unit.h"

constexpr unsigned MAX_TEST_ATTEMPT_COUNT = 1000;

/* Fails every attempt with `code`, and returns the attempt count when retry_wait fails. */
static unsigned count_attempts(Retry retry, ErrorCode code, CancelToken *cancel, GError **error) {
    unsigned attempt_count = 0;
    while (attempt_count < MAX_TEST_ATTEMPT_COUNT) {
        g_autoptr(GError) attempt_error = nullptr;
        error_set(&attempt_error, code, "attempt %u", ++attempt_count);
        if (!retry_wait(&retry, &attempt_error, cancel, error))
            break;
    }
    return attempt_count;
}

TEST(delay_doubles_up_to_max_delay) {
    CU_ASSERT_EQUAL(retry_compute_delay(SECOND, 5 * SECOND, 1), SECOND);
    CU_ASSERT_EQUAL(retry_compute_delay(SECOND, 5 * SECOND, 3), 4 * SECOND);
    CU_ASSERT_EQUAL(retry_compute_delay(SECOND, 5 * SECOND, 4), 5 * SECOND);
    CU_ASSERT_EQUAL(retry_compute_delay(SECOND, 5 * SECOND, UINT_MAX), 5 * SECOND);
}

TEST(delay_is_constant_without_max_delay) {
    CU_ASSERT_EQUAL(retry_compute_delay(SECOND, 0, 5), SECOND);
}

TEST(attempt_limit_returns_last_error) {
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_EQUAL(count_attempts((Retry){.max_attempt_count = 3}, ERROR_UNAVAILABLE, nullptr, &error), 3);
    CU_ASSERT_STRING_EQUAL(error_get_message(error), "attempt 3");
}

TEST(non_retryable_error_is_returned_immediately) {
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_EQUAL(count_attempts((Retry){}, ERROR_DENIED, nullptr, &error), 1);
    CU_ASSERT(error_has_code(error, ERROR_DENIED));
}

TEST(lock_retry_polls_only_busy_errors_until_timeout) {
    CU_ASSERT_EQUAL(count_attempts(retry_create_for_lock(SECOND), ERROR_UNAVAILABLE, nullptr, nullptr), 1);
    g_autoptr(GError) error = nullptr;
    int64_t start_time = clock_get_monotonic();
    CU_ASSERT(count_attempts(retry_create_for_lock(20 * MILLISECOND), ERROR_BUSY, nullptr, &error) > 1);
    CU_ASSERT(clock_get_monotonic() - start_time >= 20 * MILLISECOND);
    CU_ASSERT(error_has_code(error, ERROR_BUSY));
}

TEST(cancellation_interrupts_retry_delay) {
    g_autoptr(CancelToken) cancel = cancel_new(nullptr);
    g_autoptr(GError) error = nullptr;
    cancel_request(cancel);
    int64_t start_time = clock_get_monotonic();
    CU_ASSERT_EQUAL(count_attempts((Retry){.first_delay = MINUTE}, ERROR_UNAVAILABLE, cancel, &error), 1);
    CU_ASSERT(error_has_code(error, ERROR_CANCELLED));
    CU_ASSERT(clock_get_monotonic() - start_time < MINUTE);
}
