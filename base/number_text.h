/* Formats numbers exactly as the database servers do, for the per-value paths, where printf is too slow.
 * Each function writes at `output` and returns the end. It may overwrite up to NUMBER_BUFFER_SIZE bytes. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

constexpr size_t NUMBER_BUFFER_SIZE = 64;

/* Returns the eight digits of `number` (below 10^8), one per byte, the most significant in the lowest. */
static inline uint64_t number_split_digits(uint32_t number) {
    uint64_t quads = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = quads * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t pairs = hundreds | (quads - 100 * hundreds) << 16;
    uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000F;
    return tens | (pairs - 10 * tens) << 8;
}

static inline char *number_write_digits(char *output, uint64_t digits, unsigned digit_count) {
    uint64_t text = GUINT64_TO_LE((digits | 0x3030303030303030) >> 8 * (8 - digit_count));
    memcpy(output, &text, sizeof text);
    return output + digit_count;
}

/* Writes exactly `digit_count` digits, from 1 to 8. */
static inline char *number_write_padded(char *output, uint32_t number, unsigned digit_count) {
    return number_write_digits(output, number_split_digits(number), digit_count);
}

char *number_write_unsigned(char *output, uint64_t number);
char *number_write_signed(char *output, int64_t number);

/* Writes the shortest text that round-trips to `value`, which must be finite. */
char *number_write_double(char *output, double value);
char *number_write_float(char *output, float value);
