#include "export/document/value/value.h"

#include <math.h>

#include "base/number_text.h"
#include "db/raw_float.h"
#include "export/document/value/raw_json.h"
#include "export/document/value/surrogates.h"

constexpr size_t UUID_SIZE = 16;
constexpr size_t DATE_LENGTH = 10;

const char *value_get_select_expression(Arena *arena, const char *expression, ValueFormat format) {
    /* The condition keeps the result UTF-8 if the column's character set is altered after binding. */
    if (format.is_selected_as_binary)
        return arena_printf(
            arena, "IF(CHARSET(%s) IN ('utf8mb3', 'utf8'), CAST(%s AS BINARY), CONVERT(%s USING utf8mb4))",
            expression, expression, expression);
    switch (format.type) {
    case TYPE_BIT:
    case TYPE_YEAR:
        return arena_printf(arena, "CAST(%s AS UNSIGNED)", expression);
    case TYPE_FLOAT:  /* the default text has only six significant digits */
    case TYPE_DOUBLE: /* the default text of DOUBLE(M,D) is zero-padded */
        return arena_printf(arena, "%s * 1e0", expression);
    case TYPE_GEOMETRY:
        return arena_printf(arena, "ST_AsGeoJSON(%s)", expression);
    default:
        return format.zerofill && type_is_number(format.type) ? arena_printf(arena, "%s + 0", expression)
                                                              : expression;
    }
}

static void encode_verbatim(Buffer *out, Bytes value) {
    buffer_append_short(out, value);
}

static void encode_null(Buffer *out, Bytes) {
    buffer_append(out, BYTES("null"));
}

static void encode_float(Buffer *out, Bytes value) {
    float number;
    if (!raw_float_read(value, &number)) {
        char text[NUMBER_BUFFER_SIZE] = "";
        memcpy(text, value.data, MIN(value.size, sizeof text - 1));
        number = (float)g_ascii_strtod(text, nullptr);
    }
    buffer_commit(out, number_write_float(buffer_reserve(out, NUMBER_BUFFER_SIZE), number));
}

static void encode_float_as_string(Buffer *out, Bytes value) {
    buffer_append_char(out, '"');
    encode_float(out, value);
    buffer_append_char(out, '"');
}

bool value_accepts_raw_float(Encoder encode) {
    return encode == encode_float || encode == encode_float_as_string;
}

static void encode_set(Buffer *out, Bytes value) {
    buffer_append_char(out, '[');
    while (value.size) {
        const char *comma = memchr(value.data, ',', value.size);
        size_t size = comma ? (size_t)(comma - value.data) : value.size;
        raw_json_append_text(out, (Bytes){value.data, size});
        if (comma)
            buffer_append_char(out, ',');
        value = bytes_skip(value, size + (comma != nullptr));
    }
    buffer_append_char(out, ']');
}

static void encode_json(Buffer *out, Bytes value) {
    if (raw_json_append_compact(out, value))
        return;
    g_auto(Buffer) scratch = {};
    Bytes joined = surrogates_join_pairs(value, &scratch);
    if (joined.size == value.size || !raw_json_append_compact(out, joined))
        raw_json_append_text(out, value);
}

/* `value` is a sequence of little-endian 32-bit floats. */
static void encode_vector(Buffer *out, Bytes value) {
    buffer_append_char(out, '[');
    for (size_t offset = 0; offset + sizeof(float) <= value.size; offset += sizeof(float)) {
        union {
            uint32_t bits;
            float number;
        } element;
        memcpy(&element.bits, value.data + offset, sizeof element.bits);
        element.bits = GUINT32_FROM_LE(element.bits);
        if (offset)
            buffer_append_char(out, ',');
        if (isfinite(element.number))
            buffer_commit(out, number_write_float(buffer_reserve(out, NUMBER_BUFFER_SIZE), element.number));
        else
            encode_null(out, value);
    }
    buffer_append_char(out, ']');
}

static void encode_vector_as_string(Buffer *out, Bytes value) {
    buffer_append_char(out, '"');
    encode_vector(out, value);
    buffer_append_char(out, '"');
}

static void encode_base64(Buffer *out, Bytes value) {
    char *cursor = buffer_reserve(out, value.size / 3 * 4 + 16);
    int state = 0, saved = 0;
    *cursor++ = '"';
    cursor += g_base64_encode_step((const guchar *)value.data, value.size, false, cursor, &state, &saved);
    cursor += g_base64_encode_close(false, cursor, &state, &saved);
    *cursor++ = '"';
    buffer_commit(out, cursor);
}

/* Whether a number or date has no nonzero digit. */
static bool is_zero(Bytes value) {
    for (size_t i = 0; i < value.size; i++)
        if (value.data[i] >= '1' && value.data[i] <= '9')
            return false;
    return true;
}

static inline void append_datetime(Buffer *out, Bytes value, bool is_utc) {
    if (value.data[0] == '0' && is_zero(value)) {
        encode_null(out, value);
        return;
    }
    char *start = buffer_reserve(out, value.size + 3), *cursor = start;
    *cursor++ = '"';
    cursor = bytes_copy(cursor, value);
    if (value.size > DATE_LENGTH)
        start[1 + DATE_LENGTH] = 'T';
    if (is_utc)
        *cursor++ = 'Z';
    *cursor++ = '"';
    buffer_commit(out, cursor);
}

static void encode_date(Buffer *out, Bytes value) {
    append_datetime(out, value, false);
}

static void encode_timestamp(Buffer *out, Bytes value) {
    append_datetime(out, value, true);
}

/* Bytes that are not UTF-8 become U+FFFD. */
static void append_as_utf8(Buffer *out, Bytes value) {
    for (const char *valid_end; value.size;) {
        bool is_valid = g_utf8_validate_len(value.data, value.size, &valid_end);
        buffer_append(out, (Bytes){value.data, (size_t)(valid_end - value.data)});
        if (is_valid)
            return;
        buffer_append(out, *valid_end ? BYTES("\uFFFD") : BYTES("\0"));
        value = bytes_skip(value, (size_t)(valid_end - value.data) + 1);
    }
}

static void encode_bytes_as_text(Buffer *out, Bytes value, Encoder encode) {
    if (g_utf8_validate_len(value.data, value.size, nullptr)) {
        encode(out, value);
        return;
    }
    g_auto(Buffer) text = {};
    append_as_utf8(&text, value);
    encode(out, buffer_get_bytes(&text));
}

static void encode_bytes_as_string(Buffer *out, Bytes value) {
    encode_bytes_as_text(out, value, raw_json_append_text);
}

static void encode_bytes_as_json(Buffer *out, Bytes value) {
    encode_bytes_as_text(out, value, encode_json);
}

static Bytes consume_digits(Bytes *text) {
    Bytes digits = {text->data, 0};
    while (digits.size < text->size && g_ascii_isdigit(text->data[digits.size]))
        digits.size++;
    *text = bytes_skip(*text, digits.size);
    return digits;
}

static bool consume_char(Bytes *text, char c) {
    bool found = text->size && text->data[0] == c;
    *text = bytes_skip(*text, found);
    return found;
}

bool value_append_number(Buffer *out, Bytes text) {
    size_t start_offset = out->size;
    text = bytes_trim(text);
    if (!consume_char(&text, '+') && consume_char(&text, '-'))
        buffer_append_char(out, '-');
    Bytes integer_digits = consume_digits(&text);
    Bytes fraction = consume_char(&text, '.') ? consume_digits(&text) : BYTES("");
    bool has_digits = integer_digits.size || fraction.size;
    while (consume_char(&integer_digits, '0')) {
    }
    buffer_append(out, integer_digits.size ? integer_digits : BYTES("0"));
    if (fraction.size) {
        buffer_append_char(out, '.');
        buffer_append(out, fraction);
    }
    bool is_valid = has_digits && (!text.size || g_ascii_tolower(text.data[0]) == 'e');
    if (is_valid)
        buffer_append(out, text);
    if (is_valid &&
        raw_json_scan_number(bytes_skip(buffer_get_bytes(out), start_offset)) == out->size - start_offset)
        return true;
    out->size = start_offset;
    return false;
}

static void encode_text_as_number(Buffer *out, Bytes value) {
    if (!value_append_number(out, value))
        encode_null(out, value);
}

static void encode_number_as_boolean(Buffer *out, Bytes value) {
    buffer_append(out, is_zero(value) ? BYTES("false") : BYTES("true"));
}

static void encode_text_as_boolean(Buffer *out, Bytes value) {
    static const char *const literals[] = {"0", "1", "no", "yes", "false", "true"};
    Bytes trimmed = bytes_trim(value);
    for (size_t i = 0; i < G_N_ELEMENTS(literals); i++)
        if (trimmed.size == strlen(literals[i]) &&
            g_ascii_strncasecmp(trimmed.data, literals[i], trimmed.size) == 0) {
            buffer_append(out, i % 2 ? BYTES("true") : BYTES("false"));
            return;
        }
    encode_null(out, value);
}

static void encode_hex(Buffer *out, Bytes value) {
    buffer_append_char(out, '"');
    buffer_append_hex(out, value);
    buffer_append_char(out, '"');
}

static bool read_hex_byte(const char *digits, char *byte) {
    int high = g_ascii_xdigit_value(digits[0]), low = g_ascii_xdigit_value(digits[1]);
    *byte = (char)(high * 16 + low);
    return high >= 0 && low >= 0;
}

bool value_append_decoded_hex(Buffer *out, Bytes text) {
    for (size_t i = 0; i + 1 < text.size; i += 2)
        if (!read_hex_byte(text.data + i, buffer_extend(out, 1)))
            return false;
    return text.size % 2 == 0;
}

bool value_parse_uuid(Bytes text, char uuid[16]) {
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            consume_char(&text, '-');
        if (text.size < 2 || !read_hex_byte(text.data, &uuid[i]))
            return false;
        text = bytes_skip(text, 2);
    }
    return !text.size;
}

static void append_uuid(Buffer *out, const char *uuid) {
    static const size_t group_sizes[] = {4, 2, 2, 2, 6};
    for (size_t i = 0; i < G_N_ELEMENTS(group_sizes); uuid += group_sizes[i++]) {
        buffer_append_char(out, i ? '-' : '"');
        buffer_append_hex(out, (Bytes){uuid, group_sizes[i]});
    }
    buffer_append_char(out, '"');
}

static void encode_text_as_uuid(Buffer *out, Bytes value) {
    char uuid[UUID_SIZE];
    if (value_parse_uuid(value, uuid))
        append_uuid(out, uuid);
    else
        encode_null(out, value);
}

static void encode_bytes_as_uuid(Buffer *out, Bytes value) {
    if (value.size == UUID_SIZE)
        append_uuid(out, value.data);
    else
        encode_text_as_uuid(out, value);
}

static Encoder get_default_encoder(ValueType type) {
    switch (type) {
    case TYPE_FLOAT:
        return encode_float;
    case TYPE_TEXT:
    case TYPE_TIME:
        return raw_json_append_text;
    case TYPE_SET:
        return encode_set;
    case TYPE_JSON:
    case TYPE_GEOMETRY:
        return encode_json;
    case TYPE_BINARY:
        return encode_base64;
    case TYPE_VECTOR:
        return encode_vector;
    case TYPE_DATE:
    case TYPE_DATETIME:
        return encode_date;
    case TYPE_TIMESTAMP:
        return encode_timestamp;
    default:
        return encode_verbatim;
    }
}

Bytes value_get_text(ValueType type, Bytes value, Buffer *scratch) {
    if (type != TYPE_FLOAT && type != TYPE_VECTOR)
        return type == TYPE_BINARY ? value : surrogates_join_pairs(value, scratch);
    scratch->size = 0;
    get_default_encoder(type)(scratch, value);
    return buffer_get_bytes(scratch);
}

Encoder value_get_encoder(ValueType type, Conversion conversion) {
    g_assert(conversion != AS_HMAC);
    if (type == TYPE_VECTOR && (conversion == AS_NUMBER || conversion == AS_BOOLEAN || conversion == AS_UUID))
        return encode_null;
    switch (conversion) {
    case AS_STRING:
        return type == TYPE_FLOAT    ? encode_float_as_string
               : type == TYPE_VECTOR ? encode_vector_as_string
               : type == TYPE_BINARY ? encode_bytes_as_string
                                     : raw_json_append_text;
    case AS_NUMBER:
        return type_is_number(type) ? get_default_encoder(type) : encode_text_as_number;
    case AS_BOOLEAN:
        return type_is_number(type) ? encode_number_as_boolean : encode_text_as_boolean;
    case AS_JSON:
        return type == TYPE_BINARY ? encode_bytes_as_json
               : type == TYPE_TEXT ? encode_json
                                   : get_default_encoder(type);
    case AS_HEX:
        return encode_hex;
    case AS_UUID:
        return type == TYPE_BINARY ? encode_bytes_as_uuid : encode_text_as_uuid;
    default:
        return get_default_encoder(type);
    }
}
