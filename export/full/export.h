/* A full export: one run for each requested dataset, all from one snapshot. */
#pragma once

#include "base/file.h"
#include "export/full/staged_run.h"
#include "export/scan/scan.h"

/* The callbacks through which the feed participates in an export. */
typedef struct {
    void *context;
    /* Called before the snapshot. Returns the feed position from which a consumer of the run replays,
     * and sets the run's `*min_version`. */
    json_t *(*get_position)(void *context, const DatasetConfig *dataset, int64_t *min_version,
                            GError **error);
    /* Called when the run is complete but not yet published. */
    bool (*reconcile)(void *context, const StagedRun *staged_run, GError **error);
    /* Called after the reconciled runs are published, or publishing has failed. */
    void (*release)(void *context);
} ExportHooks;

typedef struct {
    const Config *config;
    const GPtrArray *datasets; /* DatasetConfig */
    bool resume;
    const ExportHooks *hooks; /* may be null */
    Progress *progress;
    CancelToken *cancel;
} ExportRequest;

/* Fails with ERROR_BUSY if another export has locked one of the datasets. */
[[nodiscard]] bool export_run(const ExportRequest *request, GError **error);

/* The first step of an export or cluster run: records the feed positions, opens a snapshot, and adds one
 * planned StagedRun per dataset to `staged_runs`, saved as `staging_name` in the dataset's directory. */
Scan *export_begin(const ExportRequest *request, const Catalog *initial_catalog, const char *staging_name,
                   GPtrArray *staged_runs, GError **error);

/* The last step. Requires the dataset locks and every part summary. `start_time` is monotonic. */
[[nodiscard]] bool export_publish(const ExportRequest *request, const GPtrArray *staged_runs,
                                  int64_t start_time, GError **error);

/* Serializes the exports and cleanups of one dataset. Fails with ERROR_BUSY instead of waiting. */
FileLock *export_acquire_lock(const Config *config, const char *dataset, GError **error);
