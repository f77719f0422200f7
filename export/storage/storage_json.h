/* JSON files in a Storage. */
#pragma once

#include "base/jansson_util.h"
#include "export/storage/storage.h"

/* Sets `*value` to null if `location` is absent, and to JSON's null if it is invalid or too large. */
[[nodiscard]] bool storage_read_optional_json(Storage *storage, const char *location, json_t **value,
                                              GError **error);
[[nodiscard]] bool storage_write_json(Storage *storage, const char *location, const json_t *value,
                                      GError **error);
