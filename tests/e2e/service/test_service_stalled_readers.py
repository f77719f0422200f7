"""Clients that do not read their responses use a limited amount of memory, for a limited time."""

import contextlib
import socket

import pytest

DOCUMENT_SIZE = 15_000_000
REQUEST = b"GET /documents/item/1 HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def stalled_service(db, service):
    """A service whose budget for large responses is used up by two clients that do not read."""
    db.create_items(2, f"IF(n = 1, REPEAT('x', {DOCUMENT_SIZE}), REPEAT('y', 100000))")
    service.configure({"item": {"table": "item", "topic": False}})
    service.start("off")
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(service.open_socket(REQUEST)) for _ in range(6)]
        statuses = [connection.recv(12, socket.MSG_WAITALL).split()[1] for connection in connections]
        assert b"200" in statuses and b"503" in statuses, statuses
        yield service


def test_stalled_large_responses_do_not_affect_small_ones(stalled_service):
    assert len(stalled_service.get("/documents/item/2").body) > 100_000
    stalled_service.get("/status")


@pytest.mark.extended
def test_stalled_readers_are_disconnected_for_another_client(stalled_service):
    def fetch_document():
        response = stalled_service.send_request("GET", "/documents/item/1")
        if response.status == 200:
            return response.json
        assert response.headers["Retry-After"] and "32 MiB" in response.json["error"]
        return None

    assert len(stalled_service.wait_for(fetch_document, "the document")["body"]) == DOCUMENT_SIZE
