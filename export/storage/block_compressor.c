#include "export/storage/block_compressor.h"

#include <snappy-c.h>
#include <zstd.h>

constexpr int ZSTD_LEVEL = 1;

struct BlockCompressor {
    ZSTD_CCtx *zstd_context; /* null for Snappy, which has no state */
};

BlockCompressor *block_compressor_new(BlockCodec codec) {
    BlockCompressor *compressor = g_new0(BlockCompressor, 1);
    if (codec != BLOCK_CODEC_ZSTD)
        return compressor;
    compressor->zstd_context = ZSTD_createCCtx();
    if (!compressor->zstd_context)
        g_error("ZSTD_createCCtx failed: out of memory");
    return compressor;
}

void block_compressor_free(BlockCompressor *compressor) {
    ZSTD_freeCCtx(compressor->zstd_context);
    g_free(compressor);
}

static void compress_zstd(ZSTD_CCtx *context, Bytes input, Buffer *output) {
    size_t capacity = ZSTD_compressBound(input.size);
    size_t size = ZSTD_compressCCtx(context, buffer_reserve(output, capacity), capacity, input.data,
                                    input.size, ZSTD_LEVEL);
    if (ZSTD_isError(size))
        g_error("ZSTD_compressCCtx failed: %s", ZSTD_getErrorName(size));
    output->size += size;
}

static void compress_snappy(Bytes input, Buffer *output) {
    size_t size = snappy_max_compressed_length(input.size);
    char *target = buffer_reserve(output, size);
    snappy_status status = snappy_compress(input.data, input.size, target, &size);
    if (status != SNAPPY_OK)
        g_error("snappy_compress failed with status %d", (int)status);
    output->size += size;
}

void block_compressor_compress(BlockCompressor *compressor, Bytes input, Buffer *output) {
    if (compressor->zstd_context)
        compress_zstd(compressor->zstd_context, input, output);
    else
        compress_snappy(input, output);
}
