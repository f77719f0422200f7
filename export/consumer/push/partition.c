#include "export/consumer/push/partition.h"

#include "export/storage/storage_json.h"

static bool is_valid_id(const char *text) {
    return strlen(text) == PUSH_ID_LENGTH && !text[strspn(text, "0123456789abcdef")];
}

/* Leaves `partition->manifest` null if `json` is not the manifest of a push. */
static bool parse_manifest(Partition *partition, json_t *json, GError **error) {
    if (json_unpack(json, "{s{ss ss ss}}", DELIVERY_MEMBER, "id", &partition->delivery_id, "run_id",
                    &partition->run_id, "layout_id", &partition->layout_id) != 0 ||
        !is_valid_id(partition->delivery_id))
        return true;
    g_autoptr(GError) parse_error = nullptr;
    partition->manifest = manifest_from_json(json, &parse_error);
    if (partition->manifest || error_has_code(parse_error, ERROR_CORRUPT))
        return true;
    return fail_with_cause(error, &parse_error);
}

static bool read_manifest_json(Storage *storage, const char *location, json_t **json, GError **error) {
    g_autofree char *manifest_location = g_build_filename(location, MANIFEST_NAME, nullptr);
    return storage_read_optional_json(storage, manifest_location, json, error);
}

/* A listing that does not match the manifest may be that of a replacement, so the manifest is read again. */
static bool check_unchanged(Storage *storage, const Partition *partition, const json_t *json,
                            GError **error) {
    bool is_changed = !json != !storage_entries_find(partition->entries, MANIFEST_NAME);
    g_autoptr(GPtrArray) foreign_names =
        partition->manifest ? partition_list_names(partition, true) : nullptr;
    if (!is_changed && foreign_names && foreign_names->len) {
        g_autoptr(json_t) current_json = nullptr;
        if (!read_manifest_json(storage, partition->location, &current_json, error))
            return false;
        is_changed = !json_equal(json, current_json);
    }
    return !is_changed ||
           fail_with_code(error, ERROR_BUSY, "%s changed while it was read", partition->location);
}

Partition *partition_read(Storage *storage, const char *location, GError **error) {
    g_autoptr(Partition) partition = g_new0(Partition, 1);
    partition->location = g_strdup(location);
    /* A writer removes the marker before it replaces the manifest, so a marker that is listed after the
     * manifest was read belongs to that run or to a later one. */
    g_autoptr(json_t) json = nullptr;
    if (!read_manifest_json(storage, location, &json, error))
        return nullptr;
    if (json && !parse_manifest(partition, json, error))
        return nullptr;
    partition->entries = storage_list_directory(storage, location, error);
    if (!partition->entries || !check_unchanged(storage, partition, json, error))
        return nullptr;
    partition->has_marker =
        partition->manifest && storage_entries_find(partition->entries, partition->manifest->marker);
    return g_steal_pointer(&partition);
}

Partition *partition_read_date(const PushJob *job, const char *date, GError **error) {
    g_autofree char *location = push_job_locate_partition(job, date, nullptr);
    return partition_read(job->storage, location, error);
}

GPtrArray *partition_list_dates(Storage *storage, const char *table_location, const char *min_date,
                                GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(storage, table_location, error);
    if (!entries)
        return nullptr;
    GPtrArray *dates = g_ptr_array_new_with_free_func(g_free);
    for (guint i = entries->len; i-- > 0;) {
        const StorageEntry *entry = entries->pdata[i];
        if (!entry->is_directory || !g_str_has_prefix(entry->name, PARTITION_PREFIX))
            continue;
        const char *date = entry->name + strlen(PARTITION_PREFIX);
        if (runs_has_date_prefix(date) && !date[RUN_DATE_LENGTH] && strcmp(date, min_date) > 0)
            g_ptr_array_add(dates, g_strdup(date));
    }
    return dates;
}

void partition_free(Partition *partition) {
    g_clear_pointer(&partition->manifest, manifest_free);
    g_clear_pointer(&partition->entries, g_ptr_array_unref);
    g_free(partition->location);
    g_free(partition);
}

GPtrArray *partition_list_names(const Partition *partition, bool is_foreign) {
    const Manifest *manifest = partition->manifest;
    g_autoptr(GHashTable) own_names = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(own_names, MANIFEST_NAME);
    g_hash_table_add(own_names, (void *)manifest->marker);
    for (size_t i = 0; i < manifest->file_count; i++)
        g_hash_table_add(own_names, manifest->files[i].name);
    GPtrArray *names = g_ptr_array_new();
    for (guint i = 0; i < partition->entries->len; i++) {
        const StorageEntry *entry = partition->entries->pdata[i];
        if (g_str_equal(entry->name, MANIFEST_NAME) || g_str_equal(entry->name, manifest->marker))
            continue;
        g_autofree char *target_name = atomic_file_get_target_name(entry->name);
        bool is_own =
            !entry->is_directory && g_hash_table_contains(own_names, target_name ? target_name : entry->name);
        if (is_own != is_foreign)
            g_ptr_array_add(names, entry->name);
    }
    return names;
}

bool partition_has_file(const GPtrArray *entries, const PartSummary *file) {
    const StorageEntry *entry = storage_entries_find(entries, file->name);
    return entry && !entry->is_directory && entry->size == file->size;
}

static bool has_all_files(const Partition *partition) {
    for (size_t i = 0; i < partition->manifest->file_count; i++)
        if (!partition_has_file(partition->entries, &partition->manifest->files[i]))
            return false;
    return true;
}

static bool has_later_run(const PushJob *job, const Partition *partition) {
    const Manifest *manifest = partition->manifest;
    const GPtrArray *local_runs = job->request->local_runs;
    for (guint i = 0; local_runs && i < local_runs->len; i++) {
        const Run *run = local_runs->pdata[i];
        g_autofree char *run_id = push_compute_run_id(run->manifest);
        if (g_str_equal(run_id, partition->run_id))
            return manifest->sequence > job->manifest->sequence;
    }
    if (manifest->snapshot_time != job->manifest->snapshot_time)
        return manifest->snapshot_time > job->manifest->snapshot_time;
    return strcmp(partition->run_id, job->run_id) > 0;
}

static bool is_written_by_job(const PushJob *job, const char *name) {
    for (size_t i = 0; i < job->file_count; i++)
        if (g_str_equal(name, job->files[i].summary.name))
            return true;
    return g_str_equal(name, job->manifest->marker);
}

bool partition_check_replacement(PushJob *job, const Partition *partition, GError **error) {
    if (!partition->entries->len)
        return true;
    if (!partition->manifest)
        return fail_with_code(
            error, ERROR_FAILED,
            "%s contains `%s` and no " MANIFEST_NAME " from `rowfold push`; move the directory away",
            partition->location, ((const StorageEntry *)partition->entries->pdata[0])->name);
    if (partition->has_marker && has_later_run(job, partition)) {
        job->outcome = PUSH_SUPERSEDED;
        return true;
    }
    if (partition->has_marker && g_str_equal(partition->layout_id, job->layout_id) &&
        has_all_files(partition)) {
        job->outcome = PUSH_UNCHANGED;
        return true;
    }
    g_autoptr(GPtrArray) foreign_names = partition_list_names(partition, true);
    for (guint i = 0; i < foreign_names->len; i++)
        if (is_written_by_job(job, foreign_names->pdata[i]))
            return fail_with_code(error, ERROR_FAILED,
                                  "%s contains `%s`, which rowfold did not write; move it away",
                                  partition->location, (const char *)foreign_names->pdata[i]);
    return true;
}

/* Replaces the parts in the manifest `json` by the Parquet files. */
static void describe_parquet_files(const PushJob *job, json_t *json) {
    json_t *files = json_array();
    uint64_t total_size = 0, invalid_date_count = 0;
    for (const PushFile *file = job->files; file < job->files + job->file_count; file++) {
        const PartSummary *summary = &file->summary;
        json_array_append_new(
            files, json_pack("{ss sI sI sI ss}", "name", summary->name, "documents",
                             (json_int_t)summary->document_count, "bytes", (json_int_t)summary->size,
                             "raw_bytes", (json_int_t)summary->raw_size, "sha256", summary->sha256.text));
        total_size += summary->size;
        invalid_date_count += file->invalid_date_count;
    }
    json_object_set_new(json, "files", files);
    json_object_set_new(json, "bytes", json_integer((json_int_t)total_size));
    json_object_set_new(json, "invalid_dates", json_integer((json_int_t)invalid_date_count));
}

bool partition_write_manifest(const PushJob *job, const char *location, GError **error) {
    g_autoptr(json_t) json = json_copy(job->manifest->json);
    g_autofree char *delivery_id = push_generate_id();
    json_object_set_new(json, DELIVERY_MEMBER,
                        json_pack("{ss ss ss ss}", "format", job->schema ? "parquet" : "jsonl", "id",
                                  delivery_id, "run_id", job->run_id, "layout_id", job->layout_id));
    if (job->schema)
        describe_parquet_files(job, json);
    g_autofree char *manifest_location = g_build_filename(location, MANIFEST_NAME, nullptr);
    return storage_write_json(job->storage, manifest_location, json, error);
}

bool partition_write_marker(const PushJob *job, const char *location, GError **error) {
    g_autofree char *marker_location = g_build_filename(location, job->manifest->marker, nullptr);
    return storage_write_bytes(job->storage, marker_location, BYTES(""), error);
}

typedef struct {
    const Partition *partition;
    RemovalGuard guard;
    const GPtrArray *names;
} Removal;

static bool remove_file(const Removal *removal, Storage *storage, const char *name, GError **error) {
    if (removal->guard.check && !removal->guard.check(removal->guard.context, storage, error))
        return false;
    g_autofree char *location = g_build_filename(removal->partition->location, name, nullptr);
    return storage_remove_entry(storage, location, error);
}

static bool remove_data_file(PushJob *, Storage *storage, size_t index, void *context, GError **error) {
    const Removal *removal = context;
    return remove_file(removal, storage, removal->names->pdata[index], error);
}

bool partition_remove_marker(PushJob *job, const Partition *partition, RemovalGuard guard, GError **error) {
    Removal removal = {.partition = partition, .guard = guard};
    return !partition->has_marker || remove_file(&removal, job->storage, partition->manifest->marker, error);
}

bool partition_remove_data(PushJob *job, const Partition *partition, RemovalGuard guard, GError **error) {
    if (!partition_remove_marker(job, partition, guard, error))
        return false;
    g_autoptr(GPtrArray) names = partition_list_names(partition, false);
    return push_job_run_tasks(job, names->len, remove_data_file, &(Removal){partition, guard, names}, error);
}

bool partition_remove_all(PushJob *job, const Partition *partition, RemovalGuard guard, GError **error) {
    Removal removal = {.partition = partition, .guard = guard};
    if (!partition_remove_data(job, partition, guard, error) ||
        !remove_file(&removal, job->storage, MANIFEST_NAME, error))
        return false;
    g_autoptr(GPtrArray) foreign_names = partition_list_names(partition, true);
    return foreign_names->len || storage_remove_directory(job->storage, partition->location, error);
}
