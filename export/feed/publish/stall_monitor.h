/* The thread that finds out why a batch is not delivered, and reports it in the log and the status. */
#pragma once

#include "export/feed/publish/batch_scheduler.h"

typedef struct StallMonitor StallMonitor;

StallMonitor *stall_monitor_start(FeedContext *feed, BatchScheduler *scheduler);
void stall_monitor_stop(StallMonitor *monitor);
