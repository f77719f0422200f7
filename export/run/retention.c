#include "export/run/retention.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "export/run/delivery_record.h"

#define REMOVAL_PREFIX ".leaving-"

/* An undelivered run is kept only while the disk has room for this many runs like the newest. */
constexpr uint64_t RESERVED_RUN_COUNT = 2;

/* Removes the manifest last, so that an interrupted removal can be resumed. */
static bool remove_hidden_run(const char *directory, const char *hidden_name, GError **error) {
    g_autofree char *path = g_build_filename(directory, hidden_name, nullptr);
    g_autoptr(Manifest) manifest = nullptr;
    if (!manifest_read_optional(path, &manifest, error))
        return false;
    g_autoptr(GPtrArray) names = manifest ? manifest_list_file_names(manifest) : g_ptr_array_new();
    if (g_ptr_array_find_with_equal_func(names, MANIFEST_NAME, g_str_equal, nullptr))
        g_ptr_array_add(names, g_ptr_array_steal_index(names, names->len - 2));
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *file = g_build_filename(path, names->pdata[i], nullptr);
        if (unlink(file) != 0 && errno != ENOENT)
            return fail_errno(error, "cannot remove %s", file);
    }
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return fail_errno(error, "cannot remove %s", path);
    g_autofree char *visible_path =
        g_build_filename(directory, hidden_name + strlen(REMOVAL_PREFIX), nullptr);
    log_warning("%s was not removed: it contains files that are not in its manifest", visible_path);
    return file_rename(path, visible_path, error);
}

bool retention_remove_run(const char *directory, const char *name, GError **error) {
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    g_autofree char *hidden_name = g_strconcat(REMOVAL_PREFIX, name, nullptr);
    g_autofree char *hidden_path = g_build_filename(directory, hidden_name, nullptr);
    return file_rename(path, hidden_path, error) && remove_hidden_run(directory, hidden_name, error);
}

static bool write_chunk(void *file, Bytes chunk, GError **error) {
    return atomic_file_write(file, chunk, error);
}

static bool copy_run(const Run *run, const char *archive, const char *path, GError **error) {
    g_autofree char *hidden_path = g_strconcat(archive, "/.arriving-", run->name, nullptr);
    g_autoptr(GPtrArray) names = manifest_list_file_names(run->manifest);
    if (!directory_remove_tree(hidden_path, error) || !directory_create(hidden_path, error))
        return false;
    /* The last name is the marker, which runs_commit writes. */
    for (guint i = 0; i + 1 < names->len; i++) {
        g_autofree char *source_path = g_build_filename(run->path, names->pdata[i], nullptr);
        g_autofree char *target_path = g_build_filename(hidden_path, names->pdata[i], nullptr);
        g_autoptr(AtomicFile) copy = atomic_file_open(target_path, error);
        if (!copy || !file_read(source_path, write_chunk, copy, error) || !atomic_file_commit(copy, error))
            return false;
    }
    return runs_commit(
        &(RunCommit){.staging_path = hidden_path, .path = path, .marker = run->manifest->marker}, error);
}

static bool archive_run(const char *directory, const Run *run, const char *archive_root, GError **error) {
    g_autofree char *archive = g_build_filename(archive_root, run->manifest->dataset, nullptr);
    g_autofree char *path = g_build_filename(archive, run->name, nullptr);
    if (!directory_create(archive, error))
        return false;
    if (file_is_same(archive, directory))
        return fail_with_code(error, ERROR_USAGE,
                              "retention.archive is the directory that contains the runs; choose another");
    g_autoptr(Manifest) archived = nullptr;
    if (!manifest_read_optional(path, &archived, error))
        return false;
    if (archived && json_equal(archived->json, run->manifest->json)) /* copied just before a crash */
        return directory_sync(archive, error) && retention_remove_run(directory, run->name, error);
    for (unsigned suffix = 2; g_file_test(path, G_FILE_TEST_EXISTS); suffix++) {
        g_free(path);
        path = g_strdup_printf("%s/%s.%u", archive, run->name, suffix);
    }
    if (rename(run->path, path) == 0)
        return directory_sync(archive, error) && directory_sync(directory, error);
    if (errno != EXDEV)
        return fail_errno(error, "cannot move %s to %s", run->path, path);
    return copy_run(run, archive, path, error) && retention_remove_run(directory, run->name, error);
}

static bool expire_run(const char *directory, const Run *run, const char *archive_root, bool dry_run,
                       GError **error) {
    if (dry_run) {
        log_info("would %s %s", archive_root ? "archive" : "remove", run->path);
        return true;
    }
    bool ok = archive_root ? archive_run(directory, run, archive_root, error)
                           : retention_remove_run(directory, run->name, error);
    if (ok)
        log_info("%s %s", archive_root ? "archived" : "removed", run->path);
    return ok;
}

bool retention_finish_removals(const char *directory, GError **error) {
    /* An earlier process may have failed between a rename in this directory and its fsync. */
    g_autoptr(GPtrArray) names =
        directory_sync(directory, error) ? directory_list(directory, error) : nullptr;
    for (guint i = 0; names && i < names->len; i++)
        if (g_str_has_prefix(names->pdata[i], REMOVAL_PREFIX) &&
            !remove_hidden_run(directory, names->pdata[i], error))
            return false;
    return names != nullptr;
}

/* Sets `*name` to that of a destination that lacks `run`, or to null. */
static bool find_lacking_destination(const char *directory, const Config *config, const GPtrArray *runs,
                                     const Run *run, const char **name, GError **error) {
    *name = nullptr;
    for (guint i = 0; i < config->destinations->len && !*name; i++) {
        const DestinationConfig *destination = config->destinations->pdata[i];
        if (!config_is_dataset_delivered(destination, run->manifest->dataset))
            continue;
        g_autoptr(GPtrArray) pending_runs = delivery_record_list_pending(directory, destination, runs, error);
        if (!pending_runs)
            return false;
        if (g_ptr_array_find(pending_runs, run, nullptr))
            *name = destination->name;
    }
    return true;
}

static bool check_awaits_delivery(const char *directory, const Config *config, const GPtrArray *runs,
                                  const Run *run, int64_t now, bool *is_kept, GError **error) {
    *is_kept = false;
    const char *destination_name;
    if (!find_lacking_destination(directory, config, runs, run, &destination_name, error))
        return false;
    if (!destination_name)
        return true;
    uint64_t free_size;
    if (!directory_get_free_space(directory, &free_size, error))
        return false;
    const Run *newest = runs->pdata[0];
    bool is_too_old = now - run->manifest->started >= MAX_UNDELIVERED_AGE;
    *is_kept = !is_too_old && free_size / RESERVED_RUN_COUNT >= newest->manifest->size;
    if (!*is_kept)
        log_warning("%s expires before it was delivered to the destination `%s`, because %s", run->path,
                    destination_name,
                    is_too_old ? "it is over 7 days old" : "the next export needs the space");
    return true;
}

bool retention_apply(const char *directory, const Config *config, int64_t now, bool dry_run, GError **error) {
    const RetentionConfig *retention = &config->retention;
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return false;
    if (!dry_run && runs->len) {
        /* After a crash `latest` can point at the previous run, which may be removed below. */
        g_autofree char *latest_path = g_build_filename(directory, LATEST_NAME, nullptr);
        g_autofree char *target = g_file_read_link(latest_path, nullptr);
        const Run *newest = runs->pdata[0];
        if ((g_strcmp0(target, newest->name) != 0 &&
             !file_replace_symlink(latest_path, newest->name, error)) ||
            !retention_finish_removals(directory, error))
            return false;
    }
    /* Oldest first, so that the space of one run can save the later ones. */
    for (guint i = runs->len; i-- > 1;) {
        const Run *run = runs->pdata[i];
        if (retention->keep.run_count ? i < retention->keep.run_count
                                      : now - run->manifest->started < retention->keep.age)
            continue;
        bool is_kept;
        if (!check_awaits_delivery(directory, config, runs, run, now, &is_kept, error))
            return false;
        if (!is_kept && !expire_run(directory, run, retention->archive, dry_run, error))
            return false;
    }
    return true;
}
