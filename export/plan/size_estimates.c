#include "export/plan/size_estimates.h"

#include "db/result.h"
#include "db/sql.h"

constexpr int PROBE_ROW_COUNT = 200;
constexpr unsigned MAX_SHORT_COLUMN_LENGTH = 255;
constexpr unsigned MAX_TEXT_LENGTH = 65'535;
constexpr int EXPRESSION_SIZE = 8;
constexpr unsigned STORED_ROW_OVERHEAD = 100;

static bool is_long_column(const SelectItem *item) {
    const Column *column = item->column;
    return column && (item->type == TYPE_JSON ||
                      (!type_is_number(item->type) && column->length > MAX_SHORT_COLUMN_LENGTH));
}

/* Appends the sum as a balanced tree: the server recurses once per level, on a small thread stack. */
static void append_sum(Buffer *sql, const char *const *terms, size_t term_count) {
    if (term_count == 1) {
        sql_append(sql, terms[0]);
        return;
    }
    sql_append(sql, "(");
    append_sum(sql, terms, term_count / 2);
    sql_append(sql, " + ");
    append_sum(sql, terms + term_count / 2, term_count - term_count / 2);
    sql_append(sql, ")");
}

static const char *format_length_sum(Arena *arena, const Node *node, bool for_long_columns,
                                     bool with_expressions) {
    g_autoptr(GPtrArray) terms = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < node->select_items->len; i++) {
        const SelectItem *item = node_get_select_item(node, i);
        if (!item->rendered || is_long_column(item) != for_long_columns)
            continue;
        g_ptr_array_add(terms, item->column || with_expressions
                                   ? g_strdup_printf("IFNULL(LENGTH(%s), 4)%s", item->sql,
                                                     item->type == TYPE_BINARY ? " * 4 DIV 3" : "")
                                   : g_strdup_printf("%d", EXPRESSION_SIZE));
    }
    if (!terms->len)
        return nullptr;
    g_auto(Buffer) sum = {};
    append_sum(&sum, (const char *const *)terms->pdata, terms->len);
    return arena_strdup(arena, buffer_get_string(&sum));
}

static double compute_literal_size(const RenderProgram *program) {
    size_t size = program->suffix.size;
    for (size_t i = 0; i < program->step_count; i++)
        size += program->steps[i].prefix.size + 1;
    return (double)size;
}

static Result *query_mean_sizes(const SizeEstimates *estimates, const Node *node, bool with_expressions,
                                Connection *connection, GError **error) {
    const char *short_columns = format_length_sum(estimates->arena, node, false, with_expressions);
    const char *long_columns = estimates->nodes[node->index].long_columns;
    g_autofree char *sql = g_strdup_printf(
        "SELECT AVG(s), AVG(l), AVG(p) FROM (SELECT %s s, %s l, %s IS TRUE p FROM %s self LIMIT %d) probe",
        short_columns ? short_columns : "0", long_columns ? long_columns : "0",
        node->where && with_expressions ? node->where : "1", node->table->quoted_name, PROBE_ROW_COUNT);
    return result_query(connection, sql, error);
}

static bool probe_node(SizeEstimates *estimates, const Node *node, Connection *connection, GError **error) {
    NodeEstimate *estimate = &estimates->nodes[node->index];
    if (node->shape == SHAPE_AGGREGATE) {
        estimate->fixed_bytes = EXPRESSION_SIZE;
        return true;
    }
    estimate->long_columns = format_length_sum(estimates->arena, node, true, false);
    /* An expression may fail on rows that belong to no document. */
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(Result) means = query_mean_sizes(estimates, node, true, connection, &local_error);
    if (error_has_code(local_error, ERROR_QUERY))
        means = query_mean_sizes(estimates, node, false, connection, error);
    else if (local_error)
        return fail_with_cause(error, &local_error);
    if (!means)
        return false;
    estimate->fixed_bytes = compute_literal_size(&node->value) + compute_literal_size(&node->name) + 1 +
                            result_get_double(means, 0, 0);
    estimate->long_bytes = result_get_double(means, 0, 1);
    estimate->selectivity = MAX(result_get_double(means, 0, 2), 0.1);
    return true;
}

double estimate_rows_per_parent(const Node *node) {
    double row_count = (double)MAX(node->table->estimated_row_count, 1) /
                       (double)MAX(node->parent->table->estimated_row_count, 1);
    return node->shape == SHAPE_ONE || node->shape == SHAPE_AGGREGATE ? 1
           : node->limit                                              ? MIN(row_count, node->limit)
                                                                      : row_count;
}

double estimate_row_size(const SizeEstimates *estimates, const Node *node) {
    double row_size = estimates->nodes[node->index].fixed_bytes + estimates->nodes[node->index].long_bytes;
    for (guint i = 0; i < node->children->len; i++) {
        const Node *child = node->children->pdata[i];
        if (estimates->nodes[child->index].is_sampled)
            row_size += estimate_rows_per_parent(child) * estimate_row_size(estimates, child);
    }
    return row_size;
}

static bool mark_sampled_nodes(SizeEstimates *estimates, const Node *node) {
    bool is_single = node->shape == SHAPE_ONE && table_is_unique_on(node->table, node->match.columns);
    bool unindexed = node->parent && !node->match.index;
    if (node->shape == SHAPE_AGGREGATE || node->dictionary_index != NO_DICTIONARY ||
        (node->limit && !is_single) || (unindexed && node->table->estimated_row_count > SMALL_TABLE_ROWS))
        return false;
    NodeEstimate *estimate = &estimates->nodes[node->index];
    estimate->is_sampled = !is_single || estimate->long_columns;
    for (guint i = 0; i < node->children->len; i++)
        estimate->is_sampled |= mark_sampled_nodes(estimates, node->children->pdata[i]);
    return estimate->is_sampled;
}

static bool has_unbounded_column(const Node *node) {
    for (guint i = 0; i < node->select_items->len; i++) {
        const SelectItem *item = node_get_select_item(node, i);
        if (item->rendered && is_long_column(item) &&
            (item->type == TYPE_JSON || item->column->length > MAX_TEXT_LENGTH))
            return true;
    }
    return false;
}

/* If the probed rows account for the table's stored size, much larger rows are unlikely. */
static bool detect_large_roots(SizeEstimates *estimates, Connection *connection, GError **error) {
    const Node *root = estimates->definition->root;
    estimates->roots_may_be_large = has_unbounded_column(root);
    if (!estimates->roots_may_be_large || root->table->estimated_row_count <= SMALL_TABLE_ROWS)
        return true;
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT avg_row_length FROM information_schema.tables WHERE table_schema = ");
    sql_append_string(&sql, bytes_from_string(root->table->database));
    sql_append(&sql, " AND table_name = ");
    sql_append_string(&sql, bytes_from_string(root->table->name));
    g_autoptr(Result) statistics = result_query(connection, buffer_get_string(&sql), error);
    if (!statistics)
        return false;
    double probed_size = estimates->nodes[0].fixed_bytes + estimates->nodes[0].long_bytes;
    estimates->roots_may_be_large =
        result_get_double(statistics, 0, 0) > 1.5 * probed_size + STORED_ROW_OVERHEAD;
    return true;
}

SizeEstimates *size_estimates_new(const BoundDefinition *definition, Connection *connection, GError **error) {
    g_autoptr(SizeEstimates) estimates = g_new(SizeEstimates, 1);
    Arena *arena = arena_new();
    *estimates = (SizeEstimates){.definition = definition,
                                 .arena = arena,
                                 .nodes = arena_alloc(arena, NodeEstimate, definition->nodes->len)};
    for (guint i = 0; i < definition->nodes->len; i++)
        if (!probe_node(estimates, size_estimates_get_node(estimates, i), connection, error))
            return nullptr;
    if (!detect_large_roots(estimates, connection, error))
        return nullptr;
    mark_sampled_nodes(estimates, definition->root);
    for (guint i = definition->nodes->len - 1; i > 0; i--) {
        const Node *node = size_estimates_get_node(estimates, i);
        if (!estimates->nodes[i].is_sampled)
            estimates->nodes[node->parent->index].fixed_bytes +=
                estimate_rows_per_parent(node) * estimate_row_size(estimates, node);
    }
    return g_steal_pointer(&estimates);
}

void size_estimates_free(SizeEstimates *estimates) {
    arena_free(estimates->arena);
    g_free(estimates);
}

double estimate_document_size(const SizeEstimates *estimates) {
    return estimate_row_size(estimates, estimates->definition->root);
}

double estimate_root_count(const SizeEstimates *estimates) {
    return (double)estimates->definition->root->table->estimated_row_count * estimates->nodes[0].selectivity;
}

double estimate_min_root_size(const SizeEstimates *estimates) {
    return estimates->nodes[0].fixed_bytes;
}
