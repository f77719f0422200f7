#include "export/transport/message/message_line.h"
#include "tests/unit.h"

#define KEY_AND_VERSION "\"key\":\"k\",\"version\":7"
#define DOCUMENT "{\"a\":\"}\\\",\",\"b\":[{\"document\":1}]}"
#define UPSERT_MEMBERS "\"op\":\"upsert\"," KEY_AND_VERSION ",\"cause\":\"sweep\",\"document\":" DOCUMENT
#define DELETE_MEMBERS "\"op\":\"delete\"," KEY_AND_VERSION ",\"cause\":\"sweep\",\"document\":null"

static void assert_parses_as(const char *line, const char *expected) {
    g_auto(Buffer) scratch = {}, actual = {};
    Message message;
    REQUIRE(message_line_parse(bytes_from_string(line), &message, &scratch));
    message_line_append(&actual, &message);
    ASSERT_BYTES(buffer_get_bytes(&actual), expected);
}

TEST(unknown_members_after_the_document_are_skipped) {
    assert_parses_as("{" UPSERT_MEMBERS ",\"new\":1}", "{" UPSERT_MEMBERS "}\n");
    assert_parses_as("{" UPSERT_MEMBERS ",\"new\":{\"key\":\"}\"},\"newer\":{}}", "{" UPSERT_MEMBERS "}\n");
    assert_parses_as("{" DELETE_MEMBERS ",\"new\":[null]}", "{" DELETE_MEMBERS "}\n");
}

TEST(unknown_members_before_the_document_are_skipped) {
    assert_parses_as("{\"new\":{\"op\":\"delete\"}," UPSERT_MEMBERS "}", "{" UPSERT_MEMBERS "}\n");
    assert_parses_as("{\"op\":\"upsert\"," KEY_AND_VERSION
                     ",\"cause\":\"sweep\",\"new\":\"\\\"document\\\":\",\"document\":" DOCUMENT "}",
                     "{" UPSERT_MEMBERS "}\n");
}

TEST(malformed_lines_are_rejected) {
    static const char *const lines[] = {
        "{" UPSERT_MEMBERS, /* truncated after the document's closing brace */
        "{" UPSERT_MEMBERS ",}",
        "{" UPSERT_MEMBERS ",\"new\":}",
        "{" UPSERT_MEMBERS "}}",
        "{" UPSERT_MEMBERS ",\"key\":\"duplicate\"}",
        "{\"op\":\"upsert\"," KEY_AND_VERSION ",\"document\":{}}",
        "{\"op\":\"merge\"," KEY_AND_VERSION ",\"cause\":\"sweep\",\"document\":{}}",
        "{\"op\":\"delete\"," KEY_AND_VERSION ",\"cause\":\"sweep\",\"document\":{}}",
        "{\"op\":\"upsert\"," KEY_AND_VERSION ".5,\"cause\":\"sweep\",\"document\":{}}",
    };
    g_auto(Buffer) scratch = {};
    Message message;
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        CU_ASSERT_FALSE(message_line_parse(bytes_from_string(lines[i]), &message, &scratch));
}
