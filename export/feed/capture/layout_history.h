/* A binding describes the tables as they are now, and capture may lag behind. This records from which log
 * position each watched table has had its bound layout; its earlier rows cannot be decoded, unless
 * columns were only appended. */
#pragma once

#include "db/binlog/lookahead.h"
#include "export/feed/trace/model.h"

typedef struct {
    const Table *table;
    LogPosition position;
    LogPosition prefix_valid_from; /* later changes only appended columns */
} LayoutChange;

/* A zero-initialized LayoutHistory has no change. */
typedef struct {
    VECTOR(LayoutChange) changes; /* the last one of each table */
    LogPosition valid_from;       /* every table has its bound layout from this position */
} LayoutHistory;

/* Replaces `history` with the changes in `lookahead`, which must have been updated after `trace` was bound.
 * `valid_from` is at least the start of `lookahead`. */
void layout_history_build(LayoutHistory *history, const Trace *trace, const DdlLookahead *lookahead);

typedef enum {
    LAYOUT_BOUND,
    LAYOUT_PREFIX, /* lacks only appended columns, which the watch does not read */
    LAYOUT_UNKNOWN,
} LayoutMatch;

/* Classifies the layout of a row event of the table of `watch`, which has `map` and ends at `position`. */
LayoutMatch layout_history_classify_event(const LayoutHistory *history, const TableWatch *watch,
                                          const TableMap *map, const LogPosition *position);

void layout_history_clear(LayoutHistory *history);
