#include "export/consumer/push/run_table.h"

#include "base/log.h"
#include "export/consumer/push/partition.h"
#include "export/format/change_table.h"

#define ROW_FILE_NAME "run.json"

static char *locate_partition(const PushJob *job, const char *table_suffix, const char *date) {
    return g_strconcat(job->table_location, table_suffix, "/" PARTITION_PREFIX, date, nullptr);
}

static GPtrArray *list_dates(const PushJob *job, const char *table_suffix, GError **error) {
    g_autofree char *location = g_strconcat(job->table_location, table_suffix, nullptr);
    return partition_list_dates(job->storage, location, "", error);
}

/* Another dataset's table can have the name of this one's run table, but has no ROW_FILE_NAME. */
static bool check_table_exists(const PushJob *job, const GPtrArray *dates, bool *exists, GError **error) {
    *exists = job->request->destination->changes;
    if (*exists || !dates->len)
        return true;
    g_autofree char *location = locate_partition(job, RUN_TABLE_SUFFIX, dates->pdata[0]);
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, location, error);
    *exists = entries && storage_entries_find(entries, ROW_FILE_NAME);
    return entries != nullptr;
}

/* Returns the dates of the run table, newest first. `*exists` is false if it is not to be maintained. */
static GPtrArray *read_table(const PushJob *job, bool *exists, GError **error) {
    g_autoptr(GError) list_error = nullptr;
    g_autoptr(GPtrArray) dates = list_dates(job, RUN_TABLE_SUFFIX, &list_error);
    if (dates && check_table_exists(job, dates, exists, &list_error))
        return g_steal_pointer(&dates);
    /* Without `changes`, the account needs access only to the dataset's own directory. */
    *exists = false;
    if (!job->request->destination->changes && error_has_code(list_error, ERROR_DENIED))
        return g_ptr_array_new();
    g_propagate_error(error, g_steal_pointer(&list_error));
    return nullptr;
}

bool run_table_add_partition(const PushJob *job, GError **error) {
    bool exists;
    g_autoptr(GPtrArray) dates = read_table(job, &exists, error);
    if (!dates || !exists)
        return dates != nullptr;
    /* The partition can have another host's run. */
    g_autoptr(Partition) partition = partition_read_date(job, job->date, error);
    if (!partition || !partition->has_marker)
        return partition != nullptr;
    g_autoptr(json_t) row = run_table_create_row(partition->manifest->run, partition->manifest->min_version);
    g_autofree char *text = json_dumps(row, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", nullptr);
    g_autofree char *directory = locate_partition(job, RUN_TABLE_SUFFIX, job->date);
    g_autofree char *location = g_build_filename(directory, ROW_FILE_NAME, nullptr);
    return storage_write_bytes(job->storage, location, bytes_from_string(line), error);
}

/* `name` may be that of a temporary file, which a killed process left. */
static bool is_expired_file(const char *name, int64_t min_version) {
    g_autofree char *target_name = atomic_file_get_target_name(name);
    const char *final_name = target_name ? target_name : name;
    int64_t max_version;
    return g_str_equal(final_name, ROW_FILE_NAME) ||
           (change_table_parse_file_name(final_name, &max_version) && max_version < min_version);
}

/* Removes the run table's row, or the change files below `min_version`; then the directory, if it is empty.
 */
static bool remove_files(const PushJob *job, const char *directory, int64_t min_version, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, directory, error);
    if (!entries)
        return false;
    guint removed_count = 0;
    for (guint i = 0; i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        if (entry->is_directory || !is_expired_file(entry->name, min_version))
            continue;
        g_autofree char *location = g_build_filename(directory, entry->name, nullptr);
        if (!cancel_check(job->request->cancel, error) ||
            !storage_remove_entry(job->storage, location, error))
            return false;
        removed_count++;
    }
    if (removed_count)
        log_info("removed %u expired file%s from %s at the destination", removed_count,
                 removed_count == 1 ? "" : "s", directory);
    return removed_count < entries->len || storage_remove_directory(job->storage, directory, error);
}

static bool remove_expired_changes(const PushJob *job, int64_t min_version, GError **error) {
    g_autoptr(GPtrArray) dates = list_dates(job, CHANGE_TABLE_SUFFIX, error);
    g_autofree char *min_date = change_table_format_date(min_version);
    for (guint i = 0; dates && i < dates->len; i++) {
        g_autofree char *directory = locate_partition(job, CHANGE_TABLE_SUFFIX, dates->pdata[i]);
        if (strcmp(dates->pdata[i], min_date) <= 0 && !remove_files(job, directory, min_version, error))
            return false;
    }
    return dates != nullptr;
}

/* Sets `*min_version` to the lowest of the partitions `dates`, or to 0 if one of them is being replaced. */
static bool find_min_version(const PushJob *job, const GPtrArray *dates, int64_t *min_version,
                             GError **error) {
    *min_version = dates->len ? INT64_MAX : 0;
    for (guint i = 0; i < dates->len; i++) {
        g_autoptr(Partition) partition = partition_read_date(job, dates->pdata[i], error);
        if (!partition)
            return false;
        *min_version = MIN(*min_version, partition->manifest ? partition->manifest->min_version : 0);
    }
    return true;
}

/* Runs are pushed newest first, so an earlier day's may still arrive. Returns the lowest `min_version` of
 * those that `keep` would accept, or INT64_MAX. */
static int64_t find_pending_min_version(const PushJob *job, GPtrArray *partition_dates) {
    const GPtrArray *runs = job->request->local_runs;
    bool is_full = partition_dates->len >= job->request->destination->keep;
    int64_t min_version = INT64_MAX;
    for (guint i = 0; runs && i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        g_autofree char *date = g_strndup(run->name, RUN_DATE_LENGTH);
        bool is_expired = is_full && strcmp(date, partition_dates->pdata[partition_dates->len - 1]) < 0;
        if (!is_expired && !g_ptr_array_find_with_equal_func(partition_dates, date, g_str_equal, nullptr))
            min_version = MIN(min_version, run->manifest->min_version);
    }
    return min_version;
}

/* Returns the dates of the partitions that have a manifest from a push, newest first. */
static GPtrArray *list_delivered_dates(const PushJob *job, GError **error) {
    g_autoptr(GPtrArray) dates = list_dates(job, "", error);
    for (guint i = dates ? dates->len : 0; i-- > 0;) {
        g_autoptr(Partition) partition = partition_read_date(job, dates->pdata[i], error);
        if (!partition)
            return nullptr;
        if (!partition->manifest)
            g_ptr_array_remove_index(dates, i);
    }
    return g_steal_pointer(&dates);
}

bool run_table_remove_expired(const PushJob *job, GError **error) {
    if (!job->request->destination->keep)
        return true;
    bool exists;
    g_autoptr(GPtrArray) row_dates = read_table(job, &exists, error);
    if (!row_dates || !exists)
        return row_dates != nullptr;
    g_autoptr(GPtrArray) partition_dates = list_delivered_dates(job, error);
    if (!partition_dates)
        return false;
    /* `keep` removes the oldest partitions. A later one is absent only while it is replaced. */
    while (row_dates->len && partition_dates->len &&
           strcmp(row_dates->pdata[row_dates->len - 1], partition_dates->pdata[partition_dates->len - 1]) <
               0) {
        g_autofree char *date = g_ptr_array_steal_index(row_dates, row_dates->len - 1);
        g_autofree char *directory = locate_partition(job, RUN_TABLE_SUFFIX, date);
        if (!remove_files(job, directory, 0, error))
            return false;
    }
    int64_t min_version;
    return find_min_version(job, row_dates, &min_version, error) &&
           remove_expired_changes(job, MIN(min_version, find_pending_min_version(job, partition_dates)),
                                  error);
}
