#include "export/service/pause_marker.h"

#include "base/file.h"

static char *get_marker_path(const Config *config) {
    return g_build_filename(config->data_dir, "feed.paused", nullptr);
}

bool pause_marker_read(const Config *config, bool *is_paused, GError **error) {
    g_autofree char *path = get_marker_path(config);
    return file_check_exists(path, is_paused, error);
}

bool pause_marker_check_absent(const Config *config, GError **error) {
    bool is_paused;
    if (!pause_marker_read(config, &is_paused, error))
        return false;
    if (!is_paused)
        return true;
    g_autofree char *path = get_marker_path(config);
    return fail_with_code(
        error, ERROR_FAILED,
        "the feed is paused; send POST /feed/resume, or remove %s if `serve` is not running", path);
}

bool pause_marker_write(const Config *config, bool is_paused, GError **error) {
    g_autofree char *path = get_marker_path(config);
    if (is_paused)
        return file_replace(path, BYTES(""), error);
    if (!directory_remove_tree(path, error))
        return false;
    return directory_sync_parent(path, error);
}
