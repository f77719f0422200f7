#include "config/nodes.h"

#include <stddef.h>

constexpr int MAX_FIELD_COUNT = 100'000;

static bool read_field(ConfigReader *reader, const ConfigYaml *yaml, const char *path, FieldConfig *field,
                       GError **error);

static bool parse_field(const Setting *setting, GError **error) {
    FieldConfig *field = arena_alloc(setting->reader->arena, FieldConfig, 1);
    *(const FieldConfig **)setting->target = field;
    return read_field(setting->reader, setting->yaml, setting->path, field, error);
}

static bool parse_join(const Setting *setting, GError **error) {
    NodeConfig *node = setting->target;
    return parse_pairs(setting, &node->own_columns, &node->parent_columns, error);
}

#define NODE_OFFSET(member) offsetof(NodeConfig, member)
#define FIELD_OFFSET(member) offsetof(FieldConfig, member)

const Option node_options[] = {
    {"where", parse_located_string, NODE_OFFSET(where),
     .help = "an SQL condition that filters rows; the row is `self`"},
    {"fields", .help = "makes an object: a map of name to field, or a list of columns and such maps"},
    {"value", parse_field, NODE_OFFSET(value), .help = "one bare field, instead of `fields`"},
    {"omit", parse_located_strings, NODE_OFFSET(omit), .help = "columns that `\"*\"` excludes"},
    {"updated_column", parse_located_string, NODE_OFFSET(updated_column),
     .help = "the time column that [`poll`](feed.md#modes) reads"},
    {"watch", parse_boolean, NODE_OFFSET(watch),
     "`false` stops changes to this table from triggering the feed; its values are published with the next "
     "other change",
     .default_value = "true"},
    {},
};

const Option root_options[] = {
    {"table", parse_located_string, NODE_OFFSET(table), .help = "`name` or `database.name`; may be a view"},
    {"key", parse_located_strings, NODE_OFFSET(key),
     "a column or a list: unique and not null; a view needs it",
     .documented_default = "the primary key, else a unique index without nulls"},
    {},
};

const Option join_options[] = {
    {"join", parse_join, .help = "maps columns of the named table to columns of the enclosing row"},
    {"order", parse_located_strings, NODE_OFFSET(order),
     .help = "columns, as in `[season, episode desc]`; the primary key breaks ties"},
    {},
};

const Option many_options[] = {
    {"limit", parse_count, NODE_OFFSET(limit),
     "keeps the first rows, read [by index](#server-work) if one fits", .minimum = 1, .maximum = INT32_MAX},
    {"keyed_by", parse_field, NODE_OFFSET(keyed_by),
     .help = "makes an object, with this field as each row's name"},
    {"grouped_by", parse_field, NODE_OFFSET(grouped_by), .help = "the same, with an array for each name"},
    {"aggregate", parse_located_string, NODE_OFFSET(aggregate),
     .help = "SQL for one value over the rows, such as `COUNT(*)`, instead of `fields`"},
    {},
};

const Option conversion_options[] = {
    {"as", parse_choice, FIELD_OFFSET(as), "[converts](values.md#conversions) the value",
     .choices = (const char *const[]){"string", "number", "boolean", "json", "hex", "uuid", "hmac", nullptr}},
    {},
};

const Option required_options[] = {
    {"required", parse_boolean, FIELD_OFFSET(required),
     .help = "drops the enclosing row when nothing matches"},
    {},
};

const Option by_options[] = {
    {"by", parse_located_strings, FIELD_OFFSET(by), .help = "the columns that contain the dictionary's key"},
    {},
};

static bool has_wildcard_member(const FieldConfig *object) {
    for (guint i = object->members->len; i--;) {
        const FieldConfig *member = object->members->pdata[i];
        if (member->kind == FIELD_ALL_COLUMNS)
            return true;
    }
    return false;
}

static bool add_member(ConfigReader *reader, const ConfigYaml *name, const ConfigYaml *yaml, const char *path,
                       FieldConfig *object, GError **error) {
    if (++reader->field_count > MAX_FIELD_COUNT)
        return config_yaml_fail(error, name, path, "a configuration has at most %d fields", MAX_FIELD_COUNT);
    FieldConfig *member = arena_alloc(reader->arena, FieldConfig, 1);
    member->name = name->text;
    g_ptr_array_add(object->members, member);
    if (yaml->kind == CONFIG_YAML_SCALAR && g_str_equal(yaml->text, "*")) {
        if (has_wildcard_member(object))
            return config_yaml_fail(error, yaml, path, "\"*\" is repeated; keep one");
        member->kind = FIELD_ALL_COLUMNS;
        member->source = config_reader_locate_string(reader, yaml, path);
        if (g_str_equal(name->text, "*"))
            return true;
        return config_yaml_fail(error, yaml, path, "\"*\" must be in a list: fields: [\"*\"]");
    }
    return read_field(reader, yaml, config_reader_join_path(reader, path, name->text), member, error);
}

static bool read_members(ConfigReader *reader, const ConfigYaml *yaml, const char *path, FieldConfig *object,
                         GError **error) {
    if (!yaml->items || !yaml->items->len)
        return config_yaml_fail(error, yaml, path,
                                "`fields` must be a list such as [id, title], or a map of name to field");
    for (guint i = 0; i < yaml->items->len; i++) {
        const ConfigYaml *item = config_yaml_get_item(yaml, i);
        g_autoptr(GError) local_error = nullptr;
        bool ok = yaml->kind == CONFIG_YAML_MAP
                      ? add_member(reader, config_yaml_get_key(yaml, i), item, path, object, &local_error)
                  : item->kind == CONFIG_YAML_SCALAR
                      ? add_member(reader, item, item, path, object, &local_error)
                      : read_members(reader, item, path, object, &local_error);
        if (!ok && reader->field_count > MAX_FIELD_COUNT)
            return fail_with_cause(error, &local_error);
        if (!ok && !config_reader_collect_error(reader, &local_error, error))
            return false;
    }
    return true;
}

/* With no `fields`, the object is every column. */
static bool read_object(ConfigReader *reader, const ConfigYaml *map, const char *path, FieldConfig *object,
                        GError **error) {
    const ConfigYaml *fields = config_yaml_find(map, "fields");
    object->kind = FIELD_OBJECT;
    object->source = config_reader_locate_string(reader, fields ? fields : map, path);
    object->members = arena_new_array(reader->arena);
    ConfigYaml wildcard = {.kind = CONFIG_YAML_SCALAR, .file = map->file, .line = map->line, .text = "*"};
    return fields ? read_members(reader, fields, path, object, error)
                  : add_member(reader, &wildcard, &wildcard, path, object, error);
}

static bool check_mutually_exclusive(const ConfigYaml *map, const char *path, const char *key,
                                     const char *const *other_keys, GError **error) {
    for (; config_yaml_find(map, key) && *other_keys; other_keys++)
        if (config_yaml_find(map, *other_keys))
            return config_yaml_fail(error, config_yaml_find(map, *other_keys), path,
                                    "`%s` and `%s` are mutually exclusive; keep one", key, *other_keys);
    return true;
}

static bool read_node_content(ConfigReader *reader, const ConfigYaml *map, const char *path, NodeConfig *node,
                              const OptionGroup *groups, GError **error) {
    static const char *const row_keys[] = {"fields", "value", "keyed_by", "grouped_by",
                                           "order",  "limit", nullptr};
    if (reader->depth > MAX_NODE_DEPTH + 1)
        return config_yaml_fail(error, map, path, "nodes nest at most %d deep", MAX_NODE_DEPTH);
    if (!config_reader_read_map(reader, map, path, groups, error) ||
        !check_mutually_exclusive(map, path, "aggregate", row_keys, error) ||
        !check_mutually_exclusive(map, path, "fields", (const char *const[]){"value", nullptr}, error) ||
        !check_mutually_exclusive(map, path, "keyed_by", (const char *const[]){"grouped_by", nullptr}, error))
        return false;
    if (!node->value && !node->aggregate.text) {
        FieldConfig *object = arena_alloc(reader->arena, FieldConfig, 1);
        node->value = object;
        if (!read_object(reader, map, path, object, error))
            return false;
    }
    return true;
}

static bool read_node(ConfigReader *reader, const ConfigYaml *map, const char *path, NodeConfig *node,
                      const OptionGroup *groups, GError **error) {
    reader->depth++;
    bool ok = read_node_content(reader, map, path, node, groups, error);
    reader->depth--;
    return ok;
}

/* Each kind is named by one key; the order is FieldKind's. */
static const Option kind_options[][2] = {
    {{"column", parse_located_string, FIELD_OFFSET(source), .help = "a column of this row"}},
    {{"sql", parse_located_string, FIELD_OFFSET(source), .help = "an expression over this row"}},
    {{"lookup", parse_located_string, FIELD_OFFSET(source), .help = "a dictionary's entry"}},
    {{"one", parse_located_string, FIELD_OFFSET(source), .help = "the matching row of this table"}},
    {{"many", parse_located_string, FIELD_OFFSET(source), .help = "the matching rows of this table"}},
    {{"constant", .help = "a YAML value"}},
    {{"fields", .help = "a nested object from this row"}},
};

/* For a map without a kind key. Reports an unknown key first, since a typo is the likely cause. */
static bool fail_missing_field_kind(ConfigReader *reader, const ConfigYaml *map, const char *path,
                                    GError **error) {
    FieldConfig field = {};
    constexpr size_t SHARED_GROUP_COUNT = 6;
    OptionGroup groups[SHARED_GROUP_COUNT + FIELD_OBJECT + 1] = {
        {conversion_options, &field}, {required_options, &field},  {by_options, &field},
        {join_options, &field.node},  {many_options, &field.node}, {node_options, &field.node}};
    for (size_t kind = 0; kind < FIELD_OBJECT; kind++)
        groups[SHARED_GROUP_COUNT + kind] = (OptionGroup){kind_options[kind], &field};
    if (!config_reader_read_map(reader, map, path, groups, error))
        return false;
    return config_yaml_fail(
        error, map, path,
        "a field is a column's name, or has one of: column, sql, lookup, one, many, constant, fields");
}

static bool read_child(ConfigReader *reader, const ConfigYaml *map, const char *path, FieldConfig *field,
                       GError **error) {
    NodeConfig *node = &field->node;
    const OptionGroup groups[] = {
        {kind_options[field->kind], field},
        {join_options, node},
        {node_options, node},
        field->kind == FIELD_MANY ? (OptionGroup){many_options, node}
                                  : (OptionGroup){required_options, field},
        {},
    };
    if (!read_node(reader, map, path, node, groups, error))
        return false;
    node->table = field->source;
    if (!node->own_columns.count)
        return config_yaml_fail(error, map, path, "add `join: {its_column: my_column}`");
    return true;
}

static bool read_field(ConfigReader *reader, const ConfigYaml *yaml, const char *path, FieldConfig *field,
                       GError **error) {
    if (yaml->kind == CONFIG_YAML_SCALAR) {
        field->source = config_reader_locate_string(reader, yaml, path);
        return true;
    }
    if (yaml->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, yaml, path, "expected a column's name, or a map such as {sql: ...}");
    size_t kind = 0;
    while (kind < G_N_ELEMENTS(kind_options) && !config_yaml_find(yaml, kind_options[kind]->name))
        kind++;
    if (kind == G_N_ELEMENTS(kind_options) || (kind == FIELD_OBJECT && config_yaml_find(yaml, "join")))
        return fail_missing_field_kind(reader, yaml, path, error);
    field->kind = (FieldKind)kind;

    OptionGroup groups[4] = {{kind_options[kind], field}};
    bool ok;
    if (kind == FIELD_OBJECT)
        return config_reader_read_map(reader, yaml, path, groups, error) &&
               read_object(reader, yaml, path, field, error);
    if (kind == FIELD_CONSTANT) {
        field->constant = config_yaml_find(yaml, "constant");
        field->source = config_reader_locate_string(reader, field->constant, path);
        return config_reader_read_map(reader, yaml, path, groups, error);
    }
    if (kind == FIELD_ONE || kind == FIELD_MANY) {
        ok = read_child(reader, yaml, path, field, error);
    } else if (kind == FIELD_LOOKUP) {
        groups[1] = (OptionGroup){by_options, field};
        groups[2] = (OptionGroup){required_options, field};
        ok = config_reader_read_map(reader, yaml, path, groups, error) &&
             (field->by.count ||
              config_yaml_fail(error, yaml, path, "add `by`: the column that contains the dictionary's key"));
    } else {
        groups[1] = (OptionGroup){conversion_options, field};
        ok = config_reader_read_map(reader, yaml, path, groups, error);
    }
    if (!ok)
        return false;
    if (!field->source.text)
        return config_yaml_fail(error, yaml, path, "`%s` needs a value", kind_options[kind]->name);
    return true;
}

bool nodes_read_root(ConfigReader *reader, const ConfigYaml *map, const char *path, NodeConfig *node,
                     OptionGroup extra_group, GError **error) {
    const OptionGroup groups[] = {{root_options, node}, {node_options, node}, extra_group, {}};
    if (map->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, map, path, "expected a node here, such as {table: NAME}");
    if (!read_node(reader, map, path, node, groups, error))
        return false;
    if (!node->table.text)
        return config_yaml_fail(error, map, path, "add `table`: the table or view to read");
    return true;
}
