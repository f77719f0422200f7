#include "export/format/parquet/writer.h"

#include <malloc.h>

#include "tests/unit.h"

static SchemaNode tag_element[] = {{.kind = SCHEMA_STRING}};
static SchemaNode item_fields[] = {
    {.name = "id", .kind = SCHEMA_INTEGER, .bit_width = 8},
    {.name = "tags", .kind = SCHEMA_LIST, .children = tag_element, .child_count = 1}};
static const SchemaNode ITEM = {.kind = SCHEMA_STRUCT, .children = item_fields, .child_count = 2};

static bool discard_chunk(void *, Bytes, GError **) {
    return true;
}

static bool reject_chunk(void *, Bytes, GError **error) {
    return fail_with_code(error, ERROR_UNAVAILABLE, "the sink is closed");
}

static void assert_rejected(const char *line, const char *expected_message) {
    g_autoptr(ParquetWriter) writer =
        parquet_writer_new(&(ParquetOptions){.schema = &ITEM, .write = discard_chunk}, nullptr);
    g_autoptr(GError) error = nullptr;
    REQUIRE(!parquet_writer_append(writer, bytes_from_string(line), &error));
    CU_ASSERT(error_has_code(error, ERROR_CORRUPT) && strstr(error->message, expected_message));
}

TEST(document_that_differs_from_the_schema_is_rejected) {
    assert_rejected("{\"id\":300,\"tags\":[]}",
                    "byte 6 starts `300,\"tags\":[]}`, expected `id` of type int8");
    assert_rejected("{\"id\":1.5,\"tags\":[]}", "expected `tags`");
    assert_rejected("{\"id\":1,\"tabs\":[]}", "expected `tags`");
    assert_rejected("{\"id\":1,\"tags\":[null]}", "`tags.list.element` of type string, not null");
    assert_rejected("{\"id\":1,\"tags\":[\"a", "`tags.list.element`");
    assert_rejected("{\"id\":1,\"tags\":[],\"x\":1}", "`the document`");
    assert_rejected("{\"id\":1,\"tags\":[]} ", "`the document`");
    assert_rejected("", "row 1");
}

TEST(error_of_the_sink_is_returned) {
    g_autoptr(ParquetWriter) writer =
        parquet_writer_new(&(ParquetOptions){.schema = &ITEM, .write = reject_chunk}, nullptr);
    g_autoptr(GError) error = nullptr;
    REQUIRE(parquet_writer_append(writer, BYTES("{\"id\":1,\"tags\":[]}"), nullptr));
    CU_ASSERT(!parquet_writer_finish(writer, &(ParquetSummary){}, &error) &&
              error_has_code(error, ERROR_UNAVAILABLE));
}

static size_t get_allocated_size(void) {
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

/* Each row has a large value in another column, which must not stay in that column's buffers. */
TEST(memory_is_bounded_with_many_columns_and_large_values) {
    constexpr size_t COLUMN_COUNT = 600;
    constexpr size_t VALUE_SIZE = 200 * KIB;
    g_autoptr(Arena) arena = arena_new();
    SchemaNode schema = {.kind = SCHEMA_STRUCT,
                         .children = arena_alloc(arena, SchemaNode, COLUMN_COUNT),
                         .child_count = COLUMN_COUNT};
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        schema.children[i] = (SchemaNode){.name = arena_printf(arena, "c%zu", i), .kind = SCHEMA_STRING};
    size_t initial_size = get_allocated_size();
    g_autoptr(ParquetWriter) writer =
        parquet_writer_new(&(ParquetOptions){.schema = &schema, .write = discard_chunk}, nullptr);
    g_auto(Buffer) line = {};
    for (size_t row_index = 0; row_index < COLUMN_COUNT; row_index++) {
        line.size = 0;
        for (size_t i = 0; i < COLUMN_COUNT; i++) {
            buffer_append(&line, i ? BYTES(",\"") : BYTES("{\""));
            buffer_append(&line, bytes_from_string(schema.children[i].name));
            buffer_append(&line, BYTES("\":\""));
            if (i == row_index)
                memset(buffer_extend(&line, VALUE_SIZE), 'x', VALUE_SIZE);
            buffer_append_char(&line, '"');
        }
        buffer_append_char(&line, '}');
        REQUIRE(parquet_writer_append(writer, buffer_get_bytes(&line), nullptr));
    }
    CU_ASSERT(get_allocated_size() < initial_size + 48 * MIB);
}
