/* Encodes one column's values as compressed pages, and holds them until the row group is written. */
#pragma once

#include "base/byte_set.h"
#include "base/file.h"
#include "export/format/parquet/metadata.h"

/* What the columns of one writer share. */
typedef struct {
    BlockCompressor *compressor;
    size_t page_size; /* the uncompressed size in bytes at which a page ends */

    /* Totals in bytes for the current row group. */
    size_t compressed_size, uncompressed_size, dictionary_memory_size;

    /* Scratch space. */
    Buffer body, header, compressed_body;
    VECTOR(uint32_t) unpacked_levels;
} ParquetEncoder;

typedef struct {
    uint8_t repetition, definition;
} ParquetLevels;

typedef struct {
    const ParquetField *field;
    ParquetEncoder *encoder;

    /* The open page. It has `dictionary_indexes` or `values`, according to `uses_dictionary`. */
    VECTOR(ParquetLevels) levels;
    VECTOR(uint32_t) dictionary_indexes;
    Buffer values;    /* in the PLAIN encoding, but with a byte for each boolean */
    size_t page_size; /* of those three, in bytes */
    bool uses_dictionary;

    ByteSet dictionary;
    size_t dictionary_memory_size;
    VECTOR(Bytes) pages; /* finished data pages with their headers; owned */
    ParquetChunk chunk;
} ParquetColumn;

ParquetEncoder parquet_encoder_create(BlockCodec codec, size_t column_count);
void parquet_encoder_clear(ParquetEncoder *encoder);

ParquetColumn parquet_column_create(const ParquetField *field, ParquetEncoder *encoder);
void parquet_column_clear(ParquetColumn *column);

/* `value` is in the PLAIN encoding, without a length. */
void parquet_column_add_value(ParquetColumn *column, uint8_t repetition_level, Bytes value);

/* `levels.definition` is below the field's. */
void parquet_column_add_null(ParquetColumn *column, ParquetLevels levels);

/* Passes the column's pages to `write`, describes them in `*chunk`, and empties the column. */
[[nodiscard]] bool parquet_column_write_chunk(ParquetColumn *column, FileConsumer write, void *context,
                                              ParquetChunk *chunk, GError **error);
