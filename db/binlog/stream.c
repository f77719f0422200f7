#include "db/binlog/stream.h"

#include <inttypes.h>

#include "base/clock.h"
#include "db/binlog/dump.h"
#include "db/binlog/parser.h"
#include "db/client.h"

/* Must be included after mysql.h. */
#include <mariadb_rpl.h>

/* On MariaDB this flag requests every event, which offset tracking requires. On MySQL it requests heartbeats
 * that support offsets above 4 GiB. */
constexpr int DUMP_FLAGS = 2;

struct BinlogStream {
    Connection *connection;
    BinlogParser *parser;
};

static bool request_dump(Connection *connection, const ResumePoint *resume_point, GError **error) {
    MARIADB_RPL *request = mariadb_rpl_init(connection->handle);
    if (!request)
        return connection_fail(connection, error);
    /* The server disconnects the older of two replicas with the same id. Configured ids are usually
     * small. */
    unsigned server_id = g_random_int() | 1U << 31;
    mariadb_rpl_optionsv(request, MARIADB_RPL_FILENAME, resume_point->position.file,
                         strlen(resume_point->position.file));
    mariadb_rpl_optionsv(request, MARIADB_RPL_START, (unsigned long)parser_get_dump_offset(resume_point));
    mariadb_rpl_optionsv(request, MARIADB_RPL_SERVER_ID, server_id);
    mariadb_rpl_optionsv(request, MARIADB_RPL_FLAGS, (unsigned)DUMP_FLAGS);
    bool sent = mariadb_rpl_open(request) == 0 || connection_fail(connection, error);
    mariadb_rpl_close(request);
    return sent;
}

BinlogStream *binlog_open(const SourceConfig *source, const ResumePoint *resume_point,
                          int64_t heartbeat_interval, CancelToken *cancel, GError **error) {
    g_autoptr(BinlogStream) stream = g_new(BinlogStream, 1);
    *stream = (BinlogStream){.connection =
                                 dump_connect(source, MAX(heartbeat_interval, MILLISECOND), cancel, error),
                             .parser = parser_new(resume_point)};
    if (!stream->connection || !request_dump(stream->connection, resume_point, error))
        return nullptr;
    for (Event event; !parser_has_resumed(stream->parser);)
        if (!binlog_next_event(stream, &event, error))
            return nullptr;
    return g_steal_pointer(&stream);
}

void binlog_close(BinlogStream *stream) {
    g_clear_pointer(&stream->connection, connection_close);
    parser_free(stream->parser);
    g_free(stream);
}

bool binlog_next_event(BinlogStream *stream, Event *event, GError **error) {
    if (parser_has_inner_event(stream->parser))
        return parser_read_inner_event(stream->parser, event, error);
    Bytes bytes;
    g_autoptr(GError) read_error = nullptr;
    if (!dump_read_event(stream->connection, &bytes, &read_error)) {
        const LogPosition *position = binlog_get_position(stream);
        if (error_has_code(read_error, ERROR_POSITION_LOST))
            g_prefix_error(&read_error, "the server cannot send its binary log from %s:%" PRIu64 ": ",
                           position->file, position->offset);
        return fail_with_cause(error, &read_error);
    }
    if (!bytes.data)
        return fail_with_code(error, ERROR_UNAVAILABLE, "the server stopped sending its binary log");
    return parser_read(stream->parser, bytes, event, error);
}

const LogPosition *binlog_get_position(const BinlogStream *stream) {
    return parser_get_position(stream->parser);
}

const ResumePoint *binlog_get_resume_point(const BinlogStream *stream) {
    return parser_get_resume_point(stream->parser);
}
