/* Compresses one stream after another, reusing its state. Not thread-safe. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

typedef struct Compressor Compressor;

Compressor *compressor_new(Compression compression);
void compressor_free(Compressor *compressor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Compressor, compressor_free)

/* Starts a stream: one gzip member, or one zstd frame. */
void compressor_begin(Compressor *compressor);

/* Returns the bytes to store, valid until the next call. `is_last` ends the stream. */
Bytes compressor_compress(Compressor *compressor, Bytes input, bool is_last);

/* The extension of a part file, such as ".jsonl.gz". */
const char *compression_get_extension(Compression compression);
