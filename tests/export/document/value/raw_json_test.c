#include "base/jansson_util.h"
#include "export/document/value/raw_json.h"
#include "tests/unit.h"

static bool is_round_trip_exact(Bytes text) {
    g_auto(Buffer) json = {};
    g_auto(Buffer) unquoted = {};
    raw_json_append_string(&json, text);
    raw_json_append_unquoted(&unquoted, buffer_get_bytes(&json));
    g_autoptr(json_t) parsed = json_loadb(json.data, json.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr);
    return parsed && bytes_equal((Bytes){json_string_value(parsed), json_string_length(parsed)}, text) &&
           bytes_equal(buffer_get_bytes(&unquoted), text);
}

TEST(only_quotes_backslashes_and_control_characters_are_escaped) {
    g_auto(Buffer) output = {};
    raw_json_append_string(&output, BYTES("\"\\/\n\t\0\x1f é한😀"));
    ASSERT_BYTES(buffer_get_bytes(&output), "\"\\\"\\\\/\\n\\t\\u0000\\u001f é한😀\"");
}

TEST(special_bytes_are_found_at_every_offset_of_a_vector) {
    const char special_bytes[] = {'"', '\\', '\0', '\n', 0x1F, 0x7F};
    for (size_t size = 1; size <= 50; size++)
        for (size_t offset = 0; offset < size; offset++)
            for (size_t i = 0; i < sizeof special_bytes; i++) {
                g_autofree char *text = memset(g_malloc(size), 'a', size);
                text[offset] = special_bytes[i];
                REQUIRE(is_round_trip_exact((Bytes){text, size}));
            }
}

TEST(long_text_round_trips_across_chunks) {
    g_auto(Buffer) text = {};
    for (int i = 0; i < 30000; i++)
        buffer_append(&text, BYTES("한\x01한"));
    CU_ASSERT(is_round_trip_exact(buffer_get_bytes(&text)));
    CU_ASSERT(is_round_trip_exact(BYTES("")));
}

TEST(a_surrogate_becomes_the_replacement_character) {
    g_auto(Buffer) output = {};
    raw_json_append_string(&output, BYTES("x\xED\xA0\x80y"));
    ASSERT_BYTES(buffer_get_bytes(&output), "\"x\uFFFDy\"");
}

TEST(compacting_preserves_number_and_string_literals) {
    g_auto(Buffer) output = {};
    CU_ASSERT(raw_json_append_compact(
        &output, BYTES(" {\"a b\" :\n[1.50, -0, 1E+400, {}, [ ], \"\\u00e9\", null]}\r\n")));
    ASSERT_BYTES(buffer_get_bytes(&output), "{\"a b\":[1.50,-0,1E+400,{},[],\"\\u00e9\",null]}");
}

TEST(invalid_json_appends_nothing) {
    const char *const invalid_inputs[] = {"",        " ",          "1.",        ".5",  "01",    "1e",
                                          "-",       "1 2",        "[1,]",      "[1}", "[[",    "]",
                                          "{\"a\"}", "{\"a\":1,}", "{1:2}",     "nul", "truee", "\"a",
                                          "\"\n\"",  "\"\\x\"",    "\"\\u12\"", "1,2"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++) {
        g_auto(Buffer) output = {};
        CU_ASSERT(!raw_json_append_compact(&output, bytes_from_string(invalid_inputs[i])) && !output.size);
    }
}

TEST(elements_split_only_at_top_level_commas) {
    Bytes remaining = BYTES("[\"a,]\\\"\",[1,{\"b\":2}],3]"), element;
    const char *const expected[] = {"\"a,]\\\"\"", "[1,{\"b\":2}]", "3"};
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        REQUIRE(raw_json_next_element(&remaining, &element));
        ASSERT_BYTES(element, expected[i]);
    }
    CU_ASSERT_FALSE(raw_json_next_element(&remaining, &element));
}

TEST(unquoting_joins_surrogate_pairs) {
    g_auto(Buffer) output = {};
    raw_json_append_unquoted(&output, BYTES("\"\\ud83d\\ude00\\/\\u00e9\""));
    ASSERT_BYTES(buffer_get_bytes(&output), "😀/é");
}
