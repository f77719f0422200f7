"""A proxy that passes every query through a function, to simulate other servers or to time a write."""

from harness.fault_proxy import COM_QUERY, FaultProxy


class RewritingProxy(FaultProxy):
    """`rewrite_query` takes SQL text and returns the text to forward. `source` connects to the proxy."""

    def __init__(self, server, rewrite_query):
        self._rewrite_query = rewrite_query
        super().__init__(server)
        self.source = {"host": "127.0.0.1", "port": self.port}

    def intercept_query(self, _connection, packet):
        sql = self._rewrite_query(packet[5:].decode("latin-1")).encode("latin-1")
        return (len(sql) + 1).to_bytes(3, "little") + bytes([0, COM_QUERY]) + sql
