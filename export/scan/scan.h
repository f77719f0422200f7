/* Builds complete datasets on a thread pool: from one snapshot for exports, in short transactions for
 * sweeps. */
#pragma once

#include "db/snapshot.h"
#include "export/document/build/builder.h"
#include "export/plan/plan.h"
#include "export/scan/spool_loader.h"
#include "sched/progress.h"
#include "sched/rate_limiter.h"

typedef struct {
    const Config *config;
    GPtrArray *datasets;
    CancelToken *cancel; /* also requested when a job fails */
    unsigned thread_count;
    Pool *pool; /* its jobs may call scan_build_range */
    Snapshot *snapshot;
    Catalog *catalog; /* bound within the snapshot */
    GPtrArray *dictionaries;
    RowCache *row_cache; /* for the definitions of `catalog` */
    RateLimiter rate_limiter;
    Progress *progress;
    GHashTable *spool_loaders;    /* by BoundDefinition */
    GPtrArray *dependent_loaders; /* the loaders that consume a shared scan */
    pthread_mutex_t watermarks_mutex;
    GHashTable *watermarks; /* ScanWatermark, by producer name and range start */
    Builder **builders;     /* one per worker */
    int64_t *builder_rates; /* the rate limit that each builder's windows are sized for */
} Scan;

/* `initial_catalog` has the same datasets, bound earlier; it lists the tables that the snapshot must
 * include, and must outlive the scan. */
Scan *scan_open(const Catalog *initial_catalog, unsigned thread_count, SnapshotMode snapshot_mode,
                Progress *progress, CancelToken *cancel, GError **error);
void scan_free(Scan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scan, scan_free)

typedef struct {
    const BoundDefinition *definition;
    size_t shard_count; /* 0 derives it from the size */
    Plan *plan;
} PlanRequest;

[[nodiscard]] bool scan_plan_shards(Scan *scan, const PlanRequest *requests, size_t request_count,
                                    GError **error);

/* Spools the children that are cheaper to scan than to look up. Every range of the plans must be built
 * afterwards. */
[[nodiscard]] bool scan_load_spools(Scan *scan, const PlanRequest *requests, size_t request_count,
                                    GError **error);

/* Whether `definition` consumes a shared scan, and so must be built after scan_finish_shared_scans. */
bool scan_depends_on_shared_scan(const Scan *scan, const BoundDefinition *definition);

/* Call after every range of every dataset that consumes no shared scan has been built. */
void scan_finish_shared_scans(Scan *scan);

typedef bool (*ScanConsumer)(void *context, const Builder *builder, const BuiltDocument *built,
                             GError **error);

/* Appends each document in `range` to `output`, and calls `consume`. Holds a connection only while it reads
 * rows, so that threads can outnumber connections. */
[[nodiscard]] bool scan_build_range(Scan *scan, unsigned worker_index, const BoundDefinition *definition,
                                    KeyRange range, Buffer *output, ScanConsumer consume, void *context,
                                    GError **error);
