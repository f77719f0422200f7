#include "export/storage/compressor.h"

#include "export/storage/codec.h"

struct Compressor {
    const CodecDriver *codec;
    void *state;
    Buffer output;
};

Compressor *compressor_new(Compression compression) {
    Compressor *compressor = g_new0(Compressor, 1);
    compressor->codec = codec_get_driver(compression);
    compressor->state = compressor->codec->new_compressor(compression);
    return compressor;
}

void compressor_free(Compressor *compressor) {
    compressor->codec->free_compressor(compressor->state);
    buffer_clear(&compressor->output);
    g_free(compressor);
}

void compressor_begin(Compressor *compressor) {
    compressor->codec->begin_stream(compressor->state);
}

Bytes compressor_compress(Compressor *compressor, Bytes input, bool is_last) {
    buffer_reset(&compressor->output, 8 * CODEC_OUTPUT_SIZE);
    return compressor->codec->compress(compressor->state, input, is_last, &compressor->output);
}

const char *compression_get_extension(Compression compression) {
    return codec_get_driver(compression)->extension;
}
