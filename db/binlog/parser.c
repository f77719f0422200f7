#include "db/binlog/parser.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#include "base/hash.h"
#include "db/binlog/decoder.h"
#include "db/binlog/payload.h"

constexpr int FORMAT_VERSION = 4;
constexpr int CHECKSUM_OFF = 0;
constexpr int CHECKSUM_CRC32 = 1;

struct BinlogParser {
    ResumePoint resume_point;
    LogPosition position;
    uint64_t offset; /* where the next event starts: before `position` until the dump has resumed */
    uint64_t last_offset, last_hash;
    uint8_t last_code;
    bool has_checksums, has_format;
    Decoder decoder;
    Payload payload;
};

uint32_t parser_get_dump_offset(const ResumePoint *resume_point) {
    /* The dump request has a 32-bit offset, so a larger one is reached by reading from the start of the
     * file. */
    uint64_t offset =
        resume_point->anchor_offset ? resume_point->anchor_offset : resume_point->position.offset;
    return offset > UINT32_MAX ? FIRST_EVENT_OFFSET : (uint32_t)offset;
}

BinlogParser *parser_new(const ResumePoint *resume_point) {
    BinlogParser *parser = g_new(BinlogParser, 1);
    *parser = (BinlogParser){.resume_point = *resume_point,
                             .position = resume_point->position,
                             .offset = parser_get_dump_offset(resume_point),
                             .has_checksums = true};
    return parser;
}

void parser_free(BinlogParser *parser) {
    decoder_clear(&parser->decoder);
    payload_clear(&parser->payload);
    g_free(parser);
}

static bool is_before_resume_point(const BinlogParser *parser) {
    return parser->offset < parser->position.offset;
}

bool parser_has_resumed(const BinlogParser *parser) {
    return parser->has_format && !is_before_resume_point(parser);
}

static bool fail_log_replaced(GError **error) {
    return fail_with_code(error, ERROR_POSITION_LOST,
                          "the binary log does not match the stored position: it was reset or truncated");
}

/* A format description ends with the file's checksum algorithm and a checksum field, even if checksums are
 * off. */
static bool read_format_description(BinlogParser *parser, Bytes body, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    uint64_t version = cursor_read_integer(&cursor, 2);
    cursor_read_bytes(&cursor, 54); /* the server's version and start time */
    uint64_t header_size = cursor_read_integer(&cursor, 1);
    cursor_read_bytes(&cursor, cursor.remaining.size - CHECKSUM_SIZE - 1);
    uint64_t checksum_algorithm = cursor_read_integer(&cursor, 1);
    if (cursor.overrun || version != FORMAT_VERSION || header_size != HEADER_SIZE ||
        checksum_algorithm > CHECKSUM_CRC32)
        return fail_corrupt_event(error, "format description");
    parser->has_checksums = checksum_algorithm != CHECKSUM_OFF;
    parser->has_format = true;
    return true;
}

static bool parse_raw_event(BinlogParser *parser, Bytes bytes, RawEvent *raw, GError **error) {
    if (bytes.size < HEADER_SIZE)
        return fail_corrupt_event(error, "event header");
    *raw = raw_event_parse(bytes);
    if (raw->code == CODE_FORMAT && !read_format_description(parser, raw->body, error))
        return false;
    size_t checksum_size = parser->has_checksums ? CHECKSUM_SIZE : 0;
    if (raw->size != bytes.size || raw->body.size < checksum_size)
        return fail_corrupt_event(error, "event header");
    raw->body.size -= checksum_size;
    if (checksum_size && crc32_gzip_refl(0, (const unsigned char *)bytes.data, bytes.size - checksum_size) !=
                             decode_little_endian(bytes_skip(bytes, bytes.size - checksum_size)))
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "binlog event of type %u and %zu bytes has a wrong checksum", raw->code,
                              bytes.size);
    return true;
}

/* A rotate event ends each file. The server also sends an artificial one before each file. */
static bool apply_rotate_event(BinlogParser *parser, Bytes body, Event *event, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    LogPosition next_position = {.offset = cursor_read_integer(&cursor, 8)};
    Bytes name = cursor.remaining;
    if (!name.size || name.size >= sizeof next_position.file || memchr(name.data, '\0', name.size))
        return fail_corrupt_event(error, "rotation");
    memcpy(next_position.file, name.data, name.size);
    if (g_str_equal(next_position.file, parser->position.file) && next_position.offset == parser->offset)
        return true;
    if (is_before_resume_point(parser) || next_position.offset != FIRST_EVENT_OFFSET ||
        position_compare(&next_position, &parser->position) < 0)
        return fail_log_replaced(error);
    /* A file without a final rotate or stop event means a crash, which can lose transactions that were read
     * unless the server is fully durable. */
    if (parser->last_code != CODE_ROTATE && parser->last_code != CODE_STOP)
        *event = (Event){.kind = EVENT_UNTRACED, .description = "a crash of the server"};
    parser->position = next_position;
    parser->offset = next_position.offset;
    return true;
}

/* These two events start a file. The server modifies them when sending, and repeats them with no end
 * offset for a dump that starts at a later offset. */
static bool is_preamble(const RawEvent *raw) {
    return raw->code == CODE_FORMAT || raw->code == CODE_START_ENCRYPTION;
}

/* Sums event sizes, since `raw->end` wraps at 4 GiB and is usually 0 on newer MariaDB. */
static bool advance_offset(BinlogParser *parser, const RawEvent *raw, GError **error) {
    if (!parser->has_format)
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "binlog event of type %u precedes the format description", raw->code);
    uint32_t expected_end = (uint32_t)(parser->offset + raw->size);
    if (raw->end && raw->end != expected_end)
        return fail_with_code(error, ERROR_POSITION_LOST, "binlog event has end offset %u, expected %u",
                              raw->end, expected_end);
    parser->last_code = raw->code;
    parser->last_offset = parser->offset;
    parser->offset += raw->size;
    return true;
}

static bool check_resumption(const BinlogParser *parser, GError **error) {
    const ResumePoint *resume_point = &parser->resume_point;
    bool anchor_matches =
        !resume_point->anchor_offset || (parser->last_offset == resume_point->anchor_offset &&
                                         parser->last_hash == resume_point->anchor_hash);
    if (is_before_resume_point(parser))
        return true;
    if (parser->offset != resume_point->position.offset || !anchor_matches)
        return fail_log_replaced(error);
    return true;
}

static bool decode_event(BinlogParser *parser, const RawEvent *raw, Event *event, GError **error) {
    if (!decoder_read(&parser->decoder, raw, event, error))
        return false;
    if (!parser->decoder.open_map_count && !parser_has_inner_event(parser))
        parser->resume_point = (ResumePoint){.position = parser->position,
                                             .anchor_offset = parser->last_offset,
                                             .anchor_hash = parser->last_hash};
    return true;
}

static bool read_inner_event(BinlogParser *parser, Event *event, GError **error) {
    RawEvent raw;
    return payload_next(&parser->payload, &raw, error) && decode_event(parser, &raw, event, error);
}

static bool read_event(BinlogParser *parser, Bytes bytes, Event *event, GError **error) {
    RawEvent raw;
    if (!parse_raw_event(parser, bytes, &raw, error))
        return false;
    if (raw.code == CODE_HEARTBEAT || raw.code == CODE_HEARTBEAT_V2) /* sent only at the log's end */
        return is_before_resume_point(parser) ? fail_log_replaced(error) : true;
    if (raw.code == CODE_ROTATE) {
        if (!(raw.flags & HEADER_ARTIFICIAL) && !advance_offset(parser, &raw, error))
            return false;
        return apply_rotate_event(parser, raw.body, event, error);
    }
    if (is_preamble(&raw) ? !raw.end : raw.code == CODE_GTID_LIST && raw.flags & HEADER_ARTIFICIAL)
        return true;

    bool was_already_read = is_before_resume_point(parser);
    if (!advance_offset(parser, &raw, error))
        return false;
    parser->last_hash = hash_bytes(bytes);
    if (was_already_read)
        return check_resumption(parser, error);
    parser->position.offset = parser->offset;
    if (raw.code == CODE_PAYLOAD)
        return payload_open(&parser->payload, raw.body, error) && read_inner_event(parser, event, error);
    return is_preamble(&raw) || decode_event(parser, &raw, event, error);
}

static bool fail_with_position(const BinlogParser *parser, GError **error) {
    return fail_with_prefix(error, "%s:%" PRIu64 ": ", parser->position.file, parser->position.offset);
}

bool parser_read(BinlogParser *parser, Bytes bytes, Event *event, GError **error) {
    *event = (Event){.kind = EVENT_NO_CHANGE};
    return read_event(parser, bytes, event, error) || fail_with_position(parser, error);
}

bool parser_has_inner_event(const BinlogParser *parser) {
    return parser->payload.remaining_size > 0;
}

bool parser_read_inner_event(BinlogParser *parser, Event *event, GError **error) {
    return read_inner_event(parser, event, error) || fail_with_position(parser, error);
}

const LogPosition *parser_get_position(const BinlogParser *parser) {
    return &parser->position;
}

const ResumePoint *parser_get_resume_point(const BinlogParser *parser) {
    return &parser->resume_point;
}
