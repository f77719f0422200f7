#include "export/full/part_journal.h"

#include <fcntl.h>
#include <stdckdint.h>
#include <unistd.h>

#include "base/hash.h"
#include "export/run/digest_file.h"

#define INDEX_SUFFIX ".index"
constexpr size_t FLUSH_SIZE = 256 * KIB;

/* The on-disk record of an index file, in host byte order. */
typedef struct {
    char part_name[32];
    uint64_t document_count, compressed_size, raw_size;
    int64_t duration; /* microseconds */
    char sha256[65];  /* hex, NUL-terminated */
    char padding[7];
    uint64_t digests_offset, digests_size, digests_hash;
    uint64_t hash; /* hash of the preceding members */
} PartJournalRecord;

static_assert(sizeof(PartJournalRecord) == 168 && offsetof(PartJournalRecord, sha256) == 64 &&
                  offsetof(PartJournalRecord, digests_offset) == 136,
              "the index record is a stored format");
static_assert(sizeof((PartJournalRecord){}.part_name) == sizeof((PartSummary){}.name) &&
                  sizeof((PartJournalRecord){}.sha256) == sizeof((Checksum){}.text),
              "the index record must fit a part's name and checksum");

struct PartJournalWriter {
    char *path;
    int digests_descriptor, index_descriptor;
    Buffer pending_digests;
    uint64_t written_size, entry_offset;
    XXH3_state_t *hash;
};

typedef struct {
    PartJournalRecord record;
    const char *digests_path;
} PartJournalEntry;

struct PartJournal {
    Arena *arena;
    const char *run_directory;
    GHashTable *entries; /* PartJournalEntry, by part name and checksum */
};

static uint64_t compute_record_hash(const PartJournalRecord *record) {
    return hash_bytes((Bytes){(const char *)record, offsetof(PartJournalRecord, hash)});
}

static PartJournalRecord encode_part(const PartSummary *part) {
    PartJournalRecord record = {.document_count = part->document_count,
                                .compressed_size = part->size,
                                .raw_size = part->raw_size,
                                .duration = part->write_duration};
    g_strlcpy(record.part_name, part->name, sizeof record.part_name);
    g_strlcpy(record.sha256, part->sha256.text, sizeof record.sha256);
    return record;
}

static PartSummary decode_part(const PartJournalRecord *record) {
    PartSummary part = {.document_count = record->document_count,
                        .size = record->compressed_size,
                        .raw_size = record->raw_size,
                        .write_duration = record->duration};
    memcpy(part.name, record->part_name, sizeof part.name - 1);
    memcpy(part.sha256.text, record->sha256, sizeof part.sha256.text - 1);
    return part;
}

PartJournalWriter *part_journal_writer_open(const char *run_directory, const char *label, GError **error) {
    g_autofree char *name = g_strconcat(label, "XXXXXX", nullptr);
    PartJournalWriter *writer = g_new(PartJournalWriter, 1);
    *writer = (PartJournalWriter){.path = g_build_filename(run_directory, PART_JOURNAL_NAME, name, nullptr),
                                  .index_descriptor = -1,
                                  .hash = XXH3_createState()};
    XXH3_64bits_reset(writer->hash);
    writer->digests_descriptor = g_mkstemp_full(writer->path, O_WRONLY | O_CLOEXEC, 0666);
    g_autofree char *index_path = g_strconcat(writer->path, INDEX_SUFFIX, nullptr);
    if (writer->digests_descriptor >= 0)
        writer->index_descriptor = open(index_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->index_descriptor >= 0)
        return writer;
    error_set_from_errno(error, "cannot create %s", writer->path);
    part_journal_writer_close(writer);
    return nullptr;
}

void part_journal_writer_close(PartJournalWriter *writer) {
    if (writer->digests_descriptor >= 0)
        close(writer->digests_descriptor);
    if (writer->index_descriptor >= 0)
        close(writer->index_descriptor);
    XXH3_freeState(writer->hash);
    buffer_clear(&writer->pending_digests);
    g_free(writer->path);
    g_free(writer);
}

static bool write_digests(PartJournalWriter *writer, GError **error) {
    Bytes records = buffer_get_bytes(&writer->pending_digests);
    XXH3_64bits_update(writer->hash, records.data, records.size);
    writer->pending_digests.size = 0;
    writer->written_size += records.size;
    return file_write(writer->digests_descriptor, records, writer->path, error);
}

bool part_journal_writer_add_digest(PartJournalWriter *writer, Bytes key, Bytes document, GError **error) {
    digest_record_append(&writer->pending_digests, key, compute_digest(document));
    return writer->pending_digests.size < FLUSH_SIZE || write_digests(writer, error);
}

bool part_journal_writer_finish_part(PartJournalWriter *writer, const PartSummary *part, GError **error) {
    if (!write_digests(writer, error))
        return false;
    PartJournalRecord record = encode_part(part);
    record.digests_offset = writer->entry_offset;
    record.digests_size = writer->written_size - writer->entry_offset;
    record.digests_hash = XXH3_64bits_digest(writer->hash);
    record.hash = compute_record_hash(&record);
    writer->entry_offset = writer->written_size;
    XXH3_64bits_reset(writer->hash);
    return file_write(writer->index_descriptor, (Bytes){(const char *)&record, sizeof record}, writer->path,
                      error);
}

bool part_journal_writer_sync(PartJournalWriter *writer, GError **error) {
    g_autofree char *directory = g_path_get_dirname(writer->path);
    return file_sync(writer->digests_descriptor, writer->path, error) &&
           file_sync(writer->index_descriptor, writer->path, error) && directory_sync(directory, error);
}

static char *format_part_key(const PartSummary *part) {
    return g_strconcat(part->name, " ", part->sha256.text, nullptr);
}

static bool read_digests(const PartJournalEntry *entry, FileConsumer consume, void *context, GError **error) {
    const PartJournalRecord *record = &entry->record;
    g_autoptr(GMappedFile) file = g_mapped_file_new(entry->digests_path, false, error);
    if (!file)
        return false;
    uint64_t end_offset;
    bool is_in_bounds = !ckd_add(&end_offset, record->digests_offset, record->digests_size) &&
                        end_offset <= g_mapped_file_get_length(file);
    Bytes records =
        is_in_bounds && record->digests_size
            ? (Bytes){g_mapped_file_get_contents(file) + record->digests_offset, record->digests_size}
            : BYTES("");
    if (hash_bytes(records) != record->digests_hash)
        return fail_with_code(error, ERROR_FAILED,
                              "%s is corrupt: the digests of %.31s do not match their hash",
                              entry->digests_path, record->part_name);
    return !consume || consume(context, records, error);
}

static bool read_index(PartJournal *journal, const char *path, GError **error) {
    g_autofree char *content = nullptr;
    size_t size;
    if (!g_file_get_contents(path, &content, &size, error))
        return false;
    const char *digests_path =
        arena_printf(journal->arena, "%.*s", (int)(strlen(path) - strlen(INDEX_SUFFIX)), path);
    for (size_t offset = 0; offset + sizeof(PartJournalRecord) <= size; offset += sizeof(PartJournalRecord)) {
        PartJournalEntry *entry = arena_alloc(journal->arena, PartJournalEntry, 1);
        entry->digests_path = digests_path;
        memcpy(&entry->record, content + offset, sizeof(PartJournalRecord));
        if (entry->record.hash != compute_record_hash(&entry->record))
            continue;
        /* A rewritten part has two entries; the first may be the corrupt one that caused the rewrite. */
        PartSummary part = decode_part(&entry->record);
        g_autofree char *part_key = format_part_key(&part);
        if (!g_hash_table_contains(journal->entries, part_key) ||
            read_digests(entry, nullptr, nullptr, nullptr))
            g_hash_table_insert(journal->entries, g_steal_pointer(&part_key), entry);
    }
    return true;
}

PartJournal *part_journal_read(const char *run_directory, const char *label, GError **error) {
    g_autoptr(PartJournal) journal = g_new(PartJournal, 1);
    Arena *arena = arena_new();
    *journal = (PartJournal){.arena = arena,
                             .run_directory = arena_strdup(arena, run_directory),
                             .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    g_autofree char *directory = g_build_filename(run_directory, PART_JOURNAL_NAME, nullptr);
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(directory, names->pdata[i], nullptr);
        if (g_str_has_prefix(names->pdata[i], label) && g_str_has_suffix(path, INDEX_SUFFIX) &&
            !read_index(journal, path, error))
            return nullptr;
    }
    return names ? g_steal_pointer(&journal) : nullptr;
}

void part_journal_free(PartJournal *journal) {
    g_hash_table_unref(journal->entries);
    arena_free(journal->arena);
    g_free(journal);
}

static const PartJournalEntry *find_entry(const PartJournal *journal, const PartSummary *part) {
    g_autofree char *part_key = format_part_key(part);
    return g_hash_table_lookup(journal->entries, part_key);
}

bool part_journal_recover_part(const PartJournal *journal, const char *name, PartSummary *part) {
    g_autofree char *path = g_build_filename(journal->run_directory, name, nullptr);
    PartSummary actual = {};
    g_strlcpy(actual.name, name, sizeof actual.name);
    const PartJournalEntry *entry =
        sha256_hash_file(path, &actual.sha256, nullptr) ? find_entry(journal, &actual) : nullptr;
    if (!entry || !read_digests(entry, nullptr, nullptr, nullptr))
        return false;
    *part = decode_part(&entry->record);
    return true;
}

bool part_journal_read_digests(const PartJournal *journal, const PartSummary *part, FileConsumer consume,
                               void *context, GError **error) {
    const PartJournalEntry *entry = find_entry(journal, part);
    if (!entry)
        return fail_with_code(error, ERROR_FAILED, "%s/%s has no part journal entry", journal->run_directory,
                              part->name);
    return read_digests(entry, consume, context, error);
}
