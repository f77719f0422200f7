/* One dataset's binlog position and its accumulated changes. */
#pragma once

#include "export/feed/capture/layout_history.h"
#include "export/feed/capture/log_reader.h"
#include "export/feed/capture/mark_queue.h"
#include "export/feed/capture/reference_sets.h"
#include "export/feed/capture/xa_tracker.h"
#include "export/feed/context/binding.h"
#include "sched/backoff.h"

typedef enum {
    /* Until the stream reaches `resume_point`. Earlier events are already marked, or covered by a sweep. */
    DATASET_CAPTURE_WAITING,
    DATASET_CAPTURE_ACTIVE,
    DATASET_CAPTURE_STALE, /* its tables changed; events are ignored until it is rebound */
} DatasetCaptureState;

/* The effect of one batch of events on the dataset. */
typedef struct {
    ChangedTuples changes;
    const char *sweep_reason; /* a literal or interned; the binding may be replaced before it is stored */
    bool rebind;
    bool advances_position; /* the dataset was active when the batch was sealed */
} ChangeBatch;

typedef struct {
    FeedContext *feed;
    const FeedDataset *dataset;
    Binding binding;
    DatasetCaptureState state;
    ResumePoint resume_point;
    char *stored_gtid_set; /* of `resume_point`, if that is the stored position and has one */
    /* Requested on reaching `resume_point`, or `layouts.valid_from` if active, so that one sweep covers
     * several DDL statements. The stored position does not advance until then. */
    const char *deferred_sweep_reason;
    LogPosition bind_position; /* the binding reflects no DDL after it */
    LayoutHistory layouts;
    XaTracker xa;
    ReferenceSets references;
    ChangeBatch open, sealed;
    Backoff rebind_backoff;
    /* Has failures while a lock keeps the tuples of `sealed` unresolved. They join the next sealed batch. */
    Backoff trace_backoff;
    bool is_locked; /* the last bind failed for a transient reason */
} DatasetCapture;

/* Binds the dataset and sets `resume_point`: the stored position, or else the end of the log with a sweep.
 * A bind failure leaves `capture` stale, and is an error only if the connection is lost. */
[[nodiscard]] bool dataset_capture_start(DatasetCapture *capture, LogReader *reader,
                                         const char *server_identity, GError **error);
void dataset_capture_clear(DatasetCapture *capture);

/* Ignores further events. Once the logged transactions are visible, the dataset is rebound and swept. */
void dataset_capture_invalidate(DatasetCapture *capture, const char *reason);

void dataset_capture_seal_batch(DatasetCapture *capture);

/* Marks or queues the root keys of the sealed batch, whose transactions must be visible. If a table is
 * locked, the batch is deferred and does not advance the position. */
[[nodiscard]] bool dataset_capture_mark_roots(DatasetCapture *capture, MarkQueue *mark_queue,
                                              Connection *connection, GError **error);

/* Returns `resume_point` as the JSON that the state stores, which the caller frees. `gtid_set` may be null.
 */
char *dataset_capture_format_position(const DatasetCapture *capture, const ResumePoint *resume_point,
                                      const char *server_identity, const char *gtid_set);

/* Call after the sealed batch's position is stored. Fails as dataset_capture_start does. */
[[nodiscard]] bool dataset_capture_rebind_if_due(DatasetCapture *capture, Connection *connection,
                                                 GError **error);

/* Whether a lock or a bind failure blocks the dataset. With `only_persistent`, a lock does not count. */
bool dataset_capture_is_blocked(const DatasetCapture *capture, bool only_persistent);

/* Whether a batch should be sealed to retry the deferred tuples. */
bool dataset_capture_is_retry_due(const DatasetCapture *capture, int64_t now);

/* Gets a log position that follows every transaction committed so far. */
[[nodiscard]] bool capture_get_log_end(Connection *connection, LogPosition *position, GError **error);
