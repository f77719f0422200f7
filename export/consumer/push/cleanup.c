#include "export/consumer/push/cleanup.h"

#include "export/consumer/push/receipt.h"

#define DISCARDED_NAME "discarded"

typedef struct {
    const char *location, *date;
    const GPtrArray *entries;
    bool has_uploads; /* a receipt may name an upload that is not committed */
} DirectoryRemoval;

static bool abort_recorded_upload(const PushJob *job, Storage *storage, const DirectoryRemoval *removal,
                                  const char *receipt_name, GError **error) {
    PushFile file = {};
    int name_length = (int)(strlen(receipt_name) - strlen(RECEIPT_EXTENSION));
    g_snprintf(file.summary.name, sizeof file.summary.name, "%.*s", name_length, receipt_name);
    bool is_found;
    if (!receipt_read(storage, removal->location, &file, &is_found, error))
        return false;
    g_autofree char *upload_id = file.upload_id;
    g_autofree char *location = push_job_locate_partition(job, removal->date, file.summary.name);
    return !upload_id || storage_abort_uploads(storage, location, upload_id, error);
}

static bool remove_file(PushJob *job, Storage *storage, size_t index, void *context, GError **error) {
    const DirectoryRemoval *removal = context;
    const StorageEntry *entry = removal->entries->pdata[index];
    if (entry->is_directory)
        return true;
    if (removal->has_uploads && g_str_has_suffix(entry->name, RECEIPT_EXTENSION) &&
        !abort_recorded_upload(job, storage, removal, entry->name, error))
        return false;
    g_autofree char *location = g_build_filename(removal->location, entry->name, nullptr);
    return storage_remove_entry(storage, location, error);
}

static bool remove_directory(PushJob *job, DirectoryRemoval removal, GError **error) {
    if (!push_job_run_tasks(job, removal.entries->len, remove_file, &removal, error))
        return false;
    return storage_remove_directory(job->storage, removal.location, error);
}

/* Removes the marker first, so that it never accompanies a subset of the files. */
static bool remove_discarded_files(PushJob *job, const char *location, GError **error) {
    g_autofree char *marker_location = g_build_filename(location, job->manifest->marker, nullptr);
    if (!storage_remove_entry(job->storage, marker_location, error))
        return false;
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, location, error);
    return entries &&
           remove_directory(job, (DirectoryRemoval){.location = location, .entries = entries}, error);
}

/* The staged files are renamed first, so that their owner cannot commit them while they are removed. */
static bool remove_staged_files(PushJob *job, const char *location, const GPtrArray *entries,
                                GError **error) {
    g_autofree char *staged_location = g_build_filename(location, STAGED_PARTITION_NAME, nullptr);
    g_autofree char *discarded_location = g_build_filename(location, DISCARDED_NAME, nullptr);
    if (storage_entries_find(entries, DISCARDED_NAME) &&
        !remove_discarded_files(job, discarded_location, error))
        return false;
    if (!storage_entries_find(entries, STAGED_PARTITION_NAME))
        return true;
    if (!storage_rename_entry(job->storage, staged_location, discarded_location, error))
        return false;
    return remove_discarded_files(job, discarded_location, error);
}

static bool is_abandoned(const StorageEntry *entry) {
    return entry->modified_time < clock_get_realtime() - ABANDONED_AGE;
}

static bool are_all_abandoned(const GPtrArray *entries) {
    for (guint i = 0; i < entries->len; i++)
        if (!is_abandoned(entries->pdata[i]))
            return false;
    return true;
}

/* Sets `*has_later_push` if `entry` is the staging directory of a later run of the job's date. */
static bool clean_staging_directory(PushJob *job, const StorageEntry *entry, bool *has_later_push,
                                    GError **error) {
    g_autofree char *date = g_strndup(entry->name, RUN_DATE_LENGTH);
    g_autofree char *location = g_build_filename(job->work_location, entry->name, nullptr);
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, location, error);
    if (!entries)
        return false;
    bool is_same_date = g_str_equal(date, job->date);
    int64_t snapshot_time = g_ascii_strtoll(push_parse_work_name(entry->name, STAGING_KIND), nullptr, 10);
    bool is_superseded = is_same_date && snapshot_time <= job->manifest->snapshot_time;
    if (!is_superseded && !(is_abandoned(entry) && are_all_abandoned(entries))) {
        *has_later_push |= is_same_date;
        return true;
    }
    bool can_rename = storage_can_rename(job->storage);
    if (can_rename && !remove_staged_files(job, location, entries, error))
        return false;
    bool is_committed = job->outcome == PUSH_DELIVERED && g_str_equal(location, job->staging_location);
    return remove_directory(job, (DirectoryRemoval){location, date, entries, !can_rename && !is_committed},
                            error);
}

/* Aborts the uploads without a receipt, which a process killed just after beginning one leaves. */
static bool abort_file_uploads(PushJob *job, Storage *storage, size_t index, void *, GError **error) {
    if (job->files[index].is_deferred)
        return true;
    g_autofree char *location = push_job_locate_partition(job, job->date, job->files[index].summary.name);
    return storage_abort_uploads(storage, location, nullptr, error);
}

bool cleanup_work_directory(PushJob *job, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, job->work_location, error);
    if (!entries)
        return false;
    bool has_later_push = false;
    for (guint i = 0; i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        if (push_parse_work_name(entry->name, STAGING_KIND) &&
            !clean_staging_directory(job, entry, &has_later_push, error))
            return false;
        g_autofree char *location = g_build_filename(job->work_location, entry->name, nullptr);
        if (push_parse_work_name(entry->name, LOCK_KIND) && is_abandoned(entry) &&
            !storage_remove_entry(job->storage, location, error))
            return false;
    }
    if (has_later_push || storage_can_rename(job->storage))
        return true;
    return push_job_run_tasks(job, job->file_count, abort_file_uploads, nullptr, error);
}
