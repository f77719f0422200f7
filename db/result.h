/* A small result set, fully buffered in memory. */
#pragma once

#include "db/connection.h"

typedef struct {
    size_t row_count, column_count;
    ValueFormat *formats;
    char **names;
    Bytes *cells;
    Arena *arena;
} Result;

Result *result_query(Connection *connection, const char *sql, GError **error);
void result_free(Result *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Result, result_free)

/* A cell that is NULL or outside the result has null data; the others are NUL-terminated. */
Bytes result_get_bytes(const Result *result, size_t row_index, size_t column_index);

static inline const char *result_get_string(const Result *result, size_t row_index, size_t column_index) {
    return result_get_bytes(result, row_index, column_index).data;
}

/* Return 0 for a cell that is NULL or out of range. */
uint64_t result_get_unsigned(const Result *result, size_t row_index, size_t column_index);
double result_get_double(const Result *result, size_t row_index, size_t column_index);

bool result_cell_equals(const Result *result, size_t row_index, size_t column_index, const char *text);

/* Returns the index of column `name`, or `column_count` if there is none. */
size_t result_find_column(const Result *result, const char *name);
