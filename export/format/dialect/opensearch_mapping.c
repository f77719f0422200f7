#include "export/format/dialect/opensearch_mapping.h"

/* Of the `keyword` subfield, as in OpenSearch's dynamic mapping of a string. */
constexpr int MAX_KEYWORD_LENGTH = 256;
constexpr unsigned MAX_LONG_DIGIT_COUNT = 18;
constexpr unsigned MAX_DOUBLE_DIGIT_COUNT = 15;

/* A document that has one of these at its top level is rejected. */
static const char *const METADATA_FIELDS[] = {
    "_data_stream_timestamp", "_doc_count", "_field_names", "_id",     "_ignored", "_index",
    "_nested_path",           "_routing",   "_seq_no",      "_source", "_version", nullptr};

static const char *get_integer_type(const SchemaNode *node) {
    static const char *const names[] = {"byte", "short", "integer", "long", "unsigned_long"};
    return names[__builtin_ctz(node->bit_width / 8) + node->is_unsigned];
}

/* Adds a subfield that matches the value's text exactly. */
static json_t *add_keyword_subfield(json_t *field) {
    json_object_set_new(
        field, "fields",
        json_pack("{s{ss si}}", "keyword", "type", "keyword", "ignore_above", MAX_KEYWORD_LENGTH));
    return field;
}

static json_t *map_decimal(const SchemaNode *node) {
    if (!node->scale && node->precision <= MAX_LONG_DIGIT_COUNT)
        return json_pack("{ss}", "type", "long");
    json_t *field = json_pack("{ss}", "type", "double");
    return node->precision > MAX_DOUBLE_DIGIT_COUNT ? add_keyword_subfield(field) : field;
}

/* A disabled object accepts any JSON value, and keeps it in `_source`. */
static json_t *create_disabled_object() {
    return json_pack("{ss sb}", "type", "object", "enabled", false);
}

static json_t *map_leaf(const SchemaNode *node) {
    switch (node->kind) {
    case SCHEMA_BOOLEAN:
        return json_pack("{ss}", "type", "boolean");
    case SCHEMA_INTEGER:
        return json_pack("{ss}", "type", get_integer_type(node));
    case SCHEMA_DECIMAL:
        return map_decimal(node);
    case SCHEMA_NUMBER: /* may exceed the range of a double */
        return add_keyword_subfield(json_pack("{ss sb}", "type", "double", "ignore_malformed", true));
    case SCHEMA_FLOAT:
        return json_pack("{ss}", "type", "float");
    case SCHEMA_DOUBLE:
        return json_pack("{ss}", "type", "double");
    case SCHEMA_STRING:
        return add_keyword_subfield(json_pack("{ss}", "type", "text"));
    case SCHEMA_BYTES:
        return json_pack("{ss}", "type", "binary");
    case SCHEMA_TIME:
        return json_pack("{ss}", "type", "keyword");
    case SCHEMA_DATE:
    case SCHEMA_DATETIME:
    case SCHEMA_TIMESTAMP: /* a partly zero date must not reject its document */
        return json_pack("{ss sb}", "type", "date", "ignore_malformed", true);
    default:
        return create_disabled_object();
    }
}

static char *join_path(const char *path, const char *name) {
    return g_strconcat(path, *path ? "." : "", name, nullptr);
}

/* Appends a template for the values of each map to `templates`. The first match applies, and `*` also matches
 * dots, so a nested map's template precedes its parent's. */
static json_t *map_node(const SchemaNode *node, const char *path, bool is_in_map, json_t *templates) {
    if (!node->child_count)
        return map_leaf(node);
    if (node->kind == SCHEMA_LIST)
        return map_node(node->children, path, is_in_map, templates);
    if (node->kind == SCHEMA_MAP) {
        g_autofree char *pattern = join_path(path, "*");
        json_t *value_mapping = map_node(node->children, pattern, true, templates);
        json_array_append_new(
            templates, json_pack("{s{ss so}}", pattern, "path_match", pattern, "mapping", value_mapping));
        /* Each key would be a field, so the rows could exceed the field limit or have an invalid name. The
         * template applies once a user enables the map. */
        return is_in_map ? json_pack("{ss}", "type", "object") : create_disabled_object();
    }
    json_t *properties = json_object();
    for (const SchemaNode *field = node->children; field < node->children + node->child_count; field++) {
        g_autofree char *field_path = join_path(path, field->name);
        json_object_set_new(properties, field->name, map_node(field, field_path, is_in_map, templates));
    }
    return json_pack("{ss* so}", "type", *path ? "object" : nullptr, "properties", properties);
}

/* Returns why OpenSearch cannot hold `name`, or null if it can. It reads `a.b` as `b` in the object `a`. */
static const char *get_name_defect(const char *name, bool is_top_level, GHashTable *sibling_names) {
    if (g_regex_match_simple("(^|\\.)\\s*(\\.|\\z)", name, 0, 0))
        return "it is blank, or has a blank part before or after a dot";
    if (is_top_level && g_strv_contains(METADATA_FIELDS, name))
        return "a metadata field has that name";
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        g_autofree char *prefix = g_strndup(name, (size_t)(dot - name));
        if (g_hash_table_contains(sibling_names, prefix))
            return "the part before a dot is the name of another field";
    }
    return nullptr;
}

static bool check_names(const SchemaNode *node, const char *path, const char *dataset_name, GError **error) {
    if (node->kind != SCHEMA_STRUCT)
        return !node->child_count || check_names(node->children, path, dataset_name, error);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < node->child_count; i++)
        g_hash_table_add(names, (void *)node->children[i].name);
    for (const SchemaNode *field = node->children; field < node->children + node->child_count; field++) {
        g_autofree char *field_path = join_path(path, field->name);
        const char *defect = get_name_defect(field->name, !*path, names);
        if (defect)
            return fail_with_code(
                error, ERROR_USAGE,
                "OpenSearch cannot hold the name of the field `%s` of `%s`: %s; rename the field", field_path,
                dataset_name, defect);
        if (!check_names(field, field_path, dataset_name, error))
            return false;
    }
    return true;
}

json_t *opensearch_mapping_create(const SchemaNode *schema, const char *dataset_name, GError **error) {
    if (!check_names(schema, "", dataset_name, error))
        return nullptr;
    g_autoptr(json_t) templates = json_array();
    json_t *mappings = map_node(schema, "", false, templates);
    if (json_array_size(templates))
        json_object_set(mappings, "dynamic_templates", templates);
    return mappings;
}
