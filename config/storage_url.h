/* The address of a destination: a path, s3://BUCKET/PREFIX, or webhdfs:// or swebhdfs://HOST:PORT,.../PATH.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef enum { STORAGE_POSIX, STORAGE_S3, STORAGE_WEBHDFS, STORAGE_SWEBHDFS } StorageScheme;

/* No member contains credentials. */
typedef struct {
    StorageScheme scheme;
    const char *text;               /* the normalized URL or path */
    const char *const *authorities; /* null-terminated: the bucket, or each name node as HOST:PORT */
    const char *path;               /* absolute, not percent-encoded, no trailing slash; "" is the root */
} StorageUrl;

/* A relative path is resolved against `base_directory`, or the working directory if that is null. `arena`
 * owns the members of `*url`. Fails with ERROR_USAGE, and a message that omits any credentials in `text`. */
[[nodiscard]] bool storage_url_parse(Arena *arena, const char *text, const char *base_directory,
                                     StorageUrl *url, GError **error);
