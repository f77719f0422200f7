#include "export/format/part_reader.h"

#include <inttypes.h>

#include "export/storage/decompressor.h"
#include "export/storage/file_verifier.h"

constexpr size_t LARGE_DOCUMENT_SIZE = 8 * MIB;

typedef struct {
    const char *path;
    const PartSummary *part;
    FileConsumer consume;
    void *context;
    pthread_mutex_t *large_document_mutex; /* may be null */

    bool holds_mutex;
    Decompressor *decompressor;
    Buffer partial_line;
    uint64_t document_count, raw_size;
} PartReader;

static void append_partial_line(PartReader *reader, Bytes text) {
    if (reader->large_document_mutex && !reader->holds_mutex &&
        reader->partial_line.size + text.size > LARGE_DOCUMENT_SIZE) {
        pthread_mutex_lock(reader->large_document_mutex);
        reader->holds_mutex = true;
    }
    buffer_append(&reader->partial_line, text);
}

static void free_partial_line(PartReader *reader) {
    buffer_clear(&reader->partial_line);
    if (reader->holds_mutex)
        pthread_mutex_unlock(reader->large_document_mutex);
    reader->holds_mutex = false;
}

static void clear_reader(PartReader *reader) {
    decompressor_free(reader->decompressor);
    free_partial_line(reader);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PartReader, clear_reader)

static bool split_lines(void *context, Bytes text, GError **error) {
    PartReader *reader = context;
    reader->raw_size += text.size;
    if (reader->raw_size > reader->part->raw_size)
        return fail_with_code(error, ERROR_CORRUPT,
                              "%s is corrupt: its uncompressed size exceeds the manifest's %" PRIu64 " bytes",
                              reader->path, reader->part->raw_size);
    Buffer *partial_line = &reader->partial_line;
    while (true) {
        const char *end = memchr(text.data, '\n', text.size);
        if (!end)
            break;
        Bytes line = {text.data, (size_t)(end - text.data)};
        text = bytes_skip(text, line.size + 1);
        if (partial_line->size) {
            append_partial_line(reader, line);
            line = buffer_get_bytes(partial_line);
            partial_line->size = 0;
        }
        reader->document_count++;
        if (!reader->consume(reader->context, line, error))
            return false;
        if (reader->holds_mutex)
            free_partial_line(reader);
    }
    append_partial_line(reader, text);
    return true;
}

static bool decompress_chunk(void *context, Bytes chunk, GError **error) {
    PartReader *reader = context;
    return decompressor_decompress(reader->decompressor, chunk, split_lines, reader, error);
}

static bool check_totals(const PartReader *reader, GError **error) {
    const PartSummary *part = reader->part;
    if (!decompressor_is_complete(reader->decompressor) || reader->partial_line.size)
        return fail_with_code(error, ERROR_CORRUPT,
                              "%s is corrupt: it is truncated after %" PRIu64 " documents", reader->path,
                              reader->document_count);
    if (reader->document_count != part->document_count || reader->raw_size != part->raw_size)
        return fail_with_code(error, ERROR_CORRUPT,
                              "%s is corrupt: it has %" PRIu64 " documents in %" PRIu64
                              " bytes, expected %" PRIu64 " in %" PRIu64,
                              reader->path, reader->document_count, reader->raw_size, part->document_count,
                              part->raw_size);
    return true;
}

bool part_read(const char *run_directory, const PartSummary *part, pthread_mutex_t *large_document_mutex,
               bool (*consume)(void *context, Bytes document, GError **error), void *context,
               GError **error) {
    g_autofree char *path = g_build_filename(run_directory, part->name, nullptr);
    g_auto(PartReader) reader = {.path = path,
                                 .part = part,
                                 .consume = consume,
                                 .context = context,
                                 .large_document_mutex = large_document_mutex,
                                 .decompressor = decompressor_new(path)};
    FileDefect defect;
    if (file_verify(path, (ExpectedFile){part->size, &part->sha256}, decompress_chunk, &reader, &defect,
                    error))
        return check_totals(&reader, error);
    if (defect == FILE_DEFECT_MISSING)
        return fail_with_prefix(error, "cannot read %s: ", path);
    if (defect != FILE_DEFECT_NONE)
        return fail_with_prefix(error, "%s is corrupt: ", path);
    return false;
}
