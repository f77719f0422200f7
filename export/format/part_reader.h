/* Streams the documents of one part file. Thread-safe. */
#pragma once

#include <pthread.h>

#include "export/format/part_summary.h"

/* Passes each document to `consume`, without its newline and valid only during the call. The file extension
 * selects the codec. Fails with ERROR_CORRUPT if the size, checksum, document count or raw size differs from
 * `part`; only the size is checked before `consume` is called.
 *
 * Holds `large_document_mutex`, which may be null, while it buffers and consumes a document over 8 MiB.
 * Readers that share the mutex therefore have one such document in memory at a time. */
[[nodiscard]] bool part_read(const char *run_directory, const PartSummary *part,
                             pthread_mutex_t *large_document_mutex,
                             bool (*consume)(void *context, Bytes document, GError **error), void *context,
                             GError **error);
