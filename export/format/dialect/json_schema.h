/* A schema tree as a JSON Schema, draft 2020-12. */
#pragma once

#include "export/document/value/schema_tree.h"

/* Appends compact JSON. `title` is the dataset's name. */
void json_schema_append(Buffer *output, const SchemaNode *schema, const char *title);
