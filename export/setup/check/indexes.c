/* Finds joins and key ranges that would scan a table for every window. */
#include "export/setup/check/checks.h"

#include <inttypes.h>

#include "db/sql.h"

constexpr unsigned MAX_SCANNED_ROW_COUNT = 50'000;
constexpr unsigned MAX_INDEX_NAME_LENGTH = 64;
constexpr unsigned MAX_INDEX_PREFIX_LENGTH = 191;

void check_suggest_index(CheckContext *context, const Table *table, const GPtrArray *columns) {
    g_auto(Buffer) name = {};
    g_auto(Buffer) key_parts = {};
    buffer_printf(&name, "rowfold");
    for (guint i = 0; i < columns->len; i++) {
        const Column *column = columns_get(columns, i);
        bool needs_prefix = g_str_has_suffix(column->data_type, "text") ||
                            g_str_has_suffix(column->data_type, "blob") ||
                            column->length > 4 * MAX_INDEX_PREFIX_LENGTH;
        buffer_printf(&name, "_%s", column->name);
        buffer_printf(&key_parts, "%s%s", i ? ", " : "", column->quoted_name);
        if (needs_prefix)
            buffer_printf(&key_parts, "(%u)", MAX_INDEX_PREFIX_LENGTH);
    }
    const char *full_name = buffer_get_string(&name);
    g_autofree char *truncated_name =
        g_utf8_substring(full_name, 0, MIN(g_utf8_strlen(full_name, -1), MAX_INDEX_NAME_LENGTH));
    findings_add_hint(context->findings, "CREATE INDEX %s ON %s (%s);",
                      sql_quote_identifier(context->arena, truncated_name), table->quoted_name,
                      buffer_get_string(&key_parts));
}

static const char *get_config_location(const Node *node) {
    return node->config->table.location;
}

/* The server compares text with a number as numbers, which no index on the text can serve. */
static const Column *find_text_compared_as_number(const Match *match) {
    for (guint i = 0; i < match->columns->len; i++)
        if (columns_get(match->columns, i)->collation &&
            type_is_number(columns_get(match->sources, i)->format.type))
            return columns_get(match->columns, i);
    return nullptr;
}

static void check_node_index(CheckContext *context, const BoundDefinition *definition, const Node *node) {
    const Table *table = node->table;
    FindingKind kind = table->estimated_row_count > MAX_SCANNED_ROW_COUNT ? FINDING_ERROR : FINDING_WARNING;
    const Column *mismatched_column = node->parent ? find_text_compared_as_number(&node->match) : nullptr;
    if (mismatched_column) {
        findings_add(context->findings, kind,
                     "%s: `%s`.`%s` is text joined to a number, so no index can serve the join",
                     get_config_location(node), table->name, mismatched_column->name);
        findings_add_hint(context->findings, "use the same type for both columns");
    } else if (!table->is_view && !(node->parent ? node->match.index : definition->key_index)) {
        findings_add(context->findings, kind,
                     "%s: no index serves this %s, so each window scans `%s` (about %" PRIu64 " rows)",
                     get_config_location(node), node->parent ? "join" : "key", table->name,
                     table->estimated_row_count);
        check_suggest_index(context, table, node->match.columns);
    }
}

/* The feed executes each join in reverse, from a changed row to its parents. */
static void check_parent_index(CheckContext *context, const Node *node) {
    const Table *parent_table = node->parent->table;
    if (!node->watched || parent_table->is_view ||
        parent_table->estimated_row_count <= MAX_SCANNED_ROW_COUNT ||
        table_find_index(parent_table, node->match.sources))
        return;
    findings_add(context->findings, FINDING_WARNING,
                 "%s: to trace a change to `%s`, the feed scans `%s` (about %" PRIu64 " rows)",
                 get_config_location(node), node->table->name, parent_table->name,
                 parent_table->estimated_row_count);
    check_suggest_index(context, parent_table, node->match.sources);
}

void check_indexes(CheckContext *context, const BoundDefinition *definition) {
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        check_node_index(context, definition, node);
        if (node->parent && definition->dataset->topic && context->mode != CAPTURE_SWEEP)
            check_parent_index(context, node);
    }
}
