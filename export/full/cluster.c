#include "export/full/cluster.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/full/cluster_job.h"
#include "export/full/collect_parts.h"
#include "export/full/restarts.h"
#include "export/run/retention.h"
#include "export/run/runs.h"

#define DIRECTORY_PREFIX ".cluster-"
#define COMMIT_SUFFIX ".commit"
constexpr int64_t MAX_LOCK_POLL_INTERVAL = 100 * MILLISECOND;

static Catalog *bind_dataset(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                             GError **error) {
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)dataset);
    return catalog_connect_and_bind(config, datasets, cancel, error);
}

/* Does nothing if the dataset is locked: the lock holder applies retention itself. */
static bool apply_retention(const Config *config, const char *dataset, GError **error) {
    g_autofree char *directory = runs_get_directory(config, dataset);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(FileLock) lock = export_acquire_lock(config, dataset, &local_error);
    if (error_has_code(local_error, ERROR_BUSY))
        return true;
    if (!lock)
        return fail_with_cause(error, &local_error);
    if (!retention_apply(directory, config, clock_get_realtime(), false, error))
        return fail_with_prefix(error, "retention: ");
    return true;
}

typedef struct {
    const ExportRequest *request;
    char *path; /* the result */
} PlanStep;

static bool attempt_plan(void *context, const Catalog *initial_catalog, GError **error) {
    PlanStep *step = context;
    const ExportRequest *request = step->request;
    const Config *config = request->config;
    const DatasetConfig *dataset = request->datasets->pdata[0];
    g_autoptr(Run) newest = nullptr;
    if (!runs_find_newest(config, dataset->name, &newest, error))
        return false;
    /* A retention failure must not prevent the run; the commit reports it. */
    apply_retention(config, dataset->name, nullptr);
    g_autofree char *directory = runs_get_directory(config, dataset->name);
    g_autofree char *name = g_strdup_printf(DIRECTORY_PREFIX "%08x%08x", g_random_int(), g_random_int());
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    g_autoptr(GPtrArray) staged_runs = g_ptr_array_new_with_free_func((GDestroyNotify)staged_run_free);
    g_autoptr(Scan) scan = export_begin(request, initial_catalog, name, staged_runs, error);
    if (!scan || !cluster_job_write(staged_runs->pdata[0], snapshot_get_position(scan->snapshot)->server,
                                    newest ? newest->manifest->sequence : 0, error)) {
        (void)directory_remove_tree(path, nullptr); /* `clean` removes any remaining files */
        return false;
    }
    const StagedRun *staged_run = staged_runs->pdata[0];
    log_info("planned `%s` in %zu shards", dataset->name, plan_get_shard_count(&staged_run->plan));
    step->path = g_canonicalize_filename(path, nullptr);
    return true;
}

char *cluster_plan(const ExportRequest *request, GError **error) {
    PlanStep step = {.request = request};
    RestartableExport export = {.config = request->config,
                                .datasets = request->datasets,
                                .attempt = attempt_plan,
                                .context = &step,
                                .progress = request->progress,
                                .cancel = request->cancel};
    return restarts_run_export(&export, error) ? step.path : nullptr;
}

typedef struct {
    const WorkRequest *request;
    const ClusterJob *job;
} WorkStep;

static bool attempt_partition(void *context, const Catalog *initial_catalog, GError **error) {
    const WorkStep *step = context;
    const WorkRequest *request = step->request;
    const ClusterJob *job = step->job;
    g_autoptr(StagedRun) planned_run =
        cluster_job_load_staged_run(job, initial_catalog, request->path, error);
    if (!planned_run)
        return false;
    WorkerPartition partition = request->partition;
    size_t planned_shard_count = plan_get_shard_count(&planned_run->plan);
    if (partition.index >= planned_shard_count) {
        log_info("nothing to do for part %zu/%zu: the plan has %zu shards", partition.index, partition.count,
                 planned_shard_count);
        return true;
    }
    size_t assigned_shard_count = (planned_shard_count - partition.index - 1) / partition.count + 1;
    g_autoptr(Scan) scan =
        scan_open(initial_catalog, (unsigned)MIN(request->thread_count, assigned_shard_count),
                  SNAPSHOT_SHARED, request->progress, request->cancel, error);
    if (!scan)
        return false;
    /* A replica may lag behind the positions that the plan recorded. */
    if (!g_str_equal(snapshot_get_position(scan->snapshot)->server, job->server))
        return fail_with_code(error, ERROR_FAILED, "%s was planned on another server: `%s`, and this is `%s`",
                              request->path, job->server, snapshot_get_position(scan->snapshot)->server);
    /* Reload the staged run with the snapshot's catalog, because only the snapshot blocks schema changes. */
    g_autoptr(StagedRun) staged_run = cluster_job_load_staged_run(job, scan->catalog, request->path, error);
    g_autoptr(GPtrArray) staged_runs = g_ptr_array_new();
    g_ptr_array_add(staged_runs, staged_run);
    if (!staged_run || !shards_write(scan, staged_runs, partition, error) ||
        !directory_sync(request->path, error))
        return false;
    log_info("part %zu/%zu of `%s` is done: %zu of %zu shards, %" PRIu64 " documents written",
             partition.index, partition.count, job->dataset->name, assigned_shard_count, planned_shard_count,
             request->progress->document_count);
    return true;
}

static bool write_partition(const WorkRequest *request, const ClusterJob *job, GError **error) {
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)job->dataset);
    RestartableExport export = {.config = request->config,
                                .datasets = datasets,
                                .keeps_parts = true,
                                .attempt = attempt_partition,
                                .context = &(WorkStep){request, job},
                                .progress = request->progress,
                                .cancel = request->cancel};
    return restarts_run_export(&export, error);
}

bool cluster_work(const WorkRequest *request, GError **error) {
    g_autoptr(ClusterJob) job = cluster_job_read(request->config, request->path, error);
    if (!job)
        return false;
    g_autoptr(GError) local_error = nullptr;
    bool ok = job->run || write_partition(request, job, &local_error);
    /* A commit removes the files of a late worker, whose output is then no longer needed. */
    g_autoptr(ClusterJob) current_job = cluster_job_read(request->config, request->path, nullptr);
    if (!current_job || !current_job->run)
        return ok ? true : fail_with_cause(error, &local_error);
    log_info("nothing to do: the run is already committed, as %s", current_job->run);
    cluster_job_clean_directory(request->path);
    return true;
}

/* Compares sequences too, so that one run with a future start time cannot block every later plan. */
static bool check_not_superseded(const Config *config, const ClusterJob *job, GError **error) {
    g_autoptr(Run) newest = nullptr;
    if (!runs_find_newest(config, job->dataset->name, &newest, error))
        return false;
    if (newest && newest->manifest->sequence > job->last_sequence &&
        newest->manifest->started >= job->started)
        return fail_with_code(error, ERROR_FAILED,
                              "%s began after this plan, which must not replace it; plan again",
                              newest->path);
    return true;
}

static FileLock *wait_for_dataset_lock(const ExportRequest *request, const char *dataset, GError **error) {
    Retry retry = retry_create_for_lock(0);
    retry.max_delay = MAX_LOCK_POLL_INTERVAL;
    while (cancel_check(request->cancel, error)) {
        g_autoptr(GError) lock_error = nullptr;
        FileLock *lock = export_acquire_lock(request->config, dataset, &lock_error);
        if (lock)
            return lock;
        if (!retry.failure_count && error_has_code(lock_error, ERROR_BUSY))
            log_info("waiting for another export of `%s` to end", dataset);
        if (!retry_wait(&retry, &lock_error, request->cancel, error))
            break;
    }
    return nullptr;
}

/* An older staged run, if resumed later, would supersede this run with older documents. */
static bool remove_older_staged_run(const char *directory, int64_t started, GError **error) {
    g_autofree char *path = g_build_filename(directory, STAGING_DIRECTORY_NAME, nullptr);
    int64_t staged_start_time;
    if (!staged_run_get_start_time(path, &staged_start_time, error))
        return false;
    return staged_start_time > started || directory_remove_tree(path, error);
}

static bool collect_and_publish(const ExportRequest *request, const ClusterJob *job, const char *directory,
                                StagedRun *staged_run, const char *commit_path, GError **error) {
    if (!collect_parts(request, staged_run, commit_path, error))
        return false;
    g_autoptr(FileLock) lock = wait_for_dataset_lock(request, job->dataset->name, error);
    if (!lock || !check_not_superseded(request->config, job, error))
        return false;
    if (!remove_older_staged_run(directory, job->started, error))
        return false;
    g_autoptr(GPtrArray) staged_runs = g_ptr_array_new();
    g_ptr_array_add(staged_runs, staged_run);
    int64_t start_time = clock_get_monotonic() - (clock_get_realtime() - job->started);
    return export_publish(request, staged_runs, start_time, error);
}

static bool publish_job(const ExportRequest *request, const ClusterJob *job, const char *directory,
                        const char *path, GError **error) {
    const Config *config = request->config;
    if (!check_not_superseded(config, job, error))
        return false;
    g_autoptr(Catalog) catalog = bind_dataset(config, job->dataset, request->cancel, error);
    g_autoptr(StagedRun) staged_run =
        catalog ? cluster_job_load_staged_run(job, catalog, path, error) : nullptr;
    g_autofree char *commit_path = g_strconcat(path, COMMIT_SUFFIX, nullptr);
    bool ok = staged_run && collect_and_publish(request, job, directory, staged_run, commit_path, error);
    if (!ok)
        (void)directory_remove_tree(commit_path, nullptr); /* the next commit removes any remaining files */
    return ok;
}

/* Leaves `*name` null if `job` has no finished run. Also finds the run of a commit that crashed before
 * cluster_job_mark_committed. */
static bool find_finished_run(const char *directory, const ClusterJob *job, char **name, GError **error) {
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    for (guint i = 0; runs && !*name && i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (run->manifest->started == job->started)
            *name = g_strdup(run->name);
    }
    return runs != nullptr;
}

static char *commit_job(const ExportRequest *request, const char *directory, const char *path,
                        GError **error) {
    g_autoptr(FileLock) lock = cluster_job_acquire_lock(path, request->cancel, error);
    g_autoptr(ClusterJob) job = lock ? cluster_job_read(request->config, path, error) : nullptr;
    if (!job)
        return nullptr;
    g_autofree char *run = g_strdup(job->run);
    if (!run && !find_finished_run(directory, job, &run, error))
        return nullptr;
    if (run) {
        log_info("the run is already committed, as %s", run);
    } else if (!publish_job(request, job, directory, path, error) ||
               !find_finished_run(directory, job, &run, error)) {
        return nullptr;
    } else if (!run) {
        error_set(error, ERROR_FAILED, "the run was published, but is no longer in %s", directory);
        return nullptr;
    }
    if (!job->run && !cluster_job_mark_committed(job, path, run, error))
        return nullptr;
    cluster_job_clean_directory(path);
    return g_steal_pointer(&run);
}

char *cluster_commit(const ExportRequest *request, const char *path, GError **error) {
    const Config *config = request->config;
    g_autoptr(ClusterJob) job = cluster_job_read(config, path, error);
    if (!job)
        return nullptr;
    g_autofree char *runs = runs_get_directory(config, job->dataset->name);
    g_autofree char *directory = g_canonicalize_filename(runs, nullptr);
    g_autofree char *resolved_path = realpath(path, nullptr);
    g_autofree char *name = g_path_get_basename(resolved_path ? resolved_path : path);
    g_autofree char *job_path = g_build_filename(directory, name, nullptr);
    if (!file_is_same(path, job_path)) {
        error_set(error, ERROR_USAGE, "%s is not in %s; commit with the `data_dir` that it was planned in",
                  path, directory);
        return nullptr;
    }
    g_autofree char *run = commit_job(request, directory, job_path, error);
    if (!run || !apply_retention(config, job->dataset->name, error))
        return nullptr;
    return g_build_filename(directory, run, nullptr);
}

GPtrArray *cluster_list_directories(const char *directory, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    GPtrArray *paths = names ? g_ptr_array_new_with_free_func(g_free) : nullptr;
    for (guint i = 0; names && i < names->len; i++)
        if (g_str_has_prefix(names->pdata[i], DIRECTORY_PREFIX))
            g_ptr_array_add(paths, g_build_filename(directory, names->pdata[i], nullptr));
    return paths;
}

bool cluster_has_written_since(const char *path, int64_t time) {
    g_autoptr(GPtrArray) names = directory_list(path, nullptr);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *file = g_build_filename(path, names->pdata[i], nullptr);
        struct stat status;
        if (lstat(file, &status) != 0 || status.st_mtime * SECOND >= time)
            return true;
    }
    return names == nullptr;
}
