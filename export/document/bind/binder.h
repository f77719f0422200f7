/* The binder's state and internal functions. Private to this directory. */
#pragma once

#include "export/document/bind/bound_types.h"

typedef struct {
    Catalog *catalog;
    Arena *arena;
    Connection *connection;
    GHashTable *tables; /* Table by configured name */
    BoundDefinition *definition;
    size_t field_count; /* the number of fields compiled in `definition` */
    GPtrArray *errors;  /* if not null, collects field errors so that binding continues */
} Binder;

/* binder.c: `dataset` is null for a dictionary. The result is allocated in `binder->arena`. */
const BoundDefinition *binder_bind_definition(Binder *binder, const char *name, const NodeConfig *config,
                                              const DatasetConfig *dataset, GError **error);

/* binder.c: binds a `one`, `many` or `lookup` field as a child of `parent`. */
const Node *binder_add_child(Binder *binder, Node *parent, const FieldConfig *field, GError **error);

/* binder.c: moves `*cause` to the binder's `errors` and returns true if binding can continue; otherwise
 * moves it to `error`. */
[[nodiscard]] bool binder_collect_error(Binder *binder, GError **cause, GError **error);

/* fields.c */
const Column *binder_find_column(const Node *node, LocatedString name, GError **error);
/* Returns the index of `column` in the node's select list, and adds it if absent. */
unsigned binder_select_column(Binder *binder, Node *node, const Column *column);
/* Like binder_select_column, for a key or join value, which may have KEY_LEGACY_MARKER. */
unsigned binder_select_tuple_column(Binder *binder, Node *node, const Column *column);
[[nodiscard]] bool binder_check_condition(Binder *binder, Node *node, GError **error);
[[nodiscard]] bool binder_check_join(Binder *binder, const Node *node, const char *location, GError **error);
[[nodiscard]] bool binder_compile(Binder *binder, Node *node, const FieldConfig *field,
                                  RenderProgram *program, GError **error);
[[nodiscard]] bool binder_compile_aggregate(Binder *binder, Node *node, GError **error);

/* ordering.c */
[[nodiscard]] bool binder_bind_order(Binder *binder, Node *node, GError **error);
