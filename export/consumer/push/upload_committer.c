/* Commits a partition on storage without rename. Each file is staged as an uncommitted upload to its final
 * location, so the old partition stays whole until all data has arrived, and no byte is copied twice.
 *
 * Under the partition's lock, the commit removes the marker and the old files, writes the manifest, commits
 * the uploads and writes the marker. At each step the manifest lists every file of rowfold's in the
 * partition. */
#include "export/consumer/push/partition.h"
#include "export/consumer/push/partition_lock.h"
#include "export/consumer/push/receipt.h"

/* Staging costs five more requests than one PUT. Where there is no old partition to keep whole, a part of up
 * to this size is therefore sent by the commit, well within the lock's lease. */
constexpr uint64_t MAX_DEFERRED_SIZE = 8 * MIB;

static bool resume_file(const PushJob *job, Storage *storage, const GPtrArray *, PushFile *file,
                        GError **error) {
    bool is_found;
    if (!receipt_read(storage, job->staging_location, file, &is_found, error))
        return false;
    if (!is_found || !file->upload_id)
        return true;
    g_autofree char *location = push_job_locate_partition(job, job->date, file->summary.name);
    g_autoptr(GError) local_error = nullptr;
    g_free(file->commit_token);
    file->commit_token =
        storage_resume_upload(storage, location, file->upload_id, file->summary.size, &local_error);
    file->is_staged = file->commit_token != nullptr;
    if (file->is_staged)
        return true;
    if (!error_has_code(local_error, ERROR_NOT_FOUND))
        return fail_with_cause(error, &local_error);
    return storage_abort_uploads(storage, location, file->upload_id, error);
}

static bool stage_file(const PushJob *job, Storage *storage, PushFile *file, const StorageContent *content,
                       GError **error) {
    file->is_deferred = !job->is_replacement && !job->schema && content->size <= MAX_DEFERRED_SIZE;
    if (file->is_deferred)
        return true;
    g_autofree char *location = push_job_locate_partition(job, job->date, file->summary.name);
    g_free(file->upload_id);
    file->upload_id = storage_begin_upload(storage, location, error);
    if (!file->upload_id || !receipt_write(job, storage, file, error))
        return false;
    g_free(file->commit_token);
    file->commit_token = storage_write_upload(storage, location, file->upload_id, content, error);
    return file->commit_token != nullptr;
}

typedef struct {
    PartitionLock *lock;
    const GPtrArray *committed_entries; /* the files of an interrupted commit of this layout; may be null */
} Commit;

static bool commit_file(PushJob *job, Storage *storage, size_t index, void *context, GError **error) {
    const Commit *commit = context;
    PushFile *file = &job->files[index];
    if (commit->committed_entries && partition_has_file(commit->committed_entries, &file->summary))
        return true;
    g_autofree char *location = push_job_locate_partition(job, job->date, file->summary.name);
    g_autoptr(StorageContent) content = file->is_deferred ? push_job_open_part(job, file, error) : nullptr;
    if ((file->is_deferred && !content) || !partition_lock_renew(commit->lock, storage, error))
        return false;
    file->is_committed =
        content ? storage_write_file(storage, location, content, error)
                : storage_commit_upload(storage, location, file->upload_id, file->commit_token, error);
    return file->is_committed;
}

static bool has_deferred_files(const PushJob *job) {
    for (size_t i = 0; i < job->file_count; i++)
        if (job->files[i].is_deferred)
            return true;
    return false;
}

static bool check_committed_files(const PushJob *job, const char *location, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, location, error);
    for (size_t i = 0; entries && i < job->file_count; i++)
        if (!partition_has_file(entries, &job->files[i].summary))
            return fail_with_code(error, ERROR_NOT_FOUND, "%s is missing from %s, or has another size",
                                  job->files[i].summary.name, location);
    return entries != nullptr;
}

static bool commit_partition(PushJob *job, GError **error) {
    g_autoptr(PartitionLock) lock = partition_lock_acquire(job, job->date, error);
    if (!lock)
        return false;
    g_autoptr(Partition) partition = partition_read_date(job, job->date, error);
    if (!partition || !partition_check_replacement(job, partition, error))
        return false;
    if (job->outcome != PUSH_PENDING)
        return true;
    if (partition->has_marker && has_deferred_files(job))
        return fail_with_code(error, ERROR_BUSY, "another push has completed %s", partition->location);

    bool is_resumed = partition->manifest && g_str_equal(partition->layout_id, job->layout_id);
    RemovalGuard guard = {partition_lock_renew, lock};
    if (partition->manifest &&
        !(is_resumed ? partition_remove_marker : partition_remove_data)(job, partition, guard, error))
        return false;
    if (!partition_lock_renew(lock, job->storage, error) ||
        !partition_write_manifest(job, partition->location, error))
        return false;
    Commit commit = {lock, is_resumed ? partition->entries : nullptr};
    if (!push_job_run_tasks(job, job->file_count, commit_file, &commit, error) ||
        !check_committed_files(job, partition->location, error))
        return false;
    if (!partition_lock_renew(lock, job->storage, error) ||
        !partition_write_marker(job, partition->location, error))
        return false;
    job->outcome = PUSH_DELIVERED;
    return true;
}

static bool remove_partition(PushJob *job, const char *date, GError **error) {
    g_autoptr(PartitionLock) lock = partition_lock_acquire(job, date, error);
    g_autoptr(Partition) partition = lock ? partition_read_date(job, date, error) : nullptr;
    if (!partition || !partition->manifest)
        return partition != nullptr;
    return partition_remove_all(job, partition, (RemovalGuard){partition_lock_renew, lock}, error);
}

const Committer UPLOAD_COMMITTER = {.resume_file = resume_file,
                                    .stage_file = stage_file,
                                    .commit_partition = commit_partition,
                                    .remove_partition = remove_partition};
