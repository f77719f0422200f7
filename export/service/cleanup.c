#include "export/service/cleanup.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "export/feed/context/context.h"
#include "export/feed/state/key_history.h"
#include "export/feed/state/reports.h"
#include "export/full/cluster.h"
#include "export/run/change_checkpoint.h"
#include "export/run/delivery_record.h"
#include "export/run/retention.h"
#include "export/transport/file/feed_files.h"
#include "export/transport/message/refs.h"

/* Below this age, `--resume` or cluster workers may still use an unfinished run. */
constexpr int64_t ABANDONED_TIMEOUT = DAY;

/* A run's feed position is read up to this long before its start time. */
constexpr int64_t REPLAY_MARGIN = MINUTE;

typedef struct {
    const Config *config;
    int64_t now;
    bool dry_run;
    int64_t oldest_replay_time; /* consumers of retained runs may replay messages from this time on */
} Cleanup;

static bool remove_path_if_older(const Cleanup *cleanup, const char *path, int64_t cutoff_time,
                                 GError **error) {
    struct stat status;
    if (lstat(path, &status) != 0 || S_ISLNK(status.st_mode) || status.st_mtime * SECOND >= cutoff_time)
        return true;
    if (!cleanup->dry_run && !directory_remove_tree(path, error))
        return false;
    log_info("%s %s", cleanup->dry_run ? "would remove" : "removed", path);
    return true;
}

static bool clean_cluster_runs(const Cleanup *cleanup, const char *directory, GError **error) {
    int64_t cutoff_time = cleanup->now - ABANDONED_TIMEOUT;
    g_autoptr(GPtrArray) paths = cluster_list_directories(directory, error);
    if (!paths)
        return false;
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (cluster_has_written_since(path, cutoff_time))
            continue;
        if (!remove_path_if_older(cleanup, path, cutoff_time, error))
            return false;
    }
    return true;
}

/* Skips a dataset that is being exported, because the export applies retention itself. */
static bool clean_runs(const Cleanup *cleanup, const DatasetConfig *dataset, const char *directory,
                       GError **error) {
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR))
        return true;
    g_autoptr(GError) lock_error = nullptr;
    g_autoptr(FileLock) lock = export_acquire_lock(cleanup->config, dataset->name, &lock_error);
    if (error_has_code(lock_error, ERROR_BUSY))
        return true;
    if (!lock)
        return fail_with_cause(error, &lock_error);
    g_autofree char *staging_path = g_build_filename(directory, STAGING_DIRECTORY_NAME, nullptr);
    if (!remove_path_if_older(cleanup, staging_path, cleanup->now - ABANDONED_TIMEOUT, error))
        return false;
    if (!clean_cluster_runs(cleanup, directory, error))
        return false;
    return retention_apply(directory, cleanup->config, cleanup->now, cleanup->dry_run, error);
}

/* A position that is not in a feed file replays from the oldest file. Null is no position. */
static const json_t *get_earlier_position(const json_t *first, const json_t *second) {
    FilePosition first_position, second_position;
    if (!first || !file_position_from_json(second, &second_position))
        return second;
    bool is_first_earlier =
        !file_position_from_json(first, &first_position) || first_position.file < second_position.file;
    return is_first_earlier ? first : second;
}

/* Removes the feed files that are older than `cutoff_time` and precede `run_position`, which may be null.
 * Files and refs that a destination lacks stay for another MAX_UNDELIVERED_AGE. */
static bool remove_feed_files(Cleanup *cleanup, const DatasetConfig *dataset, int64_t cutoff_time,
                              const json_t *run_position, GError **error) {
    const Config *config = cleanup->config;
    g_autoptr(GPtrArray) checkpoints = change_checkpoint_list(config, dataset, error);
    if (!checkpoints)
        return false;
    int64_t undelivered_cutoff_time = cutoff_time - MAX_UNDELIVERED_AGE;
    const json_t *position = run_position;
    for (guint i = 0; i < checkpoints->len; i++) {
        const ChangeCheckpoint *checkpoint = checkpoints->pdata[i];
        if (!checkpoint->position) /* it will start from the newest run */
            continue;
        position = get_earlier_position(position, checkpoint->position);
        cleanup->oldest_replay_time = MIN(
            cleanup->oldest_replay_time, MAX(checkpoint->read_time - REPLAY_MARGIN, undelivered_cutoff_time));
    }
    if (position != run_position && !feed_files_remove_old(config, dataset, undelivered_cutoff_time,
                                                           run_position, cleanup->dry_run, error))
        return false;
    return feed_files_remove_old(config, dataset, cutoff_time, position, cleanup->dry_run, error);
}

static bool clean_feed_files(Cleanup *cleanup, const DatasetConfig *dataset, const char *directory,
                             GError **error) {
    /* Consumers of a staged run will replay from about its start time. Staged runs are listed before
     * finished runs, because one may finish in between. */
    g_autoptr(GPtrArray) staging_paths = cluster_list_directories(directory, error);
    if (!staging_paths)
        return false;
    g_ptr_array_add(staging_paths, g_build_filename(directory, STAGING_DIRECTORY_NAME, nullptr));
    int64_t cutoff_time = cleanup->now;
    for (guint i = 0; i < staging_paths->len; i++) {
        int64_t start_time;
        if (!staged_run_get_start_time(staging_paths->pdata[i], &start_time, error))
            return false;
        if (start_time)
            cutoff_time = MIN(cutoff_time, start_time - REPLAY_MARGIN);
    }
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return false;
    const Run *oldest_run = runs->len ? runs->pdata[runs->len - 1] : nullptr;
    cleanup->oldest_replay_time = MIN(cleanup->oldest_replay_time, cutoff_time);
    if (oldest_run)
        cleanup->oldest_replay_time =
            MIN(cleanup->oldest_replay_time, oldest_run->manifest->started - REPLAY_MARGIN);
    return remove_feed_files(cleanup, dataset,
                             MIN(cutoff_time, cleanup->now - cleanup->config->retention.feed),
                             oldest_run ? oldest_run->manifest->feed_position : nullptr, error);
}

typedef struct {
    GHashTable *checksums;
    bool is_complete; /* false during a state rebuild, when superseded refs are unknown */
} CurrentRefs;

static bool list_current_refs(void *context, FeedContext *feed, GError **error) {
    CurrentRefs *current_refs = context;
    return state_read_current_refs(feed->state, feed->scopes, feed->dataset_count, current_refs->checksums,
                                   &current_refs->is_complete, error);
}

/* Whether `name` is a temporary file left by a process that crashed while storing a ref. */
static bool is_unfinished_ref(const Config *config, const char *name) {
    g_autofree char *target_name = atomic_file_get_target_name(name);
    g_autofree char *path = target_name ? refs_get_path(config, target_name) : nullptr;
    return path != nullptr;
}

static bool clean_refs(const Cleanup *cleanup, GError **error) {
    const Config *config = cleanup->config;
    g_autofree char *directory = refs_get_directory(config);
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    if (!names)
        return false;
    g_autoptr(GHashTable) checksums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    CurrentRefs current_refs = {.checksums = checksums};
    if (names->len && feed_has_state(config)) {
        if (!feed_run_with_context(config, list_current_refs, &current_refs, false, nullptr, error))
            return false;
    }
    int64_t cutoff_time = MIN(cleanup->oldest_replay_time, cleanup->now - config->retention.feed);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *ref_path = refs_get_path(config, name);
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        bool is_unreferenced = ref_path ? current_refs.is_complete && !g_hash_table_contains(checksums, name)
                                        : is_unfinished_ref(config, name);
        if (!is_unreferenced || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        if (!remove_path_if_older(cleanup, path, ref_path ? cutoff_time : cleanup->now - ABANDONED_TIMEOUT,
                                  error))
            return false;
    }
    return true;
}

static bool remove_old_deletes(void *context, FeedContext *feed, GError **error) {
    const Cleanup *cleanup = context;
    return state_remove_old_deletes(feed->state, cleanup->now - feed->config->retention.feed, error);
}

static bool clean_state(Cleanup *cleanup, GError **error) {
    if (cleanup->dry_run || !feed_has_state(cleanup->config))
        return true;
    return feed_run_with_context(cleanup->config, remove_old_deletes, cleanup, false, nullptr, error);
}

bool cleanup_run(const Config *config, int64_t now, bool dry_run, GError **error) {
    g_assert(config);
    Cleanup cleanup = {.config = config, .now = now, .dry_run = dry_run, .oldest_replay_time = now};
    bool succeeded = true, is_replay_time_known = true;
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        g_autofree char *directory = runs_get_directory(config, dataset->name);
        if (!clean_runs(&cleanup, dataset, directory, succeeded ? error : nullptr))
            succeeded = false;
        if (!clean_feed_files(&cleanup, dataset, directory, succeeded ? error : nullptr)) {
            succeeded = false;
            is_replay_time_known = false;
        }
    }
    if (!is_replay_time_known)
        return false;
    if (!clean_refs(&cleanup, succeeded ? error : nullptr))
        return false;
    return clean_state(&cleanup, succeeded ? error : nullptr) && succeeded;
}
