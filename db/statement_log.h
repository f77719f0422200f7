/* Logs each SQL statement at debug level, with its duration. Credentials are sent only in the handshake,
 * which is not logged. Private to db/. */
#pragma once

#include "base/buffer.h"

/* Zero-initialized means that no statement is in progress. */
typedef struct {
    char *sql; /* truncated; null unless debug logging is enabled */
    unsigned long connection_id;
    int64_t start_time;
} StatementLog;

/* Call before sending `sql`. Does nothing unless debug logging is enabled. */
void statement_log_begin(StatementLog *log, unsigned long connection_id, Bytes sql);

/* Logs the statement in progress, if any. `error_number` is the server's or the client library's, or 0. */
void statement_log_end(StatementLog *log, unsigned error_number);
