"""A loopback proxy to an HTTP server that can block, corrupt or drop single requests."""

import contextlib
import re
import socket
import socketserver
import threading

from harness import wait_until
from harness.mock_hosts import LoopbackServer

REQUEST_LINE_PATTERN = re.compile(rb"(GET|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


class _ProxyConnection(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.add(self)
        try:
            self.forward_responses()
        finally:
            self.server.connections.discard(self)

    def forward_responses(self):
        self.drops_response = False
        with (contextlib.suppress(OSError),
              socket.create_connection(self.server.upstream_address) as self.upstream):
            for endpoint in (self.request, self.upstream):
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.forward_requests, daemon=True).start()
            while (chunk := self.upstream.recv(1 << 16)) and not self.drops_response:
                self.request.sendall(self.server.rewrite_response(chunk))

    def forward_requests(self):
        with contextlib.suppress(OSError):
            while chunk := self.request.recv(1 << 16):
                if match := REQUEST_LINE_PATTERN.match(chunk):
                    self.drops_response = self.server.intercept_request(match[0].decode())
                self.upstream.sendall(self.server.rewrite_request(chunk))
        with contextlib.suppress(OSError):
            self.upstream.shutdown(socket.SHUT_WR)


class RequestProxy(LoopbackServer):
    """Faults the request with the 1-based `request_number`, among those whose request line matches `pattern`.

    The fault "block" delays it until `release_event` is set; "drop" forwards it and discards the response.
    """

    def __init__(self, upstream_port, request_number=0, fault="block", pattern=""):
        self.upstream_address = ("127.0.0.1", upstream_port)
        self.request_lines = []
        self.fault_event = threading.Event()
        self.connections = set()
        self.rewrite_response = lambda chunk: chunk
        self._corrupted_bytes = None
        self._request_number, self._fault, self._pattern = request_number, fault, pattern
        self._lock = threading.Lock()
        super().__init__(_ProxyConnection)
        self.port = self.server_address[1]

    def wait_until_idle(self):
        """Waits until the server has closed every connection, and so has finished the requests in flight."""
        wait_until(lambda: not self.connections, "the connections to close")

    def corrupt_once(self, content):
        """Reverses the first occurrence of `content` in a request."""
        self._corrupted_bytes = content

    def rewrite_request(self, chunk):
        content = self._corrupted_bytes
        if not content or content not in chunk:
            return chunk
        self._corrupted_bytes = None
        return chunk.replace(content, content[::-1])

    def count_requests(self, pattern):
        return sum(1 for line in self.request_lines if re.search(pattern, line))

    def intercept_request(self, line):
        """Returns whether to discard the response."""
        with self._lock:
            self.request_lines.append(line)
            match_count = self.count_requests(self._pattern)
            if not re.search(self._pattern, line) or match_count != self._request_number:
                return False
        self.fault_event.set()
        if self._fault == "block":
            self.release_event.wait()
        return self._fault == "drop"
