#include "sched/rate_limiter.h"

#include "base/clock.h"

/* The maximum idle time that is credited, which bounds the burst after a pause. */
constexpr int64_t MAX_BURST_DURATION = 100 * MILLISECOND;
constexpr int64_t RATE_POLL_INTERVAL = 100 * MILLISECOND;

static _Atomic int64_t rate_override = NO_RATE_OVERRIDE;

void rate_limiter_override_rates(int64_t units_per_second) {
    rate_override = units_per_second;
}

int64_t rate_limiter_get_rate(const RateLimiter *limiter) {
    int64_t rate = rate_override;
    return rate == NO_RATE_OVERRIDE ? limiter->units_per_second : rate;
}

/* Returns the monotonic time until which the caller must sleep. */
static int64_t reserve_time(RateLimiter *limiter, uint64_t unit_count, int64_t rate) {
    int64_t now = clock_get_monotonic(), duration = (int64_t)unit_count * SECOND / rate;
    int64_t previous_time = limiter->next_allowed_time, next_time;
    do
        next_time = MAX(previous_time, now - MAX_BURST_DURATION) + duration;
    while (!atomic_compare_exchange_weak(&limiter->next_allowed_time, &previous_time, next_time));
    return next_time;
}

bool rate_limiter_consume(RateLimiter *limiter, uint64_t unit_count, CancelToken *cancel, GError **error) {
    int64_t rate = rate_limiter_get_rate(limiter);
    int64_t deadline = rate ? reserve_time(limiter, unit_count, rate) : 0;
    while (clock_get_monotonic() < deadline &&
           cancel_sleep(cancel, MIN(deadline - clock_get_monotonic(), RATE_POLL_INTERVAL))) {
        if (rate_limiter_get_rate(limiter) != rate) { /* the time reserved at the old rate is void */
            limiter->next_allowed_time = 0;
            break;
        }
    }
    return cancel_check(cancel, error);
}
