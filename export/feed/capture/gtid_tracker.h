/* Keeps a GTID set whose transactions all precede the capture's position, so that another server can resume
 * from that position. The set may lag slightly: a failover then repeats a few marks, which is harmless. The
 * set is queried from the server, not derived from events, so it has no gaps for any start position. */
#pragma once

#include "db/gtid.h"

/* A zero-initialized tracker has no set. */
typedef struct {
    char *gtid_set; /* null if there is none */
    bool is_unsaved;
    GtidCheckpoint checkpoint;
    bool is_checkpoint_ahead;
    int64_t next_read_time; /* monotonic */
} GtidTracker;

/* Starts from a copy of `gtid_set`, which may be null. */
void gtid_tracker_start(GtidTracker *tracker, const char *gtid_set);
void gtid_tracker_clear(GtidTracker *tracker);

/* Advances the set as far as `position` allows. Queries the server a few times a second while the log grows.
 */
[[nodiscard]] bool gtid_tracker_advance(GtidTracker *tracker, Connection *connection,
                                        const LogPosition *position, int64_t now, GError **error);
