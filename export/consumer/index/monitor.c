#include "export/consumer/index/monitor.h"

#include "base/clock.h"
#include "base/lock.h"

IndexMonitor *index_monitor_new() {
    IndexMonitor *monitor = g_new(IndexMonitor, 1);
    *monitor = (IndexMonitor){.load_progress.activity = "index", .mutex = PTHREAD_MUTEX_INITIALIZER};
    return monitor;
}

void index_monitor_reset(IndexMonitor *monitor) {
    SCOPED_LOCK(&monitor->mutex);
    monitor->unwritten_since = monitor->run_request_time = 0;
    for (size_t i = 0; i < INDEX_ERROR_KIND_COUNT; i++)
        g_clear_error(&monitor->errors[i]);
}

void index_monitor_free(IndexMonitor *monitor) {
    index_monitor_reset(monitor);
    index_monitor_set_index(monitor, nullptr, nullptr, nullptr, nullptr);
    g_free(monitor->loading_name);
    json_decref(monitor->shape);
    g_free(monitor);
}

static void replace_string(char **destination, const char *text) {
    g_free(*destination);
    *destination = g_strdup(text);
}

void index_monitor_set_index(IndexMonitor *monitor, const char *name, const char *previous_name,
                             const char *run_name, Rejections *rejections) {
    SCOPED_LOCK(&monitor->mutex);
    replace_string(&monitor->index_name, name);
    replace_string(&monitor->previous_name, previous_name);
    replace_string(&monitor->run_name, run_name);
    monitor->rejections = rejections;
}

void index_monitor_set_loading(IndexMonitor *monitor, const char *name) {
    SCOPED_LOCK(&monitor->mutex);
    replace_string(&monitor->loading_name, name);
    progress_reset(&monitor->load_progress);
}

void index_monitor_set_error(IndexMonitor *monitor, IndexErrorKind kind, const void *owner,
                             const GError *cause) {
    SCOPED_LOCK(&monitor->mutex);
    if (!cause && monitor->error_owners[kind] != owner)
        return;
    g_clear_error(&monitor->errors[kind]);
    monitor->errors[kind] = cause ? g_error_copy(cause) : nullptr;
    monitor->error_owners[kind] = owner;
}

void index_monitor_set_shape(IndexMonitor *monitor, const json_t *shape, int64_t time) {
    SCOPED_LOCK(&monitor->mutex);
    json_decref(monitor->shape);
    monitor->shape = json_deep_copy(shape);
    monitor->shape_time = time;
}

json_t *index_monitor_get_shape(IndexMonitor *monitor, int64_t *time) {
    SCOPED_LOCK(&monitor->mutex);
    *time = monitor->shape_time;
    return json_deep_copy(monitor->shape);
}

static const char *copy_optional_string(Arena *arena, const char *text) {
    return text ? arena_strdup(arena, text) : nullptr;
}

static void release_json(void *json) {
    json_decref(json);
}

IndexSample index_monitor_sample(IndexMonitor *monitor, size_t max_key_count, Arena *arena) {
    SCOPED_LOCK(&monitor->mutex);
    int64_t unwritten_since = monitor->unwritten_since;
    IndexSample sample = {.index_name = copy_optional_string(arena, monitor->index_name),
                          .previous_name = copy_optional_string(arena, monitor->previous_name),
                          .run_name = copy_optional_string(arena, monitor->run_name),
                          .loading_name = copy_optional_string(arena, monitor->loading_name),
                          .written_count = monitor->written_count,
                          .loaded_count = monitor->load_progress.document_count,
                          .expected_loaded_count = monitor->load_progress.expected_document_count,
                          .lag = unwritten_since ? MAX(clock_get_realtime() - unwritten_since, 0) : 0};
    if (monitor->rejections) {
        sample.rejections = rejections_get_summary(monitor->rejections);
        sample.rejected_keys =
            arena_adopt(arena, rejections_list(monitor->rejections, max_key_count), release_json);
    }
    for (size_t i = 0; i < INDEX_ERROR_KIND_COUNT; i++)
        if (monitor->errors[i])
            sample.errors[i] =
                arena_adopt(arena, g_error_copy(monitor->errors[i]), (GDestroyNotify)g_error_free);
    return sample;
}
