/* Serializes page headers and the footer. Field IDs and enum values are those of parquet.thrift. */
#pragma once

#include "export/format/parquet/statistics.h"
#include "export/storage/block_compressor.h"

typedef enum { PAGE_PLAIN_VALUES, PAGE_DICTIONARY_INDEXES, PAGE_DICTIONARY, PAGE_KIND_COUNT } ParquetPageKind;

typedef struct {
    ParquetPageKind kind;
    size_t value_count; /* with nulls */
    size_t uncompressed_size, compressed_size;
} ParquetPageHeader;

/* One column of one row group. Sizes are in bytes, and include page headers. */
typedef struct {
    const ParquetField *field;
    uint64_t value_count, null_count; /* the first includes the second */
    uint64_t uncompressed_size, compressed_size;
    uint64_t dictionary_page_size; /* 0 if there is none; else the chunk starts with it */
    size_t page_counts[PAGE_KIND_COUNT];
    ParquetStatistics statistics;
} ParquetChunk;

/* The metadata of the row groups so far. */
typedef struct {
    const ParquetField *root;
    BlockCodec codec;
    Buffer row_groups; /* serialized */
    size_t row_group_count;
    uint64_t row_count;
} ParquetFooter;

#define PARQUET_MAGIC "PAR1"

void parquet_append_page_header(Buffer *output, const ParquetPageHeader *header);

/* `chunks` has one item for each column. They are stored consecutively from the file offset `offset`. */
void parquet_footer_add_row_group(ParquetFooter *footer, const ParquetChunk *chunks, uint64_t offset,
                                  uint64_t row_count);

/* Appends all that follows the last row group in the file. */
void parquet_footer_serialize(const ParquetFooter *footer, Buffer *output);
