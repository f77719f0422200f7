/* gzip. ISA-L compresses unless a zlib level is configured, and always decompresses. */
#include <isa-l/igzip_lib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "export/storage/codec.h"

constexpr unsigned ISAL_LEVEL = 1;
constexpr int ZLIB_GZIP_WINDOW_BITS = 15 + 16;
constexpr int ZLIB_MEMORY_LEVEL = 8;

static void *new_isal_compressor(Compression) {
    struct isal_zstream *stream = g_new0(struct isal_zstream, 1);
    isal_deflate_init(stream);
    stream->level = ISAL_LEVEL;
    stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
    stream->level_buf = g_malloc0(stream->level_buf_size);
    return stream;
}

static void free_isal_compressor(void *state) {
    struct isal_zstream *stream = state;
    g_free(stream->level_buf);
    g_free(stream);
}

static void begin_isal_stream(void *state) {
    struct isal_zstream *stream = state;
    isal_deflate_reset(stream);
    stream->gzip_flag = IGZIP_GZIP;
}

static Bytes compress_isal(void *state, Bytes input, bool is_last, Buffer *output) {
    struct isal_zstream *stream = state;
    stream->next_in = (uint8_t *)input.data;
    stream->avail_in = (uint32_t)input.size;
    stream->end_of_stream = is_last;
    do {
        stream->next_out = (uint8_t *)buffer_reserve(output, CODEC_OUTPUT_SIZE);
        stream->avail_out = CODEC_OUTPUT_SIZE;
        int status = isal_deflate(stream);
        if (status != COMP_OK)
            g_error("isal_deflate failed with status %d", status);
        buffer_commit(output, (char *)stream->next_out);
    } while (is_last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0);
    return buffer_get_bytes(output);
}

static void *new_zlib_compressor(Compression compression) {
    z_stream *stream = g_new0(z_stream, 1);
    int status = deflateInit2(stream, compression.zlib_level, Z_DEFLATED, ZLIB_GZIP_WINDOW_BITS,
                              ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    if (status != Z_OK)
        g_error("deflateInit2 failed with status %d for level %d", status, compression.zlib_level);
    return stream;
}

static void free_zlib_compressor(void *state) {
    deflateEnd(state);
    g_free(state);
}

static void begin_zlib_stream(void *state) {
    deflateReset(state);
}

static Bytes compress_zlib(void *state, Bytes input, bool is_last, Buffer *output) {
    z_stream *stream = state;
    stream->next_in = (const Bytef *)input.data;
    stream->avail_in = (uInt)input.size;
    do {
        stream->next_out = (Bytef *)buffer_reserve(output, CODEC_OUTPUT_SIZE);
        stream->avail_out = CODEC_OUTPUT_SIZE;
        deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
        buffer_commit(output, (char *)stream->next_out);
    } while (stream->avail_out == 0);
    return buffer_get_bytes(output);
}

static void *new_gzip_decompressor(void) {
    struct inflate_state *stream = g_new0(struct inflate_state, 1);
    isal_inflate_init(stream);
    stream->crc_flag = ISAL_GZIP;
    return stream;
}

static bool decompress_gzip(void *state, Bytes *input, char *buffer, Bytes *output, bool *is_complete,
                            GError **error) {
    struct inflate_state *stream = state;
    /* A file is one gzip member; input after it is ignored. */
    if (stream->block_state == ISAL_BLOCK_FINISH) {
        *output = BYTES("");
        *input = bytes_skip(*input, input->size);
        *is_complete = true;
        return true;
    }
    stream->next_in = (uint8_t *)input->data;
    stream->avail_in = (uint32_t)input->size;
    stream->next_out = (uint8_t *)buffer;
    stream->avail_out = CODEC_OUTPUT_SIZE;
    int status = isal_inflate(stream);
    if (status != ISAL_DECOMP_OK)
        return fail_with_code(error, ERROR_CORRUPT, "invalid gzip data (isal_inflate status %d)", status);
    *input = bytes_skip(*input, input->size - stream->avail_in);
    *output = (Bytes){buffer, CODEC_OUTPUT_SIZE - stream->avail_out};
    *is_complete = stream->block_state == ISAL_BLOCK_FINISH;
    return true;
}

const CodecDriver ISAL_GZIP_CODEC = {
    .new_compressor = new_isal_compressor,
    .free_compressor = free_isal_compressor,
    .begin_stream = begin_isal_stream,
    .compress = compress_isal,
    .new_decompressor = new_gzip_decompressor,
    .free_decompressor = g_free,
    .decompress = decompress_gzip,
    .extension = ".jsonl.gz",
};

const CodecDriver ZLIB_GZIP_CODEC = {
    .new_compressor = new_zlib_compressor,
    .free_compressor = free_zlib_compressor,
    .begin_stream = begin_zlib_stream,
    .compress = compress_zlib,
    .new_decompressor = new_gzip_decompressor,
    .free_decompressor = g_free,
    .decompress = decompress_gzip,
    .extension = ".jsonl.gz",
};
