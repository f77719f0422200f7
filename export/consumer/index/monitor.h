/* What the threads that keep one alias share with each other and with the service. Thread-safe. Times are
 * wall-clock microseconds. */
#pragma once

#include "base/arena.h"
#include "export/consumer/index/rejections.h"
#include "sched/progress.h"

typedef enum {
    INDEX_ERROR_FOLLOW,  /* why the alias's index is not followed */
    INDEX_ERROR_REQUEST, /* the failure of a request that is being retried */
    INDEX_ERROR_LOAD,    /* why a new index, which is needed, is not in use */
    INDEX_ERROR_KIND_COUNT
} IndexErrorKind;

typedef struct {
    _Atomic uint64_t written_count;
    _Atomic int64_t unwritten_since;  /* the time of the oldest message that may be unwritten; 0 for none */
    _Atomic int64_t run_request_time; /* when the runs were last found unusable; 0 if no new run is needed */
    Progress load_progress;

    pthread_mutex_t mutex; /* guards the members below */
    char *index_name, *previous_name, *run_name, *loading_name;
    Rejections *rejections;
    GError *errors[INDEX_ERROR_KIND_COUNT];
    const void *error_owners[INDEX_ERROR_KIND_COUNT];
    json_t *shape;
    int64_t shape_time;
} IndexMonitor;

IndexMonitor *index_monitor_new();
void index_monitor_free(IndexMonitor *monitor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexMonitor, index_monitor_free)

/* Clears the errors, the lag and the run request, after the threads have stopped. */
void index_monitor_reset(IndexMonitor *monitor);

/* Describes the alias's index; all null if there is none. `rejections` must outlive the next call. */
void index_monitor_set_index(IndexMonitor *monitor, const char *name, const char *previous_name,
                             const char *run_name, Rejections *rejections);

/* `name` is null after the load. */
void index_monitor_set_loading(IndexMonitor *monitor, const char *name);

/* Copies `cause`. A null `cause` clears the error if the same `owner` has set it. */
void index_monitor_set_error(IndexMonitor *monitor, IndexErrorKind kind, const void *owner,
                             const GError *cause);

/* Copies the shape (see mapping.h) that the dataset had in the database at `time`; null if it is unknown. */
void index_monitor_set_shape(IndexMonitor *monitor, const json_t *shape, int64_t time);

/* Returns a copy of that shape, or null. */
json_t *index_monitor_get_shape(IndexMonitor *monitor, int64_t *time);

/* Each string is null if there is no value. */
typedef struct {
    const char *index_name, *previous_name, *run_name, *loading_name;
    uint64_t written_count, loaded_count, expected_loaded_count;
    int64_t lag;
    RejectionSummary rejections;
    json_t *rejected_keys; /* see rejections_list; may be null */
    const GError *errors[INDEX_ERROR_KIND_COUNT];
} IndexSample;

/* The result belongs to `arena`. */
IndexSample index_monitor_sample(IndexMonitor *monitor, size_t max_key_count, Arena *arena);
