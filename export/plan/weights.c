#include "export/plan/weights.h"

#include <math.h>

#include "db/sql.h"
#include "export/plan/density.h"

constexpr unsigned PROBE_COST_IN_ROWS = 12;
constexpr unsigned MAX_PROBE_COUNT = 50'000;

/* Children whose combined fraction of the document size is below this are not scanned. */
constexpr double MAX_MINOR_FRACTION = 1.0 / 3;

void samples_add(Samples *samples, Bytes tuple, double weight) {
    uint32_t sample_index = byte_set_add(&samples->tuples, tuple);
    if (sample_index == samples->weights.count)
        vector_append(&samples->weights, 0);
    samples->weights.items[sample_index] += weight;
}

void samples_clear(Samples *samples) {
    byte_set_clear(&samples->tuples);
    vector_clear(&samples->weights);
    samples->root_count = 0;
}

/* A child that contains the root's key can be scanned by range, without joining the root. */
static bool is_chain_start(const Node *node) {
    return !node->parent || node->joins_on_root_key ||
           (node_joins_on_leading_root_key(node) && node->parent->match.by_integer);
}

/* Through a secondary index, evaluating a row's size and `where` costs as much as exporting it, so means are
 * used instead. */
static bool is_counted_by_index(const Node *node) {
    return node->parent && node->match.index != node->table->identity &&
           node->table->estimated_row_count > SMALL_TABLE_ROWS;
}

/* Joining a large table two or more levels deep costs as much as exporting it. Returns N such that the join
 * starts from 1 in N of the chain's first rows, each weighted by N. */
static double compute_subsampling_factor(const SizeEstimates *estimates, const Node *node,
                                         SamplingResolution resolution) {
    if (resolution.full_scan || !node->parent || !node->parent->parent ||
        node->table->estimated_row_count <= SMALL_TABLE_ROWS)
        return 1;
    const Node *first = node, *second = node;
    for (; !is_chain_start(first); first = first->parent)
        second = first;
    return table_is_unique_on(first->table, second->match.sources)
               ? MAX(floor(resolution.descendants / estimate_row_size(estimates, first)), 1)
               : 1;
}

/* The rows that a chain starts from. */
typedef struct {
    KeyRange range;
    const char *condition; /* may be null */
    double subsampling_factor;
} ChainStart;

/* Joins the tables from the start of the chain down to `node`. Each is a subquery, so that `self` is its own
 * row. `next_node` is null for the last table, which supplies the weight. */
static void append_join_chain(Buffer *sql, const SizeEstimates *estimates, const Node *node,
                              const Node *next_node, ChainStart start) {
    const NodeEstimate *estimate = &estimates->nodes[node->index];
    bool is_first = is_chain_start(node), by_index = !next_node && is_counted_by_index(node);
    if (!is_first) {
        append_join_chain(sql, estimates, node->parent, node, start);
        sql_append(sql, " STRAIGHT_JOIN ");
    }
    sql_append(sql, "(SELECT ");
    for (guint i = 0; i < node->match.columns->len; i++)
        buffer_printf(sql, "self.%s %c%u, ", columns_get(node->match.columns, i)->quoted_name,
                      is_first ? 'k' : 'o', i);
    for (guint i = 0; next_node && i < next_node->match.sources->len; i++)
        buffer_printf(sql, "self.%s l%u, ", columns_get(next_node->match.sources, i)->quoted_name, i);
    if (next_node || by_index || !estimate->long_columns)
        buffer_printf(sql, "%.0f",
                      start.subsampling_factor * ceil((estimate->fixed_bytes + estimate->long_bytes) *
                                                      (by_index ? estimate->selectivity : 1)));
    else
        buffer_printf(sql, "%.0f * (%.0f + %s)", start.subsampling_factor, ceil(estimate->fixed_bytes),
                      estimate->long_columns);
    sql_append(sql, " w FROM ");
    query_append_table(sql, node->table, node->parent ? node->match.index : estimates->definition->key_index);
    sql_append(sql, " WHERE TRUE");
    if (is_first)
        query_append_range(sql, node->match.columns, start.range);
    if (is_first && start.condition)
        buffer_printf(sql, " AND %s", start.condition);
    if (is_first && start.subsampling_factor > 1)
        buffer_printf(sql, " AND CRC32(self.%s) %% %.0f = 0",
                      columns_get(next_node->match.sources, 0)->quoted_name, start.subsampling_factor);
    if (!by_index)
        query_append_condition(sql, node);
    buffer_printf(sql, ") n%zu", node->index);
    for (guint i = 0; !is_first && i < node->match.columns->len; i++)
        buffer_printf(sql, " %s n%zu.o%u = n%zu.l%u", i ? "AND" : "ON", node->index, i, node->parent->index,
                      i);
}

static void append_key_aliases(Buffer *sql, const GPtrArray *key) {
    for (guint i = 0; i < key->len; i++)
        buffer_printf(sql, "%sk%u", i ? ", " : "", i);
}

/* Roots of similar size with dense integer keys need no scan: a random key in each stride hits a row with a
 * probability equal to the key density. */
static bool append_probe_query(Buffer *sql, const SizeEstimates *estimates, const SampleRange *sample_range,
                               SamplingResolution resolution) {
    const Node *root = estimates->definition->root;
    const NodeEstimate *estimate = &estimates->nodes[0];
    double stride = floor(resolution.roots / ceil(estimate->fixed_bytes + estimate->long_bytes));
    if (!sample_range->end.data || !root->match.by_integer || estimates->roots_may_be_large || stride < 1)
        return false;
    Int128 low = tuple_parse_integer(sample_range->range.low), high = tuple_parse_integer(sample_range->end);
    double probe_count = (double)(high - low) / stride;
    if (probe_count * PROBE_COST_IN_ROWS > sample_range->expected_root_count || probe_count > MAX_PROBE_COUNT)
        return false;
    const char *key = columns_get(root->match.columns, 0)->quoted_name;
    buffer_printf(sql, "SELECT self.%s k0, %.0f * (%.0f + %s) w, %.0f r FROM ", key, stride,
                  ceil(estimate->fixed_bytes), estimate->long_columns ? estimate->long_columns : "0", stride);
    query_append_table(sql, root->table, estimates->definition->key_index);
    buffer_printf(sql, " WHERE self.%s IN (NULL", key);
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    for (Int128 start = low; start < high; start += (Int128)stride) {
        Int128 probe = start + (Int128)(g_rand_double(generator) * stride);
        if (probe < high) {
            buffer_append_char(sql, ',');
            tuple_append_integer(sql, probe);
        }
    }
    sql_append(sql, ")");
    query_append_condition(sql, root);
    return true;
}

/* Each sample has its key, and the bytes `w` and root count `r` that it represents. */
static void append_scan_query(Buffer *sql, const SizeEstimates *estimates, size_t node_index, KeyRange range,
                              SamplingResolution resolution, const char *condition) {
    double min_weight = floor(node_index ? resolution.descendants : resolution.roots);
    sql_append(sql, "SELECT ");
    append_key_aliases(sql, estimates->definition->key.columns);
    buffer_printf(sql, ", GREATEST(n%zu.w, %.0f) w, ", node_index, min_weight);
    if (node_index)
        sql_append(sql, "0 r FROM ");
    else
        buffer_printf(sql, "GREATEST(1, %.0f / n0.w) r FROM ", min_weight);
    ChainStart start = {.range = range,
                        .condition = condition,
                        .subsampling_factor = compute_subsampling_factor(
                            estimates, size_estimates_get_node(estimates, node_index), resolution)};
    append_join_chain(sql, estimates, size_estimates_get_node(estimates, node_index), nullptr, start);
    buffer_printf(sql, " WHERE RAND(%zu) * %.0fe0 < n%zu.w", node_index + 1, min_weight, node_index);
}

/* Whether `node` is large, indexed by the root's integer key, and has rows of uniform size. */
static bool is_uniform_child(const SizeEstimates *estimates, const Node *node) {
    for (guint i = 0; i < node->children->len; i++) {
        const Node *child = node->children->pdata[i];
        if (estimates->nodes[child->index].is_sampled)
            return false;
    }
    return estimates->nodes[node->index].is_sampled && node_joins_on_leading_root_key(node) &&
           node->parent->match.by_integer && node->match.index &&
           !estimates->nodes[node->index].long_columns && node->table->estimated_row_count > SMALL_TABLE_ROWS;
}

/* Adds the mean size of each minor child to `*mean_child_size`, and sets its entry in `hot_conditions` so
 * that only its hot ranges are scanned. */
static bool average_minor_children(const SizeEstimates *estimates, Connection *connection,
                                   const SampleRange *sample_range, SamplingResolution resolution,
                                   GPtrArray *hot_conditions, double *mean_child_size, GError **error) {
    for (size_t i = 1;
         sample_range->end.data && !resolution.full_scan && i < estimates->definition->nodes->len; i++) {
        const Node *node = size_estimates_get_node(estimates, i);
        double row_count = estimate_rows_per_parent(node), row_size = estimate_row_size(estimates, node);
        double child_size = row_count * row_size * estimates->nodes[i].selectivity;
        if (!is_uniform_child(estimates, node) ||
            *mean_child_size + child_size > MAX_MINOR_FRACTION * estimate_document_size(estimates))
            continue;
        g_auto(Buffer) condition = {};
        KeyInterval interval = {.low = tuple_parse_integer(sample_range->range.low),
                                .high = tuple_parse_integer(sample_range->end),
                                .expected_row_count = sample_range->expected_root_count * row_count,
                                .hot_row_count = resolution.heavy_root_weight / row_size};
        if (!density_find_hot_ranges(node, connection, interval, &condition, error))
            return false;
        hot_conditions->pdata[i] = condition.size ? g_strdup(buffer_get_string(&condition)) : nullptr;
        *mean_child_size += condition.size ? child_size : 0;
    }
    return true;
}

static void append_samples_by_root(Buffer *sql, const SizeEstimates *estimates,
                                   const SampleRange *sample_range, SamplingResolution resolution,
                                   const GPtrArray *hot_conditions) {
    const GPtrArray *key = estimates->definition->key.columns;
    sql_append(sql, "SELECT SUM(w) _rowfold_w, SUM(r) _rowfold_r");
    for (guint i = 0; i < key->len; i++)
        buffer_printf(sql, ", k%u _rowfold_%u", i, i);
    sql_append(sql, " FROM (");
    if (!append_probe_query(sql, estimates, sample_range, resolution))
        append_scan_query(sql, estimates, 0, sample_range->range, resolution, nullptr);
    for (size_t i = 1; i < estimates->definition->nodes->len; i++)
        if (estimates->nodes[i].is_sampled) {
            sql_append(sql, " UNION ALL ");
            append_scan_query(sql, estimates, i, sample_range->range, resolution, hot_conditions->pdata[i]);
        }
    sql_append(sql, ") samples GROUP BY ");
    append_key_aliases(sql, key);
}

bool weights_sample(const SizeEstimates *estimates, Connection *connection, const SampleRange *sample_range,
                    SamplingResolution resolution, Samples *samples, GError **error) {
    const BoundDefinition *definition = estimates->definition;
    const GPtrArray *key = definition->key.columns;
    g_autoptr(GPtrArray) hot_conditions = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(hot_conditions, (gint)definition->nodes->len);
    double mean_child_size = 0;
    if (!average_minor_children(estimates, connection, sample_range, resolution, hot_conditions,
                                &mean_child_size, error))
        return false;
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, key);
    sql_append(&sql, ", _rowfold_w, _rowfold_r FROM (");
    append_samples_by_root(&sql, estimates, sample_range, resolution, hot_conditions);
    /* Join the root, so that every key exists and sorts in its column's collation. */
    buffer_printf(&sql, ") _rowfold_sums %s ", definition->root->match.index ? "STRAIGHT_JOIN" : "JOIN");
    query_append_table(&sql, definition->root->table, definition->root->match.index);
    for (guint i = 0; i < key->len; i++)
        buffer_printf(&sql, " %s self.%s = _rowfold_%u", i ? "AND" : "WHERE",
                      columns_get(key, i)->quoted_name, i);
    query_append_condition(&sql, definition->root);
    sql_append(&sql, " ORDER BY ");
    query_append_columns(&sql, key);
    if (!connection_query(connection, buffer_get_bytes(&sql), error))
        return false;
    g_auto(Buffer) tuple = {};
    for (Row row; connection_next_row(connection, &row); tuple.size = 0) {
        for (guint i = 0; i < key->len; i++)
            tuple_append(&tuple, row_get_value(&row, i), i + 1 == key->len);
        double root_count = g_ascii_strtod(row.values[key->len + 1], nullptr);
        samples_add(samples, buffer_get_bytes(&tuple),
                    g_ascii_strtod(row.values[key->len], nullptr) + root_count * mean_child_size);
        samples->root_count += root_count;
    }
    return connection_finish_query(connection, error);
}
