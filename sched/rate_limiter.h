/* Limits the combined rate of the threads that share it. */
#pragma once

#include <stdatomic.h>

#include "base/cancel.h"

typedef struct {
    int64_t units_per_second; /* 0 is no limit */
    _Atomic int64_t next_allowed_time;
} RateLimiter;

constexpr int64_t NO_RATE_OVERRIDE = -1;

/* Replaces `units_per_second` of every limiter in the process, until it is called with NO_RATE_OVERRIDE.
 * Thread-safe. */
void rate_limiter_override_rates(int64_t units_per_second);

/* The override if there is one, else `units_per_second`. */
int64_t rate_limiter_get_rate(const RateLimiter *limiter);

/* Accounts for `unit_count` units of completed work, and sleeps until the rate is within the limit, or the
 * limit changes. */
[[nodiscard]] bool rate_limiter_consume(RateLimiter *limiter, uint64_t unit_count, CancelToken *cancel,
                                        GError **error);
