#include "base/bounded_read.h"
#include "tests/unit.h"

TEST(sink_accepts_max_size_and_rejects_one_more_byte) {
    g_auto(Buffer) content = {};
    g_autoptr(GError) error = nullptr;
    BoundedSink sink = {.name = "the input", .max_size = 5, .content = &content};
    CU_ASSERT(bounded_sink_append(&sink, BYTES("abc"), nullptr));
    CU_ASSERT(bounded_sink_append(&sink, BYTES("de"), nullptr));
    REQUIRE(!bounded_sink_append(&sink, BYTES("f"), &error));
    CU_ASSERT(error_has_code(error, ERROR_TOO_LARGE));
    CU_ASSERT_STRING_EQUAL(error->message, "the input is larger than the limit of 5 bytes");
    ASSERT_BYTES(buffer_get_bytes(&content), "abcde");
}

TEST(file_is_read_only_within_max_size) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "input", nullptr);
    g_autofree char *expected = g_strnfill(MIB + 1, 'x');
    REQUIRE(g_file_set_contents(path, expected, -1, nullptr));
    g_autofree char *actual = file_read_bounded_string(path, MIB + 1, nullptr);
    CU_ASSERT_EQUAL(g_strcmp0(actual, expected), 0);

    g_auto(Buffer) content = {};
    g_autoptr(GError) error = nullptr;
    REQUIRE(!file_read_bounded(path, MIB, &content, &error));
    CU_ASSERT(error_has_code(error, ERROR_TOO_LARGE));
    CU_ASSERT(g_str_has_suffix(error->message, "/input is larger than the limit of 1 MiB"));
    CU_ASSERT(content.size <= MIB);
}

TEST(missing_file_is_not_found) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "missing", nullptr);
    g_autoptr(GError) error = nullptr;
    g_autofree char *content = file_read_bounded_string(path, MIB, &error);
    CU_ASSERT_PTR_NULL(content);
    CU_ASSERT(error_has_code(error, ERROR_NOT_FOUND));
}
