#include "export/storage/codec.h"

static void *new_identity_compressor(Compression) {
    return nullptr;
}

static void *new_identity_decompressor(void) {
    return nullptr;
}

static void ignore_state(void *) {}

static Bytes compress_identity(void *, Bytes input, bool, Buffer *) {
    return input;
}

static bool decompress_identity(void *, Bytes *input, char *, Bytes *output, bool *is_complete, GError **) {
    *output = *input;
    *input = bytes_skip(*input, input->size);
    *is_complete = true;
    return true;
}

static const CodecDriver IDENTITY_CODEC = {
    .new_compressor = new_identity_compressor,
    .free_compressor = ignore_state,
    .begin_stream = ignore_state,
    .compress = compress_identity,
    .new_decompressor = new_identity_decompressor,
    .free_decompressor = ignore_state,
    .decompress = decompress_identity,
    .extension = ".jsonl",
};

static const CodecDriver *const DRIVERS[] = {
    [CODEC_GZIP] = &ISAL_GZIP_CODEC, [CODEC_ZSTD] = &ZSTD_CODEC, [CODEC_NONE] = &IDENTITY_CODEC};

const CodecDriver *codec_get_driver(Compression compression) {
    if (compression.codec == CODEC_GZIP && compression.zlib_level)
        return &ZLIB_GZIP_CODEC;
    return DRIVERS[compression.codec];
}

const CodecDriver *codec_get_driver_for_path(const char *path) {
    for (size_t i = 0; i < G_N_ELEMENTS(DRIVERS); i++)
        if (g_str_has_suffix(path, strrchr(DRIVERS[i]->extension, '.')))
            return DRIVERS[i];
    return &IDENTITY_CODEC;
}
