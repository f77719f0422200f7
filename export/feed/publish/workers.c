#include "export/feed/publish/workers.h"

#include "db/connection_limit.h"
#include "export/feed/context/binding.h"
#include "export/feed/publish/stall_monitor.h"
#include "sched/backoff.h"
#include "sched/pool.h"
#include "sched/thread.h"

constexpr int64_t IDLE_CONNECTION_TIMEOUT = 10 * SECOND;

typedef struct {
    PublisherWorkers *pool;
    pthread_t thread;
    unsigned index;
} PublisherWorker;

struct PublisherWorkers {
    FeedContext *feed;
    BatchScheduler *scheduler;
    Lease *lease;
    SourceMonitor *monitor;
    Transport *transport;
    CancelToken *cancel; /* cancels the in-flight batches */
    atomic_bool is_stopping;
    atomic_uint running_count; /* of workers and completions */
    Pool *completion_pool;     /* has a thread for each batch that awaits its delivery */
    StallMonitor *stall_monitor;
    PublisherWorker members[PUBLISHER_WORKER_COUNT];
};

typedef struct {
    PublisherWorkers *workers;
    Batch *batch;
    GError *error;
} Completion;

static bool send_batch(PublisherWorkers *workers, BindingCache *bindings, Batch *batch, GError **error) {
    if (!lease_check(workers->lease, error))
        return false;
    Binding *binding = binding_cache_get(bindings, batch->dataset->config);
    if (!binding_cache_refresh(bindings, batch->dataset->config, error))
        return false;
    PublishContext context = {.feed = workers->feed,
                              .monitor = workers->monitor,
                              .transport = workers->transport,
                              .connection = bindings->connection,
                              .builder = binding_get_builder(binding),
                              .cancel = workers->cancel};
    if (batch_send(batch, &context, error))
        return true;
    binding_clear(binding);
    return false;
}

static bool run_completion(void *argument, unsigned, GError **) {
    g_autofree Completion *completion = argument;
    PublisherWorkers *workers = completion->workers;
    g_autoptr(GError) batch_error = completion->error;
    if (batch_error)
        batch_abort(completion->batch);
    else
        (void)batch_complete(completion->batch, workers->feed, &batch_error); /* reported below */
    batch_scheduler_finish_batch(workers->scheduler, completion->batch, batch_error);
    workers->running_count--;
    notifier_notify(&workers->feed->batch_completed);
    notifier_notify(&workers->feed->keys_marked); /* the dataset can have another batch */
    return true;
}

static void publish_batch(PublisherWorkers *workers, BindingCache *bindings, Batch *batch) {
    Completion *completion = g_new(Completion, 1);
    *completion = (Completion){.workers = workers, .batch = batch};
    send_batch(workers, bindings, batch, &completion->error);
    batch_scheduler_release_worker(workers->scheduler, batch);
    workers->running_count++;
    pool_submit(workers->completion_pool, run_completion, completion);
}

static void *run_worker(void *argument) {
    const PublisherWorker *worker = argument;
    PublisherWorkers *workers = worker->pool;
    FeedContext *feed = workers->feed;
    BindingCache *bindings = binding_cache_new(feed, 0, workers->cancel);
    int64_t last_batch_time = 0;
    for (Backoff backoff = {}; !workers->is_stopping;) {
        g_autoptr(GError) local_error = nullptr;
        uint64_t sequence = notifier_get_sequence(&feed->keys_marked);
        Batch *batch = nullptr;
        if (!batch_scheduler_acquire_batch(workers->scheduler, worker->index, &batch, &local_error)) {
            /* Fails only when cancelled, which ends this loop too. */
            (void)backoff_wait(&backoff, "read the feed's state", &local_error, true, workers->cancel,
                               nullptr);
        } else if (!batch) {
            notifier_wait(&feed->keys_marked, sequence, STATE_POLL_INTERVAL);
        } else {
            publish_batch(workers, bindings, batch);
            last_batch_time = clock_get_monotonic();
        }
        if (connection_limit_is_reached() ||
            clock_get_monotonic() - last_batch_time >= IDLE_CONNECTION_TIMEOUT)
            g_clear_pointer(&bindings->connection, connection_close);
    }
    binding_cache_free(bindings);
    workers->running_count--;
    notifier_notify(&feed->batch_completed);
    return nullptr;
}

PublisherWorkers *publisher_workers_start(FeedContext *feed, BatchScheduler *scheduler, Lease *lease,
                                          SourceMonitor *monitor, Transport *transport) {
    PublisherWorkers *workers = g_new(PublisherWorkers, 1);
    *workers = (PublisherWorkers){.feed = feed,
                                  .scheduler = scheduler,
                                  .lease = lease,
                                  .monitor = monitor,
                                  .transport = transport,
                                  .cancel = cancel_new(nullptr),
                                  .running_count = PUBLISHER_WORKER_COUNT};
    workers->completion_pool =
        pool_new_interactive("publish-finish", (unsigned)feed->dataset_count * MAX_BATCHES_PER_DATASET);
    workers->stall_monitor = stall_monitor_start(feed, scheduler);
    for (PublisherWorker *worker = workers->members; worker < workers->members + PUBLISHER_WORKER_COUNT;
         worker++) {
        *worker = (PublisherWorker){.pool = workers, .index = (unsigned)(worker - workers->members)};
        worker->thread = thread_start("publish-worker", run_worker, worker);
    }
    return workers;
}

void publisher_workers_stop(PublisherWorkers *workers, int64_t timeout) {
    Notifier *batch_completed = &workers->feed->batch_completed;
    int64_t deadline = clock_get_monotonic() + timeout;
    workers->is_stopping = true;
    notifier_notify(&workers->feed->keys_marked);
    uint64_t sequence = notifier_get_sequence(batch_completed);
    while (workers->running_count && clock_get_monotonic() < deadline) {
        notifier_wait(batch_completed, sequence, deadline - clock_get_monotonic());
        sequence = notifier_get_sequence(batch_completed);
    }
    cancel_request(workers->cancel);
    for (size_t i = 0; i < PUBLISHER_WORKER_COUNT; i++)
        pthread_join(workers->members[i].thread, nullptr);
    pool_free(workers->completion_pool);
    stall_monitor_stop(workers->stall_monitor);
    cancel_free(workers->cancel);
    g_free(workers);
}
