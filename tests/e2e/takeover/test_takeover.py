"""`feed.failover: auto` on the mock cluster, which has transactions but writes no markers."""

import json
import socket

import pytest

from harness.sources import FLAVORS


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.mark.parametrize("feed, kafka, message", [
    ({}, None, "`auto` needs `kafka`"),
    ({"standby": True}, {"bootstrap.servers": "127.0.0.1:1"}, "remove `standby: true`"),
    ({"failover_timeout": "1s"}, {"bootstrap.servers": "127.0.0.1:1"}, "expected 2s to 10m"),
    ({"control_topic": "item"}, {"bootstrap.servers": "127.0.0.1:1"}, "is the topic of `item`"),
])
def test_invalid_configuration_is_rejected_with_its_line(rowfold, feed, kafka, message):
    rowfold.configure({"item": {"table": "item"}}, feed={"failover": "auto", **feed}, kafka=kafka)
    stderr = rowfold.run("feed", status=2).stderr
    assert message in stderr and "rowfold.yaml:" in stderr


def test_standby_forwards_keys_mirrors_refs_and_takes_over(db, pair, mock_kafka):
    pair.configure({"item": db.create_items(20)}, mock_kafka.address, kafka={"message.max.bytes": 100_000})
    publisher, standby = pair.start()
    host_name = socket.gethostname()
    assert standby.get("/healthz").json == {"healthy": True, "publisher": host_name, "problems": []}
    assert f'rowfold_feed_publisher{{host="{host_name}"}} 1' in standby.get("/metrics").body.decode()

    assert standby.post("/resend/item?ids=1,999").json == {"sent": 1, "deleted": ["999"]}
    assert {"1", "999"} <= {message.key for message in standby.read_messages() if message.cause == "resend"}

    db.execute("UPDATE item SET body = REPEAT('x', 1000000) WHERE id = 2")
    publisher.wait_for_replay_match()
    [ref_path] = (publisher.rowfold.data_dir / "refs").iterdir()
    db.execute("UPDATE item SET body = 'in flight' WHERE id > 10")
    publisher.process.kill()
    db.execute("DELETE FROM item WHERE id = 3")
    standby.wait_for_feed_state("running")
    assert standby.get(f"/refs/{ref_path.name}").body == ref_path.read_bytes()
    pair.wait_for_replay_match(standby)

    # A consumer with no local copy, for which the first host's URL is dead.
    ref_path.unlink()
    assert "x" * 1_000_000 in publisher.rowfold.run("tail", "item", "--exit", "--trust", standby.url).stdout
    standby.stop()


@pytest.mark.extended
@pytest.mark.skip_if_trait("select-only", "the publisher's periodic sweeps would find the write")
def test_standby_export_repairs_unlogged_write(db, pair, mock_kafka):
    pair.configure({"item": db.create_items(20)}, mock_kafka.address)
    _, standby = pair.start()
    pair.wait_until_idle()
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 1")
    standby.rowfold.run("export")
    pair.wait_for_replay_match(standby)
    assert [message.key for message in standby.read_messages()] == ["1"]
    pair.stop()


@pytest.mark.extended
def test_commands_forward_to_the_publisher_or_publish_themselves(db, pair, mock_kafka):
    pair.configure({"item": db.create_items(5)}, mock_kafka.address)
    publisher, other_host = pair.hosts
    for host in pair.hosts:
        host.rowfold.run("export")
    publisher.start()
    assert json.loads(other_host.rowfold.run("resend", "item", 1, 9).stdout) == {"sent": 1, "deleted": ["9"]}
    assert "is publishing" in other_host.run_once(status=1).stderr
    publisher.stop()
    db.execute("UPDATE item SET body = 'changed' WHERE id = 2")
    assert other_host.run_once_and_verify()["2"].document["body"] == "changed"
    # A host that follows its own term needs no sweep, and repeats no message.
    assert "`: this host was elected" not in other_host.run_once().stderr
    assert other_host.read_new_messages() == {}


@pytest.mark.extended
def test_standby_is_unhealthy_while_no_host_publishes(db, pair, mock_kafka):
    pair.configure({"item": db.create_items(5)}, mock_kafka.address)
    publisher, standby = pair.start()
    standby.post("/feed/pause")
    publisher.stop()
    [(is_locked,)] = db.execute_on_source(f"SELECT GET_LOCK('rowfold:{db.name}.item', 10)")
    assert is_locked
    standby.post("/feed/resume")
    standby.wait_for_critical_fault("no host is known to have published")
    assert standby.get_status()["feed"]["publisher"] is None
    assert 'rowfold_feed_publisher{host=""} 0' in standby.get("/metrics").body.decode()
    db.execute_on_source(f"DO RELEASE_LOCK('rowfold:{db.name}.item')")
    standby.wait_for_feed_state("running")
    standby.wait_until_healthy()
    standby.stop()
