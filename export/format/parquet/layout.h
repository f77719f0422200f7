/* A schema tree as Parquet sees it: physical types, levels, and a column for each leaf. */
#pragma once

#include "export/document/value/schema_tree.h"

/* The values are those of parquet.thrift. */
typedef enum {
    PARQUET_BOOLEAN = 0,
    PARQUET_INT32 = 1,
    PARQUET_INT64 = 2,
    PARQUET_FLOAT = 4,
    PARQUET_DOUBLE = 5,
    PARQUET_BYTE_ARRAY = 6,
    PARQUET_FIXED_LEN_BYTE_ARRAY = 7,
} ParquetType;

typedef struct ParquetField ParquetField;

struct ParquetField {
    SchemaNode type; /* a copy, which saves the shredder an indirection; its `name` is never null */
    const ParquetField *parent;
    Bytes prefix;             /* of a struct's field: the JSON text from the previous value to this one */
    uint8_t definition_level; /* of a value that is not null */
    uint8_t repetition_level; /* of the innermost list or map that contains the field */
    size_t first_column_index, column_count; /* the leaves of this subtree */

    /* A struct's fields, a list's element, or a map's key and value. */
    ParquetField *children;
    size_t child_count;

    ParquetType physical_type; /* of a leaf */
    unsigned value_size;       /* of a leaf, in bytes; 0 for PARQUET_BYTE_ARRAY */
};

/* Returns the root, allocated in `arena`. Fails with ERROR_TOO_LARGE if a level exceeds 255. */
const ParquetField *parquet_layout_create(Arena *arena, const SchemaNode *schema, GError **error);

/* The name of the repeated group between a list or map and its children; null for any other field. */
const char *parquet_field_get_group_name(const ParquetField *field);

/* The names from the root's child to `field`, with those of repeated groups. The caller unrefs the array. */
GPtrArray *parquet_field_get_path(const ParquetField *field);
