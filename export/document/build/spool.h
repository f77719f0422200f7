/* A child table's rows in anonymous temporary files, binned by their integer join value.
 *
 * Fetching a row through a secondary index costs the server about five times as much as scanning it. A full
 * export therefore scans such a table once into a spool, and its windows read from the spool. */
#pragma once

#include "export/document/value/tuple.h"

typedef struct Spool Spool;

/* `bounds` are the ascending lower bounds of the bins after the first. Fails if the file system of
 * `directory` does not support O_TMPFILE. */
Spool *spool_new(const char *directory, size_t column_count, const Int128 *bounds, size_t bound_count,
                 GError **error);
void spool_free(Spool *spool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spool, spool_free)

/* Thread-safe. Skips a row whose `join_column` is NULL, because it has no parent. */
[[nodiscard]] bool spool_add(Spool *spool, const Row *row, unsigned join_column, GError **error);

/* Flushes the bins. Afterwards no row may be added, and any number of threads may read. */
[[nodiscard]] bool spool_seal(Spool *spool, GError **error);

typedef void (*RowVisitor)(void *context, const Row *row);

/* Visits the rows with a join value from `low` to `high` inclusive, in unspecified order. If only one
 * side of the join is signed, it may visit other rows too. */
[[nodiscard]] bool spool_read(const Spool *spool, Int128 low, Int128 high, Buffer *scratch, RowVisitor visit,
                              void *context, GError **error);
