/* Decides which pending keys each of the publisher's workers publishes next. Thread-safe.
 * A key is in one batch at a time, which keeps its messages in order. A batch occupies a worker only while it
 * is built, and a dataset has few batches in flight, so one whose topic is stalled delays no other. */
#pragma once

#include "export/feed/publish/batch.h"

/* The workers before the reserve worker build ordinary documents. While all of them are busy, the reserve
 * worker builds small batches of other datasets. The last worker builds only heavy documents. */
constexpr unsigned PUBLISHER_WORKER_COUNT = 4;
constexpr unsigned RESERVE_WORKER_INDEX = PUBLISHER_WORKER_COUNT - 2;
constexpr unsigned HEAVY_WORKER_INDEX = PUBLISHER_WORKER_COUNT - 1;

/* In flight at once: two of ordinary documents, and one of heavy documents. */
constexpr unsigned MAX_BATCHES_PER_DATASET = 3;

typedef struct BatchScheduler BatchScheduler;

/* With `skip_delays`, no key waits for its dataset's interval or for its cooldown. */
BatchScheduler *batch_scheduler_new(FeedContext *feed, bool skip_delays, GError **error);
void batch_scheduler_free(BatchScheduler *scheduler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchScheduler, batch_scheduler_free)

/* `*batch` is null if no key is eligible for `worker_index`. `scheduler` owns `*batch`. */
[[nodiscard]] bool batch_scheduler_acquire_batch(BatchScheduler *scheduler, unsigned worker_index,
                                                 Batch **batch, GError **error);

/* Records that `batch` is built, and awaits its delivery. Its worker may acquire another. */
void batch_scheduler_release_worker(BatchScheduler *scheduler, const Batch *batch);

/* Ends `batch`. If `batch_error` is not null, its dataset is skipped for a back-off delay. */
void batch_scheduler_finish_batch(BatchScheduler *scheduler, Batch *batch, const GError *batch_error);

/* Returns the monotonic time since which a batch of `dataset` has awaited its delivery; 0 if none does. */
int64_t batch_scheduler_get_wait_start_time(BatchScheduler *scheduler, const FeedDataset *dataset);

/* Copies the reason why the batch that has waited since `wait_start_time` is not delivered. */
void batch_scheduler_set_stall_error(BatchScheduler *scheduler, const FeedDataset *dataset,
                                     int64_t wait_start_time, const GError *stall_error);

/* While `is_blocked`, no batch of `dataset` starts. Copies `cause`, which is null unless a failure is the
 * reason. */
void batch_scheduler_set_blocked(BatchScheduler *scheduler, const FeedDataset *dataset, bool is_blocked,
                                 const GError *cause);

/* Returns a copy of the error that blocks the dataset, of its stalled batch, or else of its last batch; null
 * if that succeeded. With `only_persistent`, null during an outage, and until backoff_is_exhausted. */
GError *batch_scheduler_get_error(BatchScheduler *scheduler, const FeedDataset *dataset,
                                  bool only_persistent);
