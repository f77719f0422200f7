/* Finds the DDL between a stream's position and the end of the log. Metadata that is read from the server now
 * applies to an earlier event only if no DDL has changed it since. Not thread-safe. */
#pragma once

#include "db/binlog/stream.h"

typedef struct {
    LogPosition position; /* of the event's end */
    Event event;          /* owns its statement and default database */
} UpcomingDdl;

/* A zero-initialized DdlLookahead is empty. */
typedef struct {
    GQueue statements;      /* UpcomingDdl, in log order */
    size_t size;            /* the memory of `statements`, in bytes */
    ResumePoint start, end; /* of the part of the log that was read */
} DdlLookahead;

/* Makes `statements` the DDL from `start` to at least the current end of the log. Uses one more connection if
 * part of that range is unread. Fails with ERROR_TOO_LARGE above 16 MiB of DDL. */
[[nodiscard]] bool lookahead_update(DdlLookahead *lookahead, Connection *connection, const ResumePoint *start,
                                    CancelToken *cancel, GError **error);
void lookahead_clear(DdlLookahead *lookahead);
