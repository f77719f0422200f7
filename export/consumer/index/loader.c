#include "export/consumer/index/loader.h"

#include "base/clock.h"
#include "base/lock.h"
#include "export/consumer/index/bulk.h"
#include "export/format/part_reader.h"
#include "export/run/digest_file.h"
#include "sched/progress.h"

/* Lower than every version in the feed, since those are derived from the clock. */
constexpr int64_t RUN_VERSION = 0;
constexpr int64_t CANCEL_CHECK_INTERVAL = SECOND / 10;

typedef struct IndexLoader IndexLoader;

typedef struct {
    IndexLoader *loader;
    Bulk bulk;
    bool in_use; /* guarded by the loader's mutex */
} BulkSlot;

struct IndexLoader {
    const IndexRequest *request;
    const Run *run;
    const IndexTarget *target;
    BulkSink sink;
    CancelToken *cancel;
    Pool *senders;
    GPtrArray *clients; /* one SearchClient per sender thread */
    Progress *progress;
    BulkSlot **partial_slots; /* by reader thread: the slot that its next part goes on filling, or null */

    pthread_mutex_t mutex;
    pthread_cond_t slot_freed;
    BulkSlot *slots; /* `slot_count` bounds the memory use */
    unsigned slot_count;
};

typedef struct {
    IndexLoader *loader;
    const PartSummary *part;
    Bytes records;  /* the unread records of the digest file */
    BulkSlot *slot; /* the slot that is being filled, or null */
} PartLoadJob;

typedef struct {
    uint64_t remaining_count;
    Bytes key;
    Digest digest;
} DigestRecordCursor;

static bool read_digest_record(void *context, Bytes key, Digest digest, GError **) {
    DigestRecordCursor *cursor = context;
    if (!cursor->remaining_count)
        return false;
    *cursor =
        (DigestRecordCursor){.remaining_count = cursor->remaining_count - 1, .key = key, .digest = digest};
    return true;
}

/* Advances `records` by `record_count` records, and returns the last. The result's `remaining_count` is
 * nonzero if there were too few. */
static DigestRecordCursor advance_digest_records(Bytes *records, uint64_t record_count) {
    DigestRecordCursor cursor = {.remaining_count = record_count};
    /* Fails when read_digest_record stops the iteration; `remaining_count` reports truncated input. */
    (void)digest_records_visit(records, read_digest_record, &cursor, nullptr);
    return cursor;
}

/* Waits for a free slot. Returns null on cancellation. */
static BulkSlot *acquire_slot(IndexLoader *loader, GError **error) {
    SCOPED_LOCK(&loader->mutex);
    while (cancel_check(loader->cancel, error)) {
        for (unsigned i = 0; i < loader->slot_count; i++)
            if (!loader->slots[i].in_use) {
                loader->slots[i].in_use = true;
                return &loader->slots[i];
            }
        clock_wait_until(&loader->slot_freed, &loader->mutex, clock_get_monotonic() + CANCEL_CHECK_INTERVAL);
    }
    return nullptr;
}

static bool send_slot(void *argument, unsigned worker_index, GError **error) {
    BulkSlot *slot = argument;
    IndexLoader *loader = slot->loader;
    uint32_t document_count = slot->bulk.keys.count;
    SearchClient *client = loader->clients->pdata[worker_index];
    if (!bulk_send(&slot->bulk, client, &loader->sink, error))
        return false;
    /* A later message can remove only a listed rejection. */
    uint64_t rejected_count = rejections_get_summary(loader->target->rejections).count;
    if (rejected_count > loader->request->max_rejected_count + MAX_LISTED_REJECTION_COUNT)
        return index_target_check_rejections(loader->request, loader->target, error);
    loader->progress->document_count += document_count;
    SCOPED_LOCK(&loader->mutex);
    slot->in_use = false;
    pthread_cond_signal(&loader->slot_freed);
    return true;
}

static bool add_document(void *context, Bytes document, GError **error) {
    PartLoadJob *job = context;
    IndexLoader *loader = job->loader;
    DigestRecordCursor record = advance_digest_records(&job->records, 1);
    if (record.remaining_count || record.digest.hash != compute_digest(document).hash)
        return fail_with_code(error, ERROR_CORRUPT, "%s/%s does not match " DIGESTS_NAME "; export again",
                              loader->run->path, job->part->name);
    if (!job->slot)
        job->slot = acquire_slot(loader, error);
    if (!job->slot)
        return false;
    bulk_add(&job->slot->bulk, &(Message){.key = record.key, .document = document, .version = RUN_VERSION});
    loader->progress->byte_count += document.size + 1;
    if (bulk_is_full(&job->slot->bulk))
        pool_submit(loader->senders, send_slot, g_steal_pointer(&job->slot));
    return true;
}

static bool read_part(void *argument, unsigned worker_index, GError **error) {
    PartLoadJob *job = argument;
    IndexLoader *loader = job->loader;
    job->slot = g_steal_pointer(&loader->partial_slots[worker_index]);
    if (!part_read(loader->run->path, job->part, nullptr, add_document, job, error))
        return false;
    loader->partial_slots[worker_index] = job->slot;
    loader->progress->shard_count++;
    return true;
}

static bool load_parts(IndexLoader *loader, Bytes records, unsigned reader_count, GError **error) {
    const Manifest *manifest = loader->run->manifest;
    g_autofree PartLoadJob *jobs = g_new0(PartLoadJob, manifest->file_count);
    g_autofree BulkSlot **partial_slots = g_new0(BulkSlot *, reader_count);
    loader->partial_slots = partial_slots;
    g_autoptr(Pool) senders = pool_new("index-sender", loader->clients->len, loader->cancel);
    loader->senders = senders;
    g_autoptr(Pool) readers = pool_new("part-reader", reader_count, loader->cancel);
    for (size_t i = 0; i < manifest->file_count; i++) {
        jobs[i] = (PartLoadJob){.loader = loader, .part = &manifest->files[i], .records = records};
        pool_submit(readers, read_part, &jobs[i]);
        advance_digest_records(&records, manifest->files[i].document_count);
    }
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(GError) send_error = nullptr;
    /* Both pools must finish before either error is examined. */
    (void)progress_wait_for_pool(loader->progress, readers, &read_error);
    for (unsigned i = 0; i < reader_count && !read_error; i++)
        if (partial_slots[i])
            pool_submit(senders, send_slot, partial_slots[i]);
    (void)progress_wait_for_pool(loader->progress, senders, &send_error);
    /* The pool that fails first cancels the other. */
    if (send_error && (!read_error || error_has_code(read_error, ERROR_CANCELLED)))
        return fail_with_cause(error, &send_error);
    return read_error ? fail_with_cause(error, &read_error) : cancel_check(loader->cancel, error);
}

/* The digest file has the keys in the feed's encoding, so no document has to be parsed. */
static GMappedFile *map_digests(const Run *run, Bytes *records, GError **error) {
    g_autofree char *path = g_build_filename(run->path, DIGESTS_NAME, nullptr);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, &local_error);
    if (!file) {
        error_set(error, ERROR_FAILED, "%s", local_error->message);
        return nullptr;
    }
    size_t size = g_mapped_file_get_length(file);
    *records = (Bytes){size ? g_mapped_file_get_contents(file) : "", size};
    if (g_str_equal(sha256_hash_bytes(*records).text, run->manifest->digests_sha256.text))
        return g_steal_pointer(&file);
    error_set(error, ERROR_CORRUPT, "%s does not match the manifest; export again", path);
    return nullptr;
}

bool index_load_run(const IndexRequest *request, const Run *run, const IndexTarget *target, GError **error) {
    Bytes records;
    g_autoptr(GMappedFile) digests = map_digests(run, &records, error);
    if (!digests)
        return false;
    g_autoptr(CancelToken) cancel = cancel_new(request->cancel);
    g_autoptr(GPtrArray) clients = g_ptr_array_new_with_free_func((GDestroyNotify)search_client_free);
    while (clients->len < request->connection_count) {
        SearchClient *client = search_client_new(request, cancel, error);
        if (!client)
            return false;
        g_ptr_array_add(clients, client);
    }
    /* Reading is many times faster than indexing. */
    unsigned reader_count = 2 + request->connection_count / 8;
    unsigned slot_count = request->connection_count + reader_count;
    g_autofree BulkSlot *slots = g_new0(BulkSlot, slot_count);
    Progress *progress = &request->monitor->load_progress;
    progress->start_time = clock_get_monotonic();
    progress->expected_document_count = run->manifest->document_count;
    progress->expected_byte_count = run->manifest->raw_size;
    progress->expected_shard_count = run->manifest->file_count;
    IndexLoader loader = {
        .request = request,
        .run = run,
        .target = target,
        .sink = {.index = target->name, .rejections = target->rejections, .monitor = request->monitor},
        .cancel = cancel,
        .clients = clients,
        .progress = progress,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .slots = slots,
        .slot_count = slot_count};
    clock_init_condition(&loader.slot_freed);
    for (unsigned i = 0; i < slot_count; i++)
        slots[i].loader = &loader;
    bool succeeded = load_parts(&loader, records, reader_count, error);
    for (unsigned i = 0; i < slot_count; i++)
        bulk_clear(&slots[i].bulk);
    pthread_cond_destroy(&loader.slot_freed);
    return succeeded;
}
