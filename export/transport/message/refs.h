/* Documents that are too large for their topic. Each is stored under its SHA-256, and a pointer is sent
 * instead. The caller frees the returned strings. */
#pragma once

#include "base/sha256.h"
#include "config/config.h"

/* Returns DATA_DIR/refs. */
char *refs_get_directory(const Config *config);

/* Returns null unless `sha256` is 64 lower-case hex digits, so untrusted input is safe to pass. */
char *refs_get_path(const Config *config, const char *sha256);

/* Returns `http.public_url` or its default, without a trailing slash. */
char *refs_get_public_url(const Config *config);

/* Stores `document` durably. If it is already stored, updates its modification time for retention. */
[[nodiscard]] bool refs_store(const Config *config, Bytes document, Checksum *sha256, GError **error);

/* Appends the value of a message with `op: ref`, for a document of `size` bytes. */
void refs_append_pointer(Buffer *out, const Config *config, const Checksum *sha256, size_t size);

/* Updates a stored document's modification time, from which retention computes its age. */
void refs_touch(const Config *config, const char *sha256);
