#include "db/result.h"

#include "base/vector.h"

Result *result_query(Connection *connection, const char *sql, GError **error) {
    if (!connection_query(connection, bytes_from_string(sql), error))
        return nullptr;
    g_autoptr(Result) result = g_new0(Result, 1);
    Arena *arena = result->arena = arena_new();
    result->column_count = connection_get_column_count(connection);
    result->formats = arena_alloc(arena, ValueFormat, result->column_count);
    result->names = arena_alloc(arena, char *, result->column_count);
    for (size_t i = 0; i < result->column_count; i++) {
        result->formats[i] = connection_get_column_format(connection, i);
        result->names[i] = (char *)arena_strdup(arena, connection_get_column_name(connection, i));
    }
    VECTOR(Bytes) cells = {};
    for (Row row; connection_next_row(connection, &row); result->row_count++)
        for (size_t i = 0; i < result->column_count; i++) {
            Bytes value = row_get_value(&row, i);
            value.data = arena_adopt(arena, g_memdup2(value.data, value.size + 1), g_free);
            vector_append(&cells, value);
        }
    result->cells = arena_adopt(arena, cells.items, g_free);
    if (!connection_finish_query(connection, error) || !connection_check_omitted_tables(connection, error))
        return nullptr;
    return g_steal_pointer(&result);
}

void result_free(Result *result) {
    arena_free(result->arena);
    g_free(result);
}

Bytes result_get_bytes(const Result *result, size_t row_index, size_t column_index) {
    return row_index < result->row_count && column_index < result->column_count
               ? result->cells[row_index * result->column_count + column_index]
               : (Bytes){};
}

uint64_t result_get_unsigned(const Result *result, size_t row_index, size_t column_index) {
    const char *text = result_get_string(result, row_index, column_index);
    return text ? g_ascii_strtoull(text, nullptr, 10) : 0;
}

double result_get_double(const Result *result, size_t row_index, size_t column_index) {
    const char *text = result_get_string(result, row_index, column_index);
    return text ? g_ascii_strtod(text, nullptr) : 0;
}

bool result_cell_equals(const Result *result, size_t row_index, size_t column_index, const char *text) {
    const char *cell = result_get_string(result, row_index, column_index);
    return cell && g_ascii_strcasecmp(cell, text) == 0;
}

size_t result_find_column(const Result *result, const char *name) {
    size_t column_index = 0;
    while (column_index < result->column_count && g_ascii_strcasecmp(result->names[column_index], name) != 0)
        column_index++;
    return column_index;
}
