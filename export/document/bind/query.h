/* Generates the SQL that selects rows by tuples or by key range. The table alias is `self`. */
#pragma once

#include "base/byte_set.h"
#include "export/document/bind/definition.h"

/* By default `low` is inclusive and `high` exclusive. A bound with null data is unbounded. */
typedef struct {
    Bytes low, high;
    bool excludes_low;
    bool includes_high;
} KeyRange;

/* `count` entries of a set, from `first`. */
typedef struct {
    const ByteSet *set;
    uint32_t first_index, count;
} TupleSpan;

/* Returns the longest span from `first_index` that fits in one statement. */
TupleSpan query_next_span(const ByteSet *set, uint32_t first_index);

/* Unless the match is by integer, this column is the 1-based index of the tuple in the span. */
#define QUERY_ORDINAL "_rowfold_keys._rowfold_n"

/* Forces `index` unless it is null: the optimizer might otherwise scan the table for every window. */
void query_append_table(Buffer *sql, const Table *table, const Index *index);

/* " FROM ... WHERE ...", to which more conditions can be added. */
void query_append_match(Buffer *sql, const Match *match, TupleSpan span);

/* Like query_append_match, for every row in `range`. */
void query_append_range_match(Buffer *sql, const Match *match, KeyRange range);

/* Like query_append_range_match for a match on the root key, with each row joined to its root.
 * query_append_root_keys selects that root's key. */
void query_append_range_match_with_roots(Buffer *sql, const Match *match, const BoundDefinition *definition,
                                         KeyRange range);
void query_append_root_keys(Buffer *sql, const BoundDefinition *definition);

/* " FROM ... WHERE ..." for the roots in `range` that satisfy `where`. */
void query_append_roots(Buffer *sql, const BoundDefinition *definition, KeyRange range);

/* Like query_append_roots, ignoring `where`. */
void query_append_keys(Buffer *sql, const BoundDefinition *definition, KeyRange range);

/* " AND ..." for each bound of `range` that is set. */
void query_append_range(Buffer *sql, const GPtrArray *columns, KeyRange range);

/* " AND ..." for each of `columns`, which must compare like the columns that `tuple` was read from. */
void query_append_equality(Buffer *sql, const GPtrArray *columns, Bytes tuple);

/* " AND ..." if the node has a `where`. */
void query_append_condition(Buffer *sql, const Node *node);

/* "self.a, self.b": the plain columns, or their normalized select expressions for tuples, which
 * add KEY_LEGACY_MARKER to a value that does not round-trip through Unicode. */
void query_append_columns(Buffer *sql, const GPtrArray *columns);
void query_append_tuple_columns(Buffer *sql, const GPtrArray *columns);
const char *query_format_tuple_column(Arena *arena, const Column *column);

/* Adds each key text of `keys` that identifies a root row to `existing_keys`. Scans every key of the dataset,
 * so it is only for keys that cannot be looked up. */
[[nodiscard]] bool query_find_existing_keys(Connection *connection, const BoundDefinition *definition,
                                            const ByteSet *keys, ByteSet *existing_keys, GError **error);

/* Adds each row of `sql` that has no NULL to `tuples`. `*row_count` includes the rows with a NULL. */
[[nodiscard]] bool query_collect_tuples(Connection *connection, Bytes sql, ByteSet *tuples,
                                        uint64_t *row_count, GError **error);
