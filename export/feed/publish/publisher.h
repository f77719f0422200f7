/* Selects pending keys, builds their documents from the current rows, delivers the documents, and only then
 * clears the keys. One process publishes at a time; the others only mark. Its threads retry after every
 * failure. */
#pragma once

#include "export/feed/context/context.h"
#include "export/feed/publish/bootstrap.h"
#include "export/feed/publish/source_monitor.h"

typedef struct Publisher Publisher;

/* Fails with ERROR_BUSY if another process publishes from this data_dir. With FAILOVER_MANUAL, pins a server,
 * bootstraps the state if necessary, and fails with ERROR_BUSY if another host publishes. With FAILOVER_AUTO,
 * starts as a standby. `skip_delays` is passed to batch_scheduler_new. */
Publisher *publisher_start(FeedContext *feed, bool skip_delays, CancelToken *cancel, GError **error);

/* Waits until a server is pinned and the stored positions are valid on it, so that capture can start. Unless
 * `stands_by`, fails with a persistent error, or with ERROR_BUSY if another host publishes. */
[[nodiscard]] bool publisher_wait_for_election(Publisher *publisher, bool stands_by, CancelToken *cancel,
                                               GError **error);

/* Waits until other hosts' messages of `dataset` are applied to the state, which may mark keys and request a
 * sweep. */
[[nodiscard]] bool publisher_wait_until_ready(Publisher *publisher, const FeedDataset *dataset,
                                              CancelToken *cancel, GError **error);

/* Waits a few seconds for in-flight batches, cancels the rest, and frees `publisher`. */
void publisher_stop(Publisher *publisher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Publisher, publisher_stop)

/* Why `publisher` publishes nothing more and must be replaced, or null. Valid until publisher_stop. */
const GError *publisher_get_restart_reason(Publisher *publisher);

/* Requests `signal` once there is a restart reason. Requires publisher_wait_for_election. `signal` must
 * outlive `publisher`. */
void publisher_forward_restart(Publisher *publisher, CancelToken *signal);

/* Returns a copy of the error that prevents `dataset` from being published, or null. With `only_persistent`,
 * also null until backoff_is_exhausted. */
GError *publisher_get_error(Publisher *publisher, const FeedDataset *dataset, bool only_persistent);

/* Marks every key on the failed list regardless of its retry time. */
[[nodiscard]] bool publisher_retry_failed_keys(FeedContext *feed, GError **error);

/* The marks in a lane, up to a generation. */
typedef struct {
    const FeedDataset *dataset;
    Lane lane;
    int64_t generation;
} DeliveryBarrier;

/* Waits up to `timeout` microseconds until the keys of `barrier` are delivered or have failed. `publisher` is
 * null if another process publishes; otherwise its persistent error fails the wait. */
[[nodiscard]] bool publisher_wait_for_delivery(FeedContext *feed, Publisher *publisher,
                                               DeliveryBarrier barrier, int64_t timeout, bool *is_delivered,
                                               GError **error);
