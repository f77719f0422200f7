/* A thread pool with a FIFO job queue. Threads start on demand. */
#pragma once

#include <stdint.h>

#include "base/cancel.h"

typedef struct Pool Pool;

/* `worker_index` is less than the thread count and unique among running jobs, so it can index per-worker
 * state. */
typedef bool (*PoolJob)(void *argument, unsigned worker_index, GError **error);

/* The first failed job requests `cancel_on_failure`, which may be null, and discards the queued jobs. */
Pool *pool_new(const char *thread_name, unsigned thread_count, CancelToken *cancel_on_failure);

/* For short, latency-sensitive jobs: uses SCHED_OTHER, where pool_new uses SCHED_BATCH. */
Pool *pool_new_interactive(const char *thread_name, unsigned thread_count);

/* Thread-safe; may also be called from a job. */
void pool_submit(Pool *pool, PoolJob job, void *argument);

/* True as soon as no job is queued or running; false after `timeout` microseconds. */
bool pool_wait_until_idle(Pool *pool, int64_t timeout);

/* Waits until no job is queued or running, and returns the first failure. */
[[nodiscard]] bool pool_finish(Pool *pool, GError **error);

/* Waits for the jobs first. */
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)
