#include "export/format/parquet/layout.h"

#include "export/document/value/raw_json.h"

static const SchemaNode MAP_KEY_TYPE = {.kind = SCHEMA_STRING, .name = "key"};

/* The fewest bytes that hold every number of `precision` digits in two's complement. */
static unsigned get_decimal_size(unsigned precision) {
    unsigned __int128 limit = 1;
    for (unsigned i = 0; i < precision; i++)
        limit *= 10;
    unsigned size = 1;
    while (limit >> (8 * size - 1))
        size++;
    return size;
}

static ParquetType get_physical_type(const SchemaNode *type) {
    switch (type->kind) {
    case SCHEMA_BOOLEAN:
        return PARQUET_BOOLEAN;
    case SCHEMA_INTEGER:
        return type->bit_width == 64 ? PARQUET_INT64 : PARQUET_INT32;
    case SCHEMA_DECIMAL: /* Hive before 4.0 reads no decimals that are stored as integers. */
        return PARQUET_FIXED_LEN_BYTE_ARRAY;
    case SCHEMA_FLOAT:
        return PARQUET_FLOAT;
    case SCHEMA_DOUBLE:
        return PARQUET_DOUBLE;
    case SCHEMA_DATE:
        return PARQUET_INT32;
    case SCHEMA_DATETIME:
    case SCHEMA_TIMESTAMP:
        return PARQUET_INT64;
    default:
        return PARQUET_BYTE_ARRAY;
    }
}

static void initialize_leaf(ParquetField *field) {
    static const unsigned value_sizes[] = {[PARQUET_BOOLEAN] = 1, [PARQUET_INT32] = 4,
                                           [PARQUET_INT64] = 8,   [PARQUET_FLOAT] = 4,
                                           [PARQUET_DOUBLE] = 8,  [PARQUET_BYTE_ARRAY] = 0};
    field->column_count = 1;
    field->physical_type = get_physical_type(&field->type);
    field->value_size = field->type.kind == SCHEMA_DECIMAL ? get_decimal_size(field->type.precision)
                                                           : value_sizes[field->physical_type];
}

static Bytes format_prefix(Arena *arena, const char *name, bool is_first) {
    g_auto(Buffer) prefix = {};
    buffer_append_char(&prefix, is_first ? '{' : ',');
    raw_json_append_string(&prefix, bytes_from_string(name));
    buffer_append_char(&prefix, ':');
    return (Bytes){arena_strdup(arena, buffer_get_string(&prefix)), prefix.size};
}

static SchemaNode get_child_type(const SchemaNode *type, size_t child_index) {
    if (type->kind == SCHEMA_STRUCT)
        return type->children[child_index];
    if (type->kind == SCHEMA_MAP && child_index == 0)
        return MAP_KEY_TYPE;
    SchemaNode child_type = type->children[0];
    child_type.name = type->kind == SCHEMA_MAP ? "value" : "element";
    return child_type;
}

/* `field` has its type, levels and first column index. */
static bool initialize_subtree(Arena *arena, ParquetField *field, GError **error) {
    if (!field->type.child_count) {
        initialize_leaf(field);
        return true;
    }
    bool is_repeated = field->type.kind != SCHEMA_STRUCT;
    field->child_count = field->type.child_count + (field->type.kind == SCHEMA_MAP);
    field->children = arena_alloc(arena, ParquetField, field->child_count);
    for (size_t i = 0; i < field->child_count; i++) {
        SchemaNode type = get_child_type(&field->type, i);
        int definition_level = field->definition_level + is_repeated + type.is_nullable;
        if (definition_level > UINT8_MAX)
            return fail_with_code(error, ERROR_TOO_LARGE,
                                  "cannot write Parquet: `%s` is nested in %d lists, maps and nullable "
                                  "fields, expected at most %d",
                                  type.name, definition_level, UINT8_MAX);
        ParquetField *child = &field->children[i];
        *child = (ParquetField){.type = type,
                                .parent = field,
                                .prefix = is_repeated ? BYTES("") : format_prefix(arena, type.name, i == 0),
                                .definition_level = (uint8_t)definition_level,
                                .repetition_level = (uint8_t)(field->repetition_level + is_repeated),
                                .first_column_index = field->first_column_index + field->column_count};
        if (!initialize_subtree(arena, child, error))
            return false;
        field->column_count += child->column_count;
    }
    return true;
}

const ParquetField *parquet_layout_create(Arena *arena, const SchemaNode *schema, GError **error) {
    g_assert(schema->kind == SCHEMA_STRUCT && schema->child_count);
    ParquetField *root = arena_alloc(arena, ParquetField, 1);
    root->type = *schema;
    root->type.name = "schema";
    root->type.is_nullable = false;
    return initialize_subtree(arena, root, error) ? root : nullptr;
}

const char *parquet_field_get_group_name(const ParquetField *field) {
    return field->type.kind == SCHEMA_LIST ? "list" : field->type.kind == SCHEMA_MAP ? "key_value" : nullptr;
}

GPtrArray *parquet_field_get_path(const ParquetField *field) {
    if (!field->parent)
        return g_ptr_array_new();
    GPtrArray *path = parquet_field_get_path(field->parent);
    const char *group_name = parquet_field_get_group_name(field->parent);
    if (group_name)
        g_ptr_array_add(path, (void *)group_name);
    g_ptr_array_add(path, (void *)field->type.name);
    return path;
}
