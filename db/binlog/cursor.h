/* Reads fields from untrusted bytes. A read past the end returns zero or an empty view and sets `overrun`,
 * so that one check covers a sequence of reads. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    Bytes remaining;
    bool overrun;
} Cursor;

#define fail_corrupt_event(error, event_name)                                                                \
    fail_with_code(error, ERROR_POSITION_LOST, "the binary log contains a corrupt %s", event_name)

static inline uint64_t decode_little_endian(Bytes bytes) {
    uint64_t value = 0;
    for (size_t i = bytes.size; i--;)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value;
}

static inline uint64_t decode_big_endian(Bytes bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value;
}

static inline Cursor cursor_from_bytes(Bytes bytes) {
    return (Cursor){.remaining = bytes};
}

static inline Bytes cursor_read_bytes(Cursor *cursor, uint64_t size) {
    if (G_UNLIKELY(size > cursor->remaining.size)) {
        cursor->overrun = true;
        size = cursor->remaining.size = 0;
    }
    Bytes bytes = {cursor->remaining.data, size};
    cursor->remaining = bytes_skip(cursor->remaining, size);
    return bytes;
}

static inline uint64_t cursor_read_integer(Cursor *cursor, size_t size) {
    return decode_little_endian(cursor_read_bytes(cursor, size));
}

/* The protocol's length-encoded integer. */
static inline uint64_t cursor_read_packed_integer(Cursor *cursor) {
    uint64_t prefix = cursor_read_integer(cursor, 1);
    cursor->overrun |= prefix == 251 || prefix == 255;
    return prefix < 252 ? prefix : cursor_read_integer(cursor, prefix == 252 ? 2 : prefix == 253 ? 3 : 8);
}

static inline Bytes cursor_read_bitmap(Cursor *cursor, size_t bit_count) {
    return cursor_read_bytes(cursor, (bit_count + 7) / 8);
}

static inline bool bitmap_is_set(Bytes bitmap, size_t bit_index) {
    return (uint8_t)bitmap.data[bit_index / 8] >> bit_index % 8 & 1;
}

static inline bool bytes_are_ascii(Bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i] & 0x80)
            return false;
    return true;
}
