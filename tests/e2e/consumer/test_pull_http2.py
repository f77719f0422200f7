"""Behind an HTTP/2 proxy, an interrupted download appears as a stream reset instead of a closed socket."""

import contextlib
import socketserver
import ssl

import h2.config
import h2.connection
import h2.errors
import h2.events

from harness.mock_hosts import LoopbackServer, make_run, read_files
from harness.sources import make_certificate


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        session = h2.connection.H2Connection(h2.config.H2Configuration(False, header_encoding="ascii"))
        session.initiate_connection()
        with contextlib.suppress(OSError), self.server.tls_context.wrap_socket(self.request, True) as client:
            while chunk := client.recv(65536):
                for event in session.receive_data(chunk):
                    if isinstance(event, h2.events.RequestReceived):
                        self.send_response(session, event.stream_id, dict(event.headers)[":path"])
                client.sendall(session.data_to_send())

    def send_response(self, session, stream_id, path):
        session.send_headers(stream_id, [(":status", "200")])
        if "/part-" in path and path not in self.server.reset_paths:
            self.server.reset_paths.add(path)
            return session.reset_stream(stream_id, h2.errors.ErrorCodes.INTERNAL_ERROR)
        body, frame_size = self.server.host.get_content(path), session.max_outbound_frame_size
        for offset in range(0, len(body), frame_size):
            session.send_data(stream_id, body[offset:offset + frame_size])
        session.end_stream(stream_id)


class Http2Proxy(LoopbackServer):
    """Serves the files of `host`, but resets the stream of the first request for each part."""

    def __init__(self, host, certificate_stem):
        self.host, self.reset_paths = host, set()
        self.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls_context.load_cert_chain(f"{certificate_stem}.pem", f"{certificate_stem}.key")
        self.tls_context.set_alpn_protocols(["h2"])
        super().__init__(_ProxyHandler)
        self.url = self.url.replace("http:", "https:")


def test_part_is_requested_again_after_stream_reset(puller, host, output_directory, tmp_path):
    files = host.add_run(make_run())
    make_certificate(tmp_path / "proxy")
    with Http2Proxy(host, tmp_path / "proxy") as proxy:
        puller.start(proxy, options=["--ca", tmp_path / "proxy.pem"]).wait()
    assert len(proxy.reset_paths) == 3
    assert read_files(output_directory / "latest") == files
