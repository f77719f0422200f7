#include "export/consumer/push/staging.h"

#include "export/format/parquet/writer.h"

static StorageContent *convert_parts(const PushJob *job, PushFile *file, GError **error) {
    const PushRequest *request = job->request;
    g_autoptr(StorageContent) content = storage_content_create(request->temporary_directory, error);
    if (!content)
        return nullptr;
    ParquetOptions options = {
        .schema = job->schema,
        .codec = request->destination->compression == DELIVERY_SNAPPY ? BLOCK_CODEC_SNAPPY : BLOCK_CODEC_ZSTD,
        .write = storage_content_append,
        .write_context = content};
    ParquetSummary summary;
    g_autoptr(GError) local_error = nullptr;
    if (!parquet_convert_parts(&options, request->run_directory, file->parts, file->part_count,
                               request->cancel, &summary, &local_error)) {
        /* ERROR_NOT_FOUND would be retried as a change at the destination. */
        ErrorCode code =
            error_has_code(local_error, ERROR_NOT_FOUND) ? ERROR_CORRUPT : (ErrorCode)local_error->code;
        error_set(error, code, "%s", local_error->message);
        return nullptr;
    }
    storage_content_finish(content);
    file->summary.size = content->size;
    file->summary.sha256 = content->sha256;
    file->invalid_date_count = summary.invalid_date_count;
    return g_steal_pointer(&content);
}

/* `staged_entries` is null if the staging directory is new. */
static bool stage_file(PushJob *job, Storage *storage, size_t index, void *staged_entries, GError **error) {
    PushFile *file = &job->files[index];
    if (file->is_staged)
        return true;
    if (staged_entries && !job->committer->resume_file(job, storage, staged_entries, file, error))
        return false;
    if (!file->is_staged) {
        g_autoptr(StorageContent) content =
            job->schema ? convert_parts(job, file, error) : push_job_open_part(job, file, error);
        if (!content || !job->committer->stage_file(job, storage, file, content, error))
            return false;
        file->is_staged = true;
    }
    job->progress.shard_count += file->part_count;
    job->progress.document_count += file->summary.document_count;
    job->progress.byte_count += file->summary.raw_size;
    return true;
}

bool staging_stage_files(PushJob *job, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, job->staging_location, error);
    if (!entries)
        return false;
    g_autoptr(GPtrArray) staged_entries = nullptr;
    if (entries->len) {
        g_autofree char *location = g_build_filename(job->staging_location, STAGED_PARTITION_NAME, nullptr);
        staged_entries = storage_list_directory(job->storage, location, error);
        if (!staged_entries)
            return false;
    }
    return push_job_run_tasks(job, job->file_count, stage_file, staged_entries, error);
}

void staging_invalidate_files(PushJob *job) {
    for (size_t i = 0; i < job->file_count; i++)
        job->files[i].is_staged = job->files[i].is_committed = job->files[i].is_deferred = false;
    job->progress.shard_count = job->progress.document_count = job->progress.byte_count = 0;
}
