#include "export/format/parquet/scalars.h"

#include <math.h>
#include <stdckdint.h>

#include "base/clock.h"
#include "export/document/value/raw_json.h"

/* A uint64_t holds every number of this many digits. */
constexpr size_t MAX_SAFE_DIGIT_COUNT = 19;

/* The powers of ten that a double represents exactly. */
static const double POWERS_OF_TEN[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                       1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static inline bool has_character(Bytes text, size_t offset, char character) {
    return offset < text.size && text.data[offset] == character;
}

static inline unsigned get_digit(Bytes text, size_t offset) {
    return (unsigned)(uint8_t)text.data[offset] - '0';
}

static inline bool has_digit(Bytes text, size_t offset) {
    return offset < text.size && get_digit(text, offset) < 10;
}

/* Appends at most `max_count` digits from `offset` to `*number`, and returns the offset after them. */
static inline size_t read_digits(Bytes text, size_t offset, size_t max_count, uint64_t *number) {
    uint64_t result = *number;
    for (text.size = MIN(text.size, offset + max_count); has_digit(text, offset); offset++)
        result = result * 10 + get_digit(text, offset);
    *number = result;
    return offset;
}

/* Whether a JSON number's integer part, which has no leading zero, starts at `offset`. */
static inline bool has_integer_part(Bytes text, size_t offset) {
    return has_digit(text, offset) && !(text.data[offset] == '0' && has_digit(text, offset + 1));
}

size_t scalar_parse_integer(Bytes text, const SchemaNode *type, uint64_t *bits) {
    bool is_negative = has_character(text, 0, '-');
    uint64_t magnitude = 0;
    size_t length = read_digits(text, is_negative, MAX_SAFE_DIGIT_COUNT, &magnitude);
    if (!has_integer_part(text, is_negative))
        return 0;
    for (; has_digit(text, length); length++)
        if (ckd_mul(&magnitude, magnitude, 10) || ckd_add(&magnitude, magnitude, get_digit(text, length)))
            return 0;
    uint64_t max_magnitude = UINT64_MAX >> (64 - type->bit_width + !type->is_unsigned);
    if (is_negative)
        max_magnitude = type->is_unsigned ? 0 : max_magnitude + 1;
    *bits = is_negative ? -magnitude : magnitude;
    return magnitude <= max_magnitude ? length : 0;
}

size_t scalar_parse_decimal(Bytes text, const SchemaNode *type, __int128 *unscaled_value) {
    bool is_negative = has_character(text, 0, '-');
    size_t offset = is_negative;
    if (!has_integer_part(text, offset))
        return 0;
    __int128 magnitude = 0;
    for (unsigned digit_count = 0; has_digit(text, offset); offset++) {
        digit_count += magnitude || get_digit(text, offset);
        if (digit_count > type->precision - type->scale)
            return 0;
        magnitude = magnitude * 10 + get_digit(text, offset);
    }
    offset += has_character(text, offset, '.') && has_digit(text, offset + 1);
    for (unsigned i = 0; i < type->scale; i++)
        magnitude = magnitude * 10 + (has_digit(text, offset) ? get_digit(text, offset++) : 0);
    while (has_character(text, offset, '0'))
        offset++;
    *unscaled_value = is_negative ? -magnitude : magnitude;
    return has_digit(text, offset) ? 0 : offset;
}

/* Parses a valid JSON number whose digits and power of ten are exact doubles, so that one division rounds
 * correctly. Returns false for any other. */
static bool parse_short_number(Bytes number, double *value) {
    bool is_negative = number.data[0] == '-';
    uint64_t digits = 0;
    size_t integer_end = read_digits(number, is_negative, MAX_SAFE_DIGIT_COUNT, &digits), end = integer_end;
    if (has_character(number, end, '.'))
        end = read_digits(number, end + 1, MAX_SAFE_DIGIT_COUNT - (end - is_negative), &digits);
    if (end != number.size || digits > UINT64_C(1) << 53)
        return false;
    double magnitude = (double)digits / POWERS_OF_TEN[end - integer_end - (end > integer_end)];
    *value = is_negative ? -magnitude : magnitude;
    return true;
}

/* Parses any valid JSON number. LC_NUMERIC is always "C". */
static double parse_long_number(Bytes number, bool is_float) {
    char short_copy[64];
    bool is_short = number.size < sizeof short_copy;
    g_autofree char *long_copy = is_short ? nullptr : g_malloc(number.size + 1);
    char *copy = is_short ? short_copy : long_copy;
    memcpy(copy, number.data, number.size);
    copy[number.size] = '\0';
    return is_float ? strtof(copy, nullptr) : strtod(copy, nullptr);
}

size_t scalar_parse_double(Bytes text, double *value) {
    Bytes number = {text.data, raw_json_scan_number(text)};
    if (!number.size)
        return 0;
    if (!parse_short_number(number, value))
        *value = parse_long_number(number, false);
    return isfinite(*value) ? number.size : 0;
}

/* Whether `value` is halfway between two normal floats, where rounding a second time can go the wrong way. */
static bool is_between_floats(double value) {
    constexpr uint64_t HALF_FLOAT_UNIT = UINT64_C(1) << 28;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits % (2 * HALF_FLOAT_UNIT) == HALF_FLOAT_UNIT;
}

size_t scalar_parse_float(Bytes text, float *value) {
    Bytes number = {text.data, raw_json_scan_number(text)};
    if (!number.size)
        return 0;
    double wide_value;
    if (!parse_short_number(number, &wide_value) || is_between_floats(wide_value))
        wide_value = parse_long_number(number, true);
    *value = (float)wide_value;
    return isfinite(*value) ? number.size : 0;
}

/* Reads `separator`, then a number of exactly `digit_count` digits, and advances `*offset`. */
static inline bool read_component(Bytes text, size_t *offset, char separator, size_t digit_count,
                                  int *component) {
    size_t end = *offset + 1 + digit_count;
    if (end > text.size || text.data[*offset] != separator)
        return false;
    bool has_only_digits = true;
    *component = 0;
    for (size_t i = *offset + 1; i < end; i++) {
        has_only_digits &= get_digit(text, i) < 10;
        *component = *component * 10 + (int)get_digit(text, i);
    }
    *offset = end;
    return has_only_digits;
}

static bool is_calendar_date(int year, int month, int day) {
    /* GLib has no year 0, which is a leap year like 400. */
    return month >= 1 && month <= 12 && day >= 1 &&
           (day <= 28 || day <= g_date_get_days_in_month((GDateMonth)month, (GDateYear)(year + 400)));
}

static int64_t count_days_since_epoch(int year, int month, int day) {
    constexpr int EPOCH_DAY_NUMBER = 865'566;
    /* Years start in March, so that a leap day is last; they are shifted by 400, so that none is negative. */
    int march_year = year + 400 - (month < 3), march_month = (month + 9) % 12;
    return march_year * 365 + march_year / 4 - march_year / 100 + march_year / 400 +
           (153 * march_month + 2) / 5 + day - EPOCH_DAY_NUMBER;
}

/* Reads `Thh:mm:ss` and an optional fraction, and advances `*offset`. */
static bool read_time_of_day(Bytes text, size_t *offset, int64_t *microseconds) {
    constexpr size_t FRACTION_DIGIT_COUNT = 6;
    int hour, minute, second;
    if (!read_component(text, offset, 'T', 2, &hour) || !read_component(text, offset, ':', 2, &minute) ||
        !read_component(text, offset, ':', 2, &second))
        return false;
    uint64_t fraction = 0;
    if (has_character(text, *offset, '.')) {
        size_t start_offset = *offset + 1;
        *offset = read_digits(text, start_offset, FRACTION_DIGIT_COUNT, &fraction);
        fraction *= (uint64_t)POWERS_OF_TEN[FRACTION_DIGIT_COUNT - (*offset - start_offset)];
    }
    *microseconds = hour * HOUR + minute * MINUTE + second * SECOND + (int64_t)fraction;
    return hour < 24 && minute < 60 && second < 60;
}

size_t scalar_parse_date(Bytes text, SchemaKind kind, int64_t *value, bool *is_valid) {
    size_t offset = 0;
    int year, month, day;
    if (!read_component(text, &offset, '"', 4, &year) || !read_component(text, &offset, '-', 2, &month) ||
        !read_component(text, &offset, '-', 2, &day))
        return 0;
    *is_valid = is_calendar_date(year, month, day);
    *value = count_days_since_epoch(year, month, day);
    if (kind != SCHEMA_DATE) {
        int64_t time_of_day;
        if (!read_time_of_day(text, &offset, &time_of_day))
            return 0;
        *value = *value * DAY + time_of_day;
    }
    if (kind == SCHEMA_TIMESTAMP && !has_character(text, offset++, 'Z'))
        return 0;
    return has_character(text, offset, '"') ? offset + 1 : 0;
}
