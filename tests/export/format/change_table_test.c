#include "export/format/change_table.h"

#include "tests/unit.h"

static void assert_key_fields(SchemaNode *fields, size_t field_count, const char *key, const char *expected) {
    g_autoptr(Arena) arena = arena_new();
    const SchemaNode *schema = change_table_create_schema(
        arena, &(SchemaNode){.kind = SCHEMA_STRUCT, .children = fields, .child_count = field_count});
    g_auto(Buffer) row = {}, scratch = {};
    change_table_append_row(&row, schema, &(ChangeRow){.key = bytes_from_string(key), .version = 7},
                            &scratch);
    g_autofree char *suffix =
        g_strdup_printf("\"op\":\"delete\",\"version\":7,\"key_fields\":%s,\"document\":null}", expected);
    ASSERT_BYTES(bytes_from_string(strstr(buffer_get_string(&row), "\"op\":")), suffix);
}

TEST(change_row_has_the_typed_value_of_a_single_key) {
    static const struct {
        SchemaKind kind;
        const char *key, *expected;
    } cases[] = {{SCHEMA_INTEGER, "-7", "{\"id\":-7}"},
                 {SCHEMA_INTEGER, "earlier definition", "{\"id\":null}"},
                 {SCHEMA_DECIMAL, "1.50", "{\"id\":1.50}"},
                 {SCHEMA_BOOLEAN, "0", "{\"id\":false}"},
                 {SCHEMA_STRING, "", "{\"id\":\"\"}"},
                 {SCHEMA_STRING, "[1,\"a\"]", "{\"id\":\"[1,\\\"a\\\"]\"}"},
                 {SCHEMA_BYTES, "AP8=", "{\"id\":\"AP8=\"}"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_key_fields(&(SchemaNode){.kind = cases[i].kind, .name = "id", .key_ordinal = 1}, 1,
                          cases[i].key, cases[i].expected);
}

TEST(change_row_has_the_fields_of_a_composite_key_in_key_order) {
    SchemaNode fields[] = {{.kind = SCHEMA_INTEGER, .name = "b", .key_ordinal = 2},
                           {.kind = SCHEMA_STRING, .name = "other"},
                           {.kind = SCHEMA_STRING, .name = "a", .key_ordinal = 1}};
    assert_key_fields(fields, 3, "[\"x,\\\"]\",18446744073709551615]",
                      "{\"a\":\"x,\\\"]\",\"b\":18446744073709551615}");
    assert_key_fields(fields, 3, "[\"x\"]", "{\"a\":\"x\",\"b\":null}");
    assert_key_fields(fields, 3, "[text", "{\"a\":null,\"b\":null}");
    assert_key_fields(fields, 3, "7", "{\"a\":null,\"b\":null}");
}

TEST(change_file_name_has_its_highest_version) {
    Checksum sha256 = sha256_hash_bytes(BYTES(""));
    g_autofree char *name = change_table_format_file_name(42, &sha256, ".jsonl.gz");
    int64_t version = 0;
    CU_ASSERT(change_table_parse_file_name(name, &version));
    CU_ASSERT_EQUAL(version, 42);
    CU_ASSERT_FALSE(change_table_parse_file_name("changes-42.jsonl.gz", &version));
}
