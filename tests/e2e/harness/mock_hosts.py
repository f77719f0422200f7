"""Test doubles for `pull`: synthetic runs, a mock host with fault injection, and a stalling proxy."""

import contextlib
import hashlib
import http.server
import json
import random
import socket
import socketserver
import threading

PART_BYTES = 100_000
DEFAULT_RUN_NAME = "2020-01-02"


def make_run(name=DEFAULT_RUN_NAME, time="00:00:00", seeds=(1, 2, 3), dataset="item", contents=None):
    """Returns a run's file contents by name. `seeds` generate the parts' `contents` unless they are given."""
    contents = contents or [b'"%s"\n' % random.Random(seed).randbytes(PART_BYTES // 2).hex().encode()
                            for seed in seeds]
    parts = {f"part-{n:05}.jsonl": content for n, content in enumerate(contents)}
    digests = repr(seeds).encode()
    total_bytes, timestamp = sum(map(len, parts.values())), f"{name[:10]}T{time}.000Z"
    manifest = {
        "format": 1, "dataset": dataset, "run": name, "sequence": 1, "key": ["id"], "documents": len(parts),
        "bytes": total_bytes, "raw_bytes": total_bytes, "snapshot": "single", "started": timestamp,
        "snapshot_time": timestamp, "finished": timestamp, "source_position": None, "feed_position": None,
        "definition": "0", "marker": "_SUCCESS", "digests_sha256": hashlib.sha256(digests).hexdigest(),
        "files": [{"name": part, "documents": 1, "bytes": len(content), "raw_bytes": len(content),
                   "sha256": hashlib.sha256(content).hexdigest()} for part, content in parts.items()]}
    return {**parts, "_digests": digests, "_manifest.json": json.dumps(manifest).encode(), "_SUCCESS": b""}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def write_run(directory, files):
    directory.mkdir(parents=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)


def list_visible_names(directory):
    return sorted(path.name for path in directory.glob("[!.]*"))


def count_staged_bytes(directory):
    return sum(path.stat().st_size for path in directory.glob(".pull/incoming/part-*"))


class LoopbackServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.release_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.release_event.set()
        self.shutdown()
        self.server_close()


def _parse_run_path(path):
    run, _, name = path.removeprefix("/runs/item").lstrip("/").partition("/")
    return run, name


class _HostHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        host = self.server
        run, name = _parse_run_path(self.path)
        offset = int(self.headers.get("Range", "bytes=0-")[len("bytes="):-1])
        host.requests.append((run, name, offset))
        host.client_addresses.add(self.client_address)
        body = host.get_content(self.path)
        if body is None:
            return self.send_error(404)
        is_partial = offset and host.supports_range
        self.send_response(206 if is_partial else 200)
        if is_partial:
            self.send_header("Content-Range", f"bytes {offset}-{len(body) - 1}/{len(body)}")
            body = body[offset:]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        byte_limit = host.truncate_after_bytes if name.startswith("part-") else None
        self.wfile.write(body[:byte_limit])
        if byte_limit is not None and byte_limit < len(body):
            self.close_connection = True
            if host.stalls_after_truncation:
                host.release_event.wait()


class MockHost(LoopbackServer):
    """Serves the dataset `item`.

    If `truncate_after_bytes` is set, sends only that many bytes of each part and then closes the
    connection, or stalls if `stalls_after_truncation` is set.
    """

    def __init__(self):
        self.runs, self.run_listing, self.requests, self.client_addresses = {}, [], [], set()
        self.truncate_after_bytes, self.stalls_after_truncation, self.supports_range = None, False, True
        super().__init__(_HostHandler)

    def add_run(self, files):
        manifest = json.loads(files["_manifest.json"])
        self.runs[manifest["run"]] = dict(files)
        self.run_listing.append({"run": manifest["run"], "snapshot_time": manifest["snapshot_time"]})
        return files

    def get_content(self, path):
        run, name = _parse_run_path(path)
        return self.runs.get(run, {}).get(name) if run else json.dumps({"runs": self.run_listing}).encode()

    def get_fetched_parts(self):
        return sorted((name, offset) for _, name, offset in self.requests if name.startswith("part-"))


class _StallingProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.port)
        with contextlib.suppress(OSError), socket.create_connection(address) as upstream_socket:
            threading.Thread(target=self.forward_requests, args=[upstream_socket], daemon=True).start()
            forwarded_bytes = 0
            while chunk := upstream_socket.recv(16384):
                self.request.sendall(chunk)
                forwarded_bytes += len(chunk)
                if forwarded_bytes > self.server.byte_limit:
                    self.server.release_event.wait()
                    return

    def forward_requests(self, upstream_socket):
        with contextlib.suppress(OSError):
            while chunk := self.request.recv(16384):
                upstream_socket.sendall(chunk)
            upstream_socket.shutdown(socket.SHUT_WR)


class StallingProxy(LoopbackServer):
    """A proxy to a local port that stalls each connection after `byte_limit` bytes, and closes it when
    `release_event` is set.

    Without the stall, a pull over loopback is too fast to interrupt.
    """

    def __init__(self, port, byte_limit):
        self.port, self.byte_limit = port, byte_limit
        super().__init__(_StallingProxyHandler)
