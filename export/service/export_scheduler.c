#include "export/service/export_scheduler.h"

#include <sys/stat.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/feed/context/partial_catalog.h"
#include "export/feed/export_hooks.h"
#include "export/run/runs.h"
#include "export/service/export_schedule.h"

/* After this many failures a dataset is exported in a separate job, because another dataset of the job may be
 * the cause. */
constexpr unsigned MAX_SHARED_FAILURE_COUNT = 2;

/* Cleanup holds a dataset's lock briefly, which must not fail an export request. */
constexpr int64_t EXPORT_LOCK_TIMEOUT = SECOND;

/* A dataset that is locked for longer is left out of the job that it shares with others. */
constexpr int64_t SHARED_TABLE_LOCK_TIMEOUT = 2 * SECOND;

typedef struct {
    ExportScheduler *scheduler;
    Config *config;
    GPtrArray *datasets;
    bool resume;
    Progress progress;
    CancelToken *cancel; /* of the current attempt; guarded by `scheduler->mutex` */
} ExportJob;

typedef struct {
    ExportSchedule schedule;
    int64_t resume_check_time; /* monotonic time of the next check for a staged run; 0 for none */
    ExportJob *job;
    bool is_cancel_requested;  /* for `job` */
    int64_t cancellation_time; /* of the last cancelled export, whose ticks a reload must not repeat */
    char *error_message;       /* of the last export */
    int64_t failure_time;
} ScheduledDataset;

struct ExportScheduler {
    Pool *pool;
    CancelToken *cancel;
    pthread_mutex_t mutex; /* guards the members below */
    Config *config;
    GHashTable *entries; /* by dataset name; removed datasets remain, without a schedule */
};

static void free_entry(void *argument) {
    ScheduledDataset *entry = argument;
    g_free(entry->error_message);
    g_free(entry);
}

ExportScheduler *export_scheduler_new(Pool *pool, CancelToken *cancel) {
    ExportScheduler *scheduler = g_new(ExportScheduler, 1);
    *scheduler =
        (ExportScheduler){.pool = pool,
                          .cancel = cancel,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry)};
    return scheduler;
}

void export_scheduler_free(ExportScheduler *scheduler) {
    g_hash_table_unref(scheduler->entries);
    g_clear_pointer(&scheduler->config, config_unref);
    g_free(scheduler);
}

/* Returns 0 if there is no readable run. The status reports read errors. */
static int64_t get_newest_start_time(const Config *config, const DatasetConfig *dataset) {
    g_autoptr(Run) newest_run = nullptr;
    if (!runs_find_newest(config, dataset->name, &newest_run, nullptr) || !newest_run)
        return 0;
    return newest_run->manifest->started;
}

/* Without a run, the time of this marker file distinguishes a missed first tick from a future one. */
static int64_t ensure_first_served_time(const char *directory, int64_t now) {
    g_autofree char *path = g_build_filename(directory, ".first-served", nullptr);
    struct stat status;
    if (stat(path, &status) == 0)
        return MIN(status.st_mtime * SECOND, now);
    /* A write error is ignored: it only makes the next process use its own start time. */
    if (directory_create(directory, nullptr))
        (void)file_replace(path, BYTES(""), nullptr);
    return now;
}

static void clear_schedule(void *, void *value, void *) {
    ScheduledDataset *entry = value;
    export_schedule_set_cron(&entry->schedule, nullptr, nullptr, entry->schedule.covered_until);
}

void export_scheduler_configure(ExportScheduler *scheduler, Config *config, int64_t now) {
    SCOPED_LOCK(&scheduler->mutex);
    g_hash_table_foreach(scheduler->entries, clear_schedule, nullptr);
    for (guint i = 0; i < config->datasets->len; i++) {
        const DatasetConfig *dataset = config->datasets->pdata[i];
        g_autofree char *directory = runs_get_directory(config, dataset->name);
        ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset->name);
        if (!entry) {
            entry = g_new0(ScheduledDataset, 1);
            entry->resume_check_time = clock_get_monotonic();
            g_hash_table_insert(scheduler->entries, g_strdup(dataset->name), entry);
        }
        int64_t covered_until = get_newest_start_time(config, dataset);
        if (!covered_until && dataset->schedule)
            covered_until = ensure_first_served_time(directory, now);
        export_schedule_set_cron(&entry->schedule, dataset->schedule, config->timezone,
                                 MAX(covered_until, entry->cancellation_time));
    }
    g_clear_pointer(&scheduler->config, config_unref);
    scheduler->config = config_ref(config);
}

static void finish_dataset(ExportJob *job, const DatasetConfig *dataset, int64_t job_start_time,
                           const GError *export_error) {
    /* A committed run is a success even if a later step failed. A resumed run starts before its job. */
    int64_t run_start_time = get_newest_start_time(job->config, dataset);
    SCOPED_LOCK(&job->scheduler->mutex);
    ScheduledDataset *entry = g_hash_table_lookup(job->scheduler->entries, dataset->name);
    bool has_new_run =
        !export_error || run_start_time >= job_start_time - MILLISECOND ||
        (error_has_code(export_error, ERROR_BUSY) && run_start_time > entry->schedule.covered_until);
    entry->job = nullptr;
    g_free(entry->error_message);
    entry->error_message = export_error && !error_has_code(export_error, ERROR_CANCELLED)
                               ? g_strdup(export_error->message)
                               : nullptr;
    entry->failure_time = entry->error_message && !has_new_run ? clock_get_realtime() : 0;
    if (has_new_run)
        export_schedule_record_success(&entry->schedule, run_start_time, clock_get_realtime());
    else if (entry->is_cancel_requested)
        export_schedule_record_cancellation(&entry->schedule, entry->cancellation_time);
    else if (job->resume &&
             error_has_code(export_error,
                            ERROR_BUSY)) /* another process may still be writing the staged run */
        entry->resume_check_time = clock_get_monotonic() + MINUTE;
    else
        export_schedule_record_failure(&entry->schedule, clock_get_realtime());
}

/* Fails the datasets that are locked or cannot be bound, so that the others are exported on time. If the
 * source is unavailable, the export reports that. */
static void remove_blocked_datasets(ExportJob *job, int64_t job_start_time) {
    g_autoptr(Connection) connection = connection_open(&job->config->source, job->scheduler->cancel, nullptr);
    g_auto(TableLocks) locks;
    table_locks_init(&locks, job->config);
    g_auto(PartialCatalog) bound = {};
    if (!connection ||
        !partial_catalog_bind(&bound, job->datasets, &locks, SHARED_TABLE_LOCK_TIMEOUT, connection, nullptr))
        return;
    for (guint i = job->datasets->len; i-- > 0;) {
        if (!bound.errors.items[i])
            continue;
        const DatasetConfig *dataset = g_ptr_array_steal_index(job->datasets, i);
        log_error("the export of `%s` failed: %s", dataset->name, bound.errors.items[i]->message);
        finish_dataset(job, dataset, job_start_time, bound.errors.items[i]);
    }
}

static bool is_cancel_requested(ExportScheduler *scheduler, const DatasetConfig *dataset) {
    SCOPED_LOCK(&scheduler->mutex);
    const ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset->name);
    return entry->is_cancel_requested;
}

/* Otherwise the next start of the service would resume it. */
static void remove_staged_run(const Config *config, const DatasetConfig *dataset) {
    g_autofree char *directory = runs_get_directory(config, dataset->name);
    g_autofree char *staging_path = g_build_filename(directory, STAGING_DIRECTORY_NAME, nullptr);
    g_autoptr(GError) remove_error = nullptr;
    g_autoptr(FileLock) lock = export_acquire_lock(config, dataset->name, &remove_error);
    if (!lock || !directory_remove_tree(staging_path, &remove_error))
        log_warning("cannot remove the unfinished run of `%s`: %s", dataset->name, remove_error->message);
}

static void remove_cancelled_datasets(ExportJob *job, int64_t job_start_time) {
    g_autoptr(GError) cancel_error = nullptr;
    error_set(&cancel_error, ERROR_CANCELLED, "the export was cancelled");
    for (guint i = job->datasets->len; i-- > 0;) {
        if (!is_cancel_requested(job->scheduler, job->datasets->pdata[i]))
            continue;
        const DatasetConfig *dataset = g_ptr_array_steal_index(job->datasets, i);
        remove_staged_run(job->config, dataset);
        log_info("the export of `%s` was cancelled", dataset->name);
        finish_dataset(job, dataset, job_start_time, cancel_error);
    }
}

static void renew_cancel_token(ExportJob *job) {
    SCOPED_LOCK(&job->scheduler->mutex);
    cancel_free(job->cancel);
    job->cancel = cancel_new(job->scheduler->cancel);
}

/* Returns false, and finishes no dataset, if export_scheduler_cancel has interrupted the export. */
static bool export_datasets(ExportJob *job, int64_t job_start_time) {
    CancelToken *cancel = job->cancel;
    FeedExportHooks feed_hooks;
    feed_export_hooks_init(&feed_hooks, job->config, cancel);
    ExportRequest request = {.config = job->config,
                             .datasets = job->datasets,
                             .resume = job->resume,
                             .hooks = &feed_hooks.hooks,
                             .progress = &job->progress,
                             .cancel = cancel};
    const DatasetConfig *first_dataset = job->datasets->pdata[0];
    log_debug("starting an export job: first dataset `%s`, dataset count %u, resume %d", first_dataset->name,
              job->datasets->len, job->resume);
    g_autoptr(GError) export_error = nullptr;
    bool is_exported = export_run(&request, &export_error);
    if (!is_exported && cancel_is_requested(cancel) && !cancel_is_requested(job->scheduler->cancel))
        return false;
    if (!is_exported && !error_has_code(export_error, ERROR_CANCELLED))
        log_error("the export of `%s`%s failed: %s", first_dataset->name,
                  job->datasets->len > 1 ? " and the other datasets of its job" : "",
                  error_get_message(export_error));
    for (guint i = 0; i < job->datasets->len; i++)
        finish_dataset(job, job->datasets->pdata[i], job_start_time, export_error);
    return true;
}

static bool run_job(void *argument, unsigned, GError **) {
    ExportJob *job = argument;
    int64_t job_start_time = clock_get_realtime();
    if (job->datasets->len > 1)
        remove_blocked_datasets(job, job_start_time);
    do {
        renew_cancel_token(job);
        remove_cancelled_datasets(job, job_start_time);
    } while (job->datasets->len && !export_datasets(job, job_start_time));
    cancel_free(job->cancel);
    g_ptr_array_unref(job->datasets);
    config_unref(job->config);
    g_free(job);
    return true;
}

/* Requires `scheduler->mutex`. */
static void submit_job(ExportScheduler *scheduler, const GPtrArray *datasets, bool resume) {
    if (!datasets->len)
        return;
    ExportJob *job = g_new(ExportJob, 1);
    *job = (ExportJob){.scheduler = scheduler,
                       .config = config_ref(scheduler->config),
                       .datasets = g_ptr_array_new(),
                       .resume = resume,
                       .cancel = cancel_new(scheduler->cancel),
                       .progress = {.activity = "export", .interval = MINUTE}};
    for (guint i = 0; i < datasets->len; i++) {
        const DatasetConfig *dataset = datasets->pdata[i];
        ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset->name);
        entry->job = job;
        entry->is_cancel_requested = false;
        entry->resume_check_time = 0;
        g_ptr_array_add(job->datasets, datasets->pdata[i]);
    }
    pool_submit(scheduler->pool, run_job, job);
}

static void submit_single_dataset(ExportScheduler *scheduler, const DatasetConfig *dataset) {
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)dataset);
    submit_job(scheduler, datasets, false);
}

static bool poll_staged_run(const Config *config, const DatasetConfig *dataset, ScheduledDataset *entry) {
    if (!entry->resume_check_time || clock_get_monotonic() < entry->resume_check_time)
        return false;
    entry->resume_check_time = 0;
    g_autofree char *directory = runs_get_directory(config, dataset->name);
    g_autofree char *staging_path = g_build_filename(directory, STAGING_DIRECTORY_NAME, nullptr);
    return g_file_test(staging_path, G_FILE_TEST_IS_DIR);
}

void export_scheduler_start_due_exports(ExportScheduler *scheduler, int64_t now) {
    g_autoptr(GPtrArray) due_datasets = g_ptr_array_new();
    g_autoptr(GPtrArray) resumed_datasets = g_ptr_array_new();
    SCOPED_LOCK(&scheduler->mutex);
    for (guint i = 0; i < scheduler->config->datasets->len; i++) {
        DatasetConfig *dataset = scheduler->config->datasets->pdata[i];
        ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset->name);
        if (entry->job)
            continue;
        bool should_resume = poll_staged_run(scheduler->config, dataset, entry);
        if (!should_resume && !export_schedule_is_due(&entry->schedule, now))
            continue;
        if (entry->schedule.failure_count >= MAX_SHARED_FAILURE_COUNT)
            submit_single_dataset(scheduler, dataset);
        else
            g_ptr_array_add(should_resume ? resumed_datasets : due_datasets, dataset);
    }
    submit_job(scheduler, resumed_datasets, true);
    submit_job(scheduler, due_datasets, false);
}

/* Sets `*lock_failed` if the error occurred while acquiring the dataset's file lock. */
static bool try_start_export(ExportScheduler *scheduler, const char *dataset_name, bool *lock_failed,
                             GError **error) {
    SCOPED_LOCK(&scheduler->mutex);
    const DatasetConfig *dataset = config_find_dataset(scheduler->config, dataset_name, error);
    if (!dataset)
        return false;
    const ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset_name);
    if (entry->job)
        return fail_with_code(error, ERROR_BUSY, "an export of `%s` is already running", dataset_name);
    FileLock *lock = export_acquire_lock(scheduler->config, dataset_name, error);
    if (!lock) {
        *lock_failed = true;
        return false;
    }
    file_lock_free(lock);
    submit_single_dataset(scheduler, dataset);
    return true;
}

bool export_scheduler_start(ExportScheduler *scheduler, const char *dataset_name, GError **error) {
    g_assert(dataset_name);
    for (Retry retry = retry_create_for_lock(EXPORT_LOCK_TIMEOUT);;) {
        g_autoptr(GError) start_error = nullptr;
        bool lock_failed = false;
        if (try_start_export(scheduler, dataset_name, &lock_failed, &start_error))
            return true;
        if (!lock_failed)
            return fail_with_cause(error, &start_error);
        if (!retry_wait(&retry, &start_error, scheduler->cancel, error))
            return false;
    }
}

bool export_scheduler_cancel(ExportScheduler *scheduler, const char *dataset_name, GError **error) {
    SCOPED_LOCK(&scheduler->mutex);
    ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset_name);
    if (!entry || !entry->job)
        return fail_with_code(error, ERROR_BUSY, "the service is not exporting `%s`", dataset_name);
    entry->is_cancel_requested = true;
    entry->cancellation_time = clock_get_realtime();
    cancel_request(entry->job->cancel);
    return true;
}

static ExportProgressStatus sample_progress(const Progress *progress) {
    int64_t start_time = progress->start_time;
    return (ExportProgressStatus){.is_planning = !start_time,
                                  .fraction = progress_get_fraction(progress),
                                  .document_count = progress->document_count,
                                  .expected_document_count = progress->expected_document_count,
                                  .shard_count = progress->shard_count,
                                  .expected_shard_count = progress->expected_shard_count,
                                  .duration = start_time ? clock_get_monotonic() - start_time : 0};
}

ExportStatus export_scheduler_get_status(ExportScheduler *scheduler, const char *dataset_name, int64_t now,
                                         Arena *arena) {
    SCOPED_LOCK(&scheduler->mutex);
    const ScheduledDataset *entry = g_hash_table_lookup(scheduler->entries, dataset_name);
    g_assert(entry);
    return (ExportStatus){
        .next_run_time = export_schedule_get_next_time(&entry->schedule),
        .is_overdue = export_schedule_is_overdue(&entry->schedule, now),
        .is_running = entry->job != nullptr,
        .wait_reason = entry->job ? entry->job->progress.wait_reason : WAIT_NONE,
        .restart_count = entry->job ? entry->job->progress.restart_count : 0,
        .failure_count = entry->schedule.failure_count,
        .error_message = entry->error_message ? arena_strdup(arena, entry->error_message) : nullptr,
        .failure_time = entry->failure_time,
        .progress = entry->job ? sample_progress(&entry->job->progress) : (ExportProgressStatus){}};
}
