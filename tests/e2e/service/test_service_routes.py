"""Success and error responses of each HTTP route."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness.database import Database
from harness.rowfold import Rowfold
from harness.service import LOCK_WAITERS_QUERY, Service
from harness.sources import create_source_server

SAMPLE_PATTERN = re.compile(r'([a-z_]+)(\{[a-z_]+="[^"\\]*"(?:,[a-z_]+="[^"\\]*")*\})? (\S+)')


def fetch_metrics(service):
    """Returns the samples of /metrics. Asserts that each family is declared once, before its samples."""
    response = service.get("/metrics")
    assert response.headers.get_content_type() == "text/plain" and response.body.endswith(b"\n")
    families, samples = [], {}
    for line in response.body.decode().splitlines():
        if line.startswith("# TYPE "):
            name, metric_type = line.split()[2:]
            assert name not in families and metric_type == ("counter" if name.endswith("_total") else "gauge")
            families.append(name)
        elif not line.startswith("# HELP "):
            name, labels, value = SAMPLE_PATTERN.fullmatch(line).groups("")
            assert name == families[-1] and name + labels not in samples
            samples[name + labels] = float(value)
    return samples


def test_unknown_resource_returns_404_and_unsupported_method_405(item_service):
    for path in ("/unknown", "/status/more", "/documents/item", "/documents/itme/1", "/documents/item/99",
                 "/runs/itme", "/runs/item/1999-01-01/_SUCCESS", "/runs/item/latest/none", "/refs/xyz",
                 f"/refs/{'0' * 64}"):
        assert item_service.get(path, 404).json["error"]
    for path in ("/resend/itme?ids=1", "/export/itme", "/sweep/itme", "/dictionaries/none/refresh",
                 "/feed/x"):
        assert item_service.post(path, status=404).json["error"]
    for method, path, allowed_method in (
            ("GET", "/resend/item?ids=1", "POST"), ("GET", "/export/item", "POST"),
            ("GET", "/feed/pause", "POST"), ("POST", "/status", "GET"),
            ("DELETE", "/runs/item", "GET"), ("PUT", "/documents/item/1", "GET")):
        assert allowed_method in item_service.expect_status(405, method, path).headers["Allow"]
    assert item_service.read_new_messages() == {}


def test_head_is_supported_on_all_get_routes(item_service):
    for path in ("/", "/status", "/metrics", "/healthz", "/failed", "/runs/item", "/documents/item/1",
                 "/runs/item/latest/_manifest.json"):
        head_response = item_service.expect_status(200, "HEAD", path)
        assert head_response.headers["Content-Type"] == item_service.get(path).headers["Content-Type"]
        assert int(head_response.headers["Content-Length"]) > 0


def test_document_response_matches_export_for_percent_encoded_keys(db, rowfold, service):
    db.execute("CREATE TABLE word (w VARCHAR(9) PRIMARY KEY); CREATE TABLE pair (a INT, b CHAR(3),"
               "PRIMARY KEY (a, b)); INSERT INTO word VALUES ('a/b'), ('é +%'), ('..');"
               "INSERT INTO pair VALUES (1, 'x')")
    service.configure({"word": {"table": "word"}, "pair": {"table": "pair"}})
    service.start()
    for dataset, path, key in (("word", "a%2Fb", "a/b"), ("word", "%C3%A9%20+%25", "é +%"),
                               ("word", "%2E%2E", ".."), ("pair", "%5B1,%22x%22%5D", '[1,"x"]')):
        body = service.get(f"/documents/{dataset}/{path}").body
        assert rowfold.build_expected(dataset)[key] == body.decode().removesuffix("\n")
    assert "banana" in service.get("/documents/pair/banana", 400).json["error"]


@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_status_runs_and_metrics_reflect_feed_and_export_state(db, rowfold, service, tagged_config):
    service.initialize(*tagged_config)
    service.start().post("/dictionaries/tag/refresh")
    db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
    service.wait_for(lambda: [service.get_dataset_status()["feed"][name]
                              for name in ("sent", "deleted")] == [1, 1],
                     "the feed counters to reach sent=1 and deleted=1")
    status, manifest = service.get_status(), rowfold.read_latest_run().manifest
    assert (status["healthy"], status["problems"]) == (True, [])
    assert service.get("/healthz").json == {"healthy": True, "problems": []}
    assert (status["feed"]["mode"], status["feed"]["transport"]) == ("binlog", "files")
    assert [(entry["name"], entry["entries"]) for entry in status["dictionaries"]] == [("tag", 5)]
    [run] = service.list_runs()
    assert status["datasets"][0]["runs"] == [run]
    assert run == {name: manifest[name] for name in run} | {"files": len(manifest["files"])}

    samples = fetch_metrics(service)
    assert samples["rowfold_healthy"] == samples["rowfold_feed_running"] == 1
    assert 0 < samples["rowfold_disk_free_bytes"] <= samples["rowfold_disk_total_bytes"]
    assert samples['rowfold_dictionary_entries{dictionary="tag"}'] == 5
    expected = {"feed_sent_total": 1, "feed_deleted_total": 1, "feed_failed_total": 0, "feed_failed_keys": 0,
                "export_running": 0, "export_overdue": 0, "export_failures": 0, "export_last_documents": 5,
                "export_last_bytes": manifest["bytes"]}
    assert {name: samples[f'rowfold_{name}{{dataset="item"}}'] for name in expected} == expected


@pytest.mark.skip_if_trait("select-only", "a periodic sweep may already be running")
def test_sweep_detects_unlogged_change(db, item_service):
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 3")
    assert item_service.post("/sweep/item", status=202).json == {"started": "item"}
    item_service.wait_for_replay_match()
    assert {key: message.cause for key, message in item_service.read_new_messages().items()} == {"3": "sweep"}


@pytest.mark.skip_if_trait("select-only", "a periodic sweep may already be running")
def test_concurrent_sweep_request_returns_409(db, service):
    service.initialize({"item": db.create_items(5)}, source={"max_rows_per_second": 200})
    db.execute_unlogged("INSERT INTO item SELECT ROW_NUMBER() OVER () + 5, ''"
                        " FROM item a, item b, item c, item d, item e, item f")
    service.start().post("/sweep/item", status=202)
    service.wait_for(lambda: service.get_dataset_status()["feed"]["sweep"]["running"], "the sweep to start")
    service.post("/sweep/item", status=409)


@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_failed_refresh_keeps_cached_dictionary(db, service, tagged_config):
    service.initialize(*tagged_config)
    assert service.start().post("/dictionaries/tag/refresh").json == {"entries": 5}
    db.execute_unlogged("DELETE FROM tag WHERE id = 1")
    with ThreadPoolExecutor() as executor, db.connect_to_source() as lock_connection:
        lock_connection.query("LOCK TABLES tag WRITE")
        response_future = executor.submit(service.post, "/dictionaries/tag/refresh", status=503)
        while not wait([response_future], 0.01).done:
            for (connection_id,) in db.execute_on_source(LOCK_WAITERS_QUERY):
                db.kill_connection(connection_id)
    assert "its entries are unchanged" in response_future.result().json["error"]
    [dictionary] = service.get_status()["dictionaries"]
    assert dictionary["problem"] and (dictionary["entries"], dictionary["cached"]) == (5, True)
    db.execute("UPDATE item SET body = 'new' WHERE id = 1")
    assert service.wait_for(service.read_new_messages, "a message for key 1")["1"].document["tag"] == "tag 1"

    assert service.post("/dictionaries/tag/refresh").json == {"entries": 4}
    assert service.get_status()["dictionaries"][0]["problem"] is None
    assert service.wait_for(service.read_new_messages, "a message for key 1")["1"].document["tag"] is None


def test_paused_feed_queues_changes_and_resends_until_resumed(db, item_service):
    for _ in range(2):  # Pausing is idempotent.
        assert item_service.post("/feed/pause").json == {"feed": "paused"}
    db.execute("UPDATE item SET body = 'while paused' WHERE id = 1")
    assert item_service.post("/resend/item?ids=2,3", status=202).json == {"queued": 2}
    assert item_service.get("/documents/item/1").json["body"] == "while paused"
    assert item_service.read_new_messages() == {}
    assert item_service.post("/feed/resume").json["feed"] in ("running", "starting")
    item_service.wait_for(lambda: {message.key for message in item_service.read_messages()}
                          == {"1", "2", "3"},
                          "messages for keys 1, 2 and 3")


def test_standby_exports_but_publishes_only_after_resume(db, service):
    service.configure({"item": db.create_items(5)}, feed={"standby": True})
    service.start(feed_state="standby")
    service.post("/resend/item?ids=1", status=503)
    service.post("/export/item", status=202)
    service.wait_for_run(1)
    db.execute("UPDATE item SET body = 'later' WHERE id = 1")
    assert service.read_messages() == []
    service.post("/feed/resume")
    service.wait_for_replay_match()


def test_failed_key_returns_500_and_is_listed(db, service):
    service.initialize({"item": db.create_items(5)}, max_document="1MiB")
    assert service.start().get("/failed").json == {"failed": []}
    db.execute_unlogged("UPDATE item SET body = REPEAT('x', 1100000) WHERE id = 2")
    result = service.post("/resend/item?ids=1,2,9", status=500).json
    assert (result["sent"], result["deleted"], [entry["key"] for entry in result["failed"]]) == (
        1, ["9"], ["2"])
    [failure] = service.get("/failed").json["failed"]
    assert (failure["dataset"], failure["key"]) == ("item", "2") and "max_document" in failure["reason"]
    assert "max_document" in service.get("/documents/item/2", 500).json["error"]


def test_ref_is_served_by_checksum(db, rowfold, kafka, item_service):
    db.execute("UPDATE item SET body = REPEAT('x', 1700000) WHERE id = 1")
    [record] = item_service.wait_for(lambda: kafka.read_topic("item"), "the ref message")
    checksum = json.loads(record.value)["_ref"]["sha256"]
    body = item_service.get(f"/refs/{checksum}").body
    assert hashlib.sha256(body).hexdigest() == checksum and rowfold.build_expected()["1"] == body.decode()


def test_health_check_fails_while_kafka_outage_blocks_feed(db, kafka, service):
    service.initialize({"item": db.create_items(5)}, feed={"stuck_after": "1s"})
    service.start()
    kafka.stop_broker()
    db.execute("UPDATE item SET body = 'new'")
    service.wait_for_critical_fault("feed")
    assert fetch_metrics(service)["rowfold_healthy"] == 0
    kafka.start_broker()
    service.wait_until_healthy()
    service.wait_for_replay_match()


def test_service_starts_during_database_outage_and_recovers(tmp_path, flavor):
    with (create_source_server(tmp_path / "db", flavor) as server,
          Rowfold(tmp_path, Database(server)) as rowfold):
        service = Service(rowfold)
        service.initialize({"item": rowfold.database.create_items(5)})
        server.stop()
        service.start(feed_state=None)
        assert service.get("/documents/item/1", 503).json["error"]
        assert len(service.list_runs()) == 1
        service.wait_for(lambda: service.get_status()["feed"]["problem"], "a feed error in /status")
        server.start()
        service.wait_for_feed_state("running")
        assert service.get("/documents/item/1").json["id"] == 1
        assert service.post("/resend/item?ids=1").json["sent"] == 1
        service.stop()
