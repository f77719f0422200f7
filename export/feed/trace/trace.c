#include "export/feed/trace/trace.h"

#include "db/sql.h"
#include "db/sql_tokens.h"
#include "export/document/bind/table_uses.h"
#include "export/feed/trace/cascades.h"
#include "export/feed/trace/table_kinds.h"

static void add_node(Trace *trace, const Node *node, GHashTable *function_names) {
    const Node *parent = node->parent;
    TraceStage stage = {.next_stage_index = NO_STAGE};
    if (parent)
        stage = (TraceStage){.match = match_new(parent->table, node->match.sources, node->match.columns),
                             .columns = parent->match.columns,
                             .next_stage_index = parent->index};
    vector_append(&trace->stages, stage);

    Dependencies dependencies = dependencies_analyze(trace->arena, node, function_names);
    trace->dependencies[node->index] = dependencies;
    if (!node->watched)
        return;
    if (dependencies.untraceable_reason && !trace->untraceable_reason)
        trace->untraceable_reason =
            arena_printf(trace->arena, "`%s` %s", node->table->name, dependencies.untraceable_reason);
    TableWatch watch = {.table = node->table,
                        .on_insert = true,
                        .on_delete = true,
                        .on_update_of = dependencies.columns,
                        .columns = node->match.columns,
                        .stage_index = node->index};
    vector_append(&trace->watches, watch);
}

static bool has_expressions(const BoundDefinition *definition) {
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        if (node->expressions->len)
            return true;
    }
    return false;
}

Trace *trace_new(const BoundDefinition *definition, Connection *connection, GError **error) {
    g_assert(definition && connection);
    g_autoptr(GHashTable) function_names = nullptr;
    if (has_expressions(definition)) {
        function_names = sql_load_function_names(connection, error);
        if (!function_names)
            return nullptr;
    }
    g_autoptr(Trace) trace = g_new(Trace, 1);
    Arena *arena = arena_new();
    *trace = (Trace){.arena = arena,
                     .definition = definition,
                     .dependencies = arena_alloc(arena, Dependencies, definition->nodes->len)};
    for (guint i = 0; i < definition->nodes->len; i++)
        add_node(trace, definition->nodes->pdata[i], function_names);
    if (!cascades_add(trace, connection, error) || !table_kinds_apply(trace, connection, error))
        return nullptr;
    return g_steal_pointer(&trace);
}

void trace_free(Trace *trace) {
    vector_clear(&trace->stages);
    vector_clear(&trace->watches);
    arena_free(trace->arena);
    g_free(trace);
}

void changed_tuples_init(ChangedTuples *changes, const Trace *trace) {
    *changes = (ChangedTuples){trace, g_new0(ByteSet, trace->stages.count)};
}

void changed_tuples_clear(ChangedTuples *changes) {
    for (size_t i = 0; changes->trace && i < changes->trace->stages.count; i++)
        byte_set_clear(&changes->stages[i]);
    g_free(changes->stages);
    *changes = (ChangedTuples){};
}

size_t changed_tuples_merge(ChangedTuples *changes, ChangedTuples *source) {
    size_t tuple_count = 0;
    for (size_t i = 0; i < changes->trace->stages.count; i++) {
        for (uint32_t j = 0; j < source->stages[i].count; j++)
            byte_set_add(&changes->stages[i], byte_set_get(&source->stages[i], j));
        byte_set_reset(&source->stages[i]);
        tuple_count += changes->stages[i].count;
    }
    return tuple_count;
}

GPtrArray *changed_tuples_list_tables(const ChangedTuples *changes) {
    GPtrArray *tables = g_ptr_array_new();
    const TraceStage *stages = changes->trace->stages.items;
    for (size_t i = 1; i < changes->trace->stages.count; i++)
        for (size_t j = i; changes->stages[i].count && j > 0; j = stages[j].next_stage_index)
            if (!g_ptr_array_find(tables, stages[j].match.table, nullptr))
                g_ptr_array_add(tables, (void *)stages[j].match.table);
    return tables;
}

static bool resolve_stage(const TraceStage *stage, const ByteSet *tuples, Connection *connection,
                          ByteSet *next_tuples, bool *limit_exceeded, GError **error) {
    g_auto(Buffer) sql = {};
    for (uint32_t first_index = 0; first_index < tuples->count && !*limit_exceeded; sql.size = 0) {
        TupleSpan span = query_next_span(tuples, first_index);
        sql_append(&sql, "SELECT ");
        query_append_tuple_columns(&sql, stage->columns);
        query_append_match(&sql, &stage->match, span);
        buffer_printf(&sql, " LIMIT %u", MAX_TRACED_TUPLE_COUNT);
        uint64_t row_count;
        if (!query_collect_tuples(connection, buffer_get_bytes(&sql), next_tuples, &row_count, error))
            return false;
        *limit_exceeded = row_count == MAX_TRACED_TUPLE_COUNT || next_tuples->count > MAX_TRACED_TUPLE_COUNT;
        first_index += span.count;
    }
    return true;
}

bool changed_tuples_resolve_roots(ChangedTuples *changes, Connection *connection, ByteSet *keys,
                                  bool *limit_exceeded, GError **error) {
    const Trace *trace = changes->trace;
    *limit_exceeded = false;
    g_autoptr(LockGuard) guard = definition_guard_locks(trace->definition, connection);
    /* A stage always has a higher index than its next stage. */
    for (size_t i = trace->stages.count - 1; i > 0; i--) {
        const TraceStage *stage = &trace->stages.items[i];
        if (!resolve_stage(stage, &changes->stages[i], connection, &changes->stages[stage->next_stage_index],
                           limit_exceeded, error))
            return false;
        byte_set_reset(&changes->stages[i]);
    }
    g_auto(Buffer) text = {};
    for (uint32_t i = 0; !*limit_exceeded && i < changes->stages[0].count; i++, text.size = 0) {
        key_append_text(&trace->definition->key, byte_set_get(&changes->stages[0], i), &text);
        byte_set_add(keys, buffer_get_bytes(&text));
    }
    byte_set_reset(&changes->stages[0]);
    return true;
}
