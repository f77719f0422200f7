#include "export/full/digest_merger.h"

#include "base/lock.h"

/* Each merge step reads the complete journal index, so the step count is limited. */
constexpr unsigned MAX_STEP_COUNT = 32;

struct DigestMerger {
    const PartSummary *parts;
    size_t part_count;

    pthread_mutex_t mutex; /* guards `is_finished`, `ready_count` and `is_claimed` */
    bool *is_finished;
    size_t ready_count; /* every part below this index is finished */
    bool is_claimed;    /* a thread owns the members below, or failed while owning them */

    size_t merged_count;
    AtomicFile *file;
    Sha256 *sha256;
    Checksum checksum;
};

DigestMerger *digest_merger_new(const PartSummary *parts, size_t part_count) {
    DigestMerger *merger = g_new(DigestMerger, 1);
    *merger = (DigestMerger){.parts = parts,
                             .part_count = part_count,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .is_finished = g_new0(bool, part_count),
                             .sha256 = sha256_new()};
    return merger;
}

void digest_merger_free(DigestMerger *merger) {
    g_clear_pointer(&merger->file, atomic_file_free);
    EVP_MD_CTX_free(merger->sha256);
    g_free(merger->is_finished);
    g_free(merger);
}

static bool write_and_hash(void *context, Bytes chunk, GError **error) {
    DigestMerger *merger = context;
    sha256_update(merger->sha256, chunk);
    return atomic_file_write(merger->file, chunk, error);
}

static bool merge_parts(DigestMerger *merger, const char *run_directory, size_t end_index, GError **error) {
    if (!merger->file) {
        g_autofree char *path = g_build_filename(run_directory, DIGESTS_NAME, nullptr);
        merger->file = atomic_file_open(path, error);
        if (!merger->file)
            return false;
        atomic_file_bypass_cache(merger->file);
    }
    g_autoptr(PartJournal) journal = part_journal_read(run_directory, "", error);
    if (!journal)
        return false;
    for (; merger->merged_count < end_index; merger->merged_count++)
        if (!part_journal_read_digests(journal, &merger->parts[merger->merged_count], write_and_hash, merger,
                                       error))
            return false;
    if (end_index < merger->part_count)
        return true;
    merger->checksum = sha256_finish(merger->sha256);
    g_autoptr(AtomicFile) file = g_steal_pointer(&merger->file);
    return atomic_file_commit(file, error);
}

/* Returns true if the caller now owns the merge. */
static bool mark_finished_and_claim(DigestMerger *merger, size_t part_index) {
    SCOPED_LOCK(&merger->mutex);
    merger->is_finished[part_index] = true;
    while (merger->ready_count < merger->part_count && merger->is_finished[merger->ready_count])
        merger->ready_count++;
    bool was_claimed = merger->is_claimed;
    merger->is_claimed = true;
    return !was_claimed;
}

/* Returns the end index of the next merge step. If none is due, releases ownership and returns 0. */
static size_t claim_next_step(DigestMerger *merger) {
    SCOPED_LOCK(&merger->mutex);
    size_t pending_count = merger->ready_count - merger->merged_count;
    merger->is_claimed = pending_count * MAX_STEP_COUNT >= merger->part_count ||
                         (pending_count && merger->ready_count == merger->part_count);
    return merger->is_claimed ? merger->ready_count : 0;
}

bool digest_merger_add_part(DigestMerger *merger, const char *run_directory, size_t part_index,
                            GError **error) {
    if (!mark_finished_and_claim(merger, part_index))
        return true;
    for (size_t end_index = claim_next_step(merger); end_index; end_index = claim_next_step(merger))
        if (!merge_parts(merger, run_directory, end_index, error))
            return false;
    return true;
}

bool digest_merger_finish(DigestMerger *merger, const char *run_directory, Checksum *checksum,
                          GError **error) {
    bool ok = merger->merged_count == merger->part_count ||
              merge_parts(merger, run_directory, merger->part_count, error);
    *checksum = merger->checksum;
    return ok;
}
