/* Compiles fields into a node's select list and programs. */
#include "export/document/bind/binder.h"

#include "db/result.h"
#include "db/sql.h"
#include "export/document/bind/query.h"
#include "export/document/value/constant.h"
#include "export/document/value/raw_json.h"

/* Each lookup expands to its dictionary's fields. */
constexpr size_t MAX_FIELD_COUNT = 200'000;

typedef struct {
    Binder *binder;
    Node *node;
    VECTOR(RenderStep) steps;
    Buffer literal; /* the JSON text since the last step */
} FieldCompiler;

const Column *binder_find_column(const Node *node, LocatedString name, GError **error) {
    const Column *column = table_find_column(node->table, name.text, error);
    if (!column)
        g_prefix_error(error, "%s: ", name.location);
    return column;
}

static unsigned add_select_item(Node *node, SelectItem item) {
    for (guint i = 0; item.column && i < node->select_items->len; i++)
        if (node_get_select_item(node, i)->column == item.column)
            return i;
    g_array_append_val(node->select_items, item);
    return node->select_items->len - 1;
}

unsigned binder_select_column(Binder *binder, Node *node, const Column *column) {
    if (!columns_contain(node->used_columns, column))
        g_ptr_array_add(node->used_columns, (void *)column);
    const char *sql = value_get_select_expression(
        binder->arena, arena_printf(binder->arena, "self.%s", column->quoted_name), column->format);
    return add_select_item(node, (SelectItem){.sql = sql, .column = column, .type = column->format.type});
}

unsigned binder_select_tuple_column(Binder *binder, Node *node, const Column *column) {
    unsigned text_index = binder_select_column(binder, node, column);
    if (column_round_trips_unicode(column))
        return text_index;
    return add_select_item(
        node, (SelectItem){.sql = query_format_tuple_column(binder->arena, column), .type = TYPE_BINARY});
}

/* Runs `sql`, which embeds the user-supplied SQL `configured`. A rejected statement is an ERROR_USAGE. */
static Result *run_user_sql(Binder *binder, Node *node, LocatedString configured, const char *sql,
                            GError **error) {
    g_autoptr(GError) local_error = nullptr;
    Result *result = result_query(binder->connection, sql, &local_error);
    g_ptr_array_add(node->expressions, (void *)configured.text);
    g_ptr_array_add(binder->catalog->expressions, (void *)configured.text);
    if (error_has_code(local_error, ERROR_QUERY) || error_has_code(local_error, ERROR_SCHEMA_CHANGED))
        error_set(error, ERROR_USAGE, "%s: the server rejected this SQL: %s", configured.location,
                  local_error->message);
    else if (local_error)
        g_propagate_prefixed_error(error, g_steal_pointer(&local_error), "%s: ", configured.location);
    return result;
}

bool binder_check_condition(Binder *binder, Node *node, GError **error) {
    LocatedString where = node->config->where;
    if (!where.text)
        return true;
    node->where = sql_parenthesize(binder->arena, where.text);
    g_autofree char *sql =
        g_strdup_printf("SELECT 1 FROM %s self WHERE %s LIMIT 0", node->table->quoted_name, node->where);
    g_autoptr(Result) result = run_user_sql(binder, node, where, sql, error);
    return result != nullptr;
}

/* The server rejects comparisons between some collations, and between some types. */
bool binder_check_join(Binder *binder, const Node *node, const char *location, GError **error) {
    for (guint i = 0; !node->match.by_integer && i < node->match.columns->len; i++) {
        const Column *column = columns_get(node->match.columns, i),
                     *source = columns_get(node->match.sources, i);
        g_autofree char *sql =
            g_strdup_printf("SELECT 1 FROM %s a JOIN %s b ON a.%s = b.%s LIMIT 0", node->table->quoted_name,
                            node->parent->table->quoted_name, column->quoted_name, source->quoted_name);
        g_autoptr(GError) local_error = nullptr;
        if (connection_execute(binder->connection, sql, &local_error))
            continue;
        if (!error_has_code(local_error, ERROR_QUERY))
            return fail_with_cause(error, &local_error);
        return fail_with_code(
            error, ERROR_USAGE,
            "%s: the server cannot compare `%s`.`%s` with `%s`.`%s`: %s; use the same type and "
            "collation, or join a view that converts one",
            location, node->table->name, column->name, node->parent->table->name, source->name,
            local_error->message);
    }
    return true;
}

/* A window function would depend on which rows are fetched together, and so vary between runs.
 * Aggregates are already excluded, so it is the only expression that a WHERE clause rejects. */
static bool reject_window_function(Binder *binder, const Node *node, LocatedString configured,
                                   GError **error) {
    g_autofree char *sql =
        g_strdup_printf("SELECT 1 FROM %s self WHERE %s IS NULL LIMIT 0", node->table->quoted_name,
                        sql_parenthesize(binder->arena, configured.text));
    g_autoptr(GError) local_error = nullptr;
    if (connection_execute(binder->connection, sql, &local_error))
        return true;
    if (!error_has_code(local_error, ERROR_QUERY))
        return fail_with_cause(error, &local_error);
    return fail_with_code(
        error, ERROR_USAGE,
        "%s: `sql` is evaluated per row, so a window function belongs in a view or a subquery: %s",
        configured.location, local_error->message);
}

static bool select_expression(Binder *binder, Node *node, LocatedString configured, unsigned *column,
                              GError **error) {
    const char *expression = sql_parenthesize(binder->arena, configured.text);
    g_autofree char *sql =
        g_strdup_printf("SELECT %s FROM %s self WHERE 0", expression, node->table->quoted_name);
    g_autoptr(Result) probe = run_user_sql(binder, node, configured, sql, error);
    if (!probe)
        return false;
    /* Only an aggregate returns a row for an empty input. */
    if (probe->row_count && node->shape != SHAPE_AGGREGATE)
        return fail_with_code(error, ERROR_USAGE,
                              "%s: this expression aggregates multiple rows; use `many` with `aggregate`",
                              configured.location);
    if (!probe->row_count && node->shape == SHAPE_AGGREGATE)
        return fail_with_code(error, ERROR_USAGE,
                              "%s: `aggregate` needs a function such as COUNT(*) or SUM(x)",
                              configured.location);
    if (node->shape != SHAPE_AGGREGATE && !reject_window_function(binder, node, configured, error))
        return false;
    ValueFormat format = probe->formats[0];
    *column = add_select_item(
        node, (SelectItem){.sql = value_get_select_expression(binder->arena, expression, format),
                           .type = format.type,
                           .expression = configured.text,
                           .format = format});
    return true;
}

static Bytes flush_literal(FieldCompiler *compiler) {
    Bytes literal = {arena_strdup(compiler->binder->arena, buffer_get_string(&compiler->literal)),
                     compiler->literal.size};
    compiler->literal.size = 0;
    return literal;
}

static void add_value_step(FieldCompiler *compiler, unsigned column, Conversion conversion) {
    SelectItem *item = &g_array_index(compiler->node->select_items, SelectItem, column);
    item->rendered = true;
    Encoder encode = conversion == AS_HMAC ? nullptr : value_get_encoder(item->type, conversion);
    vector_append(&compiler->steps, (RenderStep){.prefix = flush_literal(compiler),
                                                 .encode = encode,
                                                 .conversion = conversion,
                                                 .column = column});
}

/* A key column uses the name and conversion of the first top-level field that renders it. */
static void record_key_field(FieldCompiler *compiler, const Column *column, const char *name,
                             Conversion conversion) {
    Key *key = &compiler->binder->definition->key;
    guint column_index;
    if (g_ptr_array_find(key->columns, column, &column_index) && !key->field_names[column_index]) {
        key->field_names[column_index] = name;
        key->conversions[column_index] = conversion;
    }
}

static bool compile_field(FieldCompiler *compiler, const FieldConfig *field, GError **error);

static bool compile_member(FieldCompiler *compiler, const FieldConfig *object, const FieldConfig *member,
                           GHashTable *names, GError **error) {
    const Node *node = compiler->node;
    if (++compiler->binder->field_count > MAX_FIELD_COUNT)
        return fail_with_code(error, ERROR_USAGE,
                              "%s: a document has at most %zu fields, with those of its lookups",
                              member->source.location, MAX_FIELD_COUNT);
    if (!g_hash_table_add(names, (void *)member->name))
        return fail_with_code(error, ERROR_USAGE, "%s: the field `%s` is repeated; keep one, or rename it",
                              member->source.location, member->name);
    if (g_hash_table_size(names) > 1)
        buffer_append_char(&compiler->literal, ',');
    raw_json_append_string(&compiler->literal, bytes_from_string(member->name));
    buffer_append_char(&compiler->literal, ':');
    if (member->kind == FIELD_COLUMN && !node->parent && object == node->config->value)
        record_key_field(compiler, table_find_column(node->table, member->source.text, nullptr), member->name,
                         member->as);
    return compile_field(compiler, member, error);
}

static bool has_member(const FieldConfig *object, const char *name) {
    for (guint i = 0; i < object->members->len; i++) {
        const FieldConfig *member = object->members->pdata[i];
        if (g_str_equal(member->name, name))
            return true;
    }
    return false;
}

/* Whether `field`, which may be null, or an object nested in it renders the HMAC of `column`. */
static bool has_hmac_of_column(const Node *node, const FieldConfig *field, const Column *column) {
    if (!field)
        return false;
    for (guint i = 0; field->kind == FIELD_OBJECT && i < field->members->len; i++)
        if (has_hmac_of_column(node, field->members->pdata[i], column))
            return true;
    return field->kind == FIELD_COLUMN && field->as == AS_HMAC &&
           table_find_column(node->table, field->source.text, nullptr) == column;
}

static bool check_wildcard_column(const Node *node, const FieldConfig *wildcard, const Column *column,
                                  GError **error) {
    const NodeConfig *config = node->config;
    const FieldConfig *const fields[] = {config->value, config->keyed_by, config->grouped_by};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (has_hmac_of_column(node, fields[i], column))
            return fail_with_code(
                error, ERROR_USAGE,
                "%s: \"*\" would publish the plain value of `%s`, which another field has `as: hmac`; "
                "add the column to `omit`",
                wildcard->source.location, column->name);
    return true;
}

/* Expands `*`. An explicit field overrides the column of the same name. */
static bool compile_all_columns(FieldCompiler *compiler, const FieldConfig *object,
                                const FieldConfig *wildcard, GHashTable *names, GError **error) {
    const Node *node = compiler->node;
    g_autoptr(GPtrArray) omitted_columns = g_ptr_array_new();
    for (size_t i = 0; i < node->config->omit.count; i++) {
        const Column *column = binder_find_column(node, node->config->omit.items[i], error);
        if (!column)
            return false;
        g_ptr_array_add(omitted_columns, (void *)column);
    }
    for (guint i = 0; i < node->table->columns->len; i++) {
        const Column *column = columns_get(node->table->columns, i);
        if (columns_contain(omitted_columns, column) || has_member(object, column->name))
            continue;
        if (!check_wildcard_column(node, wildcard, column, error))
            return false;
        FieldConfig member = {
            .kind = FIELD_COLUMN, .name = column->name, .source = {column->name, wildcard->source.location}};
        if (!compile_member(compiler, object, &member, names, error))
            return false;
    }
    return true;
}

static bool compile_object(FieldCompiler *compiler, const FieldConfig *object, GError **error) {
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    buffer_append_char(&compiler->literal, '{');
    for (guint i = 0; i < object->members->len; i++) {
        const FieldConfig *member = object->members->pdata[i];
        g_autoptr(GError) local_error = nullptr;
        bool is_compiled = member->kind == FIELD_ALL_COLUMNS
                               ? compile_all_columns(compiler, object, member, names, &local_error)
                               : compile_member(compiler, object, member, names, &local_error);
        if (!is_compiled && !binder_collect_error(compiler->binder, &local_error, error))
            return false;
    }
    buffer_append_char(&compiler->literal, '}');
    return true;
}

static bool bind_hmac_key(FieldCompiler *compiler, const FieldConfig *field, GError **error) {
    BoundDefinition *definition = compiler->binder->definition;
    const Node *node = compiler->node;
    for (guint i = 0; definition->dataset && !node->parent && i < definition->key.columns->len; i++)
        if (has_hmac_of_column(node, field, columns_get(definition->key.columns, i)))
            return fail_with_code(
                error, ERROR_USAGE,
                "%s: the key column `%s` cannot have `as: hmac`, because keys are published unchanged; "
                "choose another `key`",
                field->source.location, field->source.text);
    definition->hmac_key = compiler->binder->catalog->config->hmac_key;
    if (!definition->hmac_key)
        return fail_with_code(error, ERROR_USAGE,
                              "%s: `as: hmac` needs the top-level `hmac_key`, which is missing or empty",
                              field->source.location);
    return true;
}

static bool compile_field(FieldCompiler *compiler, const FieldConfig *field, GError **error) {
    if (field->as == AS_HMAC && !bind_hmac_key(compiler, field, error))
        return false;
    if (field->kind == FIELD_CONSTANT) {
        if (!constant_append_json(&compiler->literal, field->constant, error))
            return fail_with_prefix(error, "%s: ", field->source.location);
        return true;
    }
    if (field->kind == FIELD_OBJECT)
        return compile_object(compiler, field, error);
    if (field->kind == FIELD_COLUMN) {
        const Column *column = binder_find_column(compiler->node, field->source, error);
        if (!column)
            return false;
        add_value_step(compiler, binder_select_column(compiler->binder, compiler->node, column), field->as);
        return true;
    }
    if (field->kind == FIELD_SQL) {
        unsigned column;
        if (!select_expression(compiler->binder, compiler->node, field->source, &column, error))
            return false;
        add_value_step(compiler, column, field->as);
        return true;
    }
    const Node *child = binder_add_child(compiler->binder, compiler->node, field, error);
    if (!child)
        return false;
    vector_append(&compiler->steps, (RenderStep){.prefix = flush_literal(compiler), .child = child});
    return true;
}

bool binder_compile(Binder *binder, Node *node, const FieldConfig *field, RenderProgram *program,
                    GError **error) {
    FieldCompiler compiler = {.binder = binder, .node = node};
    bool is_compiled = compile_field(&compiler, field, error);
    *program = (RenderProgram){.steps = arena_adopt(binder->arena, compiler.steps.items, g_free),
                               .step_count = compiler.steps.count,
                               .suffix = flush_literal(&compiler)};
    buffer_clear(&compiler.literal);
    return is_compiled;
}

bool binder_compile_aggregate(Binder *binder, Node *node, GError **error) {
    FieldConfig field = {.kind = FIELD_SQL, .source = node->config->aggregate};
    if (!binder_compile(binder, node, &field, &node->value, error))
        return false;
    const RenderStep *step = &node->value.steps[0];
    g_autofree char *sql =
        g_strdup_printf("SELECT %s FROM %s self WHERE 0", node_get_select_item(node, step->column)->sql,
                        node->table->quoted_name);
    g_autoptr(Result) empty_aggregate = result_query(binder->connection, sql, error);
    if (!empty_aggregate)
        return false;
    g_auto(Buffer) json = {};
    value_append(&json, step->encode, result_get_bytes(empty_aggregate, 0, 0));
    node->empty_value = bytes_from_string(arena_strdup(binder->arena, buffer_get_string(&json)));
    return true;
}
