/* Finds the `where` or `required` that leaves an existing root row without a document. */
#pragma once

#include "export/document/bind/definition.h"

typedef enum {
    EXCLUSION_NO_ROW,   /* the root table has no row with the key */
    EXCLUSION_WHERE,    /* the `where` of `node` rejects its rows; any node but the root is required */
    EXCLUSION_REQUIRED, /* no row matches the required `node` */
} ExclusionKind;

typedef struct {
    ExclusionKind kind;
    const Node *node; /* the root if no single required node is the cause */
} Exclusion;

/* `key` is normalized text for which the builder returned no document. */
[[nodiscard]] bool exclusion_find(const BoundDefinition *definition, Connection *connection, Bytes key,
                                  Exclusion *exclusion, GError **error);
