#include "export/consumer/pull/download.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "export/storage/file_verifier.h"
#include "sched/progress.h"

/* Consecutive failed attempts that receive no data. */
constexpr unsigned MAX_STALLED_ATTEMPT_COUNT = 3;
constexpr unsigned DIGEST_RECORD_OVERHEAD = 16;
constexpr int64_t RETRY_DELAY = 250 * MILLISECOND;

typedef struct {
    const RemoteRun *remote_run;
    const char *directory, *ca_path;
    CancelToken *cancel;
    Storage **storages; /* one per worker */
    Progress progress;
} RunDownload;

typedef struct {
    RunDownload *download;
    const char *name;
    ExpectedFile expected;
    const PartSummary *part; /* null for the digests, whose size is not recorded */
    uint64_t max_size;

    AtomicFile *file; /* `file` and `verifier` belong to the current attempt */
    FileVerifier verifier;
} FileTransfer;

static bool count_chunk(void *context, Bytes chunk, GError **error) {
    FileTransfer *transfer = context;
    if (chunk.size > transfer->max_size - transfer->verifier.size)
        return fail_with_code(error, ERROR_CORRUPT, "%s is longer than its limit of %" PRIu64 " bytes",
                              transfer->name, transfer->max_size);
    file_verifier_update(&transfer->verifier, chunk);
    transfer->download->progress.byte_count += chunk.size;
    return cancel_check(transfer->download->cancel, error);
}

static bool store_chunk(void *context, Bytes chunk, GError **error) {
    const FileTransfer *transfer = context;
    return count_chunk(context, chunk, error) && atomic_file_write(transfer->file, chunk, error);
}

/* Resumes after a connection failure. An attempt that receives data resets the failure count. */
static bool fetch_remainder(FileTransfer *transfer, Storage *storage, GError **error) {
    const RunDownload *download = transfer->download;
    const FileVerifier *verifier = &transfer->verifier;
    /* The first failure that Retry counts is the last attempt that received data. */
    Retry retry = {.max_attempt_count = MAX_STALLED_ATTEMPT_COUNT + 1,
                   .first_delay = RETRY_DELAY,
                   .max_delay = 3 * RETRY_DELAY,
                   .failure_count = 1};
    while (!file_verifier_is_valid(verifier) && verifier->size < transfer->max_size) {
        g_autoptr(GError) local_error = nullptr;
        uint64_t offset = verifier->size;
        log_debug("downloading %s from offset %" PRIu64, transfer->name, offset);
        if (pull_source_read_file(download->remote_run->source, storage, download->remote_run->manifest->run,
                                  transfer->name, offset, store_chunk, transfer, &local_error))
            break;
        if (verifier->size > offset)
            retry.failure_count = 0;
        if (!retry_wait(&retry, &local_error, download->cancel, error))
            return false;
    }
    if (!file_verifier_is_valid(verifier))
        return fail_with_code(error, ERROR_CORRUPT,
                              "%s does not have the manifest's size and checksum (received %" PRIu64
                              " bytes)",
                              transfer->name, verifier->size);
    return true;
}

static bool attempt_transfer(FileTransfer *transfer, Storage *storage, const char *path, GError **error) {
    transfer->download->progress.byte_count -= transfer->verifier.size;
    file_verifier_clear(&transfer->verifier);
    transfer->verifier = file_verifier_create(transfer->expected);
    g_autoptr(AtomicFile) file = atomic_file_resume(path, error);
    transfer->file = file;
    if (!file || !file_read(path, count_chunk, transfer, error))
        return false;
    return fetch_remainder(transfer, storage, error) && atomic_file_commit(file, error);
}

static bool transfer_file(void *argument, unsigned worker_index, GError **error) {
    FileTransfer *transfer = argument;
    RunDownload *download = transfer->download;
    if (!download->storages[worker_index])
        download->storages[worker_index] =
            pull_source_open_storage(download->remote_run->source, download->ca_path, download->cancel);
    g_autofree char *path = g_build_filename(download->directory, transfer->name, nullptr);
    /* If a resumed file is corrupt, the existing prefix may be the cause, so it is downloaded once more. */
    for (bool is_resumed = g_file_test(path, G_FILE_TEST_EXISTS);; is_resumed = false) {
        g_autoptr(GError) local_error = nullptr;
        if (attempt_transfer(transfer, download->storages[worker_index], path, &local_error))
            break;
        bool is_corrupt = error_has_code(local_error, ERROR_CORRUPT);
        if (is_corrupt && !directory_remove_tree(path, error))
            return false;
        if (!is_corrupt || !is_resumed)
            return fail_with_cause(error, &local_error);
    }
    if (transfer->part) {
        download->progress.shard_count++;
        download->progress.document_count += transfer->part->document_count;
    }
    return true;
}

/* Maps file names to checksums. `manifest` may be null. */
static GHashTable *build_checksum_map(const Manifest *manifest) {
    GHashTable *checksums = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; manifest && i < manifest->file_count; i++)
        g_hash_table_insert(checksums, manifest->files[i].name, manifest->files[i].sha256.text);
    if (manifest)
        g_hash_table_insert(checksums, DIGESTS_NAME, (void *)manifest->digests_sha256.text);
    return checksums;
}

/* Removes every file that is not a prefix of a file of `remote_run`, according to the stored manifest. */
static bool remove_stale_files(const RemoteRun *remote_run, const char *directory, uint64_t *reused_size,
                               GError **error) {
    g_autoptr(Manifest) stored_manifest = manifest_read(directory, nullptr);
    g_autoptr(GHashTable) stored_checksums = build_checksum_map(stored_manifest);
    g_autoptr(GHashTable) expected_checksums = build_checksum_map(remote_run->manifest);
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i], *checksum = g_hash_table_lookup(expected_checksums, name);
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        struct stat status;
        if (checksum && g_strcmp0(checksum, g_hash_table_lookup(stored_checksums, name)) == 0 &&
            lstat(path, &status) == 0 && S_ISREG(status.st_mode))
            *reused_size += (uint64_t)status.st_size;
        else if (!g_str_equal(name, MANIFEST_NAME) && !directory_remove_tree(path, error))
            return false;
    }
    g_autofree char *path = g_build_filename(directory, MANIFEST_NAME, nullptr);
    return names && file_replace(path, buffer_get_bytes(&remote_run->text), error);
}

/* Sets `*spare_size` to the free space in bytes that remains after the parts are downloaded. */
static bool prepare_directory(const RemoteRun *remote_run, const char *directory, uint64_t *spare_size,
                              GError **error) {
    uint64_t reused_size = 0, free_size, required_size = remote_run->manifest->size;
    if (!directory_create(directory, error) ||
        !remove_stale_files(remote_run, directory, &reused_size, error) ||
        !directory_get_free_space(directory, &free_size, error))
        return false;
    if (required_size > free_size + reused_size)
        return fail_with_code(error, ERROR_TOO_LARGE,
                              "the run needs %" PRIu64 " bytes of disk space, but only %" PRIu64
                              " are available",
                              required_size, free_size + reused_size);
    if (reused_size)
        log_info("resuming with %" PRIu64 " bytes already downloaded", reused_size);
    *spare_size = free_size + reused_size - required_size;
    return true;
}

/* A key is no longer than its document. */
static uint64_t compute_max_digests_size(const Manifest *manifest, uint64_t spare_size) {
    uint64_t overhead =
        MIN(manifest->document_count, spare_size / DIGEST_RECORD_OVERHEAD) * DIGEST_RECORD_OVERHEAD;
    return MIN(overhead + manifest->raw_size, spare_size);
}

bool download_run(const RemoteRun *remote_run, const char *directory, unsigned connection_count,
                  const char *ca_path, CancelToken *cancel, GError **error) {
    const Manifest *manifest = remote_run->manifest;
    uint64_t spare_size;
    if (!prepare_directory(remote_run, directory, &spare_size, error))
        return false;
    g_autoptr(CancelToken) failure_cancel = cancel_new(cancel);
    g_autofree Storage **storages = g_new0(Storage *, connection_count);
    RunDownload download = {.remote_run = remote_run,
                            .directory = directory,
                            .ca_path = ca_path,
                            .cancel = failure_cancel,
                            .storages = storages,
                            .progress = {.activity = "pull",
                                         .start_time = clock_get_monotonic(),
                                         .expected_byte_count = manifest->size,
                                         .expected_shard_count = manifest->file_count}};
    g_autofree FileTransfer *transfers = g_new(FileTransfer, manifest->file_count + 1);
    transfers[0] = (FileTransfer){.name = DIGESTS_NAME,
                                  .expected = {UNKNOWN_FILE_SIZE, &manifest->digests_sha256},
                                  .max_size = compute_max_digests_size(manifest, spare_size)};
    for (size_t i = 0; i < manifest->file_count; i++) {
        const PartSummary *part = &manifest->files[i];
        transfers[i + 1] = (FileTransfer){.name = part->name,
                                          .expected = {part->size, &part->sha256},
                                          .part = part,
                                          .max_size = part->size};
    }
    g_autoptr(Pool) pool = pool_new("download", connection_count, failure_cancel);
    for (size_t i = 0; i <= manifest->file_count; i++) {
        transfers[i].download = &download;
        pool_submit(pool, transfer_file, &transfers[i]);
    }
    bool ok = progress_wait_for_pool(&download.progress, pool, error);
    for (unsigned i = 0; i < connection_count; i++)
        g_clear_pointer(&storages[i], storage_free);
    for (size_t i = 0; i <= manifest->file_count; i++)
        file_verifier_clear(&transfers[i].verifier);
    return ok && directory_sync(directory, error);
}
