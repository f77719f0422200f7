#include "db/binlog/layout.h"

constexpr int MAX_COLUMN_COUNT = 8192;
constexpr int MAX_DECIMAL_PRECISION = 65;
constexpr int MAX_TIME_DECIMALS = 6;

static bool set_fixed_size(LoggedColumn *column, size_t size) {
    column->size = (uint8_t)size;
    return size > 0;
}

static bool set_length_prefix_size(LoggedColumn *column, size_t length_size) {
    column->has_length = true;
    return set_fixed_size(column, length_size) && length_size <= 4;
}

static bool parse_time_metadata(LoggedColumn *column, size_t integer_part_size, Cursor *metadata) {
    column->decimals = (uint8_t)cursor_read_integer(metadata, 1);
    return column->decimals <= MAX_TIME_DECIMALS &&
           set_fixed_size(column, integer_part_size + (column->decimals + 1U) / 2);
}

static bool parse_decimal_metadata(LoggedColumn *column, Cursor *metadata) {
    column->width = (uint16_t)cursor_read_integer(metadata, 1);
    column->decimals = (uint8_t)cursor_read_integer(metadata, 1);
    return column->width <= MAX_DECIMAL_PRECISION && column->decimals <= column->width &&
           set_fixed_size(column, decimal_get_size((size_t)column->width - column->decimals) +
                                      decimal_get_size(column->decimals));
}

static bool parse_bit_metadata(LoggedColumn *column, Cursor *metadata) {
    uint64_t extra_bit_count = cursor_read_integer(metadata, 1);
    column->width = (uint16_t)(extra_bit_count + 8 * cursor_read_integer(metadata, 1));
    return column->width <= 64 && set_fixed_size(column, (column->width + 7U) / 8);
}

/* ENUM and SET are logged as CHAR, with their own type in the metadata. Two bits of that type, inverted,
 * are the high bits of the width. */
static bool parse_char_metadata(LoggedColumn *column, Cursor *metadata) {
    uint64_t type = cursor_read_integer(metadata, 1);
    column->width = (uint16_t)(cursor_read_integer(metadata, 1) | (~type & 0x30) << 4);
    column->type = (LoggedType)(type | 0x30);
    if (column->type == LOGGED_ENUM || column->type == LOGGED_SET)
        return column->width <= 8 && set_fixed_size(column, column->width);
    return column->type == LOGGED_CHAR && set_length_prefix_size(column, column->width > 255 ? 2 : 1);
}

/* The hidden column that implements a multi-valued index in MySQL. */
static bool parse_array_metadata(LoggedColumn *column, Cursor *metadata) {
    uint64_t element_type = cursor_read_integer(metadata, 1);
    bool is_time = element_type >= LOGGED_TIMESTAMP && element_type <= LOGGED_TIME;
    cursor_read_bytes(metadata, element_type == LOGGED_VARCHAR   ? 3
                                : element_type == LOGGED_DECIMAL ? 2
                                                                 : is_time);
    return set_length_prefix_size(column, 4);
}

static bool parse_column_metadata(LoggedColumn *column, Cursor *metadata) {
    switch (column->type) {
    case LOGGED_TINY:
    case LOGGED_YEAR:
        return set_fixed_size(column, 1);
    case LOGGED_SHORT:
        return set_fixed_size(column, 2);
    case LOGGED_INT24:
    case LOGGED_DATE:
    case LOGGED_OLD_TIME:
        return set_fixed_size(column, 3);
    case LOGGED_LONG:
    case LOGGED_OLD_TIMESTAMP:
        return set_fixed_size(column, 4);
    case LOGGED_LONGLONG:
    case LOGGED_OLD_DATETIME:
        return set_fixed_size(column, 8);
    case LOGGED_FLOAT:
    case LOGGED_DOUBLE:
        return set_fixed_size(column, cursor_read_integer(metadata, 1)) &&
               column->size == (column->type == LOGGED_FLOAT ? sizeof(float) : sizeof(double));
    case LOGGED_TIME:
        return parse_time_metadata(column, 3, metadata);
    case LOGGED_TIMESTAMP:
        return parse_time_metadata(column, 4, metadata);
    case LOGGED_DATETIME:
        return parse_time_metadata(column, 5, metadata);
    case LOGGED_DECIMAL:
        return parse_decimal_metadata(column, metadata);
    case LOGGED_BIT:
        return parse_bit_metadata(column, metadata);
    case LOGGED_CHAR:
        return parse_char_metadata(column, metadata);
    case LOGGED_VARCHAR:
    case LOGGED_COMPRESSED_VARCHAR:
        return set_length_prefix_size(column, cursor_read_integer(metadata, 2) > 255 ? 2 : 1);
    case LOGGED_BLOB:
    case LOGGED_COMPRESSED_BLOB:
    case LOGGED_JSON:
    case LOGGED_GEOMETRY:
    case LOGGED_VECTOR:
        return set_length_prefix_size(column, cursor_read_integer(metadata, 1));
    case LOGGED_TYPED_ARRAY:
        return parse_array_metadata(column, metadata);
    default:
        return false;
    }
}

/* The result includes the NUL terminator. */
static Bytes read_name(Cursor *cursor) {
    Bytes name = cursor_read_bytes(cursor, cursor_read_integer(cursor, 1) + 1);
    cursor->overrun |= strnlen(name.data, name.size) + 1 != name.size;
    return name;
}

bool layout_parse(TableLayout *layout, Bytes body, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    layout->id = cursor_read_integer(&cursor, TABLE_ID_SIZE);
    cursor_read_bytes(&cursor, 2); /* flags */
    Bytes database = read_name(&cursor);
    Bytes name = read_name(&cursor);
    Bytes types = cursor_read_bytes(&cursor, cursor_read_packed_integer(&cursor));
    Cursor metadata = cursor_from_bytes(cursor_read_bytes(&cursor, cursor_read_packed_integer(&cursor)));
    cursor_read_bitmap(&cursor, types.size); /* nullable columns */
    if (cursor.overrun || !types.size || types.size > MAX_COLUMN_COUNT)
        return fail_corrupt_event(error, "table map");

    layout->names.size = 0;
    layout->columns.count = 0;
    layout->json_count = 0;
    buffer_append(&layout->names, database);
    buffer_append(&layout->names, name);
    layout->map = (TableMap){.database = layout->names.data,
                             .name = layout->names.data + database.size,
                             .column_count = types.size,
                             .layout = layout};
    /* An unknown type is not an error yet, because the table may be unused by every dataset. */
    layout->readable = true;
    for (size_t i = 0; i < types.size; i++) {
        LoggedColumn column = {.type = (uint8_t)types.data[i]};
        layout->readable &= parse_column_metadata(&column, &metadata);
        layout->json_count += column.type == LOGGED_JSON;
        vector_append(&layout->columns, column);
    }
    layout->readable &= !metadata.overrun && !metadata.remaining.size;
    return true;
}

void layout_free(TableLayout *layout) {
    buffer_clear(&layout->names);
    vector_clear(&layout->columns);
    g_free(layout);
}

static bool has_data_type(const Column *column, const char *data_type) {
    return g_str_equal(column->data_type, data_type);
}

static bool is_matching_column(const LoggedColumn *logged, const Column *column) {
    /* MariaDB's old time types do not log their decimals, so only columns with 0 decimals can be read. */
    bool has_same_decimals = logged->decimals == column->format.decimals;
    switch (logged->type) {
    case LOGGED_TINY:
        return has_data_type(column, "tinyint");
    case LOGGED_SHORT:
        return has_data_type(column, "smallint");
    case LOGGED_INT24:
        return has_data_type(column, "mediumint");
    case LOGGED_LONG:
        return has_data_type(column, "int");
    case LOGGED_LONGLONG:
        return has_data_type(column, "bigint");
    case LOGGED_FLOAT:
        return has_data_type(column, "float");
    case LOGGED_DOUBLE:
        return has_data_type(column, "double");
    case LOGGED_DECIMAL:
        return has_data_type(column, "decimal") && logged->width == column->length && has_same_decimals;
    case LOGGED_BIT:
        return has_data_type(column, "bit") && logged->width == column->length;
    case LOGGED_YEAR:
        return has_data_type(column, "year");
    case LOGGED_DATE:
        return has_data_type(column, "date");
    case LOGGED_TIME:
    case LOGGED_OLD_TIME:
        return has_data_type(column, "time") && has_same_decimals;
    case LOGGED_DATETIME:
    case LOGGED_OLD_DATETIME:
        return has_data_type(column, "datetime") && has_same_decimals;
    case LOGGED_TIMESTAMP:
    case LOGGED_OLD_TIMESTAMP:
        return has_data_type(column, "timestamp") && has_same_decimals;
    case LOGGED_ENUM:
        return has_data_type(column, "enum");
    case LOGGED_SET:
        return has_data_type(column, "set");
    case LOGGED_CHAR:
        return has_data_type(column, "char") ||
               (has_data_type(column, "binary") && logged->width == column->length) ||
               (logged->width == 16 && (has_data_type(column, "uuid") || has_data_type(column, "inet6"))) ||
               (logged->width == 4 && has_data_type(column, "inet4"));
    case LOGGED_VARCHAR:
    case LOGGED_COMPRESSED_VARCHAR:
        return has_data_type(column, "varchar") || has_data_type(column, "varbinary") ||
               has_data_type(column, "vector");
    case LOGGED_BLOB:
    case LOGGED_COMPRESSED_BLOB:
        return g_str_has_suffix(column->data_type, "text") || g_str_has_suffix(column->data_type, "blob");
    case LOGGED_JSON:
        return has_data_type(column, "json");
    case LOGGED_VECTOR:
        return has_data_type(column, "vector");
    case LOGGED_GEOMETRY:
        return column->format.type == TYPE_GEOMETRY;
    default:
        return false;
    }
}

/* Each hashed UNIQUE index in MariaDB adds a hidden BIGINT after the other columns. The hidden columns of
 * system versioning must be rejected: there a delete is logged as an update of only a hidden column. */
static bool are_hash_index_columns(const Table *table, const LoggedColumn *hidden_columns,
                                   size_t column_count) {
    size_t hash_index_count = 0;
    for (guint i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        hash_index_count += index->unique && !index->seekable;
    }
    for (size_t i = 0; i < column_count; i++)
        if (hidden_columns[i].type != LOGGED_LONGLONG)
            return false;
    return column_count <= hash_index_count;
}

/* Ignores the columns of `table` at positions that `map` lacks. */
static bool has_matching_types(const TableMap *map, const Table *table) {
    if (!map->layout->readable)
        return false;
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = columns_get(table->columns, i);
        if (column->position < map->column_count &&
            !is_matching_column(&layout_get_columns(map->layout)[column->position], column))
            return false;
    }
    return true;
}

bool table_map_has_columns(const TableMap *map, const Table *table) {
    return map->column_count >= table_count_positions(table) && has_matching_types(map, table);
}

bool table_map_is_prefix(const TableMap *map, const Table *table) {
    return map->column_count <= table_count_positions(table) && has_matching_types(map, table);
}

bool table_map_matches(const TableMap *map, const Table *table) {
    if (!table_map_has_columns(map, table))
        return false;
    size_t column_count = table_count_positions(table);
    return map->column_count == column_count ||
           are_hash_index_columns(table, layout_get_columns(map->layout) + column_count,
                                  map->column_count - column_count);
}
