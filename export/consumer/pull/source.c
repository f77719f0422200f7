#include "export/consumer/pull/source.h"

#include "base/bounded_read.h"
#include "base/clock.h"
#include "base/log.h"
#include "export/run/runs.h"

/* Fits a manifest of 100,000 parts, which is several terabytes of JSON. */
constexpr size_t MAX_RESPONSE_SIZE = 32 * MIB;
/* A run with a later snapshot time would supersede every correct run until that time. */
constexpr int64_t MAX_CLOCK_SKEW = DAY;

void remote_run_free(RemoteRun *remote_run) {
    g_clear_pointer(&remote_run->manifest, manifest_free);
    buffer_clear(&remote_run->text);
    g_free(remote_run);
}

bool address_is_url(const char *address) {
    return strstr(address, "://") != nullptr;
}

bool run_name_matches(const char *name, const char *date) {
    return g_regex_match_simple("\\A[0-9]{4}-[0-9]{2}-[0-9]{2}(_[0-9]{6})?\\z", name, G_REGEX_RAW, 0) &&
           (!date || g_str_has_prefix(name, date));
}

static json_t *parse_json(Buffer *text, const char *description, GError **error) {
    if (!jansson_check_value_count(buffer_get_bytes(text), "the response", error))
        return nullptr;
    json_error_t json_error;
    json_t *json = json_loadb(buffer_get_string(text), text->size, JSON_REJECT_DUPLICATES, &json_error);
    if (!json)
        error_set(error, ERROR_CORRUPT, "its %s is not JSON: %s", description, json_error.text);
    return json;
}

typedef struct {
    const PullSource *source;
    const char *date;
    char name[32]; /* the newest candidate's run name, or empty */
    int64_t snapshot_time;
} RunSelection;

static void select_run_if_newer(RunSelection *selection, const char *name, int64_t snapshot_time) {
    if (!run_name_matches(name, selection->date) ||
        (*selection->name && snapshot_time <= selection->snapshot_time))
        return;
    if (snapshot_time > clock_get_realtime() + MAX_CLOCK_SKEW) {
        log_warning("%s: skipping run %s: its snapshot time is in the future", selection->source->address,
                    name);
        return;
    }
    g_strlcpy(selection->name, name, sizeof selection->name);
    selection->snapshot_time = snapshot_time;
}

static bool select_run_at_url(RunSelection *selection, Storage *storage, const char *url, GError **error) {
    g_auto(Buffer) text = {};
    if (!storage_read_file(
            storage, url, 0, bounded_sink_append,
            &(BoundedSink){.name = "the response", .max_size = MAX_RESPONSE_SIZE, .content = &text}, error))
        return false;
    g_autoptr(json_t) response = parse_json(&text, "list of runs", error);
    const json_t *runs = json_object_get(response, "runs");
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const char *name, *time;
        int64_t snapshot_time;
        if (json_unpack(json_array_get(runs, i), "{ss ss}", "run", &name, "snapshot_time", &time) == 0 &&
            clock_parse_time(time, &snapshot_time))
            select_run_if_newer(selection, name, snapshot_time);
    }
    return response != nullptr;
}

static bool select_run_in_directory(RunSelection *selection, Storage *, const char *directory,
                                    GError **error) {
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR))
        return fail_with_code(error, ERROR_NOT_FOUND, "directory %s does not exist", directory);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    for (guint i = 0; runs && i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (g_str_equal(run->manifest->dataset, selection->source->dataset))
            select_run_if_newer(selection, run->name, run->manifest->snapshot_time);
    }
    return runs != nullptr;
}

static char *format_runs_url(const PullSource *source) {
    g_autofree char *dataset = g_uri_escape_string(source->dataset, nullptr, false);
    return g_strconcat(source->address, g_str_has_suffix(source->address, "/") ? "" : "/", "runs/", dataset,
                       nullptr);
}

static char *find_runs_directory(const PullSource *source) {
    g_autofree char *nested_path = g_build_filename(source->address, "full", source->dataset, nullptr);
    return g_strdup(g_file_test(nested_path, G_FILE_TEST_IS_DIR) ? nested_path : source->address);
}

typedef struct {
    const StorageDriver *driver;
    /* Returns the location that has one entry per run. */
    char *(*get_runs_location)(const PullSource *source);
    bool (*select_run)(RunSelection *selection, Storage *storage, const char *runs_location, GError **error);
} PullProtocol;

static const PullProtocol *get_protocol(const PullSource *source) {
    static const PullProtocol HTTP_PROTOCOL = {.driver = &HTTP_STORAGE_DRIVER,
                                               .get_runs_location = format_runs_url,
                                               .select_run = select_run_at_url};
    static const PullProtocol DIRECTORY_PROTOCOL = {.driver = &POSIX_STORAGE_DRIVER,
                                                    .get_runs_location = find_runs_directory,
                                                    .select_run = select_run_in_directory};
    return address_is_url(source->address) ? &HTTP_PROTOCOL : &DIRECTORY_PROTOCOL;
}

Storage *pull_source_open_storage(const PullSource *source, const char *ca_path, CancelToken *cancel) {
    return storage_new(get_protocol(source)->driver,
                       (StorageOptions){.token = source->token, .ca_path = ca_path, .cancel = cancel});
}

bool pull_source_read_file(const PullSource *source, Storage *storage, const char *run, const char *name,
                           uint64_t offset, FileConsumer consume, void *context, GError **error) {
    g_autofree char *runs_location = get_protocol(source)->get_runs_location(source);
    g_autofree char *location = g_strjoin("/", runs_location, run, name, nullptr);
    return storage_read_file(storage, location, offset, consume, context, error);
}

static bool check_manifest(const Manifest *manifest, const RunSelection *selection, GError **error) {
    if (!g_str_equal(manifest->dataset, selection->source->dataset) ||
        !g_str_equal(manifest->run, selection->name) || manifest->snapshot_time != selection->snapshot_time)
        return fail_with_code(error, ERROR_CORRUPT, "the manifest does not match the listed run");
    static const char SAFE_CHARACTERS[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-";
    for (const PartSummary *part = manifest->files; part < manifest->files + manifest->file_count; part++)
        if (part->name[strspn(part->name, SAFE_CHARACTERS)])
            return fail_with_code(error, ERROR_CORRUPT,
                                  "the manifest has a part whose name has invalid characters");
    return manifest_validate(manifest, error);
}

static bool read_manifest(RemoteRun *remote_run, Storage *storage, const RunSelection *selection,
                          GError **error) {
    if (!pull_source_read_file(
            remote_run->source, storage, selection->name, MANIFEST_NAME, 0, bounded_sink_append,
            &(BoundedSink){
                .name = "the response", .max_size = MAX_RESPONSE_SIZE, .content = &remote_run->text},
            error))
        return false;
    g_autoptr(json_t) json = parse_json(&remote_run->text, "manifest", error);
    remote_run->manifest = json ? manifest_from_json(json, error) : nullptr;
    return remote_run->manifest && check_manifest(remote_run->manifest, selection, error);
}

RemoteRun *pull_source_find_newest_run(const PullSource *source, Storage *storage, const char *date,
                                       GError **error) {
    const PullProtocol *protocol = get_protocol(source);
    g_autofree char *runs_location = protocol->get_runs_location(source);
    RunSelection selection = {.source = source, .date = date};
    if (!protocol->select_run(&selection, storage, runs_location, error))
        return nullptr;
    if (!*selection.name) {
        error_set(error, ERROR_NOT_FOUND, "it has no finished run%s%s", date ? " from " : "",
                  date ? date : "");
        return nullptr;
    }
    g_autoptr(RemoteRun) remote_run = g_new0(RemoteRun, 1);
    remote_run->source = source;
    if (read_manifest(remote_run, storage, &selection, error))
        return g_steal_pointer(&remote_run);
    g_prefix_error(error, "run %s: ", selection.name);
    return nullptr;
}
