/* Translates the stored binlog positions to the pinned server. */
#pragma once

#include "export/feed/context/context.h"

/* Call before anything is read from the pinned server for publishing. A position from another server is
 * translated by its GTID set, if this server has those transactions and all that published documents can
 * reflect. Otherwise it is invalidated, which causes one sweep. */
[[nodiscard]] bool failover_adopt_server(FeedContext *feed, CancelToken *cancel, GError **error);
