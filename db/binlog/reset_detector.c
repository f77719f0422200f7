#include "db/binlog/reset_detector.h"

#include "base/clock.h"
#include "db/result.h"

constexpr int64_t CHECK_INTERVAL = SECOND;

static bool count_resets(Connection *connection, uint64_t *reset_count, GError **error) {
    g_autoptr(Result) status = result_query(connection, "SHOW GLOBAL STATUS LIKE 'Com_reset'", error);
    *reset_count = status ? result_get_unsigned(status, 0, 1) : 0;
    return status != nullptr;
}

bool reset_detector_start(ResetDetector *detector, Connection *connection, GError **error) {
    detector->next_check_time = clock_get_monotonic() + CHECK_INTERVAL;
    return count_resets(connection, &detector->reset_count, error);
}

/* Com_reset also counts RESET REPLICA, which is part of every switchover. The log is intact if a new dump
 * still finds the anchor. */
static bool verify_anchor(Connection *connection, const ResumePoint *resume_point, CancelToken *cancel,
                          GError **error) {
    if (!resume_point->anchor_offset)
        return fail_with_code(error, ERROR_POSITION_LOST, "the binary log may have been reset");
    g_autoptr(BinlogStream) stream = binlog_open(&connection_get_server(connection)->source, resume_point,
                                                 PROBE_HEARTBEAT_INTERVAL, cancel, error);
    return stream != nullptr;
}

bool reset_detector_check(ResetDetector *detector, Connection *connection, const BinlogStream *stream,
                          int64_t now, CancelToken *cancel, GError **error) {
    if (now < detector->next_check_time)
        return true;
    detector->next_check_time = now + CHECK_INTERVAL;
    uint64_t reset_count;
    LogPosition log_end;
    if (!count_resets(connection, &reset_count, error) || !position_get_log_end(connection, &log_end, error))
        return false;
    if (position_compare(&log_end, binlog_get_position(stream)) < 0)
        return fail_with_code(error, ERROR_POSITION_LOST, "the binary log was reset");
    /* Com_reset is incremented when a statement starts, so the anchor is verified once more at the next
     * check. */
    bool must_verify = detector->is_reset_recent || reset_count != detector->reset_count;
    detector->is_reset_recent = reset_count != detector->reset_count;
    detector->reset_count = reset_count;
    return !must_verify || verify_anchor(connection, binlog_get_resume_point(stream), cancel, error);
}
