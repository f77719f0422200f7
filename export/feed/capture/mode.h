/* Chooses how the feed detects changes. */
#pragma once

#include "config/config.h"
#include "db/connection.h"

/* Returns the mode for `config->feed.changes`; `definitions` contains the BoundDefinition of each dataset.
 * Does not modify the state.
 *
 * Sets `*binlog_error` if the binary log was checked and cannot be used: ERROR_UNSUPPORTED if the server's
 * settings or grants exclude it, another code if the check itself failed. The result is then CAPTURE_BINLOG
 * if that mode is configured, and otherwise the fallback: CAPTURE_POLL or CAPTURE_SWEEP. */
CaptureMode capture_mode_choose(const Config *config, const GPtrArray *definitions, Connection *connection,
                                CancelToken *cancel, GError **binlog_error);
