#include "export/feed/capture/schema_change.h"

#include "base/log.h"
#include "config/wildcard.h"
#include "db/binlog/ddl.h"

static const char ALTERED_REASON[] = "one of its tables was altered, emptied or replaced";

/* The primary key breaks ties in the order of rows. Without one, a unique index does. */
static bool has_primary_key(const Table *table) {
    return table->identity && table->identity->primary;
}

static bool has_generated_column(const GPtrArray *columns) {
    for (guint i = 0; i < columns->len; i++) {
        const char *expression = columns_get(columns, i)->expression;
        if (expression && *expression)
            return true;
    }
    return false;
}

static bool may_change_node(const Event *event, const Node *node, const Dependencies *dependencies) {
    bool uses_all_columns = field_has_wildcard(node->config->value, nullptr);
    DdlEffect effect = ddl_get_effect(event, node->table, uses_all_columns ? nullptr : dependencies->columns);
    return effect & DDL_VALUES || (effect & DDL_INDEXES && !has_primary_key(node->table)) ||
           (effect & DDL_COLUMN_TYPE && has_generated_column(dependencies->columns));
}

static bool is_node_table(const BoundDefinition *definition, const Table *table) {
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        if (node->table == table)
            return true;
    }
    return false;
}

/* If the binding was made after the DDL (`is_bound_later`), earlier events were traced with constraints that
 * they did not have. The stored layout hash, which prevents that for rows, covers only the visible columns of
 * the nodes' tables. */
static bool may_have_lost_changes(const Event *event, const Trace *trace, const TableWatch *watch,
                                  bool is_bound_later) {
    g_autoptr(GPtrArray) no_columns = g_ptr_array_new();
    DdlEffect effect =
        ddl_get_effect(event, watch->table, watch->on_update_of ? watch->on_update_of : no_columns);
    if (effect & DDL_VALUES)
        return true;
    bool is_layout_hashed = is_node_table(trace->definition, watch->table) && !watch->has_denied_columns &&
                            table_count_positions(watch->table) == watch->table->columns->len;
    return is_bound_later && (effect & DDL_CONSTRAINTS || (effect & DDL_LAYOUT && !is_layout_hashed));
}

static bool needs_sweep(const Event *event, const Trace *trace, bool is_bound_later) {
    const GPtrArray *nodes = trace->definition->nodes;
    for (guint i = 0; i < nodes->len; i++)
        if (may_change_node(event, nodes->pdata[i], &trace->dependencies[i]))
            return true;
    for (size_t i = 0; i < trace->watches.count; i++)
        if (may_have_lost_changes(event, trace, trace_get_watch(trace, i), is_bound_later))
            return true;
    return false;
}

static const Table *find_affected_table(const Event *event, const Binding *binding) {
    for (size_t i = 0; i < binding->trace->watches.count; i++) {
        const Table *table = trace_get_watch(binding->trace, i)->table;
        if (ddl_get_effect(event, table, nullptr))
            return table;
    }
    /* Resolving root keys also queries tables that are not watched. */
    for (guint i = 0; i < binding->catalog->tables->len; i++)
        if (ddl_get_effect(event, binding->catalog->tables->pdata[i], nullptr))
            return binding->catalog->tables->pdata[i];
    return nullptr;
}

/* DDL is logged before it is visible, but it holds its exclusive metadata locks until then. */
static bool wait_for_ddl(const DatasetCapture *capture, const Table *table, Connection *connection,
                         int64_t deadline, GError **error) {
    if (!table_locks_check_dataset(&capture->feed->table_locks, capture->dataset->config, connection,
                                   deadline, error))
        return false;
    /* A table that only starts a cascade is not among the dataset's. */
    g_autofree char *sql = g_strconcat("SELECT 1 FROM ", table->quoted_name, " LIMIT 0", nullptr);
    return connection_execute(connection, sql, error);
}

static bool rebind_dataset(DatasetCapture *capture, LogReader *reader, GError **error) {
    schema_cache_invalidate(&capture->feed->schema_cache);
    g_auto(Binding) binding = {};
    if (!binding_refresh_traced(&binding, capture->feed, capture->dataset, reader->connection, error) ||
        !log_reader_look_ahead(reader, error))
        return false;
    const Binding *previous = &capture->binding;
    /* The sweeper reads the reason for periodic sweeps again only after a requested sweep. */
    if (binding.definition->fingerprint != previous->definition->fingerprint ||
        !binding.trace->untraceable_reason != !previous->trace->untraceable_reason)
        capture->deferred_sweep_reason = ALTERED_REASON;
    if (!changed_tuples_set_trace(&capture->open.changes, binding.trace))
        capture->open.sweep_reason = ALTERED_REASON;
    /* The sealed tuples may be deferred ones, whose batch is already stored. */
    if (!changed_tuples_set_trace(&capture->sealed.changes, binding.trace))
        capture->open.sweep_reason = capture->sealed.sweep_reason = ALTERED_REASON;
    reference_sets_clear(&capture->references);
    xa_tracker_set_trace(&capture->xa, binding.trace);
    layout_history_build(&capture->layouts, binding.trace, &reader->lookahead);
    capture->bind_position = reader->lookahead.end.position;
    capture->feed->datasets[capture->dataset->index].untraceable_reason =
        g_intern_string(binding.trace->untraceable_reason);
    binding_clear(&capture->binding);
    capture->binding = binding;
    binding = (Binding){};
    return true;
}

bool schema_change_apply(DatasetCapture *capture, const Event *event, LogReader *reader,
                         int64_t lock_deadline) {
    const Table *table = find_affected_table(event, &capture->binding);
    if (!table)
        return false;
    bool is_bound_later = position_compare(binlog_get_position(reader->stream), &capture->bind_position) <= 0;
    if (needs_sweep(event, capture->binding.trace, is_bound_later))
        capture->deferred_sweep_reason = ALTERED_REASON;
    g_autoptr(GError) bind_error = nullptr;
    if (!wait_for_ddl(capture, table, reader->connection, lock_deadline, &bind_error) ||
        !rebind_dataset(capture, reader, &bind_error)) {
        log_debug("cannot bind `%s` after DDL: %s", capture->dataset->config->name,
                  error_get_message(bind_error));
        dataset_capture_invalidate(capture, ALTERED_REASON);
    }
    return true;
}
