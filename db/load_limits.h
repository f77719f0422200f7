/* Makes exports and sweeps wait while the server is above source.max_threads_running or
 * source.max_replica_lag. */
#pragma once

#include "db/replica.h"
#include "db/sessions.h"
#include "sched/progress.h"

/* Zero-initialize the other members. Not thread-safe. */
typedef struct {
    const SourceConfig *source;
    Progress *progress; /* receives the `wait_reason` */
    ReplicaStatus replica;
    int64_t next_check_time, next_log_time;
    bool is_exceeded;
} LoadLimits;

static inline bool load_limits_are_configured(const SourceConfig *source) {
    return source->max_threads_running || source->max_replica_lag;
}

/* Samples the server, and sets `is_exceeded` and `next_check_time`. `own_ids` are the sessions of the caller,
 * which do not count as load. Fails with ERROR_DENIED if the account cannot query a replica's lag. */
[[nodiscard]] bool load_limits_check(LoadLimits *limits, Connection *connection, const SessionIds *own_ids,
                                     GError **error);
