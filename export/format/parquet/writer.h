/* Writes one Parquet file from JSON lines, as a stream. A writer is not thread-safe; writers share nothing.
 * A writer uses at most about 80 MiB, plus four times the size of its largest line. */
#pragma once

#include "base/cancel.h"
#include "base/file.h"
#include "export/document/value/schema_tree.h"
#include "export/format/part_summary.h"
#include "export/storage/block_compressor.h"

typedef struct {
    const SchemaNode *schema; /* a struct; borrowed until the writer is freed */
    BlockCodec codec;
    /* Receives the file's bytes in order, in chunks of any size, valid only during the call. */
    FileConsumer write;
    void *write_context;
} ParquetOptions;

typedef struct {
    uint64_t row_count;
    uint64_t size;               /* of the file, in bytes */
    uint64_t invalid_date_count; /* values such as 2020-00-00 or 2020-02-31, which were written as null */
} ParquetSummary;

typedef struct ParquetWriter ParquetWriter;

/* Fails with ERROR_TOO_LARGE if the schema is nested too deeply. */
ParquetWriter *parquet_writer_new(const ParquetOptions *options, GError **error);
void parquet_writer_free(ParquetWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ParquetWriter, parquet_writer_free)

/* Appends a row. `line` is a compact JSON object with the schema's fields in the schema's order, without a
 * newline. Fails with ERROR_CORRUPT if it is not, or with the error of `write`. After a failure, the writer
 * can only be freed. */
[[nodiscard]] bool parquet_writer_append(ParquetWriter *writer, Bytes line, GError **error);

/* Writes the buffered rows and the footer. A file may have no rows. */
[[nodiscard]] bool parquet_writer_finish(ParquetWriter *writer, ParquetSummary *summary, GError **error);

/* Writes `parts` of the run in `run_directory` as one file, and verifies them as part_read does. The same
 * input gives the same bytes. `cancel` may be null. Concurrent calls convert one large document at a time,
 * which bounds the memory of the process. */
[[nodiscard]] bool parquet_convert_parts(const ParquetOptions *options, const char *run_directory,
                                         const PartSummary *parts, size_t part_count, CancelToken *cancel,
                                         ParquetSummary *summary, GError **error);
