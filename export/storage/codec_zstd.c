#include <zstd.h>

#include "export/storage/codec.h"

constexpr int ZSTD_LEVEL = 1;

static void *new_zstd_compressor(Compression) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    return context;
}

static void free_zstd_compressor(void *state) {
    ZSTD_freeCCtx(state);
}

static void begin_zstd_stream(void *state) {
    ZSTD_CCtx_reset(state, ZSTD_reset_session_only);
}

static Bytes compress_zstd(void *state, Bytes input, bool is_last, Buffer *output) {
    ZSTD_inBuffer source = {.src = input.data, .size = input.size};
    size_t unflushed_size;
    do {
        ZSTD_outBuffer target = {.dst = buffer_reserve(output, CODEC_OUTPUT_SIZE), .size = CODEC_OUTPUT_SIZE};
        unflushed_size =
            ZSTD_compressStream2(state, &target, &source, is_last ? ZSTD_e_end : ZSTD_e_continue);
        if (ZSTD_isError(unflushed_size))
            g_error("ZSTD_compressStream2 failed: %s", ZSTD_getErrorName(unflushed_size));
        output->size += target.pos;
    } while (is_last ? unflushed_size > 0 : source.pos < source.size);
    return buffer_get_bytes(output);
}

static void *new_zstd_decompressor(void) {
    return ZSTD_createDCtx();
}

static void free_zstd_decompressor(void *state) {
    ZSTD_freeDCtx(state);
}

static bool decompress_zstd(void *state, Bytes *input, char *buffer, Bytes *output, bool *is_complete,
                            GError **error) {
    ZSTD_inBuffer source = {.src = input->data, .size = input->size};
    ZSTD_outBuffer target = {.dst = buffer, .size = CODEC_OUTPUT_SIZE};
    size_t status = ZSTD_decompressStream(state, &target, &source);
    if (ZSTD_isError(status))
        return fail_with_code(error, ERROR_CORRUPT, "invalid zstd data (%s)", ZSTD_getErrorName(status));
    *input = bytes_skip(*input, source.pos);
    *output = (Bytes){buffer, target.pos};
    *is_complete = status == 0;
    return true;
}

const CodecDriver ZSTD_CODEC = {
    .new_compressor = new_zstd_compressor,
    .free_compressor = free_zstd_compressor,
    .begin_stream = begin_zstd_stream,
    .compress = compress_zstd,
    .new_decompressor = new_zstd_decompressor,
    .free_decompressor = free_zstd_decompressor,
    .decompress = decompress_zstd,
    .extension = ".jsonl.zst",
};
