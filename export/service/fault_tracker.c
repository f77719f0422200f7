#include "export/service/fault_tracker.h"

#include "base/lock.h"

typedef struct {
    int64_t start_time;
    FaultSeverity severity;
    int64_t severity_change_time; /* monotonic */
} TrackedFault;

struct FaultTracker {
    pthread_mutex_t mutex; /* guards `faults` */
    GHashTable *faults;    /* TrackedFault, by format_fault_key */
};

static GHashTable *create_fault_table() {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

FaultTracker *fault_tracker_new() {
    FaultTracker *tracker = g_new(FaultTracker, 1);
    *tracker = (FaultTracker){.mutex = PTHREAD_MUTEX_INITIALIZER, .faults = create_fault_table()};
    return tracker;
}

void fault_tracker_free(FaultTracker *tracker) {
    g_hash_table_unref(tracker->faults);
    g_free(tracker);
}

static char *format_fault_key(const ServiceFault *fault) {
    return g_strjoin(" ", fault_kind_get_name(fault->kind),
                     fault->dataset_name ? fault->dataset_name : fault->dictionary_name,
                     fault->destination_name, nullptr);
}

void fault_tracker_update(FaultTracker *tracker, ServiceStatus *status, int64_t grace_period, int64_t now) {
    SCOPED_LOCK(&tracker->mutex);
    g_autoptr(GHashTable) previous_faults = tracker->faults;
    tracker->faults = create_fault_table();
    for (size_t i = 0; i < status->faults.count; i++) {
        ServiceFault *fault = &status->faults.items[i];
        char *key = format_fault_key(fault);
        const TrackedFault *previous = g_hash_table_lookup(previous_faults, key);
        bool has_same_severity = previous && previous->severity == fault->severity;
        TrackedFault tracked = {.start_time = previous ? previous->start_time : status->time,
                                .severity = fault->severity,
                                .severity_change_time =
                                    has_same_severity ? previous->severity_change_time : now};
        g_hash_table_insert(tracker->faults, key, g_memdup2(&tracked, sizeof tracked));
        fault->start_time = tracked.start_time;
        if (fault->severity == SEVERITY_CRITICAL_IF_SUSTAINED &&
            now - tracked.severity_change_time >= grace_period)
            fault->severity = SEVERITY_CRITICAL;
    }
}
