/* Selects a server when `source.host` resolves to several. connection_open is implemented here too. */
#pragma once

#include "db/connection.h"

/* Finds the server that `source` currently resolves to, and prefers a writable one where an address
 * alternates between servers. `previous` is the last result, or null. With `allows_single_sample`, sampling
 * stops if the first connection reaches `previous` in the same role.
 *
 * Fails with ERROR_FAILED if there are several writable servers, if a server cannot be identified, or if
 * the server receives no changes because it is read-only and does not replicate. */
[[nodiscard]] bool server_select(const SourceConfig *source, const Server *previous,
                                 bool allows_single_sample, CancelToken *cancel, Server *server,
                                 GError **error);

/* Fails with ERROR_FAILED if the server is read-only and does not replicate. `was_writable` is true if this
 * process previously selected the server as the primary. */
[[nodiscard]] bool server_check_receives_changes(Connection *connection, bool was_writable, GError **error);
