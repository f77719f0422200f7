/* Jansson, for manifests and the API. Never for keys or documents: it would round their numbers. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Call before parsing untrusted `text`. Fails with ERROR_TOO_LARGE; `name` is for the message. */
[[nodiscard]] bool jansson_check_value_count(Bytes text, const char *name, GError **error);

/* Fails with ERROR_NOT_FOUND if `path` is absent, ERROR_CORRUPT if it is not JSON, and ERROR_TOO_LARGE over a
 * limit. */
json_t *jansson_read_file(const char *path, GError **error);

/* Sets `*value` to null if `path` is absent, invalid or too large. Fails only if `path` cannot be read. */
[[nodiscard]] bool jansson_read_optional_file(const char *path, json_t **value, GError **error);
[[nodiscard]] bool jansson_write_file(const char *path, const json_t *value, GError **error);

/* Values for reports. Null text and the time 0 are JSON nulls; invalid UTF-8 is replaced. */
json_t *jansson_new_string(const char *text);
json_t *jansson_new_time(int64_t time);
json_t *jansson_new_seconds(int64_t duration);
