#include "export/consumer/push/job.h"

#include <inttypes.h>

#include "export/consumer/push/file_plan.h"

constexpr unsigned DEFAULT_JSONL_THREAD_COUNT = 16;

char *push_compute_run_id(const Manifest *manifest) {
    g_auto(Buffer) text = {};
    buffer_printf(&text, "%s/%s/%" PRId64 "/%" PRId64, manifest->dataset, manifest->run, manifest->sequence,
                  manifest->snapshot_time);
    for (size_t i = 0; i < manifest->file_count; i++)
        buffer_printf(&text, "/%s", manifest->files[i].sha256.text);
    Checksum checksum = sha256_hash_bytes(buffer_get_bytes(&text));
    return g_strndup(checksum.text, PUSH_ID_LENGTH);
}

char *push_generate_id(void) {
    return g_strdup_printf("%08x%08x", g_random_int(), g_random_int());
}

static const Manifest *read_finished_manifest(Arena *arena, const char *directory, GError **error) {
    const Manifest *manifest =
        arena_adopt(arena, manifest_read(directory, error), (GDestroyNotify)manifest_free);
    if (!manifest || !manifest_validate(manifest, error))
        return nullptr;
    g_autofree char *marker_path = g_build_filename(directory, manifest->marker, nullptr);
    if (!g_file_test(marker_path, G_FILE_TEST_EXISTS))
        error_set(error, ERROR_CORRUPT, "%s is not a finished run: it has no %s", directory,
                  manifest->marker);
    else if (!runs_has_date_prefix(manifest->run))
        error_set(error, ERROR_CORRUPT, "the run's name is `%s`, expected a date", manifest->run);
    else if (g_str_has_suffix(manifest->files[0].name, PARQUET_EXTENSION))
        error_set(error, ERROR_USAGE, "%s is a Parquet partition, expected a run", directory);
    else
        return manifest;
    return nullptr;
}

static void assign_names(PushJob *job) {
    Arena *arena = job->arena;
    const DestinationConfig *destination = job->request->destination;
    job->date = arena_printf(arena, "%.*s", (int)RUN_DATE_LENGTH, job->manifest->run);
    job->run_id = arena_adopt(arena, push_compute_run_id(job->manifest), g_free);
    job->process_id = arena_adopt(arena, push_generate_id(), g_free);
    const char *layout = arena_printf(arena, "%s/%d/%d", job->run_id, destination->format == DELIVERY_PARQUET,
                                      destination->compression == DELIVERY_SNAPPY);
    Checksum layout_checksum = sha256_hash_bytes(bytes_from_string(layout));
    job->layout_id = arena_printf(arena, "%.*s", (int)PUSH_ID_LENGTH, layout_checksum.text);
    job->table_location = arena_printf(arena, "%s/%s", destination->url.path, job->manifest->dataset);
    job->work_location = arena_printf(arena, "%s/" WORK_DIRECTORY_NAME, job->table_location);
    job->staging_location = arena_printf(arena, "%s/%s" STAGING_KIND "%" PRId64 ".%s", job->work_location,
                                         job->date, job->manifest->snapshot_time, job->layout_id);
}

static void plan_files(PushJob *job) {
    const Manifest *manifest = job->manifest;
    job->files = arena_alloc(job->arena, PushFile, manifest->file_count);
    g_autofree size_t *part_counts = g_new0(size_t, manifest->file_count);
    job->file_count = job->schema ? file_plan_group_parts(manifest->files, manifest->file_count, part_counts)
                                  : manifest->file_count;
    const PartSummary *part = manifest->files;
    for (size_t i = 0; i < job->file_count; i++) {
        PushFile *file = &job->files[i];
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): there are no more files than parts */
        *file = (PushFile){.parts = part, .part_count = job->schema ? part_counts[i] : 1, .summary = *part};
        for (part++; part < file->parts + file->part_count; part++) {
            file->summary.document_count += part->document_count;
            file->summary.raw_size += part->raw_size;
        }
        if (job->schema)
            g_snprintf(file->summary.name, sizeof file->summary.name, "part-%05zu" PARQUET_EXTENSION, i);
    }
}

static Storage *open_storage(PushJob *job) {
    const DestinationConfig *destination = job->request->destination;
    StorageOptions options = {
        .url = &destination->url, .ca_path = destination->tls_ca, .cancel = job->request->cancel};
    return arena_adopt(job->arena, storage_new(storage_get_driver(options.url), options),
                       (GDestroyNotify)storage_free);
}

PushJob *push_job_new(const PushRequest *request, GError **error) {
    g_autoptr(PushJob) job = g_new0(PushJob, 1);
    job->request = request;
    job->arena = arena_new();
    job->manifest = read_finished_manifest(job->arena, request->run_directory, error);
    if (!job->manifest)
        return nullptr;
    if (request->destination->format == DELIVERY_PARQUET) {
        job->schema = manifest_get_schema(job->manifest, job->arena, error);
        if (!job->schema)
            return nullptr;
    }
    assign_names(job);
    plan_files(job);
    unsigned default_thread_count = job->schema ? DEFAULT_PARQUET_THREAD_COUNT : DEFAULT_JSONL_THREAD_COUNT;
    job->thread_count = request->thread_count ? request->thread_count : default_thread_count;
    job->storage = open_storage(job);
    job->worker_storages = arena_alloc(job->arena, Storage *, job->thread_count);
    for (unsigned i = 0; i < job->thread_count; i++)
        job->worker_storages[i] = open_storage(job);
    job->progress.activity = "push";
    job->progress.start_time = clock_get_monotonic();
    job->progress.expected_byte_count = job->manifest->raw_size;
    job->progress.expected_shard_count = job->manifest->file_count;
    return g_steal_pointer(&job);
}

void push_job_free(PushJob *job) {
    for (size_t i = 0; i < job->file_count; i++) {
        g_free(job->files[i].upload_id);
        g_free(job->files[i].commit_token);
    }
    arena_free(job->arena);
    g_free(job);
}

char *push_job_locate_partition(const PushJob *job, const char *date, const char *name) {
    return g_strconcat(job->table_location, "/" PARTITION_PREFIX, date, name ? "/" : "", name, nullptr);
}

StorageContent *push_job_open_part(const PushJob *job, const PushFile *file, GError **error) {
    g_autofree char *path = g_build_filename(job->request->run_directory, file->parts->name, nullptr);
    return storage_content_open(path, file->parts->size, &file->parts->sha256, error);
}

const char *push_parse_work_name(const char *name, const char *kind) {
    bool is_match = runs_has_date_prefix(name) && g_str_has_prefix(name + RUN_DATE_LENGTH, kind);
    return is_match ? name + RUN_DATE_LENGTH + strlen(kind) : nullptr;
}

typedef struct {
    PushJob *job;
    PushTask task;
    size_t index;
    void *context;
} TaskCall;

static bool call_task(void *argument, unsigned worker_index, GError **error) {
    const TaskCall *call = argument;
    PushJob *job = call->job;
    if (!cancel_check(job->request->cancel, error))
        return false;
    return call->task(job, job->worker_storages[worker_index], call->index, call->context, error);
}

bool push_job_run_tasks(PushJob *job, size_t count, PushTask task, void *context, GError **error) {
    g_autofree TaskCall *calls = g_new(TaskCall, count);
    g_autoptr(Pool) pool = pool_new("push", job->thread_count, nullptr);
    for (size_t i = 0; i < count; i++) {
        calls[i] = (TaskCall){job, task, i, context};
        pool_submit(pool, call_task, &calls[i]);
    }
    return progress_wait_for_pool(&job->progress, pool, error);
}
