/* The GTID sets of a server. Each function returns a set that the caller frees, in the notation of
 * db/gtid_set.h, or null on failure. */
#pragma once

#include "db/position.h"

/* A lower bound of a position: every transaction in `gtid_set` precedes `log_end` in the binary log. */
typedef struct {
    char *gtid_set; /* null if the server assigns no GTIDs, or the account may not query its log */
    LogPosition log_end;
} GtidCheckpoint;

/* Replaces the content of `checkpoint`, which may be zero-initialized. */
[[nodiscard]] bool gtid_checkpoint_read(GtidCheckpoint *checkpoint, Connection *connection, GError **error);
void gtid_checkpoint_clear(GtidCheckpoint *checkpoint);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GtidCheckpoint, gtid_checkpoint_clear)

/* An upper bound: includes every logged transaction that was visible to any read before this call. */
char *gtid_read_upper_bound(Connection *connection, GError **error);

/* The transactions that the server has applied. */
char *gtid_read_executed(Connection *connection, GError **error);
