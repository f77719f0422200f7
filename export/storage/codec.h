/* The functions of each compression codec. Only compressor.c and decompressor.c call them. */
#pragma once

#include "base/file.h"
#include "config/config.h"

/* The size in bytes of the output that one library call may produce. */
constexpr size_t CODEC_OUTPUT_SIZE = 256 * KIB;

/* Each `state` is the result of the matching `new_` function. */
typedef struct {
    void *(*new_compressor)(Compression compression);
    void (*free_compressor)(void *state);
    void (*begin_stream)(void *state);
    /* Returns the bytes to store: `input` itself, or `output` after appending to it. */
    Bytes (*compress)(void *state, Bytes input, bool is_last, Buffer *output);

    void *(*new_decompressor)(void);
    void (*free_decompressor)(void *state);
    /* Advances `*input`, and points `*output` into the input or into `buffer`, which has CODEC_OUTPUT_SIZE
     * bytes. Sets `*is_complete` at the end of a stream. Fails with ERROR_CORRUPT. */
    bool (*decompress)(void *state, Bytes *input, char *buffer, Bytes *output, bool *is_complete,
                       GError **error);

    const char *extension; /* of a JSON Lines file */
} CodecDriver;

extern const CodecDriver ISAL_GZIP_CODEC, ZLIB_GZIP_CODEC, ZSTD_CODEC;

const CodecDriver *codec_get_driver(Compression compression);

/* Selects the codec by the last extension of `path`. An unknown extension means no compression. */
const CodecDriver *codec_get_driver_for_path(const char *path);
