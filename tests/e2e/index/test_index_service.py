"""`serve` with `datasets.NAME.index`, against a mock cluster."""

import json

import pytest

from harness.host_pair import HostPair
from harness.rowfold import Rowfold
from harness.service import Service


def get_index_status(service):
    return service.get_dataset_status()["index"]


def get_faults(service):
    return {fault["kind"]: fault for fault in service.get_status()["faults"]}


def wait_for_database_match(service, cluster):
    service.wait_for(lambda: cluster.get_documents("item") == service.rowfold.build_expected(),
                     "the expected documents")


def test_service_exports_loads_and_reports_without_credentials(db, cluster, service):
    cluster.credentials = "ann:secret"
    url = cluster.url.replace("//", "//ann:secret@")
    service.configure({"item": {**db.create_items(5), "index": {"url": url}}}, feed={"stuck_after": "1s"})
    service.start()
    wait_for_database_match(service, cluster)

    cluster.item_fault = lambda key: 400 if key == "2" else None
    db.execute("UPDATE item SET body = 'new'")
    service.wait_for_critical_fault("the index of `item` has 1 rejected key")
    status = get_index_status(service)
    assert (status["url"], status["index"]) == (cluster.url, cluster.aliases["item"])
    assert [(entry["key"], entry["reason"]) for entry in status["rejected"]] == [
        ("2", "item_fault: injected by the test")]
    assert b'rowfold_index_rejected_keys{dataset="item"} 1\n' in service.get("/metrics").body
    cluster.item_fault = lambda key: None
    wait_for_database_match(service, cluster)

    cluster.bulk_fault = lambda body: 503
    db.execute("DELETE FROM item WHERE id = 1")
    service.wait_for_critical_fault("the index of `item` is stuck.*status 503")
    assert get_index_status(service)["lag_seconds"] > 1
    assert "secret" not in service.log + json.dumps(service.get_status())
    cluster.bulk_fault = lambda body: None
    wait_for_database_match(service, cluster)
    service.wait_for(lambda: not get_faults(service), "the faults to end")
    assert len(service.list_runs()) == 1 and len(cluster.indexes) == 1


@pytest.mark.extended
def test_reload_keeps_load_and_schema_change_rebuilds(db, rowfold, cluster, service):
    dataset = {**db.create_items(5), "index": {"url": cluster.url}}
    service.initialize({"item": dataset})
    cluster.is_index_overloaded = lambda name: True
    service.start()
    load = service.wait_for(lambda: get_index_status(service)["load"], "the load")
    service.configure({"item": {**dataset, "shards": 2}})
    assert "reloaded" in service.reload()
    service.configure({"item": {**dataset, "index": {"url": cluster.url, "mapping": "absent.json"}}})
    assert "`index.mapping`" in service.reload()
    service.wait_for_feed_state("running")
    cluster.is_index_overloaded = lambda name: False
    wait_for_database_match(service, cluster)
    assert list(cluster.indexes) == [load["index"]] and len(service.list_runs()) == 1

    db.execute("ALTER TABLE item MODIFY id BIGINT UNSIGNED")
    service.wait_for(lambda: get_index_status(service)["previous"] == load["index"], "the new index")
    assert cluster.indexes[cluster.aliases["item"]]["mappings"]["properties"]["id"]["type"] == "unsigned_long"

    service.configure({"item": {**dataset, "fields": {"id": "id", "_id": "body"}}})
    service.reload()
    service.wait_for(lambda: "rename the field" in (get_index_status(service)["problem"] or ""), "the fault")
    assert "index_outdated" in get_faults(service) and len(service.list_runs()) == 2


@pytest.mark.extended
def test_dataset_without_feed_is_loaded_from_each_run(db, cluster, service):
    service.configure({"item": {**db.create_items(5), "topic": False, "index": {"url": cluster.url}}})
    service.start(feed_state="off")
    wait_for_database_match(service, cluster)
    service.wait_for_run(1)
    db.execute("DELETE FROM item WHERE id = 1")
    service.rowfold.export()
    wait_for_database_match(service, cluster)


@pytest.mark.extended
def test_second_host_keeps_index_only_after_takeover(db, tmp_path, transport, feed, cluster, service):
    datasets = {"item": {**db.create_items(5), "index": {"url": cluster.url}}}
    (tmp_path / "second").mkdir()
    with Rowfold(tmp_path / "second", db) as second_rowfold:
        second_service = Service(second_rowfold)
        for host, is_standby in [(service, False), (second_service, True)]:
            kafka = feed.kafka and {"bootstrap.servers": feed.kafka.address}
            host.configure(datasets, feed={"standby": is_standby}, kafka=kafka)
        if feed.kafka:
            feed.kafka.create_topic("item", 3)
        service.start()
        second_service.start(feed_state="standby")
        wait_for_database_match(service, cluster)
        first_index = cluster.aliases["item"]
        assert get_index_status(second_service)["state"] == "standby" and not second_service.list_runs()

        service.stop()
        second_service.post("/feed/resume")
        db.execute("UPDATE item SET body = 'after the takeover' WHERE id = 1")
        wait_for_database_match(second_service, cluster)
        # A position in feed files is valid only on their host.
        assert (cluster.aliases["item"] == first_index) == (transport == "kafka")
        second_service.stop()


@pytest.mark.extended
def test_elected_host_follows_same_index_after_crash(db, tmp_path, kafka, cluster):
    for topic in ("item", "item.control"):
        kafka.create_topic(topic, 3)
    with HostPair(tmp_path, db) as hosts:
        hosts.configure({"item": {**db.create_items(5), "index": {"url": cluster.url}}}, kafka.address)
        publisher, standby = hosts.start()
        wait_for_database_match(publisher, cluster)
        assert get_index_status(standby)["state"] == "standby"
        publisher.process.kill()
        db.execute("DELETE FROM item WHERE id = 1")
        wait_for_database_match(standby, cluster)
        assert list(cluster.indexes) == [get_index_status(standby)["index"]]
        standby.stop()


def test_invalid_settings_are_refused_without_url(db, rowfold):
    dataset = db.create_items(1)
    for indexes, message in [([{"alias": "a"}], "needs a `url`"),
                             ([{"url": "http://ann:se/cret@localhost"}], "percent-encoded"),
                             ([{"url": "http://localhost", "alias": "A"}], "cannot be an alias"),
                             ([{"url": "http://localhost", "alias": "a"}] * 2, "has the alias `a` too")]:
        rowfold.configure({f"item{number}": {**dataset, "index": index}
                           for number, index in enumerate(indexes)})
        log = rowfold.run("export", status=2).stderr
        assert message in log and "cret" not in log
