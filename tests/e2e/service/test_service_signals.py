"""Startup, reload (SIGHUP), shutdown (SIGTERM) and systemd notifications."""

import contextlib
import socket
import uuid

import pytest

from harness.feed import WAIT_TIMEOUT_SECONDS
from harness.service import LOCK_WAITERS_QUERY


def test_reload_applies_new_datasets_fields_and_tokens(db, item_service):
    datasets = {"item": {"table": "item", "fields": ["id", {"text": "body"}]},
                "other": db.create_items(3, table="other")}
    item_service.configure(datasets, http={"token": "new-0123456789abcdef"})
    assert item_service.reload().startswith("reloaded")
    item_service.get("/status", 401, token=None)
    assert item_service.get("/documents/item/1").json.keys() == {"id", "text"}
    item_service.post("/export/other", status=202)
    item_service.wait_for_run(1, "other")
    item_service.wait_for_replay_match()

    del datasets["item"]
    item_service.configure(datasets)
    assert item_service.reload().startswith("reloaded")
    item_service.get("/documents/item/1", 404)
    assert [dataset["name"] for dataset in item_service.get_status()["datasets"]] == ["other"]


@pytest.mark.parametrize("valid_text, invalid_text",
                         [("threads:", "threds:"), ("table: item", "table: itme")])
def test_invalid_reload_keeps_previous_config(db, rowfold, item_service, valid_text, invalid_text):
    valid_config = rowfold.config_path.read_text()
    rowfold.config_path.write_text(valid_config.replace(valid_text, invalid_text))
    log_line = item_service.reload()
    assert log_line.startswith("keeping the old") and invalid_text.split()[-1].rstrip(":") in log_line
    rowfold.config_path.write_text(valid_config)
    db.execute("UPDATE item SET body = 'new'")
    item_service.wait_for_replay_match()
    assert item_service.get("/documents/item/1").json["body"] == "new"


def test_reload_preserves_running_export_and_paused_state(db, rowfold, service):
    service.configure({"item": db.create_items(1500) | {"shards": 15}}, source={"max_rows_per_second": 1000},
                      feed={"standby": True})
    service.start(feed_state="standby").post("/feed/resume")
    service.post("/feed/pause")
    service.post("/export/item", status=202)
    service.wait_for(rowfold.list_unfinished_parts, "the first part file")
    assert service.reload().startswith("reloaded")
    service.wait_for_run(1)
    assert rowfold.read_latest_run().manifest["snapshot"] == "single"
    assert service.get_status()["feed"]["state"] == "paused"


def test_pause_request_spanning_reload_returns_503(item_service):
    with contextlib.closing(item_service.connect()) as connection:
        connection.request("POST", "/feed/pause", headers={"Content-Length": "1", "Expect": "100-continue"})
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
        item_service.reload()
        connection.send(b" ")
        assert connection.getresponse().status == 503
    assert item_service.post("/feed/pause").json == {"feed": "paused"}


def test_startup_fails_on_invalid_config_or_port_in_use(db, rowfold, service):
    datasets = {"item": db.create_items(1)}
    service.configure(datasets, threds=1)
    assert "threds" in rowfold.run("serve", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        service.configure(datasets, http={"listen": address})
        assert address in rowfold.run("serve", status=1).stderr


def test_systemd_is_notified_of_each_state_change(db, service):
    service.configure({"item": db.create_items(1)})
    socket_name = f"rowfold-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{socket_name}")
        notify_socket.settimeout(WAIT_TIMEOUT_SECONDS)
        service.start(environment={"NOTIFY_SOCKET": f"@{socket_name}"})
        service.reload()
        service.stop()
        assert [notify_socket.recv(4096).split()[0] for _ in range(4)] == [
            b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]


def test_sigterm_during_kafka_outage_stops_service_without_data_loss(db, kafka, item_service):
    kafka.stop_broker()
    db.execute("UPDATE item SET body = 'new'")
    item_service.wait_for(lambda: item_service.get_dataset_status()["feed"]["in"],
                          "the feed to read the changes")
    item_service.stop()
    kafka.start_broker()
    item_service.start().wait_for_replay_match()


def test_sigterm_stops_service_while_queries_wait_for_lock(db, item_service):
    with db.connect_to_source() as lock_connection:
        lock_connection.query("LOCK TABLES item WRITE")
        item_service.post("/export/item", status=202)
        item_service.wait_for(lambda: db.execute_on_source(LOCK_WAITERS_QUERY), "a blocked query")
        item_service.stop()
