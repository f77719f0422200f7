"""A loopback address that can be moved between database servers, like a virtual IP address or a DNS name."""

import itertools

from harness.fault_proxy import COM_QUERY, FaultProxy

BINLOG_SETUP_SUBSTRING = b"@master_binlog_checksum"


class MovableAddress(FaultProxy):
    """New connections reach the current target; open connections remain on their server.

    A query that contains `failing_substring` is replaced by one that returns an error.
    """

    def __init__(self, server):
        self.failing_substring = None
        self._binlog_connections = set()
        super().__init__(server)

    @property
    def upstream_address(self):
        return next(self._upstream_addresss)

    @upstream_address.setter
    def upstream_address(self, path):
        self._upstream_addresss = itertools.repeat(path)

    def move_to(self, *servers):
        """With several `servers`, consecutive connections alternate between them."""
        self._upstream_addresss = itertools.cycle([str(server.socket) for server in servers])

    def intercept_query(self, connection, packet):
        if BINLOG_SETUP_SUBSTRING in packet:
            self._binlog_connections.add(connection)
        if self.failing_substring and self.failing_substring.encode() in packet:
            sql = b"SELECT @@unknown_variable"
            return (len(sql) + 1).to_bytes(3, "little") + bytes([0, COM_QUERY]) + sql
        return super().intercept_query(connection, packet)

    def list_binlog_connections(self):
        return list(self._binlog_connections & self.connections)

    def close_binlog_connections(self):
        for connection in self.list_binlog_connections():
            connection.disconnect()

    def blackhole_binlog_connections(self):
        for connection in self.list_binlog_connections():
            connection.is_blackholed = True
