#include "export/format/parquet/writer.h"

#include <inttypes.h>

#include "export/format/parquet/shredder.h"
#include "export/format/part_reader.h"

/* A row group ends at the first of these. The first bounds the writer's memory; the others, a reader's. */
constexpr size_t MAX_ROW_GROUP_COMPRESSED_SIZE = 32 * MIB;
constexpr size_t MAX_ROW_GROUP_UNCOMPRESSED_SIZE = 256 * MIB;
constexpr uint64_t MAX_ROW_GROUP_ROW_COUNT = 1'000'000;
/* A page's size is a signed 32-bit integer, also after Snappy has expanded it by a sixth. */
constexpr size_t MAX_LINE_SIZE = 1536 * MIB;

struct ParquetWriter {
    ParquetOptions options;
    Arena *arena;
    ParquetEncoder encoder;
    ParquetColumn *columns;
    ParquetShredder shredder;
    ParquetFooter footer;
    uint64_t buffered_row_count;
    uint64_t written_size;
};

static void create_columns(ParquetWriter *writer, const ParquetField *field) {
    if (!field->child_count)
        writer->columns[field->first_column_index] = parquet_column_create(field, &writer->encoder);
    for (size_t i = 0; i < field->child_count; i++)
        create_columns(writer, &field->children[i]);
}

ParquetWriter *parquet_writer_new(const ParquetOptions *options, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const ParquetField *root = parquet_layout_create(arena, options->schema, error);
    if (!root)
        return nullptr;
    ParquetColumn *columns = arena_alloc(arena, ParquetColumn, root->column_count);
    ParquetWriter *writer = g_new(ParquetWriter, 1);
    *writer = (ParquetWriter){.options = *options,
                              .arena = g_steal_pointer(&arena),
                              .encoder = parquet_encoder_create(options->codec, root->column_count),
                              .columns = columns,
                              .shredder = {.root = root, .columns = columns},
                              .footer = {.root = root, .codec = options->codec}};
    create_columns(writer, root);
    return writer;
}

void parquet_writer_free(ParquetWriter *writer) {
    for (size_t i = 0; i < writer->footer.root->column_count; i++)
        parquet_column_clear(&writer->columns[i]);
    parquet_shredder_clear(&writer->shredder);
    parquet_encoder_clear(&writer->encoder);
    buffer_clear(&writer->footer.row_groups);
    arena_free(writer->arena);
    g_free(writer);
}

static bool write_bytes(void *context, Bytes bytes, GError **error) {
    ParquetWriter *writer = context;
    writer->written_size += bytes.size;
    return writer->options.write(writer->options.write_context, bytes, error);
}

static bool write_row_group(ParquetWriter *writer, GError **error) {
    if (!writer->written_size && !write_bytes(writer, BYTES(PARQUET_MAGIC), error))
        return false;
    if (!writer->buffered_row_count)
        return true;
    uint64_t offset = writer->written_size;
    size_t column_count = writer->footer.root->column_count;
    g_autofree ParquetChunk *chunks = g_new(ParquetChunk, column_count);
    for (size_t i = 0; i < column_count; i++)
        if (!parquet_column_write_chunk(&writer->columns[i], write_bytes, writer, &chunks[i], error))
            return false;
    parquet_footer_add_row_group(&writer->footer, chunks, offset, writer->buffered_row_count);
    writer->buffered_row_count = 0;
    return true;
}

bool parquet_writer_append(ParquetWriter *writer, Bytes line, GError **error) {
    uint64_t row_number = writer->footer.row_count + writer->buffered_row_count + 1;
    if (line.size > MAX_LINE_SIZE)
        return fail_with_code(error, ERROR_TOO_LARGE,
                              "cannot write Parquet row %" PRIu64 ": it has %zu bytes, expected at most %zu",
                              row_number, line.size, MAX_LINE_SIZE);
    if (!parquet_shredder_add(&writer->shredder, line, error))
        return fail_with_prefix(error, "cannot write Parquet row %" PRIu64 ": ", row_number);
    writer->buffered_row_count++;
    bool is_full = writer->encoder.compressed_size >= MAX_ROW_GROUP_COMPRESSED_SIZE ||
                   writer->encoder.uncompressed_size >= MAX_ROW_GROUP_UNCOMPRESSED_SIZE ||
                   writer->buffered_row_count >= MAX_ROW_GROUP_ROW_COUNT;
    return !is_full || write_row_group(writer, error);
}

bool parquet_writer_finish(ParquetWriter *writer, ParquetSummary *summary, GError **error) {
    if (!write_row_group(writer, error))
        return false;
    g_auto(Buffer) footer = {};
    parquet_footer_serialize(&writer->footer, &footer);
    if (!write_bytes(writer, buffer_get_bytes(&footer), error))
        return false;
    *summary = (ParquetSummary){.row_count = writer->footer.row_count,
                                .size = writer->written_size,
                                .invalid_date_count = writer->shredder.invalid_date_count};
    return true;
}

typedef struct {
    ParquetWriter *writer;
    CancelToken *cancel;
} PartConverter;

static bool convert_document(void *context, Bytes document, GError **error) {
    PartConverter *converter = context;
    return cancel_check(converter->cancel, error) &&
           parquet_writer_append(converter->writer, document, error);
}

bool parquet_convert_parts(const ParquetOptions *options, const char *run_directory, const PartSummary *parts,
                           size_t part_count, CancelToken *cancel, ParquetSummary *summary, GError **error) {
    g_autoptr(ParquetWriter) writer = parquet_writer_new(options, error);
    if (!writer)
        return false;
    static pthread_mutex_t large_document_mutex = PTHREAD_MUTEX_INITIALIZER;
    PartConverter converter = {.writer = writer, .cancel = cancel};
    for (const PartSummary *part = parts; part < parts + part_count; part++)
        if (!part_read(run_directory, part, &large_document_mutex, convert_document, &converter, error))
            return fail_with_prefix(error, "cannot convert %s: ", part->name);
    return parquet_writer_finish(writer, summary, error);
}
