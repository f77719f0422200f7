#include "export/consumer/changes/change_batch.h"

#include "export/format/parquet/writer.h"
#include "export/storage/compressor.h"

constexpr size_t COMPRESSION_CHUNK_SIZE = 256 * KIB;

typedef VECTOR(BufferedChange) BufferedChanges;

/* Renders the changes of `batch` as rows of `schema`. */
typedef struct {
    const ChangeBatch *batch;
    const SchemaNode *schema;
    Buffer text, scratch;
} RowRenderer;

static void row_renderer_clear(RowRenderer *renderer) {
    buffer_clear(&renderer->text);
    buffer_clear(&renderer->scratch);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RowRenderer, row_renderer_clear)

void change_batch_clear(ChangeBatch *batch) {
    buffer_clear(&batch->text);
    vector_clear(&batch->changes);
}

void change_batch_add(ChangeBatch *batch, const Message *message) {
    vector_append(&batch->changes, (BufferedChange){batch->text.size, message->key.size,
                                                    message->document.size, message->version});
    buffer_append(&batch->text, message->key);
    if (message->document.data)
        buffer_append(&batch->text, message->document);
    batch->max_version = MAX(batch->max_version, message->version);
}

size_t change_batch_get_size(const ChangeBatch *batch) {
    return batch->text.size + vector_get_size(&batch->changes);
}

void change_file_clear(ChangeFile *file) {
    g_clear_pointer(&file->content, storage_content_free);
}

static void append_row(RowRenderer *renderer, const BufferedChange *change) {
    const char *key = renderer->batch->text.data + change->offset;
    ChangeRow row = {
        .key = {key, change->key_size},
        .document = {change->document_size ? key + change->key_size : nullptr, change->document_size},
        .version = change->version};
    change_table_append_row(&renderer->text, renderer->schema, &row, &renderer->scratch);
}

static bool append_parquet_row(ParquetWriter *writer, RowRenderer *renderer, const BufferedChange *change,
                               GError **error) {
    renderer->text.size = 0;
    append_row(renderer, change);
    return parquet_writer_append(writer, buffer_get_bytes(&renderer->text), error);
}

static bool discard_output(void *, Bytes, GError **) {
    return true;
}

/* Moves the changes that match the schema from `remaining` to `matching`. A writer is unusable after a
 * mismatch, so they are tried on one that has no output. */
static bool select_matching_changes(RowRenderer *renderer, BufferedChanges *remaining,
                                    BufferedChanges *matching, GError **error) {
    ParquetOptions options = {
        .schema = renderer->schema, .codec = BLOCK_CODEC_SNAPPY, .write = discard_output};
    g_autoptr(ParquetWriter) writer = nullptr;
    size_t remaining_count = 0;
    for (size_t i = 0; i < remaining->count; i++) {
        if (!writer)
            writer = parquet_writer_new(&options, error);
        if (!writer)
            return false;
        if (append_parquet_row(writer, renderer, &remaining->items[i], nullptr)) {
            vector_append(matching, remaining->items[i]);
            continue;
        }
        g_clear_pointer(&writer, parquet_writer_free);
        remaining->items[remaining_count++] = remaining->items[i];
    }
    remaining->count = remaining_count;
    return true;
}

static bool write_parquet(RowRenderer *renderer, const BufferedChanges *changes,
                          const DestinationConfig *destination, ChangeFile *file, GError **error) {
    ParquetOptions options = {.schema = renderer->schema,
                              .codec = destination->compression == DELIVERY_SNAPPY ? BLOCK_CODEC_SNAPPY
                                                                                   : BLOCK_CODEC_ZSTD,
                              .write = storage_content_append,
                              .write_context = file->content};
    g_autoptr(ParquetWriter) writer = parquet_writer_new(&options, error);
    if (!writer)
        return false;
    for (size_t i = 0; i < changes->count; i++)
        if (!append_parquet_row(writer, renderer, &changes->items[i], error))
            return false;
    ParquetSummary summary;
    if (!parquet_writer_finish(writer, &summary, error))
        return false;
    file->extension = ".parquet";
    file->invalid_date_count = summary.invalid_date_count;
    return true;
}

static bool write_lines(RowRenderer *renderer, const BufferedChanges *changes, Compression compression,
                        ChangeFile *file, GError **error) {
    g_autoptr(Compressor) compressor = compressor_new(compression);
    compressor_begin(compressor);
    for (size_t i = 0; i < changes->count; i++) {
        append_row(renderer, &changes->items[i]);
        buffer_append_char(&renderer->text, '\n');
        bool is_last = i + 1 == changes->count;
        if (!is_last && renderer->text.size < COMPRESSION_CHUNK_SIZE)
            continue;
        Bytes output = compressor_compress(compressor, buffer_get_bytes(&renderer->text), is_last);
        if (!storage_content_append(file->content, output, error))
            return false;
        renderer->text.size = 0;
    }
    file->extension = compression_get_extension(compression);
    return true;
}

bool change_batch_encode(ChangeBatch *batch, const SchemaNode *schema, const Config *config,
                         const DestinationConfig *destination, ChangeFile *file, GError **error) {
    g_auto(RowRenderer) renderer = {.batch = batch, .schema = schema};
    AUTO_VECTOR(BufferedChange) changes = {};
    bool is_parquet = destination->format == DELIVERY_PARQUET;
    if (!is_parquet) {
        changes = batch->changes;
        batch->changes = (BufferedChanges){};
    } else if (!select_matching_changes(&renderer, &batch->changes, &changes, error)) {
        return false;
    }
    if (!changes.count)
        return true;
    file->row_count = changes.count;
    file->content = storage_content_create(nullptr, error);
    if (!file->content)
        return false;
    bool is_written = is_parquet ? write_parquet(&renderer, &changes, destination, file, error)
                                 : write_lines(&renderer, &changes, config->compression, file, error);
    if (is_written)
        storage_content_finish(file->content);
    return is_written;
}
