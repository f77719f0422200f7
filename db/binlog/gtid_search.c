/* Requests a dump by GTID, so that the server skips the transactions in the set, and reads up to the first
 * transaction that the server sends. */
#include "db/binlog/gtid_search.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#include "db/binlog/dump.h"
#include "db/binlog/format.h"
#include "db/client.h"
#include "db/gtid_set.h"
#include "db/sql.h"

constexpr int COMMAND_BINLOG_DUMP_GTID = 30;
constexpr uint64_t DUMP_NON_BLOCKING = 1;

static void append_integer(Buffer *request, uint64_t number, size_t size) {
    uint64_t little_endian = GUINT64_TO_LE(number);
    buffer_append(request, (Bytes){(const char *)&little_endian, size});
}

static bool send_command(Connection *connection, int command, Bytes request, GError **error) {
    MYSQL *handle = connection->handle;
    if (handle->methods->db_command(handle, (enum enum_server_command)command, request.data, request.size,
                                    true, nullptr) != 0)
        return connection_fail(connection, error);
    return true;
}

/* Strict mode rejects a GTID that is missing from the log, instead of starting at the next one. */
static bool request_mariadb_dump(Connection *connection, const char *gtid_set, GError **error) {
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SET @slave_gtid_strict_mode = 1, @slave_connect_state = ");
    sql_append_string(&sql, bytes_from_string(gtid_set));
    if (!connection_execute(connection, buffer_get_string(&sql), error))
        return false;
    g_auto(Buffer) request = {};
    append_integer(&request, FIRST_EVENT_OFFSET, 4);
    append_integer(&request, DUMP_NON_BLOCKING, 2);
    append_integer(&request, 0, 4); /* server id */
    return send_command(connection, COM_BINLOG_DUMP, buffer_get_bytes(&request), error);
}

static bool request_mysql_dump(Connection *connection, const char *gtid_set, GError **error) {
    g_auto(Buffer) encoded_set = {};
    if (!gtid_set_encode(gtid_set, &encoded_set))
        return fail_with_code(error, ERROR_POSITION_LOST, "`%.200s` is not a MySQL GTID set", gtid_set);
    g_auto(Buffer) request = {};
    append_integer(&request, DUMP_NON_BLOCKING, 2);
    append_integer(&request, 0, 4); /* server id */
    append_integer(&request, 0, 4); /* length of the file name */
    append_integer(&request, FIRST_EVENT_OFFSET, 8);
    append_integer(&request, encoded_set.size, 4);
    buffer_append(&request, buffer_get_bytes(&encoded_set));
    return send_command(connection, COMMAND_BINLOG_DUMP_GTID, buffer_get_bytes(&request), error);
}

/* Each file has its own checksum setting, so the last CHECKSUM_SIZE bytes are treated as a checksum if they
 * match. */
static bool read_rotate_event(Bytes event, LogPosition *position, GError **error) {
    constexpr size_t NAME_OFFSET = HEADER_SIZE + 8;
    size_t content_size = event.size - CHECKSUM_SIZE;
    if (crc32_gzip_refl(0, (const unsigned char *)event.data, content_size) ==
        decode_little_endian(bytes_skip(event, content_size)))
        event.size = content_size;
    if (event.size <= NAME_OFFSET || event.size - NAME_OFFSET >= sizeof position->file)
        return fail_with_code(error, ERROR_POSITION_LOST, "a binlog rotate event has the invalid size %zu",
                              event.size);
    *position = (LogPosition){};
    memcpy(position->file, event.data + NAME_OFFSET, event.size - NAME_OFFSET);
    return true;
}

/* MariaDB lists the last GTID of each domain and server at the start of a file, and after skipped events. */
static bool add_gtid_list(Bytes body, Buffer *gtid_set, GError **error) {
    constexpr uint64_t COUNT_MASK = 0x0FFFFFFF;
    Cursor cursor = cursor_from_bytes(body);
    for (uint64_t gtid_count = cursor_read_integer(&cursor, 4) & COUNT_MASK; gtid_count && !cursor.overrun;
         gtid_count--) {
        uint64_t domain = cursor_read_integer(&cursor, 4), server_id = cursor_read_integer(&cursor, 4);
        buffer_printf(gtid_set, "%" PRIu64 "-%" PRIu64 "-%" PRIu64 ",", domain, server_id,
                      cursor_read_integer(&cursor, 8));
    }
    return cursor.overrun ? fail_corrupt_event(error, "GTID list") : true;
}

static bool is_transaction_start(uint8_t code) {
    return code == CODE_GTID || code == CODE_TAGGED_GTID || code == CODE_ANONYMOUS_GTID ||
           code == CODE_MARIADB_GTID;
}

/* Leaves `position` unchanged if the dump ends with no transaction. */
static bool find_first_transaction(Connection *connection, LogPosition *position, Buffer *skipped_gtid_set,
                                   GError **error) {
    for (LogPosition current_position = {};;) {
        Bytes event;
        if (!dump_read_event(connection, &event, error))
            return false;
        if (!event.data)
            return true;
        if (event.size < HEADER_SIZE)
            return fail_with_code(error, ERROR_POSITION_LOST, "a binlog event has the invalid size %zu",
                                  event.size);
        RawEvent raw = raw_event_parse(event);
        if (raw.code == CODE_ROTATE && !read_rotate_event(event, &current_position, error))
            return false;
        if (raw.code == CODE_GTID_LIST && !add_gtid_list(raw.body, skipped_gtid_set, error))
            return false;
        if (!is_transaction_start(raw.code))
            continue;
        if (!current_position.file[0] || raw.end <= raw.size)
            return fail_with_code(error, ERROR_POSITION_LOST,
                                  "a GTID event of %u bytes has the end offset %u", raw.size, raw.end);
        *position = current_position;
        position->offset = raw.end - raw.size;
        return true;
    }
}

bool binlog_find_gtid_position(Connection *connection, const char *gtid_set, CancelToken *cancel,
                               LogPosition *position, Buffer *skipped_gtid_set, GError **error) {
    /* Read before the dump: if the dump is empty, no transaction outside `gtid_set` precedes `position`. */
    if (!position_get_log_end(connection, position, error))
        return false;
    if (!position->file[0])
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "the binary log is off, or the account may not query it");
    g_autoptr(Connection) dump = dump_connect(&connection_get_server(connection)->source, 0, cancel, error);
    if (!dump)
        return false;
    if (!(connection_is_mariadb(dump) ? request_mariadb_dump : request_mysql_dump)(dump, gtid_set, error))
        return false;
    return find_first_transaction(dump, position, skipped_gtid_set, error);
}
