#include "export/feed/capture/mode.h"

#include "db/binlog/stream.h"
#include "export/feed/capture/poll_capture.h"

CaptureMode capture_mode_choose(const Config *config, const GPtrArray *definitions, Connection *connection,
                                CancelToken *cancel, GError **binlog_error) {
    g_assert(binlog_error && !*binlog_error);
    CaptureMode configured_mode = config->feed.changes;
    if (configured_mode == CAPTURE_POLL || configured_mode == CAPTURE_SWEEP)
        return configured_mode;
    bool binlog_usable = binlog_check(connection, cancel, binlog_error);
    if (binlog_usable || configured_mode == CAPTURE_BINLOG)
        return CAPTURE_BINLOG;
    return poll_has_any_column(definitions) ? CAPTURE_POLL : CAPTURE_SWEEP;
}
