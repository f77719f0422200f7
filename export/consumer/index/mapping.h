/* The settings and mappings of a new index: the schema's default mapping, with the user's overlay on top.
 *
 * A shape is what decides whether an index suits a dataset's documents: {definition, types}, the definition's
 * fingerprint and the hash of the default mapping. `types` is absent if there is no schema. */
#pragma once

#include "export/run/manifest.h"

/* Returns the overlay as {settings, mappings}, of which one may be absent. `path` is null, or a file in that
 * form or of bare mappings. Fails with ERROR_USAGE; `option_name` is for the message. */
json_t *index_mapping_read_overlay(const char *path, const char *option_name, GError **error);

/* The hash is stored in the record of an index. */
Checksum index_mapping_compute_hash(const json_t *json);

/* `schema` may be null. Both fail with ERROR_USAGE if the cluster cannot hold a field's name. */
json_t *index_mapping_describe_shape(const char *dataset_name, const char *fingerprint,
                                     const SchemaNode *schema, GError **error);
json_t *index_mapping_describe_run_shape(const Manifest *manifest, GError **error);

/* Returns the body of a create-index request. `default_mappings` may be null. */
json_t *index_mapping_apply_overlay(const json_t *default_mappings, const json_t *overlay);

/* The same with the default mapping of a run. */
json_t *index_mapping_create(const Manifest *manifest, const json_t *overlay, GError **error);
