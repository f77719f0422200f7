/* Input: events delimited by SEPARATOR, each a type code, a flags byte and a body. Sizes, offsets and
 * checksums are computed here, so that a mutated body still reaches its decoder. The log must decode to the
 * same trace when it is compressed, and when it is resumed from its midpoint. */
#include <zlib.h>
#include <zstd.h>

#include "db/binlog/ddl.h"
#include "db/binlog/dml.h"
#include "db/binlog/format.h"
#include "db/binlog/parser.h"
#include "tests/fuzz/binlog_cells.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATOR "\n@@\n"

constexpr int CODE_UNFRAMED = 255; /* the body is sent as the entire event */

typedef enum { COMPRESSION_NONE, COMPRESSION_ZLIB, COMPRESSION_PAYLOAD } EventCompression;

typedef struct {
    size_t index, trace_size; /* the event that ends at `resume_point`; the trace size there */
    ResumePoint resume_point;
} ReplayCheckpoint;

typedef struct {
    EventCompression compression;
    const ReplayCheckpoint *resume_from;
    uint64_t offset;
    bool has_checksums;
    bool is_offset_dependent; /* some event's meaning depends on its offset */
    ReplayCheckpoint midpoint;
    Buffer trace;
} LogReplay;

static void log_replay_clear(LogReplay *replay) {
    buffer_clear(&replay->trace);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogReplay, log_replay_clear)

static void append_integer(Buffer *output, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        buffer_append_char(output, (char)(value >> 8 * i));
}

static void append_event(Buffer *output, const RawEvent *raw, size_t checksum_size) {
    append_integer(output, 0, 4);
    append_integer(output, raw->code, 1);
    append_integer(output, 1, 4);
    append_integer(output, HEADER_SIZE + raw->body.size + checksum_size, 4);
    append_integer(output, raw->end, 4);
    append_integer(output, raw->flags, 2);
    buffer_append(output, raw->body);
    append_integer(output, crc32(0, (const Bytef *)output->data, (uInt)output->size), checksum_size);
}

/* MariaDB compresses the row images, but not the header and column bitmaps before them. */
static void deflate_rows(RawEvent *raw, Buffer *body) {
    Cursor cursor = cursor_from_bytes(raw->body);
    cursor_read_bytes(&cursor, 8);
    uint64_t column_count = cursor_read_packed_integer(&cursor);
    for (int i = raw->code == CODE_UPDATE_V1 ? 2 : 1; i--;)
        cursor_read_bitmap(&cursor, column_count);
    if (cursor.overrun || !cursor.remaining.size)
        return;
    buffer_append(body, (Bytes){raw->body.data, raw->body.size - cursor.remaining.size});
    append_integer(body, 0x84, 1);
    append_integer(body, GUINT32_SWAP_LE_BE((uint32_t)cursor.remaining.size), 4);
    uLongf size = compressBound(cursor.remaining.size);
    EXPECT(compress2((Bytef *)buffer_reserve(body, size), &size, (const Bytef *)cursor.remaining.data,
                     cursor.remaining.size, 1) == Z_OK);
    body->size += size;
    raw->code += CODE_COMPRESSED_INSERT_V1 - CODE_INSERT_V1;
    raw->body = buffer_get_bytes(body);
}

static void append_payload_field(Buffer *output, uint8_t field, size_t value) {
    buffer_printf(output, "%c\x09\xfe", field);
    append_integer(output, value, 8);
}

static void wrap_in_payload(RawEvent *raw, Buffer *body) {
    g_auto(Buffer) inner = {}, compressed = {};
    append_event(&inner, raw, 0);
    size_t capacity = ZSTD_compressBound(inner.size);
    compressed.size =
        ZSTD_compress(buffer_reserve(&compressed, capacity), capacity, inner.data, inner.size, 1);
    bool is_uncompressed = inner.size % 4 == 0;
    append_payload_field(body, 1, is_uncompressed ? inner.size : compressed.size);
    append_payload_field(body, 2, is_uncompressed ? 255 : 0);
    append_payload_field(body, 3, inner.size);
    append_integer(body, 0, 1);
    buffer_append(body, buffer_get_bytes(is_uncompressed ? &inner : &compressed));
    *raw = (RawEvent){.code = CODE_PAYLOAD, .body = buffer_get_bytes(body)};
}

static bool is_between(unsigned code, unsigned first, unsigned last) {
    return code >= first && code <= last;
}

/* Appends the wire format of `raw` to `output`. */
static void serialize_event(LogReplay *replay, RawEvent raw, bool is_skipped, Buffer *output) {
    g_auto(Buffer) body = {};
    if (replay->compression == COMPRESSION_ZLIB && is_between(raw.code, CODE_INSERT_V1, CODE_DELETE_V1))
        deflate_rows(&raw, &body);
    else if (replay->compression == COMPRESSION_PAYLOAD &&
             (raw.code == CODE_QUERY || raw.code == CODE_TABLE_MAP ||
              is_between(raw.code, CODE_INSERT, CODE_DELETE)))
        wrap_in_payload(&raw, &body);
    if (raw.code == CODE_FORMAT)
        replay->has_checksums = raw.body.size && raw.body.data[raw.body.size - 1];
    size_t checksum_size = replay->has_checksums || raw.code == CODE_FORMAT ? CHECKSUM_SIZE : 0;
    if (raw.code != CODE_HEARTBEAT && raw.code != CODE_HEARTBEAT_V2 && !(raw.flags & HEADER_ARTIFICIAL)) {
        replay->offset += HEADER_SIZE + raw.body.size + checksum_size;
        raw.end = is_skipped ? 0 : (uint32_t)replay->offset;
    }
    append_event(output, &raw, checksum_size);
    if (raw.code == CODE_ROTATE)
        replay->offset = fuzz_consume_integer(&raw.body, 8);
}

static bool append_event_trace(const Event *event, Buffer *trace, GError **error) {
    if (event->kind != EVENT_NO_CHANGE)
        buffer_append_char(trace, (char)event->kind);
    EXPECT(event->kind != EVENT_UNTRACED || event->description);
    if (event->kind == EVENT_DDL) {
        bool may_name = ddl_may_name(event, &(Table){.database = "shop", .name = "item"});
        EXPECT(may_name || !memmem(event->statement.data, event->statement.size, "`item`", 6) ||
               ddl_may_name(event, &(Table){.database = "item", .name = "item"}));
        DdlEffect effect = ddl_get_effect(event, &(Table){.database = "shop", .name = "item"}, nullptr);
        EXPECT(may_name || !effect);
        buffer_append_char(trace, (char)effect);
    }
    AUTO_VECTOR(TableReference) references = {};
    if (event->kind == EVENT_STATEMENT && dml_list_tables(event, &references))
        EXPECT(references.count);
    return !is_between(event->kind, EVENT_INSERT, EVENT_DELETE) || check_rows(event, trace, error);
}

static bool read_event(BinlogParser *parser, Bytes bytes, Buffer *trace) {
    /* Allocated at the exact size, so that a sanitizer detects an out-of-bounds read. */
    g_autofree char *exact_size_copy = memcpy(g_malloc(MAX(bytes.size, 1)), bytes.data, bytes.size);
    ResumePoint previous_resume_point = *parser_get_resume_point(parser);
    g_autoptr(GError) error = nullptr;
    Event event;
    bool parsed = parser_read(parser, (Bytes){exact_size_copy, bytes.size}, &event, &error);
    while (parsed) {
        parsed = append_event_trace(&event, trace, &error);
        if (!parsed || !parser_has_inner_event(parser))
            break;
        EXPECT(parser_get_resume_point(parser)->position.offset == previous_resume_point.position.offset);
        parsed = parser_read_inner_event(parser, &event, &error);
    }
    EXPECT(parsed ? !error : error_has_code(error, ERROR_POSITION_LOST));
    EXPECT(position_compare(&previous_resume_point.position, &parser_get_resume_point(parser)->position) <=
           0);
    EXPECT(position_compare(&parser_get_resume_point(parser)->position, parser_get_position(parser)) <= 0);
    return parsed;
}

static RawEvent read_input_event(Bytes *input) {
    const char *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
    RawEvent raw = {.body = {input->data, end ? (size_t)(end - input->data) : input->size}};
    *input = bytes_skip(*input, raw.body.size + (end ? strlen(SEPARATOR) : 0));
    raw.code = (uint8_t)fuzz_consume_integer(&raw.body, 1);
    raw.flags = (uint16_t)fuzz_consume_integer(&raw.body, 1);
    return raw;
}

static void replay_log(LogReplay *replay, Bytes input) {
    static const ResumePoint start = {.position = {"binlog.000001", FIRST_EVENT_OFFSET}};
    g_autoptr(BinlogParser) parser =
        parser_new(replay->resume_from ? &replay->resume_from->resume_point : &start);
    g_auto(Buffer) bytes = {};
    replay->offset = FIRST_EVENT_OFFSET;
    replay->has_checksums = true;
    for (size_t index = 0, half_size = input.size / 2; input.size; index++, bytes.size = 0) {
        RawEvent raw = read_input_event(&input);
        bool is_skipped = replay->resume_from && index < replay->resume_from->index;
        replay->is_offset_dependent |=
            raw.code == CODE_UNFRAMED || raw.code == CODE_ROTATE || raw.flags & HEADER_ARTIFICIAL;
        if (raw.code != CODE_UNFRAMED)
            serialize_event(replay, raw, is_skipped, &bytes);
        if (is_skipped && raw.code != CODE_FORMAT)
            continue;
        if (!read_event(parser, bytes.size ? buffer_get_bytes(&bytes) : raw.body, &replay->trace)) {
            buffer_append(&replay->trace, BYTES("rejected"));
            return;
        }
        const ResumePoint *resume_point = parser_get_resume_point(parser);
        if (input.size >= half_size &&
            resume_point->anchor_offset > replay->midpoint.resume_point.anchor_offset)
            replay->midpoint = (ReplayCheckpoint){
                .index = index, .trace_size = replay->trace.size, .resume_point = *resume_point};
    }
}

void fuzz_binlog(Bytes input) {
    g_auto(LogReplay) uncompressed = {};
    replay_log(&uncompressed, input);
    if (uncompressed.is_offset_dependent)
        return;
    g_auto(LogReplay) compressed = {.compression = input.size % 2 ? COMPRESSION_ZLIB : COMPRESSION_PAYLOAD};
    replay_log(&compressed, input);
    EXPECT(bytes_equal(buffer_get_bytes(&compressed.trace), buffer_get_bytes(&uncompressed.trace)));
    if (!uncompressed.midpoint.index)
        return;
    g_auto(LogReplay) resumed = {.resume_from = &uncompressed.midpoint};
    replay_log(&resumed, input);
    EXPECT(bytes_equal(buffer_get_bytes(&resumed.trace),
                       bytes_skip(buffer_get_bytes(&uncompressed.trace), uncompressed.midpoint.trace_size)));
}
