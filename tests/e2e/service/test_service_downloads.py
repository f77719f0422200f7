"""Full and range downloads of run files, and isolation from slow clients."""

import contextlib

import pytest

from harness.service import edit_manifest

GIB = 1 << 30


@pytest.fixture
def large_part_path(db, rowfold, service):
    """The URL path of a sparse 5 GiB part whose last bytes are `end`, on a single-threaded service."""
    service.initialize({"item": db.create_items(5)}, threads=1)
    run_directory = rowfold.read_latest_run().directory
    with edit_manifest(run_directory) as manifest:
        entry = manifest["files"][0]
        entry["bytes"] = 5 * GIB
    with (run_directory / entry["name"]).open("r+b") as part_file:
        part_file.seek(5 * GIB - 3)
        part_file.write(b"end")
    service.start()
    yield f"/runs/item/latest/{entry['name']}"
    (run_directory / entry["name"]).unlink()


def test_run_files_are_served_by_run_name_and_latest_alias(rowfold, item_service):
    run_directory = rowfold.read_latest_run().directory
    for file in run_directory.iterdir():
        for run_name in (run_directory.name, "latest"):
            assert item_service.get(f"/runs/item/{run_name}/{file.name}").body == file.read_bytes()


def test_range_requests_return_requested_bytes(rowfold, item_service):
    path = "/runs/item/latest/_manifest.json"
    full_response = item_service.get(path)
    size = len(full_response.body)
    assert full_response.headers["Accept-Ranges"] == "bytes"
    for byte_range, first_byte, last_byte in (("0-0", 0, 0), ("5-9", 5, 9), ("7-", 7, size - 1),
                                              ("-4", size - 4, size - 1), ("7-99999999", 7, size - 1)):
        response = item_service.get(path, 206, headers={"Range": f"bytes={byte_range}"})
        assert response.body == full_response.body[first_byte:last_byte + 1]
        assert response.headers["Content-Range"] == f"bytes {first_byte}-{last_byte}/{size}"
    assert item_service.get(path, 416, headers={"Range": f"bytes={size}-"}).headers["Content-Range"] == (
        f"bytes */{size}")
    assert item_service.get(path, headers={"Range": "bytes=0-1,4-5"}).body == full_response.body


def test_if_range_returns_full_file_after_latest_changes(item_service):
    path = "/runs/item/latest/_manifest.json"
    resume_headers = {"Range": "bytes=10-", "If-Range": item_service.get(path).headers["ETag"]}
    item_service.get(path, 206, headers=resume_headers)
    item_service.post("/export/item", status=202)
    item_service.wait_for_run(2)
    assert item_service.get(path, 200, headers=resume_headers).json["sequence"] == 2


def test_range_offsets_above_4_gib_are_supported(service, large_part_path):
    assert int(service.expect_status(200, "HEAD", large_part_path).headers["Content-Length"]) == 5 * GIB
    for byte_range in (f"{5 * GIB - 5}-", "-5"):
        response = service.get(large_part_path, 206, headers={"Range": f"bytes={byte_range}"})
        assert response.body == b"\0\0end"
        assert response.headers["Content-Range"] == f"bytes {5 * GIB - 5}-{5 * GIB - 1}/{5 * GIB}"


def test_slow_and_idle_clients_block_neither_workers_nor_shutdown(service, large_part_path):
    request_suffix = "HTTP/1.1\r\nHost: localhost\r\n"
    request_prefixes = ["", "GET /sta", f"POST /resend/item {request_suffix}Content-Length: 100\r\n\r\n1,",
                        f"GET {large_part_path} {request_suffix}\r\n"]
    with contextlib.ExitStack() as stack:
        for request_prefix in request_prefixes * 40:
            stack.enter_context(service.open_socket(request_prefix.encode()))
        assert service.post("/resend/item?ids=2").json["sent"] == 1
        assert service.get("/documents/item/2").json["id"] == 2
        service.stop()
    assert service.read_new_messages().keys() == {"2"}, "keys from the incomplete request body were sent"


def test_service_tolerates_early_client_disconnects(service, large_part_path):
    for request in (f"GET {large_part_path}", "POST /resend/item?ids=1", "GET /documents/item/1") * 20:
        service.open_socket(f"{request} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()).close()
    assert service.post("/resend/item?ids=2").json["sent"] == 1
