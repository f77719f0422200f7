"""Binding `http.listen`: addresses in use, IPv6 and reloads."""

import contextlib
import http.client
import re
import socket

import pytest

from harness.sources import make_certificate

TOKEN = "write-0123456789abcdef"


@pytest.fixture
def occupied_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_start_fails_if_port_is_in_use(db, rowfold, occupied_address, scheme):
    http_settings = {"listen": occupied_address}
    if scheme == "https":
        make_certificate(rowfold.directory / "server")
        http_settings |= {"tls_cert": "server.pem", "tls_key": "server.key"}
    rowfold.configure({"item": db.create_items(1)}, feed={"standby": True}, http=http_settings)
    stderr = rowfold.run("serve", status=1).stderr
    assert f"cannot listen on {scheme}://{occupied_address}: Address already in use" in stderr


def test_reload_to_port_in_use_keeps_serving(db, service, occupied_address):
    datasets = {"item": db.create_items(1)}
    service.initialize(datasets)
    service.start()
    service.configure(datasets, http={"listen": f"127.0.0.1:{service.port}"})
    assert service.reload().startswith("reloaded")
    service.configure(datasets, http={"listen": occupied_address})
    assert f"cannot listen on http://{occupied_address}: Address already in use" in service.reload()
    assert service.get("/runs/item").json["dataset"] == "item"


def test_ipv6_socket_on_port_zero_accepts_ipv4_clients(db, service):
    """An IPv4-mapped address needs a dual-stack socket, and also works where `::1` is not configured."""
    service.initialize({"item": db.create_items(1)}, http={"listen": "[::ffff:127.0.0.1]:0", "token": TOKEN})
    service.process = service.rowfold.start("serve")
    pattern = re.compile(r"listening on http://\[::ffff:127\.0\.0\.1\]:(\d+)")
    port = int(service.wait_for(lambda: pattern.search(service.process.stderr),
                                "the listening log line")[1])
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/runs/item", headers={"Authorization": f"Bearer {TOKEN}"})
        assert connection.getresponse().status == 200
