/* Writes one part file. Not thread-safe: one worker owns it. */
#pragma once

#include "export/format/part_summary.h"
#include "export/storage/compressor.h"

typedef struct PartWriter PartWriter;

PartWriter *part_writer_open(const char *directory, const char *name, Compressor *compressor, GError **error);

/* Append the next document to this buffer, then call part_writer_add_document. */
Buffer *part_writer_get_buffer(PartWriter *writer);
[[nodiscard]] bool part_writer_add_document(PartWriter *writer, GError **error);

/* Ends the stream and fills `summary`. The compressor can then be reused. */
[[nodiscard]] bool part_writer_finish(PartWriter *writer, PartSummary *summary, GError **error);

/* Syncs the file and renames it. If `is_shared`, an existing part of that name is kept instead. Freeing an
 * uncommitted writer removes its file. */
[[nodiscard]] bool part_writer_commit(PartWriter *writer, bool is_shared, GError **error);
void part_writer_free(PartWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartWriter, part_writer_free)
