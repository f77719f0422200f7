/* Detects RESET MASTER, which a stream cannot: the server keeps sending heartbeats for the deleted file,
 * and the new file has the same name and may soon reach the same size. */
#pragma once

#include "db/binlog/stream.h"

typedef struct {
    uint64_t reset_count;
    bool is_reset_recent;
    int64_t next_check_time;
} ResetDetector;

/* Call before binlog_open. */
[[nodiscard]] bool reset_detector_start(ResetDetector *detector, Connection *connection, GError **error);

/* Fails with ERROR_POSITION_LOST after a reset. Queries the server at most once a second; `now` is
 * monotonic time. */
[[nodiscard]] bool reset_detector_check(ResetDetector *detector, Connection *connection,
                                        const BinlogStream *stream, int64_t now, CancelToken *cancel,
                                        GError **error);
