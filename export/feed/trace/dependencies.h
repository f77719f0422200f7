/* The columns that a node's value depends on, derived conservatively from the tokens of its SQL
 * expressions. */
#pragma once

#include "export/document/bind/definition.h"

typedef struct {
    GPtrArray *columns; /* of the node's table */
    /* Why the value can change without a row event on the table; null if it cannot. */
    const char *untraceable_reason;
} Dependencies;

/* `function_names` is the result of sql_load_function_names; it may be null if `node` has no expressions. */
Dependencies dependencies_analyze(Arena *arena, const Node *node, GHashTable *function_names);
