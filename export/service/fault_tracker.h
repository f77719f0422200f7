/* Tracks the start time of each fault across consecutive status samples. Thread-safe. */
#pragma once

#include "export/service/status.h"

typedef struct FaultTracker FaultTracker;

FaultTracker *fault_tracker_new();
void fault_tracker_free(FaultTracker *tracker);

/* Sets `start_time` of each fault in `status`, and makes critical each SEVERITY_CRITICAL_IF_SUSTAINED fault
 * that has lasted for `grace_period`. Removes the tracked faults that are absent from `status`. `now` is a
 * monotonic time. */
void fault_tracker_update(FaultTracker *tracker, ServiceStatus *status, int64_t grace_period, int64_t now);
