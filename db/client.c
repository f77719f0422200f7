#include "db/client.h"

#include <errmsg.h>
#include <fcntl.h>
#include <mysqld_error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "db/result.h"

constexpr unsigned MAX_CONNECT_TIMEOUT_SECONDS = 10;
constexpr int MYSQL_CLIENT_TIMED_OUT = 4031;

/* Versions are major * 100 + minor. */
constexpr unsigned MIN_MARIADB_VERSION = 1006;
constexpr unsigned MIN_MYSQL_VERSION = 800;
/* MariaDB added transaction_isolation, and deprecated tx_isolation, during the 11.1 series. */
constexpr unsigned MARIADB_TRANSACTION_ISOLATION_VERSION = 1102;

/* Overrides every server default that could alter, truncate or abort a result set. */
#define COMMON_SESSION_SQL                                                                                   \
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, completion_type = 0, "          \
    "sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0, "                   \
    "group_concat_max_len = 1073741824, max_sort_length = 16384, net_write_timeout = 600, wait_timeout = "   \
    "2147483, "
#define MARIADB_SESSION_SQL                                                                                  \
    COMMON_SESSION_SQL                                                                                       \
    "max_statement_time = 0, in_predicate_conversion_threshold = 0, "                                        \
    "sort_buffer_size = GREATEST(@@sort_buffer_size, 4194304), idle_readonly_transaction_timeout = 0, "      \
    "idle_transaction_timeout = 0, query_cache_type = 0"
/* MySQL allocates its sort buffer as needed, and fails to sort a row that is larger. */
#define MYSQL_SESSION_SQL                                                                                    \
    COMMON_SESSION_SQL "max_execution_time = 0, "                                                            \
                       "range_optimizer_max_mem_size = 0, information_schema_stats_expiry = 0, "             \
                       "sort_buffer_size = 268435456"

static ErrorCode classify_error(unsigned error_number) {
    switch (error_number) {
    case ER_CON_COUNT_ERROR:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_USER_LIMIT_REACHED:
    case ER_SERVER_SHUTDOWN:
    case ER_CONNECTION_KILLED:
    case ER_QUERY_INTERRUPTED:
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_NET_READ_ERROR:
    case ER_NET_READ_INTERRUPTED:
    case ER_NET_ERROR_ON_WRITE:
    case ER_NET_WRITE_INTERRUPTED:
    case ER_FILSORT_ABORT:
    case MYSQL_CLIENT_TIMED_OUT:
        return ERROR_UNAVAILABLE;
    case ER_ACCESS_DENIED_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
        return ERROR_DENIED;
    case ER_TABLE_DEF_CHANGED:
    case ER_NO_SUCH_TABLE:
    case ER_BAD_FIELD_ERROR:
    case ER_KEY_DOES_NOT_EXISTS:
        return ERROR_SCHEMA_CHANGED;
    default:
        return IS_MYSQL_ERROR(error_number) || IS_MARIADB_ERROR(error_number) ? ERROR_UNAVAILABLE
                                                                              : ERROR_QUERY;
    }
}

bool connection_fail_with_code(Connection *connection, unsigned error_number, const char *message,
                               GError **error) {
    statement_log_end(&connection->statement_log, error_number);
    ErrorCode code = classify_error(error_number);
    bool is_session_intact = error_number == ER_QUERY_INTERRUPTED || error_number == ER_LOCK_WAIT_TIMEOUT ||
                             error_number == ER_FILSORT_ABORT;
    connection->is_broken |= code == ERROR_UNAVAILABLE && !is_session_intact;
    if (connection->is_broken) /* so that the server releases the session's locks immediately */
        shutdown(connection->socket, SHUT_RDWR);
    if (!cancel_check(connection->cancel, error))
        return false;
    if (connection->yield_reason)
        return fail_with_code(error, ERROR_UNAVAILABLE, "%s", connection->yield_reason);
    return fail_with_code(error, code, "%s (error %u)", message, error_number);
}

bool connection_fail(Connection *connection, GError **error) {
    return connection_fail_with_code(connection, mysql_errno(connection->handle),
                                     mysql_error(connection->handle), error);
}

static TlsMode resolve_tls_mode(const SourceConfig *source) {
    /* Without tls_ca the client library would not check the chain either. */
    if (source->tls == TLS_VERIFY_CA && !source->tls_ca)
        return TLS_VERIFY;
    if (source->tls != TLS_BY_ADDRESS)
        return source->tls;
    bool is_local = !source->host || address_is_loopback(source->host);
    return is_local && !source->tls_ca && !source->tls_cert ? TLS_OFF : TLS_VERIFY;
}

/* The client library does not report which file it cannot read. `path` may be null. */
static bool check_tls_file(const char *key, const char *path, GError **error) {
    if (path && access(path, R_OK) != 0)
        return fail_with_code(error, ERROR_FAILED, "cannot read source.%s, %s: %s", key, path,
                              g_strerror(errno));
    return true;
}

static bool set_tls_options(MYSQL *handle, const SourceConfig *source, GError **error) {
    TlsMode tls = resolve_tls_mode(source);
    if (tls == TLS_OFF)
        return true;
    const char *ca_path = tls == TLS_ENCRYPT ? nullptr : source->tls_ca;
    if (!check_tls_file("tls_ca", ca_path, error) || !check_tls_file("tls_cert", source->tls_cert, error) ||
        !check_tls_file("tls_key", source->tls_key, error))
        return false;
    const my_bool enabled = 1, checks_host_name = (my_bool)(tls == TLS_VERIFY);
    mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &enabled);
    /* Despite SSL_ENFORCE, the library authenticates in plain text to a server without TLS, unless it checks
     * the host name or has a fingerprint. An empty fingerprint suffices, and is never compared. */
    mysql_optionsv(handle, MARIADB_OPT_TLS_PEER_FP, "");
    mysql_optionsv(handle, MARIADB_OPT_TLS_VERSION, "TLSv1.2,TLSv1.3");
    /* Either of the next two options enables certificate chain verification. */
    mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &checks_host_name);
    mysql_optionsv(handle, MYSQL_OPT_SSL_CA, ca_path);
    mysql_optionsv(handle, MYSQL_OPT_SSL_CERT, source->tls_cert);
    mysql_optionsv(handle, MYSQL_OPT_SSL_KEY, source->tls_key);
    /* OpenSSL would otherwise prompt on the terminal for an encrypted key. */
    mysql_optionsv(handle, MARIADB_OPT_TLS_PASSPHRASE, "");
    return true;
}

static void set_connection_options(MYSQL *handle, const SourceConfig *source) {
    const unsigned disabled = 0, tcp = MYSQL_PROTOCOL_TCP;
    const unsigned io_timeout_seconds = (unsigned)CLAMP(source->timeout / SECOND, 1, INT_MAX / 1000);
    const unsigned connect_timeout_seconds = MIN(io_timeout_seconds, MAX_CONNECT_TIMEOUT_SECONDS);
    const size_t max_packet_size = 1024 * MIB;
    mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &disabled);
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &connect_timeout_seconds);
    mysql_optionsv(handle, MYSQL_OPT_READ_TIMEOUT, &io_timeout_seconds);
    mysql_optionsv(handle, MYSQL_OPT_WRITE_TIMEOUT, &io_timeout_seconds);
    mysql_optionsv(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &max_packet_size);
    mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "rowfold");
    /* By default the client library treats `localhost` as the Unix socket, and ignores the port. */
    if (source->port && !source->socket)
        mysql_optionsv(handle, MYSQL_OPT_PROTOCOL, &tcp);
}

/* Detects an unreachable host within 30 seconds, regardless of query duration. No effect on a Unix
 * socket. */
static void enable_tcp_keepalive(int socket) {
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){10}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){5}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){4}, sizeof(int));
}

static void initialize_client_library(void) {
    mysql_library_init(0, nullptr, nullptr);
}

/* Queries the version and the session ID, because a proxy can report its own in the handshake. LIMIT
 * overrides sql_select_limit. */
static bool identify_session(Connection *connection, unsigned *version, GError **error) {
    g_autoptr(Result) result = result_query(connection, "SELECT VERSION(), CONNECTION_ID() LIMIT 1", error);
    if (!result)
        return false;
    connection->session_id = result_get_unsigned(result, 0, 1);
    const char *version_text = result_get_string(result, 0, 0) ? result_get_string(result, 0, 0) : "";
    char *major_end;
    *version = 100 * (unsigned)g_ascii_strtoull(version_text, &major_end, 10);
    if (*major_end == '.')
        *version += (unsigned)g_ascii_strtoull(major_end + 1, nullptr, 10);
    unsigned min_version = connection->is_mariadb ? MIN_MARIADB_VERSION : MIN_MYSQL_VERSION;
    if (*version < min_version)
        return fail_with_code(
            error, ERROR_FAILED, "the database server's version is %s; upgrade it to %s %u.%u or later",
            version_text, connection->is_mariadb ? "MariaDB" : "MySQL", min_version / 100, min_version % 100);
    return true;
}

static bool configure_session(Connection *connection, GError **error) {
    unsigned version;
    if (!identify_session(connection, &version, error))
        return false;
    bool is_mariadb = connection->is_mariadb;
    /* Lets a join from utf8mb4 use a utf8mb3 index. The error from older servers is ignored: they are only
     * slower. */
    if (is_mariadb)
        (void)connection_execute(connection, "SET optimizer_switch = 'cset_narrowing=on'", nullptr);
    g_autofree char *sql = g_strdup_printf(
        "%s, %s = 'REPEATABLE-READ'", is_mariadb ? MARIADB_SESSION_SQL : MYSQL_SESSION_SQL,
        is_mariadb && version < MARIADB_TRANSACTION_ISOLATION_VERSION ? "tx_isolation"
                                                                      : "transaction_isolation");
    return connection_execute(connection, sql, error);
}

static _Atomic int64_t last_refusal_time;

int64_t connection_get_last_refusal_time() {
    return last_refusal_time;
}

static bool is_connection_limit(unsigned error_number) {
    return error_number == ER_CON_COUNT_ERROR || error_number == ER_TOO_MANY_USER_CONNECTIONS ||
           error_number == ER_USER_LIMIT_REACHED;
}

static bool open_session(Connection *connection, const SourceConfig *source, GError **error) {
    MYSQL *handle = connection->handle = mysql_init(nullptr);
    set_connection_options(handle, source);
    if (!set_tls_options(handle, source, error))
        return false;
    if (!mysql_real_connect(handle, source->host, source->user, source->password, source->database,
                            (unsigned)source->port, source->socket, 0)) {
        (void)connection_fail(connection, error); /* always false */
        if (is_connection_limit(mysql_errno(handle)))
            last_refusal_time = clock_get_monotonic();
        const char *address = source->socket ? source->socket : source->host;
        return fail_with_prefix(
            error, "cannot connect to the database at %s%s: ", address ? address : "the default socket",
            mysql_errno(handle) == CR_SSL_CONNECTION_ERROR ? " (see source.tls and source.tls_*)" : "");
    }
    if (resolve_tls_mode(source) != TLS_OFF && !mysql_get_ssl_cipher(handle))
        return fail_with_code(error, ERROR_FAILED,
                              "the database offers no TLS; turn it on there, or set source.tls to off");
    /* The client library closes its descriptor when the connection breaks. Cancellation needs a duplicate,
     * or it could shut down an unrelated socket that reuses the descriptor. */
    connection->socket = fcntl((int)mysql_get_socket(handle), F_DUPFD_CLOEXEC, 0);
    if (connection->socket < 0)
        return fail_errno(error, "cannot connect to the database: cannot duplicate the socket descriptor");
    connection->is_mariadb = mariadb_connection(handle);
    enable_tcp_keepalive(connection->socket);
    cancel_watch_socket(connection->cancel, connection->socket);
    return configure_session(connection, error);
}

Connection *connection_open_session(const SourceConfig *source, CancelToken *cancel, GError **error) {
    static pthread_once_t library_once = PTHREAD_ONCE_INIT;
    pthread_once(&library_once, initialize_client_library);
    g_autoptr(Connection) connection = g_new(Connection, 1);
    *connection = (Connection){.cancel = cancel, .socket = -1, .round_trip_time = INT64_MAX};
    if (!cancel_check(cancel, error) || !open_session(connection, source, error))
        return nullptr;
    return g_steal_pointer(&connection);
}

void connection_close(Connection *connection) {
    statement_log_end(&connection->statement_log, 0);
    cancel_unwatch_socket(connection->cancel, connection->socket);
    mysql_free_result(connection->result);
    mysql_close(connection->handle);
    binary_rows_clear(&connection->binary);
    if (connection->socket >= 0)
        close(connection->socket);
    g_free(connection);
}

const Server *connection_get_server(const Connection *connection) {
    return &connection->server;
}

bool connection_is_mariadb(const Connection *connection) {
    return connection->is_mariadb;
}

bool connection_is_usable(const Connection *connection) {
    return !connection->is_broken && !connection->yield_reason;
}

int64_t connection_get_round_trip_time(const Connection *connection) {
    return connection->round_trip_time;
}
