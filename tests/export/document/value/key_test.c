#include "export/document/value/key.h"
#include "tests/unit.h"

/* `input` must normalize to `expected`, and `expected` to itself. A null `expected` means ERROR_USAGE. */
static void assert_normalized_key(const Column *first_column, const Column *second_column,
                                  Conversion conversion, const char *input, const char *expected,
                                  unsigned line) {
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_ptr_array_add(columns, (void *)first_column);
    if (second_column)
        g_ptr_array_add(columns, (void *)second_column);
    Key key = {columns, (const char *[]){"a", "b"}, (Conversion[]){conversion, AS_NATURAL}};
    const char *const inputs[] = {input, expected};
    for (size_t i = 0; i < 2 && inputs[i]; i++) {
        g_auto(Buffer) output = {};
        g_autoptr(GError) error = nullptr;
        bool is_valid = key_normalize(&key, bytes_from_string(inputs[i]), &output, &error);
        CU_ASSERT_EQUAL(is_valid, expected != nullptr);
        unit_assert_bytes(error_has_code(error, ERROR_USAGE) ? BYTES("rejected") : buffer_get_bytes(&output),
                          expected ? expected : "rejected", __FILE__, line);
    }
}

#define COLUMN(...) (&(Column){.data_type = "any", .format = {.type = __VA_ARGS__}})
#define ASSERT_CONVERTED_KEY(column, conversion, input, expected)                                            \
    assert_normalized_key(column, nullptr, conversion, input, expected, __LINE__)
#define ASSERT_KEY(column, input, expected) ASSERT_CONVERTED_KEY(column, AS_NATURAL, input, expected)
#define ASSERT_COMPOSITE_KEY(first_column, second_column, input, expected)                                   \
    assert_normalized_key(first_column, second_column, AS_NATURAL, input, expected, __LINE__)

TEST(exact_numbers_normalize_to_canonical_text) {
    ASSERT_KEY(COLUMN(TYPE_INTEGER), "+007", "7");
    ASSERT_KEY(COLUMN(TYPE_INTEGER), "-0", "0");
    ASSERT_KEY(COLUMN(TYPE_INTEGER), "9223372036854775808", nullptr);
    ASSERT_KEY(COLUMN(TYPE_INTEGER), "1 OR 1", nullptr);
    ASSERT_KEY(COLUMN(TYPE_INTEGER, .is_unsigned = true), "18446744073709551615", "18446744073709551615");
    ASSERT_KEY(COLUMN(TYPE_INTEGER, .is_unsigned = true), "-1", nullptr);
    ASSERT_KEY(COLUMN(TYPE_DECIMAL, .decimals = 2), "1.5", "1.50");
    ASSERT_KEY(COLUMN(TYPE_DECIMAL, .decimals = 2), "1.505", nullptr);
    ASSERT_KEY(COLUMN(TYPE_DECIMAL), "3.00", "3");
}

TEST(floats_normalize_to_the_shortest_text) {
    ASSERT_KEY(COLUMN(TYPE_FLOAT), "0.10", "0.1");
    ASSERT_KEY(COLUMN(TYPE_FLOAT), "1e39", nullptr);
}

TEST(temporal_keys_parse_in_sql_or_iso_format) {
    ASSERT_KEY(COLUMN(TYPE_DATETIME, .decimals = 3), "2020-01-31 08:00:00.5", "2020-01-31T08:00:00.500");
    ASSERT_KEY(COLUMN(TYPE_TIMESTAMP), "2020-01-31 08:00:00", "2020-01-31T08:00:00Z");
    ASSERT_KEY(COLUMN(TYPE_TIMESTAMP), "2020-01-31T08:00:00+08:00", nullptr);
    ASSERT_KEY(COLUMN(TYPE_TIME), "-838:59:59", "-838:59:59");
    ASSERT_KEY(COLUMN(TYPE_DATE), "0000-00-00", "0000-00-00");
    ASSERT_KEY(COLUMN(TYPE_DATE), "31/01/2020", nullptr);
}

TEST(text_keys_are_verbatim_and_binary_keys_use_the_field_conversion) {
    ASSERT_KEY(COLUMN(TYPE_TEXT), " \"É\\ ", " \"É\\ ");
    ASSERT_KEY(COLUMN(TYPE_TEXT), "\xFF", nullptr);
    ASSERT_KEY(COLUMN(TYPE_SET), "a,b", "a,b");
    ASSERT_KEY(COLUMN(TYPE_BINARY), "AP8=", "AP8=");
    ASSERT_KEY(COLUMN(TYPE_BINARY), "AP8", nullptr);
    ASSERT_CONVERTED_KEY(COLUMN(TYPE_BINARY), AS_HEX, "00FF", "00ff");
    ASSERT_CONVERTED_KEY(COLUMN(TYPE_BINARY), AS_UUID, "000102030405060708090A0B0C0D0E0F",
                         "00010203-0405-0607-0809-0a0b0c0d0e0f");
    ASSERT_CONVERTED_KEY(COLUMN(TYPE_INTEGER), AS_BOOLEAN, "2", "2");
}

TEST(composite_key_requires_one_element_per_column) {
    const Column *text = COLUMN(TYPE_TEXT), *number = COLUMN(TYPE_INTEGER);
    ASSERT_COMPOSITE_KEY(text, number, "[ \"\\u00e9,\\\"\", \"07\" ]", "[\"é,\\\"\",7]");
    ASSERT_COMPOSITE_KEY(text, text, "[\"\",\"\"]", "[\"\",\"\"]");
    const char *const invalid_inputs[] = {"",         "a,1",         "[]",      "[\"a\"]", "[\"a\",1,2]",
                                          "[null,1]", "[[\"a\"],1]", "[\"a\",1"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        ASSERT_COMPOSITE_KEY(text, number, invalid_inputs[i], nullptr);
}

TEST(surrogate_pairs_are_joined_only_in_columns_without_supplementary_characters) {
    const Column *utf8mb3 = &(Column){.data_type = "varchar", .format.type = TYPE_TEXT, .is_bmp_only = true};
    ASSERT_KEY(utf8mb3, "한😀\U0010FFFF\U00010000", "한😀\U0010FFFF\U00010000");
    ASSERT_KEY(utf8mb3, "\xED\xA0\xBD\xED\xB8\x80", "😀");
    ASSERT_KEY(utf8mb3, "\xED\xA0\xBD", nullptr);
    ASSERT_KEY(COLUMN(TYPE_TEXT), "\xED\xA0\xBD\xED\xB8\x80", nullptr);
    ASSERT_CONVERTED_KEY(utf8mb3, AS_HEX, "eda0bdedb880", "eda0bdedb880");
    ASSERT_COMPOSITE_KEY(utf8mb3, utf8mb3, "[\"\\ud83d\\ude00\",\"a\"]", "[\"😀\",\"a\"]");
    ASSERT_COMPOSITE_KEY(utf8mb3, utf8mb3, "[\"\\ud83d\",\"a\"]", nullptr);
    CU_ASSERT(key_check_text(BYTES("\0한😀"), nullptr));
    CU_ASSERT(!key_check_text(BYTES("\xED\xA0\xBD"), nullptr));
}
