/* Applies one binlog event to the datasets. */
#pragma once

#include "export/feed/capture/dataset_capture.h"
#include "export/feed/capture/row_changes.h"
#include "export/feed/capture/statement_filter.h"

/* The caller sets the first three members, and zero-initializes the others. */
typedef struct {
    FeedContext *feed;
    DatasetCapture *dataset_captures; /* by dataset index */
    LogReader *reader;
    StatementFilter statement_filter;
    RowSubscriberVector subscribers;
} BinlogDispatcher;

/* Adds the tuples of `event` to the open batch of each active dataset, or requests a sweep, or rebinds or
 * invalidates the dataset. Sets `*affects_dataset` if it did any of these, and increases `*tuple_size` by the
 * memory of the added tuples, in bytes. */
[[nodiscard]] bool binlog_dispatch_event(BinlogDispatcher *dispatcher, const Event *event,
                                         bool *affects_dataset, size_t *tuple_size, GError **error);

void binlog_dispatcher_clear(BinlogDispatcher *dispatcher);
