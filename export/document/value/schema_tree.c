#include "export/document/value/schema_tree.h"

static const char *const KIND_NAMES[SCHEMA_KIND_COUNT] = {
    [SCHEMA_BOOLEAN] = "boolean",   [SCHEMA_DECIMAL] = "decimal",     [SCHEMA_NUMBER] = "number",
    [SCHEMA_FLOAT] = "float",       [SCHEMA_DOUBLE] = "double",       [SCHEMA_STRING] = "string",
    [SCHEMA_BYTES] = "bytes",       [SCHEMA_DATE] = "date",           [SCHEMA_TIME] = "time",
    [SCHEMA_DATETIME] = "datetime", [SCHEMA_TIMESTAMP] = "timestamp", [SCHEMA_JSON] = "json",
    [SCHEMA_GEOMETRY] = "geometry", [SCHEMA_STRUCT] = "struct",       [SCHEMA_LIST] = "list",
    [SCHEMA_MAP] = "map",
};

/* Indexed by `is_unsigned`, then by the base-2 logarithm of the size in bytes. */
static const char *const INTEGER_NAMES[2][4] = {{"int8", "int16", "int32", "int64"},
                                                {"uint8", "uint16", "uint32", "uint64"}};

size_t schema_tree_count_nodes(const SchemaNode *node) {
    size_t node_count = 1;
    for (size_t i = 0; i < node->child_count; i++)
        node_count += schema_tree_count_nodes(&node->children[i]);
    return node_count;
}

const char *schema_tree_get_type_name(const SchemaNode *node) {
    if (node->kind == SCHEMA_INTEGER)
        return INTEGER_NAMES[node->is_unsigned][__builtin_ctz(node->bit_width / 8)];
    return KIND_NAMES[node->kind];
}

static const char *get_child_member_name(SchemaKind kind) {
    return kind == SCHEMA_STRUCT ? "fields"
           : kind == SCHEMA_LIST ? "element"
           : kind == SCHEMA_MAP  ? "value"
                                 : nullptr;
}

json_t *schema_tree_to_json(const SchemaNode *node) {
    json_t *json = json_pack("{ss* ss sb}", "name", node->name, "type", schema_tree_get_type_name(node),
                             "nullable", node->is_nullable);
    if (node->key_ordinal)
        json_object_set_new(json, "key", json_integer(node->key_ordinal));
    if (node->kind == SCHEMA_DECIMAL) {
        json_object_set_new(json, "precision", json_integer(node->precision));
        json_object_set_new(json, "scale", json_integer(node->scale));
    }
    if (!node->child_count)
        return json;
    json_t *children = node->kind == SCHEMA_STRUCT ? json_array() : schema_tree_to_json(node->children);
    for (size_t i = 0; node->kind == SCHEMA_STRUCT && i < node->child_count; i++)
        json_array_append_new(children, schema_tree_to_json(&node->children[i]));
    json_object_set_new(json, get_child_member_name(node->kind), children);
    return json;
}

static bool parse_type_name(const char *type_name, SchemaNode *node, GError **error) {
    for (unsigned kind = 0; kind < SCHEMA_KIND_COUNT; kind++) {
        node->kind = kind;
        if (g_strcmp0(KIND_NAMES[kind], type_name) == 0)
            return true;
    }
    node->kind = SCHEMA_INTEGER;
    for (unsigned i = 0; i < 8; i++) {
        node->is_unsigned = i / 4;
        node->bit_width = 8U << i % 4;
        if (g_str_equal(schema_tree_get_type_name(node), type_name))
            return true;
    }
    return fail_with_code(error, ERROR_TOO_NEW, "the schema has the unknown type `%s`; upgrade rowfold",
                          type_name);
}

static bool parse_node(Arena *arena, const json_t *json, bool is_field, SchemaNode *node, GError **error);

static bool parse_children(Arena *arena, const json_t *children, SchemaNode *node, GError **error) {
    bool is_struct = node->kind == SCHEMA_STRUCT;
    node->child_count = is_struct ? json_array_size(children) : 1;
    if (!node->child_count)
        return fail_with_code(error, ERROR_CORRUPT, "the schema has a struct without `fields`");
    node->children = arena_alloc(arena, SchemaNode, node->child_count);
    for (size_t i = 0; i < node->child_count; i++)
        if (!parse_node(arena, is_struct ? json_array_get(children, i) : children, is_struct,
                        &node->children[i], error))
            return false;
    return true;
}

static bool parse_node(Arena *arena, const json_t *json, bool is_field, SchemaNode *node, GError **error) {
    const char *name = nullptr, *type_name;
    int is_nullable;
    json_int_t key_ordinal = 0, precision = 0, scale = 0;
    json_error_t json_error;
    if (json_unpack_ex((json_t *)json, &json_error, 0,
                       is_field ? "{ss ss sb s?I s?I s?I}" : "{s?s ss sb s?I s?I s?I}", "name", &name, "type",
                       &type_name, "nullable", &is_nullable, "key", &key_ordinal, "precision", &precision,
                       "scale", &scale) != 0)
        return fail_with_code(error, ERROR_CORRUPT, "the schema has an invalid node: %s", json_error.text);
    *node = (SchemaNode){.name = is_field ? arena_strdup(arena, name) : nullptr,
                         .is_nullable = is_nullable,
                         .key_ordinal = (unsigned)key_ordinal,
                         .precision = (unsigned)precision,
                         .scale = (unsigned)scale};
    if (!parse_type_name(type_name, node, error))
        return false;
    if (node->kind == SCHEMA_DECIMAL &&
        (precision < 1 || precision > MAX_DECIMAL_PRECISION || scale < 0 || scale > precision))
        return fail_with_code(error, ERROR_CORRUPT,
                              "the schema has decimal(%lld,%lld), expected a precision from 1 to %u and a "
                              "scale up to the precision",
                              precision, scale, MAX_DECIMAL_PRECISION);
    const char *member_name = get_child_member_name(node->kind);
    return !member_name || parse_children(arena, json_object_get(json, member_name), node, error);
}

const SchemaNode *schema_tree_from_json(Arena *arena, const json_t *json, GError **error) {
    SchemaNode *root = arena_alloc(arena, SchemaNode, 1);
    if (!parse_node(arena, json, false, root, error))
        return nullptr;
    if (root->kind == SCHEMA_STRUCT && !root->is_nullable)
        return root;
    error_set(error, ERROR_CORRUPT, "the schema's root is a%s %s, expected a struct that is not nullable",
              root->is_nullable ? " nullable" : "", schema_tree_get_type_name(root));
    return nullptr;
}
