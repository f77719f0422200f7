#include "export/feed/publish/batch_scheduler.h"

#include "base/lock.h"
#include "db/connection_limit.h"
#include "export/feed/publish/cooldowns.h"
#include "sched/backoff.h"

constexpr uint32_t MIN_BATCH_KEY_COUNT = 16;
constexpr uint32_t INITIAL_BATCH_KEY_COUNT = 256;
constexpr uint32_t MAX_BATCH_KEY_COUNT = 8192;
constexpr uint64_t TARGET_BATCH_SIZE = 8 * MIB;

/* While the batches that await delivery exceed this size, further batches are small, so that stalled topics
 * do not fill the producer's queue. */
constexpr uint64_t MAX_WAITING_SIZE = 3 * TARGET_BATCH_SIZE;
constexpr uint32_t SMALL_BATCH_DIVISOR = 32;

/* The reserve worker needs another connection, so it is used only once the others are busy for this time. */
constexpr int64_t RESERVE_DELAY = 30 * MILLISECOND;

constexpr unsigned HEAVY_SLOT_INDEX = MAX_BATCHES_PER_DATASET - 1;

/* A burst that keeps marking the same keys is debounced, or each key would be built many times. */
constexpr int64_t MIN_BURST_MERGE_COUNT = 1000;
constexpr int64_t BURST_DELAY = 300 * MILLISECOND;
constexpr int64_t MAX_BURST_DELAY = 5 * SECOND;

typedef struct {
    Batch batch; /* the slot is free while `batch.dataset` is null */
    unsigned worker_index;
    int64_t wait_start_time; /* 0 while the batch is built */
    GError *stall_error;
} BatchSlot;

/* The keys of a lane are selected cyclically in key order, so batches are dense and no key starves. */
typedef struct {
    Buffer last_key;
    bool is_mid_cycle;
} LaneCursor;

typedef struct {
    ByteSet large_keys;
    VECTOR(uint32_t) large_key_sizes; /* by index in `large_keys`; 0 once neither heavy nor a ref */
    Cooldowns cooldowns;
    BatchSlot slots[MAX_BATCHES_PER_DATASET];
    uint32_t max_batch_key_count;
    LaneCursor cursors[2][LANE_COUNT]; /* ordinary, heavy */
    int64_t interval_end_time;
    int64_t merge_count, burst_start_time, burst_end_time;
    Backoff backoff;
    bool is_blocked;
    GError *batch_error, *blocking_error;
} DatasetQueue;

struct BatchScheduler {
    FeedContext *feed;
    bool skip_delays;
    pthread_mutex_t mutex; /* guards the members below and the batches' keys; locked before the state */
    DatasetQueue *queues;
    size_t round_robin_counters[2];                    /* ordinary, heavy */
    int64_t build_start_times[PUBLISHER_WORKER_COUNT]; /* 0 for an idle worker */
    uint64_t waiting_size;                             /* of the batches that await delivery, in bytes */
};

/* One attempt to fill a batch from one lane. */
typedef struct {
    BatchScheduler *scheduler;
    DatasetQueue *queue;
    Batch *batch;
    LaneCursor *cursor;
    bool is_heavy_worker, is_full;
    uint32_t visited_count, max_key_count;
    uint64_t large_document_size; /* the total, in bytes */
    int64_t now;
} KeySelection;

/* Returns 0 unless the last document of `key` was heavy or a ref. */
static uint32_t get_large_key_size(const DatasetQueue *queue, Bytes key) {
    uint32_t index = byte_set_find(&queue->large_keys, key);
    return index == BYTE_SET_ABSENT ? 0 : queue->large_key_sizes.items[index];
}

static void set_large_key_size(DatasetQueue *queue, Bytes key, uint32_t size) {
    uint32_t index = byte_set_add(&queue->large_keys, key);
    if (index == queue->large_key_sizes.count)
        vector_append(&queue->large_key_sizes, size);
    else
        queue->large_key_sizes.items[index] = size;
}

static void load_large_key(void *queue, const LargeDocument *document) {
    set_large_key_size(queue, document->key, document->size);
}

static void load_queues(void *context, const PendingView *view) {
    BatchScheduler *scheduler = context;
    for (size_t i = 0; i < scheduler->feed->dataset_count; i++) {
        DatasetQueue *queue = &scheduler->queues[i];
        Scope scope = scheduler->feed->datasets[i].scope;
        queue->max_batch_key_count = INITIAL_BATCH_KEY_COUNT;
        queue->merge_count = pending_view_get_merge_count(view, scope);
        pending_view_visit_large_documents(view, scope, load_large_key, queue);
    }
}

BatchScheduler *batch_scheduler_new(FeedContext *feed, bool skip_delays, GError **error) {
    BatchScheduler *scheduler = g_new(BatchScheduler, 1);
    *scheduler = (BatchScheduler){.feed = feed,
                                  .skip_delays = skip_delays,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .queues = g_new0(DatasetQueue, feed->dataset_count)};
    if (!state_read_pending(feed->state, load_queues, scheduler, error))
        g_clear_pointer(&scheduler, batch_scheduler_free);
    return scheduler;
}

static void clear_slot(BatchSlot *slot) {
    batch_clear(&slot->batch);
    g_clear_error(&slot->stall_error);
    slot->wait_start_time = 0;
}

static void clear_queue(DatasetQueue *queue) {
    byte_set_clear(&queue->large_keys);
    vector_clear(&queue->large_key_sizes);
    cooldowns_clear(&queue->cooldowns);
    for (size_t i = 0; i < MAX_BATCHES_PER_DATASET; i++)
        clear_slot(&queue->slots[i]);
    g_clear_error(&queue->batch_error);
    g_clear_error(&queue->blocking_error);
    for (size_t i = 0; i < G_N_ELEMENTS(queue->cursors); i++)
        for (Lane lane = 0; lane < LANE_COUNT; lane++)
            buffer_clear(&queue->cursors[i][lane].last_key);
}

void batch_scheduler_free(BatchScheduler *scheduler) {
    for (size_t i = 0; i < scheduler->feed->dataset_count; i++)
        clear_queue(&scheduler->queues[i]);
    g_free(scheduler->queues);
    g_free(scheduler);
}

static bool is_key_in_flight(const DatasetQueue *queue, Bytes key) {
    for (size_t i = 0; i < MAX_BATCHES_PER_DATASET; i++)
        if (byte_set_find(&queue->slots[i].batch.keys, key) != BYTE_SET_ABSENT)
            return true;
    return false;
}

static bool is_key_cooling_down(const KeySelection *selection, Bytes key) {
    return selection->batch->lane == LANE_CHANGE && !selection->scheduler->skip_delays &&
           cooldowns_is_active(&selection->queue->cooldowns, key, selection->now);
}

static bool select_key(void *context, Bytes key, int64_t generation) {
    KeySelection *selection = context;
    uint32_t large_size = get_large_key_size(selection->queue, key);
    bool is_heavy = large_size >= HEAVY_DOCUMENT_SIZE;
    if (is_heavy == selection->is_heavy_worker && !is_key_cooling_down(selection, key) &&
        !is_key_in_flight(selection->queue, key)) {
        batch_add(selection->batch, key, generation, large_size > 0);
        selection->large_document_size += large_size;
    }
    selection->is_full = selection->large_document_size >= TARGET_BATCH_SIZE ||
                         selection->batch->keys.count >= selection->max_key_count;
    /* Searching for a few heavy keys must not read the entire backlog each time. */
    selection->visited_count++;
    selection->is_full |= selection->is_heavy_worker && selection->visited_count >= MAX_BATCH_KEY_COUNT;
    if (selection->is_full) {
        selection->cursor->last_key.size = 0;
        buffer_append(&selection->cursor->last_key, key);
    }
    return !selection->is_full;
}

static bool is_in_burst(DatasetQueue *queue, int64_t merge_count, int64_t now) {
    if (merge_count - queue->merge_count >= MIN_BURST_MERGE_COUNT) {
        /* During a continuous burst, publishing and waiting alternate for equal times. */
        if (now - queue->burst_start_time > 2 * MAX_BURST_DELAY)
            queue->burst_start_time = now;
        queue->burst_end_time = MIN(now + BURST_DELAY, queue->burst_start_time + MAX_BURST_DELAY);
    }
    queue->merge_count = merge_count;
    return now < queue->burst_end_time;
}

static BatchSlot *find_free_slot(DatasetQueue *queue, unsigned worker_index) {
    if (worker_index == HEAVY_WORKER_INDEX)
        return queue->slots[HEAVY_SLOT_INDEX].batch.dataset ? nullptr : &queue->slots[HEAVY_SLOT_INDEX];
    BatchSlot *free_slot = nullptr;
    for (BatchSlot *slot = queue->slots; slot < queue->slots + HEAVY_SLOT_INDEX; slot++) {
        if (!slot->batch.dataset)
            free_slot = slot;
        else if (worker_index == RESERVE_WORKER_INDEX && !slot->wait_start_time)
            return nullptr; /* its queries may be the reason why the other workers are busy */
    }
    return free_slot;
}

static uint32_t get_max_key_count(const BatchScheduler *scheduler, const DatasetQueue *queue,
                                  unsigned worker_index) {
    if (worker_index != RESERVE_WORKER_INDEX && scheduler->waiting_size < MAX_WAITING_SIZE)
        return queue->max_batch_key_count;
    return MAX(queue->max_batch_key_count / SMALL_BATCH_DIVISOR, MIN_BATCH_KEY_COUNT);
}

/* A topic's transactions run one at a time, and librdkafka waits 20 ms if one begins before the markers of
 * the last are written. So a batch of changes that queued behind another would only delay the changes after
 * it. */
static bool is_committing_changes(const BatchScheduler *scheduler, const DatasetQueue *queue) {
    if (scheduler->feed->config->feed.failover != FAILOVER_AUTO)
        return false;
    for (const BatchSlot *slot = queue->slots; slot < queue->slots + HEAVY_SLOT_INDEX; slot++)
        if (slot->wait_start_time && slot->batch.lane == LANE_CHANGE)
            return true;
    return false;
}

/* Returns the slot that it filled, or null if the lane has no eligible key. */
static BatchSlot *select_lane_keys(BatchScheduler *scheduler, const PendingView *view, unsigned worker_index,
                                   const FeedDataset *dataset, Lane lane) {
    DatasetQueue *queue = &scheduler->queues[dataset->index];
    bool is_heavy_worker = worker_index == HEAVY_WORKER_INDEX;
    LaneCursor *cursor = &queue->cursors[is_heavy_worker][lane];
    BatchSlot *slot = find_free_slot(queue, worker_index);
    if (!slot || queue->is_blocked)
        return nullptr;
    Batch *batch = &slot->batch;
    KeySelection selection = {.scheduler = scheduler,
                              .queue = queue,
                              .cursor = cursor,
                              .batch = batch,
                              .is_heavy_worker = is_heavy_worker,
                              .max_key_count = get_max_key_count(scheduler, queue, worker_index),
                              .now = clock_get_monotonic()};
    bool is_deferred = lane == LANE_CHANGE && !is_heavy_worker && !cursor->is_mid_cycle &&
                       (selection.now < queue->interval_end_time || is_committing_changes(scheduler, queue));
    if (selection.now < queue->backoff.next_attempt_time || is_deferred ||
        (is_heavy_worker && !queue->large_keys.count))
        return nullptr;
    if (lane == LANE_CHANGE &&
        is_in_burst(queue, pending_view_get_merge_count(view, dataset->scope), selection.now))
        return nullptr;
    batch->dataset = dataset;
    batch->lane = lane;
    if (cursor->is_mid_cycle)
        pending_view_visit_keys(view, dataset->scope, lane, buffer_get_bytes(&cursor->last_key), select_key,
                                &selection);
    if (!batch->keys.count && !selection.is_full)
        pending_view_visit_keys(view, dataset->scope, lane, (Bytes){}, select_key, &selection);
    cursor->is_mid_cycle = selection.is_full;
    if (!batch->keys.count) {
        batch->dataset = nullptr;
        return nullptr;
    }
    batch->restart_count = pending_view_get_restart_count(view, dataset->scope);
    /* Capture buffers changes for the shortest interval of any dataset; the remainder is applied here. */
    if (lane == LANE_CHANGE && !is_heavy_worker && !scheduler->skip_delays)
        queue->interval_end_time = selection.now + feed_get_extra_interval(scheduler->feed, dataset);
    slot->worker_index = worker_index;
    return slot;
}

typedef struct {
    BatchScheduler *scheduler;
    unsigned worker_index;
    BatchSlot *slot; /* the result */
} BatchRequest;

/* Tries each lane of each dataset in round-robin order, until one has an eligible key. */
static void fill_batch(void *context, const PendingView *view) {
    BatchRequest *request = context;
    BatchScheduler *scheduler = request->scheduler;
    size_t *counter = &scheduler->round_robin_counters[request->worker_index == HEAVY_WORKER_INDEX];
    size_t total_lane_count = scheduler->feed->dataset_count * LANE_COUNT;
    for (size_t i = 0; i < total_lane_count && !request->slot; i++) {
        size_t lane_index = (*counter)++ % total_lane_count;
        request->slot = select_lane_keys(scheduler, view, request->worker_index,
                                         &scheduler->feed->datasets[lane_index / LANE_COUNT],
                                         (Lane)(lane_index % LANE_COUNT));
    }
}

static bool is_reserve_needed(const BatchScheduler *scheduler) {
    for (unsigned i = 0; i < RESERVE_WORKER_INDEX; i++) {
        int64_t start_time = scheduler->build_start_times[i];
        if (!start_time || clock_get_monotonic() - start_time < RESERVE_DELAY)
            return false;
    }
    return !connection_limit_is_reached();
}

bool batch_scheduler_acquire_batch(BatchScheduler *scheduler, unsigned worker_index, Batch **batch,
                                   GError **error) {
    g_assert(worker_index < PUBLISHER_WORKER_COUNT);
    *batch = nullptr;
    SCOPED_LOCK(&scheduler->mutex);
    if (worker_index == RESERVE_WORKER_INDEX && !is_reserve_needed(scheduler))
        return true;
    BatchRequest request = {.scheduler = scheduler, .worker_index = worker_index};
    bool is_read = state_read_pending(scheduler->feed->state, fill_batch, &request, error);
    if (!request.slot)
        return is_read;
    if (!is_read) {
        clear_slot(request.slot);
        return false;
    }
    scheduler->build_start_times[worker_index] = clock_get_monotonic();
    *batch = &request.slot->batch;
    return true;
}

static BatchSlot *get_slot(const BatchScheduler *scheduler, const Batch *batch) {
    BatchSlot *slot = scheduler->queues[batch->dataset->index].slots;
    while (&slot->batch != batch)
        slot++;
    return slot;
}

void batch_scheduler_release_worker(BatchScheduler *scheduler, const Batch *batch) {
    SCOPED_LOCK(&scheduler->mutex);
    BatchSlot *slot = get_slot(scheduler, batch);
    slot->wait_start_time = clock_get_monotonic();
    scheduler->build_start_times[slot->worker_index] = 0;
    scheduler->waiting_size += batch->document_size;
}

static void update_size_estimates(DatasetQueue *queue, const Batch *batch, bool is_heavy_worker) {
    int64_t now = clock_get_monotonic();
    for (uint32_t i = 0; i < batch->keys.count; i++) {
        const KeyResult *result = &batch->results.items[i];
        Bytes key = byte_set_get(&batch->keys, i);
        uint32_t size = result->digest.size;
        bool is_large = size >= HEAVY_DOCUMENT_SIZE || result->ref;
        if (is_large || (result->was_large && result->status != KEY_FAILED))
            set_large_key_size(queue, key, is_large ? size : 0);
        cooldowns_add(&queue->cooldowns, key, size, now);
    }
    uint64_t target_key_count = TARGET_BATCH_SIZE * batch->keys.count / MAX(batch->document_size, 1);
    if (!is_heavy_worker)
        queue->max_batch_key_count =
            (uint32_t)CLAMP(target_key_count, MIN_BATCH_KEY_COUNT, MAX_BATCH_KEY_COUNT);
}

void batch_scheduler_finish_batch(BatchScheduler *scheduler, Batch *batch, const GError *batch_error) {
    SCOPED_LOCK(&scheduler->mutex);
    BatchSlot *slot = get_slot(scheduler, batch);
    if (slot->wait_start_time)
        scheduler->waiting_size -= batch->document_size;
    else
        scheduler->build_start_times[slot->worker_index] = 0;
    DatasetQueue *queue = &scheduler->queues[batch->dataset->index];
    g_autofree char *activity = g_strdup_printf("publish `%s`", batch->dataset->config->name);
    g_clear_error(&queue->batch_error);
    if (batch_error) {
        queue->batch_error = g_error_copy(batch_error);
        backoff_record_failure(&queue->backoff, activity, batch_error);
    } else {
        backoff_record_success(&queue->backoff, activity);
        update_size_estimates(queue, batch, slot->worker_index == HEAVY_WORKER_INDEX);
    }
    clear_slot(slot);
}

/* Returns the slot that has awaited its delivery for the longest time, or null. */
static BatchSlot *find_waiting_slot(DatasetQueue *queue) {
    BatchSlot *oldest_slot = nullptr;
    for (BatchSlot *slot = queue->slots; slot < queue->slots + MAX_BATCHES_PER_DATASET; slot++)
        if (slot->wait_start_time && (!oldest_slot || slot->wait_start_time < oldest_slot->wait_start_time))
            oldest_slot = slot;
    return oldest_slot;
}

int64_t batch_scheduler_get_wait_start_time(BatchScheduler *scheduler, const FeedDataset *dataset) {
    SCOPED_LOCK(&scheduler->mutex);
    const BatchSlot *slot = find_waiting_slot(&scheduler->queues[dataset->index]);
    return slot ? slot->wait_start_time : 0;
}

void batch_scheduler_set_stall_error(BatchScheduler *scheduler, const FeedDataset *dataset,
                                     int64_t wait_start_time, const GError *stall_error) {
    SCOPED_LOCK(&scheduler->mutex);
    BatchSlot *slot = find_waiting_slot(&scheduler->queues[dataset->index]);
    if (!slot || slot->wait_start_time != wait_start_time)
        return;
    g_clear_error(&slot->stall_error);
    slot->stall_error = g_error_copy(stall_error);
}

void batch_scheduler_set_blocked(BatchScheduler *scheduler, const FeedDataset *dataset, bool is_blocked,
                                 const GError *cause) {
    SCOPED_LOCK(&scheduler->mutex);
    DatasetQueue *queue = &scheduler->queues[dataset->index];
    queue->is_blocked = is_blocked;
    g_clear_error(&queue->blocking_error);
    queue->blocking_error = cause ? g_error_copy(cause) : nullptr;
}

GError *batch_scheduler_get_error(BatchScheduler *scheduler, const FeedDataset *dataset,
                                  bool only_persistent) {
    SCOPED_LOCK(&scheduler->mutex);
    DatasetQueue *queue = &scheduler->queues[dataset->index];
    if (queue->blocking_error && (!only_persistent || !error_is_retryable(queue->blocking_error)))
        return g_error_copy(queue->blocking_error);
    const BatchSlot *slot = find_waiting_slot(queue);
    if (!only_persistent && slot && slot->stall_error)
        return g_error_copy(slot->stall_error);
    return queue->batch_error && (!only_persistent || backoff_is_exhausted(&queue->backoff))
               ? g_error_copy(queue->batch_error)
               : nullptr;
}
