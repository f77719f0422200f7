/* The state that the steps of a cluster run share besides the plan. It outlives the commit, so that a late
 * worker or a second commit can detect that the run is committed. */
#pragma once

#include "export/full/staged_run.h"

typedef struct {
    json_t *json; /* owns the strings */
    const DatasetConfig *dataset;
    const char *server;
    int64_t started;       /* to the millisecond, as in a manifest */
    int64_t last_sequence; /* the newest finished run's sequence at planning time */
    const char *run;       /* the finished run's name; null until it is committed */
} ClusterJob;

[[nodiscard]] bool cluster_job_write(const StagedRun *staged_run, const char *server, int64_t last_sequence,
                                     GError **error);

ClusterJob *cluster_job_read(const Config *config, const char *path, GError **error);
void cluster_job_free(ClusterJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClusterJob, cluster_job_free)

/* Loads the shared staged run at `path`. Fails unless `catalog` would produce the same parts as the
 * planner's. */
StagedRun *cluster_job_load_staged_run(const ClusterJob *job, const Catalog *catalog, const char *path,
                                       GError **error);

/* Serializes the commits of one run. */
FileLock *cluster_job_acquire_lock(const char *path, CancelToken *cancel, GError **error);

/* Records the finished run's name. */
[[nodiscard]] bool cluster_job_mark_committed(const ClusterJob *job, const char *path, const char *run,
                                              GError **error);

/* After cluster_job_mark_committed: removes the plan, the part journal and the parts. Logs failures. */
void cluster_job_clean_directory(const char *path);
