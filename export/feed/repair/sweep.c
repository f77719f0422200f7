#include "export/feed/repair/sweep.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/retry.h"
#include "db/connection_limit.h"
#include "db/gtid.h"
#include "export/document/bind/catalog.h"
#include "export/document/value/digest.h"
#include "export/feed/context/binding.h"
#include "export/feed/repair/sweep_fallback.h"
#include "export/feed/state/positions.h"
#include "export/feed/state/sweeps.h"
#include "export/full/staged_run.h"
#include "export/scan/scan.h"

constexpr uint64_t ROOTS_PER_THREAD = 50'000;
constexpr unsigned MAX_SCHEMA_ATTEMPT_COUNT = 3;

typedef struct {
    Scan *scan;
    DigestDiff *diff;
    KeyRange range;
    Buffer text;
} SweepShard;

static bool observe_document(void *context, const Builder *, const BuiltDocument *document, GError **) {
    SweepShard *shard = context;
    /* An oversized document matches no stored digest, so the publisher reports it. */
    digest_diff_add_observed(shard->diff, document->key, compute_digest(document->json).hash);
    buffer_reset(&shard->text, HEAVY_DOCUMENT_SIZE);
    return true;
}

static bool sweep_shard(void *argument, unsigned worker_index, GError **error) {
    SweepShard *shard = argument;
    const BoundDefinition *definition = shard->scan->catalog->datasets->pdata[0];
    g_autoptr(GError) local_error = nullptr;
    bool ok = scan_build_range(shard->scan, worker_index, definition, shard->range, &shard->text,
                               observe_document, shard, &local_error);
    buffer_clear(&shard->text);
    if (builder_is_row_error(local_error))
        return sweep_fallback_scan_range(shard->scan, definition, shard->range, shard->diff, error);
    if (!ok)
        return fail_with_cause(error, &local_error);
    return true;
}

static bool observe_all_shards(Scan *scan, DigestDiff *diff, GError **error) {
    g_auto(Plan) plan = {};
    PlanRequest request = {scan->catalog->datasets->pdata[0], 0, &plan};
    if (!scan_plan_shards(scan, &request, 1, error) || !scan_load_spools(scan, &request, 1, error))
        return false;
    g_autofree SweepShard *shards = g_new0(SweepShard, plan_get_shard_count(&plan));
    scan->progress->expected_byte_count = (uint64_t)plan_get_total_weight(&plan);
    scan->progress->expected_shard_count = plan_get_shard_count(&plan);
    scan->progress->start_time = clock_get_monotonic();
    for (size_t i = 0; i < plan_get_shard_count(&plan); i++) {
        shards[i] = (SweepShard){.scan = scan, .diff = diff, .range = plan_get_range(&plan, i)};
        pool_submit(scan->pool, sweep_shard, &shards[i]);
    }
    return progress_wait_for_pool(scan->progress, scan->pool, error);
}

static bool check_definition_unchanged(void *context, Connection *connection, GError **error) {
    const Scan *scan = context;
    g_autoptr(Catalog) catalog = catalog_bind(scan->config, scan->datasets, connection, error);
    if (!catalog)
        return false;
    const BoundDefinition *definition = catalog->datasets->pdata[0],
                          *swept_definition = scan->catalog->datasets->pdata[0];
    if (definition->fingerprint != swept_definition->fingerprint)
        return fail_with_code(error, ERROR_SCHEMA_CHANGED,
                              "a schema change altered the documents of `%s` while they were being read",
                              definition->name);
    return true;
}

char *sweep_collect_digests(const Config *config, const SourceConfig *source, const DatasetConfig *dataset,
                            DigestDiff *diff, Progress *progress, CancelToken *cancel, GError **error) {
    g_autoptr(Connection) connection = connection_limit_open(source, cancel, error);
    if (!connection || !table_locks_limit_wait(connection, error))
        return nullptr;
    g_autoptr(Catalog) catalog = catalog_bind_dataset(config, dataset, connection, error);
    if (!catalog)
        return nullptr;
    g_clear_pointer(&connection, connection_close);
    /* Sweeps are periodic, so they use at most half of the export threads. */
    const BoundDefinition *definition = catalog->datasets->pdata[0];
    uint64_t root_count = definition->root->table->estimated_row_count;
    unsigned thread_count =
        (unsigned)MIN(root_count / ROOTS_PER_THREAD + 1, (uint64_t)(config->threads + 1) / 2);
    g_autoptr(Scan) scan = scan_open(catalog, thread_count, SNAPSHOT_INDEPENDENT, progress, cancel, error);
    g_autoptr(GError) local_error = nullptr;
    bool ok = scan && observe_all_shards(scan, diff, &local_error);
    if (builder_is_row_error(local_error)) { /* a row failed during planning, which ended the scan */
        g_clear_pointer(&scan, scan_free);
        scan = scan_open(catalog, 1, SNAPSHOT_INDEPENDENT, progress, cancel, error);
        ok = scan &&
             sweep_fallback_scan_range(scan, scan->catalog->datasets->pdata[0], (KeyRange){}, diff, error);
    } else if (local_error) {
        g_propagate_error(error, g_steal_pointer(&local_error));
    }
    if (!ok || !snapshot_read(scan->snapshot, check_definition_unchanged, scan, error))
        return nullptr;
    return definition_format_fingerprint(scan->catalog->datasets->pdata[0]);
}

static bool is_schema_change(const GError *error) {
    return error_has_code(error, ERROR_SCHEMA_CHANGED);
}

/* Like sweep_collect_digests, but starts again with a new `*diff` after a schema change. */
static char *collect_current_digests(FeedContext *feed, const FeedDataset *dataset, DigestDiff **diff,
                                     Progress *progress, CancelToken *cancel, GError **error) {
    SourceConfig source = source_pin_get_source(&feed->source_pin);
    for (Retry retry = {.is_retryable = is_schema_change, .max_attempt_count = MAX_SCHEMA_ATTEMPT_COUNT};;) {
        g_clear_pointer(diff, digest_diff_free);
        *diff = digest_diff_new(feed->state, dataset->scope);
        progress_reset(progress);
        g_autoptr(GError) attempt_error = nullptr;
        char *fingerprint = sweep_collect_digests(feed->config, &source, dataset->config, *diff, progress,
                                                  cancel, &attempt_error);
        if (fingerprint || !retry_wait(&retry, &attempt_error, cancel, error))
            return fingerprint;
        log_info("restarting the sweep of `%s`: %s", dataset->config->name, attempt_error->message);
    }
}

/* A digest that the sweep found unchanged now reflects the transactions that the sweep read. */
static bool record_read_gtids(FeedContext *feed, const FeedDataset *dataset, CancelToken *cancel,
                              GError **error) {
    SourceConfig source = source_pin_get_source(&feed->source_pin);
    g_autoptr(Connection) connection = connection_limit_open(&source, cancel, error);
    if (!connection)
        return false;
    g_autofree char *gtid_set = gtid_read_upper_bound(connection, error);
    return gtid_set && state_add_read_gtids(feed->state, dataset->scope, gtid_set, error);
}

/* Sweeps run one at a time, so one that waited for a lock would delay those of other datasets. */
static bool check_unlocked(FeedContext *feed, const FeedDataset *dataset, CancelToken *cancel,
                           GError **error) {
    g_autoptr(Connection) connection = nullptr;
    if (!binding_connect(&connection, feed, cancel, error))
        return false;
    return table_locks_check_dataset(&feed->table_locks, dataset->config, connection, 0, error);
}

bool sweep_dataset(FeedContext *feed, const FeedDataset *dataset, const char *reason, Progress *progress,
                   CancelToken *cancel, GError **error) {
    if (!check_unlocked(feed, dataset, cancel, error))
        return false;
    State *state = feed->state;
    int64_t start_time = clock_get_monotonic();
    g_auto(Buffer) requested_reason = {};
    int64_t request_sequence;
    if (!state_read_sweep_request(state, dataset->scope, &request_sequence, &requested_reason, error))
        return false;
    log_info("sweeping `%s`: %s", dataset->config->name,
             requested_reason.size ? buffer_get_string(&requested_reason) : reason);

    g_autoptr(DigestDiff) diff = nullptr;
    g_autofree char *fingerprint = collect_current_digests(feed, dataset, &diff, progress, cancel, error);
    if (!fingerprint || !record_read_gtids(feed, dataset, cancel, error))
        return false;
    /* A batch built before the sweep could be recorded after the comparison, and leave an incorrect digest
     * with no pending key. */
    schema_cache_invalidate_dataset(&feed->schema_cache, dataset->config);
    if (!state_restart_batches(state, dataset->scope, error))
        return false;
    g_auto(PendingKeyWriter) key_writer = {.feed = feed, .dataset = dataset, .lane = LANE_SWEEP};
    if (!pending_key_writer_add_differences(&key_writer, diff, error))
        return false;

    int64_t start_realtime = clock_get_realtime() - (clock_get_monotonic() - start_time);
    if (!state_complete_sweep(state, dataset->scope, request_sequence, start_realtime, fingerprint, error))
        return false;
    log_debug("sweep of `%s` finished in %.2f s", dataset->config->name,
              clock_to_seconds(clock_get_monotonic() - start_time));
    if (key_writer.count)
        log_info("the sweep of `%s` marked %" PRIu64 " keys in %.2f s", dataset->config->name,
                 key_writer.count, clock_to_seconds(clock_get_monotonic() - start_time));
    return true;
}
