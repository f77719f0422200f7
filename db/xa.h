/* XA transaction identifiers. */
#pragma once

#include "db/connection.h"

/* Appends an XID as the server writes it in a logged XA COMMIT. */
void xa_append_xid(Buffer *text, Bytes global_id, Bytes branch, uint64_t format_id);

/* MariaDB only. Removes from the set `xids` each XID that is no longer prepared. */
[[nodiscard]] bool xa_remove_finished(Connection *connection, GHashTable *xids, GError **error);
