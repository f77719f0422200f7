/* Reads the server's binary log as a replica does. Not thread-safe. */
#pragma once

#include "base/clock.h"
#include "db/binlog/event.h"
#include "db/binlog/resume_point.h"

typedef struct BinlogStream BinlogStream;

/* For a stream that is closed immediately: the server detects the close only on its next write. */
constexpr int64_t PROBE_HEARTBEAT_INTERVAL = 100 * MILLISECOND;

/* An idle log yields an EVENT_NO_CHANGE every `heartbeat_interval` microseconds. */
BinlogStream *binlog_open(const SourceConfig *source, const ResumePoint *resume_point,
                          int64_t heartbeat_interval, CancelToken *cancel, GError **error);
void binlog_close(BinlogStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BinlogStream, binlog_close)

/* Waits for the next event, which is valid until the next call. Both this and binlog_open fail with
 * ERROR_POSITION_LOST if the log was purged or replaced, or is corrupt. */
[[nodiscard]] bool binlog_next_event(BinlogStream *stream, Event *event, GError **error);

/* The end position of the last event. All events of a compressed transaction share its end position. */
const LogPosition *binlog_get_position(const BinlogStream *stream);

/* The latest resume point before which every event has been returned. */
const ResumePoint *binlog_get_resume_point(const BinlogStream *stream);

/* Fails with ERROR_UNSUPPORTED and a hint if the server or account cannot stream all changes as rows. */
[[nodiscard]] bool binlog_check(Connection *connection, CancelToken *cancel, GError **error);
