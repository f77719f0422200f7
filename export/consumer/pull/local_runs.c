#include "export/consumer/pull/local_runs.h"

#include "base/log.h"
#include "export/consumer/verify.h"
#include "export/run/retention.h"

#define METADATA_DIRECTORY_NAME ".pull"
constexpr int RECORD_FORMAT = 1;
constexpr unsigned MAX_RECORD_COUNT = 1000;

void local_runs_free(LocalRuns *local_runs) {
    g_clear_pointer(&local_runs->lock, file_lock_free);
    g_ptr_array_unref(local_runs->runs);
    arena_free(local_runs->arena);
    g_free(local_runs);
}

static const char *get_record_path(LocalRuns *local_runs) {
    return arena_printf(local_runs->arena, "%s/runs.json", local_runs->metadata_directory);
}

static LocalRun *add_record(LocalRuns *local_runs, const char *name, int64_t snapshot_time) {
    LocalRun *local_run = g_new(LocalRun, 1);
    *local_run = (LocalRun){.name = arena_printf(local_runs->arena, "%s", name),
                            .path = arena_printf(local_runs->arena, "%s/%s", local_runs->directory, name),
                            .snapshot_time = snapshot_time};
    guint index = local_runs->runs->len;
    while (index && local_runs_get(local_runs, index - 1)->snapshot_time > snapshot_time)
        index--;
    g_ptr_array_insert(local_runs->runs, (gint)index, local_run);
    return local_run;
}

static bool check_manifest_checksum(const char *directory, const Checksum *manifest_sha256, bool *matches,
                                    GError **error) {
    g_autofree char *path = g_build_filename(directory, MANIFEST_NAME, nullptr);
    bool exists;
    Checksum actual_sha256;
    if (!file_check_exists(path, &exists, error) ||
        (exists && !sha256_hash_file(path, &actual_sha256, error)))
        return false;
    *matches = exists && g_str_equal(actual_sha256.text, manifest_sha256->text);
    return true;
}

bool local_run_check_present(const LocalRun *local_run, bool *present, GError **error) {
    return check_manifest_checksum(local_run->path, &local_run->manifest_sha256, present, error);
}

bool local_runs_save(LocalRuns *local_runs, GError **error) {
    json_t *runs = json_array();
    for (guint i = 0; i < local_runs->runs->len; i++) {
        const LocalRun *local_run = local_runs->runs->pdata[i];
        bool exists;
        if (local_runs->runs->len - i <= MAX_RECORD_COUNT ||
            !file_check_exists(local_run->path, &exists, nullptr) || exists)
            json_array_append_new(runs, json_pack("{ss sI ss sb sb sb sb}", "run", local_run->name,
                                                  "snapshot_time", (json_int_t)local_run->snapshot_time,
                                                  "manifest_sha256", local_run->manifest_sha256.text, "own",
                                                  local_run->was_pulled, "arriving", local_run->is_publishing,
                                                  "owed", local_run->exec_pending, "handed_over",
                                                  local_run->exec_succeeded));
    }
    g_autoptr(json_t) record = json_pack("{si so so}", "format", RECORD_FORMAT, "dataset",
                                         jansson_new_string(local_runs->dataset), "runs", runs);
    return jansson_write_file(get_record_path(local_runs), record, error);
}

static bool parse_record(LocalRuns *local_runs, json_t *json) {
    const char *name, *manifest_sha256;
    json_int_t snapshot_time;
    int was_pulled, is_publishing, exec_pending, exec_succeeded;
    if (json_unpack(json, "{ss sI ss sb sb sb sb}", "run", &name, "snapshot_time", &snapshot_time,
                    "manifest_sha256", &manifest_sha256, "own", &was_pulled, "arriving", &is_publishing,
                    "owed", &exec_pending, "handed_over", &exec_succeeded) != 0 ||
        !run_name_matches(name, nullptr))
        return false;
    LocalRun *local_run = add_record(local_runs, name, snapshot_time);
    g_strlcpy(local_run->manifest_sha256.text, manifest_sha256, sizeof local_run->manifest_sha256.text);
    local_run->was_pulled = was_pulled;
    local_run->is_publishing = is_publishing;
    local_run->exec_pending = exec_pending;
    local_run->exec_succeeded = exec_succeeded;
    return true;
}

static bool check_dataset(const LocalRuns *local_runs, const char *dataset, GError **error) {
    if (!g_str_equal(dataset, local_runs->dataset))
        return fail_with_code(error, ERROR_USAGE,
                              "%s contains runs of `%s`; use a separate --to directory for `%s`",
                              local_runs->directory, dataset, local_runs->dataset);
    return true;
}

static bool check_existing_runs(const LocalRuns *local_runs, GError **error) {
    g_autoptr(GPtrArray) runs = runs_list(local_runs->directory, error);
    for (guint i = 0; runs && i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (!check_dataset(local_runs, run->manifest->dataset, error))
            return false;
    }
    return runs != nullptr;
}

static bool load_records(LocalRuns *local_runs, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(json_t) record = jansson_read_file(get_record_path(local_runs), &local_error);
    if (!record)
        return error_has_code(local_error, ERROR_NOT_FOUND) ? check_existing_runs(local_runs, error)
                                                            : fail_with_cause(error, &local_error);
    int format;
    const char *dataset;
    json_t *runs;
    bool valid =
        json_unpack(record, "{si ss so}", "format", &format, "dataset", &dataset, "runs", &runs) == 0 &&
        format == RECORD_FORMAT;
    for (size_t i = 0; valid && i < json_array_size(runs); i++)
        valid = parse_record(local_runs, json_array_get(runs, i));
    if (!valid)
        return fail_with_code(
            error, ERROR_CORRUPT,
            "%s is corrupt or from a newer rowfold; if it is removed, --exec runs again for the newest run",
            get_record_path(local_runs));
    return check_dataset(local_runs, dataset, error);
}

static bool update_latest_link(LocalRuns *local_runs, GError **error) {
    const char *link = arena_printf(local_runs->arena, "%s/" LATEST_NAME, local_runs->directory);
    g_autofree char *target = g_file_read_link(link, nullptr);
    for (guint i = local_runs->runs->len; i--;) {
        const LocalRun *local_run = local_runs->runs->pdata[i];
        bool present;
        if (!local_run_check_present(local_run, &present, error))
            return false;
        if (present)
            return !local_run->was_pulled || g_strcmp0(target, local_run->name) == 0 ||
                   file_replace_symlink(link, local_run->name, error);
    }
    return true;
}

/* Removes the records of runs that were never renamed, or were removed before --exec succeeded, so they can
 * be pulled again. */
static bool recover_records(LocalRuns *local_runs, GError **error) {
    bool changed = false;
    for (guint i = local_runs->runs->len; i--;) {
        LocalRun *local_run = local_runs->runs->pdata[i];
        if (!local_run->is_publishing && !local_run->exec_pending)
            continue;
        bool present;
        if (!local_run_check_present(local_run, &present, error))
            return false;
        bool is_missing = !present;
        if (is_missing && !local_run->is_publishing)
            log_warning("%s was removed before its --exec command succeeded", local_run->path);
        changed |= is_missing || local_run->is_publishing;
        local_run->is_publishing = false;
        if (is_missing)
            g_ptr_array_remove_index(local_runs->runs, i);
    }
    /* The previous pull may have failed between a rename and its fsync. */
    if (!directory_sync(local_runs->directory, error))
        return false;
    bool is_durable =
        changed ? local_runs_save(local_runs, error) : directory_sync(local_runs->metadata_directory, error);
    return is_durable && update_latest_link(local_runs, error);
}

LocalRuns *local_runs_open(const char *directory, const char *dataset, CancelToken *cancel, GError **error) {
    g_autoptr(LocalRuns) local_runs = g_new(LocalRuns, 1);
    Arena *arena = arena_new();
    *local_runs =
        (LocalRuns){.arena = arena, .dataset = dataset, .runs = g_ptr_array_new_with_free_func(g_free)};
    if (!directory_create(directory, error))
        return nullptr;
    g_autofree char *resolved_path = realpath(directory, nullptr);
    local_runs->directory = arena_printf(arena, "%s", resolved_path ? resolved_path : directory);
    local_runs->metadata_directory =
        arena_printf(arena, "%s/" METADATA_DIRECTORY_NAME, local_runs->directory);
    local_runs->staging_directory = arena_printf(arena, "%s/incoming", local_runs->metadata_directory);
    if (!directory_create(local_runs->metadata_directory, error))
        return nullptr;
    local_runs->lock =
        file_lock_acquire(arena_printf(arena, "%s/lock", local_runs->metadata_directory), cancel, error);
    if (!local_runs->lock || !atomic_file_remove_uncommitted(local_runs->metadata_directory, error))
        return nullptr;
    if (!load_records(local_runs, error) || !recover_records(local_runs, error))
        return nullptr;
    return g_steal_pointer(&local_runs);
}

LocalRun *local_runs_find_by_name(const LocalRuns *local_runs, const char *name) {
    for (guint i = 0; i < local_runs->runs->len; i++)
        if (g_str_equal(local_runs_get(local_runs, i)->name, name))
            return local_runs->runs->pdata[i];
    return nullptr;
}

/* Replaces any record with the same name. */
static LocalRun *record_remote_run(LocalRuns *local_runs, const RemoteRun *remote_run) {
    g_ptr_array_remove(local_runs->runs, local_runs_find_by_name(local_runs, remote_run->manifest->run));
    LocalRun *local_run =
        add_record(local_runs, remote_run->manifest->run, remote_run->manifest->snapshot_time);
    local_run->manifest_sha256 = sha256_hash_bytes(buffer_get_bytes(&remote_run->text));
    return local_run;
}

static bool fail_on_finding(void *directory, const char *kind, Bytes name, const char *, GError **error) {
    return fail_with_code(
        error, ERROR_BUSY,
        "%s already exists but fails verification (%s %.*s); rename or remove it to pull the run",
        (const char *)directory, kind, BYTES_PRINTF_ARGS(name));
}

static bool verify_existing_run(const char *directory, GError **error) {
    g_autoptr(Manifest) manifest = nullptr;
    return verify_files(
        &(VerifyRequest){.directory = directory, .visit = fail_on_finding, .context = (void *)directory},
        &manifest, error);
}

bool local_runs_find(LocalRuns *local_runs, const RemoteRun *remote_run, LocalRun **local_run,
                     GError **error) {
    const char *path =
        arena_printf(local_runs->arena, "%s/%s", local_runs->directory, remote_run->manifest->run);
    Checksum manifest_sha256 = sha256_hash_bytes(buffer_get_bytes(&remote_run->text));
    LocalRun *same_name_run = local_runs_find_by_name(local_runs, remote_run->manifest->run);
    *local_run = same_name_run && g_str_equal(same_name_run->manifest_sha256.text, manifest_sha256.text)
                     ? same_name_run
                     : nullptr;
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        return true;
    bool matches;
    if (!check_manifest_checksum(path, &manifest_sha256, &matches, error))
        return false;
    if (!matches)
        return fail_with_code(
            error, ERROR_BUSY,
            "%s differs from the run with the same name at %s; rename or remove it to pull that run", path,
            remote_run->source->address);
    if (*local_run)
        return true;
    /* The directory was not created by pull, so its files are unverified. */
    if (!verify_existing_run(path, error))
        return false;
    *local_run = record_remote_run(local_runs, remote_run);
    return local_runs_save(local_runs, error);
}

typedef struct {
    LocalRuns *local_runs;
    const RemoteRun *remote_run;
    bool exec_pending;
    LocalRun *local_run; /* set by record_publication */
} PullPublication;

static bool record_publication(void *context, GError **error) {
    PullPublication *publication = context;
    LocalRun *local_run = record_remote_run(publication->local_runs, publication->remote_run);
    local_run->was_pulled = true;
    local_run->is_publishing = true;
    local_run->exec_pending = publication->exec_pending;
    publication->local_run = local_run;
    return local_runs_save(publication->local_runs, error);
}

LocalRun *local_runs_publish(LocalRuns *local_runs, const RemoteRun *remote_run, bool exec_pending,
                             GError **error) {
    PullPublication publication = {
        .local_runs = local_runs, .remote_run = remote_run, .exec_pending = exec_pending};
    RunCommit commit = {
        .staging_path = local_runs->staging_directory,
        .path = arena_printf(local_runs->arena, "%s/%s", local_runs->directory, remote_run->manifest->run),
        .marker = remote_run->manifest->marker,
        .before_rename = record_publication,
        .context = &publication};
    if (!runs_commit(&commit, error))
        return nullptr;
    publication.local_run->is_publishing = false;
    if (!update_latest_link(local_runs, error) || !local_runs_save(local_runs, error))
        return nullptr;
    return publication.local_run;
}

bool local_runs_prune(LocalRuns *local_runs, unsigned keep_count, const LocalRun *retained_run,
                      GError **error) {
    /* After a failure `latest` may still point at a run that is removed below. */
    if (!update_latest_link(local_runs, error) || !retention_finish_removals(local_runs->directory, error))
        return false;
    unsigned present_count = 0;
    for (guint i = local_runs->runs->len; i--;) {
        const LocalRun *local_run = local_runs->runs->pdata[i];
        if (!local_run->was_pulled)
            continue;
        bool present;
        if (!local_run_check_present(local_run, &present, error))
            return false;
        present_count += present;
        if (!present || present_count <= keep_count || local_run->exec_pending || local_run == retained_run)
            continue;
        if (!retention_remove_run(local_runs->directory, local_run->name, error))
            return false;
        log_info("removed %s", local_run->path);
    }
    return true;
}
