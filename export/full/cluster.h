/* An export in three steps, which a cluster engine runs on a shared directory. */
#pragma once

#include "export/full/export.h"
#include "export/full/shards.h"

/* Plans the request's one dataset into a hidden directory of its own, and returns that directory's path. */
char *cluster_plan(const ExportRequest *request, GError **error);

typedef struct {
    const Config *config;
    const char *path; /* the result of cluster_plan, under any mount point */
    WorkerPartition partition;
    unsigned thread_count;
    Progress *progress;
    CancelToken *cancel;
} WorkRequest;

/* Writes the missing or corrupt parts of `request->partition`. Any number of processes may run concurrently,
 * with any partitions. Succeeds without writing if the run is already committed. */
[[nodiscard]] bool cluster_work(const WorkRequest *request, GError **error);

/* Publishes a complete run, unless it is already published, and returns the finished run's path. The dataset
 * is read from the plan, not from `request`. */
char *cluster_commit(const ExportRequest *request, const char *path, GError **error);

/* Lists the paths of the cluster working directories in a dataset's `directory`. */
GPtrArray *cluster_list_directories(const char *directory, GError **error);

/* True if a file in the directory `path` was modified at or after `time`, or if that cannot be determined. */
bool cluster_has_written_since(const char *path, int64_t time);
