#include "export/service/service.h"

#include <sys/statvfs.h>

#include "base/allocator.h"
#include "base/lock.h"
#include "base/log.h"
#include "export/feed/context/partial_catalog.h"
#include "export/service/cleanup.h"
#include "export/service/delivery_status.h"
#include "export/service/fault_tracker.h"
#include "export/service/feed_status.h"
#include "export/service/index_supervisor.h"
#include "sched/backoff.h"
#include "sched/rate_limiter.h"
#include "sched/thread.h"

constexpr int64_t TIMER_INTERVAL = 100 * MILLISECOND;
constexpr int64_t SAMPLE_INTERVAL = 5 * SECOND;
constexpr int64_t FAULT_SAMPLE_INTERVAL = SECOND;
/* Long enough for a switchover or an online schema change to pass without failing /healthz. */
constexpr int64_t FAULT_GRACE_PERIOD = 5 * SECOND;
constexpr int64_t IDLE_CHECK_INTERVAL = 500 * MILLISECOND;
constexpr int64_t INDEX_UPDATE_INTERVAL = 200 * MILLISECOND;
constexpr int64_t TRIM_INTERVAL = 5 * SECOND;
constexpr int64_t CLEANUP_INTERVAL = HOUR;
constexpr int64_t REOPEN_DELAY = 500 * MILLISECOND;
constexpr size_t MAX_SAMPLE_COUNT = HOUR / SAMPLE_INTERVAL;

/* Threads start on demand. The limit is high so that a long export never delays another job. */
constexpr unsigned MAX_JOB_COUNT = 256;

/* A job that the timer submits to the pool, unless its previous execution is still running. */
typedef struct {
    Service *service;
    void (*run)(Service *service, const ServiceContext *context);
    int64_t interval, due_time;
    atomic_bool is_running;
} PeriodicTask;

constexpr size_t TASK_COUNT = 6;

struct Service {
    CancelToken *cancel;
    Pool *pool;
    ExportScheduler *export_scheduler;
    IndexSupervisor *index_supervisor;
    PeriodicTask tasks[TASK_COUNT];
    pthread_t timer_thread;
    Backoff reopen_backoff;
    FaultTracker *fault_tracker;
    pthread_mutex_t mutex; /* guards the members below */
    ServiceContext *context;
    LagSample samples[MAX_SAMPLE_COUNT]; /* a ring buffer */
    size_t sample_count;
    GError *reload_error;
};

/* A locked table is no error: it says nothing about the configuration. */
static bool check_datasets(const Config *config, bool is_start, CancelToken *cancel, GError **error) {
    g_autoptr(Connection) connection = connection_open(&config->source, cancel, error);
    g_auto(TableLocks) locks;
    table_locks_init(&locks, config);
    g_auto(PartialCatalog) bound = {};
    if (!connection ||
        !partial_catalog_bind(&bound, config->datasets, &locks, START_LOCK_TIMEOUT, connection, error) ||
        !partial_catalog_check_usable(&bound, error))
        return false;
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        GError **bind_error = &bound.errors.items[i];
        if (*bind_error && !is_start && !error_is_retryable(*bind_error))
            return fail_with_cause(error, bind_error);
        if (*bind_error)
            log_warning("`%s` is blocked: %s", dataset->name, (*bind_error)->message);
    }
    return true;
}

bool service_check_config(const Config *config, bool is_start, CancelToken *cancel, GError **error) {
    if (!transport_check(config, error) || !index_supervisor_check_config(config, error))
        return false;
    g_autoptr(GError) local_error = nullptr;
    if (check_datasets(config, is_start, cancel, &local_error))
        return true;
    if (!is_start || !error_has_code(local_error, ERROR_UNAVAILABLE))
        return fail_with_cause(error, &local_error);
    log_warning("starting without the database: %s", error_get_message(local_error));
    return true;
}

ServiceContext *service_acquire_context(Service *service) {
    SCOPED_LOCK(&service->mutex);
    service->context->reference_count++;
    return service->context;
}

static void sample_lag(Service *service, const ServiceContext *context) {
    LagSample sample = feed_status_sample_lag(context);
    SCOPED_LOCK(&service->mutex);
    service->samples[service->sample_count++ % MAX_SAMPLE_COUNT] = sample;
}

/* Keeps the fault tracker current between requests. */
static void sample_faults(Service *service, const ServiceContext *context) {
    service_status_free(service_sample_status(service, context));
}

static void close_idle_connections(Service *, const ServiceContext *context) {
    document_fetcher_close_idle_connections(context->document_fetcher);
}

static void update_indexes(Service *service, const ServiceContext *context) {
    index_supervisor_update(service->index_supervisor, context);
}

static void trim_memory(Service *, const ServiceContext *) {
    allocator_trim_if_idle();
}

static void apply_retention(Service *, const ServiceContext *context) {
    g_autoptr(GError) local_error = nullptr;
    if (!cleanup_run(context->config, clock_get_realtime(), false, &local_error))
        log_error("retention: %s", error_get_message(local_error));
}

static bool run_periodic_task(void *argument, unsigned, GError **) {
    PeriodicTask *task = argument;
    g_autoptr(ServiceContext) context = service_acquire_context(task->service);
    task->run(task->service, context);
    task->is_running = false;
    return true;
}

static void *run_timer(void *argument) {
    Service *service = argument;
    do {
        export_scheduler_start_due_exports(service->export_scheduler, clock_get_realtime());
        for (PeriodicTask *task = service->tasks; task < service->tasks + TASK_COUNT; task++) {
            if (clock_get_monotonic() < task->due_time)
                continue;
            if (atomic_exchange(&task->is_running, true))
                continue;
            task->due_time = clock_get_monotonic() + task->interval;
            pool_submit(service->pool, run_periodic_task, task);
        }
    } while (cancel_sleep(service->cancel, TIMER_INTERVAL));
    return nullptr;
}

Service *service_start(Config *config, CancelToken *cancel, GError **error) {
    ServiceContext *context = service_context_new(config, cancel, error);
    if (!context)
        return nullptr;
    context->feed_supervisor = feed_supervisor_new(
        context->feed_context, config->feed.standby ? FEED_STANDBY : FEED_STARTING, cancel);
    Service *service = g_new(Service, 1);
    *service = (Service){
        .cancel = cancel,
        .pool = pool_new("service-job", MAX_JOB_COUNT, nullptr),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .context = context,
        .fault_tracker = fault_tracker_new(),
        .tasks = {{.service = service, .run = sample_lag, .interval = SAMPLE_INTERVAL},
                  {.service = service, .run = sample_faults, .interval = FAULT_SAMPLE_INTERVAL},
                  {.service = service, .run = close_idle_connections, .interval = IDLE_CHECK_INTERVAL},
                  {.service = service, .run = update_indexes, .interval = INDEX_UPDATE_INTERVAL},
                  {.service = service, .run = trim_memory, .interval = TRIM_INTERVAL},
                  {.service = service, .run = apply_retention, .interval = CLEANUP_INTERVAL}}};
    service->export_scheduler = export_scheduler_new(service->pool, cancel);
    export_scheduler_configure(service->export_scheduler, config, clock_get_realtime());
    service->index_supervisor = index_supervisor_new(service->export_scheduler, cancel);
    service_context_start_deliveries(context, service->export_scheduler, cancel);
    service->timer_thread = thread_start("timer", run_timer, service);
    return service;
}

void service_stop(Service *service) {
    cancel_request(service->cancel);
    pthread_join(service->timer_thread, nullptr);
    delivery_workers_stop(service->context->delivery_workers);
    feed_supervisor_stop(service->context->feed_supervisor);
    pool_free(service->pool);
    index_supervisor_free(service->index_supervisor);
    export_scheduler_free(service->export_scheduler);
    service_context_unref(service->context);
    fault_tracker_free(service->fault_tracker);
    g_clear_error(&service->reload_error);
    g_free(service);
}

/* A promotion persists across a reload that does not change `feed.standby`. A pause always persists: on a
 * standby, as the pause marker. */
static FeedState get_state_after_reload(FeedState state, const Config *old_config, const Config *config) {
    if (config->feed.standby == old_config->feed.standby && state != FEED_OFF)
        return state;
    if (config->feed.standby)
        return FEED_STANDBY;
    return state == FEED_PAUSED ? FEED_PAUSED : FEED_STARTING;
}

bool service_reload(Service *service, Config *config, GError **error) {
    ServiceContext *context = service_context_new(config, service->cancel, error);
    ServiceContext *old_context = service->context;
    if (!context)
        return false;
    /* Before the new feed starts, whose messages can have another schema. */
    delivery_workers_stop(old_context->delivery_workers);
    FeedState state = get_state_after_reload(feed_supervisor_stop(old_context->feed_supervisor),
                                             old_context->config, config);
    context->start_time = old_context->feed_context->capture_status.captured_until
                              ? old_context->feed_context->capture_status.captured_until
                              : old_context->start_time;
    context->feed_supervisor = feed_supervisor_new(context->feed_context, state, service->cancel);
    export_scheduler_configure(service->export_scheduler, config, clock_get_realtime());
    service_context_start_deliveries(context, service->export_scheduler, service->cancel);
    if (config != old_context->config)
        rate_limiter_override_rates(NO_RATE_OVERRIDE);
    {
        SCOPED_LOCK(&service->mutex);
        service->context = context;
    }
    service_context_unref(old_context);
    return true;
}

void service_set_reload_error(Service *service, const GError *reload_error) {
    SCOPED_LOCK(&service->mutex);
    g_clear_error(&service->reload_error);
    service->reload_error = reload_error ? g_error_copy(reload_error) : nullptr;
}

void service_reopen_lost_state(Service *service) {
    static const char activity[] = "reopen the feed state";
    g_autoptr(ServiceContext) context = service_acquire_context(service);
    if (!state_is_lost(context->feed_context->state) ||
        clock_get_monotonic() < service->reopen_backoff.next_attempt_time)
        return;
    g_autoptr(GError) local_error = nullptr;
    if (!service_reload(service, context->config, &local_error)) {
        backoff_record_failure(&service->reopen_backoff, activity, local_error);
        return;
    }
    backoff_record_success(&service->reopen_backoff, activity);
    service->reopen_backoff.next_attempt_time = clock_get_monotonic() + REOPEN_DELAY;
}

ExportScheduler *service_get_export_scheduler(Service *service) {
    return service->export_scheduler;
}

CancelToken *service_get_cancel(Service *service) {
    return service->cancel;
}

/* Leaves both sizes 0 if statvfs fails. */
static void sample_disk(const Config *config, ServiceStatus *status) {
    struct statvfs disk;
    if (statvfs(config->data_dir, &disk) != 0)
        return;
    status->disk_free_size = (uint64_t)disk.f_bavail * disk.f_frsize;
    status->disk_total_size = (uint64_t)disk.f_blocks * disk.f_frsize;
}

static void add_export_faults(ServiceStatus *status, const DatasetStatus *dataset) {
    const ExportStatus *export = &dataset->export;
    if (export->is_overdue)
        service_status_add_fault(status,
                                 (ServiceFault){.kind = FAULT_RUN_OVERDUE,
                                                .severity = SEVERITY_CRITICAL,
                                                .dataset_name = dataset->name},
                                 export->error_message, "a run of `%s` is overdue", dataset->name);
    /* A later run by another process also ends the fault. */
    int64_t last_success_time = dataset->runs.count ? dataset->runs.items[0].finish_time : 0;
    if (export->failure_time > last_success_time)
        service_status_add_fault(status,
                                 (ServiceFault){.kind = FAULT_EXPORT_FAILING, .dataset_name = dataset->name},
                                 export->error_message, "the last export of `%s` failed", dataset->name);
}

static void sample_exports(Service *service, const ServiceContext *context, const DatasetConfig *dataset,
                           ServiceStatus *status) {
    DatasetStatus dataset_status = {.name = dataset->name,
                                    .export =
                                        export_scheduler_get_status(service->export_scheduler, dataset->name,
                                                                    clock_get_realtime(), status->arena)};
    g_autoptr(GError) list_error = nullptr;
    if (!run_cache_get_summaries(context->runs, dataset, status->arena, &dataset_status.runs, &list_error))
        service_status_add_fault(
            status,
            (ServiceFault){
                .kind = FAULT_RUNS_UNREADABLE, .severity = SEVERITY_CRITICAL, .dataset_name = dataset->name},
            error_get_message(list_error), "cannot list the runs of `%s`", dataset->name);
    add_export_faults(status, &dataset_status);
    vector_append(&status->datasets, dataset_status);
}

static void copy_lag_history(Service *service, FeedStatus *status) {
    SCOPED_LOCK(&service->mutex);
    size_t first_index = service->sample_count - MIN(service->sample_count, MAX_SAMPLE_COUNT);
    for (size_t i = first_index; i < service->sample_count; i++)
        vector_append(&status->history, service->samples[i % MAX_SAMPLE_COUNT]);
}

static void add_reload_fault(Service *service, ServiceStatus *status) {
    SCOPED_LOCK(&service->mutex);
    if (service->reload_error)
        service_status_add_fault(status, (ServiceFault){.kind = FAULT_RELOAD_REFUSED},
                                 service->reload_error->message,
                                 "the last reload was refused, so the previous configuration is active");
}

ServiceStatus *service_sample_status(Service *service, const ServiceContext *context) {
    ServiceStatus *status = service_status_new();
    for (guint i = 0; i < context->config->datasets->len; i++)
        sample_exports(service, context, context->config->datasets->pdata[i], status);
    status->time = clock_get_realtime();
    status->max_rows_per_second = rate_limiter_get_rate(
        &(RateLimiter){.units_per_second = context->config->source.max_rows_per_second});
    sample_disk(context->config, status);
    feed_status_sample(context, status);
    copy_lag_history(service, &status->feed);
    index_supervisor_sample(service->index_supervisor, context, status);
    delivery_status_sample(context, status);
    add_reload_fault(service, status);
    fault_tracker_update(service->fault_tracker, status,
                         MIN(FAULT_GRACE_PERIOD, context->config->feed.stuck_after), clock_get_monotonic());
    return status;
}
