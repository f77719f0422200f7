/* Generates the SQL that reads only the first `limit` rows of each parent, with index seeks. */
#pragma once

#include "export/document/bind/query.h"

typedef struct {
    const Index *index;        /* null if no index returns one parent's rows in the node's order */
    size_t covered_term_end;   /* `index` sorts by the node's `order_terms` before this position */
    unsigned tie_branch_count; /* subqueries per parent for the other terms; 0 if there are none */
    uint64_t row_count;        /* to read per parent; at least the node's `limit` */
} LimitPlan;

LimitPlan limit_query_plan(const Node *node);

/* Appends " FROM ... ORDER BY ...". For each tuple of `span`, the result has the first `plan.row_count` rows
 * that satisfy `where`, in order, possibly followed by some later ones. It provides QUERY_ORDINAL. */
void limit_query_append(Buffer *sql, const Node *node, LimitPlan plan, TupleSpan span);
