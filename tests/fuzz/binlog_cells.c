#include "tests/fuzz/binlog_cells.h"

#include <inttypes.h>

#include "db/binlog/layout.h"
#include "export/document/value/raw_json.h"
#include "tests/fuzz/fuzz.h"

static const char *const data_types[UINT8_MAX + 1] = {
    [LOGGED_TINY] = "tinyint",
    [LOGGED_SHORT] = "smallint",
    [LOGGED_INT24] = "mediumint",
    [LOGGED_LONG] = "int",
    [LOGGED_LONGLONG] = "bigint",
    [LOGGED_FLOAT] = "float",
    [LOGGED_DOUBLE] = "double",
    [LOGGED_DECIMAL] = "decimal",
    [LOGGED_BIT] = "bit",
    [LOGGED_YEAR] = "year",
    [LOGGED_DATE] = "date",
    [LOGGED_TIME] = "time",
    [LOGGED_OLD_TIME] = "time",
    [LOGGED_DATETIME] = "datetime",
    [LOGGED_OLD_DATETIME] = "datetime",
    [LOGGED_TIMESTAMP] = "timestamp",
    [LOGGED_OLD_TIMESTAMP] = "timestamp",
    [LOGGED_ENUM] = "enum",
    [LOGGED_SET] = "set",
    [LOGGED_CHAR] = "char",
    [LOGGED_VARCHAR] = "varchar",
    [LOGGED_COMPRESSED_VARCHAR] = "varbinary",
    [LOGGED_BLOB] = "blob",
    [LOGGED_COMPRESSED_BLOB] = "text",
    [LOGGED_JSON] = "json",
    [LOGGED_VECTOR] = "vector",
    [LOGGED_GEOMETRY] = "point",
};

static Column create_matching_column(const TableMap *map, unsigned position) {
    static GPtrArray *labels;
    if (!labels) {
        labels = g_ptr_array_new();
        g_ptr_array_add(labels, "a");
        g_ptr_array_add(labels, "b");
        g_ptr_array_add(labels, "?");
    }
    const LoggedColumn *logged = &layout_get_columns(map->layout)[position];
    const char *type = data_types[logged->type];
    if (logged->type == LOGGED_CHAR && position % 2)
        type = logged->width == 16 ? "uuid" : logged->width == 4 ? "inet4" : "binary";
    return (Column){.name = "c",
                    .position = position,
                    .data_type = type ? type : "unknown",
                    .length = logged->width,
                    .labels = labels,
                    .format = {.type = logged->type == LOGGED_GEOMETRY ? TYPE_GEOMETRY : TYPE_TEXT,
                               .is_unsigned = position % 2,
                               .decimals = logged->decimals}};
}

static void check_table_map_matches(const TableMap *map, Column *columns) {
    g_autoptr(GPtrArray) column_list = g_ptr_array_new(), indexes = g_ptr_array_new();
    bool are_types_known = map->layout->readable;
    for (size_t i = 0; i < map->column_count; i++) {
        are_types_known &= !g_str_equal(columns[i].data_type, "unknown");
        g_ptr_array_add(column_list, &columns[i]);
    }
    Table table = {.columns = column_list, .indexes = indexes};
    EXPECT(table_map_matches(map, &table) == are_types_known);
    g_ptr_array_remove_index(column_list, column_list->len - 1);
    EXPECT(!table_map_matches(map, &table));
}

static void check_integer(const Column *column, Bytes raw, Bytes text) {
    EXPECT(raw.size >= 1 && raw.size <= 8);
    unsigned unused_bit_count = 64 - 8 * (unsigned)raw.size;
    g_auto(Buffer) expected = {};
    if (column->format.is_unsigned)
        buffer_printf(&expected, "%" PRIu64, decode_little_endian(raw));
    else
        buffer_printf(&expected, "%" PRId64,
                      (int64_t)(decode_little_endian(raw) << unused_bit_count) >> unused_bit_count);
    EXPECT(bytes_equal(text, buffer_get_bytes(&expected)));
}

static size_t count_decimals(Bytes text) {
    const char *point = memchr(text.data, '.', text.size);
    return point ? text.size - (size_t)(point - text.data) - 1 : 0;
}

static void check_cell_text(const Column *column, Bytes raw, Bytes text) {
    const char *type = column->data_type;
    if (g_str_has_suffix(type, "int") && !g_str_equal(type, "point"))
        check_integer(column, raw, text);
    else if (g_str_equal(type, "decimal"))
        EXPECT(raw_json_scan_number(text) == text.size && count_decimals(text) == column->format.decimals);
    else if (strstr(type, "time"))
        EXPECT(text.size >= strlen("00:00:00") && count_decimals(text) == column->format.decimals);
    else if (g_str_equal(type, "binary"))
        EXPECT(text.size == column->length && memcmp(text.data, raw.data, raw.size) == 0);
    else if (g_str_equal(type, "uuid"))
        EXPECT(text.size == 36);
    else if (g_str_equal(type, "varchar") || g_str_equal(type, "char") || g_str_equal(type, "blob"))
        EXPECT(bytes_equal(text, raw));
}

static void check_row_image(const TableMap *map, const Column *columns, const Cell *cells, Buffer *trace) {
    for (size_t i = 0; cells && i < map->column_count; i++) {
        buffer_append_char(trace, (char)cells[i].state);
        LoggedType type = layout_get_columns(map->layout)[i].type;
        /* Formatting FLOAT and DOUBLE requires a server. */
        if (cells[i].state != CELL_PRESENT || type == LOGGED_FLOAT || type == LOGGED_DOUBLE)
            continue;
        size_t start_offset = trace->size;
        g_autoptr(GError) error = nullptr;
        if (cell_append_text(map, &columns[i], cells[i], nullptr, trace, &error))
            check_cell_text(&columns[i], cells[i].raw, bytes_skip(buffer_get_bytes(trace), start_offset));
        else
            EXPECT(error_has_code(error, ERROR_UNSUPPORTED) && trace->size == start_offset);
    }
}

bool check_rows(const Event *event, Buffer *trace, GError **error) {
    /* A few compressed bytes can expand to millions of rows. */
    constexpr int MAX_CELL_COUNT = 20'000;
    const TableMap *map = event->table;
    g_autofree Column *columns = g_new(Column, map->column_count);
    for (unsigned i = 0; i < map->column_count; i++)
        columns[i] = create_matching_column(map, i);
    check_table_map_matches(map, columns);
    buffer_append(trace, bytes_from_string(map->database));
    buffer_append(trace, bytes_from_string(map->name));
    RowChange change;
    for (size_t cell_count = 0; cell_count < MAX_CELL_COUNT && event_next_row(event, &change, error);
         cell_count += map->column_count) {
        EXPECT(!change.before == (event->kind == EVENT_INSERT) &&
               !change.after == (event->kind == EVENT_DELETE));
        check_row_image(map, columns, change.before, trace);
        check_row_image(map, columns, change.after, trace);
    }
    return !*error;
}
