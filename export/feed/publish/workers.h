/* The threads that publish batches, for the lifetime of one lease. */
#pragma once

#include "export/feed/publish/batch_scheduler.h"
#include "export/feed/publish/lease.h"

typedef struct PublisherWorkers PublisherWorkers;

PublisherWorkers *publisher_workers_start(FeedContext *feed, BatchScheduler *scheduler, Lease *lease,
                                          SourceMonitor *monitor, Transport *transport);

/* Waits up to `timeout` microseconds for in-flight batches, then cancels them. Their keys remain pending. */
void publisher_workers_stop(PublisherWorkers *workers, int64_t timeout);
