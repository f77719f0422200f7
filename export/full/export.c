#include "export/full/export.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/full/restarts.h"
#include "export/full/shards.h"
#include "export/run/retention.h"
#include "export/run/source_position.h"
#include "export/storage/compressor.h"

constexpr int64_t LOCK_TIMEOUT = 500 * MILLISECOND;

/* Without an earlier run, the disk space check assumes this optimistic compression ratio. */
constexpr double MIN_COMPRESSION_RATIO = 0.02;
constexpr double ESTIMATE_MARGIN = 0.7;

FileLock *export_acquire_lock(const Config *config, const char *dataset, GError **error) {
    g_autofree char *directory = runs_get_directory(config, dataset);
    g_autofree char *path = g_build_filename(directory, ".lock", nullptr);
    FileLock *lock = directory_create(directory, error) ? file_lock_try_acquire(path, error) : nullptr;
    if (!lock && error && error_has_code(*error, ERROR_BUSY))
        g_prefix_error(error, "another export of `%s` is already running: ", dataset);
    return lock;
}

/* Waits for up to LOCK_TIMEOUT, because a cleanup holds the lock briefly. */
static FileLock *wait_for_lock(const ExportRequest *request, const char *dataset, GError **error) {
    for (Retry retry = retry_create_for_lock(LOCK_TIMEOUT);;) {
        g_autoptr(GError) lock_error = nullptr;
        FileLock *lock = export_acquire_lock(request->config, dataset, &lock_error);
        if (lock || !retry_wait(&retry, &lock_error, request->cancel, error))
            return lock;
    }
}

static const DatasetConfig *get_dataset(const ExportRequest *request, guint dataset_index) {
    return request->datasets->pdata[dataset_index];
}

static bool apply_retention(const ExportRequest *request, GError **error) {
    for (guint i = 0; i < request->datasets->len; i++) {
        g_autofree char *directory = runs_get_directory(request->config, get_dataset(request, i)->name);
        if (!retention_apply(directory, request->config, clock_get_realtime(), false, error))
            return fail_with_prefix(error, "retention: ");
    }
    return true;
}

static double estimate_stored_size(const StagedRun *staged_run) {
    const char *extension = compression_get_extension(staged_run->config->compression);
    double ratio = staged_run->config->compression.codec == CODEC_NONE ? 1 : MIN_COMPRESSION_RATIO;
    g_autoptr(Run) previous_run = nullptr;
    if (runs_find_newest(staged_run->config, staged_run->definition->name, &previous_run, nullptr) &&
        previous_run && previous_run->manifest->raw_size > MIB && previous_run->manifest->file_count &&
        g_str_has_suffix(previous_run->manifest->files[0].name, extension))
        ratio = (double)previous_run->manifest->size / (double)previous_run->manifest->raw_size;
    /* The plan includes roots that `required` may drop, so its weight is no lower bound in that case. */
    return staged_run->definition->root->has_required_child
               ? 0
               : plan_get_total_weight(&staged_run->plan) * ratio;
}

static bool check_disk_space(const Config *config, const GPtrArray *staged_runs, GError **error) {
    if (!staged_runs->len)
        return true;
    double required_size = 0;
    for (guint i = 0; i < staged_runs->len; i++)
        required_size += estimate_stored_size(staged_runs->pdata[i]);
    uint64_t available_size;
    const StagedRun *first_run = staged_runs->pdata[0];
    if (!directory_get_free_space(first_run->path, &available_size, error))
        return false;
    if ((double)available_size >= required_size * ESTIMATE_MARGIN)
        return true;
    g_autofree char *required_text = g_format_size((guint64)required_size);
    g_autofree char *available_text = g_format_size(available_size);
    return fail_with_code(
        error, ERROR_FAILED,
        "not enough disk space: the export needs about %s, and %s has %s free; free some space, or lower "
        "retention.keep",
        required_text, config->data_dir, available_text);
}

/* Parts from another server could contain transactions that `server` never received. */
static bool check_same_server(const StagedRun *staged_run, const char *server, GError **error) {
    const char *planned_server = source_position_get_server(staged_run->source_position);
    if (planned_server && !g_str_equal(planned_server, server))
        return fail_with_code(error, ERROR_FAILED,
                              "it was read from the server `%s`, but the source is now `%s`", planned_server,
                              server);
    return true;
}

/* Returns the unfinished run at `path`, or null if there is none that can be resumed. */
static StagedRun *load_resumable_run(const Config *config, const BoundDefinition *definition,
                                     const char *path, const char *server) {
    g_autoptr(GError) load_error = nullptr;
    g_autoptr(StagedRun) staged_run = staged_run_new(config, definition, path);
    if (staged_run_load(staged_run, &load_error) && check_same_server(staged_run, server, &load_error)) {
        log_info("resuming the unfinished run of `%s`", definition->name);
        return g_steal_pointer(&staged_run);
    }
    if (!error_has_code(load_error, ERROR_NOT_FOUND))
        log_warning("cannot resume the unfinished run of `%s`, restarting it: %s", definition->name,
                    load_error->message);
    return nullptr;
}

static bool prepare_staged_runs(const ExportRequest *request, Scan *scan, json_t *feed_positions,
                                int64_t started, const char *staging_name, GPtrArray *staged_runs,
                                GError **error) {
    const SnapshotPosition *position = snapshot_get_position(scan->snapshot);
    g_autoptr(GPtrArray) new_runs = g_ptr_array_new();
    g_autofree PlanRequest *plans = g_new(PlanRequest, request->datasets->len);
    for (guint i = 0; i < request->datasets->len; i++) {
        const BoundDefinition *definition = scan->catalog->datasets->pdata[i];
        g_autofree char *directory = runs_get_directory(request->config, definition->name);
        g_autofree char *path = g_build_filename(directory, staging_name, nullptr);
        StagedRun *resumed_run = request->resume
                                     ? load_resumable_run(request->config, definition, path, position->server)
                                     : nullptr;
        StagedRun *staged_run = resumed_run ? resumed_run : staged_run_new(request->config, definition, path);
        g_ptr_array_add(staged_runs, staged_run);
        if (resumed_run)
            continue;
        staged_run->started = started;
        staged_run->snapshot_time = snapshot_get_time(scan->snapshot);
        staged_run->source_position = source_position_from_snapshot(position, definition);
        const json_t *feed_start = json_object_get(feed_positions, definition->name);
        staged_run->feed_position = json_incref(json_object_get(feed_start, "position"));
        staged_run->min_version = json_integer_value(json_object_get(feed_start, "min_version"));
        plans[new_runs->len] = (PlanRequest){.definition = definition,
                                             .shard_count = (size_t)definition->dataset->shards,
                                             .plan = &staged_run->plan};
        g_ptr_array_add(new_runs, staged_run);
    }
    if (!scan_plan_shards(scan, plans, new_runs->len, error))
        return false;
    for (guint i = 0; i < new_runs->len; i++)
        if (!staged_run_create(new_runs->pdata[i], error))
            return false;
    return check_disk_space(request->config, new_runs, error);
}

static void log_finished_run(const StagedRun *staged_run, const char *path, int64_t elapsed_time) {
    uint64_t document_count = 0, total_size = 0;
    size_t part_count = plan_get_shard_count(&staged_run->plan);
    for (size_t i = 0; i < part_count; i++) {
        document_count += staged_run->parts[i].document_count;
        total_size += staged_run->parts[i].size;
    }
    g_autofree char *size = g_format_size(total_size);
    log_info("exported `%s`: %" PRIu64 " documents, %s in %zu part%s, %.2f s, to %s",
             staged_run->definition->name, document_count, size, part_count, part_count == 1 ? "" : "s",
             clock_to_seconds(elapsed_time), path);
}

static bool publish_runs(const ExportRequest *request, const GPtrArray *staged_runs, int64_t start_time,
                         GError **error) {
    const ExportHooks *hooks = request->hooks;
    for (guint i = 0; i < staged_runs->len; i++) {
        StagedRun *staged_run = staged_runs->pdata[i];
        if (!staged_run_write_digests(staged_run, error))
            return false;
        if (hooks && !hooks->reconcile(hooks->context, staged_run, error))
            return false;
    }
    for (guint i = 0; i < staged_runs->len; i++) {
        g_autofree char *path = staged_run_publish(staged_runs->pdata[i], error);
        if (!path)
            return false;
        log_finished_run(staged_runs->pdata[i], path, clock_get_monotonic() - start_time);
    }
    return true;
}

bool export_publish(const ExportRequest *request, const GPtrArray *staged_runs, int64_t start_time,
                    GError **error) {
    bool published = publish_runs(request, staged_runs, start_time, error);
    if (request->hooks)
        request->hooks->release(request->hooks->context);
    return published;
}

/* Returns the `position` and `min_version` of each dataset, by name. */
static json_t *get_feed_positions(const ExportRequest *request, GError **error) {
    g_autoptr(json_t) positions = json_object();
    for (guint i = 0; request->hooks && i < request->datasets->len; i++) {
        int64_t min_version;
        json_t *position = request->hooks->get_position(request->hooks->context, get_dataset(request, i),
                                                        &min_version, error);
        if (!position)
            return nullptr;
        json_object_set_new(
            positions, get_dataset(request, i)->name,
            json_pack("{so sI}", "position", position, "min_version", (json_int_t)min_version));
    }
    return g_steal_pointer(&positions);
}

Scan *export_begin(const ExportRequest *request, const Catalog *initial_catalog, const char *staging_name,
                   GPtrArray *staged_runs, GError **error) {
    int64_t started = clock_get_realtime();
    g_autoptr(json_t) feed_positions = get_feed_positions(request, error);
    if (!feed_positions)
        return nullptr;
    int64_t start_time = clock_get_monotonic();
    g_autoptr(Scan) scan = scan_open(initial_catalog, (unsigned)request->config->threads, SNAPSHOT_SHARED,
                                     request->progress, request->cancel, error);
    if (!scan)
        return nullptr;
    log_debug("export: snapshot and dictionaries ready after %.3f s",
              clock_to_seconds(clock_get_monotonic() - start_time));
    if (!prepare_staged_runs(request, scan, feed_positions, started, staging_name, staged_runs, error))
        return nullptr;
    log_debug("export: shards planned after %.3f s", clock_to_seconds(clock_get_monotonic() - start_time));
    return g_steal_pointer(&scan);
}

typedef struct {
    const ExportRequest *request;
    GPtrArray *locks; /* FileLock, one per dataset from the first attempt on */
} Export;

static bool lock_datasets(const ExportRequest *request, GPtrArray *locks, GError **error) {
    for (guint i = 0; i < request->datasets->len; i++) {
        FileLock *lock = wait_for_lock(request, get_dataset(request, i)->name, error);
        if (!lock)
            return false;
        g_ptr_array_add(locks, lock);
    }
    /* A retention failure must not prevent the run; the second pass reports it. */
    apply_retention(request, nullptr);
    return true;
}

static bool attempt_export(void *context, const Catalog *initial_catalog, GError **error) {
    const Export *export = context;
    const ExportRequest *request = export->request;
    if (!export->locks->len && !lock_datasets(request, export->locks, error))
        return false;
    int64_t start_time = clock_get_monotonic();
    g_autoptr(GPtrArray) staged_runs = g_ptr_array_new_with_free_func((GDestroyNotify)staged_run_free);
    g_autoptr(Scan) scan = export_begin(request, initial_catalog, STAGING_DIRECTORY_NAME, staged_runs, error);
    if (!scan || !shards_write(scan, staged_runs, ALL_SHARDS, error))
        return false;
    log_debug("export: parts written after %.3f s", clock_to_seconds(clock_get_monotonic() - start_time));
    g_clear_pointer(&scan->snapshot, snapshot_free);
    return export_publish(request, staged_runs, start_time, error);
}

bool export_run(const ExportRequest *request, GError **error) {
    g_assert(request->config && request->datasets && request->progress);
    g_autoptr(GPtrArray) locks = g_ptr_array_new_with_free_func((GDestroyNotify)file_lock_free);
    RestartableExport export = {.config = request->config,
                                .datasets = request->datasets,
                                .keeps_parts = request->resume,
                                .attempt = attempt_export,
                                .context = &(Export){request, locks},
                                .progress = request->progress,
                                .cancel = request->cancel};
    return restarts_run_export(&export, error) && apply_retention(request, error);
}
