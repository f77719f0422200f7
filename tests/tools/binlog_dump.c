/* Prints the events that db/binlog decodes from a server, one JSON object per line, with values in hex.
 *
 *     binlog_dump SOCKET USER PASSWORD check
 *     binlog_dump SOCKET USER PASSWORD select DATABASE TABLE
 *     binlog_dump SOCKET USER PASSWORD read|follow|count FILE OFFSET [ANCHOR_OFFSET ANCHOR_HASH]
 *
 * `read` stops at the initial end of the log, `follow` continues, and `row_count` prints only the row count.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/jansson_util.h"
#include "db/binlog/stream.h"
#include "db/result.h"
#include "export/document/value/value.h"

typedef struct {
    SourceConfig source;
    Connection *connection;
    Arena *arena;
    GHashTable *tables;
    Buffer text;
} DumpContext;

static void print_json_line(json_t *line) {
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(line);
}

static json_t *encode_hex(Bytes bytes) {
    g_auto(Buffer) hex = {};
    buffer_append_hex(&hex, bytes);
    return bytes.data ? json_string(buffer_get_string(&hex)) : json_null();
}

static bool select_rows(DumpContext *dump, const char *database, const char *name, GError **error) {
    const Table *table = schema_load_table_in_database(dump->arena, dump->connection, database, name, error);
    if (!table)
        return false;
    g_auto(Buffer) sql = {};
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = columns_get(table->columns, i);
        buffer_printf(&sql, "%s %s", i ? "," : "SELECT",
                      value_get_select_expression(dump->arena, column->quoted_name, column->format));
    }
    buffer_printf(&sql, " FROM %s ORDER BY 1", table->quoted_name);
    g_autoptr(Result) rows = result_query(dump->connection, buffer_get_string(&sql), error);
    for (size_t row_index = 0; rows && row_index < rows->row_count; row_index++) {
        json_t *values = json_array();
        for (size_t i = 0; i < rows->column_count; i++)
            json_array_append_new(values, encode_hex(result_get_bytes(rows, row_index, i)));
        print_json_line(json_pack("{so}", "row", values));
    }
    return rows != nullptr;
}

/* The table's current schema, or null if it was dropped or does not match `map`. */
static const Table *find_matching_table(DumpContext *dump, const TableMap *map) {
    char *name = g_strconcat(map->database, ".", map->name, nullptr);
    const Table *table = g_hash_table_lookup(dump->tables, name);
    if (!table)
        table =
            schema_load_table_in_database(dump->arena, dump->connection, map->database, map->name, nullptr);
    g_hash_table_insert(dump->tables, name, (void *)table);
    return table && table_map_matches(map, table) ? table : nullptr;
}

static bool format_cell(DumpContext *dump, const TableMap *map, const Column *column, const Cell *cells) {
    dump->text.size = 0;
    return cell_append_text(map, column, cells[column->position], dump->connection, &dump->text, nullptr);
}

static json_t *encode_row_image(DumpContext *dump, const TableMap *map, const Table *table,
                                const Cell *cells) {
    json_t *values = cells ? json_array() : json_null();
    for (guint i = 0; cells && i < table->columns->len; i++)
        json_array_append_new(values, cells[i].state == CELL_ABSENT ? json_string("absent")
                                      : cells[i].state == CELL_NULL ? json_null()
                                      : format_cell(dump, map, columns_get(table->columns, i), cells)
                                          ? encode_hex(buffer_get_bytes(&dump->text))
                                          : json_string("unreadable"));
    return values;
}

static void print_event(DumpContext *dump, const BinlogStream *stream, const Event *event, GError **error) {
    static const char *const kind_names[] = {"no_change",  "transaction", "insert",     "update",
                                             "delete",     "ddl",         "untraced",   "statement",
                                             "xa_prepare", "xa_commit",   "xa_rollback"};
    const LogPosition *position = binlog_get_position(stream);
    const ResumePoint *resume_point = binlog_get_resume_point(stream);
    g_autofree char *anchor_hash = g_strdup_printf("%" PRIu64, resume_point->anchor_hash);
    const Table *table = event->table ? find_matching_table(dump, event->table) : nullptr;
    json_t *rows = table ? json_array() : json_null();
    for (RowChange change; table && event_next_row(event, &change, error);)
        json_array_append_new(rows,
                              json_pack("[oo]", encode_row_image(dump, event->table, table, change.before),
                                        encode_row_image(dump, event->table, table, change.after)));
    print_json_line(json_pack("{ss s[sI] s[sIIs] ss? ss? so so}", "kind", kind_names[event->kind], "position",
                              position->file, (json_int_t)position->offset, "resume_point",
                              resume_point->position.file, (json_int_t)resume_point->position.offset,
                              (json_int_t)resume_point->anchor_offset, anchor_hash, "description",
                              event->description, "table", event->table ? event->table->name : nullptr,
                              "statement", encode_hex(event->statement), "rows", rows));
}

static json_int_t count_rows(DumpContext *dump, const Event *event, GError **error) {
    const Table *table = event->table ? find_matching_table(dump, event->table) : nullptr;
    json_int_t row_count = 0;
    for (RowChange change; table && event_next_row(event, &change, error); row_count++)
        for (guint i = 0; i < table->columns->len; i++)
            format_cell(dump, event->table, columns_get(table->columns, i),
                        change.after ? change.after : change.before);
    return row_count;
}

static bool read_log(DumpContext *dump, const char *mode, char **arguments, GError **error) {
    ResumePoint resume_point = {.position.offset = g_ascii_strtoull(arguments[1], nullptr, 10)};
    g_strlcpy(resume_point.position.file, arguments[0], sizeof resume_point.position.file);
    if (arguments[2] && arguments[3]) {
        resume_point.anchor_offset = g_ascii_strtoull(arguments[2], nullptr, 10);
        resume_point.anchor_hash = g_ascii_strtoull(arguments[3], nullptr, 10);
    }
    LogPosition log_end;
    if (!position_get_log_end(dump->connection, &log_end, error))
        return false;
    g_autoptr(BinlogStream) stream =
        binlog_open(&dump->source, &resume_point, 50 * MILLISECOND, nullptr, error);
    bool is_follow_mode = g_str_equal(mode, "follow"), is_count_mode = g_str_equal(mode, "count");
    json_int_t row_count = 0;
    for (Event event; !*error && binlog_next_event(stream, &event, error);) {
        if (is_count_mode)
            row_count += count_rows(dump, &event, error);
        else
            print_event(dump, stream, &event, error);
        /* Inside a compressed transaction the position is ahead of the resume point. */
        if (!is_follow_mode && position_compare(&binlog_get_resume_point(stream)->position, &log_end) >= 0)
            break;
    }
    if (is_count_mode)
        print_json_line(json_pack("{sI}", "row_count", row_count));
    return !*error;
}

static bool run_command(DumpContext *dump, char **arguments, GError **error) {
    dump->connection = connection_open(&dump->source, nullptr, error);
    if (!dump->connection)
        return false;
    if (g_str_equal(arguments[0], "check"))
        return binlog_check(dump->connection, nullptr, error);
    if (g_strv_length(arguments) < 3)
        return fail_with_code(error, ERROR_USAGE, "`%s` requires at least 2 arguments, got %u", arguments[0],
                              g_strv_length(arguments) - 1);
    return g_str_equal(arguments[0], "select") ? select_rows(dump, arguments[1], arguments[2], error)
                                               : read_log(dump, arguments[0], arguments + 1, error);
}

static const char *get_error_name(const GError *error) {
    if (error_has_code(error, ERROR_POSITION_LOST))
        return "position_lost";
    if (error_has_code(error, ERROR_UNSUPPORTED))
        return "unsupported";
    return error_has_code(error, ERROR_UNAVAILABLE) ? "unavailable" : "other";
}

int main(int argument_count, char **arguments) {
    if (argument_count < 5) {
        fputs("usage: binlog_dump SOCKET USER PASSWORD check|select|read|follow|count ...\n", stderr);
        return 2;
    }
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    DumpContext dump = {
        .source = {.socket = arguments[1], .user = arguments[2], .password = arguments[3], .timeout = MINUTE},
        .arena = arena,
        .tables = tables};
    g_autoptr(GError) error = nullptr;
    if (!run_command(&dump, arguments + 4, &error))
        print_json_line(json_pack("{ss ss}", "error", get_error_name(error), "message", error->message));
    g_clear_pointer(&dump.connection, connection_close);
    buffer_clear(&dump.text);
    return 0;
}
