/* Transactions of change capture: the position up to which each dataset's changes are marked. */
#pragma once

#include "export/feed/state/state.h"

typedef enum { POSITION_BINLOG, POSITION_POLL } PositionKind;

typedef struct {
    Scope scope;
    Bytes position;            /* null data keeps the stored position; an empty value erases it */
    const char *sweep_reason;  /* if not null, a sweep is requested */
    const char *read_gtid_set; /* if not null, the transactions that the marked keys can depend on */
} PositionUpdate;

/* Appends the stored position to `position`; nothing if there is none. */
[[nodiscard]] bool state_read_position(State *state, PositionKind kind, Scope scope, Buffer *position,
                                       GError **error);

/* Stores the positions atomically with their sweep requests, so that a crash cannot lose a request. */
[[nodiscard]] bool state_save_positions(State *state, PositionKind kind, const PositionUpdate *updates,
                                        size_t update_count, GError **error);

/* Appends the stored binlog position, and the GTID set of the transactions that the digests can reflect. */
[[nodiscard]] bool state_read_binlog_progress(State *state, Scope scope, Buffer *position,
                                              Buffer *read_gtid_set, GError **error);

/* Replaces the binlog position and the GTID set atomically. A null `position` keeps the stored one. */
[[nodiscard]] bool state_save_binlog_progress(State *state, Scope scope, const char *position,
                                              const char *read_gtid_set, GError **error);

/* Adds `gtid_set` to the set that state_read_binlog_progress returns. */
[[nodiscard]] bool state_add_read_gtids(State *state, Scope scope, const char *gtid_set, GError **error);
