#include "base/clock.h"
#include "sched/rate_limiter.h"
#include "tests/unit.h"

TEST(rate_is_limited_after_idle_period) {
    RateLimiter limiter = {.units_per_second = 1000};
    int64_t start_time = clock_get_monotonic();
    for (int i = 0; i < 10; i++)
        CU_ASSERT(rate_limiter_consume(&limiter, 25, nullptr, nullptr));
    /* 250 ms, minus the 100 ms burst credit. */
    CU_ASSERT(clock_get_monotonic() - start_time >= 140 * MILLISECOND);
}

TEST(zero_rate_never_delays) {
    RateLimiter limiter = {};
    CU_ASSERT(rate_limiter_consume(&limiter, UINT32_MAX, nullptr, nullptr));
    CU_ASSERT_EQUAL(limiter.next_allowed_time, 0);
}

TEST(cancellation_interrupts_delay) {
    RateLimiter limiter = {.units_per_second = 1};
    g_autoptr(CancelToken) cancel = cancel_new(nullptr);
    g_autoptr(GError) error = nullptr;
    int64_t start_time = clock_get_monotonic();
    cancel_request(cancel);
    CU_ASSERT(!rate_limiter_consume(&limiter, 120, cancel, &error) && error_has_code(error, ERROR_CANCELLED));
    CU_ASSERT(clock_get_monotonic() - start_time < MINUTE);
}

TEST(override_replaces_rate_until_it_is_cleared) {
    RateLimiter limiter = {.units_per_second = 1};
    rate_limiter_override_rates(0);
    CU_ASSERT(rate_limiter_consume(&limiter, 1, nullptr, nullptr));
    CU_ASSERT_EQUAL(limiter.next_allowed_time, 0);
    rate_limiter_override_rates(NO_RATE_OVERRIDE);
    CU_ASSERT_EQUAL(rate_limiter_get_rate(&limiter), 1);
}
