#include "db/binlog/dump.h"

#include <inttypes.h>

#include "base/clock.h"
#include "db/client.h"

/* Must be included after mysql.h. */
#include <mysqld_error.h>

constexpr int MAX_MISSED_HEARTBEATS = 5;
constexpr int64_t MIN_READ_TIMEOUT = 30 * SECOND;
constexpr int PACKET_EVENT = 0;

Connection *dump_connect(const SourceConfig *source, int64_t heartbeat_interval, CancelToken *cancel,
                         GError **error) {
    SourceConfig dump_source = *source;
    if (heartbeat_interval)
        dump_source.timeout = MAX(MIN_READ_TIMEOUT, MAX_MISSED_HEARTBEATS * heartbeat_interval);
    g_autoptr(Connection) connection = connection_open(&dump_source, cancel, error);
    /* Setting the checksum variables declares checksum support, and adds a checksum to the initial rotate
     * event. */
    g_autofree char *sql =
        g_strdup_printf("SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "
                        "@mariadb_slave_capability = 4, @master_heartbeat_period = %" PRId64
                        ", @source_heartbeat_period = %" PRId64,
                        heartbeat_interval * 1000, heartbeat_interval * 1000);
    return connection && connection_execute(connection, sql, error) ? g_steal_pointer(&connection) : nullptr;
}

bool dump_read_event(Connection *connection, Bytes *event, GError **error) {
    MYSQL *handle = connection->handle;
    *event = (Bytes){};
    unsigned long size = mysql_net_read_packet(handle);
    if (size == packet_error && mysql_errno(handle) == ER_MASTER_FATAL_ERROR_READING_BINLOG)
        return fail_with_code(error, ERROR_POSITION_LOST, "%s", mysql_error(handle));
    if (size == packet_error)
        return connection_fail(connection, error);
    if (size && handle->net.read_pos[0] == PACKET_EVENT)
        *event = (Bytes){(const char *)handle->net.read_pos + 1, size - 1};
    return true;
}
