/* The client library state of a connection. Private to db/. */
#pragma once

#include <mysql.h>
#include <stdatomic.h>

#include "db/binary_rows.h"
#include "db/statement_log.h"

struct Connection {
    MYSQL *handle;
    MYSQL_RES *result; /* the open result set, in the text protocol */
    BinaryRows binary; /* the open result set, in the binary protocol */
    StatementLog statement_log;
    Server server;
    CancelToken *cancel;
    int socket;
    uint64_t session_id;                /* CONNECTION_ID(); a proxy can report another ID in the handshake */
    _Atomic(const char *) yield_reason; /* why a LockGuard has ended the session, or null */
    int64_t round_trip_time;
    unsigned warning_count; /* of the last result set */
    bool is_mariadb, is_broken, prepare_unsupported;
};

/* Connects to `source->host` or its socket, and leaves `server` unset. */
Connection *connection_open_session(const SourceConfig *source, CancelToken *cancel, GError **error);

/* The monotonic time at which a server last refused a connection of this process because of a connection
 * limit, or 0. Thread-safe. */
int64_t connection_get_last_refusal_time();

/* Sets `error` from the handle's last error, or from `error_number` and `message`. Returns false. */
[[nodiscard]] bool connection_fail(Connection *connection, GError **error);
[[nodiscard]] bool connection_fail_with_code(Connection *connection, unsigned error_number,
                                             const char *message, GError **error);
