/* Waits for a series of schema changes to end, holding no lock. */
#pragma once

#include "db/lock_probe.h"

/* Returns once no table of `uses` is blocked, and none has been altered for `stable_period`, which may be 0.
 * After `timeout`, returns anyway, or fails with ERROR_UNAVAILABLE if a table is blocked. Durations are in
 * microseconds. */
[[nodiscard]] bool schema_wait_until_stable(Connection *connection, const TableUses *uses,
                                            int64_t stable_period, int64_t timeout, GError **error);
