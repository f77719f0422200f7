#include "db/binlog/decoder.h"

#include <inttypes.h>

#include "db/binlog/inflate.h"
#include "db/binlog/statement.h"
#include "db/xa.h"

constexpr int ROWS_END_STATEMENT = 1;
constexpr int PLACEHOLDER_TABLE_ID = 0xffffff;
constexpr int GTID_PREPARED_XA = 64;
constexpr int MAX_OPEN_MAP_COUNT = 4096;

static const RowsFormat rows_formats[UINT8_MAX + 1] = {
    [CODE_INSERT_V1] = {.kind = EVENT_INSERT},
    [CODE_UPDATE_V1] = {.kind = EVENT_UPDATE},
    [CODE_DELETE_V1] = {.kind = EVENT_DELETE},
    [CODE_INSERT] = {EVENT_INSERT, .has_extra_header = true},
    [CODE_UPDATE] = {EVENT_UPDATE, .has_extra_header = true},
    [CODE_DELETE] = {EVENT_DELETE, .has_extra_header = true},
    [CODE_PARTIAL_UPDATE] = {EVENT_UPDATE, .has_extra_header = true, .partial_json = true},
    [CODE_COMPRESSED_INSERT_V1] = {EVENT_INSERT, .compressed = true},
    [CODE_COMPRESSED_UPDATE_V1] = {EVENT_UPDATE, .compressed = true},
    [CODE_COMPRESSED_DELETE_V1] = {EVENT_DELETE, .compressed = true},
    [CODE_COMPRESSED_INSERT] = {EVENT_INSERT, .has_extra_header = true, .compressed = true},
    [CODE_COMPRESSED_UPDATE] = {EVENT_UPDATE, .has_extra_header = true, .compressed = true},
    [CODE_COMPRESSED_DELETE] = {EVENT_DELETE, .has_extra_header = true, .compressed = true},
};

static TableLayout *find_open_layout(const Decoder *decoder, uint64_t table_id) {
    TableLayout **layouts = decoder->layouts.items;
    for (size_t i = 0; i < decoder->open_map_count; i++)
        if (layouts[i]->id == table_id)
            return layouts[i];
    return nullptr;
}

static bool read_table_map(Decoder *decoder, Bytes body, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    TableLayout *layout = find_open_layout(decoder, cursor_read_integer(&cursor, TABLE_ID_SIZE));
    if (!layout) {
        if (decoder->open_map_count == MAX_OPEN_MAP_COUNT)
            return fail_with_code(error, ERROR_POSITION_LOST,
                                  "the binary log contains a statement on more than %d tables",
                                  MAX_OPEN_MAP_COUNT);
        if (decoder->open_map_count == decoder->layouts.count)
            vector_append(&decoder->layouts, g_new0(TableLayout, 1));
        layout = decoder->layouts.items[decoder->open_map_count++];
    }
    return layout_parse(layout, body, error);
}

static bool read_rows(Decoder *decoder, RowsFormat format, Bytes body, Event *event, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    uint64_t table_id = cursor_read_integer(&cursor, TABLE_ID_SIZE);
    uint64_t flags = cursor_read_integer(&cursor, 2);
    if (format.has_extra_header)
        cursor_read_bytes(&cursor,
                          cursor_read_integer(&cursor, 2) - 2); /* the size includes its own two bytes */
    if (cursor.overrun)
        return fail_corrupt_event(error, "row event");
    const TableLayout *layout = find_open_layout(decoder, table_id);
    if (flags & ROWS_END_STATEMENT)
        decoder->open_map_count = 0;
    /* A statement that ends with no rows pending may log an event with no columns, only to set
     * ROWS_END_STATEMENT. */
    if (!layout) {
        if (table_id >= PLACEHOLDER_TABLE_ID && !cursor_read_packed_integer(&cursor) && !cursor.overrun)
            return true;
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "binlog row event for table id %" PRIu64 " has no table map", table_id);
    }
    rows_open(&decoder->rows, format, layout, cursor.remaining);
    *event = (Event){.kind = format.kind, .table = &layout->map, .rows = &decoder->rows};
    return true;
}

static bool read_query(Decoder *decoder, const RawEvent *raw, Event *event, GError **error) {
    Cursor cursor = cursor_from_bytes(raw->body);
    cursor_read_bytes(&cursor, 8); /* thread id and execution time */
    uint64_t database_size = cursor_read_integer(&cursor, 1);
    cursor_read_bytes(&cursor, 2);                               /* error number */
    cursor_read_bytes(&cursor, cursor_read_integer(&cursor, 2)); /* session settings */
    Bytes database = cursor_read_bytes(&cursor, database_size);
    bool compressed = raw->code == CODE_COMPRESSED_QUERY;
    buffer_reset(&decoder->statement, MIB);
    if (cursor_read_integer(&cursor, 1) != '\0' || cursor.overrun ||
        (compressed && !inflate_append(&decoder->statement, cursor.remaining)))
        return fail_corrupt_event(error, "statement");
    *event =
        statement_classify(compressed ? buffer_get_bytes(&decoder->statement) : cursor.remaining, database);
    return true;
}

static bool is_mariadb_xa_start(Bytes gtid_body) {
    Cursor cursor = cursor_from_bytes(gtid_body);
    cursor_read_bytes(&cursor, 12); /* sequence number and domain */
    return cursor_read_integer(&cursor, 1) & GTID_PREPARED_XA;
}

/* MySQL also ends a one-phase commit with this event, which is then an ordinary commit. */
static bool read_xa_prepare(Decoder *decoder, Bytes body, Event *event, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    bool is_one_phase = cursor_read_integer(&cursor, 1);
    uint64_t format_id = cursor_read_integer(&cursor, 4);
    uint64_t global_id_size = cursor_read_integer(&cursor, 4);
    uint64_t branch_size = cursor_read_integer(&cursor, 4);
    Bytes global_id = cursor_read_bytes(&cursor, global_id_size);
    Bytes branch = cursor_read_bytes(&cursor, branch_size);
    if (cursor.overrun)
        return fail_corrupt_event(error, "XA prepare event");
    decoder->open_map_count = 0;
    decoder->xid.size = 0;
    xa_append_xid(&decoder->xid, global_id, branch, format_id);
    if (!is_one_phase)
        *event = (Event){.kind = EVENT_XA_PREPARE, .xid = buffer_get_bytes(&decoder->xid)};
    return true;
}

static bool set_untraced_event(Event *event, const char *description) {
    *event = (Event){.kind = EVENT_UNTRACED, .description = description};
    return true;
}

bool decoder_read(Decoder *decoder, const RawEvent *raw, Event *event, GError **error) {
    *event = (Event){.kind = EVENT_NO_CHANGE};
    if (rows_formats[raw->code].kind != EVENT_NO_CHANGE)
        return read_rows(decoder, rows_formats[raw->code], raw->body, event, error);
    switch (raw->code) {
    case CODE_TABLE_MAP:
        return read_table_map(decoder, raw->body, error);
    case CODE_QUERY:
    case CODE_COMPRESSED_QUERY:
        return read_query(decoder, raw, event, error);
    case CODE_GTID:
    case CODE_ANONYMOUS_GTID:
    case CODE_TAGGED_GTID:
    case CODE_MARIADB_GTID:
        event->kind = EVENT_TRANSACTION;
        event->starts_xa = raw->code == CODE_MARIADB_GTID && is_mariadb_xa_start(raw->body);
        decoder->open_map_count = 0;
        return true;
    case CODE_XA_PREPARE:
        return read_xa_prepare(decoder, raw->body, event, error);
    case CODE_XID:
    case CODE_PREVIOUS_GTIDS:
    case CODE_GTID_LIST:
        decoder->open_map_count = 0;
        return true;
    case CODE_EXECUTE_LOAD:
        return set_untraced_event(event, "a LOAD DATA logged as a statement");
    case CODE_INCIDENT:
        return set_untraced_event(event, "an incident: the server could not log some changes");
    case CODE_STOP:
    case CODE_INTVAR:
    case CODE_RAND:
    case CODE_USER_VAR:
    case CODE_BEGIN_LOAD:
    case CODE_APPEND_BLOCK:
    case CODE_DELETE_FILE:
    case CODE_IGNORABLE:
    case CODE_ROWS_QUERY:
    case CODE_TRANSACTION_CONTEXT:
    case CODE_VIEW_CHANGE:
    case CODE_ANNOTATE_ROWS:
    case CODE_CHECKPOINT:
        return true;
    default:
        return raw->flags & HEADER_IGNORABLE || set_untraced_event(event, "an event of an unknown type");
    }
}

void decoder_clear(Decoder *decoder) {
    for (size_t i = 0; i < decoder->layouts.count; i++)
        layout_free(decoder->layouts.items[i]);
    vector_clear(&decoder->layouts);
    rows_clear(&decoder->rows);
    buffer_clear(&decoder->statement);
    buffer_clear(&decoder->xid);
}
