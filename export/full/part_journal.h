/* A part journal entry records the summary and digests of one finished part. The journal makes an unfinished
 * run resumable, and is the input of its digest file. An export does not sync it: each entry has checksums,
 * and a part without a valid entry is rewritten. */
#pragma once

#include "base/file.h"
#include "export/run/manifest.h"

#define PART_JOURNAL_NAME "_receipts"

/* Writes one worker's entries for one run, to one index file and one digests file. Not thread-safe. */
typedef struct PartJournalWriter PartJournalWriter;

/* `label` is the prefix of the file names, by which part_journal_read selects them; it may be empty. */
PartJournalWriter *part_journal_writer_open(const char *run_directory, const char *label, GError **error);
void part_journal_writer_close(PartJournalWriter *writer);

[[nodiscard]] bool part_journal_writer_add_digest(PartJournalWriter *writer, Bytes key, Bytes document,
                                                  GError **error);

/* Ends the entry of `part`. After any failure, close `writer` and open another. */
[[nodiscard]] bool part_journal_writer_finish_part(PartJournalWriter *writer, const PartSummary *part,
                                                   GError **error);

/* Makes the finished entries durable, and visible to other hosts. */
[[nodiscard]] bool part_journal_writer_sync(PartJournalWriter *writer, GError **error);

/* The valid entries in a run's directory. */
typedef struct PartJournal PartJournal;

/* Reads the journal files with the prefix `label`; an empty `label` selects all. */
PartJournal *part_journal_read(const char *run_directory, const char *label, GError **error);
void part_journal_free(PartJournal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartJournal, part_journal_free)

/* Fills `part` and returns true if the file `name` has a valid entry with its SHA-256. Thread-safe. */
bool part_journal_recover_part(const PartJournal *journal, const char *name, PartSummary *part);

/* Passes a part's digest records to `consume`. */
[[nodiscard]] bool part_journal_read_digests(const PartJournal *journal, const PartSummary *part,
                                             FileConsumer consume, void *context, GError **error);
