#include "export/scan/scan.h"

#include "base/lock.h"
#include "export/document/bind/table_uses.h"
#include "export/plan/planner.h"
#include "export/scan/dictionary_loader.h"
#include "export/scan/shared_scan.h"

constexpr unsigned RATE_LIMIT_STEPS_PER_SECOND = 10;

/* Creates a pool for work that the rate limiter does not cover. With a row limit it has one thread. */
static Pool *create_unthrottled_pool(const Scan *scan) {
    return pool_new("scan", rate_limiter_get_rate(&scan->rate_limiter) ? 1 : scan->thread_count,
                    scan->cancel);
}

static bool bind_datasets(void *context, Connection *connection, GError **error) {
    Scan *scan = context;
    g_clear_pointer(&scan->catalog, catalog_free);
    scan->catalog = catalog_bind(scan->config, scan->datasets, connection, error);
    return scan->catalog != nullptr;
}

Scan *scan_open(const Catalog *initial_catalog, unsigned thread_count, SnapshotMode snapshot_mode,
                Progress *progress, CancelToken *cancel, GError **error) {
    const Config *config = initial_catalog->config;
    g_autoptr(Scan) scan = g_new(Scan, 1);
    *scan = (Scan){.config = config,
                   .datasets = g_ptr_array_new(),
                   .cancel = cancel_new(cancel),
                   .thread_count = thread_count,
                   .progress = progress,
                   .row_cache = row_cache_new(),
                   .rate_limiter.units_per_second = config->source.max_rows_per_second,
                   .spool_loaders =
                       g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)spool_loader_free),
                   .dependent_loaders = g_ptr_array_new(),
                   .watermarks_mutex = PTHREAD_MUTEX_INITIALIZER,
                   .watermarks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                   .builders = g_new0(Builder *, thread_count),
                   .builder_rates = g_new0(int64_t, thread_count)};
    scan->pool = pool_new("scan", thread_count, scan->cancel);
    for (guint i = 0; i < initial_catalog->datasets->len; i++) {
        const BoundDefinition *definition = initial_catalog->datasets->pdata[i];
        g_ptr_array_add(scan->datasets, (void *)definition->dataset);
    }
    AUTO_VECTOR(TableUse) uses = {};
    table_uses_add_catalog(&uses, initial_catalog);
    scan->snapshot = snapshot_open(&(SnapshotRequest){.source = &initial_catalog->source,
                                                      .mode = snapshot_mode,
                                                      .connection_count = thread_count,
                                                      .tables = initial_catalog->tables,
                                                      .expressions = initial_catalog->expressions,
                                                      .uses = &uses,
                                                      .progress = progress,
                                                      .cancel = scan->cancel},
                                   error);
    if (!scan->snapshot || !snapshot_read(scan->snapshot, bind_datasets, scan, error))
        return nullptr;
    g_autoptr(Pool) pool = create_unthrottled_pool(scan);
    scan->dictionaries = dictionaries_load(scan->catalog, pool, thread_count, scan->snapshot, error);
    return scan->dictionaries ? g_steal_pointer(&scan) : nullptr;
}

void scan_free(Scan *scan) {
    pool_free(scan->pool);
    for (unsigned i = 0; i < scan->thread_count; i++)
        g_clear_pointer(&scan->builders[i], builder_free);
    row_cache_free(scan->row_cache);
    g_hash_table_unref(scan->spool_loaders);
    g_ptr_array_unref(scan->dependent_loaders);
    g_hash_table_unref(scan->watermarks);
    g_clear_pointer(&scan->dictionaries, g_ptr_array_unref);
    g_clear_pointer(&scan->catalog, catalog_free);
    g_clear_pointer(&scan->snapshot, snapshot_free);
    cancel_free(scan->cancel);
    g_ptr_array_unref(scan->datasets);
    g_free(scan->builders);
    g_free(scan->builder_rates);
    g_free(scan);
}

bool scan_plan_shards(Scan *scan, const PlanRequest *requests, size_t request_count, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Pool) pool = create_unthrottled_pool(scan);
    for (size_t i = 0; i < request_count; i++)
        planner_submit(pool, arena, scan->snapshot, requests[i].definition, requests[i].shard_count,
                       scan->thread_count, requests[i].plan);
    return progress_wait_for_pool(scan->progress, pool, error);
}

static bool is_producer(const Scan *scan, const BoundDefinition *definition) {
    for (guint i = 0; i < scan->dependent_loaders->len; i++)
        if (spool_loader_shares_scan(scan->dependent_loaders->pdata[i], definition))
            return true;
    return false;
}

bool scan_depends_on_shared_scan(const Scan *scan, const BoundDefinition *definition) {
    const SpoolLoader *loader = g_hash_table_lookup(scan->spool_loaders, definition);
    return loader && spool_loader_shares_scan(loader, nullptr);
}

/* No dataset is both producer and consumer of a shared scan, so two phases build all of them. */
static GPtrArray *list_candidate_producers(const Scan *scan, const BoundDefinition *consumer,
                                           const PlanRequest *requests, size_t request_count) {
    GPtrArray *producers = g_ptr_array_new();
    if (is_producer(scan, consumer))
        return producers;
    for (size_t i = 0; i < request_count; i++)
        if (requests[i].definition != consumer && requests[i].plan->is_fresh &&
            !scan_depends_on_shared_scan(scan, requests[i].definition))
            g_ptr_array_add(producers, (void *)requests[i].definition);
    return producers;
}

bool scan_load_spools(Scan *scan, const PlanRequest *requests, size_t request_count, GError **error) {
    double json_size = 0;
    for (size_t i = 0; i < request_count; i++)
        json_size += plan_get_total_weight(requests[i].plan);
    SpoolBudget budget = spool_budget_compute(scan->config->data_dir, json_size);
    SpoolReaders readers = {scan->pool, scan->thread_count, scan->snapshot, &scan->rate_limiter,
                            scan->cancel};
    /* A spool scan is rate-limited only between sections, which is too coarse for a limit known in advance.
     */
    for (size_t i = 0; !rate_limiter_get_rate(&scan->rate_limiter) && i < request_count; i++) {
        const BoundDefinition *definition = requests[i].definition;
        g_autoptr(GPtrArray) producers = list_candidate_producers(scan, definition, requests, request_count);
        SpoolLoader *loader = spool_loader_start(readers, definition, requests[i].plan, producers,
                                                 scan->config->data_dir, &budget);
        g_hash_table_insert(scan->spool_loaders, (void *)definition, loader);
        if (spool_loader_shares_scan(loader, nullptr))
            g_ptr_array_add(scan->dependent_loaders, loader);
    }
    return progress_wait_for_pool(scan->progress, scan->pool, error);
}

void scan_finish_shared_scans(Scan *scan) {
    while (scan->dependent_loaders->len)
        spool_loader_finish_shared_scans(g_ptr_array_steal_index(scan->dependent_loaders, 0));
}

typedef struct {
    const GPtrArray *consumer_loaders;
    const BoundDefinition *producer;
    ScanWatermark *watermark;
} SharedScanOutput;

/* The watermark outlives a call of scan_build_range, because a failed part is built again. */
static ScanWatermark *get_watermark(Scan *scan, const BoundDefinition *producer, KeyRange range) {
    g_autofree char *name =
        g_strdup_printf("%s/%.*s", producer->name, (int)range.low.size, range.low.size ? range.low.data : "");
    SCOPED_LOCK(&scan->watermarks_mutex);
    if (!g_hash_table_contains(scan->watermarks, name))
        g_hash_table_insert(scan->watermarks, g_strdup(name), g_new0(ScanWatermark, 1));
    return g_hash_table_lookup(scan->watermarks, name);
}

static void forward_root(void *context, const Row *root) {
    const SharedScanOutput *shared_output = context;
    if (!scan_watermark_advance(shared_output->watermark, shared_output->producer, root))
        return;
    for (guint i = 0; i < shared_output->consumer_loaders->len; i++)
        spool_loader_add_root(shared_output->consumer_loaders->pdata[i], shared_output->producer, root);
}

typedef struct {
    Builder *builder;
    const GPtrArray *dictionaries;
} WindowFetch;

static bool fetch_window(void *context, Connection *connection, GError **error) {
    const WindowFetch *request = context;
    return builder_fetch_window(request->builder, connection, request->dictionaries, error);
}

static Builder *get_builder(Scan *scan, unsigned worker_index, const BoundDefinition *definition) {
    Builder **builder = &scan->builders[worker_index];
    if (*builder && builder_get_definition(*builder) == definition)
        return *builder;
    g_clear_pointer(builder, builder_free);
    *builder = builder_new(definition);
    builder_use_row_cache(*builder, scan->row_cache);
    const SpoolLoader *loader = g_hash_table_lookup(scan->spool_loaders, definition);
    if (loader)
        builder_use_spools(*builder, spool_loader_get_spools(loader));
    scan->builder_rates[worker_index] = 0;
    return *builder;
}

/* Sizes the windows of the worker's builder for the current rate limit, and returns that limit. */
static int64_t update_window_limit(Scan *scan, unsigned worker_index) {
    int64_t rate = rate_limiter_get_rate(&scan->rate_limiter);
    if (rate != scan->builder_rates[worker_index])
        builder_limit_rows(scan->builders[worker_index],
                           rate ? (uint64_t)rate / RATE_LIMIT_STEPS_PER_SECOND / scan->thread_count + 1 : 0);
    scan->builder_rates[worker_index] = rate;
    return rate;
}

bool scan_build_range(Scan *scan, unsigned worker_index, const BoundDefinition *definition, KeyRange range,
                      Buffer *output, ScanConsumer consume, void *context, GError **error) {
    Builder *builder = get_builder(scan, worker_index, definition);
    SharedScanOutput shared_output = {
        .consumer_loaders = scan->dependent_loaders,
        .producer = definition,
        .watermark = is_producer(scan, definition) ? get_watermark(scan, definition, range) : nullptr};
    builder_set_root_visitor(builder, shared_output.watermark ? forward_root : nullptr, &shared_output);
    builder_select_range(builder, range);
    while (!builder_is_done(builder)) {
        int64_t rate = update_window_limit(scan, worker_index);
        if (!snapshot_read(scan->snapshot, fetch_window, &(WindowFetch){builder, scan->dictionaries}, error))
            return false;
        /* A window that was sized for a higher limit would cause a long pause. */
        bool is_rate_unchanged = rate == rate_limiter_get_rate(&scan->rate_limiter);
        if (!rate_limiter_consume(&scan->rate_limiter,
                                  is_rate_unchanged ? builder_get_fetched_row_count(builder) : 0,
                                  scan->cancel, error))
            return false;
        uint64_t document_count = 0, byte_count = 0;
        for (BuiltDocument built; builder_next_document(builder, output, &built); document_count++) {
            byte_count += built.json.size + 1;
            if (!consume(context, builder, &built, error))
                return false;
        }
        scan->progress->document_count += document_count;
        scan->progress->byte_count += byte_count;
    }
    return true;
}
