/* The tree is read from the render programs, so it has the members that documents have, in their order. */
#include "export/document/bind/schema_derivation.h"

#include "export/document/value/raw_json.h"

/* The digits of the largest value that every signed 64-bit integer can hold. */
constexpr size_t MAX_INT64_DIGIT_COUNT = 18;

/* Reads a program as JSON text in which each step is one value. */
typedef struct {
    Arena *arena;
    const Node *node;
    const RenderProgram *program;
    size_t step_index;
    Bytes literal; /* the unread part of that step's prefix, or of the suffix */
} ProgramReader;

static SchemaNode derive_node(Arena *arena, const Node *node);
static SchemaNode read_value(ProgramReader *reader);

static SchemaNode create_container(Arena *arena, SchemaKind kind, SchemaNode child) {
    SchemaNode container = {.kind = kind, .children = arena_alloc(arena, SchemaNode, 1), .child_count = 1};
    container.children[0] = child;
    return container;
}

static SchemaNode create_decimal(size_t precision, size_t scale) {
    if (MAX(precision, scale) > MAX_DECIMAL_PRECISION)
        return (SchemaNode){.kind = SCHEMA_NUMBER};
    return (SchemaNode){
        .kind = SCHEMA_DECIMAL, .precision = (unsigned)MAX(precision, scale), .scale = (unsigned)scale};
}

static unsigned get_integer_bit_width(const Column *column) {
    if (column->format.type == TYPE_BIT)
        return column->length <= 8 ? 8 : column->length <= 16 ? 16 : column->length <= 32 ? 32 : 64;
    if (g_str_equal(column->data_type, "tinyint"))
        return 8;
    if (g_str_equal(column->data_type, "smallint"))
        return 16;
    return g_str_equal(column->data_type, "mediumint") || g_str_equal(column->data_type, "int") ? 32 : 64;
}

/* `stored_column` is null for a computed value, which may exceed its declared width. */
static SchemaNode derive_natural_type(Arena *arena, ValueFormat format, const Column *stored_column) {
    switch (format.type) {
    case TYPE_INTEGER:
    case TYPE_BIT:
        return (SchemaNode){.kind = SCHEMA_INTEGER,
                            .bit_width = stored_column ? get_integer_bit_width(stored_column) : 64,
                            .is_unsigned = format.is_unsigned || format.type == TYPE_BIT};
    case TYPE_YEAR:
        return (SchemaNode){.kind = SCHEMA_INTEGER, .bit_width = 16};
    case TYPE_DECIMAL:
        return create_decimal(stored_column ? stored_column->length
                                            : MAX(format.precision, MAX_DECIMAL_PRECISION),
                              format.decimals);
    case TYPE_FLOAT:
        return (SchemaNode){.kind = SCHEMA_FLOAT};
    case TYPE_DOUBLE:
        return (SchemaNode){.kind = SCHEMA_DOUBLE};
    case TYPE_SET:
        return create_container(arena, SCHEMA_LIST, (SchemaNode){.kind = SCHEMA_STRING});
    case TYPE_VECTOR:
        return create_container(arena, SCHEMA_LIST, (SchemaNode){.kind = SCHEMA_FLOAT, .is_nullable = true});
    case TYPE_JSON:
        return (SchemaNode){.kind = SCHEMA_JSON, .is_nullable = true};
    case TYPE_GEOMETRY:
        return (SchemaNode){.kind = SCHEMA_GEOMETRY, .is_nullable = true};
    case TYPE_BINARY:
        return (SchemaNode){.kind = SCHEMA_BYTES};
    case TYPE_TIME:
        return (SchemaNode){.kind = SCHEMA_TIME};
    /* A zero date is null. */
    case TYPE_DATE:
        return (SchemaNode){.kind = SCHEMA_DATE, .is_nullable = true};
    case TYPE_DATETIME:
        return (SchemaNode){.kind = SCHEMA_DATETIME, .is_nullable = true};
    case TYPE_TIMESTAMP:
        return (SchemaNode){.kind = SCHEMA_TIMESTAMP, .is_nullable = true};
    default:
        return (SchemaNode){.kind = SCHEMA_STRING};
    }
}

/* Mirrors value_get_encoder. */
static SchemaNode derive_converted_type(SchemaNode natural, ValueType type, Conversion conversion) {
    switch (conversion) {
    case AS_NATURAL:
        return natural;
    case AS_NUMBER:
        return type_is_number(type) ? natural : (SchemaNode){.kind = SCHEMA_NUMBER, .is_nullable = true};
    case AS_BOOLEAN:
        return (SchemaNode){.kind = SCHEMA_BOOLEAN, .is_nullable = !type_is_number(type)};
    case AS_JSON:
        return type == TYPE_BINARY || type == TYPE_TEXT
                   ? (SchemaNode){.kind = SCHEMA_JSON, .is_nullable = true}
                   : natural;
    default:
        return (SchemaNode){.kind = SCHEMA_STRING,
                            .is_nullable = conversion == AS_UUID || type == TYPE_GEOMETRY};
    }
}

static SchemaNode derive_step(Arena *arena, const Node *node, const RenderStep *step) {
    if (step->child)
        return derive_node(arena, step->child);
    const SelectItem *item = node_get_select_item(node, step->column);
    const Column *stored_column = node->table->is_view ? nullptr : item->column;
    SchemaNode natural =
        derive_natural_type(arena, item->column ? item->column->format : item->format, stored_column);
    SchemaNode type = derive_converted_type(natural, item->type, step->conversion);
    /* A virtual column's NOT NULL is checked only when a row is written. */
    type.is_nullable |= !stored_column || stored_column->nullable || stored_column->is_virtual;
    return type;
}

static SchemaNode derive_number_constant(Bytes text) {
    if (memchr(text.data, 'e', text.size) || memchr(text.data, 'E', text.size))
        return (SchemaNode){.kind = SCHEMA_NUMBER};
    const char *point = memchr(text.data, '.', text.size);
    size_t digit_count = text.size - (text.data[0] == '-') - (point != nullptr);
    if (!point && digit_count <= MAX_INT64_DIGIT_COUNT)
        return (SchemaNode){.kind = SCHEMA_INTEGER, .bit_width = 64};
    return create_decimal(MAX(digit_count, MAX_DECIMAL_PRECISION),
                          point ? (size_t)(text.data + text.size - point - 1) : 0);
}

static Bytes read_scalar(ProgramReader *reader) {
    Bytes scalar = {reader->literal.data, raw_json_scan_scalar(reader->literal)};
    reader->literal = bytes_skip(reader->literal, scalar.size);
    return scalar;
}

static bool read_character(ProgramReader *reader, char character) {
    bool is_found = reader->literal.size && reader->literal.data[0] == character;
    reader->literal = bytes_skip(reader->literal, is_found);
    return is_found;
}

static SchemaNode read_object(ProgramReader *reader) {
    VECTOR(SchemaNode) fields = {};
    g_auto(Buffer) name = {};
    while (!read_character(reader, '}')) {
        read_character(reader, ',');
        name.size = 0;
        raw_json_append_unquoted(&name, read_scalar(reader));
        read_character(reader, ':');
        SchemaNode field = read_value(reader);
        field.name = arena_strdup(reader->arena, buffer_get_string(&name));
        vector_append(&fields, field);
    }
    /* Neither Parquet nor Hive has an empty struct. */
    if (!fields.count)
        return (SchemaNode){.kind = SCHEMA_JSON};
    return (SchemaNode){.kind = SCHEMA_STRUCT,
                        .children = arena_adopt(reader->arena, fields.items, g_free),
                        .child_count = fields.count};
}

/* A constant array is a list if its elements have one type, and JSON otherwise. */
static SchemaNode read_array(ProgramReader *reader) {
    SchemaNode element = {};
    g_autoptr(json_t) first_type = nullptr;
    bool has_mixed_types = false;
    while (!read_character(reader, ']')) {
        read_character(reader, ',');
        element = read_value(reader);
        g_autoptr(json_t) type = schema_tree_to_json(&element);
        if (!first_type)
            first_type = json_incref(type);
        has_mixed_types |= !json_equal(first_type, type);
    }
    if (!first_type || has_mixed_types)
        return (SchemaNode){.kind = SCHEMA_JSON};
    return create_container(reader->arena, SCHEMA_LIST, element);
}

static Bytes get_literal(const RenderProgram *program, size_t step_index) {
    return step_index < program->step_count ? program->steps[step_index].prefix : program->suffix;
}

static SchemaNode read_value(ProgramReader *reader) {
    if (!reader->literal.size) {
        const RenderStep *step = &reader->program->steps[reader->step_index++];
        reader->literal = get_literal(reader->program, reader->step_index);
        return derive_step(reader->arena, reader->node, step);
    }
    if (read_character(reader, '{'))
        return read_object(reader);
    if (read_character(reader, '['))
        return read_array(reader);
    Bytes constant = read_scalar(reader);
    switch (constant.data[0]) {
    case '"':
    case 'n':
        return (SchemaNode){.kind = SCHEMA_STRING, .is_nullable = constant.data[0] == 'n'};
    case 't':
    case 'f':
        return (SchemaNode){.kind = SCHEMA_BOOLEAN};
    default:
        return derive_number_constant(constant);
    }
}

static SchemaNode derive_node(Arena *arena, const Node *node) {
    SchemaNode value = read_value(&(ProgramReader){
        .arena = arena, .node = node, .program = &node->value, .literal = get_literal(&node->value, 0)});
    switch (node->shape) {
    case SHAPE_ONE:
        value.is_nullable |= !node->required;
        return value;
    case SHAPE_ARRAY:
        return create_container(arena, SCHEMA_LIST, value);
    case SHAPE_KEYED:
        return create_container(arena, SCHEMA_MAP, value);
    case SHAPE_GROUPED:
        return create_container(arena, SCHEMA_MAP, create_container(arena, SCHEMA_LIST, value));
    case SHAPE_ROOT:
    case SHAPE_AGGREGATE:
        break;
    }
    return value;
}

const SchemaNode *definition_derive_schema(Arena *arena, const BoundDefinition *definition, GError **error) {
    SchemaNode *root = arena_alloc(arena, SchemaNode, 1);
    *root = derive_node(arena, definition->root);
    size_t node_count = schema_tree_count_nodes(root);
    if (node_count > MAX_SCHEMA_NODE_COUNT) {
        error_set(error, ERROR_TOO_LARGE, "the schema of `%s` has %zu nodes, expected at most %zu",
                  definition->name, node_count, MAX_SCHEMA_NODE_COUNT);
        return nullptr;
    }
    for (SchemaNode *field = root->children; field < root->children + root->child_count; field++)
        for (guint i = 0; i < definition->key.columns->len; i++)
            if (g_str_equal(field->name, definition->key.field_names[i]))
                field->key_ordinal = i + 1;
    return root;
}
