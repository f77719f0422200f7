/* The context shared by the threads that mark or publish keys: the datasets, the state, and notifications of
 * its changes. Any process may open one. Thread-safe. Durations are in microseconds. */
#pragma once

#include <stdatomic.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/notifier.h"
#include "config/config.h"
#include "export/feed/context/capture_status.h"
#include "export/feed/context/election_status.h"
#include "export/feed/context/schema_cache.h"
#include "export/feed/context/source_pin.h"
#include "export/feed/context/table_locks.h"
#include "export/feed/state/digest_diff.h"

/* The polling interval for marks and deliveries by other processes. */
constexpr int64_t STATE_POLL_INTERVAL = 50 * MILLISECOND;

typedef struct {
    const DatasetConfig *config;
    size_t index; /* in FeedContext.datasets */
    Scope scope;
    _Atomic(const char *) untraceable_reason; /* of the binlog capture's trace; interned */
    /* Has an error while capture skips this dataset. Its `captured_until` then replaces the feed's. */
    CaptureStatus capture_status;
} FeedDataset;

typedef struct {
    const Config *config;
    State *state;
    FeedDataset *datasets; /* those with a topic */
    size_t dataset_count;
    GPtrArray *dataset_configs; /* of `datasets`, for catalog_bind */
    Scope *scopes;              /* of `datasets` */
    Notifier keys_marked, batch_completed;
    SchemaCache schema_cache;
    CaptureStatus capture_status;
    SourcePin source_pin;
    ElectionStatus election_status;
    TableLocks table_locks;
} FeedContext;

/* With a null `file_name`, returns the directory. The caller frees the result. */
char *feed_get_state_path(const Config *config, const char *file_name);

/* False only if the state file is known to be absent. If it is inaccessible, opening it reports the error. */
bool feed_has_state(const Config *config);

FeedContext *feed_context_open(const Config *config, GError **error);
void feed_context_close(FeedContext *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FeedContext, feed_context_close)

/* Calls `callback` with a context, and again with a new one if it fails because the state is lost. */
typedef bool (*FeedContextCallback)(void *context, FeedContext *feed, GError **error);
[[nodiscard]] bool feed_run_with_context(const Config *config, FeedContextCallback callback, void *context,
                                         bool retry_forever, CancelToken *cancel, GError **error);

/* Fails with ERROR_USAGE if there is no such dataset in the feed. */
const FeedDataset *feed_find_dataset(const FeedContext *feed, const char *name, GError **error);

/* Records why capture skips `dataset` while it continues with the others. Null ends that. */
void feed_set_capture_error(FeedContext *feed, const FeedDataset *dataset, const GError *capture_error);

/* Returns a copy of that error, or null. */
GError *feed_get_capture_error(FeedContext *feed, const FeedDataset *dataset);

/* Returns CaptureStatus.captured_until for `dataset`; 0 if nothing is captured yet. */
int64_t feed_get_captured_until(const FeedContext *feed, const FeedDataset *dataset);

/* Marks durably, in transactions of bounded size. Sets `*generation` to the generation of the last
 * transaction, unless `generation` is null. */
[[nodiscard]] bool feed_mark_keys(FeedContext *feed, const FeedDataset *dataset, Lane lane,
                                  const ByteSet *keys, int64_t *generation, GError **error);

/* Buffers keys, and marks them one full transaction at a time. */
typedef struct {
    FeedContext *feed;
    const FeedDataset *dataset;
    Lane lane;
    ByteSet keys;
    uint64_t count;     /* of flushed keys */
    int64_t generation; /* of the latest mark */
} PendingKeyWriter;

[[nodiscard]] bool pending_key_writer_add(PendingKeyWriter *writer, Bytes key, GError **error);
[[nodiscard]] bool pending_key_writer_add_differences(PendingKeyWriter *writer, DigestDiff *diff,
                                                      GError **error);
[[nodiscard]] bool pending_key_writer_flush(PendingKeyWriter *writer, GError **error);
void pending_key_writer_clear(PendingKeyWriter *writer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PendingKeyWriter, pending_key_writer_clear)

/* Erases the stored binlog positions, because the log omits changes. Sweeps replace the log, and capture
 * resumes only with a sweep. */
[[nodiscard]] bool feed_reset_positions(FeedContext *feed, const char *reason, GError **error);

/* Returns the interval of `dataset` minus the shortest interval of any dataset. */
int64_t feed_get_extra_interval(const FeedContext *feed, const FeedDataset *dataset);
