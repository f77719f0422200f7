/* The values of several columns as one byte string, each in the server's text format and none NULL.
 * Every value except the last is length-prefixed, so a tuple of one value equals that value. */
#pragma once

#include "db/connection.h"

static inline void tuple_append(Buffer *tuple, Bytes value, bool is_last) {
    if (!is_last) {
        uint32_t size = GUINT32_TO_LE((uint32_t)value.size);
        buffer_append(tuple, (Bytes){(const char *)&size, sizeof size});
    }
    buffer_append_short(tuple, value);
}

/* Returns the next value of `*tuple`, and advances past it unless `is_last`. */
static inline Bytes tuple_next_value(Bytes *tuple, bool is_last) {
    if (is_last)
        return *tuple;
    uint32_t size;
    memcpy(&size, tuple->data, sizeof size);
    Bytes value = {tuple->data + sizeof size, GUINT32_FROM_LE(size)};
    *tuple = bytes_skip(*tuple, sizeof size + value.size);
    return value;
}

/* The indexes of the result columns that form a tuple. */
typedef struct {
    unsigned *columns; /* null for the first `count` */
    size_t count;
} TupleColumns;

/* Returns null data if a value is NULL. The result may point into `scratch`. */
static inline Bytes tuple_from_row(const Row *row, TupleColumns selection, Buffer *scratch) {
    if (selection.count == 1)
        return row_get_value(row, selection.columns ? selection.columns[0] : 0);
    scratch->size = 0;
    for (size_t i = 0; i < selection.count; i++) {
        Bytes value = row_get_value(row, selection.columns ? selection.columns[i] : i);
        if (!value.data)
            return value;
        tuple_append(scratch, value, i + 1 == selection.count);
    }
    return buffer_get_bytes(scratch);
}

static inline Bytes tuple_from_leading_columns(const Row *row, size_t count, Buffer *scratch) {
    return tuple_from_row(row, (TupleColumns){nullptr, count}, scratch);
}

/* Represents any signed or unsigned integer column value. */
__extension__ typedef __int128 Int128;

static inline Int128 tuple_parse_integer(Bytes text) {
    bool is_negative = text.size && text.data[0] == '-';
    uint64_t magnitude = 0;
    for (size_t i = is_negative; i < text.size; i++)
        magnitude = magnitude * 10 + (uint64_t)(text.data[i] - '0');
    return is_negative ? -(Int128)magnitude : (Int128)magnitude;
}

static inline void tuple_append_integer(Buffer *text, Int128 value) {
    buffer_printf(text, "%s%" G_GUINT64_FORMAT, value < 0 ? "-" : "", (uint64_t)(value < 0 ? -value : value));
}
