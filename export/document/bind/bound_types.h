/* The configuration's definitions, bound to the schema. Immutable, and shared between threads. */
#pragma once

#include "base/vector.h"
#include "export/document/value/key.h"
#include "export/document/value/value.h"

constexpr size_t NO_DICTIONARY = SIZE_MAX;

typedef struct Node Node;

/* Literal text, then one value: that of `child` if it is set, else that of select item `column`. `encode` is
 * null for a child and for AS_HMAC. */
typedef struct {
    Bytes prefix;
    Encoder encode;
    Conversion conversion;
    unsigned column;
    const Node *child;
} RenderStep;

/* Renders one row. */
typedef struct {
    RenderStep *steps;
    size_t step_count;
    Bytes suffix;
} RenderProgram;

/* A join: selects the rows of `table` whose `columns` equal given tuples of `sources`. */
typedef struct {
    const Table *table;
    GPtrArray *columns, *sources;
    bool by_integer; /* one integer column on each side, compared by the client; else by the server */
    bool is_unique;  /* at most one row matches each tuple */
    const Index *index;
} Match;

/* Stored fingerprints hash these values: never change or reuse one. */
typedef enum {
    SHAPE_ROOT = 0,
    SHAPE_ONE = 1,
    SHAPE_ARRAY = 2,
    SHAPE_KEYED = 3,
    SHAPE_GROUPED = 4,
    SHAPE_AGGREGATE = 5,
} Shape;

/* An entry of a node's select list. */
typedef struct {
    const char *sql;
    const Column *column; /* null for an expression */
    ValueType type;
    bool rendered;          /* false if it is only a join or sort column */
    const char *expression; /* as configured; null unless user-supplied */
    ValueFormat format;     /* of the expression's result */
} SelectItem;

typedef struct {
    unsigned column;
    bool descending;
} SortTerm;

typedef struct {
    const Column *column;
    bool descending;
} OrderTerm;

typedef VECTOR(OrderTerm) OrderTerms;

struct Node {
    const NodeConfig *config;
    const Table *table;
    const Node *parent;
    GPtrArray *children;
    size_t index; /* in the definition's `nodes` */
    Shape shape;
    bool required;
    bool has_required_child;
    bool watched;
    uint32_t limit;    /* maximum rows per parent; 0 is unlimited */
    Bytes empty_value; /* the node's JSON when no row matches */
    const char *where; /* parenthesized; null if not configured */

    /* A lookup is a `one` on the dictionary's root node, queried only when the cached result is not final.
     * `dictionary_index` is an index in the catalog's `dictionaries`, or NO_DICTIONARY. */
    size_t dictionary_index;
    bool cached_hit_is_final, cached_miss_is_final;

    Match match;            /* on the parent's columns; a root matches on its key */
    bool joins_on_root_key; /* the match covers the full root key, with the same sort order */
    TupleColumns link;      /* the match's sources in the parent's select list; for a root, its key */

    GArray *select_items;
    const char *select_list;
    /* For connection_query_columns. Null if a select item is an expression, whose value may exceed its
     * declared type. */
    const bool *raw_float_columns;
    unsigned match_column;         /* the result column that identifies the matched tuple */
    bool is_ordered;               /* false if the row order is irrelevant */
    OrderTerms order_terms;        /* including tie-breakers */
    const char *server_order;      /* null if the client sorts, or the order is irrelevant */
    VECTOR(SortTerm) client_order; /* empty unless the client sorts */
    RenderProgram value, name;

    GPtrArray *used_columns; /* the columns that fields, joins and ordering read */
    GPtrArray *expressions;  /* the user-supplied SQL of this node */
};

/* A dataset's or a dictionary's tree of nodes. */
typedef struct {
    const char *name;
    const DatasetConfig *dataset; /* null for a dictionary */
    const Node *root;
    GPtrArray *nodes; /* parents first */
    Key key;
    bool key_is_unique;     /* by a unique index without nulls */
    const Index *key_index; /* returns rows in key order; may be null */
    size_t max_size;
    const char *hmac_key; /* null unless a field has `as: hmac` */
    uint64_t fingerprint; /* changes when the same rows would render differently */
    uint64_t layout;      /* changes when its tables' binlog rows would be decoded differently */
} BoundDefinition;

typedef struct {
    Arena *arena;
    const Config *config;
    SourceConfig source;     /* pinned to the server whose schema it was bound to */
    GPtrArray *datasets;     /* BoundDefinition, in the requested order */
    GPtrArray *dictionaries; /* BoundDefinition per configured dictionary; null if no dataset uses it */
    GPtrArray *tables;
    GPtrArray *expressions; /* the configured SQL of every node */
} Catalog;

static inline const SelectItem *node_get_select_item(const Node *node, size_t index) {
    return &g_array_index(node->select_items, SelectItem, index);
}

/* Whether `node` joins by integer on the first column of the root key. */
static inline bool node_joins_on_leading_root_key(const Node *node) {
    return node->parent && !node->parent->parent && node->match.by_integer &&
           columns_get(node->match.sources, 0) == columns_get(node->parent->match.columns, 0);
}
