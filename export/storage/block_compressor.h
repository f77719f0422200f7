/* Compresses independent blocks, such as Parquet pages, reusing its state. Not thread-safe. */
#pragma once

#include "base/buffer.h"

typedef enum { BLOCK_CODEC_ZSTD, BLOCK_CODEC_SNAPPY } BlockCodec;

typedef struct BlockCompressor BlockCompressor;

BlockCompressor *block_compressor_new(BlockCodec codec);
void block_compressor_free(BlockCompressor *compressor);

/* Appends `input` to `output` as one zstd frame or one raw Snappy block. */
void block_compressor_compress(BlockCompressor *compressor, Bytes input, Buffer *output);
