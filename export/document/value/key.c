#include "export/document/value/key.h"

#include <math.h>

#include "export/document/value/raw_json.h"
#include "export/document/value/surrogates.h"
#include "export/document/value/value.h"

constexpr size_t DATE_LENGTH = 10;
constexpr size_t MAX_DECIMAL_LENGTH = 67; /* 65 digits, a sign and a decimal point */

/* Key text must be parsable back to its value, so lossy conversions do not apply. */
static Conversion get_conversion(const Key *key, size_t column_index) {
    Conversion conversion = key->conversions[column_index];
    ValueType type = columns_get(key->columns, column_index)->format.type;
    if (conversion == AS_STRING || conversion == AS_HEX || (conversion == AS_UUID && type == TYPE_BINARY))
        return conversion;
    return type == TYPE_SET || type == TYPE_JSON ? AS_STRING : AS_NATURAL;
}

static bool is_text_column(const Key *key, size_t column_index) {
    Conversion conversion = get_conversion(key, column_index);
    ValueType type = columns_get(key->columns, column_index)->format.type;
    if (type == TYPE_BINARY)
        return conversion == AS_STRING;
    return (type == TYPE_TEXT || type == TYPE_SET || type == TYPE_JSON) && conversion != AS_HEX;
}

bool key_has_text_column(const Key *key) {
    for (guint i = 0; i < key->columns->len; i++)
        if (is_text_column(key, i))
            return true;
    return false;
}

bool key_is_json(const Key *key) {
    return key->columns->len > 1 || (type_is_number(columns_get(key->columns, 0)->format.type) &&
                                     get_conversion(key, 0) == AS_NATURAL);
}

static Bytes split_at_legacy_marker(Bytes *value) {
    Bytes marker = BYTES(KEY_LEGACY_MARKER);
    const char *start = value->size ? memmem(value->data, value->size, marker.data, marker.size) : nullptr;
    if (!start)
        return (Bytes){};
    size_t text_size = (size_t)(start - value->data);
    Bytes hex_digits = bytes_skip(*value, text_size + marker.size);
    value->size = text_size;
    return hex_digits;
}

Bytes key_split_legacy_value(const Column *column, Bytes *value) {
    Bytes text = *value, hex_digits = split_at_legacy_marker(&text);
    if (!hex_digits.data || column_round_trips_unicode(column))
        return (Bytes){};
    *value = text;
    return hex_digits;
}

/* No conversion applies to a value with KEY_LEGACY_MARKER, because it would re-encode the marker. */
static bool is_copied_as_text(const Key *key, size_t column_index, Bytes value) {
    const Column *column = columns_get(key->columns, column_index);
    return is_text_column(key, column_index) ||
           (column->charset && key_split_legacy_value(column, &value).data);
}

/* Pairs are joined only where the column cannot also store the character itself, which is another key. */
static Bytes get_column_text(const Column *column, Bytes value, Buffer *scratch) {
    return column->is_bmp_only ? surrogates_join_pairs(value, scratch) : value;
}

static void append_json(const Key *key, size_t column_index, Bytes value, Buffer *out) {
    if (is_copied_as_text(key, column_index, value)) {
        g_auto(Buffer) scratch = {};
        raw_json_append_lossless(out,
                                 get_column_text(columns_get(key->columns, column_index), value, &scratch));
        return;
    }
    g_auto(Buffer) terminated = {};
    buffer_append(&terminated, value);
    value.data = buffer_get_string(&terminated);
    size_t start = out->size;
    ValueType type = columns_get(key->columns, column_index)->format.type;
    value_get_encoder(type, get_conversion(key, column_index))(out, value);
    /* A zero date or a short UUID is null in the document, but still identifies a row. */
    if (out->data[start] == 'n') {
        out->size = start;
        value_get_encoder(type, type == TYPE_BINARY ? AS_HEX : AS_STRING)(out, value);
    }
}

void key_append_text(const Key *key, Bytes tuple, Buffer *text) {
    size_t column_count = key->columns->len;
    if (column_count == 1) {
        const Column *column = columns_get(key->columns, 0);
        if (type_is_integral(column->format.type) && key->conversions[0] != AS_HEX) {
            buffer_append(text, tuple);
            return;
        }
        if (is_copied_as_text(key, 0, tuple)) {
            g_auto(Buffer) scratch = {};
            buffer_append(text, get_column_text(column, tuple, &scratch));
            return;
        }
        g_auto(Buffer) json = {};
        append_json(key, 0, tuple, &json);
        raw_json_append_unquoted(text, buffer_get_bytes(&json));
        return;
    }
    for (size_t i = 0; i < column_count; i++) {
        buffer_append_char(text, i ? ',' : '[');
        append_json(key, i, tuple_next_value(&tuple, i + 1 == column_count), text);
    }
    buffer_append_char(text, ']');
}

/* Pads or truncates the fraction to `decimals` digits, and returns false if that would drop a nonzero
 * digit. `decimal_point` is null if `value` has none. */
static bool rescale_fraction(Buffer *value, const char *decimal_point, unsigned decimals) {
    size_t integer_length = decimal_point ? (size_t)(decimal_point - value->data) : value->size;
    if (!decimal_point)
        buffer_append_char(value, '.');
    while (value->size > integer_length + 1 + decimals)
        if (value->data[--value->size] != '0')
            return false;
    while (value->size < integer_length + 1 + decimals)
        buffer_append_char(value, '0');
    value->size -= !decimals;
    return true;
}

static bool parse_exact_number(const Column *column, Bytes text, Buffer *value) {
    if (!value_append_number(value, text) || strpbrk(buffer_get_string(value), "eE"))
        return false;
    if (value->data[0] == '-' && strspn(value->data, "-0.") == value->size)
        memmove(value->data, value->data + 1, value->size--);
    if (column->format.type == TYPE_DECIMAL)
        return rescale_fraction(value, strchr(value->data, '.'), column->format.decimals) &&
               value->size <= MAX_DECIMAL_LENGTH;
    if (column->format.is_unsigned || column->format.type != TYPE_INTEGER)
        return g_ascii_string_to_unsigned(value->data, 10, 0, UINT64_MAX, nullptr, nullptr);
    return g_ascii_string_to_signed(value->data, 10, INT64_MIN, INT64_MAX, nullptr, nullptr);
}

static bool parse_floating_point(const Column *column, Bytes text, Buffer *value) {
    if (!value_append_number(value, text))
        return false;
    if (column->format.type == TYPE_DOUBLE)
        return isfinite(g_ascii_strtod(buffer_get_string(value), nullptr));
    float float_value = strtof(buffer_get_string(value), nullptr);
    value->size = 0;
    buffer_printf(value, "%.17e", (double)float_value);
    return isfinite(float_value);
}

/* In `pattern`, 9 is any digit. A fraction may follow. */
static bool matches_pattern(const char *text, const char *pattern) {
    for (; *pattern; text++, pattern++)
        if (*pattern == '9' ? !g_ascii_isdigit(*text) : *text != *pattern)
            return false;
    return !*text || (*text == '.' && !text[1 + strspn(text + 1, G_CSET_DIGITS)]);
}

static bool parse_temporal_value(const Column *column, Bytes text, Buffer *value) {
    ValueType type = column->format.type;
    buffer_append(value, text);
    if (type == TYPE_TIMESTAMP && text.size && text.data[text.size - 1] == 'Z')
        value->size--;
    if (value->size > DATE_LENGTH && value->data[DATE_LENGTH] == 'T')
        value->data[DATE_LENGTH] = ' ';
    const char *string = buffer_get_string(value);
    if (strlen(string) != value->size)
        return false;
    if (type == TYPE_DATE)
        return value->size == DATE_LENGTH && matches_pattern(string, "9999-99-99");
    const char *unsigned_time = string + (*string == '-');
    bool is_well_formed = type == TYPE_TIME ? matches_pattern(unsigned_time, "99:99:99") ||
                                                  matches_pattern(unsigned_time, "999:99:99")
                                            : matches_pattern(string, "9999-99-99 99:99:99");
    return is_well_formed && rescale_fraction(value, strchr(string, '.'), column->format.decimals);
}

static bool parse_base64(Bytes text, Buffer *value) {
    int state = 0;
    unsigned saved = 0;
    guchar *decoded = (guchar *)buffer_reserve(value, text.size);
    value->size = g_base64_decode_step(text.data, text.size, decoded, &state, &saved);
    g_autofree char *reencoded = g_base64_encode(decoded, value->size);
    return bytes_equal(bytes_from_string(reencoded), text);
}

/* Unlike g_utf8_validate, this allows NUL, which a row's key may contain. */
static bool is_valid_utf8(Bytes text, bool allows_surrogates) {
    for (const char *valid_end; !g_utf8_validate_len(text.data, text.size, &valid_end);) {
        text = bytes_skip(text, (size_t)(valid_end - text.data));
        bool is_surrogate = allows_surrogates && surrogate_starts_at(text.data, text.data + text.size);
        if (*valid_end && !is_surrogate)
            return false;
        text = bytes_skip(text, is_surrogate ? SURROGATE_SIZE : 1);
    }
    return true;
}

bool key_check_text(Bytes text, GError **error) {
    if (is_valid_utf8(text, false))
        return true;
    Bytes prefix = text, legacy_code = split_at_legacy_marker(&prefix);
    if (legacy_code.data) {
        const char *digits_end = legacy_code.data;
        while (digits_end < legacy_code.data + legacy_code.size && g_ascii_isxdigit(*digits_end))
            digits_end++;
        return fail_with_code(
            error, ERROR_DOCUMENT,
            "the key value 0x%.*s has no unique Unicode representation: it does not round-trip from "
            "its character set; correct that row, or exclude it with `where`",
            (int)(digits_end - legacy_code.data), legacy_code.data);
    }
    g_auto(Buffer) hex = {};
    buffer_append_hex(&hex, text);
    return fail_with_code(
        error, ERROR_DOCUMENT,
        "the key 0x%s has no unique Unicode representation: it has a surrogate or invalid UTF-8; "
        "correct that row, or set `as: hex` on the key field",
        buffer_get_string(&hex));
}

static bool parse_column_value(const Key *key, size_t column_index, Bytes text, Buffer *value) {
    const Column *column = columns_get(key->columns, column_index);
    Conversion conversion = get_conversion(key, column_index);
    g_auto(Buffer) decoded = {};
    char uuid[16];
    if (conversion == AS_UUID && value_parse_uuid(text, uuid)) {
        text = (Bytes){uuid, sizeof uuid};
    } else if (conversion == AS_UUID || conversion == AS_HEX) {
        if (!value_append_decoded_hex(&decoded, text))
            return false;
        text = buffer_get_bytes(&decoded);
    }
    switch (column->format.type) {
    case TYPE_INTEGER:
    case TYPE_BIT:
    case TYPE_YEAR:
    case TYPE_DECIMAL:
        return parse_exact_number(column, text, value);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return parse_floating_point(column, text, value);
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_DATETIME:
    case TYPE_TIMESTAMP:
        return parse_temporal_value(column, text, value);
    case TYPE_BINARY:
        if (conversion == AS_NATURAL)
            return parse_base64(text, value);
        buffer_append(value, text);
        return true;
    default:
        if (column->is_bmp_only && conversion != AS_HEX)
            surrogates_append_split(value, text);
        else
            buffer_append(value, text);
        return is_valid_utf8(text, true);
    }
}

static bool parse_composite_key(const Key *key, Bytes text, Buffer *tuple) {
    g_auto(Buffer) array = {};
    if (!raw_json_append_compact(&array, text) || array.data[0] != '[')
        return false;
    Bytes remaining = buffer_get_bytes(&array), element;
    for (size_t i = 0; i < key->columns->len; i++) {
        g_auto(Buffer) unquoted = {};
        g_auto(Buffer) value = {};
        if (!raw_json_next_element(&remaining, &element) ||
            (element.data[0] != '"' && !raw_json_scan_number(element)))
            return false;
        raw_json_append_unquoted(&unquoted, element);
        if (!parse_column_value(key, i, buffer_get_bytes(&unquoted), &value))
            return false;
        tuple_append(tuple, buffer_get_bytes(&value), i + 1 == key->columns->len);
    }
    return !raw_json_next_element(&remaining, &element);
}

bool key_parse(const Key *key, Bytes text, Buffer *tuple, GError **error) {
    g_auto(Buffer) parsed = {};
    if (key->columns->len == 1 ? parse_column_value(key, 0, text, &parsed)
                               : parse_composite_key(key, text, &parsed)) {
        buffer_append(tuple, buffer_get_bytes(&parsed));
        return true;
    }
    g_auto(Buffer) description = {};
    for (guint i = 0; i < key->columns->len; i++)
        buffer_printf(&description, "%s%s %s%s", i ? ", " : "", key->field_names[i],
                      columns_get(key->columns, i)->data_type,
                      columns_get(key->columns, i)->format.type == TYPE_BINARY && !get_conversion(key, i)
                          ? " in base64"
                          : "");
    return fail_with_code(error, ERROR_USAGE, "`%.*s` is not a key of this dataset, whose key is %s(%s)",
                          BYTES_PRINTF_ARGS(text), key->columns->len > 1 ? "a JSON array of " : "",
                          buffer_get_string(&description));
}

bool key_is_representable(const Key *key, Bytes text) {
    if (!is_valid_utf8(text, false))
        return false;
    g_auto(Buffer) tuple = {};
    if (!key_parse(key, text, &tuple, nullptr))
        return true;
    Bytes remaining = buffer_get_bytes(&tuple);
    for (guint i = 0; i < key->columns->len; i++) {
        Bytes value = tuple_next_value(&remaining, i + 1 == key->columns->len);
        if (columns_get(key->columns, i)->rejects_surrogates && surrogates_occur_in(value))
            return false;
    }
    return true;
}

bool key_normalize(const Key *key, Bytes text, Buffer *normalized, GError **error) {
    g_auto(Buffer) tuple = {};
    if (!key_parse(key, text, &tuple, error))
        return false;
    size_t start = normalized->size;
    key_append_text(key, buffer_get_bytes(&tuple), normalized);
    if (is_valid_utf8(bytes_skip(buffer_get_bytes(normalized), start), false))
        return true;
    normalized->size = start;
    return fail_with_code(error, ERROR_USAGE,
                          "`%.*s` is not a key of this dataset: it has a surrogate or invalid UTF-8",
                          BYTES_PRINTF_ARGS(text));
}
