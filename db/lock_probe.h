/* Detects that new reads of a table would wait for a metadata lock, which another session holds or waits
 * for: DDL, or LOCK TABLES ... WRITE. Needs only the SELECT privilege. */
#pragma once

#include "base/vector.h"
#include "db/schema.h"

/* A table, and the configured SQL that is evaluated on its rows as `self`. The SQL can lock more tables,
 * through subqueries and stored functions. `expressions` may be null. */
typedef struct {
    const Table *table;
    const GPtrArray *expressions;
} TableUse;

typedef VECTOR(TableUse) TableUses;

/* Returns a query that reads no row, and acquires the metadata locks that reading `uses` would. The caller
 * frees it. */
char *lock_probe_format_query(const TableUses *uses);

/* Sets `*blocked_table` to the table of a use that stays blocked for about 0.1 s on MariaDB and 0.3 s on
 * MySQL, or to null, which takes one query. Skips `ignored_table`, which may be null. `connection` must not
 * be in a transaction. Fails only if the connection does: a missing table or column is not blocked. */
[[nodiscard]] bool lock_probe_find_blocked_table(Connection *connection, const TableUses *uses,
                                                 const Table *ignored_table, const Table **blocked_table,
                                                 GError **error);

/* A single attempt, for callers that must not wait. On MySQL it takes up to twice `timeout` microseconds, and
 * a slow response also counts as blocked. If `*may_be_blocked` is set for several tables, sample each. Only
 * `database`, `quoted_name` and `transactional` of a table are read. Fails only if the connection does. */
[[nodiscard]] bool lock_probe_sample_tables(Connection *connection, const Table *const *tables,
                                            size_t table_count, int64_t timeout, bool *may_be_blocked,
                                            GError **error);
