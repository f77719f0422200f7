/* A connection that receives a binary log dump. Private to db/binlog/. */
#pragma once

#include "db/connection.h"

/* Opens a session that is ready to request a dump. `heartbeat_interval` is in microseconds; 0 disables
 * heartbeats. */
Connection *dump_connect(const SourceConfig *source, int64_t heartbeat_interval, CancelToken *cancel,
                         GError **error);

/* Waits for the next event, which is valid until the next call. `event->data` is null if the dump has ended.
 * Fails with ERROR_POSITION_LOST if the server cannot send the requested part of its log. */
[[nodiscard]] bool dump_read_event(Connection *connection, Bytes *event, GError **error);
