#include "export/full/cluster_job.h"

#include "base/clock.h"
#include "base/log.h"

#define JOB_FILE_NAME "_cluster.json"
#define LOCK_NAME ".lock"

static bool write_job_file(const char *path, const json_t *json, GError **error) {
    g_autofree char *file_path = g_build_filename(path, JOB_FILE_NAME, nullptr);
    return jansson_write_file(file_path, json, error);
}

bool cluster_job_write(const StagedRun *staged_run, const char *server, int64_t last_sequence,
                       GError **error) {
    g_autoptr(json_t) json =
        json_pack("{ss ss sI sI si}", "dataset", staged_run->definition->name, "server", server, "started",
                  (json_int_t)staged_run->started, "last_sequence", (json_int_t)last_sequence, "zlib_level",
                  staged_run->config->compression.zlib_level);
    return write_job_file(staged_run->path, json, error);
}

ClusterJob *cluster_job_read(const Config *config, const char *path, GError **error) {
    g_autofree char *file_path = g_build_filename(path, JOB_FILE_NAME, nullptr);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(ClusterJob) job = g_new0(ClusterJob, 1);
    job->json = jansson_read_file(file_path, &local_error);
    if (!job->json) {
        if (error_has_code(local_error, ERROR_NOT_FOUND))
            error_set(error, ERROR_USAGE,
                      "there is no plan in %s; specify the directory that `rowfold plan` printed, as mounted "
                      "on this host",
                      path);
        else
            g_propagate_error(error, g_steal_pointer(&local_error));
        return nullptr;
    }
    const char *dataset;
    json_int_t started, last_sequence;
    if (json_unpack(job->json, "{ss ss sI sI s?s}", "dataset", &dataset, "server", &job->server, "started",
                    &started, "last_sequence", &last_sequence, "run", &job->run) != 0) {
        error_set(error, ERROR_CORRUPT, "%s is corrupt; plan again", file_path);
        return nullptr;
    }
    job->started = started - started % MILLISECOND;
    job->last_sequence = last_sequence;
    job->dataset = config_find_dataset(config, dataset, error);
    return job->dataset ? g_steal_pointer(&job) : nullptr;
}

void cluster_job_free(ClusterJob *job) {
    json_decref(job->json);
    g_free(job);
}

StagedRun *cluster_job_load_staged_run(const ClusterJob *job, const Catalog *catalog, const char *path,
                                       GError **error) {
    g_autoptr(StagedRun) staged_run = staged_run_new(catalog->config, catalog->datasets->pdata[0], path);
    staged_run->is_shared = true;
    if (!staged_run_load(staged_run, error))
        return nullptr;
    json_int_t planned_level = json_integer_value(json_object_get(job->json, "zlib_level"));
    if (catalog->config->compression.zlib_level == planned_level)
        return g_steal_pointer(&staged_run);
    error_set(error, ERROR_FAILED,
              "%s was planned with another compression level: %lld in " JOB_FILE_NAME
              ", but %d in the configuration",
              path, planned_level, catalog->config->compression.zlib_level);
    return nullptr;
}

FileLock *cluster_job_acquire_lock(const char *path, CancelToken *cancel, GError **error) {
    g_autofree char *file_path = g_build_filename(path, LOCK_NAME, nullptr);
    return file_lock_acquire(file_path, cancel, error);
}

bool cluster_job_mark_committed(const ClusterJob *job, const char *path, const char *run, GError **error) {
    g_autoptr(json_t) committed_json = json_copy(job->json);
    json_object_set_new(committed_json, "run", json_string(run));
    return write_job_file(path, committed_json, error);
}

void cluster_job_clean_directory(const char *path) {
    g_autoptr(GPtrArray) names = directory_list(path, nullptr);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *file_path = g_build_filename(path, name, nullptr);
        g_autoptr(GError) local_error = nullptr;
        if (!g_str_equal(name, JOB_FILE_NAME) && !g_str_equal(name, LOCK_NAME) &&
            !directory_remove_tree(file_path, &local_error))
            log_warning("%s; `rowfold clean` will try again in a day", local_error->message);
    }
}
