/* Partitions a dataset into shards of equal weight, at existing keys. */
#pragma once

#include "db/snapshot.h"
#include "export/plan/plan.h"
#include "sched/pool.h"

/* Submits the planning jobs to `pool`; `plan` is valid after the pool finishes successfully. `arena` owns the
 * jobs' state until then. A `shard_count` of 0 derives the count from the size. */
void planner_submit(Pool *pool, Arena *arena, Snapshot *snapshot, const BoundDefinition *definition,
                    size_t shard_count, unsigned thread_count, Plan *plan);
