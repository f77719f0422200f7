/* Input: JSON lines for the schema below. A line that the writer accepts must be valid JSON in all that it
 * parses, and the file must be complete. */
#include "export/document/value/raw_json.h"
#include "export/format/parquet/scalars.h"
#include "export/format/parquet/writer.h"
#include "tests/fuzz/fuzz.h"

#define SCALAR(field_name, field_kind, ...)                                                                  \
    {.name = (field_name), .kind = (field_kind), .is_nullable = true, __VA_ARGS__}
#define CONTAINER(field_name, field_kind, array)                                                             \
    SCALAR(field_name, field_kind, .children = (array), .child_count = G_N_ELEMENTS(array))

static SchemaNode scalars[] = {
    SCALAR("b", SCHEMA_BOOLEAN),
    SCALAR("i", SCHEMA_INTEGER, .bit_width = 8),
    SCALAR("u", SCHEMA_INTEGER, .bit_width = 64, .is_unsigned = true),
    SCALAR("decimal", SCHEMA_DECIMAL, .precision = 38, .scale = 2),
    SCALAR("n", SCHEMA_NUMBER),
    SCALAR("f", SCHEMA_FLOAT),
    SCALAR("d", SCHEMA_DOUBLE),
    SCALAR("a_name_of_more_than_16_bytes", SCHEMA_BYTES),
    SCALAR("date", SCHEMA_DATE),
    SCALAR("t", SCHEMA_TIMESTAMP),
};
static SchemaNode scalar_struct[] = {CONTAINER(nullptr, SCHEMA_STRUCT, scalars)};
static SchemaNode string_element[] = {{.kind = SCHEMA_STRING}};
static SchemaNode string_list[] = {CONTAINER(nullptr, SCHEMA_LIST, string_element)};
static SchemaNode fields[] = {CONTAINER("l", SCHEMA_LIST, scalar_struct),
                              CONTAINER("m", SCHEMA_MAP, string_list), SCALAR("j", SCHEMA_JSON)};
static const SchemaNode SCHEMA = {
    .kind = SCHEMA_STRUCT, .children = fields, .child_count = G_N_ELEMENTS(fields)};

static bool append_chunk(void *context, Bytes chunk, GError **) {
    buffer_append(context, chunk);
    return true;
}

/* The C library is the reference implementation. */
static void check_floats(Bytes text) {
    double wide_value;
    float narrow_value;
    g_autofree char *number = g_strndup(text.data, raw_json_scan_number(text));
    EXPECT(!scalar_parse_double(text, &wide_value) || wide_value == strtod(number, nullptr));
    EXPECT(!scalar_parse_float(text, &narrow_value) || narrow_value == strtof(number, nullptr));
}

/* A value of SCHEMA_JSON is copied after a check of only its brackets, so it is replaced with null. */
static void check_syntax(Bytes line) {
    const Bytes name = BYTES(",\"j\":");
    g_auto(Buffer) text = {};
    g_auto(Buffer) compact_text = {};
    for (size_t offset = 0; offset + name.size <= line.size; offset++) {
        if (memcmp(line.data + offset, name.data, name.size) != 0)
            continue;
        text.size = 0;
        buffer_append(&text, (Bytes){line.data, offset + name.size});
        buffer_append(&text, BYTES("null}"));
        if (raw_json_append_compact(&compact_text, buffer_get_bytes(&text)))
            return;
    }
    fuzz_fail(__FILE__, __LINE__, "valid JSON");
}

void fuzz_parquet(Bytes input) {
    check_floats(input);
    g_auto(Buffer) file = {};
    ParquetOptions options = {.schema = &SCHEMA,
                              .codec = input.size % 2 ? BLOCK_CODEC_SNAPPY : BLOCK_CODEC_ZSTD,
                              .write = append_chunk,
                              .write_context = &file};
    g_autoptr(ParquetWriter) writer = parquet_writer_new(&options, nullptr);
    uint64_t row_count = 0;
    for (; input.size; row_count++) {
        const char *newline = memchr(input.data, '\n', input.size);
        size_t size = newline ? (size_t)(newline - input.data) : input.size;
        /* An exact allocation lets AddressSanitizer detect a read past the line. */
        g_autofree char *copy = memcpy(g_malloc(MAX(size, 1)), input.data, size);
        g_autoptr(GError) error = nullptr;
        if (!parquet_writer_append(writer, (Bytes){copy, size}, &error)) {
            EXPECT(error_has_code(error, ERROR_CORRUPT) && g_utf8_validate(error->message, -1, nullptr));
            return;
        }
        check_syntax((Bytes){copy, size});
        input = bytes_skip(input, size + (newline != nullptr));
    }
    ParquetSummary summary;
    EXPECT(parquet_writer_finish(writer, &summary, nullptr));
    EXPECT(summary.row_count == row_count && summary.size == file.size);
    EXPECT(memcmp(file.data, "PAR1", 4) == 0 && memcmp(file.data + file.size - 4, "PAR1", 4) == 0);
}
