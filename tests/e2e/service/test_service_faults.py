"""/status lists every current fault, and /healthz fails only for the critical ones."""

import pytest

from harness import wait_until
from harness.database import PASSWORD
from harness.fault_proxy import FaultProxy

OVERSIZE_BODY_SQL = "REPEAT('x', 1100000)"


def get_faults(service):
    return {fault["kind"]: fault for fault in service.get_status()["faults"]}


def wait_for_fault(service, kind):
    return service.wait_for(lambda: get_faults(service).get(kind), f"the fault {kind}")


def wait_until_no_faults(service):
    service.wait_for(lambda: not get_faults(service), "every fault to clear")


def get_fault_metrics(service):
    return {line for line in service.get("/metrics").body.decode().splitlines()
            if line.startswith("rowfold_fault{")}


@pytest.fixture
def proxy(db):
    with FaultProxy(db.server) as fault_proxy:
        fault_proxy.source = {"socket": None, "host": "127.0.0.1", "port": fault_proxy.port}
        yield fault_proxy


def test_concurrent_faults_are_all_listed_and_clear_independently(db, rowfold, service):
    service.initialize({"item": db.create_items(5)}, max_document="1MiB")
    status = service.start().get_status()
    [(server_name,)] = db.execute_on_source("SELECT CONCAT(@@hostname, ':', @@port)")
    assert (status["faults"], status["feed"]["server"]) == ([], server_name)

    db.execute(f"UPDATE item SET body = {OVERSIZE_BODY_SQL} WHERE id = 2")
    service.post("/export/item", status=202)
    valid_config = rowfold.config_path.read_text()
    rowfold.config_path.write_text(valid_config.replace("threads:", "threds:"))
    service.reload()
    assert "threds" in get_faults(service)["reload_refused"]["message"]
    assert "max_document" in wait_for_fault(service, "export_failing")["message"]
    assert wait_for_fault(service, "failed_keys")["dataset"] == "item"
    assert get_fault_metrics(service) >= {'rowfold_fault{kind="reload_refused"} 1',
                                          'rowfold_fault{kind="export_failing",dataset="item"} 1',
                                          'rowfold_fault{kind="failed_keys",dataset="item"} 1'}
    assert service.get("/healthz").json == {"healthy": True, "problems": []}

    db.execute("UPDATE item SET body = '' WHERE id = 2")
    service.wait_for(lambda: "failed_keys" not in get_faults(service), "the key to be published")
    rowfold.config_path.write_text(valid_config)
    rowfold.export()
    assert get_faults(service).keys() & {"export_failing", "reload_refused"} == {"reload_refused"}
    service.reload()
    wait_until_no_faults(service)
    assert get_fault_metrics(service) == set()


def test_dataset_that_cannot_bind_is_critical_unless_paused(db, service):
    db.create_items(5)
    datasets = {"item": {"table": "item", "fields": ["id", "body"]},
                "other": db.create_items(1, table="other")}
    service.initialize(datasets, feed={"stuck_after": "1s"})
    service.start()
    db.execute("ALTER TABLE item CHANGE body renamed LONGTEXT")
    service.wait_for_critical_fault("definition of `item`.*body")
    assert [fault["dataset"] for fault in service.get_status()["faults"]
            if fault["kind"] == "bind_failing"] == ["item"]
    assert "body" in service.get_dataset_status()["feed"]["problem"]
    assert b"body" not in service.get("/healthz", 503).body + service.get("/metrics").body
    service.post("/feed/pause")
    assert not get_faults(service)["bind_failing"]["critical"]
    db.execute("ALTER TABLE item CHANGE renamed body LONGTEXT")
    service.post("/feed/resume")
    wait_until_no_faults(service)


def test_refused_connections_are_reported_while_open_ones_work(db, proxy, service):
    service.initialize({"item": db.create_items(1)}, source=proxy.source)
    service.start()
    proxy.rejects_connections = True
    assert "127.0.0.1" in wait_for_fault(service, "source_unavailable")["message"]
    assert service.get("/healthz").json["healthy"]
    proxy.rejects_connections = False
    wait_until_no_faults(service)


@pytest.mark.parametrize("feed_state", ["starting", "paused", "standby", "off"])
def test_source_outage_is_reported_while_feed_is_not_running(db, proxy, service, feed_state):
    dataset = db.create_items(1) | ({"topic": False} if feed_state == "off" else {})
    service.configure({"item": dataset}, feed={"standby": feed_state == "standby"},
                      source=proxy.source | db.create_account())
    proxy.rejects_connections = True
    service.start(feed_state=None)
    if feed_state == "paused":
        service.post("/feed/pause")
    assert PASSWORD not in wait_for_fault(service, "source_unavailable")["message"]
    status = service.get_status()
    assert (status["feed"]["state"], status["healthy"]) == (feed_state, True)


def test_feed_that_cannot_start_is_critical(db, service):
    service.initialize({"item": db.create_items(1)}, feed={"stuck_after": "100ms"})
    other_feed = service.spawn_process()
    wait_until(lambda: "following changes" in other_feed.stderr, "the other feed to start")
    service.start(feed_state=None)
    service.wait_for_critical_fault("cannot start the feed: another feed")
    assert "cannot start the feed" in service.get("/healthz", 503).json["problems"]
    assert service.get_status()["feed"]["server"] is None
    service.post("/feed/pause")
    assert "feed_start_failing" not in get_faults(service)


def test_kafka_outage_is_reported_without_pending_keys(kafka, item_service):
    kafka.stop_broker()
    assert not wait_for_fault(item_service, "kafka_unavailable")["critical"]
    assert "Kafka" in item_service.get_status()["feed"]["problem"]
    kafka.start_broker()
    wait_until_no_faults(item_service)


def test_failing_sweep_publisher_and_dictionary_are_reported(db, service, tagged_config):
    service.initialize(*tagged_config)
    service.start().post("/resend/item?ids=1")
    db.execute_unlogged("RENAME TABLE tag TO moved")
    service.post("/dictionaries/tag/refresh", status=503)
    assert get_faults(service)["dictionary_failing"]["dictionary"] == "tag"
    service.send_request("POST", "/sweep/item")
    assert wait_for_fault(service, "sweep_failing")["dataset"] == "item"
    with service.open_socket(b"POST /resend/item?ids=1 HTTP/1.0\r\nContent-Length: 0\r\n\r\n"):
        assert "tag" in wait_for_fault(service, "publish_failing")["message"]
        db.execute_unlogged("RENAME TABLE moved TO tag")
        service.post("/dictionaries/tag/refresh")
        service.wait_for(lambda: get_faults(service).keys() <= {"bind_failing"}, "the faults to clear")
