/* Commits a partition by renaming its staging directory, without a lock.
 *
 * The partition that it replaces is first renamed to a tombstone named for its delivery id. A tombstone keeps
 * its manifest for ABANDONED_AGE, and a rename onto a directory with entries fails. That makes the rename a
 * compare-and-swap: it fails if another host has replaced the partition since it was read. */
#include "base/log.h"
#include "export/consumer/push/partition.h"
#include "export/consumer/push/receipt.h"

static char *locate_staged_file(const PushJob *job, const char *name) {
    return g_build_filename(job->staging_location, STAGED_PARTITION_NAME, name, nullptr);
}

static bool resume_file(const PushJob *job, Storage *storage, const GPtrArray *staged_entries, PushFile *file,
                        GError **error) {
    if (!storage_entries_find(staged_entries, file->summary.name))
        return true;
    bool is_described = true;
    if (job->schema && !receipt_read(storage, job->staging_location, file, &is_described, error))
        return false;
    /* A file gets its name only after its checksum is verified. */
    file->is_staged = is_described && partition_has_file(staged_entries, &file->summary);
    return true;
}

static bool stage_file(const PushJob *job, Storage *storage, PushFile *file, const StorageContent *content,
                       GError **error) {
    if (job->schema && !receipt_write(job, storage, file, error))
        return false;
    g_autofree char *location = locate_staged_file(job, file->summary.name);
    return storage_write_file(storage, location, content, error);
}

/* Removes temporary files. Fails if another process has renamed or removed the staged files. */
static bool check_staged_files(const PushJob *job, const char *location, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, location, error);
    if (!entries)
        return false;
    for (const PushFile *file = job->files; file < job->files + job->file_count; file++)
        if (!partition_has_file(entries, &file->summary))
            return fail_with_code(error, ERROR_NOT_FOUND, "%s is missing from %s", file->summary.name,
                                  location);
    for (guint i = 0; i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        g_autofree char *target_name = atomic_file_get_target_name(entry->name);
        g_autofree char *entry_location = g_build_filename(location, entry->name, nullptr);
        if (target_name && !storage_remove_entry(job->storage, entry_location, error))
            return false;
    }
    return true;
}

static bool rename_to_tombstone(const PushJob *job, const char *date, const Partition *partition,
                                GError **error) {
    g_autofree char *location =
        g_strconcat(job->work_location, "/", date, REPLACED_KIND, partition->delivery_id, nullptr);
    return storage_rename_entry(job->storage, partition->location, location, error);
}

/* Moves the files that rowfold did not write from `tombstone` back to their paths in `partition`. */
static bool restore_foreign_files(const PushJob *job, const Partition *tombstone, const Partition *partition,
                                  GError **error) {
    g_autoptr(GPtrArray) names = partition_list_names(tombstone, true);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *location = g_build_filename(tombstone->location, names->pdata[i], nullptr);
        g_autofree char *new_location = g_build_filename(partition->location, names->pdata[i], nullptr);
        if (!partition->entries->len || storage_entries_find(partition->entries, names->pdata[i]))
            log_warning("%s was not written by rowfold, and cannot return to %s", location, new_location);
        else if (!storage_rename_entry(job->storage, location, new_location, error))
            return false;
    }
    return true;
}

static bool recover_tombstone(PushJob *job, const StorageEntry *entry, GError **error) {
    g_autofree char *location = g_build_filename(job->work_location, entry->name, nullptr);
    g_autoptr(Partition) tombstone = partition_read(job->storage, location, error);
    if (!tombstone)
        return false;
    if (!tombstone->manifest)
        return tombstone->entries->len || storage_remove_directory(job->storage, location, error);
    if (tombstone->entries->len == 1)
        return entry->modified_time > clock_get_realtime() - ABANDONED_AGE ||
               partition_remove_all(job, tombstone, (RemovalGuard){}, error);
    g_autofree char *date = g_strndup(entry->name, RUN_DATE_LENGTH);
    g_autoptr(Partition) partition = partition_read_date(job, date, error);
    if (!partition)
        return false;
    /* The replacement stopped between its two renames. */
    if (tombstone->has_marker && !partition->entries->len)
        return storage_rename_entry(job->storage, location, partition->location, error);
    if (!partition_remove_data(job, tombstone, (RemovalGuard){}, error))
        return false;
    return restore_foreign_files(job, tombstone, partition, error);
}

static bool recover_partitions(PushJob *job, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, job->work_location, error);
    for (guint i = 0; entries && i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        if (push_parse_work_name(entry->name, REPLACED_KIND) && !recover_tombstone(job, entry, error))
            return false;
    }
    return entries != nullptr;
}

static bool commit_partition(PushJob *job, GError **error) {
    g_autofree char *location = locate_staged_file(job, nullptr);
    if (!partition_write_manifest(job, location, error) || !check_staged_files(job, location, error))
        return false;
    /* Writing the marker would recreate a directory that another push of this run has just renamed. */
    if (!partition_write_marker(job, location, error) || !check_staged_files(job, location, error))
        return false;
    g_autoptr(Partition) partition = partition_read_date(job, job->date, error);
    if (!partition || !partition_check_replacement(job, partition, error))
        return false;
    if (job->outcome != PUSH_PENDING)
        return true;
    if (partition->manifest && !rename_to_tombstone(job, job->date, partition, error))
        return false;
    if (!storage_rename_entry(job->storage, location, partition->location, error))
        return false;
    job->outcome = PUSH_DELIVERED;
    return true;
}

/* recover_partitions removes the tombstone's files, and does not restore it, because it has no marker. */
static bool remove_partition(PushJob *job, const char *date, GError **error) {
    g_autoptr(Partition) partition = partition_read_date(job, date, error);
    if (!partition || !partition->manifest)
        return partition != nullptr;
    g_autoptr(GPtrArray) foreign_names = partition_list_names(partition, true);
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, job->table_location, error);
    if (!entries)
        return false;
    if (foreign_names->len || !storage_entries_find(entries, WORK_DIRECTORY_NAME))
        return partition_remove_all(job, partition, (RemovalGuard){}, error);
    if (!partition_remove_marker(job, partition, (RemovalGuard){}, error))
        return false;
    return rename_to_tombstone(job, date, partition, error);
}

const Committer RENAME_COMMITTER = {.recover_partitions = recover_partitions,
                                    .resume_file = resume_file,
                                    .stage_file = stage_file,
                                    .commit_partition = commit_partition,
                                    .remove_partition = remove_partition};
