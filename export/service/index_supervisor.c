#include "export/service/index_supervisor.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/consumer/index/index.h"
#include "export/consumer/index/mapping.h"
#include "export/service/index_status.h"
#include "sched/thread.h"

/* Between the exports that one index requests without getting a usable run. */
constexpr int64_t FIRST_EXPORT_DELAY = 30 * SECOND;
constexpr int64_t MAX_EXPORT_DELAY = HOUR;

typedef struct {
    Config *config;
    json_t *settings; /* see describe_settings */
    json_t *overlay;  /* null if the mapping file has become unreadable */
    IndexRequest request;
    atomic_bool is_running;
    pthread_t thread;

    json_t *shape;
    unsigned export_count;     /* requested for `shape` */
    int64_t next_export_time;  /* monotonic */
    int64_t export_idle_since; /* 0 while the dataset is being exported */
} IndexWorker;

struct IndexSupervisor {
    ExportScheduler *export_scheduler;
    CancelToken *cancel;
    Config *config; /* of the last update */
    bool is_active;
    pthread_mutex_t mutex; /* guards `workers` against all threads but the one that updates */
    GHashTable *workers;   /* by dataset name */
};

static IndexRequest create_request(const Config *config, const DatasetConfig *dataset,
                                   IndexMonitor *monitor) {
    IndexRequest request = index_request_create(config, dataset, monitor, nullptr);
    request.follow = request.is_service = true;
    request.refs.token = config->http.read_token ? config->http.read_token : config->http.token;
    return request;
}

static json_t *read_overlay(const IndexRequest *request, GError **error) {
    return index_mapping_read_overlay(request->dataset->index.mapping,
                                      index_request_get_mapping_option(request), error);
}

bool index_supervisor_check_config(const Config *config, GError **error) {
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (!dataset->index.url)
            continue;
        IndexRequest request = create_request(config, dataset, nullptr);
        g_autoptr(json_t) overlay = read_overlay(&request, error);
        if (!overlay || !index_request_check(&request, error))
            return fail_with_prefix(error, "`%s`: ", dataset->name);
    }
    return true;
}

/* Returns every setting that the thread of an index reads. The result contains credentials. */
static json_t *describe_settings(const IndexRequest *request, const json_t *overlay) {
    const Config *config = request->config;
    const char *const texts[] = {request->url,        request->alias,          request->refs.ca,
                                 request->refs.token, request->dataset->topic, config->data_dir,
                                 config->http.listen, config->http.public_url};
    json_t *settings = json_pack("[o? I i]", json_deep_copy(overlay), (json_int_t)request->max_rejected_count,
                                 (int)config->feed.failover);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        json_array_append_new(settings, jansson_new_string(texts[i]));
    for (size_t i = 0; i < config->kafka.names.count; i++) {
        json_array_append_new(settings, jansson_new_string(config->kafka.names.items[i].text));
        json_array_append_new(settings, jansson_new_string(config->kafka.values.items[i].text));
    }
    return settings;
}

static IndexWorker *worker_new(Config *config, const DatasetConfig *dataset) {
    IndexWorker *worker = g_new(IndexWorker, 1);
    *worker = (IndexWorker){.config = config_ref(config),
                            .request = create_request(config, dataset, index_monitor_new())};
    g_autoptr(GError) read_error = nullptr;
    worker->request.overlay = worker->overlay = read_overlay(&worker->request, &read_error);
    index_monitor_set_error(worker->request.monitor, INDEX_ERROR_FOLLOW, nullptr, read_error);
    worker->settings = describe_settings(&worker->request, worker->overlay);
    return worker;
}

static void *run_worker(void *argument) {
    const IndexWorker *worker = argument;
    (void)index_dataset(&worker->request,
                        nullptr); /* it reports to the monitor, and ends only when cancelled */
    return nullptr;
}

static void start_worker(IndexWorker *worker, CancelToken *cancel) {
    if (worker->is_running || !worker->overlay)
        return;
    worker->request.cancel = cancel_new(cancel);
    worker->thread = thread_start("index", run_worker, worker);
    worker->is_running = true;
}

static void stop_worker(IndexWorker *worker) {
    if (!worker->is_running)
        return;
    cancel_request(worker->request.cancel);
    pthread_join(worker->thread, nullptr);
    g_clear_pointer(&worker->request.cancel, cancel_free);
    worker->is_running = false;
    index_monitor_reset(worker->request.monitor);
}

static void free_worker(void *argument) {
    IndexWorker *worker = argument;
    stop_worker(worker);
    index_monitor_free(worker->request.monitor);
    json_decref(worker->settings);
    json_decref(worker->overlay);
    json_decref(worker->shape);
    config_unref(worker->config);
    g_free(worker);
}

static GHashTable *create_worker_table() {
    return g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_worker);
}

IndexSupervisor *index_supervisor_new(ExportScheduler *export_scheduler, CancelToken *cancel) {
    IndexSupervisor *supervisor = g_new(IndexSupervisor, 1);
    *supervisor = (IndexSupervisor){.export_scheduler = export_scheduler,
                                    .cancel = cancel,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .workers = create_worker_table()};
    return supervisor;
}

void index_supervisor_free(IndexSupervisor *supervisor) {
    g_hash_table_unref(supervisor->workers);
    g_clear_pointer(&supervisor->config, config_unref);
    g_free(supervisor);
}

/* Installs `workers`, with the running worker in place of each one that has the same settings. Returns the
 * workers that are no longer needed. */
static GHashTable *swap_workers(IndexSupervisor *supervisor, GHashTable *workers) {
    SCOPED_LOCK(&supervisor->mutex);
    GHashTable *old_workers = supervisor->workers;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, old_workers);
    for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);) {
        IndexWorker *old_worker = value;
        const IndexWorker *worker = g_hash_table_lookup(workers, name);
        if (!worker || !json_equal(worker->settings, old_worker->settings))
            continue;
        g_hash_table_iter_steal(&iterator);
        g_hash_table_replace(workers, name, old_worker);
    }
    supervisor->workers = workers;
    return old_workers;
}

static void apply_config(IndexSupervisor *supervisor, Config *config) {
    GHashTable *workers = create_worker_table();
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        if (dataset->index.url)
            g_hash_table_insert(workers, (void *)dataset->name, worker_new(config, dataset));
    }
    g_hash_table_unref(swap_workers(supervisor, workers));
    g_clear_pointer(&supervisor->config, config_unref);
    supervisor->config = config_ref(config);
}

/* A reload, a database outage or a pause does not interrupt a load, unless another host may publish. */
static bool should_keep_indexes(const ServiceContext *context, bool is_active) {
    FeedView view = feed_supervisor_lock(context->feed_supervisor);
    bool has_other_publisher = error_has_code(view.start_error, ERROR_BUSY);
    feed_supervisor_unlock(context->feed_supervisor);
    const FeedConfig *config = &context->config->feed;
    if (!context->feed_context->dataset_count)
        return !config->standby;
    switch (view.state) {
    case FEED_RUNNING:
        return true;
    case FEED_STANDBY:
        return false;
    case FEED_OFF: /* during a reload */
        return is_active;
    default:
        return is_active && !has_other_publisher && config->failover != FAILOVER_AUTO;
    }
}

static void update_shape(IndexWorker *worker, const ServiceContext *context, size_t dataset_index) {
    int64_t time;
    g_autoptr(json_t) shape =
        health_probes_get_index_shape(context->health_probes, dataset_index, &time, nullptr);
    index_monitor_set_shape(worker->request.monitor, shape, time);
    if (!shape || json_equal(shape, worker->shape))
        return;
    json_decref(worker->shape);
    worker->shape = g_steal_pointer(&shape);
    worker->export_count = 0;
    worker->next_export_time = 0;
}

static void export_if_requested(IndexWorker *worker, ExportScheduler *scheduler) {
    const char *dataset_name = worker->request.dataset->name;
    g_autoptr(Arena) arena = arena_new();
    int64_t now = clock_get_realtime();
    if (export_scheduler_get_status(scheduler, dataset_name, now, arena).is_running)
        worker->export_idle_since = 0;
    else if (!worker->export_idle_since || worker->export_idle_since > now)
        worker->export_idle_since = now;
    /* An earlier request may be satisfied by the export that has just ended. */
    if (!worker->export_idle_since ||
        worker->request.monitor->run_request_time <= worker->export_idle_since ||
        clock_get_monotonic() < worker->next_export_time)
        return;
    g_autoptr(GError) start_error = nullptr;
    if (export_scheduler_start(scheduler, dataset_name, &start_error)) {
        log_info("exporting `%s`, since its index needs a new run", dataset_name);
        worker->export_count++;
    } else {
        log_warning("cannot export `%s` for its index: %s", dataset_name, start_error->message);
    }
    worker->export_idle_since = 0;
    worker->next_export_time =
        clock_get_monotonic() +
        retry_compute_delay(FIRST_EXPORT_DELAY, MAX_EXPORT_DELAY, MAX(worker->export_count, 1));
}

void index_supervisor_update(IndexSupervisor *supervisor, const ServiceContext *context) {
    if (supervisor->config != context->config)
        apply_config(supervisor, context->config);
    if (!g_hash_table_size(supervisor->workers))
        return;
    supervisor->is_active = should_keep_indexes(context, supervisor->is_active);
    for (guint i = 0; i < context->config->datasets->len; i++) {
        const DatasetConfig *dataset = context->config->datasets->pdata[i];
        IndexWorker *worker = g_hash_table_lookup(supervisor->workers, dataset->name);
        if (!worker)
            continue;
        if (!supervisor->is_active) {
            stop_worker(worker);
            continue;
        }
        update_shape(worker, context, i);
        start_worker(worker, supervisor->cancel);
        export_if_requested(worker, supervisor->export_scheduler);
    }
}

void index_supervisor_sample(IndexSupervisor *supervisor, const ServiceContext *context,
                             ServiceStatus *status) {
    SCOPED_LOCK(&supervisor->mutex);
    for (size_t i = 0; i < status->datasets.count; i++) {
        const DatasetConfig *dataset = context->config->datasets->pdata[i];
        const IndexWorker *worker = g_hash_table_lookup(supervisor->workers, dataset->name);
        if (dataset->index.url)
            index_status_sample(context, i, worker ? worker->request.monitor : nullptr,
                                worker && worker->is_running, status);
    }
}
