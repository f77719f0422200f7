/* Derives the schema tree of a definition's documents. */
#pragma once

#include "export/document/bind/bound_types.h"
#include "export/document/value/schema_tree.h"

/* `definition` is a dataset's. The result is allocated in `arena`. Fails with ERROR_TOO_LARGE if it has more
 * than MAX_SCHEMA_NODE_COUNT nodes. */
const SchemaNode *definition_derive_schema(Arena *arena, const BoundDefinition *definition, GError **error);
