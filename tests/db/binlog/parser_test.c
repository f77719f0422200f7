#include "db/binlog/parser.h"

#include "db/binlog/ddl.h"

#include <zlib.h>
#include <zstd.h>

#include "base/hash.h"
#include "db/binlog/format.h"
#include "db/binlog/inflate.h"
#include "tests/unit.h"

#define TABLE_ID "\7\0\0\0\0\0"
/* d.t (INT, VARCHAR(20), DECIMAL(4,2), DATETIME(2), JSON) */
#define TABLE_MAP_BODY BYTES(TABLE_ID "\0\0\1d\0\1t\0\5\3\x0f\xf6\x12\xf5\6\x14\0\4\2\2\4\x1f")
#define ROW_IMAGE "\0\xfe\xff\xff\xff\2hi\x81\5\x99\xb2\x42\0\0\7\1\0\0\0x"
#define ROW_TEXT "-2,hi,1.05,2024-01-01 00:00:00.07,?,"
#define ROWS_HEADER TABLE_ID "\1\0\2\0\5\x1f"

typedef struct {
    GPtrArray *events; /* GBytes, each in an allocation of its exact size */
    uint64_t offset;
    bool has_checksums;
} TestLog;

static void test_log_clear(TestLog *log) {
    g_ptr_array_unref(log->events);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TestLog, test_log_clear)

static void append_integer(Buffer *output, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        buffer_append_char(output, (char)(value >> 8 * i));
}

static void append_event(Buffer *output, uint8_t code, Bytes body, size_t checksum_size, uint64_t end_offset,
                         uint16_t flags) {
    append_integer(output, 0, 4);
    append_integer(output, code, 1);
    append_integer(output, 1, 4);
    append_integer(output, HEADER_SIZE + body.size + checksum_size, 4);
    append_integer(output, end_offset, 4);
    append_integer(output, flags, 2);
    buffer_append(output, body);
}

static void add_event_with_flags(TestLog *log, uint8_t code, Bytes body, uint16_t flags) {
    size_t checksum_size = log->has_checksums || code == CODE_FORMAT ? CHECKSUM_SIZE : 0;
    bool is_artificial = code == CODE_FORMAT || flags & HEADER_ARTIFICIAL;
    log->offset += is_artificial ? 0 : HEADER_SIZE + body.size + checksum_size;
    g_auto(Buffer) event = {};
    append_event(&event, code, body, checksum_size, is_artificial ? 0 : log->offset, flags);
    append_integer(&event, crc32(0, (const Bytef *)event.data, (uInt)event.size), checksum_size);
    g_ptr_array_add(log->events, g_bytes_new(event.data, event.size));
}

static void add_event(TestLog *log, uint8_t code, Bytes body) {
    add_event_with_flags(log, code, body, 0);
}

static TestLog create_log(uint64_t offset, bool has_checksums) {
    TestLog log = {.events = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                   .offset = offset,
                   .has_checksums = has_checksums};
    char format[60] = {4, [56] = HEADER_SIZE, [59] = (char)has_checksums};
    add_event(&log, CODE_FORMAT, (Bytes){format, sizeof format});
    return log;
}

static void add_compressed_event(TestLog *log, uint8_t code, Bytes header, Bytes uncompressed) {
    g_auto(Buffer) body = {};
    buffer_append(&body, header);
    append_integer(&body, 0x81 | uncompressed.size << 8, 2);
    uLongf size = KIB;
    compress((Bytef *)buffer_reserve(&body, size), &size, (const Bytef *)uncompressed.data,
             uncompressed.size);
    body.size += size;
    add_event(log, code, buffer_get_bytes(&body));
}

static void add_payload(TestLog *log) {
    g_auto(Buffer) inner_events = {}, body = {};
    append_event(&inner_events, CODE_TABLE_MAP, TABLE_MAP_BODY, 0, 0, 0);
    append_event(&inner_events, CODE_DELETE, BYTES(ROWS_HEADER ROW_IMAGE), 0, 0, 0);
    append_event(&inner_events, CODE_XID, BYTES("12345678"), 0, 0, 0);
    char compressed[KIB];
    size_t size = ZSTD_compress(compressed, sizeof compressed, inner_events.data, inner_events.size, 3);
    buffer_printf(&body, "\2\1%c\3\1%c\1\1%c%c", 0, (int)inner_events.size, (int)size, 0);
    buffer_append(&body, (Bytes){compressed, size});
    add_event(log, CODE_PAYLOAD, buffer_get_bytes(&body));
}

static TestLog create_log_with_all_event_types(bool has_checksums) {
    TestLog log = create_log(1000, has_checksums);
    add_event_with_flags(&log, CODE_START_ENCRYPTION, BYTES("\1\1\0\0\0twelve bytes"), HEADER_IGNORABLE);
    add_event(&log, CODE_TAGGED_GTID, BYTES("gtid"));
    add_event(&log, CODE_TABLE_MAP, TABLE_MAP_BODY);
    add_event(&log, CODE_INSERT, BYTES(ROWS_HEADER ROW_IMAGE ROW_IMAGE));
    add_event(&log, CODE_TABLE_MAP, TABLE_MAP_BODY);
    add_event(&log, CODE_PARTIAL_UPDATE, BYTES(ROWS_HEADER "\x1f" ROW_IMAGE "\1\1" ROW_IMAGE));
    add_event(&log, CODE_TABLE_MAP, TABLE_MAP_BODY);
    add_compressed_event(&log, CODE_COMPRESSED_INSERT, BYTES(ROWS_HEADER), BYTES(ROW_IMAGE));
    add_compressed_event(&log, CODE_COMPRESSED_QUERY, BYTES("12345678\1\0\0\0\0d\0"),
                         BYTES("/*!1 DROP TABLE t */"));
    add_payload(&log);
    add_event(&log, CODE_INCIDENT, BYTES("\1\0"));
    add_event(&log, 99, BYTES(""));
    add_event_with_flags(&log, 99, BYTES(""), HEADER_IGNORABLE);
    add_event(&log, CODE_ROTATE, BYTES("\4\0\0\0\0\0\0\0log.2"));
    return log;
}

static Bytes get_event(const TestLog *log, size_t i) {
    return (Bytes){g_bytes_get_data(log->events->pdata[i], nullptr), g_bytes_get_size(log->events->pdata[i])};
}

static bool append_event_trace(const Event *event, Buffer *trace, GError **error) {
    static const char *const kind_names[] = {"", "T ", "I ", "U ", "D ", "DDL ", "untraced ", "statement "};
    buffer_append(trace, bytes_from_string(kind_names[event->kind]));
    if (event->kind == EVENT_DDL && ddl_may_name(event, &(Table){.database = "d", .name = "t"}))
        buffer_append(trace, BYTES("t "));
    for (RowChange change; event->rows && event_next_row(event, &change, error);)
        for (unsigned i = 0; i < event->table->column_count; i++) {
            Cell cell = (change.after ? change.after : change.before)[i];
            Column column = {.name = "c", .data_type = "binary", .position = i};
            if (!cell_append_text(event->table, &column, cell, nullptr, trace, nullptr))
                buffer_append_char(trace, '?');
            buffer_append_char(trace, ',');
        }
    return !*error;
}

/* Parses `log` with event `index` replaced by `replacement`. Returns false if the parser rejects it. */
static bool replay_with_replacement(const TestLog *log, const ResumePoint *resume_point, size_t index,
                                    Bytes replacement, Buffer *trace) {
    g_autoptr(BinlogParser) parser = parser_new(resume_point);
    g_autoptr(GError) error = nullptr;
    g_autofree char *exact_size_copy =
        replacement.size ? g_memdup2(replacement.data, replacement.size) : nullptr;
    Event event;
    trace->size = 0;
    for (size_t i = 0; i < log->events->len && !error; i++) {
        bool parsed =
            parser_read(parser, i == index ? (Bytes){exact_size_copy, replacement.size} : get_event(log, i),
                        &event, &error);
        while (parsed && append_event_trace(&event, trace, &error) && parser_has_inner_event(parser))
            parsed = parser_read_inner_event(parser, &event, &error);
    }
    CU_ASSERT(!error || error_has_code(error, ERROR_POSITION_LOST));
    return !error;
}

static bool replay_log(const TestLog *log, const ResumePoint *resume_point, Buffer *trace) {
    return replay_with_replacement(log, resume_point, SIZE_MAX, BYTES(""), trace);
}

static const ResumePoint initial_resume_point = {.position = {"log.1", 1000}};

TEST(every_event_type_is_parsed_with_and_without_checksums) {
    g_auto(Buffer) trace = {};
    for (int has_checksums = 0; has_checksums < 2; has_checksums++) {
        g_auto(TestLog) log = create_log_with_all_event_types(has_checksums);
        CU_ASSERT(replay_log(&log, &initial_resume_point, &trace));
        ASSERT_BYTES(buffer_get_bytes(&trace), "T I " ROW_TEXT ROW_TEXT "U " ROW_TEXT "I " ROW_TEXT
                                               "DDL t D " ROW_TEXT "untraced untraced ");
    }
}

TEST(checksum_rejects_every_truncation_and_bit_flip) {
    g_auto(TestLog) log = create_log_with_all_event_types(true);
    g_auto(Buffer) trace = {}, replacement = {};
    for (size_t i = 0; i < log.events->len; i++)
        for (size_t offset = 0; offset < get_event(&log, i).size; offset++) {
            replacement.size = 0;
            buffer_append(&replacement, get_event(&log, i));
            CU_ASSERT(!replay_with_replacement(&log, &initial_resume_point, i,
                                               (Bytes){replacement.data, offset}, &trace));
            replacement.data[offset] ^= 0x10;
            CU_ASSERT(!replay_with_replacement(&log, &initial_resume_point, i, buffer_get_bytes(&replacement),
                                               &trace));
        }
}

/* Without checksums, corrupt bytes can be valid data. A sanitizer build detects any out-of-bounds read. */
TEST(corruption_without_checksums_causes_no_out_of_bounds_read) {
    static const uint8_t values[] = {0,  1,  2,   3,   6,   8,   15,  16,  17,  19, 20,
                                     40, 65, 127, 128, 140, 247, 248, 252, 254, 255};
    g_auto(TestLog) log = create_log_with_all_event_types(false);
    g_auto(Buffer) trace = {}, replacement = {};
    size_t rejected_count = 0;
    for (size_t i = 0; i < log.events->len; i++)
        for (size_t offset = 0; offset < get_event(&log, i).size; offset++) {
            Bytes event = get_event(&log, i);
            for (size_t value_index = 0; value_index < sizeof values; value_index++) {
                replacement.size = 0;
                buffer_append(&replacement, event);
                replacement.data[offset] = (char)values[value_index];
                rejected_count += !replay_with_replacement(&log, &initial_resume_point, i,
                                                           buffer_get_bytes(&replacement), &trace);
            }
            if (offset < HEADER_SIZE)
                continue;
            replacement.size = 0;
            append_event(&replacement, raw_event_parse(event).code,
                         (Bytes){event.data + HEADER_SIZE, offset - HEADER_SIZE}, 0, 0, 0);
            rejected_count += !replay_with_replacement(&log, &initial_resume_point, i,
                                                       buffer_get_bytes(&replacement), &trace);
        }
    CU_ASSERT(rejected_count > 1000);
}

TEST(row_event_without_table_map_is_rejected) {
    g_auto(TestLog) log = create_log(1000, true);
    g_auto(Buffer) trace = {};
    add_event(&log, CODE_INSERT, BYTES(ROWS_HEADER ROW_IMAGE));
    CU_ASSERT(!replay_log(&log, &initial_resume_point, &trace));
}

TEST(offsets_continue_past_four_gibibytes) {
    ResumePoint resume_point = {.position = {"log.1", UINT32_MAX - 30}};
    g_auto(TestLog) log = create_log(resume_point.position.offset, true);
    add_event(&log, CODE_TABLE_MAP, TABLE_MAP_BODY);
    add_event(&log, CODE_INSERT, BYTES(ROWS_HEADER ROW_IMAGE));
    add_event_with_flags(&log, CODE_HEARTBEAT, BYTES("log.1"), HEADER_ARTIFICIAL);
    g_autoptr(BinlogParser) parser = parser_new(&resume_point);
    Event event;
    for (size_t i = 0; i < log.events->len; i++) {
        REQUIRE(parser_read(parser, get_event(&log, i), &event, nullptr));
        CU_ASSERT_EQUAL(parser_get_resume_point(parser)->position.offset,
                        i < 2 ? resume_point.position.offset : log.offset);
    }
    CU_ASSERT(parser_get_position(parser)->offset == log.offset && log.offset > UINT32_MAX);
    CU_ASSERT_EQUAL(parser_get_dump_offset(parser_get_resume_point(parser)), FIRST_EVENT_OFFSET);
}

TEST(anchor_event_is_verified_and_skipped) {
    g_auto(TestLog) log = create_log(1000, true);
    g_auto(Buffer) trace = {};
    add_event(&log, CODE_INCIDENT, BYTES("\1\0"));
    ResumePoint resume_point = {.position = {"log.1", log.offset},
                                .anchor_offset = 1000,
                                .anchor_hash = hash_bytes(get_event(&log, 1))};
    add_event(&log, CODE_GTID, BYTES("gtid"));
    CU_ASSERT(replay_log(&log, &resume_point, &trace));
    ASSERT_BYTES(buffer_get_bytes(&trace), "T ");
    resume_point.anchor_hash++;
    CU_ASSERT(!replay_log(&log, &resume_point, &trace));
}

static void assert_last_event_is_rejected(const TestLog *log, const char *expected_message) {
    g_autoptr(BinlogParser) parser = parser_new(&initial_resume_point);
    g_autoptr(GError) error = nullptr;
    Event event;
    for (size_t i = 0; i < log->events->len; i++)
        REQUIRE(parser_read(parser, get_event(log, i), &event, &error) == (i + 1 < log->events->len));
    CU_ASSERT(error_has_code(error, ERROR_POSITION_LOST) && strstr(error->message, expected_message));
}

TEST(open_table_map_count_is_limited) {
    g_auto(TestLog) log = create_log(1000, true);
    g_auto(Buffer) table_map = {};
    for (uint64_t id = 0; id <= 4096; id++, table_map.size = 0) {
        append_integer(&table_map, id, 6);
        buffer_append(&table_map, bytes_skip(TABLE_MAP_BODY, 6));
        add_event(&log, CODE_TABLE_MAP, buffer_get_bytes(&table_map));
    }
    assert_last_event_is_rejected(&log, "more than 4096 tables");
}

TEST(oversized_event_is_rejected_before_decompression) {
    g_auto(TestLog) log = create_log(1000, true);
    g_auto(Buffer) header = {}, body = {};
    append_event(&header, CODE_INSERT, BYTES(""), MAX_EVENT_SIZE, 0, 0);
    char compressed[KIB];
    size_t size = ZSTD_compress(compressed, sizeof compressed, header.data, header.size, 3);
    buffer_printf(&body, "\3\x09\xfe");
    append_integer(&body, HEADER_SIZE + MAX_EVENT_SIZE, 8);
    buffer_printf(&body, "\1\1%c%c", (int)size, 0);
    buffer_append(&body, (Bytes){compressed, size});
    add_event(&log, CODE_PAYLOAD, buffer_get_bytes(&body));
    assert_last_event_is_rejected(&log, "more than 1024 MiB");

    g_auto(Buffer) deflated = {}, uncompressed = {};
    buffer_append(&deflated, BYTES("\x84\x40\0\0\1"));
    memset(buffer_extend(&deflated, 2 * MIB), 0, 2 * MIB);
    CU_ASSERT(!inflate_append(&uncompressed, buffer_get_bytes(&deflated)) && !uncompressed.capacity);
}
