/* Chooses the children that are cheaper to scan into a spool than to look up, and scans them. */
#pragma once

#include "db/snapshot.h"
#include "export/document/build/spool.h"
#include "export/plan/plan.h"
#include "sched/pool.h"
#include "sched/rate_limiter.h"

typedef struct SpoolLoader SpoolLoader;

typedef struct {
    double bytes;
    size_t spool_count;
} SpoolBudget;

/* The budget for all spools of a run with `json_size` bytes of JSON. */
SpoolBudget spool_budget_compute(const char *directory, double json_size);

/* What the scans run on. */
typedef struct {
    Pool *pool;
    unsigned thread_count;
    Snapshot *snapshot;
    RateLimiter *rate_limiter; /* is charged after each section */
    CancelToken *cancel;
} SpoolReaders;

/* Submits the scans for a fresh plan that will be built completely, and deducts them from `budget`. The jobs
 * never fail: a child that cannot be spooled is read through its index. A child that can share the scan of
 * one of `producers` (BoundDefinition) gets its rows from spool_loader_add_root instead. */
SpoolLoader *spool_loader_start(SpoolReaders readers, const BoundDefinition *definition, const Plan *plan,
                                const GPtrArray *producers, const char *directory, SpoolBudget *budget);
void spool_loader_free(SpoolLoader *loader);

/* Whether `loader` consumes the scan of `producer`, or of any dataset if `producer` is null. */
bool spool_loader_shares_scan(const SpoolLoader *loader, const BoundDefinition *producer);

/* Thread-safe. Call exactly once per root of `producer`, then call spool_loader_finish_shared_scans. */
void spool_loader_add_root(SpoolLoader *loader, const BoundDefinition *producer, const Row *root);
void spool_loader_finish_shared_scans(SpoolLoader *loader);

/* For builder_use_spools, once the pool is idle. The array contains only complete spools. */
Spool *const *spool_loader_get_spools(const SpoolLoader *loader);
