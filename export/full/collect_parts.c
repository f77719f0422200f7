#include "export/full/collect_parts.h"

#include "base/clock.h"
#include "export/full/shards.h"

constexpr unsigned MAX_LISTED_PART_COUNT = 20;

typedef struct {
    const ExportRequest *request;
    StagedRun *staged_run;
    const PartJournal *journal;
    size_t shard_index;
    bool is_valid;
} PartCheck;

static bool link_parts(const StagedRun *staged_run, const char *path, GError **error) {
    for (size_t i = 0; i < plan_get_shard_count(&staged_run->plan); i++) {
        g_autofree char *name = staged_run_get_part_name(staged_run, i);
        g_autofree char *source_path = g_build_filename(staged_run->path, name, nullptr);
        g_autofree char *target_path = g_build_filename(path, name, nullptr);
        g_autoptr(GError) local_error = nullptr;
        if (!file_link(source_path, target_path, &local_error) &&
            !error_has_code(local_error, ERROR_NOT_FOUND))
            return fail_with_cause(error, &local_error);
    }
    g_autofree char *sibling = g_path_get_basename(staged_run->path);
    g_autofree char *target = g_build_filename("..", sibling, PART_JOURNAL_NAME, nullptr);
    g_autofree char *journal_path = g_build_filename(path, PART_JOURNAL_NAME, nullptr);
    return file_replace_symlink(journal_path, target, error);
}

static bool check_part(void *argument, unsigned, GError **error) {
    PartCheck *check = argument;
    Progress *progress = check->request->progress;
    PartSummary *part = &check->staged_run->parts[check->shard_index];
    g_autofree char *name = staged_run_get_part_name(check->staged_run, check->shard_index);
    check->is_valid = part_journal_recover_part(check->journal, name, part);
    progress->shard_count++;
    progress->document_count += part->document_count;
    progress->byte_count += part->raw_size;
    return cancel_check(check->request->cancel, error);
}

static bool check_all_parts_valid(const StagedRun *staged_run, const PartCheck *checks,
                                  const char *workers_path, GError **error) {
    size_t shard_count = plan_get_shard_count(&staged_run->plan), missing_count = 0, last_missing_index = 0;
    g_auto(Buffer) names = {};
    for (size_t i = 0; i < shard_count; i++) {
        if (checks[i].is_valid)
            continue;
        last_missing_index = i;
        g_autofree char *name = staged_run_get_part_name(staged_run, i);
        missing_count++;
        if (missing_count <= MAX_LISTED_PART_COUNT)
            buffer_printf(&names, "%s%s", missing_count > 1 ? ", " : "", name);
    }
    if (!missing_count)
        return true;
    if (missing_count > MAX_LISTED_PART_COUNT)
        buffer_printf(&names, " and %zu more", missing_count - MAX_LISTED_PART_COUNT);
    WorkerPartition partition =
        missing_count == 1 ? (WorkerPartition){last_missing_index, shard_count} : ALL_SHARDS;
    g_autofree char *quoted_path = g_shell_quote(workers_path);
    return fail_with_code(
        error, ERROR_FAILED,
        "the run is incomplete, with %zu of %zu parts missing or corrupt: %s; run `rowfold work %s "
        "--part %zu/%zu`, then commit again",
        missing_count, shard_count, buffer_get_string(&names), quoted_path, partition.index, partition.count);
}

bool collect_parts(const ExportRequest *request, StagedRun *staged_run, const char *path, GError **error) {
    if (!directory_remove_tree(path, error) || !directory_create(path, error) ||
        !link_parts(staged_run, path, error))
        return false;
    g_autofree char *workers_path = staged_run->path;
    staged_run->path = g_strdup(path);
    /* Read the journal after linking, so that it has the entry of every linked part. */
    g_autoptr(PartJournal) journal = part_journal_read(path, "", error);
    if (!journal)
        return false;
    size_t shard_count = plan_get_shard_count(&staged_run->plan);
    request->progress->expected_shard_count = shard_count;
    request->progress->expected_byte_count = (uint64_t)plan_get_total_weight(&staged_run->plan);
    request->progress->start_time = clock_get_monotonic();
    g_autofree PartCheck *checks = g_new(PartCheck, shard_count);
    g_autoptr(Pool) pool = pool_new("part-check", (unsigned)request->config->threads, nullptr);
    for (size_t i = 0; i < shard_count; i++) {
        checks[i] =
            (PartCheck){.request = request, .staged_run = staged_run, .journal = journal, .shard_index = i};
        pool_submit(pool, check_part, &checks[i]);
    }
    return progress_wait_for_pool(request->progress, pool, error) &&
           check_all_parts_valid(staged_run, checks, workers_path, error);
}
