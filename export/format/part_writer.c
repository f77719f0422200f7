#include "export/format/part_writer.h"

#include "base/clock.h"
#include "base/file.h"

/* Small enough to be compressed and hashed while still in cache. */
constexpr size_t FLUSH_SIZE = 256 * KIB;

struct PartWriter {
    Compressor *compressor;
    AtomicFile *file;
    Sha256 *sha256;
    Buffer documents;
    PartSummary summary;
    int64_t start_time;
};

PartWriter *part_writer_open(const char *directory, const char *name, Compressor *compressor,
                             GError **error) {
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    AtomicFile *file = atomic_file_open(path, error);
    if (!file)
        return nullptr;
    atomic_file_bypass_cache(file);
    PartWriter *writer = g_new0(PartWriter, 1);
    writer->compressor = compressor;
    writer->file = file;
    writer->sha256 = sha256_new();
    writer->start_time = clock_get_monotonic();
    g_strlcpy(writer->summary.name, name, sizeof writer->summary.name);
    buffer_reserve(&writer->documents, FLUSH_SIZE + FLUSH_SIZE / 4);
    compressor_begin(compressor);
    return writer;
}

Buffer *part_writer_get_buffer(PartWriter *writer) {
    return &writer->documents;
}

static bool flush_documents(PartWriter *writer, bool is_last, GError **error) {
    Bytes remaining = buffer_get_bytes(&writer->documents);
    writer->summary.raw_size += remaining.size;
    do {
        Bytes chunk = {remaining.data, MIN(remaining.size, 2 * FLUSH_SIZE)};
        remaining = bytes_skip(remaining, chunk.size);
        Bytes output = compressor_compress(writer->compressor, chunk, is_last && !remaining.size);
        sha256_update(writer->sha256, output);
        writer->summary.size += output.size;
        if (!atomic_file_write(writer->file, output, error))
            return false;
    } while (remaining.size);
    buffer_reset(&writer->documents, 8 * FLUSH_SIZE);
    return true;
}

bool part_writer_add_document(PartWriter *writer, GError **error) {
    buffer_append_char(&writer->documents, '\n');
    writer->summary.document_count++;
    return writer->documents.size < FLUSH_SIZE || flush_documents(writer, false, error);
}

bool part_writer_finish(PartWriter *writer, PartSummary *summary, GError **error) {
    if (!flush_documents(writer, true, error))
        return false;
    writer->summary.sha256 = sha256_finish(writer->sha256);
    writer->summary.write_duration = clock_get_monotonic() - writer->start_time;
    *summary = writer->summary;
    return true;
}

bool part_writer_commit(PartWriter *writer, bool is_shared, GError **error) {
    return (is_shared ? atomic_file_commit_if_absent : atomic_file_commit)(writer->file, error);
}

void part_writer_free(PartWriter *writer) {
    atomic_file_free(writer->file);
    EVP_MD_CTX_free(writer->sha256);
    buffer_clear(&writer->documents);
    g_free(writer);
}
