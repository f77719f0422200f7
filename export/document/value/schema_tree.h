/* The schema tree: the type of every value in a dataset's documents. Immutable once built. */
#pragma once

#include "base/arena.h"
#include "base/jansson_util.h"

/* Limits of a tree that a manifest stores, or that becomes a table. */
constexpr size_t MAX_SCHEMA_NODE_COUNT = 20'000;
constexpr unsigned MAX_DECIMAL_PRECISION = 38;

typedef enum {
    SCHEMA_BOOLEAN,
    SCHEMA_INTEGER,
    SCHEMA_DECIMAL, /* at most MAX_DECIMAL_PRECISION digits */
    SCHEMA_NUMBER,  /* any other exact number; a string in a table */
    SCHEMA_FLOAT,
    SCHEMA_DOUBLE,
    SCHEMA_STRING,
    SCHEMA_BYTES, /* base64 */
    SCHEMA_DATE,
    SCHEMA_TIME,
    SCHEMA_DATETIME,
    SCHEMA_TIMESTAMP,
    SCHEMA_JSON, /* any JSON value */
    SCHEMA_GEOMETRY,
    SCHEMA_STRUCT,
    SCHEMA_LIST,
    SCHEMA_MAP, /* with string keys */
    SCHEMA_KIND_COUNT
} SchemaKind;

typedef struct SchemaNode SchemaNode;

struct SchemaNode {
    const char *name; /* of a struct's field; else null */
    SchemaKind kind;
    unsigned key_ordinal; /* of a top-level field: its position in the key, from 1; else 0 */
    unsigned bit_width;   /* SCHEMA_INTEGER: 8, 16, 32 or 64 */
    bool is_unsigned, is_nullable;
    unsigned precision, scale; /* SCHEMA_DECIMAL */
    /* A struct's fields, at least one, in document order; or one node: a list's element or a map's value. */
    SchemaNode *children;
    size_t child_count;
};

/* The number of nodes in the tree. */
size_t schema_tree_count_nodes(const SchemaNode *node);

/* The `type` of `node` in a manifest, such as "uint32" or "list". */
const char *schema_tree_get_type_name(const SchemaNode *node);

/* Returns the form that a manifest stores. */
json_t *schema_tree_to_json(const SchemaNode *node);

/* The root of the result is a struct, allocated in `arena`. Fails with ERROR_CORRUPT, and with ERROR_TOO_NEW
 * for an unknown type. */
const SchemaNode *schema_tree_from_json(Arena *arena, const json_t *json, GError **error);
