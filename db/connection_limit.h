/* Shares a limited number of connections among this process's threads: once the server refuses one, threads
 * close their idle connections, and those that need one wait for that. Thread-safe. */
#pragma once

#include "db/connection.h"

/* Whether the server has refused a connection in the last 30 s, because of its limit or the account's. */
bool connection_limit_is_reached();

/* Calls `connect` again, for up to 10 s, while it fails because of a connection limit. */
typedef bool (*ConnectCallback)(void *context, GError **error);
[[nodiscard]] bool connection_limit_retry(ConnectCallback connect, void *context, CancelToken *cancel,
                                          GError **error);

/* connection_open through connection_limit_retry. */
Connection *connection_limit_open(const SourceConfig *source, CancelToken *cancel, GError **error);

/* Fails with ERROR_USAGE if the account may not open `required_count` connections. `activity` is a noun
 * phrase for the message. */
[[nodiscard]] bool connection_limit_check(Connection *connection, unsigned required_count,
                                          const char *activity, GError **error);
