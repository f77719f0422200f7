/* Builds and delivers the documents of a set of pending keys. */
#pragma once

#include "base/vector.h"
#include "export/document/build/builder.h"
#include "export/feed/context/context.h"
#include "export/feed/publish/source_monitor.h"
#include "export/feed/state/batches.h"
#include "export/transport/transport.h"

typedef struct {
    const FeedDataset *dataset; /* null while there is no batch */
    Lane lane;
    int64_t restart_count;
    ByteSet keys;
    VECTOR(int64_t) generations; /* by key index */
    VECTOR(KeyResult) results;   /* by key index */
    Arena *arena;                /* owns the strings of `results` */
    uint64_t document_size;      /* the total, in bytes */
    /* Set by batch_send. */
    Delivery *delivery;
    char *read_gtid_set;
    int64_t version, start_time;
} Batch;

void batch_add(Batch *batch, Bytes key, int64_t generation, bool was_large);
void batch_clear(Batch *batch);

typedef struct {
    FeedContext *feed;
    SourceMonitor *monitor;
    Transport *transport;
    Connection *connection;
    Builder *builder;
    CancelToken *cancel;
} PublishContext;

/* Builds the documents of `batch` from the current rows, and passes them to the transport. Must be followed
 * by batch_complete if it succeeds, and by batch_abort if it fails. Any thread may call those. */
[[nodiscard]] bool batch_send(Batch *batch, const PublishContext *context, GError **error);

/* Waits for the delivery, and only then stores the digests and clears the keys. After a failure all keys
 * remain pending. */
[[nodiscard]] bool batch_complete(Batch *batch, FeedContext *feed, GError **error);

/* Waits for the messages that were sent, which must arrive before their keys are selected again. */
void batch_abort(Batch *batch);
