#pragma once

#include "db/schema.h"

/* The effect on a child row when its parent row is deleted or the parent's key is updated. */
typedef enum { REFERENTIAL_NO_ACTION, REFERENTIAL_CASCADE, REFERENTIAL_SET_NULL } ReferentialAction;

typedef struct {
    GPtrArray *columns; /* Column */
    const char *parent_database, *parent_table;
    GPtrArray *parent_columns; /* names */
    ReferentialAction on_delete, on_update;
} ForeignKey;

/* Returns the ForeignKeys in which `table` is the child, allocated in `arena`. */
GPtrArray *load_foreign_keys(Arena *arena, Connection *connection, const Table *table, GError **error);
