/* Reads a dataset's feed from the configured transport. */
#pragma once

#include "export/transport/message/read_request.h"

/* Runs the callbacks of `request` on the calling thread, until the end of the feed (with `stop_at_end`) or
 * until `cancel` is requested (ERROR_CANCELLED). Retries during outages. Fails with ERROR_POSITION_LOST if
 * the start position is no longer retained. */
[[nodiscard]] bool feed_read(const FeedReadRequest *request, GError **error);
