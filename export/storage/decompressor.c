#include "export/storage/decompressor.h"

#include "export/storage/codec.h"

struct Decompressor {
    const CodecDriver *codec;
    const char *path;
    void *state;
    char *buffer;
    bool is_complete;
};

Decompressor *decompressor_new(const char *path) {
    const CodecDriver *codec = codec_get_driver_for_path(path);
    Decompressor *decompressor = g_new(Decompressor, 1);
    /* An empty file is complete only if it is uncompressed. */
    *decompressor =
        (Decompressor){.codec = codec,
                       .path = path,
                       .state = codec->new_decompressor(),
                       .buffer = g_malloc(CODEC_OUTPUT_SIZE),
                       .is_complete = codec == codec_get_driver((Compression){.codec = CODEC_NONE})};
    return decompressor;
}

void decompressor_free(Decompressor *decompressor) {
    decompressor->codec->free_decompressor(decompressor->state);
    g_free(decompressor->buffer);
    g_free(decompressor);
}

bool decompressor_decompress(Decompressor *decompressor, Bytes input, FileConsumer consume, void *context,
                             GError **error) {
    Bytes output;
    do {
        if (!decompressor->codec->decompress(decompressor->state, &input, decompressor->buffer, &output,
                                             &decompressor->is_complete, error))
            return fail_with_prefix(error, "%s is corrupt: ", decompressor->path);
        if (!consume(context, output, error))
            return false;
        /* After a full output buffer, the codec may have more output without more input. */
    } while (input.size || (!decompressor->is_complete && output.size == CODEC_OUTPUT_SIZE));
    return true;
}

bool decompressor_is_complete(const Decompressor *decompressor) {
    return decompressor->is_complete;
}
