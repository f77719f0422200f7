/* Serializes a Row for spools and the row cache: per value a one-byte size or tag, a four-byte size after
 * ROW_CODEC_LONG_TAG, and the data. */
#pragma once

#include "db/connection.h"

constexpr uint32_t ROW_CODEC_LONG_TAG = 254;
constexpr uint32_t ROW_CODEC_NULL_TAG = 255;

/* An upper bound on the bytes that row_codec_encode writes. */
static inline size_t row_codec_get_max_size(const Row *row, size_t column_count) {
    size_t max_size = 0;
    for (size_t i = 0; i < column_count; i++)
        max_size += 1 + sizeof(uint32_t) + row->sizes[i];
    return max_size;
}

/* Writes `row` at `cursor`, and returns the end of the encoding. */
static inline char *row_codec_encode(char *cursor, const Row *row, size_t column_count) {
    for (size_t i = 0; i < column_count; i++) {
        if (!row->values[i]) {
            *cursor++ = (char)ROW_CODEC_NULL_TAG;
            continue;
        }
        uint32_t size = (uint32_t)row->sizes[i];
        *cursor++ = (char)MIN(size, ROW_CODEC_LONG_TAG);
        if (size >= ROW_CODEC_LONG_TAG)
            cursor = mempcpy(cursor, &size, sizeof size);
        cursor = bytes_copy(cursor, row_get_value(row, i));
    }
    return cursor;
}

/* Points the values of `row` into the encoding at `cursor`, and returns its end. */
static inline char *row_codec_decode(char *cursor, const Row *row, size_t column_count) {
    for (size_t i = 0; i < column_count; i++) {
        uint32_t size_tag = (uint8_t)*cursor++, size = size_tag == ROW_CODEC_NULL_TAG ? 0 : size_tag;
        if (size_tag == ROW_CODEC_LONG_TAG) {
            memcpy(&size, cursor, sizeof size);
            cursor += sizeof size;
        }
        row->values[i] = size_tag == ROW_CODEC_NULL_TAG ? nullptr : cursor;
        row->sizes[i] = size;
        cursor += size;
    }
    return cursor;
}
