/* Parses a binlog dump: verifies checksums and the anchor, and tracks positions and resume points. Does no
 * I/O. */
#pragma once

#include "db/binlog/event.h"
#include "db/binlog/resume_point.h"

typedef struct BinlogParser BinlogParser;

/* Assumes that events have checksums until a format description is read. */
BinlogParser *parser_new(const ResumePoint *resume_point);
void parser_free(BinlogParser *parser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BinlogParser, parser_free)

/* The file offset to request in order to continue from `resume_point`. */
uint32_t parser_get_dump_offset(const ResumePoint *resume_point);

/* Whether the dump has reached the initial resume point and matched its anchor. Until then, every event is
 * EVENT_NO_CHANGE. */
bool parser_has_resumed(const BinlogParser *parser);

/* Parses one event as sent by the server. `bytes` must remain valid until the next call. After a failure
 * (ERROR_POSITION_LOST) the parser can only be freed. */
[[nodiscard]] bool parser_read(BinlogParser *parser, Bytes bytes, Event *event, GError **error);

/* While a compressed transaction has unread events, call parser_read_inner_event instead of
 * parser_read. */
bool parser_has_inner_event(const BinlogParser *parser);
[[nodiscard]] bool parser_read_inner_event(BinlogParser *parser, Event *event, GError **error);

const LogPosition *parser_get_position(const BinlogParser *parser);
const ResumePoint *parser_get_resume_point(const BinlogParser *parser);
