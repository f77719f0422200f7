/* The stages and table watches of a Trace.
 *
 * Each node has a stage with the same index, which contains the join column tuples of changed rows (key
 * tuples at the root). Resolving a stage converts its tuples into tuples of the parent stage. */
#pragma once

#include "base/vector.h"
#include "export/document/bind/query.h"
#include "export/feed/trace/dependencies.h"

constexpr size_t NO_STAGE = SIZE_MAX;

/* Selects the rows that `match` the stage's tuples, and adds their `columns` to stage `next_stage_index`. */
typedef struct {
    Match match;
    const GPtrArray *columns;
    size_t next_stage_index;
} TraceStage;

/* A foreign key of one integer column, whose values in `table` change only by row events of `table` and of
 * the referenced table. */
typedef struct {
    const Table *table;
    const GPtrArray *columns, *referenced_columns;
} CascadeReference;

/* On a matching change to a row of `table`, the old and new values of `columns` are added to stage
 * `stage_index`. With NO_STAGE the root keys cannot be determined, and `sweep_reason` describes the cause. A
 * watch with both finds cascaded rows by their new values, and needs a sweep if a new value is NULL. */
typedef struct {
    const Table *table;
    bool on_insert, on_delete;
    const GPtrArray *on_update_of; /* may be null */
    const GPtrArray *columns;
    size_t stage_index;
    const char *sweep_reason;   /* interned, because a batch keeps it when DDL replaces the trace */
    CascadeReference reference; /* if set, a deleted row needs no sweep unless it was referenced */
    bool has_denied_columns;    /* the account may read only some columns, so their total count is unknown */
} TableWatch;

typedef struct {
    Arena *arena;
    const BoundDefinition *definition;
    VECTOR(TraceStage) stages;
    VECTOR(TableWatch) watches;
    Dependencies *dependencies;     /* by node index */
    const char *untraceable_reason; /* why changes can occur without a row event; null if they cannot */
} Trace;

static inline const TableWatch *trace_get_watch(const Trace *trace, size_t watch_index) {
    return &trace->watches.items[watch_index];
}
