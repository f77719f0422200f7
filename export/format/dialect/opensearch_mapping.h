/* A schema tree as an OpenSearch mapping in which no field's type depends on the documents. */
#pragma once

#include "export/document/value/schema_tree.h"

/* Returns the value of an index's `mappings`: `properties`, and `dynamic_templates` if the schema has maps.
 * Fails with ERROR_USAGE if OpenSearch cannot hold a field's name. `dataset_name` is for the message. */
json_t *opensearch_mapping_create(const SchemaNode *schema, const char *dataset_name, GError **error);
