#include "export/document/value/value.h"
#include "tests/unit.h"

static void assert_encoding(ValueType type, Conversion conversion, Bytes value, const char *expected,
                            unsigned line) {
    g_auto(Buffer) output = {};
    value_append(&output, value_get_encoder(type, conversion), value);
    unit_assert_bytes(buffer_get_bytes(&output), expected, __FILE__, line);
}
#define ASSERT_ENCODING(type, conversion, value, expected)                                                   \
    assert_encoding(TYPE_##type, AS_##conversion, BYTES(value), expected, __LINE__)

TEST(each_type_has_a_default_encoding) {
    assert_encoding(TYPE_TEXT, AS_NATURAL, (Bytes){}, "null", __LINE__);
    ASSERT_ENCODING(INTEGER, NATURAL, "18446744073709551615", "18446744073709551615");
    ASSERT_ENCODING(DECIMAL, NATURAL, "-0.10", "-0.10");
    ASSERT_ENCODING(FLOAT, NATURAL, "0.10000000149011612", "0.1");
    ASSERT_ENCODING(SET, NATURAL, "", "[]");
    ASSERT_ENCODING(SET, NATURAL, "a,b\"", "[\"a\",\"b\\\"\"]");
    ASSERT_ENCODING(JSON, NATURAL, "{\"a\": 1.0}", "{\"a\":1.0}");
    ASSERT_ENCODING(JSON, NATURAL, "[1.]", "\"[1.]\"");
    ASSERT_ENCODING(BINARY, NATURAL, "", "\"\"");
    ASSERT_ENCODING(BINARY, NATURAL, "\0\xFF", "\"AP8=\"");
}

TEST(only_timestamps_have_a_time_zone_and_only_zero_dates_are_null) {
    ASSERT_ENCODING(DATETIME, NATURAL, "2020-01-31 08:00:00.50", "\"2020-01-31T08:00:00.50\"");
    ASSERT_ENCODING(TIMESTAMP, NATURAL, "2020-01-31 08:00:00", "\"2020-01-31T08:00:00Z\"");
    ASSERT_ENCODING(TIMESTAMP, NATURAL, "0000-00-00 00:00:00.000", "null");
    ASSERT_ENCODING(DATE, NATURAL, "0000-00-01", "\"0000-00-01\"");
    ASSERT_ENCODING(DATE, STRING, "0000-00-00", "\"0000-00-00\"");
    ASSERT_ENCODING(TIME, NATURAL, "00:00:00", "\"00:00:00\"");
}

TEST(text_as_a_number_is_json_or_null) {
    ASSERT_ENCODING(TEXT, NUMBER, " +007. ", "7");
    ASSERT_ENCODING(TEXT, NUMBER, "-.50", "-0.50");
    ASSERT_ENCODING(TEXT, NUMBER, "1E5", "1E5");
    const char *const invalid_inputs[] = {"", ".", "-", "1e", "1,5", "12 kg", "0x10", "NaN", "+-1"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        assert_encoding(TYPE_TEXT, AS_NUMBER, bytes_from_string(invalid_inputs[i]), "null", __LINE__);
}

TEST(booleans_convert_from_numbers_and_six_literals) {
    ASSERT_ENCODING(INTEGER, BOOLEAN, "-2", "true");
    ASSERT_ENCODING(DECIMAL, BOOLEAN, "0.00", "false");
    ASSERT_ENCODING(TEXT, BOOLEAN, " YES", "true");
    ASSERT_ENCODING(TEXT, BOOLEAN, "False", "false");
    ASSERT_ENCODING(TEXT, BOOLEAN, "2", "null");
}

TEST(binary_values_convert_to_valid_utf8) {
    ASSERT_ENCODING(BINARY, STRING, "é\xFF\0", "\"é\uFFFD\\u0000\"");
    ASSERT_ENCODING(BINARY, JSON, "[ \"\xFF\" ]", "[\"\uFFFD\"]");
    ASSERT_ENCODING(BINARY, HEX, "\0\xAB", "\"00ab\"");
}

TEST(a_uuid_is_sixteen_bytes_or_their_hex_but_never_other_text_of_that_length) {
    const char *uuid = "\"30313233-3435-3637-3839-616263646566\"";
    ASSERT_ENCODING(BINARY, UUID, "0123456789abcdef", uuid);
    ASSERT_ENCODING(TEXT, UUID, "30313233343536373839616263646566", uuid);
    ASSERT_ENCODING(BINARY, UUID, "30313233-3435-3637-3839-616263646566", uuid);
    ASSERT_ENCODING(BINARY, UUID, "short", "null");
    ASSERT_ENCODING(TEXT, UUID, "not yet assigned", "null");
    ASSERT_ENCODING(INTEGER, UUID, "1234567890123456", "null");
}

TEST(a_vector_is_an_array_of_finite_floats_or_nulls) {
    ASSERT_ENCODING(VECTOR, NATURAL, "", "[]");
    ASSERT_ENCODING(VECTOR, NATURAL, "\xCD\xCC\xCC\x3D\0\0\xC0\x7F\0\0\0\xC0", "[0.1,null,-2]");
    ASSERT_ENCODING(VECTOR, STRING, "\0\0\0\xC0", "\"[-2]\"");
    ASSERT_ENCODING(VECTOR, NUMBER, "1234", "null");
}
