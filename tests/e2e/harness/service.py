"""Runs `rowfold serve` on an ephemeral port, and sends HTTP requests to it."""

import contextlib
import datetime
import http.client
import json
import re
import signal
import socket
from typing import NamedTuple

from harness.feed import WAIT_TIMEOUT_SECONDS, Feed

LISTENING_PATTERN = re.compile(r"listening on (https?://127\.0\.0\.1:(\d+))")
STOP_TIMEOUT_SECONDS = 10
LOCK_WAITERS_QUERY = ("SELECT id FROM information_schema.processlist"
                      " WHERE db = DATABASE() AND state LIKE '%metadata lock'")


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers.get_content_type() == "application/json", self
        return json.loads(self.body)


class Service(Feed):
    """A Feed whose `start` runs `serve`, with an HTTP client for its routes."""

    def __init__(self, rowfold):
        super().__init__(rowfold)
        self.url = self.port = None
        self.tls_context = None  # Set to an SSLContext if the service uses HTTPS.

    def configure(self, *arguments, http=None, **settings):
        super().configure(*arguments, http={"listen": "127.0.0.1:0", **(http or {})}, **settings)

    def start(self, feed_state="running", **options):
        """Waits until the feed is in `feed_state`; if that is None, only until the service is listening."""
        self.process = self.rowfold.start("serve", **options)
        self._processes.append(self.process)
        match = self.wait_for(lambda: LISTENING_PATTERN.search(self.process.stderr), "the listening log line")
        self.url, self.port = match[1], int(match[2])
        if feed_state:
            self.wait_for_feed_state(feed_state)
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(timeout=STOP_TIMEOUT_SECONDS)

    def reload(self):
        """Sends SIGHUP, and returns the log text that reports the result of the reload."""
        log_offset = len(self.process.stderr)
        self.process.send_signal(signal.SIGHUP)
        result_pattern = re.compile(r"(reloaded|keeping the old configuration).*")
        return self.wait_for(lambda: result_pattern.search(self.process.stderr, log_offset),
                             "the reload result")[0]

    def connect(self):
        if self.tls_context:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=WAIT_TIMEOUT_SECONDS,
                                               context=self.tls_context)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT_TIMEOUT_SECONDS)

    def open_socket(self, initial_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), WAIT_TIMEOUT_SECONDS)
        connection.sendall(initial_bytes)
        return connection

    def send_request(self, method, path, body=None, headers=None, token=...):
        """Sends `path` without escaping it. `token` defaults to the configured `http.token`."""
        token = self.rowfold.config["http"].get("token") if token is ... else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def expect_status(self, expected_status, *arguments, **options):
        response = self.send_request(*arguments, **options)
        assert response.status == expected_status, (
            f"{arguments[:2]}: status is {response.status}, expected {expected_status}: "
            f"{response.body[:500]}\n{self.log}")
        return response

    def get(self, path, status=200, **options):
        return self.expect_status(status, "GET", path, **options)

    def post(self, path, body=None, status=200, **options):
        return self.expect_status(status, "POST", path, body, **options)

    def get_status(self):
        return self.get("/status").json

    def get_dataset_status(self, name="item"):
        [dataset_status] = (dataset for dataset in self.get_status()["datasets"] if dataset["name"] == name)
        return dataset_status

    def list_runs(self, dataset="item"):
        return self.get(f"/runs/{dataset}").json["runs"]

    def wait_for_feed_state(self, state):
        self.wait_for(lambda: self.get_status()["feed"]["state"] == state, f"feed state {state}")

    def wait_for_run(self, sequence, dataset="item"):
        """Waits until the latest run's sequence is at least `sequence` and no export is running."""
        def is_run_finished():
            dataset_status = self.get_dataset_status(dataset)
            latest_sequence = max((run["sequence"] for run in dataset_status["runs"]), default=0)
            return latest_sequence >= sequence and not dataset_status["export"]["running"]
        self.wait_for(is_run_finished, f"run {sequence} of {dataset}")

    def wait_for_critical_fault(self, pattern):
        """Waits until /healthz fails and `problems` in /status, which has the causes, matches `pattern`."""
        def is_fault_reported():
            return (self.send_request("GET", "/healthz").status == 503
                    and re.search(pattern, " ".join(self.get_status()["problems"])))
        self.wait_for(is_fault_reported, f"a critical fault that matches {pattern!r}")

    def wait_until_healthy(self):
        self.wait_for(lambda: self.send_request("GET", "/healthz").status == 200, "/healthz to return 200")


@contextlib.contextmanager
def edit_manifest(run_directory):
    path = run_directory / "_manifest.json"
    manifest = json.loads(path.read_text())
    yield manifest
    path.write_text(json.dumps(manifest))


def backdate_run(run_directory, days):
    """Moves the timestamps in the run's manifest back by `days`."""
    with edit_manifest(run_directory) as manifest:
        for name in ("started", "snapshot_time", "finished"):
            timestamp = datetime.datetime.fromisoformat(manifest[name]) - datetime.timedelta(days=days)
            manifest[name] = timestamp.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
