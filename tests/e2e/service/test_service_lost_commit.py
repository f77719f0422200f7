"""Losing the database connection during a request's COMMIT does not corrupt the response."""

from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from harness.fault_proxy import FaultProxy


def test_document_is_returned_once_after_retry_of_lost_commit(db, service):
    with FaultProxy(db.server) as proxy, ThreadPoolExecutor(1) as executor:
        source = {"host": "127.0.0.1", "port": proxy.port, "tls": "off"}
        service.configure({"item": db.create_items(1)}, source=source, feed={"standby": True})
        document = service.start(feed_state="standby").get("/documents/item/1").body
        proxy.block_query(1, "COMMIT")
        response_future = executor.submit(service.get, "/documents/item/1")
        wait_until(lambda: proxy.blocked_connection, "the proxy to intercept COMMIT")
        proxy.blocked_connection.disconnect()
        proxy.release_query()
        assert response_future.result().body == document
