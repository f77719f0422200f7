#include "export/document/bind/limit_query.h"

#include <inttypes.h>

#include "db/sql.h"
#include "export/document/bind/match.h"

constexpr unsigned MAX_TIE_BRANCH_COUNT = 4;

/* Whether the values of `column` pass through a UNION unchanged, and an index lookup finds each of them. */
static bool is_seekable(const Column *column) {
    ValueType type = column->format.type;
    return type != TYPE_BIT && type != TYPE_JSON && type != TYPE_GEOMETRY && type != TYPE_VECTOR &&
           !column->is_two_digit_year && !(column->rejects_surrogates && column->is_bmp_only);
}

static bool can_seek(const Node *node) {
    const Match *match = &node->match;
    const Index *identity = node->table->identity;
    if (!node->limit || !node->server_order || match->is_unique || !identity || !identity->seekable)
        return false;
    for (guint i = 0; i < match->columns->len; i++) {
        const Column *column = columns_get(match->columns, i);
        if (!is_seekable(column) || !match_has_same_comparison(column, columns_get(match->sources, i)))
            return false;
    }
    for (size_t i = 0; i < node->order_terms.count; i++)
        if (!is_seekable(node->order_terms.items[i].column))
            return false;
    return !match_has_unsafe_collation(match);
}

/* Returns the position of the first order term from `term_index` that varies within one parent's rows. */
static size_t skip_join_terms(const Node *node, size_t term_index) {
    while (term_index < node->order_terms.count &&
           columns_contain(node->match.columns, node->order_terms.items[term_index].column))
        term_index++;
    return term_index;
}

static void append_index_parts(OrderTerms *parts, const Index *index, const GPtrArray *excluded_columns) {
    for (guint i = 0; i < index->columns->len; i++)
        if (!excluded_columns || !columns_contain(excluded_columns, columns_get(index->columns, i)))
            vector_append(parts,
                          (OrderTerm){columns_get(index->columns, i), index->descending_mask >> i & 1});
}

/* Returns the end of the order terms that a forward or backward scan of `index` satisfies; 0 if none. */
static size_t find_covered_term_end(const Node *node, const Index *index) {
    const Table *table = node->table;
    const GPtrArray *join_columns = node->match.columns;
    if (!index->seekable || index->partial ||
        index_count_leading_columns(index, join_columns) < join_columns->len)
        return 0;
    AUTO_VECTOR(OrderTerm) parts = {};
    append_index_parts(&parts, index, nullptr);
    /* InnoDB appends the primary key to each secondary index. */
    if (table->transactional && !table->identity->partial)
        append_index_parts(&parts, table->identity, index->columns);

    size_t term_end = 0, term_index = skip_join_terms(node, 0);
    bool is_backward = false;
    for (size_t i = join_columns->len; i < parts.count && term_index < node->order_terms.count; i++) {
        OrderTerm part = parts.items[i], term = node->order_terms.items[term_index];
        if (part.column != term.column || (term_end && is_backward != (part.descending != term.descending)))
            break;
        is_backward = part.descending != term.descending;
        term_end = term_index = skip_join_terms(node, term_index + 1);
    }
    return term_end;
}

/* An index that covers only some terms does not decide between rows that tie with the last of its first rows.
 * For example, a backward scan for `created DESC, id` returns equal times by descending id. */
static void plan_tie_branches(const Node *node, LimitPlan *plan) {
    plan->tie_branch_count = 1;
    for (size_t i = skip_join_terms(node, 0); i < plan->covered_term_end; i = skip_join_terms(node, i + 1)) {
        if (!node->order_terms.items[i].column->nullable)
            continue;
        if (plan->tie_branch_count == MAX_TIE_BRANCH_COUNT)
            plan->covered_term_end = i;
        else
            plan->tie_branch_count *= 2;
    }
}

LimitPlan limit_query_plan(const Node *node) {
    LimitPlan plan = {};
    if (!can_seek(node))
        return plan;
    for (guint i = 0; i < node->table->indexes->len; i++) {
        const Index *index = node->table->indexes->pdata[i];
        size_t term_end = find_covered_term_end(node, index);
        if (term_end > plan.covered_term_end)
            plan = (LimitPlan){.index = index, .covered_term_end = term_end, .row_count = node->limit};
    }
    if (plan.index && plan.covered_term_end < node->order_terms.count)
        plan_tie_branches(node, &plan);
    return plan;
}

/* The subqueries for one tuple. */
typedef struct {
    Buffer *sql;
    const Node *node;
    LimitPlan plan;
    Bytes tuple;
    uint32_t ordinal;
} Seek;

static void append_parent_rows(const Seek *seek) {
    sql_append(seek->sql, " FROM ");
    query_append_table(seek->sql, seek->node->table, seek->plan.index);
    sql_append(seek->sql, " WHERE TRUE");
    query_append_equality(seek->sql, seek->node->match.columns, seek->tuple);
    query_append_condition(seek->sql, seek->node);
}

static void append_order_by(const Seek *seek, size_t term_start, size_t term_end) {
    const Node *node = seek->node;
    const char *separator = " ORDER BY ";
    for (size_t i = skip_join_terms(node, term_start); i < term_end; i = skip_join_terms(node, i + 1)) {
        OrderTerm term = node->order_terms.items[i];
        buffer_printf(seek->sql, "%sself.%s%s", separator, term.column->quoted_name,
                      term.descending ? " DESC" : "");
        separator = ", ";
    }
}

/* Selects the row's identity and sort values. A UNION would turn an ENUM or SET into text, which sorts
 * differently. */
static void start_branch(const Seek *seek) {
    const Node *node = seek->node;
    const GPtrArray *identity = node->table->identity->columns;
    buffer_printf(seek->sql, "(SELECT %u _rowfold_n", seek->ordinal);
    for (guint i = 0; i < identity->len; i++)
        buffer_printf(seek->sql, ", self.%s _rowfold_%u", columns_get(identity, i)->quoted_name, i);
    for (size_t i = 0; i < node->order_terms.count; i++) {
        const Column *column = node->order_terms.items[i].column;
        buffer_printf(seek->sql, ", %sself.%s%s _rowfold_order_%zu", column->labels ? "CAST(" : "",
                      column->quoted_name, column->labels ? " AS UNSIGNED)" : "", i);
    }
    append_parent_rows(seek);
}

static void append_leading_rows(const Seek *seek) {
    start_branch(seek);
    append_order_by(seek, 0, seek->plan.covered_term_end);
    buffer_printf(seek->sql, " LIMIT %" PRIu64 ")", seek->plan.row_count);
}

/* Selects the first rows whose covered terms equal those of the last leading row, except that the nth
 * nullable term is NULL if bit n of `null_mask` is set. `<=>` cannot replace the mask: MariaDB may optimize
 * `<=> (SELECT ...)` as IS NULL. */
static void append_tied_rows(const Seek *seek, unsigned null_mask) {
    const Node *node = seek->node;
    size_t term_end = seek->plan.covered_term_end;
    start_branch(seek);
    for (size_t i = skip_join_terms(node, 0); i < term_end; i = skip_join_terms(node, i + 1)) {
        const Column *column = node->order_terms.items[i].column;
        bool is_null = column->nullable && (null_mask & 1);
        null_mask >>= column->nullable;
        if (is_null) {
            buffer_printf(seek->sql, " AND self.%s IS NULL", column->quoted_name);
            continue;
        }
        buffer_printf(seek->sql, " AND self.%s = (SELECT self.%s", column->quoted_name, column->quoted_name);
        append_parent_rows(seek);
        append_order_by(seek, 0, term_end);
        buffer_printf(seek->sql, " LIMIT %" PRIu64 ", 1)", seek->plan.row_count - 1);
    }
    append_order_by(seek, term_end, node->order_terms.count);
    buffer_printf(seek->sql, " LIMIT %" PRIu64 ")", seek->plan.row_count);
}

/* The select list stays outside the UNION, and the sort precedes the join, so that no rendered value passes
 * through a temporary table, which could change its type. */
void limit_query_append(Buffer *sql, const Node *node, LimitPlan plan, TupleSpan span) {
    g_assert(plan.index && span.count);
    sql_append(sql, " FROM (");
    for (uint32_t i = 0; i < span.count; i++) {
        Seek seek = {sql, node, plan, byte_set_get(span.set, span.first_index + i), i + 1};
        sql_append(sql, i ? " UNION " : "");
        append_leading_rows(&seek);
        for (unsigned null_mask = 0; null_mask < plan.tie_branch_count; null_mask++) {
            sql_append(sql, " UNION ");
            append_tied_rows(&seek, null_mask);
        }
    }
    const Index *identity = node->table->identity;
    sql_append(sql, ") _rowfold_keys STRAIGHT_JOIN ");
    query_append_table(sql, node->table, identity);
    for (guint i = 0; i < identity->columns->len; i++)
        buffer_printf(sql, " %s self.%s = _rowfold_%u", i ? "AND" : "WHERE",
                      columns_get(identity->columns, i)->quoted_name, i);
    sql_append(sql, " ORDER BY " QUERY_ORDINAL);
    for (size_t i = 0; i < node->order_terms.count; i++)
        buffer_printf(sql, ", _rowfold_order_%zu%s", i, node->order_terms.items[i].descending ? " DESC" : "");
}
