/* The binlog capture's access to the server, which all datasets share. */
#pragma once

#include "db/binlog/lookahead.h"

typedef struct {
    Connection *connection;
    BinlogStream *stream; /* null until the datasets have started */
    DdlLookahead lookahead;
    CancelToken *cancel;
} LogReader;

/* Updates `lookahead` from the event after the current one. */
[[nodiscard]] static inline bool log_reader_look_ahead(LogReader *reader, GError **error) {
    return lookahead_update(&reader->lookahead, reader->connection, binlog_get_resume_point(reader->stream),
                            reader->cancel, error);
}
