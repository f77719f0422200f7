/* Privilege checks, and the GRANT statements to suggest. */
#pragma once

#include "db/connection.h"

/* Returns "GRANT privileges ON objects TO 'user'@'host'" for the current account. The caller frees it. */
char *grants_format_statement(Connection *connection, const char *privileges, const char *objects);

/* Fails with ERROR_DENIED if the account lacks LOCK TABLES on `database`, and with ERROR_QUERY if the server
 * rejects the statement. Acquires no lock. */
[[nodiscard]] bool grants_check_lock_tables(Connection *connection, const char *database, GError **error);

/* Fails with ERROR_UNSUPPORTED, the server's message and a hint if the server rejects GET_LOCK. */
[[nodiscard]] bool grants_check_named_locks(Connection *connection, GError **error);
