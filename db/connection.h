/* A server session. Not thread-safe. Every session uses utf8mb4, UTC, an empty sql_mode and REPEATABLE
 * READ. Durations are in microseconds. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"
#include "config/config.h"
#include "db/value_type.h"

typedef struct Connection Connection;

/* True in SQL unless `read_only` is set. From MariaDB 12 the variable is an enumeration. */
#define SERVER_ACCEPTS_WRITES_SQL "(CAST(@@global.read_only AS CHAR) IN ('0', 'OFF'))"

/* A server as it was when a connection to it was opened. The strings are interned. */
typedef struct {
    SourceConfig source;      /* pinned: connection_open connects to this server, or fails */
    const char *log_identity; /* stored with binary log positions, to prevent their use on another server */
    const char *name;         /* the server's hostname and port, for messages */
    bool is_read_only;        /* the server's `read_only` is set */
    bool is_writable;         /* also false on a reader of shared storage */
} Server;

static inline bool server_is_same(const Server *server, const Server *other) {
    return server->source.pinned_server == other->source.pinned_server;
}

/* Connects to the pinned server, else to the only writable host of a list, else to the single address.
 * Requesting `cancel`, which may be null, shuts down the socket. */
Connection *connection_open(const SourceConfig *source, CancelToken *cancel, GError **error);
void connection_close(Connection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_close)

const Server *connection_get_server(const Connection *connection);

bool connection_is_mariadb(const Connection *connection);

/* False once a call has failed in a way that ended the session or its transaction. */
bool connection_is_usable(const Connection *connection);

/* The minimum duration of connection_execute on this connection. */
int64_t connection_get_round_trip_time(const Connection *connection);

/* Executes `sql` and discards its rows. */
[[nodiscard]] bool connection_execute(Connection *connection, const char *sql, GError **error);

/* Sends `sql` on every Connection before reading any response, to minimize the time between executions. */
[[nodiscard]] bool connection_execute_all(const GPtrArray *connections, const char *sql, GError **error);

/* connection_execute in two steps. */
[[nodiscard]] bool connection_send(Connection *connection, const char *sql, GError **error);
[[nodiscard]] bool connection_read_response(Connection *connection, GError **error);

/* After connection_send: returns whether the response arrives within `timeout`. */
bool connection_wait_for_response(Connection *connection, int64_t timeout);

/* Stops the statement that `target` is running. */
[[nodiscard]] bool connection_kill_query(Connection *connection, const Connection *target, GError **error);

/* A row as text, valid until the next row. From connection_query, each value is NUL-terminated. */
typedef struct {
    char **values;
    unsigned long *sizes;
} Row;

static inline Bytes row_get_value(const Row *row, size_t column_index) {
    return (Bytes){row->values[column_index], row->sizes[column_index]};
}

/* Streams a result set: call connection_query, connection_next_row until it returns false, then
 * connection_finish_query, which discards unread rows and is the only call that reports an incomplete result
 * set. */
[[nodiscard]] bool connection_query(Connection *connection, Bytes sql, GError **error);
bool connection_next_row(Connection *connection, Row *row);
[[nodiscard]] bool connection_finish_query(Connection *connection, GError **error);

/* Like connection_query, but uses the binary protocol, which costs the server less for many rows of plain
 * columns. A column whose entry in `raw_float_flags` is true contains a FLOAT value, and may be returned in
 * the encoding of db/raw_float.h. */
[[nodiscard]] bool connection_query_columns(Connection *connection, Bytes sql, const bool *raw_float_flags,
                                            size_t flag_count, GError **error);

/* After connection_finish_query: fails with ERROR_QUERY if the server truncated an oversized value or
 * replaced it with NULL, which it reports only as a warning. */
[[nodiscard]] bool connection_check_truncation(Connection *connection, GError **error);

/* After connection_finish_query: fails with ERROR_UNAVAILABLE if MariaDB omitted a locked table from an
 * information_schema result, which it reports only as a warning. */
[[nodiscard]] bool connection_check_omitted_tables(Connection *connection, GError **error);

/* Metadata of the open result set. */
size_t connection_get_column_count(const Connection *connection);
const char *connection_get_column_name(const Connection *connection, size_t column_index);
ValueFormat connection_get_column_format(const Connection *connection, size_t column_index);
