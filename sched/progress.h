/* The progress of a long operation. Workers increment it; any thread may read it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "sched/pool.h"

typedef enum { WAIT_NONE, WAIT_THREADS_RUNNING, WAIT_REPLICA_LAG, WAIT_SCHEMA_CHANGE } WaitReason;

/* The documented `waiting_for` of /status; null for WAIT_NONE. */
const char *wait_reason_get_name(WaitReason reason);

typedef struct {
    const char *activity;       /* such as "export" */
    int64_t interval;           /* microseconds between reports; 0 for the default */
    _Atomic int64_t start_time; /* monotonic start time; 0 while planning */
    _Atomic uint64_t document_count, expected_document_count;
    _Atomic uint64_t byte_count, expected_byte_count; /* bytes of JSON */
    _Atomic uint64_t shard_count, expected_shard_count;
    _Atomic WaitReason wait_reason;
    _Atomic unsigned restart_count; /* progress_reset keeps it */
} Progress;

/* Returns `byte_count` / `expected_byte_count`, at most 0.99. */
double progress_get_fraction(const Progress *progress);

/* Like pool_finish, and reports progress while it waits: as a transient line on a terminal, else in the log.
 */
[[nodiscard]] bool progress_wait_for_pool(const Progress *progress, Pool *pool, GError **error);

void progress_reset(Progress *progress);
