/* Finds where a child's rows are concentrated along its integer join column, from index statistics and
 * without a scan. The server's estimates can be wrong by a factor of two. */
#pragma once

#include "export/document/bind/query.h"

typedef struct {
    Int128 low, high;
    double expected_row_count; /* between `low` and `high` */
    double hot_row_count;      /* minimum row count of a key that must be detected */
} KeyInterval;

/* Appends a condition on `self` that selects the hot ranges. Leaves `condition` empty if the other rows are
 * not distributed as expected, or if estimating would cost about as much as a scan. */
[[nodiscard]] bool density_find_hot_ranges(const Node *child, Connection *connection, KeyInterval interval,
                                           Buffer *condition, GError **error);
