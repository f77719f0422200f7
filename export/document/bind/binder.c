/* Binds the tree of nodes: tables, keys, joins and lookups. */
#include "export/document/bind/binder.h"

#include "export/document/bind/fingerprint.h"
#include "export/document/bind/match.h"

/* Each lookup expands to its dictionary's nodes, so a short file could expand to millions of nodes. */
constexpr unsigned MAX_NODE_COUNT = 2'000;

bool binder_collect_error(Binder *binder, GError **cause, GError **error) {
    if (!binder->errors || !connection_is_usable(binder->connection))
        return fail_with_cause(error, cause);
    g_ptr_array_add(binder->errors, g_steal_pointer(cause));
    return true;
}

static const Table *find_table(Binder *binder, LocatedString name, GError **error) {
    const Table *table = g_hash_table_lookup(binder->tables, name.text);
    if (table)
        return table;
    table = schema_load_table(binder->arena, binder->connection, name.text,
                              binder->catalog->config->source.database, error);
    if (!table) {
        g_prefix_error(error, "%s: ", name.location);
        return nullptr;
    }
    g_hash_table_insert(binder->tables, (void *)name.text, (void *)table);
    g_ptr_array_add(binder->catalog->tables, (void *)table);
    return table;
}

static GArray *create_array(Arena *arena, size_t item_size) {
    return arena_adopt(arena, g_array_new(false, false, (guint)item_size), (GDestroyNotify)g_array_unref);
}

static Node *create_node(Binder *binder, Node *parent, const NodeConfig *config, GError **error) {
    Arena *arena = binder->arena;
    GPtrArray *nodes = binder->definition->nodes;
    if (nodes->len == MAX_NODE_COUNT) {
        error_set(error, ERROR_USAGE, "%s: a document has at most %u nodes and lookups",
                  config->table.location, MAX_NODE_COUNT);
        return nullptr;
    }
    Node *node = arena_alloc(arena, Node, 1);
    *node = (Node){.config = config,
                   .table = find_table(binder, config->table, error),
                   .parent = parent,
                   .children = arena_new_array(arena),
                   .index = nodes->len,
                   .watched = config->watch,
                   .empty_value = BYTES("null"),
                   .dictionary_index = NO_DICTIONARY,
                   .select_items = create_array(arena, sizeof(SelectItem)),

                   .used_columns = arena_new_array(arena),
                   .expressions = arena_new_array(arena)};
    g_ptr_array_add(nodes, node);
    if (parent)
        g_ptr_array_add(parent->children, node);
    return node->table ? node : nullptr;
}

static bool check_join_column_type(const Column *column, const char *location, GError **error) {
    if (column->format.type == TYPE_GEOMETRY || column->format.type == TYPE_VECTOR)
        return fail_with_code(error, ERROR_USAGE, "%s: the %s `%s` cannot be a key or a join", location,
                              column->format.type == TYPE_VECTOR ? "vector" : "geometry", column->name);
    if (column->is_two_digit_year)
        return fail_with_code(error, ERROR_USAGE,
                              "%s: the YEAR(2) `%s` cannot be a key or a join; alter it to YEAR", location,
                              column->name);
    return true;
}

static GPtrArray *find_columns(Binder *binder, const Node *node, LocatedStrings names, GError **error) {
    GPtrArray *columns = arena_new_array(binder->arena);
    for (size_t i = 0; i < names.count; i++) {
        const Column *column = binder_find_column(node, names.items[i], error);
        if (!column || !check_join_column_type(column, names.items[i].location, error))
            return nullptr;
        g_ptr_array_add(columns, (void *)column);
    }
    return columns;
}

static GPtrArray *find_key_columns(Binder *binder, const Node *node, GError **error) {
    if (node->config->key.count)
        return find_columns(binder, node, node->config->key, error);
    const Index *identity = node->table->identity;
    if (!identity) {
        error_set(error, ERROR_USAGE,
                  "%s: `%s` has no primary key; add `key`: the columns that uniquely identify a row",
                  node->config->table.location, node->table->name);
        return nullptr;
    }
    for (guint i = 0; i < identity->columns->len; i++)
        if (!check_join_column_type(columns_get(identity->columns, i), node->config->table.location, error))
            return nullptr;
    return identity->columns;
}

static TupleColumns select_tuple(Binder *binder, Node *node, const GPtrArray *columns) {
    TupleColumns tuple = {arena_alloc(binder->arena, unsigned, columns->len), columns->len};
    for (guint i = 0; i < columns->len; i++)
        tuple.columns[i] = binder_select_tuple_column(binder, node, columns_get(columns, i));
    return tuple;
}

static void require_text_for_tuple(bool *raw_float_columns, TupleColumns tuple) {
    for (size_t i = 0; i < tuple.count; i++)
        raw_float_columns[tuple.columns[i]] = false;
}

static void require_text_for_program(bool *raw_float_columns, const RenderProgram *program) {
    for (size_t i = 0; i < program->step_count; i++)
        if (program->steps[i].child)
            require_text_for_tuple(raw_float_columns, program->steps[i].child->link);
        else if (!value_accepts_raw_float(program->steps[i].encode))
            raw_float_columns[program->steps[i].column] = false;
}

static const bool *find_raw_float_columns(Arena *arena, const Node *node) {
    bool *raw_float_columns = arena_alloc(arena, bool, node->select_items->len + 1);
    for (guint i = 0; i < node->select_items->len; i++) {
        const SelectItem *item = node_get_select_item(node, i);
        if (!item->column || item->type == TYPE_GEOMETRY || node->table->is_view)
            return nullptr;
        raw_float_columns[i] = item->type == TYPE_FLOAT;
    }
    if (!node->parent)
        require_text_for_tuple(raw_float_columns, node->link);
    require_text_for_program(raw_float_columns, &node->name);
    require_text_for_program(raw_float_columns, &node->value);
    return raw_float_columns;
}

static bool compile_programs(Binder *binder, Node *node, GError **error) {
    const NodeConfig *config = node->config;
    const FieldConfig *name_field = config->keyed_by ? config->keyed_by : config->grouped_by;
    if (name_field && !binder_compile(binder, node, name_field, &node->name, error))
        return false;
    /* A member whose error was collected has no step either. */
    if (name_field && !node->name.step_count && !(binder->errors && binder->errors->len))
        return fail_with_code(error, ERROR_USAGE,
                              "%s: a constant assigns every row the same name; use a column or `sql`",
                              name_field->source.location);
    if (node->shape == SHAPE_AGGREGATE)
        return binder_compile_aggregate(binder, node, error);
    return binder_compile(binder, node, config->value, &node->value, error);
}

static bool bind_content(Binder *binder, Node *node, GError **error) {
    const NodeConfig *config = node->config;
    for (guint i = 0; i < node->match.columns->len; i++)
        g_ptr_array_add(node->used_columns, node->match.columns->pdata[i]);
    g_autoptr(GError) local_error = nullptr;
    if (!binder_check_condition(binder, node, &local_error) &&
        !binder_collect_error(binder, &local_error, error))
        return false;
    if (config->updated_column.text && !binder_find_column(node, config->updated_column, error))
        return false;
    if (!compile_programs(binder, node, error))
        return false;
    if (node->parent && !binder_bind_order(binder, node, error))
        return false;

    /* If the server evaluates the join, the matched tuple's ordinal or columns follow the select list. */
    node->match_column = node->match.by_integer
                             ? binder_select_column(binder, node, columns_get(node->match.columns, 0))
                             : node->select_items->len;
    g_auto(Buffer) select_list = {};
    for (guint i = 0; i < node->select_items->len; i++)
        buffer_printf(&select_list, "%s%s", i ? ", " : "", node_get_select_item(node, i)->sql);
    node->select_list = arena_strdup(binder->arena, buffer_get_string(&select_list));
    node->raw_float_columns = find_raw_float_columns(binder->arena, node);
    return true;
}

/* Equal bytes are also equal on the server, but the converse is true only for integer and binary types. */
static void set_cache_finality(Node *node) {
    node->cached_hit_is_final = node->cached_miss_is_final = true;
    for (guint i = 0; i < node->match.columns->len; i++) {
        const Column *column = columns_get(node->match.columns, i),
                     *source = columns_get(node->match.sources, i);
        bool are_integers = column->format.type == TYPE_INTEGER && source->format.type == TYPE_INTEGER;
        bool has_same_type = column->format.type == source->format.type &&
                             g_strcmp0(column->collation, source->collation) == 0;
        node->cached_hit_is_final &= has_same_type;
        node->cached_miss_is_final &= are_integers || (has_same_type && column->format.type == TYPE_BINARY);
    }
}

static Node *create_lookup_node(Binder *binder, Node *parent, const FieldConfig *field, GError **error) {
    const Config *config = binder->catalog->config;
    const DictionaryConfig *dictionary = config_find_dictionary(config, field->source.text, error);
    if (!dictionary) {
        g_prefix_error(error, "%s: ", field->source.location);
        return nullptr;
    }
    for (const Node *ancestor = parent; ancestor; ancestor = ancestor->parent)
        if (ancestor->config == &dictionary->node) {
            error_set(error, ERROR_USAGE,
                      "%s: the dictionary `%s` has a recursive lookup; use `one` for each level",
                      field->source.location, dictionary->name);
            return nullptr;
        }
    Node *node = create_node(binder, parent, &dictionary->node, error);
    if (!node)
        return nullptr;
    guint dictionary_index = 0;
    g_ptr_array_find(config->dictionaries, dictionary, &dictionary_index);
    node->dictionary_index = dictionary_index;
    return node;
}

static void set_shape(Node *node, const FieldConfig *field) {
    const NodeConfig *config = node->config;
    node->required = field->required;
    node->limit = field->kind == FIELD_MANY ? (uint32_t)config->limit : 1;
    node->shape = field->kind != FIELD_MANY ? SHAPE_ONE
                  : config->aggregate.text  ? SHAPE_AGGREGATE
                  : config->keyed_by        ? SHAPE_KEYED
                  : config->grouped_by      ? SHAPE_GROUPED
                                            : SHAPE_ARRAY;
    if (node->shape != SHAPE_ONE)
        node->empty_value = node->shape == SHAPE_ARRAY ? BYTES("[]") : BYTES("{}");
}

/* If the join covers the full root key, reorders `*columns` and `*sources` to key order and returns true. */
static bool align_join_with_root_key(Binder *binder, const Node *node, GPtrArray **columns,
                                     GPtrArray **sources) {
    GPtrArray *key = binder->definition->key.columns, *ordered_columns = arena_new_array(binder->arena);
    if (node->parent->parent || node->dictionary_index != NO_DICTIONARY || (*sources)->len != key->len)
        return false;
    for (guint i = 0, source_index; i < key->len; i++) {
        if (!g_ptr_array_find(*sources, key->pdata[i], &source_index) ||
            !match_has_same_comparison(columns_get(*columns, source_index), columns_get(key, i)))
            return false;
        g_ptr_array_add(ordered_columns, (*columns)->pdata[source_index]);
    }
    const Index *index = table_find_ordered_index(node->table, ordered_columns);
    if (!index || index != table_find_index(node->table, ordered_columns))
        return false;
    *columns = ordered_columns;
    *sources = key;
    return true;
}

const Node *binder_add_child(Binder *binder, Node *parent, const FieldConfig *field, GError **error) {
    bool is_lookup = field->kind == FIELD_LOOKUP;
    Node *node = is_lookup ? create_lookup_node(binder, parent, field, error)
                           : create_node(binder, parent, &field->node, error);
    if (!node)
        return nullptr;
    GPtrArray *columns = is_lookup ? find_key_columns(binder, node, error)
                                   : find_columns(binder, node, field->node.own_columns, error);
    if (!columns)
        return nullptr;
    GPtrArray *sources =
        find_columns(binder, parent, is_lookup ? field->by : field->node.parent_columns, error);
    if (!sources)
        return nullptr;
    if (sources->len != columns->len) {
        error_set(error, ERROR_USAGE, "%s: `by` needs %u column%s, as in the key of the dictionary `%s`",
                  field->source.location, columns->len, columns->len == 1 ? "" : "s", field->source.text);
        return nullptr;
    }
    set_shape(node, field);
    parent->has_required_child |= node->required;
    node->joins_on_root_key = align_join_with_root_key(binder, node, &columns, &sources);
    node->match = match_new(node->table, columns, sources);
    node->link = select_tuple(binder, parent, sources);
    if (is_lookup)
        set_cache_finality(node);
    const char *location =
        is_lookup ? field->by.items[0].location : field->node.own_columns.items[0].location;
    if (!binder_check_join(binder, node, location, error))
        return nullptr;
    return bind_content(binder, node, error) ? node : nullptr;
}

static bool finalize_key(Binder *binder, BoundDefinition *definition, GError **error) {
    const Node *root = definition->root;
    Key *key = &definition->key;
    definition->key_is_unique = table_is_unique_on(root->table, key->columns);
    definition->key_index = table_find_ordered_index(root->table, key->columns);
    for (guint i = 0; i < key->columns->len; i++) {
        const Column *column = columns_get(key->columns, i);
        /* Key ranges compare ENUM and SET labels by their numeric value. */
        if (!schema_recover_labels(binder->arena, binder->connection, root->table, column, error))
            return false;
        definition->key_is_unique &= !column->nullable || !definition->dataset;
        if (!key->field_names[i] && definition->dataset)
            return fail_with_code(error, ERROR_USAGE,
                                  "%s: the key column `%s` must be a top-level field; add it to `fields`",
                                  root->config->value->source.location, column->name);
        if (!definition->dataset) {
            key->field_names[i] = column->name;
            key->conversions[i] = AS_NATURAL;
        }
    }
    return true;
}

const BoundDefinition *binder_bind_definition(Binder *binder, const char *name, const NodeConfig *config,
                                              const DatasetConfig *dataset, GError **error) {
    Arena *arena = binder->arena;
    BoundDefinition *definition = arena_alloc(arena, BoundDefinition, 1);
    binder->definition = definition;
    binder->field_count = 0;
    *definition = (BoundDefinition){.name = name,
                                    .dataset = dataset,
                                    .nodes = arena_new_array(arena),
                                    .max_size = (size_t)binder->catalog->config->max_document};
    Node *root = create_node(binder, nullptr, config, error);
    if (!root)
        return nullptr;
    GPtrArray *key = find_key_columns(binder, root, error);
    if (!key)
        return nullptr;
    definition->root = root;
    definition->key = (Key){.columns = key,
                            .field_names = arena_alloc(arena, const char *, key->len),
                            .conversions = arena_alloc(arena, Conversion, key->len)};
    root->match = match_new(root->table, key, key);
    root->link = select_tuple(binder, root, key);
    if (!bind_content(binder, root, error))
        return nullptr;
    if (!finalize_key(binder, definition, error))
        return nullptr;
    if (binder->errors && binder->errors->len)
        return nullptr;
    definition->fingerprint = fingerprint_hash_output(definition);
    definition->layout = fingerprint_hash_layout(definition);
    return definition;
}
