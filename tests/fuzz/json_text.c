/* Input: the value of a JSON or text column. Jansson is the reference implementation. */
#include "export/document/value/raw_json.h"

#include <jansson.h>

#include "tests/fuzz/fuzz.h"

static json_t *parse_json(Bytes text, json_error_t *parse_error) {
    return json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
                      parse_error);
}

/* Whether `parse_error` is for valid JSON that Jansson cannot represent. */
static bool exceeds_jansson_limits(const json_error_t *parse_error) {
    enum json_error_code code = json_error_code(parse_error);
    return code == json_error_numeric_overflow || code == json_error_stack_overflow ||
           code == json_error_null_byte_in_key || g_str_has_prefix(parse_error->text, "invalid Unicode '");
}

static bool is_one_line(Bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if ((uint8_t)text.data[i] < ' ')
            return false;
    return true;
}

static Bytes get_string_bytes(const json_t *string) {
    return (Bytes){json_string_value(string), json_string_length(string)};
}

/* A server may send UTF-8 that includes NUL and surrogates. Appends `text` with U+FFFD for each surrogate.
 * Returns false for any other invalid sequence. */
static bool append_sanitized_utf8(Buffer *output, Bytes text) {
    for (const char *valid_end;;) {
        bool is_valid = g_utf8_validate_len(text.data, text.size, &valid_end);
        buffer_append(output, (Bytes){text.data, (size_t)(valid_end - text.data)});
        if (is_valid)
            return true;
        text = bytes_skip(text, (size_t)(valid_end - text.data));
        if (*valid_end && (text.size < 3 || *valid_end != '\xed' || (valid_end[1] & 0xe0) != 0xa0 ||
                           (valid_end[2] & 0xc0) != 0x80))
            return false;
        buffer_append(output, *valid_end ? BYTES("\uFFFD") : BYTES("\0"));
        text = bytes_skip(text, *valid_end ? 3 : 1);
    }
}

static void check_string(Bytes quoted, Bytes expected) {
    EXPECT(is_one_line(quoted) && raw_json_scan_scalar(quoted) == quoted.size);
    json_auto_t *string = parse_json(quoted, nullptr);
    EXPECT(json_is_string(string) && bytes_equal(get_string_bytes(string), expected));
    g_auto(Buffer) unquoted = {};
    raw_json_append_unquoted(&unquoted, quoted);
    EXPECT(bytes_equal(buffer_get_bytes(&unquoted), expected));
}

static void check_compact(Bytes compact, const json_t *value) {
    json_auto_t *round_trip = parse_json(compact, nullptr);
    EXPECT(json_equal(round_trip, value));
    if (json_is_string(value))
        check_string(compact, get_string_bytes(value));
    size_t element_count = 0;
    for (Bytes element; json_is_array(value) && raw_json_next_element(&compact, &element); element_count++) {
        json_auto_t *item = parse_json(element, nullptr);
        EXPECT(json_equal(item, json_array_get(value, element_count)));
    }
    EXPECT(element_count == json_array_size(value));
}

static void check_pretty_round_trip(Bytes compact) {
    g_auto(Buffer) pretty = {}, round_trip = {};
    raw_json_append_pretty(&pretty, compact);
    EXPECT(raw_json_append_compact(&round_trip, buffer_get_bytes(&pretty)) &&
           bytes_equal(buffer_get_bytes(&round_trip), compact));
}

void fuzz_json_text(Bytes input) {
    g_auto(Buffer) quoted = {}, compact = {}, sanitized = {};
    raw_json_append_string(&quoted, input);
    bool is_valid = raw_json_append_compact(&compact, input);
    EXPECT(is_valid ? compact.size <= input.size && is_one_line(buffer_get_bytes(&compact)) : !compact.size);
    if (is_valid)
        check_pretty_round_trip(buffer_get_bytes(&compact));
    if (!append_sanitized_utf8(&sanitized, input))
        return;
    check_string(buffer_get_bytes(&quoted), buffer_get_bytes(&sanitized));

    json_error_t parse_error;
    json_auto_t *value = parse_json(input, &parse_error);
    /* Jansson ignores a NUL after a number or a literal. */
    if (value && !memchr(input.data, '\0', input.size)) {
        EXPECT(is_valid);
        check_compact(buffer_get_bytes(&compact), value);
    } else {
        EXPECT(!is_valid || (!value && exceeds_jansson_limits(&parse_error)));
    }
}
