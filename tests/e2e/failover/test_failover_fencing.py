"""Of two hosts on different servers, one continues publishing and corrects the other's messages."""

import contextlib
import signal
import sqlite3
import time

import pytest

from failover_fixture import DATASETS, LONG_DELAY_SECONDS
from harness.feed import diff_documents
from harness.rowfold import BINARY, Rowfold
from harness.service import Service
from kafka import MockKafka


@pytest.fixture
def primary_host(failover):
    with MockKafka(BINARY.with_name("mock_kafka")) as failover.service.kafka:
        failover.configure()
        failover.rowfold.run("export")
        yield failover.service


@pytest.fixture
def replica_host(db, pair, primary_host, tmp_path):
    """Reads a replica that is running, but applies no further changes."""
    pair.start_replication(LONG_DELAY_SECONDS)
    (tmp_path / "second").mkdir()
    with Rowfold(tmp_path / "second", db) as rowfold:
        host = Service(rowfold)
        host.kafka, host._topics = primary_host.kafka, primary_host._topics
        host.configure(DATASETS, source={"host": "127.0.0.1", "port": pair.replica.port, "user": "reader",
                                         "tls": "off"})
        rowfold.run("export")
        yield host


def read_last_records(host):
    return {record.key.decode(): record for record in host.kafka.read_topic("item")}


def wait_for_replay_match(active_host):
    """Reads with kcat, because `read_messages` rejects the interleaved versions of two hosts."""
    expected = active_host.rowfold.build_expected()

    def is_replay_equal():
        documents = active_host.rowfold.read_latest_run().get_lines_by_key()
        documents |= {key: record.value and record.value.decode()
                      for key, record in read_last_records(active_host).items()}
        return not diff_documents({key: text for key, text in documents.items() if text}, expected)
    active_host.wait_for(is_replay_equal, "the run and the topic to equal the active host's database")


def wait_until_stopped(fenced_host, pair):
    feed_error = fenced_host.wait_for(lambda: fenced_host.get_dataset_status()["feed"]["problem"],
                                      "a feed error in /status")
    assert "another host" in feed_error
    assert all(f":{server.port}" in feed_error for server in pair.servers), feed_error


def test_host_on_lagging_replica_stops(db, pair, failover, primary_host, replica_host):
    replica_host.start()
    replica_host.post("/resend/item?ids=3")
    # A suspended `replica_host` cannot detect `primary_host`, so the resend can overwrite newer messages.
    replica_host.process.send_signal(signal.SIGSTOP)
    primary_host.start()
    db.execute("UPDATE item SET body = 'primary' WHERE id <= 10; DELETE FROM item WHERE id = 11")
    wait_for_replay_match(primary_host)
    resend = replica_host.rowfold.start("resend", "item", "--all")
    replica_host.process.send_signal(signal.SIGCONT)
    wait_until_stopped(replica_host, pair)
    resend.kill()
    wait_for_replay_match(primary_host)
    assert primary_host.get_dataset_status()["feed"]["problem"] is None


def test_host_on_replica_does_not_start_after_recent_message(failover, primary_host, replica_host):
    failover.update_item(1, "primary")
    primary_host.run_once()
    assert "another host" in replica_host.run_once(status=1).stderr
    assert "another host" in replica_host.rowfold.run("resend", "item", "1", status=1).stderr
    assert len(primary_host.kafka.read_topic("item")) == 1


def test_own_message_does_not_delay_start_on_replica(pair, failover, primary_host):
    failover.update_item(1, "primary")
    primary_host.run_once()
    pair.wait_for_replica()
    failover.address.move_to(pair.replica)
    primary_host.run_once()


def test_later_host_has_precedence_between_writable_servers(db, pair, failover, primary_host, replica_host):
    pair.replica.run_sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0")
    fenced_host, active_host = replica_host, primary_host
    fenced_host.start()
    fenced_host.post("/resend/item?ids=3")
    active_host.start()
    active_host.wait_for_log("sweeping")
    # `active_host` is idle, so only its corrections can stop `fenced_host`.
    pair.replica.run_sql(f"USE {db.name}; UPDATE item SET body = 'diverged' WHERE id <= 10;"
                         "DELETE FROM item WHERE id = 11; INSERT INTO item VALUES (100, 'diverged')")
    wait_until_stopped(fenced_host, pair)
    wait_for_replay_match(active_host)
    last_records = read_last_records(active_host)
    assert last_records["1"].headers["cause"] == "sweep"
    assert all(int(record.headers["version"]) <= int(last_records[record.key.decode()].headers["version"])
               for record in active_host.kafka.read_topic("item"))
    assert active_host.get_dataset_status()["feed"]["problem"] is None

    # After a restart, `fenced_host` must apply the messages of `active_host`, and then has precedence.
    fenced_host.stop()
    fenced_host.start()
    wait_until_stopped(active_host, pair)
    fenced_host.wait_for(lambda: b"diverged" in (read_last_records(fenced_host)["100"].value or b""),
                         "key 100")


def test_start_corrects_other_hosts_messages_with_lower_versions(db, pair, primary_host, replica_host):
    pair.replica.run_sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0")
    primary_host.run_once()
    replica_host.run_once()
    # Simulates a clock 1 hour ahead on the primary's host.
    state_path = primary_host.rowfold.data_dir / "state" / "feed.db"
    with contextlib.closing(sqlite3.connect(state_path)) as state_db, state_db:
        state_db.execute("REPLACE INTO facts SELECT id, 'version', ? FROM scopes WHERE kind = 'dataset'",
                         [int((time.time() + 3600) * 1e6)])
    pair.replica.run_sql(f"USE {db.name}; UPDATE item SET body = 'diverged' WHERE id = 1")
    replica_host.run_once()
    assert b"diverged" in read_last_records(replica_host)["1"].value
    primary_host.run_once()
    primary_host.assert_replay_matches_database()
