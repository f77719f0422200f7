#include "export/full/shards.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "base/vector.h"
#include "export/format/part_writer.h"
#include "sched/slot_pool.h"

constexpr unsigned MAX_WRITE_ATTEMPT_COUNT = 3;
constexpr unsigned MAX_SYNC_THREAD_COUNT = 16;
constexpr int64_t RETRY_DELAY = 200 * MILLISECOND;

/* The state that a worker slot reuses between parts. */
typedef struct {
    Compressor *compressor;
    const StagedRun *staged_run; /* the run of `journal` */
    PartJournalWriter *journal;
} SlotState;

typedef struct {
    Scan *scan;
    SlotPool *slots;
    SlotState *slot_states; /* one per slot */
    StagedRun *staged_run;
    size_t shard_index;
    double priority;
    bool consumes_shared_scan;
} ShardJob;

typedef struct {
    PartWriter *writer;
    PartJournalWriter *journal;
} PartOutput;

static bool write_document(void *context, const Builder *builder, const BuiltDocument *built,
                           GError **error) {
    const PartOutput *output = context;
    if (built->is_oversize)
        return builder_fail_oversize(builder, built, error);
    return part_journal_writer_add_digest(output->journal, built->key, built->json, error) &&
           part_writer_add_document(output->writer, error);
}

/* Returns the writer of a finished but uncommitted part. */
static PartWriter *build_part(const ShardJob *shard, unsigned slot_index, const char *name, GError **error) {
    StagedRun *staged_run = shard->staged_run;
    SlotState *slot_state = &shard->slot_states[slot_index];
    if (!slot_state->compressor)
        slot_state->compressor = compressor_new(staged_run->config->compression);
    if (slot_state->staged_run != staged_run) {
        g_clear_pointer(&slot_state->journal, part_journal_writer_close);
        slot_state->journal =
            part_journal_writer_open(staged_run->path, staged_run->is_shared ? name : "", error);
    }
    slot_state->staged_run = nullptr; /* after a failure, the next part opens a new journal writer */
    if (!slot_state->journal)
        return nullptr;
    g_autoptr(PartWriter) writer = part_writer_open(staged_run->path, name, slot_state->compressor, error);
    if (!writer)
        return nullptr;
    if (!scan_build_range(shard->scan, slot_index, staged_run->definition,
                          plan_get_range(&staged_run->plan, shard->shard_index),
                          part_writer_get_buffer(writer), write_document,
                          &(PartOutput){writer, slot_state->journal}, error))
        return nullptr;
    PartSummary *part = &staged_run->parts[shard->shard_index];
    if (!part_writer_finish(writer, part, error) ||
        !part_journal_writer_finish_part(slot_state->journal, part, error))
        return nullptr;
    if (staged_run->is_shared && !part_journal_writer_sync(slot_state->journal, error))
        return nullptr;
    /* A shared part has its own journal files, so that verifying one part does not read every entry. */
    slot_state->staged_run = staged_run->is_shared ? nullptr : staged_run;
    return g_steal_pointer(&writer);
}

/* Releases the worker slot before fsync, so that another thread can build the next part. */
static bool attempt_write(const ShardJob *shard, const char *name, GError **error) {
    unsigned slot_index = slot_pool_acquire(shard->slots);
    g_autoptr(PartWriter) writer =
        cancel_check(shard->scan->cancel, error) ? build_part(shard, slot_index, name, error) : nullptr;
    slot_pool_release(shard->slots, slot_index);
    return writer && part_writer_commit(writer, shard->staged_run->is_shared, error);
}

typedef enum { PART_ABSENT, PART_CORRUPT, PART_VALID } PartState;

/* Reads the journal after the part is found, so that it includes the part's entry. */
static bool get_part_state(const StagedRun *staged_run, const char *name, const char *path, PartState *state,
                           GError **error) {
    *state = PART_ABSENT;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(PartJournal) journal = part_journal_read(staged_run->path, name, error);
    if (!journal)
        return false;
    *state = part_journal_recover_part(journal, name, &(PartSummary){}) ? PART_VALID : PART_CORRUPT;
    return true;
}

/* Removes a corrupt part. It is verified again under a lock; otherwise one worker could remove the valid part
 * that another has just written. */
static bool find_shared_part(const ShardJob *shard, const char *name, bool *found, GError **error) {
    const StagedRun *staged_run = shard->staged_run;
    g_autofree char *path = g_build_filename(staged_run->path, name, nullptr);
    g_autofree char *lock_path = g_strdup_printf("%s/" PART_JOURNAL_NAME "/%s.lock", staged_run->path, name);
    g_autoptr(FileLock) lock = nullptr;
    PartState state;
    if (!get_part_state(staged_run, name, path, &state, error))
        return false;
    if (state == PART_CORRUPT) {
        lock = file_lock_acquire(lock_path, shard->scan->cancel, error);
        if (!lock || !get_part_state(staged_run, name, path, &state, error))
            return false;
    }
    *found = state == PART_VALID;
    if (state != PART_CORRUPT)
        return true;
    log_warning("%s is corrupt or has no part journal entry; rewriting it", path);
    return directory_remove_tree(path, error);
}

static bool record_finished_shard(const ShardJob *shard, GError **error) {
    StagedRun *staged_run = shard->staged_run;
    shard->scan->progress->shard_count++;
    return staged_run->is_shared ||
           digest_merger_add_part(staged_run->digest_merger, staged_run->path, shard->shard_index, error);
}

static bool is_write_retryable(const GError *error) {
    return error_has_code(error, ERROR_FAILED) || error_has_code(error, ERROR_QUERY);
}

static bool write_shard(void *argument, unsigned, GError **error) {
    const ShardJob *shard = argument;
    StagedRun *staged_run = shard->staged_run;
    g_autofree char *name = staged_run_get_part_name(staged_run, shard->shard_index);
    bool found =
        staged_run->previous_journal &&
        part_journal_recover_part(staged_run->previous_journal, name, &staged_run->parts[shard->shard_index]);
    if (staged_run->is_shared && !find_shared_part(shard, name, &found, error))
        return false;
    if (found) {
        shard->scan->progress->expected_byte_count -=
            (uint64_t)plan_get_weight(&staged_run->plan, shard->shard_index);
        return record_finished_shard(shard, error);
    }
    for (Retry retry = {.is_retryable = is_write_retryable,
                        .max_attempt_count = MAX_WRITE_ATTEMPT_COUNT,
                        .first_delay = RETRY_DELAY};
         ;) {
        g_autoptr(GError) local_error = nullptr;
        if (attempt_write(shard, name, &local_error))
            return record_finished_shard(shard, error);
        if (!retry_wait(&retry, &local_error, shard->scan->cancel, error))
            return false;
        log_warning("%s; writing %s of `%s` again", error_get_message(local_error), name,
                    staged_run->definition->name);
    }
}

static int compare_priority_descending(const void *a, const void *b, void *) {
    double first = ((const ShardJob *)a)->priority, second = ((const ShardJob *)b)->priority;
    return (first < second) - (first > second);
}

/* The largest shards start first, so that none runs alone at the end. Shards near their dataset's mean weight
 * have equal priority and remain in key order, which the server reads fastest. */
static double compute_priority(const Plan *plan, size_t shard_index, double mean_weight) {
    return plan_get_weight(plan, shard_index) > 1.5 * mean_weight ? plan_get_weight(plan, shard_index)
                                                                  : mean_weight;
}

static bool spool_children(Scan *scan, const GPtrArray *staged_runs, GError **error) {
    g_autofree PlanRequest *plans = g_new(PlanRequest, staged_runs->len);
    for (guint i = 0; i < staged_runs->len; i++) {
        StagedRun *staged_run = staged_runs->pdata[i];
        plans[i] = (PlanRequest){.definition = staged_run->definition, .plan = &staged_run->plan};
    }
    return scan_load_spools(scan, plans, staged_runs->len, error);
}

static bool run_write_phase(Pool *pool, ShardJob *shards, size_t shard_count, bool consumes_shared_scan,
                            const Progress *progress, GError **error) {
    for (size_t i = 0; i < shard_count; i++)
        if (shards[i].consumes_shared_scan == consumes_shared_scan)
            pool_submit(pool, write_shard, &shards[i]);
    return progress_wait_for_pool(progress, pool, error);
}

bool shards_write(Scan *scan, const GPtrArray *staged_runs, WorkerPartition partition, GError **error) {
    if (!spool_children(scan, staged_runs, error))
        return false;
    g_autofree SlotState *slot_states = g_new0(SlotState, scan->thread_count);
    g_autoptr(SlotPool) slots = slot_pool_new(scan->thread_count);
    g_autoptr(Pool) pool = pool_new(
        "part-writer", scan->thread_count + MIN(scan->thread_count, MAX_SYNC_THREAD_COUNT), scan->cancel);
    AUTO_VECTOR(ShardJob) shards = {};
    Progress *progress = scan->progress;
    for (guint i = 0; i < staged_runs->len; i++) {
        StagedRun *staged_run = staged_runs->pdata[i];
        size_t shard_count = plan_get_shard_count(&staged_run->plan);
        double mean_weight = plan_get_total_weight(&staged_run->plan) / (double)shard_count;
        for (size_t shard_index = partition.index; shard_index < shard_count;
             shard_index += partition.count) {
            ShardJob shard = {.scan = scan,
                              .slots = slots,
                              .slot_states = slot_states,
                              .staged_run = staged_run,
                              .shard_index = shard_index,
                              .priority = compute_priority(&staged_run->plan, shard_index, mean_weight),
                              .consumes_shared_scan =
                                  scan_depends_on_shared_scan(scan, staged_run->definition)};
            vector_append(&shards, shard);
            progress->expected_byte_count += (uint64_t)plan_get_weight(&staged_run->plan, shard_index);
        }
        progress->expected_document_count += staged_run->plan.root_count / partition.count;
    }
    progress->expected_shard_count = shards.count;
    progress->start_time = clock_get_monotonic();
    /* Unlike qsort, this sort is stable. */
    g_qsort_with_data(shards.items, (gint)shards.count, sizeof *shards.items, compare_priority_descending,
                      nullptr);
    bool ok = run_write_phase(pool, shards.items, shards.count, false, progress, error);
    if (ok) {
        scan_finish_shared_scans(scan);
        ok = run_write_phase(pool, shards.items, shards.count, true, progress, error);
    }
    for (unsigned i = 0; i < scan->thread_count; i++) {
        g_clear_pointer(&slot_states[i].compressor, compressor_free);
        g_clear_pointer(&slot_states[i].journal, part_journal_writer_close);
    }
    return ok;
}
