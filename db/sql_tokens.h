/* The identifiers and keywords in SQL from the configuration, for conservative analysis. */
#pragma once

#include "db/connection.h"

/* Reads the next identifier or keyword of `sql` into `token`. Returns the remaining text, or null at the end.
 */
const char *sql_read_token(const char *sql, Buffer *token);

bool sql_is_subquery_keyword(const char *token);

/* Returns the set of the server's stored function names, in lower case. The caller frees it. */
GHashTable *sql_load_function_names(Connection *connection, GError **error);

/* Whether the server may resolve `token` to one of `function_names`. */
bool sql_is_stored_function(GHashTable *function_names, const char *token);
