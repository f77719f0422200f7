"""Topic contents as read by an independent client, and feed behavior during Kafka outages."""

import hashlib
import json
import subprocess

import pytest

from harness.feed import WRITE_CAUSE

pytestmark = [pytest.mark.usefixtures("kafka"), pytest.mark.any_server]

OVERSIZED_UPDATE_SQL = "UPDATE item SET body = REPEAT('x', 1700000) WHERE id = 1"


def test_record_has_key_document_and_headers_and_delete_is_tombstone(db, rowfold, kafka, item_feed):
    db.execute("UPDATE item SET body = 'é' WHERE id = 1; DELETE FROM item WHERE id = 2")
    item_feed.run_once()
    rowfold.run("resend", "item", 3)
    records = sorted(kafka.read_topic("item"), key=lambda record: record.key)
    assert [(record.key, record.headers["op"], record.headers["cause"]) for record in records] == [
        (b"1", "upsert", WRITE_CAUSE), (b"2", "delete", WRITE_CAUSE), (b"3", "upsert", "resend")]
    assert [record.value for record in records[:2]] == ['{"id":1,"body":"é"}'.encode(), None]
    assert {record.key.decode(): int(record.headers["version"]) for record in records} == {
        message.key: message.version for message in item_feed.read_messages()}
    assert not list(rowfold.data_dir.glob("feed/item/*.jsonl*"))


def test_partitioning_matches_java_client(db, kafka, feed):
    feed.configure({"item": db.create_items(40) | {"topic": "renamed"}})
    feed.run_once()
    kafka.create_topic("java", 3)
    subprocess.run(["kcat", "-P", "-b", kafka.address, "-t", "java", "-K:", "-X", "partitioner=murmur2"],
                   input="".join(f"{key}:x\n" for key in range(1, 41)),
                   text=True, check=True, timeout=60)
    actual, expected = ({record.key: record.partition for record in kafka.read_topic(topic)}
                        for topic in ("renamed", "java"))
    assert actual == expected and len(set(actual.values())) == 3


def test_document_over_topic_limit_is_published_once_as_ref(db, rowfold, kafka, item_feed):
    db.execute(OVERSIZED_UPDATE_SQL)
    item_feed.run_once()
    db.execute("UPDATE item SET body = 'later' WHERE id = 2")
    assert item_feed.run_once_and_verify().keys() == {"1", "2"}

    ref_record, upsert_record = sorted(kafka.read_topic("item"), key=lambda record: record.key)
    assert (ref_record.headers["op"], upsert_record.headers["op"]) == ("ref", "upsert")
    document = str(rowfold.build_expected()["1"]).encode()
    ref = json.loads(ref_record.value)["_ref"]
    assert ref["url"]
    assert (ref["bytes"], ref["sha256"]) == (len(document), hashlib.sha256(document).hexdigest())


def test_document_rejected_by_broker_as_too_large_is_published_as_ref(db, kafka, item_feed):
    db.execute("UPDATE item SET body = REPEAT('x', 200000) WHERE id = 1")
    kafka.fail_produce_requests("MSG_SIZE_TOO_LARGE")
    assert item_feed.run_once_and_verify().keys() == {"1"}
    assert [record.headers["op"] for record in kafka.read_topic("item")] == ["ref"]


def test_tail_rejects_ref_with_corrupt_file(db, rowfold, kafka, item_feed):
    db.execute(OVERSIZED_UPDATE_SQL)
    item_feed.run_once()
    [record] = kafka.read_topic("item")
    [ref_path] = rowfold.data_dir.rglob(f"*{json.loads(record.value)['_ref']['sha256']}*")
    ref_path.write_bytes(ref_path.read_bytes().replace(b"xx", b"xy", 1))
    assert rowfold.run("tail", "item", "--from", "start", "--exit", status=1).stdout == ""


def test_transient_produce_errors_are_retried(db, kafka, item_feed):
    db.execute("UPDATE item SET body = 'new'")
    kafka.fail_produce_requests("NOT_ENOUGH_REPLICAS", "REQUEST_TIMED_OUT")
    assert len(item_feed.run_once_and_verify()) == 5


def test_feed_catches_up_after_broker_outage(db, kafka, item_feed):
    item_feed.start()
    kafka.stop_broker()
    db.execute("UPDATE item SET body = 'new'; DELETE FROM item WHERE id = 2")
    item_feed.wait_for_log("warn.*kafka")
    kafka.start_broker()
    item_feed.wait_for_replay_match()
    assert item_feed.stop()["item"].failed == 0
    assert item_feed.find_sweep_log_lines() == []


def test_once_blocks_while_kafka_is_down(db, kafka, item_feed):
    kafka.stop_broker()
    db.execute("DELETE FROM item WHERE id = 2")
    item_feed.process = item_feed.spawn_process("--once")
    item_feed.wait_for_log("warn.*kafka")
    kafka.start_broker()
    item_feed.process.wait()
    item_feed.assert_replay_matches_database()


def test_feed_stopped_during_outage_retains_pending_keys(db, kafka, item_feed):
    item_feed.start()
    kafka.stop_broker()
    db.execute("UPDATE item SET body = 'new'")
    item_feed.wait_for_log("warn.*kafka")
    assert item_feed.stop()["item"].sent == 0
    kafka.start_broker()
    assert len(item_feed.run_once_and_verify()) == 5


@pytest.mark.parametrize("position_known", [True, False], ids=["known_position", "unknown_position"])
def test_rule_5_export_succeeds_while_kafka_is_down(db, rowfold, kafka, feed, position_known):
    (feed.initialize if position_known else feed.configure)({"item": db.create_items(5)})
    kafka.stop_broker()
    db.execute("DELETE FROM item WHERE id = 1")
    rowfold.export().assert_documents_equal(rowfold.build_expected())
    db.execute("DELETE FROM item WHERE id = 2")
    kafka.start_broker()
    assert "2" in feed.run_once_and_verify()


def test_tail_fails_on_offset_removed_by_retention(db, rowfold, kafka, item_feed):
    db.execute("UPDATE item SET body = 'new'")
    item_feed.run_once()
    padding_records = "".join(f"0:{'x' * 500_000}\n" for _ in range(16))
    subprocess.run(["kcat", "-P", "-b", kafka.address, "-t", "item", "-p0", "-K:"],
                   input=padding_records, text=True, check=True, timeout=60)
    rowfold.run("tail", "item", "--from", rowfold.read_latest_run().directory, "--exit", status=1)


def test_error_names_unknown_kafka_property(db, feed):
    feed.configure({"item": db.create_items(1)}, kafka={"linger.mz": 5})
    assert "linger.mz" in feed.run_once(status=2).stderr


def test_delivery_slower_than_sweep_interval_terminates(db, kafka, feed):
    feed.initialize({"item": db.create_items(5)}, changes="sweep", feed={"sweep": "100ms"},
                    kafka={"linger.ms": 500})
    feed.start()
    db.execute("DELETE FROM item WHERE id = 1")
    feed.wait_for_replay_match()
    sweep_count = len(feed.find_sweep_log_lines())
    feed.wait_for(lambda: len(feed.find_sweep_log_lines()) > sweep_count + 20, "20 more sweeps")
    assert len(feed.read_messages()) <= 2
    assert feed.stop()["item"].pending == 0
