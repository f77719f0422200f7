#include "export/feed/trace/cascades.h"

#include "db/foreign_keys.h"

typedef struct {
    Trace *trace;
    Connection *connection;
    GPtrArray *tables;        /* every Table already loaded */
    GHashTable *foreign_keys; /* by Table */
    const Node *node;         /* whose rows the cascades change */
    GHashTable *visited;
} CascadeSearch;

/* A change that can modify the node's rows: a delete from `table`, or an update of its `updated_columns`.
 * The other column lists specify how to find the root keys from the changed row; each is null if unusable. */
typedef struct {
    const Table *table;
    const GPtrArray *updated_columns; /* null for a delete */
    const GPtrArray *join_columns;    /* columns of `table` with the node's join values */
    /* Otherwise: the node's rows still exist, and their `lookup_columns` equal `lookup_sources` of
     * `table`. */
    const GPtrArray *lookup_sources, *lookup_columns;
    bool is_cascaded; /* false for a change to the node's own table, where the search starts */
    CascadeReference reference;
} CascadeTrigger;

static bool has_common_column(const GPtrArray *left, const GPtrArray *right) {
    for (guint i = 0; i < left->len; i++)
        if (columns_contain(right, columns_get(left, i)))
            return true;
    return false;
}

/* Returns the parent columns that `columns` reference; null unless `foreign_key` includes them all. */
static const GPtrArray *map_to_parent_columns(Arena *arena, const GPtrArray *columns,
                                              const ForeignKey *foreign_key,
                                              const GPtrArray *referenced_columns) {
    GPtrArray *parent_columns = arena_new_array(arena);
    for (guint i = 0, column_index; columns && i < columns->len; i++) {
        if (!g_ptr_array_find(foreign_key->columns, columns->pdata[i], &column_index))
            return nullptr;
        g_ptr_array_add(parent_columns, referenced_columns->pdata[column_index]);
    }
    return columns ? parent_columns : nullptr;
}

/* Under a collation, the value in the other table may be `ABC` where the key is `abc`. */
static bool has_exact_values(const GPtrArray *columns) {
    for (guint i = 0; i < columns->len; i++)
        if (columns_get(columns, i)->collation)
            return false;
    return true;
}

static const Table *find_parent_table(const CascadeSearch *search, const ForeignKey *foreign_key) {
    /* A table that the configuration spells in two ways is loaded twice. is_covered_by_parent_join needs the
     * parent node's copy. */
    const Node *parent = search->node->parent;
    if (parent && table_has_name(parent->table, foreign_key->parent_database, foreign_key->parent_table))
        return parent->table;
    for (guint i = 0; i < search->tables->len; i++) {
        const Table *table = search->tables->pdata[i];
        if (table_has_name(table, foreign_key->parent_database, foreign_key->parent_table))
            return table;
    }
    return nullptr;
}

/* Sets `*table` to null and marks the trace untraceable if the account cannot read the parent table. */
static bool load_parent_table(CascadeSearch *search, const ForeignKey *foreign_key, const Table **table,
                              GPtrArray *referenced_columns, GError **error) {
    Arena *arena = search->trace->arena;
    const char *name = arena_printf(arena, "%s.%s", foreign_key->parent_database, foreign_key->parent_table);
    g_autoptr(GError) local_error = nullptr;
    *table = find_parent_table(search, foreign_key);
    if (!*table)
        *table = schema_load_table_in_database(arena, search->connection, foreign_key->parent_database,
                                               foreign_key->parent_table, &local_error);
    for (guint i = 0; !local_error && i < foreign_key->parent_columns->len; i++)
        g_ptr_array_add(referenced_columns, (void *)table_find_column(
                                                *table, foreign_key->parent_columns->pdata[i], &local_error));
    if (!local_error) {
        if (!g_ptr_array_find(search->tables, *table, nullptr))
            g_ptr_array_add(search->tables, (void *)*table);
        return true;
    }
    *table = nullptr;
    search->trace->untraceable_reason =
        arena_printf(arena, "changes cascade from `%s`, which this account may not read", name);
    if (error_has_code(local_error, ERROR_USAGE) || error_has_code(local_error, ERROR_DENIED))
        return true;
    return fail_with_cause(error, &local_error);
}

static bool get_foreign_keys(CascadeSearch *search, const Table *table, const GPtrArray **foreign_keys,
                             GError **error) {
    Arena *arena = search->trace->arena;
    g_autoptr(GError) local_error = nullptr;
    *foreign_keys = g_hash_table_lookup(search->foreign_keys, table);
    if (!*foreign_keys)
        *foreign_keys = load_foreign_keys(arena, search->connection, table, &local_error);
    if (error_has_code(local_error, ERROR_DENIED) || error_has_code(local_error, ERROR_USAGE)) {
        search->trace->untraceable_reason =
            arena_printf(arena, "this account may not read the foreign keys of `%s`", table->name);
        *foreign_keys = arena_new_array(arena);
    }
    g_hash_table_insert(search->foreign_keys, (void *)table, (void *)*foreign_keys);
    if (!*foreign_keys)
        return fail_with_cause(error, &local_error);
    return true;
}

/* If `foreign_key` is the node's own join, the cascaded rows are children of a changed row of the parent
 * node, which resolves to the same root keys. This requires that each cascaded row has one parent row. */
static bool is_covered_by_parent_join(const Node *node, const ForeignKey *foreign_key, const Table *parent,
                                      const GPtrArray *referenced_columns) {
    if (!node->parent || !node->parent->watched || node->parent->table != parent ||
        !table_is_unique_on(parent, referenced_columns))
        return false;
    for (guint i = 0, column_index; i < foreign_key->columns->len; i++)
        if (!g_ptr_array_find(node->match.columns, foreign_key->columns->pdata[i], &column_index) ||
            node->match.sources->pdata[column_index] != referenced_columns->pdata[i])
            return false;
    return true;
}

static void add_watch(CascadeSearch *search, const CascadeTrigger *trigger) {
    Trace *trace = search->trace;
    const Node *node = search->node;
    TableWatch watch = {.table = trigger->table,
                        .on_delete = !trigger->updated_columns,
                        .on_update_of = trigger->updated_columns,
                        .columns = trigger->join_columns,
                        .stage_index = node->index};
    if (!trigger->join_columns && trigger->lookup_sources) {
        TraceStage stage = {.match = match_new(node->table, (GPtrArray *)trigger->lookup_columns,
                                               (GPtrArray *)trigger->lookup_sources),
                            .columns = node->match.columns,
                            .next_stage_index = node->index};
        watch.columns = trigger->lookup_sources;
        watch.stage_index = trace->stages.count;
        vector_append(&trace->stages, stage);
    } else if (!trigger->join_columns) {
        watch.stage_index = NO_STAGE;
        watch.reference = trigger->reference;
    }
    if (!trigger->join_columns)
        watch.sweep_reason = g_intern_string(
            arena_printf(trace->arena, "a change to `%s` cascades to rows of `%s` that the log does not name",
                         trigger->table->name, node->table->name));
    vector_append(&trace->watches, watch);
}

static void append_column_positions(Buffer *text, const GPtrArray *columns) {
    for (guint i = 0; columns && i < columns->len; i++)
        buffer_printf(text, "%u,", columns_get(columns, i)->position);
    buffer_append_char(text, '|');
}

/* Returns false if `trigger` was already visited. */
static bool mark_trigger_visited(CascadeSearch *search, const CascadeTrigger *trigger) {
    g_auto(Buffer) text = {};
    buffer_append(&text, bytes_from_string(trigger->table->quoted_name));
    const GPtrArray *column_lists[] = {trigger->updated_columns,   trigger->join_columns,
                                       trigger->lookup_sources,    trigger->lookup_columns,
                                       trigger->reference.columns, trigger->reference.referenced_columns};
    for (size_t i = 0; i < G_N_ELEMENTS(column_lists); i++)
        append_column_positions(&text, column_lists[i]);
    return g_hash_table_add(search->visited, g_strdup(buffer_get_string(&text)));
}

static size_t count_foreign_keys_on(const GPtrArray *foreign_keys, const GPtrArray *columns) {
    size_t count = 0;
    for (guint i = 0; i < foreign_keys->len; i++) {
        const ForeignKey *foreign_key = foreign_keys->pdata[i];
        count += has_common_column(foreign_key->columns, columns);
    }
    return count;
}

/* Sets `cause->reference` if `foreign_key`, which belongs to the node's table, qualifies. */
static bool find_reference(CascadeSearch *search, const ForeignKey *foreign_key,
                           const GPtrArray *referenced_columns, CascadeTrigger *cause, GError **error) {
    const Table *table = search->node->table;
    const Column *column = columns_get(foreign_key->columns, 0);
    if (foreign_key->columns->len != 1 || column->format.type != TYPE_INTEGER || column->is_virtual)
        return true;
    const GPtrArray *own_keys, *parent_keys;
    if (!get_foreign_keys(search, table, &own_keys, error) ||
        !get_foreign_keys(search, cause->table, &parent_keys, error))
        return false;
    if (count_foreign_keys_on(own_keys, foreign_key->columns) == 1 &&
        !count_foreign_keys_on(parent_keys, referenced_columns))
        cause->reference = (CascadeReference){table, foreign_key->columns, referenced_columns};
    return true;
}

static bool watch_cascade_causes(CascadeSearch *search, const CascadeTrigger *effect, GError **error);

/* Watches the parent table of `foreign_key` if a delete (`by_delete`) or an update there causes `effect`. */
static bool watch_cascade_cause(CascadeSearch *search, const CascadeTrigger *effect,
                                const ForeignKey *foreign_key, bool by_delete, GError **error) {
    ReferentialAction action = by_delete ? foreign_key->on_delete : foreign_key->on_update;
    bool deletes_rows = by_delete && action == REFERENTIAL_CASCADE;
    if (action == REFERENTIAL_NO_ACTION ||
        (effect->updated_columns
             ? deletes_rows || !has_common_column(effect->updated_columns, foreign_key->columns)
             : !deletes_rows))
        return true;
    Arena *arena = search->trace->arena;
    const Node *node = search->node;
    GPtrArray *referenced_columns = arena_new_array(arena);
    const Table *parent;
    if (!load_parent_table(search, foreign_key, &parent, referenced_columns, error))
        return false;
    if (!parent ||
        (!effect->is_cascaded && is_covered_by_parent_join(node, foreign_key, parent, referenced_columns)))
        return true;

    CascadeTrigger cause = {
        .table = parent,
        .updated_columns = by_delete ? nullptr : referenced_columns,
        .join_columns = map_to_parent_columns(arena, effect->join_columns, foreign_key, referenced_columns),
        .is_cascaded = true};
    /* Rows updated by a cascade are found by the new key value, provided that their join values are
     * unchanged. */
    if (!by_delete && action == REFERENTIAL_CASCADE) {
        bool starts_lookup =
            !effect->is_cascaded && !has_common_column(foreign_key->columns, node->match.columns);
        cause.lookup_columns = starts_lookup ? foreign_key->columns : effect->lookup_columns;
        cause.lookup_sources =
            map_to_parent_columns(arena, starts_lookup ? foreign_key->columns : effect->lookup_sources,
                                  foreign_key, referenced_columns);
    }
    if (by_delete && !effect->is_cascaded && !cause.join_columns &&
        !find_reference(search, foreign_key, referenced_columns, &cause, error))
        return false;
    if (!mark_trigger_visited(search, &cause))
        return true;
    add_watch(search, &cause);
    /* Recurses beyond InnoDB's cascade depth limit: a shorter path to a visited trigger is not searched
     * again. */
    return watch_cascade_causes(search, &cause, error);
}

static bool watch_cascade_causes(CascadeSearch *search, const CascadeTrigger *effect, GError **error) {
    const GPtrArray *foreign_keys;
    if (!get_foreign_keys(search, effect->table, &foreign_keys, error))
        return false;
    for (guint i = 0; i < foreign_keys->len; i++)
        if (!watch_cascade_cause(search, effect, foreign_keys->pdata[i], true, error) ||
            !watch_cascade_cause(search, effect, foreign_keys->pdata[i], false, error))
            return false;
    return true;
}

bool cascades_add(Trace *trace, Connection *connection, GError **error) {
    const GPtrArray *nodes = trace->definition->nodes;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_autoptr(GHashTable) foreign_keys = g_hash_table_new(nullptr, nullptr);
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];
        g_ptr_array_add(tables, (void *)node->table);
    }
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];
        if (!node->watched)
            continue;
        g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
        CascadeSearch search = {.trace = trace,
                                .connection = connection,
                                .tables = tables,
                                .foreign_keys = foreign_keys,
                                .node = node,
                                .visited = visited};
        const GPtrArray *join_columns =
            node->parent || has_exact_values(node->match.columns) ? node->match.columns : nullptr;
        CascadeTrigger deletion = {.table = node->table, .join_columns = join_columns};
        CascadeTrigger update = {.table = node->table,
                                 .updated_columns = trace->dependencies[i].columns,
                                 .join_columns = join_columns};
        if (!watch_cascade_causes(&search, &deletion, error) ||
            !watch_cascade_causes(&search, &update, error))
            return false;
    }
    return true;
}
