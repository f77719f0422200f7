/* A database's tables, the references between them, and the inferred role of each. */
#pragma once

#include "export/setup/check/table_secrets.h"

typedef enum {
    ROLE_ENTITY,     /* becomes a dataset */
    ROLE_DEPENDENT,  /* has no key, or its key starts with a reference: nested in its parent */
    ROLE_JUNCTION,   /* relates two tables, and has no other content */
    ROLE_DICTIONARY, /* small and referenced, with a few short columns */
} TableRole;

typedef struct {
    const Table *table;
    TableRole role;
    GPtrArray *outgoing, *incoming; /* TableReference */
    TableSecrets secrets;
    GPtrArray *content_columns; /* Column: not its key, a reference, a timestamp or a secret */
} GraphTable;

typedef struct {
    GraphTable *child, *parent;
    const GPtrArray *columns, *parent_columns;
} TableReference;

typedef struct {
    Arena *arena;
    GPtrArray *tables;            /* GraphTable, by name */
    GPtrArray *unreadable_tables; /* names */
} SchemaGraph;

/* References are the declared foreign keys, and `TABLE_id` columns that have none. A sensitive table
 * is never the parent of a reference. */
SchemaGraph *schema_graph_load(Connection *connection, const char *database, GError **error);
void schema_graph_free(SchemaGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SchemaGraph, schema_graph_free)

GraphTable *schema_graph_find_table(const SchemaGraph *graph, const char *name);

/* Returns `column_name` without its `_id` or `Id` suffix, or null if it has none. The caller frees it. */
char *strip_id_suffix(const char *column_name);
