/* Marks the root keys affected by the row events of the binary log. */
#pragma once

#include "db/connection.h"
#include "export/feed/context/context.h"

constexpr int64_t BINLOG_INTERVAL = 100 * MILLISECOND; /* default batch interval */

/* Runs until canceled, and retries after any error. With `once`, returns when every transaction committed
 * before the call is marked, and retries only retryable errors. */
[[nodiscard]] bool binlog_capture_run(FeedContext *feed, bool once, CancelToken *cancel, GError **error);

/* Erases the stored positions if the server's binary log omits changes, and then sets `*coverage_error`,
 * which may be null, to the reason. Fails only if the check or the state transaction fails. */
[[nodiscard]] bool binlog_capture_reset_if_incomplete(FeedContext *feed, Connection *connection,
                                                      GError **coverage_error, GError **error);
