#include "export/service/delivery_workers.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/consumer/changes/change_stream.h"
#include "export/consumer/push/deliveries.h"
#include "export/run/delivery_record.h"
#include "export/transport/transport.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr int64_t RUN_POLL_INTERVAL = 500 * MILLISECOND;
constexpr int64_t CHANGE_POLL_INTERVAL = 50 * MILLISECOND;
constexpr int64_t FIRST_RETRY_DELAY = 500 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = MINUTE;
/* A failed push can have converted or sent a whole run. */
constexpr int64_t MAX_PUSH_RETRY_DELAY = 5 * MINUTE;
/* Short, so that the status reports an outage early. The next attempt resumes the push. */
constexpr int64_t PUSH_RETRY_TIMEOUT = 5 * SECOND;
constexpr int64_t EXPORT_REQUEST_INTERVAL = HOUR;

/* A task that one thread repeats. Times are monotonic. */
typedef struct {
    Backoff backoff;
    int64_t due_time;
    GError *error; /* of the last attempt; guarded by the workers' mutex */
} DeliveryTask;

/* One dataset at one destination. */
typedef struct {
    const DatasetConfig *dataset;
    DeliveryTask push_task, change_task;
    ChangeStream *stream; /* null unless the destination receives the dataset's changes */
    int64_t next_export_time;
    DeliveryProgress progress; /* without its messages; guarded by the workers' mutex */
} DatasetDelivery;

typedef struct {
    DeliveryWorkers *workers;
    const DestinationConfig *destination;
    DatasetDelivery *datasets; /* in configuration order */
} DestinationWorker;

struct DeliveryWorkers {
    DeliveryOptions options;
    CancelToken *cancel;
    Arena *arena;
    DestinationWorker *destinations;
    size_t destination_count, dataset_count;
    VECTOR(pthread_t) threads;
    pthread_mutex_t mutex;
};

/* Takes ownership of `attempt_error`, which is null after a success. Schedules the retry of a failure. */
static void record_attempt(const DestinationWorker *worker, DeliveryTask *task, const char *activity,
                           int64_t max_delay, GError *attempt_error) {
    if (cancel_is_requested(worker->workers->cancel)) {
        g_clear_error(&attempt_error);
        return;
    }
    if (attempt_error) {
        backoff_record_failure(&task->backoff, activity, attempt_error);
        task->due_time = clock_get_monotonic() +
                         retry_compute_delay(FIRST_RETRY_DELAY, max_delay, task->backoff.failure_count);
    } else {
        backoff_record_success(&task->backoff, activity);
    }
    SCOPED_LOCK(&worker->workers->mutex);
    g_clear_error(&task->error);
    task->error = attempt_error;
}

static void set_pushing(DeliveryWorkers *workers, DatasetDelivery *delivery, bool is_pushing) {
    SCOPED_LOCK(&workers->mutex);
    delivery->progress.is_pushing = is_pushing;
}

static bool push_pending_runs(const DestinationWorker *worker, DatasetDelivery *delivery, GError **error) {
    DeliveryWorkers *workers = worker->workers;
    const Config *config = workers->options.config;
    g_autofree char *directory = runs_get_directory(config, delivery->dataset->name);
    g_autoptr(RunList) list = run_cache_get(workers->options.runs, delivery->dataset, error);
    g_autoptr(GPtrArray) pending_runs =
        list ? delivery_record_list_pending(directory, worker->destination, list->runs, error) : nullptr;
    if (!pending_runs || !pending_runs->len)
        return pending_runs != nullptr;
    set_pushing(workers, delivery, true);
    bool is_pushed = deliveries_push_pending(config, worker->destination, delivery->dataset->name,
                                             PUSH_RETRY_TIMEOUT, workers->cancel, error);
    set_pushing(workers, delivery, false);
    return is_pushed;
}

static void *run_push_worker(void *argument) {
    const DestinationWorker *worker = argument;
    DeliveryWorkers *workers = worker->workers;
    do {
        for (size_t i = 0; i < workers->dataset_count && !cancel_is_requested(workers->cancel); i++) {
            DatasetDelivery *delivery = &worker->datasets[i];
            if (!config_is_dataset_delivered(worker->destination, delivery->dataset->name) ||
                clock_get_monotonic() < delivery->push_task.due_time)
                continue;
            g_autofree char *activity = g_strdup_printf("deliver the runs of `%s` to `%s`",
                                                        delivery->dataset->name, worker->destination->name);
            GError *push_error = nullptr;
            push_pending_runs(worker, delivery, &push_error);
            record_attempt(worker, &delivery->push_task, activity,
                           error_is_retryable(push_error) ? MAX_RETRY_DELAY : MAX_PUSH_RETRY_DELAY,
                           push_error);
        }
    } while (cancel_sleep(workers->cancel, RUN_POLL_INTERVAL));
    return nullptr;
}

static void request_export(const DestinationWorker *worker, DatasetDelivery *delivery) {
    const DeliveryOptions *options = &worker->workers->options;
    if (!options->start_export || !change_stream_needs_run(delivery->stream) ||
        clock_get_monotonic() < delivery->next_export_time)
        return;
    /* This fails while an export is running, which may have started before the gap. */
    if (!options->start_export(options->context, delivery->dataset, nullptr))
        return;
    log_info("exporting `%s` to close the gap in its changes at the destination `%s`",
             delivery->dataset->name, worker->destination->name);
    delivery->next_export_time = clock_get_monotonic() + EXPORT_REQUEST_INTERVAL;
}

static void update_change_progress(DeliveryWorkers *workers, DatasetDelivery *delivery, bool is_delivering) {
    const ChangeCheckpoint *checkpoint = change_stream_get_checkpoint(delivery->stream);
    SCOPED_LOCK(&workers->mutex);
    delivery->progress.is_delivering_changes = is_delivering;
    delivery->progress.gap_time = checkpoint->gap_time;
    delivery->progress.change_row_count = change_stream_get_row_count(delivery->stream);
    if (checkpoint->read_time)
        delivery->progress.change_read_time = checkpoint->read_time;
}

static void deliver_changes(const DestinationWorker *worker, DatasetDelivery *delivery, bool is_delivering) {
    int64_t start_time = clock_get_monotonic();
    update_change_progress(worker->workers, delivery, is_delivering);
    GError *attempt_error = nullptr;
    bool is_at_end = true;
    bool succeeded = is_delivering ? change_stream_deliver(delivery->stream, &is_at_end, &attempt_error)
                                   : change_stream_follow(delivery->stream, &attempt_error);
    update_change_progress(worker->workers, delivery, is_delivering);
    if (succeeded)
        delivery->change_task.due_time = start_time + (is_at_end ? worker->destination->changes : 0);
    g_autofree char *activity = g_strdup_printf("deliver the changes of `%s` to `%s`",
                                                delivery->dataset->name, worker->destination->name);
    record_attempt(worker, &delivery->change_task, activity, MAX_RETRY_DELAY, attempt_error);
    if (succeeded)
        request_export(worker, delivery);
}

static void *run_change_worker(void *argument) {
    const DestinationWorker *worker = argument;
    DeliveryWorkers *workers = worker->workers;
    const DeliveryOptions *options = &workers->options;
    do {
        for (size_t i = 0; i < workers->dataset_count && !cancel_is_requested(workers->cancel); i++) {
            DatasetDelivery *delivery = &worker->datasets[i];
            if (!delivery->stream)
                continue;
            bool is_delivering =
                !transport_uses_kafka(options->config) || options->is_publishing(options->context);
            /* Only this thread writes `is_delivering_changes`. */
            if (is_delivering != delivery->progress.is_delivering_changes ||
                clock_get_monotonic() >= delivery->change_task.due_time)
                deliver_changes(worker, delivery, is_delivering);
        }
    } while (cancel_sleep(workers->cancel, CHANGE_POLL_INTERVAL));
    return nullptr;
}

static void start_destination(DeliveryWorkers *workers, size_t destination_index) {
    const Config *config = workers->options.config;
    const DestinationConfig *destination = config->destinations->pdata[destination_index];
    DestinationWorker *worker = &workers->destinations[destination_index];
    *worker = (DestinationWorker){workers, destination,
                                  arena_alloc(workers->arena, DatasetDelivery, workers->dataset_count)};
    for (size_t i = 0; i < workers->dataset_count; i++) {
        DatasetDelivery *delivery = &worker->datasets[i];
        delivery->dataset = config->datasets->pdata[i];
        delivery->progress.change_read_time = clock_get_realtime();
        if (destination_receives_changes(destination, delivery->dataset))
            delivery->stream = change_stream_new(config, destination, delivery->dataset, workers->cancel);
    }
    if (workers->options.runs)
        vector_append(&workers->threads, thread_start("deliver-runs", run_push_worker, worker));
    if (destination->changes)
        vector_append(&workers->threads, thread_start("deliver-changes", run_change_worker, worker));
}

DeliveryWorkers *delivery_workers_start(const DeliveryOptions *options) {
    DeliveryWorkers *workers = g_new(DeliveryWorkers, 1);
    *workers = (DeliveryWorkers){.options = *options,
                                 .cancel = cancel_new(options->cancel),
                                 .arena = arena_new(),
                                 .destination_count = options->config->destinations->len,
                                 .dataset_count = options->config->datasets->len,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER};
    workers->destinations = arena_alloc(workers->arena, DestinationWorker, workers->destination_count);
    for (size_t i = 0; i < workers->destination_count; i++)
        start_destination(workers, i);
    return workers;
}

void delivery_workers_stop(DeliveryWorkers *workers) {
    cancel_request(workers->cancel);
    for (size_t i = 0; i < workers->threads.count; i++)
        pthread_join(workers->threads.items[i], nullptr);
    vector_clear(&workers->threads);
}

void delivery_workers_free(DeliveryWorkers *workers) {
    delivery_workers_stop(workers);
    for (size_t i = 0; i < workers->destination_count; i++)
        for (size_t j = 0; j < workers->dataset_count; j++) {
            DatasetDelivery *delivery = &workers->destinations[i].datasets[j];
            g_clear_pointer(&delivery->stream, change_stream_free);
            g_clear_error(&delivery->push_task.error);
            g_clear_error(&delivery->change_task.error);
        }
    arena_free(workers->arena);
    cancel_free(workers->cancel);
    g_free(workers);
}

static const char *copy_error_message(const DeliveryTask *task, Arena *arena) {
    return task->error ? arena_strdup(arena, task->error->message) : nullptr;
}

DeliveryProgress delivery_workers_get_progress(DeliveryWorkers *workers, size_t destination_index,
                                               size_t dataset_index, Arena *arena) {
    const DatasetDelivery *delivery = &workers->destinations[destination_index].datasets[dataset_index];
    SCOPED_LOCK(&workers->mutex);
    DeliveryProgress progress = delivery->progress;
    progress.push_error_message = copy_error_message(&delivery->push_task, arena);
    progress.change_error_message = copy_error_message(&delivery->change_task, arena);
    return progress;
}
