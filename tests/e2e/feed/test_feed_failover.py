"""At most one host publishes at a time, and failover loses no changes."""

import contextlib
import signal
import sqlite3
import time

import pytest

from harness.rowfold import Rowfold
from harness.service import Service
from harness.sources import FLAVORS


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def first_host(rowfold, kafka):
    host = Service(rowfold)
    host.kafka = kafka
    return host


@pytest.fixture
def second_host(db, first_host, tmp_path):
    (tmp_path / "second").mkdir()
    with Rowfold(tmp_path / "second", db) as second_rowfold:
        host = Service(second_rowfold)
        host.kafka = first_host.kafka
        host._topics = first_host._topics
        yield host


def set_up_hosts(db, first_host, second_host, changes="binlog", standby=True, **settings):
    datasets = {"item": db.create_items(50)}
    first_host.configure(datasets, changes=changes, feed={"sweep": "100ms"}, **settings)
    second_host.configure(datasets, changes=changes, feed={"sweep": "100ms", "standby": standby}, **settings)
    for host in (first_host, second_host):
        host.rowfold.run("export")
    first_host.start()


def test_standby_exports_but_does_not_publish(db, first_host, second_host):
    set_up_hosts(db, first_host, second_host)
    second_host.start(feed_state="standby")
    assert "standby" in second_host.post("/resend/item?ids=1", status=503).json["error"]
    assert "standby" in second_host.rowfold.run("feed", "--once", status=1).stderr
    second_host.post("/export/item", status=202)
    second_host.wait_for_run(2)
    first_host.stop()
    db.execute("UPDATE item SET body = 'unsent' WHERE id = 1")
    assert second_host.get("/healthz").json["healthy"]
    assert second_host.read_messages() == []


def test_second_publisher_is_rejected_while_first_holds_lock(db, first_host, second_host):
    set_up_hosts(db, first_host, second_host, standby=False)
    assert "another host" in second_host.rowfold.run("feed", "--once", status=1).stderr
    second_host.start(feed_state=None)
    second_host.wait_for_log("another host is publishing")
    db.execute("UPDATE item SET body = 'once' WHERE id = 1")
    first_host.wait_for_replay_match()
    assert [message.key for message in first_host.read_messages()] == ["1"]


@pytest.mark.parametrize("changes", ["binlog", "sweep"])
def test_promotion_after_sigkill_loses_no_changes(db, first_host, second_host, changes):
    set_up_hosts(db, first_host, second_host, changes)
    second_host.start(feed_state="standby")
    db.execute("CREATE TABLE original AS SELECT * FROM item; UPDATE item SET body = 'interim' WHERE id <= 10;"
               "INSERT INTO item VALUES (100, 'temporary')")
    first_host.wait_for_replay_match()
    db.execute("UPDATE item SET body = 'in flight' WHERE id > 40")
    first_host.process.kill()
    # Restores the values in the standby's run, so only the topic shows that consumers have other values.
    db.execute("UPDATE item JOIN original USING (id) SET item.body = original.body WHERE id <= 10;"
               "DELETE FROM item WHERE id IN (20, 100)")
    second_host.post("/feed/resume")
    second_host.wait_for_replay_match()
    first_host.assert_replay_matches_database()


def test_host_reconciles_messages_published_by_other_host(db, first_host, second_host):
    set_up_hosts(db, first_host, second_host, "sweep", standby=False)
    [(original_body,)] = db.execute("SELECT body FROM item WHERE id = 1")
    first_host.stop()
    second_host.run_once()
    # Simulates a clock 1 hour ahead on the second host. The first host's next version must still be higher.
    state_path = second_host.rowfold.data_dir / "state" / "feed.db"
    with contextlib.closing(sqlite3.connect(state_path)) as state_db, state_db:
        state_db.execute("REPLACE INTO facts SELECT id, 'version', ? FROM scopes WHERE kind = 'dataset'",
                         [int((time.time() + 3600) * 1e6)])
    db.execute("UPDATE item SET body = 'second host' WHERE id = 1")
    second_host.run_once()
    assert second_host.read_new_messages()["1"].version > (time.time() + 3000) * 1e6
    db.execute("UPDATE item SET body = %s WHERE id = 1", [original_body])
    first_host.run_once()
    first_host.assert_replay_matches_database()


def test_promoted_standby_stores_refs_locally(db, first_host, second_host):
    set_up_hosts(db, first_host, second_host, kafka={"message.max.bytes": 100_000})
    db.execute("UPDATE item SET body = REPEAT('x', 200000) WHERE id = 1")
    first_host.wait_for_replay_match()
    first_host.process.kill()
    second_host.start(feed_state="standby").post("/feed/resume")
    [ref_path] = (first_host.rowfold.data_dir / "refs").iterdir()
    standby_ref_path = second_host.rowfold.data_dir / "refs" / ref_path.name
    second_host.wait_for(standby_ref_path.exists, "the ref file on the standby")
    assert second_host.get(f"/refs/{ref_path.name}").body == ref_path.read_bytes()


def test_host_stops_publishing_after_losing_lock(db, first_host, second_host):
    set_up_hosts(db, first_host, second_host)
    second_host.start(feed_state="standby")
    first_host.process.send_signal(signal.SIGSTOP)
    [(lock_connection_id,)] = db.execute(f"SELECT IS_USED_LOCK('rowfold:{db.name}.item')")
    db.kill_connection(lock_connection_id)
    second_host.post("/feed/resume")
    second_host.wait_for_feed_state("running")
    db.execute("UPDATE item SET body = 'once' WHERE id = 1")
    second_host.wait_for_replay_match()
    first_host.process.send_signal(signal.SIGCONT)
    first_host.wait_for_log("lost the publisher's lock")
    first_host.wait_for(lambda: "another host" in (first_host.get_dataset_status()["feed"]["problem"] or ""),
                        "the lock conflict in /status")
    assert first_host.get_dataset_status()["feed"]["sent"] == 0
