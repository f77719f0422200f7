/* The sessions of the connection's own account, which it may list and kill without any privilege. */
#pragma once

#include "base/vector.h"
#include "db/connection.h"

typedef VECTOR(uint64_t) SessionIds;

/* The ID in information_schema.PROCESSLIST. */
uint64_t connection_get_session_id(const Connection *connection);

bool session_ids_contain(const SessionIds *ids, uint64_t id);

/* Appends to `waiting_ids` those of `ids` that are waiting for a metadata lock. */
[[nodiscard]] bool sessions_find_waiting(Connection *connection, const SessionIds *ids,
                                         SessionIds *waiting_ids, GError **error);

/* Counts those of `ids` that are running a statement, and the account's binary log readers. */
[[nodiscard]] bool sessions_count_running(Connection *connection, const SessionIds *ids,
                                          uint64_t *running_count, GError **error);

/* Kills those of `ids` that still exist. A closed socket does not end a query that sends no rows. Kills
 * nothing through a proxy that assigns its own session IDs. */
[[nodiscard]] bool sessions_kill(Connection *connection, const SessionIds *ids, GError **error);
