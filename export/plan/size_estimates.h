/* Estimates the JSON size of each node of a definition, from table statistics and a few rows. */
#pragma once

#include "export/document/bind/query.h"

/* A table with at most this many rows is cheap to scan, and its statistics are often stale. */
constexpr unsigned SMALL_TABLE_ROWS = 50'000;

typedef struct {
    const char *long_columns;       /* SQL for the size of the long columns, or null */
    double fixed_bytes;             /* the other columns and unsampled children */
    double long_bytes, selectivity; /* mean size of the long columns; fraction matching `where` */
    bool is_sampled;                /* the size of the subtree can vary widely between parents */
} NodeEstimate;

typedef struct {
    const BoundDefinition *definition;
    Arena *arena;
    NodeEstimate *nodes;
    bool roots_may_be_large; /* due to the root's own columns */
} SizeEstimates;

SizeEstimates *size_estimates_new(const BoundDefinition *definition, Connection *connection, GError **error);
void size_estimates_free(SizeEstimates *estimates);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SizeEstimates, size_estimates_free)

static inline const Node *size_estimates_get_node(const SizeEstimates *estimates, size_t node_index) {
    return estimates->definition->nodes->pdata[node_index];
}

/* The size in bytes of one row, including its descendants. */
double estimate_row_size(const SizeEstimates *estimates, const Node *node);
double estimate_rows_per_parent(const Node *node);

double estimate_document_size(const SizeEstimates *estimates);
double estimate_root_count(const SizeEstimates *estimates);

/* A lower bound on the estimated size of a root, in bytes. */
double estimate_min_root_size(const SizeEstimates *estimates);
