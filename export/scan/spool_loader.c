#include "export/scan/spool_loader.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "export/document/build/window_reader.h"
#include "export/plan/sections.h"
#include "export/scan/shared_scan.h"

constexpr unsigned MIN_ROW_COUNT = 20'000;
constexpr unsigned SECTIONS_PER_THREAD = 4;
constexpr uint64_t MAX_SECTION_ROW_COUNT = 100'000;
constexpr unsigned MAX_SPOOL_COUNT = 8; /* each has its own buffers and descriptors */

/* Above this size in bytes, copying a row to a spool and back costs more than an index lookup. */
constexpr double MAX_ROW_SIZE = 4.0 * KIB;

typedef struct ChildScan ChildScan;

typedef struct {
    ChildScan *scan;
    KeyRange range;
    uint64_t row_count; /* added to the spool */
} ChildScanJob;

struct ChildScan {
    SpoolLoader *loader;
    const Node *node;
    Spool *spool;                  /* until it is sealed */
    const SharedScan *shared_scan; /* if set, it replaces the members below */
    Node table_node;               /* with `table_definition`, the table keyed by its first key column */
    BoundDefinition table_definition;
    Sections sections;
    ChildScanJob *jobs;
    atomic_uint pending_job_count;
    atomic_bool has_failed;
};

struct SpoolLoader {
    Arena *arena;
    SpoolReaders readers;
    size_t node_count;
    Spool **spools; /* `spools` and `scans` are indexed by node index */
    ChildScan *scans;
    GPtrArray *shared_scans; /* the ChildScans with an unfinished shared scan */
};

/* Whether the join index covers the node, so that an index lookup is already sequential. */
static bool has_covering_index(const Node *node) {
    const Index *index = node->match.index;
    for (guint i = 0; index && i < node->used_columns->len; i++)
        if (!columns_contain(index->columns, columns_get(node->used_columns, i)) &&
            !columns_contain(node->table->identity->columns, columns_get(node->used_columns, i)))
            return false;
    return index && !node->expressions->len;
}

static bool should_spool(const Node *node, const Plan *plan) {
    const Table *table = node->table;
    if (!node_joins_on_leading_root_key(node) || node->dictionary_index != NO_DICTIONARY ||
        node->shape == SHAPE_AGGREGATE || node->server_order || !table->identity ||
        node->match.index == table->identity)
        return false;
    return columns_get(table->identity->columns, 0)->format.type == TYPE_INTEGER &&
           table_find_ordered_index(table, table->identity->columns) && !has_covering_index(node) &&
           table->estimated_row_count >= MIN_ROW_COUNT &&
           plan->root_count >= node->parent->table->estimated_row_count / 2 &&
           plan_get_total_weight(plan) < MAX_ROW_SIZE * (double)table->estimated_row_count;
}

/* Spools are read in small chunks, so they should fit in the page cache. They must also leave enough disk
 * space for the parts. */
SpoolBudget spool_budget_compute(const char *directory, double json_size) {
    double memory_size = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    uint64_t free_size;
    if (!directory_get_free_space(directory, &free_size, nullptr))
        return (SpoolBudget){};
    return (SpoolBudget){MIN(memory_size / 2, ((double)free_size - json_size) / 3), MAX_SPOOL_COUNT};
}

static void abort_scan(ChildScan *scan, const GError *local_error) {
    if (!atomic_exchange(&scan->has_failed, true) && !error_has_code(local_error, ERROR_CANCELLED))
        log_info("reading `%s` through its index, as a scan failed: %s", scan->node->table->name,
                 error_get_message(local_error));
}

static void finish_job(ChildScan *scan) {
    if (--scan->pending_job_count)
        return;
    g_autoptr(Spool) spool = g_steal_pointer(&scan->spool);
    g_autoptr(GError) local_error = nullptr;
    if (!scan->has_failed && !spool_seal(spool, &local_error))
        abort_scan(scan, local_error);
    if (!scan->has_failed)
        scan->loader->spools[scan->node->index] = g_steal_pointer(&spool);
}

static bool read_section(void *context, Connection *connection, GError **error) {
    ChildScanJob *job = context;
    const ChildScan *scan = job->scan;
    const Node *node = scan->node;
    if (job->row_count)
        return fail_with_code(error, ERROR_FAILED, "the scan was interrupted after rows were spooled");
    g_auto(Buffer) sql = {};
    buffer_printf(&sql, "SELECT %s", node->select_list);
    query_append_keys(&sql, &scan->table_definition, job->range);
    query_append_condition(&sql, node);
    if (!node_start_query(connection, node, buffer_get_bytes(&sql), true, error))
        return false;
    bool ok = true;
    for (Row row; ok && connection_next_row(connection, &row); job->row_count++)
        ok = spool_add(scan->spool, &row, node->match_column, error);
    return node_finish_query(connection, node, ok ? error : nullptr) && ok;
}

static bool run_scan_job(void *argument, unsigned, GError **) {
    const ChildScanJob *job = argument;
    ChildScan *scan = job->scan;
    g_autoptr(GError) local_error = nullptr;
    const SpoolReaders *readers = &scan->loader->readers;
    if (!scan->has_failed &&
        (!snapshot_read(readers->snapshot, read_section, argument, &local_error) ||
         !rate_limiter_consume(readers->rate_limiter, job->row_count, readers->cancel, &local_error)))
        abort_scan(scan, local_error);
    finish_job(scan);
    return true;
}

static bool find_sections(void *context, Connection *connection, GError **error) {
    ChildScan *scan = context;
    unsigned section_count = sections_compute_count(
        scan->node->table, SECTIONS_PER_THREAD * scan->loader->readers.thread_count, MAX_SECTION_ROW_COUNT);
    return sections_find(&scan->sections, &scan->table_definition, section_count, 0, connection, error);
}

static bool start_scan(void *argument, unsigned, GError **) {
    ChildScan *scan = argument;
    g_autoptr(GError) local_error = nullptr;
    if (!snapshot_read(scan->loader->readers.snapshot, find_sections, scan, &local_error))
        abort_scan(scan, local_error);
    uint32_t section_count = scan->sections.starts.count;
    scan->jobs = g_new(ChildScanJob, section_count);
    scan->pending_job_count += section_count;
    for (uint32_t i = 0; i < section_count; i++) {
        scan->jobs[i] = (ChildScanJob){.scan = scan, .range = sections_get_range(&scan->sections, i)};
        pool_submit(scan->loader->readers.pool, run_scan_job, &scan->jobs[i]);
    }
    finish_job(scan);
    return true;
}

static Spool *open_spool(const Node *node, const Plan *plan, const char *directory, GError **error) {
    g_autofree Int128 *bounds = g_new(Int128, plan->sample_keys.count);
    for (uint32_t i = 0; i < plan->sample_keys.count; i++) {
        Bytes key = byte_set_get(&plan->sample_keys, i);
        bounds[i] = tuple_parse_integer(tuple_next_value(&key, node->parent->match.columns->len == 1));
    }
    return spool_new(directory, node->select_items->len, bounds, plan->sample_keys.count, error);
}

static void submit_scan(SpoolLoader *loader, const Node *node, const Plan *plan, const GPtrArray *producers,
                        const char *directory) {
    ChildScan *scan = &loader->scans[node->index];
    const Index *identity = node->table->identity;
    GPtrArray *leading_columns = arena_new_array(loader->arena);
    g_ptr_array_add(leading_columns, identity->columns->pdata[0]);
    scan->loader = loader;
    scan->node = node;
    scan->table_node = (Node){.table = node->table};
    scan->table_definition =
        (BoundDefinition){.root = &scan->table_node, .key.columns = leading_columns, .key_index = identity};
    scan->pending_job_count = 1;
    for (guint i = 0; i < producers->len && !scan->shared_scan; i++)
        scan->shared_scan = shared_scan_new(loader->arena, producers->pdata[i], node);
    g_autoptr(GError) local_error = nullptr;
    scan->spool = open_spool(node, plan, directory, &local_error);
    if (!scan->spool)
        abort_scan(scan, local_error);
    else if (scan->shared_scan)
        g_ptr_array_add(loader->shared_scans, scan);
    else
        pool_submit(loader->readers.pool, start_scan, scan);
}

SpoolLoader *spool_loader_start(SpoolReaders readers, const BoundDefinition *definition, const Plan *plan,
                                const GPtrArray *producers, const char *directory, SpoolBudget *budget) {
    Arena *arena = arena_new();
    size_t node_count = definition->nodes->len;
    SpoolLoader *loader = g_new(SpoolLoader, 1);
    *loader = (SpoolLoader){.arena = arena,
                            .readers = readers,
                            .node_count = node_count,
                            .spools = arena_alloc(arena, Spool *, node_count),
                            .scans = arena_alloc(arena, ChildScan, node_count),
                            .shared_scans = arena_new_array(arena)};
    /* Together, a dataset's spools are about as large as its JSON at most. */
    size_t spool_count = 0;
    for (size_t i = 1; plan->is_fresh && plan_get_total_weight(plan) < budget->bytes && i < node_count &&
                       spool_count < budget->spool_count;
         i++)
        if (should_spool(definition->nodes->pdata[i], plan)) {
            submit_scan(loader, definition->nodes->pdata[i], plan, producers, directory);
            spool_count++;
        }
    budget->spool_count -= spool_count;
    budget->bytes -= spool_count ? plan_get_total_weight(plan) : 0;
    return loader;
}

void spool_loader_free(SpoolLoader *loader) {
    for (size_t i = 0; i < loader->node_count; i++) {
        g_clear_pointer(&loader->spools[i], spool_free);
        g_clear_pointer(&loader->scans[i].spool, spool_free);
        sections_clear(&loader->scans[i].sections);
        g_free(loader->scans[i].jobs);
    }
    arena_free(loader->arena);
    g_free(loader);
}

bool spool_loader_shares_scan(const SpoolLoader *loader, const BoundDefinition *producer) {
    for (guint i = 0; i < loader->shared_scans->len; i++) {
        const ChildScan *scan = loader->shared_scans->pdata[i];
        if (!producer || shared_scan_get_producer(scan->shared_scan) == producer)
            return true;
    }
    return false;
}

void spool_loader_add_root(SpoolLoader *loader, const BoundDefinition *producer, const Row *root) {
    for (guint i = 0; i < loader->shared_scans->len; i++) {
        ChildScan *scan = loader->shared_scans->pdata[i];
        g_autoptr(GError) local_error = nullptr;
        if (shared_scan_get_producer(scan->shared_scan) == producer && !scan->has_failed &&
            !shared_scan_add_row(scan->shared_scan, root, scan->spool, &local_error))
            abort_scan(scan, local_error);
    }
}

void spool_loader_finish_shared_scans(SpoolLoader *loader) {
    while (loader->shared_scans->len)
        finish_job(g_ptr_array_steal_index(loader->shared_scans, 0));
}

Spool *const *spool_loader_get_spools(const SpoolLoader *loader) {
    return loader->spools;
}
