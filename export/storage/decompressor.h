/* Decompresses one file, chunk by chunk. Not thread-safe. */
#pragma once

#include "base/file.h"

typedef struct Decompressor Decompressor;

/* The extension of `path` selects the codec. `path` is borrowed, and names the file in errors. */
Decompressor *decompressor_new(const char *path);
void decompressor_free(Decompressor *decompressor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decompressor, decompressor_free)

/* Passes the output for `input` to `consume`. Fails with ERROR_CORRUPT on invalid input. */
[[nodiscard]] bool decompressor_decompress(Decompressor *decompressor, Bytes input, FileConsumer consume,
                                           void *context, GError **error);

/* Whether the input so far ends at the end of a stream. */
bool decompressor_is_complete(const Decompressor *decompressor);
