#include "db/binlog/lookahead.h"

constexpr size_t MAX_LOOKAHEAD_SIZE = 16 * MIB;

static size_t get_memory_size(const Event *event) {
    return sizeof(UpcomingDdl) + event->statement.size + event->default_database.size;
}

static void append_statement(DdlLookahead *lookahead, const Event *event, const LogPosition *position) {
    UpcomingDdl *ddl = g_malloc(get_memory_size(event));
    char *statement = (char *)(ddl + 1);
    char *database = mempcpy(statement, event->statement.data, event->statement.size);
    memcpy(database, event->default_database.data, event->default_database.size);
    *ddl = (UpcomingDdl){*position,
                         {.kind = EVENT_DDL,
                          .statement = {statement, event->statement.size},
                          .default_database = {database, event->default_database.size}}};
    g_queue_push_tail(&lookahead->statements, ddl);
    lookahead->size += get_memory_size(event);
}

static void discard_statements_before(DdlLookahead *lookahead, const ResumePoint *start) {
    if (position_compare(&start->position, &lookahead->start.position) < 0 ||
        position_compare(&start->position, &lookahead->end.position) >= 0 || !*lookahead->end.position.file) {
        lookahead_clear(lookahead);
        lookahead->end = *start;
    }
    lookahead->start = *start;
    while (lookahead->statements.length) {
        const UpcomingDdl *ddl = g_queue_peek_head(&lookahead->statements);
        if (position_compare(&ddl->position, &start->position) > 0)
            return;
        lookahead->size -= get_memory_size(&ddl->event);
        g_free(g_queue_pop_head(&lookahead->statements));
    }
}

bool lookahead_update(DdlLookahead *lookahead, Connection *connection, const ResumePoint *start,
                      CancelToken *cancel, GError **error) {
    discard_statements_before(lookahead, start);
    LogPosition log_end;
    if (!position_get_log_end(connection, &log_end, error))
        return false;
    if (!*log_end.file)
        return fail_with_code(error, ERROR_DENIED, "the account may not query the end of the binary log");
    g_autoptr(BinlogStream) stream = nullptr;
    while (position_compare(&lookahead->end.position, &log_end) < 0) {
        if (lookahead->size > MAX_LOOKAHEAD_SIZE)
            return fail_with_code(error, ERROR_TOO_LARGE,
                                  "the unread binary log has over %zu bytes of DDL, expected at most %zu",
                                  lookahead->size, MAX_LOOKAHEAD_SIZE);
        if (!stream)
            stream = binlog_open(&connection_get_server(connection)->source, &lookahead->end,
                                 PROBE_HEARTBEAT_INTERVAL, cancel, error);
        Event event;
        if (!stream || !binlog_next_event(stream, &event, error))
            return false;
        if (event.kind == EVENT_DDL)
            append_statement(lookahead, &event, binlog_get_position(stream));
        lookahead->end = *binlog_get_resume_point(stream);
    }
    return true;
}

void lookahead_clear(DdlLookahead *lookahead) {
    g_queue_clear_full(&lookahead->statements, g_free);
    *lookahead = (DdlLookahead){};
}
