#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "export/storage/compressor.h"
#include "tests/unit.h"

/* Whether `compressed` is exactly one gzip member or zstd frame that decompresses to `expected`. */
static bool decompresses_to(Codec codec, Bytes compressed, Bytes expected) {
    if (codec == CODEC_NONE)
        return bytes_equal(compressed, expected);
    size_t capacity = expected.size + 1;
    g_autofree char *decompressed = g_malloc(capacity);
    if (codec == CODEC_ZSTD)
        return ZSTD_findFrameCompressedSize(compressed.data, compressed.size) == compressed.size &&
               bytes_equal((Bytes){decompressed,
                                   ZSTD_decompress(decompressed, capacity, compressed.data, compressed.size)},
                           expected);
    z_stream stream = {.next_in = (const Bytef *)compressed.data,
                       .avail_in = (uInt)compressed.size,
                       .next_out = (Bytef *)decompressed,
                       .avail_out = (uInt)capacity};
    inflateInit2(&stream, MAX_WBITS + 16);
    bool is_complete = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_in;
    inflateEnd(&stream);
    return is_complete && bytes_equal((Bytes){decompressed, stream.total_out}, expected);
}

static void check_streams(Compression compression) {
    /* Incompressible, so that the output for one chunk exceeds CODEC_OUTPUT_SIZE. */
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(Buffer) input = {};
    while (input.size < MIB)
        buffer_append_char(&input, (char)g_rand_int(random));

    g_autoptr(Compressor) compressor = compressor_new(compression);
    compressor_begin(compressor);
    compressor_compress(compressor, BYTES("an abandoned stream"), false);
    const size_t chunk_sizes[][2] = {{0, 0}, {1, 0}, {0, MIB}, {MIB, 0}, {600 * KIB, 7}};
    for (size_t i = 0; i < G_N_ELEMENTS(chunk_sizes); i++) {
        size_t first_size = chunk_sizes[i][0], second_size = chunk_sizes[i][1];
        g_auto(Buffer) compressed = {};
        compressor_begin(compressor);
        buffer_append(&compressed, compressor_compress(compressor, (Bytes){input.data, first_size}, false));
        buffer_append(&compressed,
                      compressor_compress(compressor, (Bytes){input.data + first_size, second_size}, true));
        CU_ASSERT(decompresses_to(compression.codec, buffer_get_bytes(&compressed),
                                  (Bytes){input.data, first_size + second_size}));
    }
}

TEST(isal_writes_one_member_per_stream) {
    check_streams((Compression){CODEC_GZIP, 0});
}

TEST(zlib_writes_one_member_per_stream) {
    check_streams((Compression){CODEC_GZIP, 6});
}

TEST(zstd_writes_one_frame_per_stream) {
    check_streams((Compression){CODEC_ZSTD, 0});
}

TEST(codec_none_writes_input_unchanged) {
    check_streams((Compression){CODEC_NONE, 0});
}
