/* Input: two bytes that select the types of the key's columns, then a list of keys. */
#include "export/document/value/key_list.h"

#include <inttypes.h>
#include <jansson.h>

#include "export/document/value/raw_json.h"
#include "tests/fuzz/fuzz.h"

/* There are 16 entries, so that seeds can select each by a character from `@` to `O`. */
static const struct {
    ValueFormat format;
    Conversion conversion;
} column_types[] = {
    {{.type = TYPE_INTEGER}, AS_NATURAL},
    {{.type = TYPE_INTEGER, .is_unsigned = true}, AS_STRING},
    {{.type = TYPE_TEXT}, AS_NATURAL},
    {{.type = TYPE_TEXT}, AS_HEX},
    {{.type = TYPE_DECIMAL, .decimals = 2}, AS_NATURAL},
    {{.type = TYPE_FLOAT}, AS_NATURAL},
    {{.type = TYPE_DOUBLE}, AS_NATURAL},
    {{.type = TYPE_BINARY}, AS_NATURAL},
    {{.type = TYPE_BINARY}, AS_UUID},
    {{.type = TYPE_BINARY}, AS_STRING},
    {{.type = TYPE_DATE}, AS_NATURAL},
    {{.type = TYPE_TIME, .decimals = 1}, AS_NATURAL},
    {{.type = TYPE_DATETIME, .decimals = 3}, AS_NATURAL},
    {{.type = TYPE_TIMESTAMP}, AS_NATURAL},
    {{.type = TYPE_SET}, AS_NATURAL},
    {{.type = TYPE_YEAR}, AS_NATURAL},
};

static void check_canonical_form(const Key *key, Bytes text) {
    g_auto(Buffer) round_trip = {};
    EXPECT(key_normalize(key, text, &round_trip, nullptr) &&
           bytes_equal(buffer_get_bytes(&round_trip), text));
    if (key->columns->len > 1) {
        json_auto_t *parts =
            json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, nullptr);
        EXPECT(json_array_size(parts) == key->columns->len);
    } else if (columns_get(key->columns, 0)->format.type == TYPE_INTEGER && !key->conversions[0]) {
        g_auto(Buffer) expected = {};
        buffer_printf(&expected, "%" PRId64, g_ascii_strtoll(buffer_get_string(&round_trip), nullptr, 10));
        EXPECT(bytes_equal(buffer_get_bytes(&expected), text));
    }
}

static void append_csv_cell(Buffer *output, Bytes text) {
    buffer_append_char(output, '"');
    for (size_t i = 0; i < text.size; i++)
        buffer_append(output, text.data[i] == '"' ? BYTES("\"\"") : (Bytes){text.data + i, 1});
    buffer_append(output, BYTES("\"\r\n"));
}

static void check_round_trip(const Key *key, Bytes list, const ByteSet *keys) {
    g_auto(KeyList) round_trip = {};
    EXPECT(key_list_parse(key, list, &round_trip, nullptr) && key_list_check(&round_trip, nullptr));
    EXPECT(round_trip.keys.count == keys->count);
    for (uint32_t i = 0; i < keys->count; i++)
        EXPECT(bytes_equal(byte_set_get(&round_trip.keys, i), byte_set_get(keys, i)));
}

static void check_keys(const Key *key, const ByteSet *keys) {
    g_auto(Buffer) array = {}, csv = {};
    bool has_surrogate = false, is_csv_compatible = keys->count > 0;
    buffer_append(&csv, key->columns->len == 1 ? BYTES("a\n") : BYTES("key\n"));
    buffer_append_char(&array, '[');
    for (uint32_t i = 0; i < keys->count; i++) {
        Bytes text = byte_set_get(keys, i);
        check_canonical_form(key, text);
        has_surrogate |= memchr(text.data, 0xed, text.size) != nullptr;
        /* Only a JSON array can represent an empty key, a NUL, the heading's text or a line that is the
         * border of a table. */
        is_csv_compatible &= text.size && g_utf8_validate_len(text.data, text.size, nullptr) &&
                             !bytes_equal(text, BYTES("a")) && !memmem(text.data, text.size, "+-", 2);
        buffer_append(&array, i ? BYTES(",") : BYTES(""));
        raw_json_append_string(&array, text);
        append_csv_cell(&csv, text);
    }
    buffer_append_char(&array, ']');
    if (is_csv_compatible)
        check_round_trip(key, buffer_get_bytes(&csv), keys);
    if (!has_surrogate)
        check_round_trip(key, buffer_get_bytes(&array), keys);
}

void fuzz_key_list(Bytes input) {
    Column columns[2];
    Conversion conversions[2];
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    for (size_t i = 0; i < 2; i++) {
        uint64_t selector = fuzz_consume_integer(&input, 1);
        columns[i] = (Column){.name = "column",
                              .data_type = "any",
                              .format = column_types[selector % G_N_ELEMENTS(column_types)].format};
        conversions[i] = column_types[selector % G_N_ELEMENTS(column_types)].conversion;
        if (!i || selector >= '@')
            g_ptr_array_add(parts, &columns[i]);
    }
    Key key = {.columns = parts, .field_names = (const char *[]){"a", "b"}, .conversions = conversions};
    g_auto(KeyList) list = {};
    g_autoptr(GError) error = nullptr;
    if (key_list_parse(&key, input, &list, &error) && key_list_check(&list, &error))
        check_keys(&key, &list.keys);
    else
        EXPECT(error_has_code(error, ERROR_USAGE) && strlen(error->message) < 8 * KIB);
}
