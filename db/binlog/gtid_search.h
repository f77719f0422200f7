/* Translates a GTID set from another server into a position in this server's binary log. */
#pragma once

#include "db/position.h"

/* Finds the position of the first transaction that is not in `gtid_set`, which `connection` must have
 * applied. MariaDB skips everything up to the set's GTID in each domain, so the GTIDs that it skipped are
 * appended to `skipped_gtid_set`. Fails with ERROR_POSITION_LOST if the log files that follow were purged, or
 * contain transactions without a GTID. */
[[nodiscard]] bool binlog_find_gtid_position(Connection *connection, const char *gtid_set,
                                             CancelToken *cancel, LogPosition *position,
                                             Buffer *skipped_gtid_set, GError **error);
