#include "export/setup/check/checks.h"

#include "export/feed/capture/binlog_capture.h"
#include "export/feed/capture/poll_capture.h"
#include "export/feed/repair/sweeper.h"

static const char *format_duration(CheckContext *context, int64_t duration) {
    return arena_adopt(context->arena, findings_format_duration(duration), g_free);
}

static const char *format_sweep_latency(CheckContext *context, const DatasetConfig *dataset) {
    const Config *config = context->config;
    return arena_printf(context->arena, "by sweep, within %s%s plus the sweep itself",
                        format_duration(context, sweeper_compute_period(config, dataset, 0)),
                        dataset->sweep || config->feed.sweep ? "" : " (or ten times the sweep duration)");
}

static const Column *check_polled_node(CheckContext *context, const DatasetConfig *dataset,
                                       const Node *node) {
    const Column *column = context->mode == CAPTURE_POLL ? poll_get_column(node) : nullptr;
    if (!column)
        return nullptr;
    findings_add(context->findings, FINDING_OK, "`%s`: by polling `%s`, within %s; deletes and moves %s",
                 node->table->name, column->name,
                 format_duration(context, config_get_interval(context->config, dataset, POLL_INTERVAL)),
                 format_sweep_latency(context, dataset));
    if (!poll_column_has_time_zone(column))
        findings_add(
            context->findings, FINDING_OK,
            "`%s`.`%s` may be written in UTC or in the server's time zone; in any other, changes are "
            "found %s",
            node->table->name, column->name, format_sweep_latency(context, dataset));
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_ptr_array_add(columns, (void *)column);
    if (!node->table->is_view && !table_find_index(node->table, columns)) {
        findings_add(context->findings, FINDING_WARNING, "each poll scans `%s`", node->table->name);
        check_suggest_index(context, node->table, columns);
    }
    return column;
}

static const Node *find_enclosing_dictionary(const Node *node) {
    while (node && node->dictionary_index == NO_DICTIONARY)
        node = node->parent;
    return node;
}

static void check_node_changes(CheckContext *context, const Trace *trace, const Node *node) {
    const DatasetConfig *dataset = trace->definition->dataset;
    const char *table_name = node->table->name;
    const char *untraceable_reason = trace->dependencies[node->index].untraceable_reason;
    const Node *dictionary_node = find_enclosing_dictionary(node);
    if (!node->watched) {
        findings_add(context->findings, FINDING_OK, "`%s`: not watched; exact as of the last run or sweep",
                     table_name);
    } else if (context->mode == CAPTURE_BINLOG && untraceable_reason) {
        findings_add(context->findings, FINDING_OK, "`%s`: %s, because it %s", table_name,
                     format_sweep_latency(context, dataset), untraceable_reason);
    } else if (context->mode == CAPTURE_BINLOG) {
        findings_add(
            context->findings, FINDING_OK, "`%s`: by binlog, within %s", table_name,
            format_duration(context, config_get_interval(context->config, dataset, BINLOG_INTERVAL)));
    } else if (check_polled_node(context, dataset, node)) {
        return;
    } else if (dictionary_node) {
        const DictionaryConfig *dictionary =
            context->config->dictionaries->pdata[dictionary_node->dictionary_index];
        findings_add(context->findings, FINDING_OK, "`%s`: by refresh, within %s, or %s", table_name,
                     format_duration(context, dictionary->refresh), format_sweep_latency(context, dataset));
    } else {
        findings_add(context->findings, FINDING_OK, "`%s`: %s", table_name,
                     format_sweep_latency(context, dataset));
    }
}

/* Returns null if every logged value of `column` can be read. */
static const char *get_unreadable_reason(const Column *column) {
    if (column->is_virtual)
        return "it is a virtual column, whose value is not logged";
    for (guint i = 0; column->labels && i < column->labels->len; i++)
        if (!column_has_exact_label(column, i))
            return "the server reports one of its labels with `?`, which can stand for another character; "
                   "rows "
                   "with other labels are traced";
    return nullptr;
}

static void check_join_columns(CheckContext *context, const TableWatch *watch, GHashTable *reported) {
    for (guint i = 0; watch->columns && i < watch->columns->len; i++) {
        const Column *column = columns_get(watch->columns, i);
        const char *reason = get_unreadable_reason(column);
        const char *name = arena_printf(context->arena, "`%s`.`%s`", watch->table->name, column->name);
        if (reason && g_hash_table_add(reported, (void *)name))
            findings_add(context->findings, FINDING_WARNING,
                         "a write starts a sweep if its roots must be found by %s, because %s", name, reason);
    }
}

void check_changes(CheckContext *context, const BoundDefinition *definition) {
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(Trace) trace = trace_new(definition, context->connection, &local_error);
    if (!trace) {
        findings_add_error(context->findings, local_error);
        return;
    }
    g_autoptr(GHashTable) reported = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        bool untraceable = trace->dependencies[i].untraceable_reason != nullptr;
        if (g_hash_table_add(reported,
                             (void *)arena_printf(context->arena, "%s %d %d", node->table->quoted_name,
                                                  node->watched, untraceable)))
            check_node_changes(context, trace, node);
    }
    for (size_t i = 0; context->mode == CAPTURE_BINLOG && i < trace->watches.count; i++) {
        const char *reason = trace_get_watch(trace, i)->sweep_reason;
        if (reason && g_hash_table_add(reported, (void *)reason))
            findings_add(context->findings, FINDING_OK, "a sweep starts immediately when %s", reason);
        check_join_columns(context, trace_get_watch(trace, i), reported);
    }
    if (context->mode == CAPTURE_BINLOG && !trace->untraceable_reason)
        findings_add(
            context->findings, FINDING_OK,
            "writes under sql_log_bin = 0: by the next export, or by sweep after %s with no export or sweep",
            format_duration(context, sweeper_get_max_comparison_age(context->config, definition->dataset)));
    if (context->mode == CAPTURE_BINLOG && trace->untraceable_reason)
        findings_add(context->findings, FINDING_WARNING,
                     "the entire dataset is swept periodically, because %s", trace->untraceable_reason);
}
