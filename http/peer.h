/* Identifies the local account at the other end of a TCP connection. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Sets `*uid` to the owner of the peer of the connected TCP socket `descriptor`. Fails if the peer is not an
 * open socket in this network namespace. */
[[nodiscard]] bool peer_get_uid(int descriptor, uid_t *uid, GError **error);
