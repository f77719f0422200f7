/* The tables that must be locked so that no row that a query reads can change. */
#pragma once

#include "base/arena.h"
#include "db/connection.h"

typedef struct {
    const char *database, *quoted_name;
    bool is_view;
} LockTarget;

/* Returns a LockTarget for each of `tables` (Table), and for each table that a subquery in `expressions` may
 * read; duplicates are possible. The server extends a view's lock to the view's tables. Fails with
 * ERROR_UNSUPPORTED and a hint if a stored function may be called, whose tables are unknown. */
GPtrArray *lock_targets_list(Arena *arena, Connection *connection, const GPtrArray *tables,
                             const GPtrArray *expressions, GError **error);
