#include "export/setup/init/schema_graph.h"

#include "db/foreign_keys.h"
#include "db/result.h"
#include "db/sql.h"

constexpr unsigned MAX_DICTIONARY_ROW_COUNT = 100'000;
constexpr unsigned MAX_DICTIONARY_COLUMN_COUNT = 3;
constexpr unsigned MAX_DICTIONARY_TEXT_LENGTH = 255;

static const char AUDIT_TIMESTAMP_PATTERN[] = "^(created|updated|modified|last_?(update|modified))";

char *strip_id_suffix(const char *column_name) {
    size_t length = strlen(column_name);
    if (length > 3 && g_ascii_strcasecmp(column_name + length - 3, "_id") == 0)
        return g_strndup(column_name, length - 3);
    bool is_camel_case = length > 2 && !g_ascii_isupper(column_name[length - 3]) &&
                         (g_str_has_suffix(column_name, "Id") || g_str_has_suffix(column_name, "ID"));
    return is_camel_case ? g_strndup(column_name, length - 2) : nullptr;
}

GraphTable *schema_graph_find_table(const SchemaGraph *graph, const char *name) {
    for (guint i = 0; i < graph->tables->len; i++) {
        GraphTable *candidate = graph->tables->pdata[i];
        if (g_str_equal(candidate->table->name, name))
            return candidate;
    }
    return nullptr;
}

static bool load_tables(SchemaGraph *graph, Connection *connection, const char *database, GError **error) {
    Arena *arena = graph->arena;
    g_autoptr(Result) names =
        result_query(connection,
                     arena_printf(arena,
                                  "SELECT TABLE_NAME FROM information_schema.TABLES WHERE "
                                  "TABLE_SCHEMA = %s AND TABLE_TYPE <> 'SEQUENCE' "
                                  "ORDER BY CAST(TABLE_NAME AS BINARY)",
                                  sql_quote_string(arena, database)),
                     error);
    for (size_t row_index = 0; names && row_index < names->row_count; row_index++) {
        g_autoptr(GError) local_error = nullptr;
        const Table *table = schema_load_table_in_database(
            arena, connection, database, result_get_string(names, row_index, 0), &local_error);
        if (!connection_is_usable(connection))
            return fail_with_cause(error, &local_error);
        if (!table) {
            g_ptr_array_add(graph->unreadable_tables,
                            (void *)arena_strdup(arena, result_get_string(names, row_index, 0)));
            continue;
        }
        schema_refine_row_estimate(table, connection);
        GraphTable *graph_table = arena_alloc(arena, GraphTable, 1);
        *graph_table = (GraphTable){.table = table,
                                    .role = ROLE_ENTITY,
                                    .outgoing = arena_new_array(arena),
                                    .incoming = arena_new_array(arena),
                                    .content_columns = arena_new_array(arena)};
        if (!table_secrets_find(arena, connection, table, &graph_table->secrets, error))
            return false;
        g_ptr_array_add(graph->tables, graph_table);
    }
    return names != nullptr;
}

static void add_reference(SchemaGraph *graph, TableReference reference) {
    /* A column that references a secret contains that secret. */
    GPtrArray *secret_columns = reference.child->secrets.columns;
    for (guint i = 0; i < reference.columns->len; i++)
        if (columns_contain(reference.parent->secrets.columns, columns_get(reference.parent_columns, i)) &&
            !columns_contain(secret_columns, columns_get(reference.columns, i)))
            g_ptr_array_add(secret_columns, reference.columns->pdata[i]);
    if (reference.parent->secrets.table_reason || secret_columns->len == reference.child->table->columns->len)
        return;
    TableReference *stored_reference = arena_alloc(graph->arena, TableReference, 1);
    *stored_reference = reference;
    g_ptr_array_add(reference.child->outgoing, stored_reference);
    g_ptr_array_add(reference.parent->incoming, stored_reference);
}

static bool is_reference_column(const GraphTable *graph_table, const Column *column) {
    for (guint i = 0; i < graph_table->outgoing->len; i++) {
        const TableReference *reference = graph_table->outgoing->pdata[i];
        if (columns_contain(reference->columns, column))
            return true;
    }
    return false;
}

static bool add_declared_references(SchemaGraph *graph, Connection *connection, GraphTable *child,
                                    GPtrArray *declared_columns, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    const GPtrArray *keys = load_foreign_keys(graph->arena, connection, child->table, &local_error);
    for (guint i = 0; keys && i < keys->len; i++) {
        const ForeignKey *key = keys->pdata[i];
        g_ptr_array_extend(declared_columns, key->columns, nullptr, nullptr);
        GraphTable *parent = g_str_equal(key->parent_database, child->table->database)
                                 ? schema_graph_find_table(graph, key->parent_table)
                                 : nullptr;
        GPtrArray *parent_columns = arena_new_array(graph->arena);
        for (guint j = 0; parent && j < key->parent_columns->len; j++)
            g_ptr_array_add(parent_columns,
                            (void *)table_find_column(parent->table, key->parent_columns->pdata[j], nullptr));
        if (parent && !columns_contain(parent_columns, nullptr) &&
            table_is_unique_on(parent->table, parent_columns))
            add_reference(graph, (TableReference){.child = child,
                                                  .parent = parent,
                                                  .columns = key->columns,
                                                  .parent_columns = parent_columns});
    }
    if (!connection_is_usable(connection))
        return fail_with_cause(error, &local_error);
    return true;
}

static bool is_singular_or_plural(const char *table, const char *base_name) {
    size_t length = strlen(base_name);
    if (g_ascii_strncasecmp(table, base_name, length) == 0 &&
        g_strv_contains((const char *const[]){"", "s", "es", nullptr}, table + length))
        return true;
    return base_name[length - 1] == 'y' && g_ascii_strncasecmp(table, base_name, length - 1) == 0 &&
           g_str_equal(table + length - 1, "ies");
}

/* `post_id` in `wp_postmeta` may mean `post`, `posts`, `wp_post` or `wp_posts`. */
static bool is_matching_table_name(const char *table, const char *base_name, const char *child) {
    size_t prefix_length = strchr(child, '_') ? strcspn(child, "_") + 1 : 0;
    return is_singular_or_plural(table, base_name) ||
           (strncmp(table, child, prefix_length) == 0 &&
            is_singular_or_plural(table + prefix_length, base_name));
}

static void add_inferred_reference(SchemaGraph *graph, GraphTable *child, const Column *column) {
    g_autofree char *base_name = strip_id_suffix(column->name);
    for (guint i = 0; base_name && i < graph->tables->len; i++) {
        GraphTable *parent = graph->tables->pdata[i];
        const Index *key = parent->table->identity;
        if (!key || key->columns->len != 1 || columns_get(key->columns, 0) == column)
            continue;
        const Column *target = columns_get(key->columns, 0);
        bool name_matches = is_matching_table_name(parent->table->name, base_name, child->table->name) ||
                            (parent == child && g_ascii_strcasecmp(base_name, "parent") == 0);
        if (name_matches && target->format.type == column->format.type &&
            g_strcmp0(target->collation, column->collation) == 0) {
            GPtrArray *columns = arena_new_array(graph->arena);
            g_ptr_array_add(columns, (void *)column);
            add_reference(graph, (TableReference){.child = child,
                                                  .parent = parent,
                                                  .columns = columns,
                                                  .parent_columns = key->columns});
            return;
        }
    }
}

static void classify_columns(GraphTable *graph_table) {
    const Table *table = graph_table->table;
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = columns_get(table->columns, i);
        bool is_key = table->identity && columns_contain(table->identity->columns, column);
        bool is_audit_timestamp =
            type_has_date_and_time(column->format.type) &&
            (column->auto_updates ||
             g_regex_match_simple(AUDIT_TIMESTAMP_PATTERN, column->name, G_REGEX_CASELESS, 0));
        if (!is_key && !is_audit_timestamp && !is_reference_column(graph_table, column) &&
            !columns_contain(graph_table->secrets.columns, column))
            g_ptr_array_add(graph_table->content_columns, (void *)column);
    }
}

static bool is_dictionary_content(const GPtrArray *content_columns) {
    for (guint i = 0; i < content_columns->len; i++)
        if (columns_get(content_columns, i)->length > MAX_DICTIONARY_TEXT_LENGTH ||
            columns_get(content_columns, i)->format.type == TYPE_GEOMETRY)
            return false;
    return content_columns->len && content_columns->len <= MAX_DICTIONARY_COLUMN_COUNT;
}

static TableRole choose_role(const GraphTable *graph_table) {
    const Table *table = graph_table->table;
    if (graph_table->outgoing->len == 2 && !graph_table->content_columns->len &&
        !graph_table->incoming->len) {
        /* With its own key and no unique constraint on the pair, it is an event table, not a junction
         * table. */
        g_autoptr(GPtrArray) reference_columns = g_ptr_array_new();
        for (guint i = 0; i < 2; i++) {
            const TableReference *reference = graph_table->outgoing->pdata[i];
            g_ptr_array_extend(reference_columns, (GPtrArray *)reference->columns, nullptr, nullptr);
        }
        if (!table->identity || table_is_unique_on(table, reference_columns))
            return ROLE_JUNCTION;
    }
    if (!table->identity || (!graph_table->incoming->len &&
                             is_reference_column(graph_table, columns_get(table->identity->columns, 0))))
        return ROLE_DEPENDENT;
    bool is_small = table->estimated_row_count <= MAX_DICTIONARY_ROW_COUNT &&
                    !graph_table->secrets.columns->len && !graph_table->secrets.entry_names &&
                    is_dictionary_content(graph_table->content_columns);
    return is_small && graph_table->incoming->len && !graph_table->outgoing->len ? ROLE_DICTIONARY
                                                                                 : ROLE_ENTITY;
}

SchemaGraph *schema_graph_load(Connection *connection, const char *database, GError **error) {
    g_autoptr(SchemaGraph) graph = g_new(SchemaGraph, 1);
    Arena *arena = arena_new();
    *graph = (SchemaGraph){
        .arena = arena, .tables = arena_new_array(arena), .unreadable_tables = arena_new_array(arena)};
    if (!load_tables(graph, connection, database, error))
        return nullptr;
    for (guint i = 0; i < graph->tables->len; i++) {
        GraphTable *graph_table = graph->tables->pdata[i];
        g_autoptr(GPtrArray) declared_columns = g_ptr_array_new();
        if (!add_declared_references(graph, connection, graph_table, declared_columns, error))
            return nullptr;
        for (guint j = 0; !graph_table->table->is_view && j < graph_table->table->columns->len; j++)
            if (!columns_contain(declared_columns, columns_get(graph_table->table->columns, j)))
                add_inferred_reference(graph, graph_table, columns_get(graph_table->table->columns, j));
        classify_columns(graph_table);
    }
    for (guint i = 0; i < graph->tables->len; i++) {
        GraphTable *graph_table = graph->tables->pdata[i];
        graph_table->role = choose_role(graph_table);
    }
    return g_steal_pointer(&graph);
}

void schema_graph_free(SchemaGraph *graph) {
    arena_free(graph->arena);
    g_free(graph);
}
