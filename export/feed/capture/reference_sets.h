/* Proves that a delete cascaded to no row. The log does not show cascaded rows, so deleting a tag needs a
 * sweep unless no link referenced it. For each watch with a `reference`, this keeps a superset of the
 * referenced values: those in the table when it was read, and those in every row event since. Not
 * thread-safe. */
#pragma once

#include "db/position.h"
#include "export/feed/capture/row_changes.h"

typedef struct ReferenceSet ReferenceSet;
typedef ReferenceSet *ReferenceSetPointer;

/* A zero-initialized ReferenceSets has no set, and proves nothing. */
typedef struct {
    VECTOR(ReferenceSetPointer) sets;
    bool is_loaded;
    int64_t next_load_time; /* monotonic */
} ReferenceSets;

/* Reads the sets of `trace` unless they are loaded, at most once a minute. A set that is too large or too
 * slow to read is omitted. Fails only if `connection` is lost. */
[[nodiscard]] bool reference_sets_load_if_due(ReferenceSets *sets, const Trace *trace, Connection *connection,
                                              GError **error);

/* Updates the sets with the row event `event`. Appends subscribers, so
 * call reference_sets_finish_event after row_changes_collect. */
void reference_sets_subscribe(ReferenceSets *sets, const Event *event, RowSubscriberVector *subscribers);

/* Returns true if reference_sets_finish_event will decide on the deletes of `watch` in the event that ends at
 * `position`. */
bool reference_sets_claim_deletes(ReferenceSets *sets, const TableWatch *watch, const LogPosition *position);

/* Returns the sweep reason of a watch whose deleted rows may have been referenced, or null. */
const char *reference_sets_finish_event(ReferenceSets *sets);

/* Call when the trace is replaced, and when rows may have changed with no row event. */
void reference_sets_clear(ReferenceSets *sets);
