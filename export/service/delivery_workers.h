/* The threads that deliver to the destinations: for each, one for its runs and one for its changes, so that
 * no destination delays another. Thread-safe. */
#pragma once

#include "base/arena.h"
#include "base/cancel.h"
#include "config/config.h"
#include "export/service/run_cache.h"

/* The pointers must be valid until delivery_workers_stop. The callbacks run on the workers' threads. */
typedef struct {
    const Config *config;
    RunCache *runs; /* null delivers only changes */
    /* Of the hosts that share a Kafka topic, only the publisher delivers its changes. */
    bool (*is_publishing)(void *context);
    /* Starts an export that closes a gap in the changes. May be null. */
    bool (*start_export)(void *context, const DatasetConfig *dataset, GError **error);
    void *context;
    CancelToken *cancel;
} DeliveryOptions;

typedef struct DeliveryWorkers DeliveryWorkers;

DeliveryWorkers *delivery_workers_start(const DeliveryOptions *options);

/* Interrupts the deliveries, which resume at the next start, and joins the threads. The progress remains
 * readable. */
void delivery_workers_stop(DeliveryWorkers *workers);

/* Stops `workers` if necessary. */
void delivery_workers_free(DeliveryWorkers *workers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DeliveryWorkers, delivery_workers_free)

/* The progress of one dataset at one destination. An error message is that of the last attempt, or null. */
typedef struct {
    bool is_pushing;
    const char *push_error_message;
    bool is_delivering_changes;
    int64_t change_read_time; /* the messages that were published before it are delivered */
    int64_t gap_time;         /* 0 unless changes were lost, and no later run is delivered */
    uint64_t change_row_count;
    const char *change_error_message;
} DeliveryProgress;

/* The indexes are into `config->destinations` and `config->datasets`. Copies the strings to `arena`. */
DeliveryProgress delivery_workers_get_progress(DeliveryWorkers *workers, size_t destination_index,
                                               size_t dataset_index, Arena *arena);
