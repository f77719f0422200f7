/* Converts row events into the changed tuples of a trace. */
#pragma once

#include "db/binlog/event.h"
#include "export/feed/trace/trace.h"

typedef struct {
    const TableWatch *watch;
    ChangedTuples *changes;
    const char **sweep_reason; /* set if the change cannot be traced */
} RowSubscriber;

typedef VECTOR(RowSubscriber) RowSubscriberVector;

/* Whether the table and kind of `event` match `watch`. */
bool row_changes_match_watch(const Event *event, const TableWatch *watch);

/* Decodes the rows of `event` once for all `subscribers`. Increases `*tuple_size` by the memory of the
 * added tuples, in bytes. */
[[nodiscard]] bool row_changes_collect(const Event *event, const RowSubscriber *subscribers,
                                       size_t subscriber_count, Connection *connection, size_t *tuple_size,
                                       GError **error);
