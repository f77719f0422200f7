#include "export/run/delivery_record.h"

#define RECORDS_NAME ".deliveries"

char *delivery_record_format_path(const char *directory, const DestinationConfig *destination,
                                  const char *extension) {
    return g_strconcat(directory, "/" RECORDS_NAME "/", destination->name, extension, nullptr);
}

FileLock *delivery_record_acquire_lock(const char *directory, const DestinationConfig *destination,
                                       CancelToken *cancel, GError **error) {
    g_autofree char *records_directory = g_build_filename(directory, RECORDS_NAME, nullptr);
    g_autofree char *path = delivery_record_format_path(directory, destination, ".lock");
    return directory_create(records_directory, error) ? file_lock_acquire(path, cancel, error) : nullptr;
}

static json_t *describe_destination(const DestinationConfig *destination) {
    return json_pack("{so ss sb}", "url", jansson_new_string(destination->url.text), "format",
                     destination->format == DELIVERY_PARQUET ? "parquet" : "jsonl", "changes",
                     destination->changes != 0);
}

/* Returns the snapshot time of each recorded run, by name. */
static json_t *read_recorded_runs(const char *directory, const DestinationConfig *destination,
                                  GError **error) {
    g_autofree char *path = delivery_record_format_path(directory, destination, ".json");
    g_autoptr(json_t) record = nullptr;
    if (!jansson_read_optional_file(path, &record, error))
        return nullptr;
    g_autoptr(json_t) description = describe_destination(destination);
    json_t *recorded_runs = json_object_get(record, "runs");
    bool is_valid =
        json_is_object(recorded_runs) && json_equal(json_object_get(record, "destination"), description);
    return is_valid ? json_incref(recorded_runs) : json_object();
}

static bool is_recorded(const json_t *recorded_runs, const Run *run) {
    g_autoptr(json_t) snapshot_time = jansson_new_time(run->manifest->snapshot_time);
    return json_equal(json_object_get(recorded_runs, run->name), snapshot_time);
}

GPtrArray *delivery_record_list_pending(const char *directory, const DestinationConfig *destination,
                                        const GPtrArray *runs, GError **error) {
    g_autoptr(json_t) recorded_runs = read_recorded_runs(directory, destination, error);
    if (!recorded_runs)
        return nullptr;
    GPtrArray *pending_runs = g_ptr_array_new();
    g_autoptr(GHashTable) seen_dates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (guint i = 0; i < runs->len; i++) {
        Run *run = runs->pdata[i];
        bool is_last_of_day = g_hash_table_add(seen_dates, g_strndup(run->name, RUN_DATE_LENGTH));
        if (is_last_of_day && !is_recorded(recorded_runs, run))
            g_ptr_array_add(pending_runs, run);
    }
    return pending_runs;
}

const char *delivery_record_find_newest(const char *directory, const DestinationConfig *destination,
                                        const GPtrArray *runs) {
    g_autoptr(json_t) recorded_runs = read_recorded_runs(directory, destination, nullptr);
    for (guint i = 0; recorded_runs && i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (is_recorded(recorded_runs, run))
            return run->name;
    }
    return nullptr;
}

bool delivery_record_add_run(const char *directory, const DestinationConfig *destination,
                             const GPtrArray *runs, const Run *run, GError **error) {
    g_autoptr(json_t) recorded_runs = read_recorded_runs(directory, destination, error);
    if (!recorded_runs)
        return false;
    json_t *current_runs = json_object();
    for (guint i = 0; i < runs->len; i++) {
        const Run *candidate = runs->pdata[i];
        if (candidate == run || is_recorded(recorded_runs, candidate))
            json_object_set_new(current_runs, candidate->name,
                                jansson_new_time(candidate->manifest->snapshot_time));
    }
    g_autoptr(json_t) record =
        json_pack("{so so}", "destination", describe_destination(destination), "runs", current_runs);
    g_autofree char *path = delivery_record_format_path(directory, destination, ".json");
    return jansson_write_file(path, record, error);
}
