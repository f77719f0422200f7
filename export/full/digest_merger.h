/* Concatenates the digests in a run's part journal into its digest file, in part order. It merges
 * incrementally as parts finish, to shorten the single-threaded phase at the end. */
#pragma once

#include "export/full/part_journal.h"

typedef struct DigestMerger DigestMerger;

/* `parts` is borrowed, and each element is set when its part is written. */
DigestMerger *digest_merger_new(const PartSummary *parts, size_t part_count);
void digest_merger_free(DigestMerger *merger);

/* Thread-safe. Call after part `part_index` is committed. */
[[nodiscard]] bool digest_merger_add_part(DigestMerger *merger, const char *run_directory, size_t part_index,
                                          GError **error);

/* Call after every part is committed, whether or not it was added. The digest file is then durable. */
[[nodiscard]] bool digest_merger_finish(DigestMerger *merger, const char *run_directory, Checksum *checksum,
                                        GError **error);
