/* Classifies a join by its column types and indexes. */
#pragma once

#include "export/document/bind/bound_types.h"

/* Joins `columns` of `table` to `sources`, pairwise. Both arrays (Column) must outlive the result. */
Match match_new(const Table *table, GPtrArray *columns, GPtrArray *sources);

/* Whether both columns have the same equality and sort order. */
bool match_has_same_comparison(const Column *column, const Column *source);

/* In a non-Unicode character set, two keys can convert to the same bytes, and some collations do not sort
 * equal values adjacently. Under MariaDB's NO PAD, equality depends on which table's index is searched. */
bool match_has_unsafe_collation(const Match *match);
