/* Input that is read into memory completely, and therefore needs a size limit. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    const char *name; /* the input's name in error messages */
    size_t max_size;  /* in bytes */
    Buffer *content;
} BoundedSink;

/* A FileConsumer whose context is a BoundedSink. Fails with ERROR_TOO_LARGE above `max_size`. */
[[nodiscard]] bool bounded_sink_append(void *sink, Bytes chunk, GError **error);

/* Appends the file to `content`, which starts empty; a null `path` is the standard input. Stops reading
 * and fails with ERROR_TOO_LARGE if the size exceeds `max_size` bytes. */
[[nodiscard]] bool file_read_bounded(const char *path, size_t max_size, Buffer *content, GError **error);

/* Like file_read_bounded, but returns a string that the caller frees. */
char *file_read_bounded_string(const char *path, size_t max_size, GError **error);
