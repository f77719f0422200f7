"""Status requests that block on the feed state do not delay downloads."""

import contextlib
import sqlite3

import pytest

BLOCKED_REQUEST_COUNT = 8  # Exceeds the number of download workers.
RESPONSE_TIMEOUT_SECONDS = 5


def send_request(service, method, path):
    return service.open_socket(f"{method} {path} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())


def read_status_code(connection, timeout):
    """Returns None if no response starts within `timeout` seconds."""
    connection.settimeout(timeout)
    try:
        return int(connection.recv(4096).split()[1])
    except TimeoutError:
        return None


def is_request_blocked(service, path):
    with send_request(service, "GET", path) as connection:
        return read_status_code(connection, timeout=0.5) is None


@pytest.mark.parametrize("path", ["/status", "/metrics", "/healthz", "/failed"])
def test_download_completes_while_requests_block_on_state(item_service, path):
    state_path = item_service.rowfold.data_dir / "state" / "feed.db"
    with contextlib.ExitStack() as connections:
        with contextlib.closing(sqlite3.connect(state_path, isolation_level=None, timeout=30)) as state:
            state.execute("BEGIN IMMEDIATE")
            # The resend holds the state mutex while it waits for SQLite's write lock.
            connections.enter_context(send_request(item_service, "POST", "/resend/item?ids=1"))
            item_service.wait_for(lambda: is_request_blocked(item_service, path), f"{path} to block")
            blocked_connections = [connections.enter_context(send_request(item_service, "GET", path))
                                   for _ in range(BLOCKED_REQUEST_COUNT)]
            assert read_status_code(blocked_connections[-1], timeout=0.5) is None

            with send_request(item_service, "GET", "/runs/item/latest/_manifest.json") as download:
                assert read_status_code(download, RESPONSE_TIMEOUT_SECONDS) == 200

        for connection in blocked_connections:
            assert read_status_code(connection, RESPONSE_TIMEOUT_SECONDS) == 200
