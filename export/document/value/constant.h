/* Encodes the value of a `constant` field as JSON. */
#pragma once

#include "base/buffer.h"
#include "config/yaml.h"

/* Appends `yaml`, with plain scalars typed by the YAML 1.2 core schema. Numbers keep all their digits. Fails
 * with ERROR_USAGE if JSON cannot represent a scalar. */
[[nodiscard]] bool constant_append_json(Buffer *out, const ConfigYaml *yaml, GError **error);

/* Like constant_append_json, but `append` encodes each scalar and null. */
typedef bool (*ScalarAppender)(void *context, Buffer *out, const ConfigYaml *yaml, GError **error);
[[nodiscard]] bool constant_append_tree(Buffer *out, const ConfigYaml *yaml, ScalarAppender append,
                                        void *context, GError **error);
