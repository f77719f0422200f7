"""A loopback proxy to a database server or a broker that can delay, rewrite or drop traffic."""

import contextlib
import socket
import socketserver
import threading

COM_QUERY = 3
HANDSHAKE_VERSION_OFFSET = 5
TOO_MANY_CONNECTIONS_ERROR = b"\xff\x10\x04"


class _ProxyConnection(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        self.truncate_response = self.is_blackholed = False
        with contextlib.suppress(OSError), proxy.create_upstream_socket() as self.upstream:
            self.upstream.connect(proxy.upstream_address)
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            proxy.connections.add(self)
            threading.Thread(target=self.forward_requests, daemon=True).start()
            if proxy.handshake_session_id:
                self.forward_handshake(proxy.handshake_session_id)
            while chunk := self.upstream.recv(65536):
                self.wait_until_forwarding()
                proxy.connection_limit_error_count += chunk[4:7] == TOO_MANY_CONNECTIONS_ERROR
                self.request.sendall(chunk[:len(chunk) // 2] if self.truncate_response else chunk)
                if self.truncate_response:
                    break
            self.wait_until_forwarding()
        self.disconnect()

    def forward_handshake(self, session_id):
        packet = self.upstream.recv(65536)
        id_offset = packet.index(0, HANDSHAKE_VERSION_OFFSET) + 1
        self.request.sendall(packet[:id_offset] + session_id.to_bytes(4, "little") + packet[id_offset + 4:])

    def forward_requests(self):
        with contextlib.suppress(OSError):
            while chunk := self.request.recv(65536):
                if chunk[3:5] == bytes([0, COM_QUERY]):
                    chunk = self.server.intercept_query(self, chunk)
                self.wait_until_forwarding()
                self.upstream.sendall(chunk)
        self.wait_until_forwarding()
        self.disconnect()

    def wait_until_forwarding(self):
        (self.server.close_event if self.is_blackholed else self.server.forwarding_enabled).wait()

    def disconnect(self):
        self.server.connections.discard(self)
        for endpoint in (self.request, getattr(self, "upstream", self.request)):
            with contextlib.suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)


class FaultProxy(socketserver.ThreadingTCPServer):
    """`block_query(n, substring)` blocks the nth query that contains `substring` until `release_query`.

    `blocked_connection` and `blocked_sql` then identify that query. Clearing `forwarding_enabled` pauses all
    traffic. `handshake_session_id` replaces the server's session ID in new connections' handshakes.
    """

    daemon_threads = True
    request_queue_size = 64
    handshake_session_id = None

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _ProxyConnection)
        self.upstream_address, self.port = self.get_upstream_address(server), self.server_address[1]
        self.connections, self.connection_limit_error_count, self.rejects_connections = set(), 0, False
        self.forwarding_enabled, self.close_event = threading.Event(), threading.Event()
        self.forwarding_enabled.set()
        self._lock = threading.Lock()
        self.block_query(0)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        for event in (self.close_event, self.forwarding_enabled, self._release_event):
            event.set()
        self.shutdown()
        self.close_connections()
        self.server_close()

    def get_source_settings(self):
        return {"socket": None, "host": "127.0.0.1", "port": self.port, "tls": "off"}

    def get_upstream_address(self, server):
        return str(server.socket)

    def create_upstream_socket(self):
        return socket.socket(socket.AF_UNIX)

    def verify_request(self, *_):
        return not self.rejects_connections

    def block_query(self, query_number, substring=""):
        with self._lock:
            self._query_number, self._substring = query_number, substring.encode()
            self.query_count, self.blocked_connection, self.blocked_sql = 0, None, None
            self._replacement_packet, self._release_event = None, threading.Event()

    def intercept_query(self, connection, packet):
        with self._lock:
            if self._substring not in packet:
                return packet
            self.query_count += 1
            if self.query_count != self._query_number:
                return packet
            self.blocked_sql, self.blocked_connection = packet[5:].decode(errors="replace"), connection
            release_event = self._release_event
        release_event.wait()
        return self._replacement_packet or packet

    def release_query(self, replacement_sql=None):
        if replacement_sql:
            length_bytes = (len(replacement_sql) + 1).to_bytes(3, "little")
            self._replacement_packet = length_bytes + bytes([0, COM_QUERY]) + replacement_sql.encode()
        self._release_event.set()

    def close_connections(self):
        for connection in list(self.connections):
            connection.disconnect()

    def blackhole_connections(self):
        """Keeps the current connections open, but permanently stops forwarding their traffic."""
        for connection in list(self.connections):
            connection.is_blackholed = True
