/* Creates identical read views on several connections, under a brief table lock or, with
 * `source.trust_binlog`, by comparing log positions. Private to db/. */
#pragma once

#include "db/connection.h"

#define BEGIN_SNAPSHOT "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"

/* Starts a transaction on `connections`, and removes those whose read view may differ. At least one
 * remains. `tables` and `expressions` are as for lock_targets_list. */
[[nodiscard]] bool snapshot_synchronize(const SourceConfig *source, GPtrArray *connections,
                                        const GPtrArray *tables, const GPtrArray *expressions,
                                        CancelToken *cancel, GError **error);
