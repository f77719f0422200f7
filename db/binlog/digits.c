#include "db/binlog/digits.h"

#include <time.h>

constexpr int DIGITS_PER_GROUP = 9;
constexpr int MAX_DECIMAL_SIZE = 32;

static const uint32_t powers_of_ten[] = {1,       10,        100,        1000,        10'000,
                                         100'000, 1'000'000, 10'000'000, 100'000'000, 1'000'000'000};

void digits_append(Buffer *text, uint64_t value, size_t width) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    for (; value || (size_t)(end - first) < width; value /= 10)
        *--first = (char)('0' + value % 10);
    buffer_append(text, (Bytes){first, (size_t)(end - first)});
}

/* The sign bit of a number of `size` bytes. */
static uint64_t get_sign_bit(size_t size) {
    return UINT64_C(1) << ((8 * size - 1) & 63);
}

/* Appends the sign of a two's complement number, and returns its magnitude. */
static uint64_t append_sign(Buffer *text, uint64_t value, size_t size) {
    if (!(value & get_sign_bit(size)))
        return value;
    buffer_append_char(text, '-');
    return 2 * get_sign_bit(size) - value;
}

void digits_append_integer(Buffer *text, Bytes raw, bool is_unsigned) {
    uint64_t value = decode_little_endian(raw);
    digits_append(text, is_unsigned ? value : append_sign(text, value, raw.size), 1);
}

static uint64_t read_digit_group(Cursor *cursor, size_t digit_count) {
    uint64_t group = decode_big_endian(cursor_read_bytes(cursor, decimal_get_size(digit_count)));
    cursor->overrun |= group >= powers_of_ten[digit_count];
    return group;
}

/* Groups of nine digits, counted from the decimal point. The most significant bit is set, and then every bit
 * of a negative number is inverted. */
bool digits_append_decimal(Buffer *text, const LoggedColumn *column, Bytes raw) {
    bool is_negative = !(raw.data[0] & 0x80);
    char magnitude[MAX_DECIMAL_SIZE];
    for (size_t i = 0; i < raw.size; i++)
        magnitude[i] = (char)(raw.data[i] ^ (is_negative ? 0xff : 0) ^ (i ? 0 : 0x80));
    Cursor cursor = cursor_from_bytes((Bytes){magnitude, raw.size});
    if (is_negative)
        buffer_append_char(text, '-');

    size_t start_offset = text->size;
    for (size_t remaining_digit_count = (size_t)column->width - column->decimals, digit_count;
         remaining_digit_count; remaining_digit_count -= digit_count) {
        digit_count = (remaining_digit_count - 1) % DIGITS_PER_GROUP + 1;
        uint64_t group = read_digit_group(&cursor, digit_count);
        if (group || text->size > start_offset)
            digits_append(text, group, text->size > start_offset ? digit_count : 1);
    }
    if (text->size == start_offset)
        buffer_append_char(text, '0');
    if (column->decimals)
        buffer_append_char(text, '.');
    for (size_t remaining_digit_count = column->decimals, digit_count; remaining_digit_count;
         remaining_digit_count -= digit_count) {
        digit_count = MIN(remaining_digit_count, DIGITS_PER_GROUP);
        digits_append(text, read_digit_group(&cursor, digit_count), digit_count);
    }
    return !cursor.overrun;
}

static void append_three_fields(Buffer *text, uint64_t first, size_t width, char separator, uint64_t second,
                                uint64_t third) {
    digits_append(text, first, width);
    buffer_append_char(text, separator);
    digits_append(text, second, 2);
    buffer_append_char(text, separator);
    digits_append(text, third, 2);
}

/* The old temporal types store a decimal integer: YYYYMMDD or HHMMSS. */
static void append_decimal_fields(Buffer *text, uint64_t digits, size_t width, char separator) {
    append_three_fields(text, digits / 10000, width, separator, digits / 100 % 100, digits % 100);
}

static void append_packed_time(Buffer *text, uint64_t bits) {
    append_three_fields(text, bits >> 12, 2, ':', bits >> 6 & 63, bits & 63);
}

static void append_unix_time(Buffer *text, uint64_t seconds, uint64_t fraction) {
    struct tm utc;
    if ((!seconds && !fraction) || !gmtime_r(&(time_t){(time_t)seconds}, &utc))
        buffer_append(text, BYTES("0000-00-00 00:00:00"));
    else
        text->size += strftime(buffer_reserve(text, 32), 32, "%Y-%m-%d %H:%M:%S", &utc);
}

/* Big-endian, with a byte after the seconds for every two decimals. */
static bool append_fractional_time(Buffer *text, const LoggedColumn *column, Bytes raw) {
    size_t fraction_size = (column->decimals + 1U) / 2;
    uint64_t value = decode_big_endian(raw);
    if (column->type != LOGGED_TIMESTAMP)
        value = append_sign(text, value ^ get_sign_bit(raw.size), raw.size);
    uint64_t integer_part = value >> 8 * fraction_size,
             fraction = value - (integer_part << 8 * fraction_size);
    if (column->type == LOGGED_TIMESTAMP) {
        append_unix_time(text, integer_part, fraction);
    } else if (column->type == LOGGED_TIME) {
        append_packed_time(text, integer_part);
    } else {
        uint64_t months = integer_part >> 22;
        append_three_fields(text, months / 13, 4, '-', months % 13, integer_part >> 17 & 31);
        buffer_append_char(text, ' ');
        append_packed_time(text, integer_part & 0x1ffff);
    }
    if (column->decimals) {
        buffer_append_char(text, '.');
        digits_append(text, column->decimals % 2 ? fraction / 10 : fraction, column->decimals);
    }
    return fraction < powers_of_ten[2 * fraction_size];
}

bool digits_append_temporal(Buffer *text, const LoggedColumn *column, Bytes raw) {
    uint64_t value = decode_little_endian(raw);
    switch (column->type) {
    case LOGGED_YEAR:
        digits_append(text, value ? 1900 + value : 0, 1);
        return true;
    case LOGGED_DATE:
        append_three_fields(text, value >> 9, 4, '-', value >> 5 & 15, value & 31);
        return true;
    case LOGGED_OLD_TIME:
        append_decimal_fields(text, append_sign(text, value, raw.size), 2, ':');
        return true;
    case LOGGED_OLD_DATETIME:
        append_decimal_fields(text, value / 1000000, 4, '-');
        buffer_append_char(text, ' ');
        append_decimal_fields(text, value % 1000000, 2, ':');
        return true;
    case LOGGED_OLD_TIMESTAMP:
        append_unix_time(text, value, 0);
        return true;
    default:
        return append_fractional_time(text, column, raw);
    }
}
