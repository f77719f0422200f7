#include "export/run/runs.h"

#include "base/clock.h"
#include "base/file.h"

void run_free(Run *run) {
    manifest_free(run->manifest);
    g_free(run->name);
    g_free(run->path);
    g_free(run);
}

char *runs_get_directory(const Config *config, const char *dataset) {
    return g_build_filename(config->data_dir, "full", dataset, nullptr);
}

static int compare_sequence_descending(const void *a, const void *b) {
    int64_t first = (*(Run *const *)a)->manifest->sequence, second = (*(Run *const *)b)->manifest->sequence;
    return (first < second) - (first > second);
}

/* Leaves `*result` null unless `path` is a finished run called `name`; a renamed copy is not a run. */
static bool read_finished_manifest(const char *path, const char *name, Manifest **result, GError **error) {
    g_autoptr(Manifest) manifest = nullptr;
    if (!manifest_read_optional(path, &manifest, error))
        return false;
    if (!manifest || !g_str_equal(manifest->run, name))
        return true;
    g_autofree char *marker_path = g_build_filename(path, manifest->marker, nullptr);
    bool has_marker;
    if (!file_check_exists(marker_path, &has_marker, error))
        return false;
    if (has_marker)
        *result = g_steal_pointer(&manifest);
    return true;
}

GPtrArray *runs_list(const char *directory, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    if (!names)
        return nullptr;
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_free);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (name[0] == '.' || g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            continue;
        g_autoptr(GError) read_error = nullptr;
        g_autoptr(Manifest) manifest = nullptr;
        /* A run's name starts with its date, so an unreadable entry such as `lost+found` hides no run. */
        if (!read_finished_manifest(path, name, &manifest, &read_error) &&
            (g_ascii_isdigit(name[0]) || error_has_code(read_error, ERROR_TOO_NEW))) {
            g_propagate_error(error, g_steal_pointer(&read_error));
            return nullptr;
        }
        if (!manifest)
            continue;
        Run *run = g_new(Run, 1);
        *run = (Run){
            .name = g_strdup(name), .path = g_steal_pointer(&path), .manifest = g_steal_pointer(&manifest)};
        g_ptr_array_add(runs, run);
    }
    g_ptr_array_sort(runs, compare_sequence_descending);
    return g_steal_pointer(&runs);
}

bool runs_find_newest(const Config *config, const char *dataset, Run **run, GError **error) {
    g_autofree char *directory = runs_get_directory(config, dataset);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    *run = runs && runs->len ? g_ptr_array_steal_index(runs, 0) : nullptr;
    return runs != nullptr;
}

bool runs_has_date_prefix(const char *text) {
    static const char PATTERN[] = "0000-00-00";
    for (size_t i = 0; i < RUN_DATE_LENGTH; i++)
        if (PATTERN[i] == '-' ? text[i] != '-' : !g_ascii_isdigit(text[i]))
            return false;
    return true;
}

static char *format_time(GTimeZone *zone, int64_t time, const char *format) {
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(time / SECOND);
    g_autoptr(GDateTime) local = g_date_time_to_timezone(utc, zone);
    return g_date_time_format(local, format);
}

/* A name is not reused after retention removed its run, so a name identifies one run. */
static bool is_name_used(const char *directory, const GPtrArray *runs, const char *date, const char *name) {
    for (guint i = 0; i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (g_str_has_prefix(run->name, date) && strcmp(name, run->name) <= 0)
            return true;
    }
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

char *runs_choose_name(const char *directory, const GPtrArray *runs, GTimeZone *zone, int64_t started) {
    g_autofree char *date = format_time(zone, started, "%Y-%m-%d");
    char *name = g_strdup(date);
    for (int64_t time = started; is_name_used(directory, runs, date, name); time += SECOND) {
        g_free(name);
        name = format_time(zone, time, "%Y-%m-%d_%H%M%S");
    }
    return name;
}

bool runs_commit(const RunCommit *commit, GError **error) {
    g_assert(commit->staging_path && commit->path && commit->marker);
    g_autofree char *marker_path = g_build_filename(commit->staging_path, commit->marker, nullptr);
    if (!file_replace(marker_path, BYTES(""), error))
        return false;
    if (commit->before_rename && !commit->before_rename(commit->context, error))
        return false;
    return file_rename(commit->staging_path, commit->path, error);
}

bool runs_publish(const char *staging_path, const char *name, const char *marker, GError **error) {
    g_autofree char *directory = g_path_get_dirname(staging_path);
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    if (!runs_commit(&(RunCommit){.staging_path = staging_path, .path = path, .marker = marker}, error))
        return false;
    g_autofree char *latest_path = g_build_filename(directory, LATEST_NAME, nullptr);
    return file_replace_symlink(latest_path, name, error);
}
