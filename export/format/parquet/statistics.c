#include "export/format/parquet/statistics.h"

static inline uint32_t read_uint32(const char *data) {
    uint32_t value;
    memcpy(&value, data, sizeof value);
    return GUINT32_FROM_LE(value);
}

/* Returns the bits of a number of 4 or 8 bytes, aligned to the most significant bit. */
static inline uint64_t read_aligned_bits(const char *data, size_t size) {
    return size == 4 ? (uint64_t)read_uint32(data) << 32
                     : (uint64_t)read_uint32(data + 4) << 32 | read_uint32(data);
}

/* Maps a number of 4 or 8 bytes to an unsigned integer with the same order. */
static inline uint64_t get_sort_key(const ParquetField *field, const char *data) {
    constexpr uint64_t SIGN_BIT = UINT64_C(1) << 63;
    uint64_t bits = read_aligned_bits(data, field->value_size);
    if (field->physical_type == PARQUET_FLOAT || field->physical_type == PARQUET_DOUBLE)
        return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
    return field->type.is_unsigned ? bits : bits ^ SIGN_BIT;
}

static inline bool is_less_as_bytes(Bytes a, Bytes b) {
    if (a.size && b.size && a.data[0] != b.data[0])
        return (uint8_t)a.data[0] < (uint8_t)b.data[0];
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order ? order < 0 : a.size < b.size;
}

static inline bool is_less(const ParquetField *field, Bytes a, Bytes b) {
    switch (field->physical_type) {
    case PARQUET_FIXED_LEN_BYTE_ARRAY: /* a big-endian signed integer */
        return (a.data[0] ^ b.data[0]) & 0x80 ? a.data[0] & 0x80 : is_less_as_bytes(a, b);
    case PARQUET_BOOLEAN:
    case PARQUET_BYTE_ARRAY:
        return is_less_as_bytes(a, b);
    default:
        return get_sort_key(field, a.data) < get_sort_key(field, b.data);
    }
}

static inline Bytes read_value(const ParquetField *field, Bytes *values) {
    Bytes value = field->value_size ? (Bytes){values->data, field->value_size}
                                    : (Bytes){values->data + sizeof(uint32_t), read_uint32(values->data)};
    *values = bytes_skip(*values, (size_t)(value.data - values->data) + value.size);
    return value;
}

static ParquetBound create_bound(Bytes value) {
    ParquetBound bound = {.size = MIN(value.size, MAX_BOUND_SIZE),
                          .is_truncated = value.size > MAX_BOUND_SIZE};
    memcpy(bound.data, value.data, bound.size);
    return bound;
}

void parquet_statistics_add(ParquetStatistics *statistics, const ParquetField *field, Bytes values) {
    if (!values.size)
        return;
    Bytes min = read_value(field, &values), max = min;
    while (values.size) {
        Bytes value = read_value(field, &values);
        if (is_less(field, max, value))
            max = value;
        else if (is_less(field, value, min))
            min = value;
    }
    /* A truncated bound is less than its value, so the next maximum with the same prefix replaces it. */
    if (!statistics->has_bounds || is_less(field, min, (Bytes){statistics->min.data, statistics->min.size}))
        statistics->min = create_bound(min);
    if (!statistics->has_bounds || is_less(field, (Bytes){statistics->max.data, statistics->max.size}, max))
        statistics->max = create_bound(max);
    statistics->has_bounds = true;
}

/* Removes an incomplete last character. */
static void trim_to_character(ParquetBound *bound) {
    const char *last = g_utf8_find_prev_char(bound->data, bound->data + bound->size);
    if (last && g_utf8_next_char(last) > bound->data + bound->size)
        bound->size = (size_t)(last - bound->data);
}

/* Makes the truncated `bound` greater than every value that starts with it. Returns false if none is. */
static bool increment_bound(ParquetBound *bound, bool is_text) {
    for (; bound->size; bound->size--) {
        if (is_text)
            trim_to_character(bound);
        if (!bound->size)
            break;
        /* In UTF-8, a character's last byte is at most 0x7F or 0xBF. */
        uint8_t last_byte = (uint8_t)bound->data[bound->size - 1];
        if (is_text ? last_byte != 0x7F && last_byte < 0xBF : last_byte != 0xFF) {
            bound->data[bound->size - 1] = (char)(last_byte + 1);
            return true;
        }
    }
    return false;
}

/* The format requires -0 as a zero minimum, and +0 as a zero maximum. */
static void set_sign_of_zero(ParquetBound *bound, bool is_negative) {
    if (!(read_aligned_bits(bound->data, bound->size) << 1))
        bound->data[bound->size - 1] = (char)(is_negative ? 0x80 : 0);
}

void parquet_statistics_finish(ParquetStatistics *statistics, const ParquetField *field) {
    if (!statistics->has_bounds)
        return;
    if (field->physical_type == PARQUET_FLOAT || field->physical_type == PARQUET_DOUBLE) {
        set_sign_of_zero(&statistics->min, true);
        set_sign_of_zero(&statistics->max, false);
    }
    bool is_text = field->type.kind != SCHEMA_BYTES;
    if (statistics->min.is_truncated && is_text)
        trim_to_character(&statistics->min);
    if (statistics->max.is_truncated)
        statistics->has_bounds = increment_bound(&statistics->max, is_text);
}
