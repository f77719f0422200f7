"""Messages, topic settings and topic changes on one real broker."""

import hashlib
import json
import re
import time

import pytest

from harness import wait_until
from harness.brokers import requires_kafka
from harness.feed import parse_messages
from harness.rowfold import BINARY
from harness.service import edit_manifest
from kafka import MockKafka

pytestmark = [requires_kafka, pytest.mark.xdist_group("single_broker")]

HOUR_MS = 3_600_000


@pytest.fixture
def kafka(single_broker):
    return single_broker


def test_java_client_reads_the_messages_and_computes_the_same_partitions(db, kafka, feed):
    feed.create_topic(7)
    db.execute("CREATE TABLE word (name VARCHAR(40) COLLATE utf8mb4_bin PRIMARY KEY);"
               "INSERT INTO word VALUES (''), ('é'), ('日本語'), ('😀')")
    db.fill_table("word", 39, "REPEAT('k', n)")
    feed.configure({"word": {"table": "word", "topic": feed.topic}}, kafka=feed.build_properties())
    feed.run_once()
    feed.publish("DELETE FROM word WHERE name = 'é'")
    records = feed.read_records()
    assert [record.partition for record in records] == [
        kafka.client.compute_partition(record.key, 7) for record in records]
    assert len({record.partition for record in records}) == 7
    assert [(record.key.decode(), record.headers["op"]) for record in records if record.value is None] == [
        ("é", "delete")]
    assert feed.find_java_differences() == {}


def test_feed_waits_for_a_missing_topic_and_does_not_create_it(db, rowfold, kafka, feed):
    feed.configure_items(5)
    assert f"there is no topic `{feed.topic}`" in rowfold.run("check").stdout
    feed.start()
    feed.wait_for_log(f"topic `{feed.topic}` does not exist")
    assert feed.topic not in kafka.client.list_topics()
    feed.create_topic()
    feed.wait_for_java_match()
    assert feed.stop()["item"].failed == 0


def test_document_over_the_topic_limit_is_published_as_ref(db, rowfold, feed):
    feed.create_topic(1, {"max.message.bytes": 50_000})
    feed.initialize_items(20, {"compression.codec": "none"})
    assert "accepts at most 50000 bytes" in rowfold.run("check").stdout
    feed.publish("UPDATE item SET body = REPEAT('x', IF(id = 7, 200000, 9000))")
    feed.assert_replay_matches_database()
    records = feed.read_records()
    assert len({record.key for record in records}) == 20
    [ref_record] = (record for record in records if record.headers["op"] == "ref")
    expected_hash = hashlib.sha256(str(rowfold.build_expected()["7"]).encode()).hexdigest()
    assert json.loads(ref_record.value)["_ref"]["sha256"] == expected_hash


def test_quota_delays_messages_and_fails_no_key(db, kafka, feed):
    feed.create_topic()
    kafka.client.set_produce_quota(feed.topic, 200_000)
    run = feed.initialize_items(60, {"client.id": feed.topic, "compression.codec": "none",
                                     "debug": "protocol", "batch.size": 50_000, "max.in.flight": 1})
    process = feed.publish("UPDATE item SET body = REPEAT('x', 10000)")
    round_trip_times_ms = re.findall(r"Received ProduceResponse .* rtt ([\d.]+)ms", process.stderr)
    assert sum(map(float, round_trip_times_ms)) > 300, "the broker did not throttle the producer"
    assert " 0 failed" in process.stderr
    assert feed.find_java_differences(run) == {}


def test_check_reports_the_topic_settings(rowfold, kafka, feed):
    feed.create_topic(2, {"cleanup.policy": "compact,delete", "retention.ms": 2 * HOUR_MS,
                          "delete.retention.ms": HOUR_MS, "retention.bytes": 5_000_000})
    feed.configure_items(1)
    report = rowfold.run("check").stdout
    for text in ("has 2 partitions", "retains messages for 2", "retains deletes for", "retains only 5.0",
                 "may read and write"):
        assert text in report
    assert feed.read_records() == []


def test_position_removed_by_retention_is_an_error_and_feed_continues(rowfold, kafka, feed):
    feed.create_topic(1)
    old_run = feed.initialize_items(5)
    feed.publish("DELETE FROM item WHERE id = 1")
    kafka.client.configure_topic(feed.topic, {"retention.ms": 1})
    wait_until(lambda: not feed.read_records(), "retention to delete the records")
    kafka.client.configure_topic(feed.topic, {"retention.ms": -1})
    assert "no longer retains" in feed.run_tail(old_run, status=1).stderr
    rowfold.export()
    assert "published again" not in feed.publish("DELETE FROM item WHERE id = 2").stderr
    feed.assert_replay_matches_database()


def test_compaction_keeps_the_replay_right_until_it_removes_deletes(rowfold, kafka, feed):
    feed.create_topic(1, {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0})
    old_run = feed.initialize_items(5)
    feed.publish("UPDATE item SET body = 'first'")
    feed.publish("UPDATE item SET body = 'second'; DELETE FROM item WHERE id = 1")

    def wait_for_compaction(is_removed):
        def is_compacted():
            resend = rowfold.run("resend", "item", 5)  # only closed segments are compacted
            assert "published again" not in resend.stderr
            return not any(map(is_removed, feed.read_records()))
        wait_until(is_compacted, "compaction")

    wait_for_compaction(lambda record: record.value and b"first" in record.value)
    feed.assert_replay_matches_database()
    kafka.client.configure_topic(feed.topic, {"delete.retention.ms": 1})
    feed.publish("DELETE FROM item WHERE id = 2")
    wait_for_compaction(lambda record: record.key == b"2")
    tail = feed.run_tail(old_run, status=1)
    assert "delete.retention.ms" in tail.stderr and tail.stdout == ""
    assert feed.run_tail(rowfold.export()).stdout == ""


def test_tail_and_bootstrap_are_right_after_partitions_are_added(db, rowfold, kafka, feed):
    feed.create_topic(4)
    feed.initialize_items(200)
    feed.publish("UPDATE item SET body = 'first'")
    kafka.client.set_partition_count(feed.topic, 6)
    wait_until(lambda: len(kafka.client.describe_topic(feed.topic)) == 6, "the new partitions")
    kafka.wait_until_in_sync(feed.topic)
    feed.publish("UPDATE item SET body = 'second'; DELETE FROM item WHERE id % 10 = 0")
    records = feed.read_records()
    assert len({(record.key, record.partition) for record in records}) > 250, "too few keys have moved"
    feed.assert_replay_matches_database()
    assert {message.key for message in feed.read_messages()} == {str(key) for key in range(1, 201)}

    # Digests that a bootstrap took from an older message would hide this change from a sweep.
    db.execute("UPDATE item SET body = 'first'")
    for path in rowfold.data_dir.glob("state/feed.db*"):
        path.unlink()
    feed.configure_items(changes="sweep")
    feed.run_once()
    feed.assert_replay_matches_database()


def publish_to_new_topic(feed, record_count):
    for _ in range(record_count):
        feed.cluster.client.produce_record(feed.topic, b"other", b"application")


@pytest.mark.parametrize("new_record_count", [0, 8], ids=["shorter", "past_old_offsets"])
def test_recreated_topic_fails_tail_and_is_published_again(rowfold, feed, new_record_count):
    feed.create_topic(1)
    feed.initialize_items(5)
    feed.publish("UPDATE item SET body = 'first'")
    run = rowfold.export()
    feed.publish("UPDATE item SET body = 'second' WHERE id = 1; DELETE FROM item WHERE id = 2")
    feed.recreate_topic(1)
    publish_to_new_topic(feed, new_record_count)
    assert "re-created" in feed.run_tail(run, status=1).stderr
    assert "5 keys are published again" in feed.run_once().stderr
    assert "re-created" in feed.run_tail(run, status=1).stderr
    messages = feed.read_messages()
    assert {message.key: message.text for message in messages} == {"2": None, **rowfold.build_expected()}
    assert "published again" not in feed.run_once().stderr
    rowfold.export()
    feed.publish("DELETE FROM item WHERE id = 3")
    feed.assert_replay_matches_database()


def test_topic_recreated_after_its_first_messages_is_published_again(feed):
    feed.create_topic()
    run = feed.initialize_items(5)
    feed.publish("DELETE FROM item WHERE id = 2")
    feed.recreate_topic()
    feed.run_once()
    assert feed.find_java_differences(run) == feed.find_java_differences() == {}


def test_topic_recreated_under_a_running_feed_and_tail(db, rowfold, feed):
    feed.create_topic()
    feed.configure_items(30)
    feed.run_once()
    run = rowfold.export()
    feed.start()
    tail = rowfold.start("tail", "item")
    db.execute("DELETE FROM item WHERE id <= 3")
    wait_until(lambda: tail.stdout.count("\n") >= 33, "the deletes")
    feed.recreate_topic(2)
    db.execute("UPDATE item SET body = 'new' WHERE id = 9")
    feed.wait_for_java_match()
    feed.wait_for_java_match(run)
    assert feed.stop()["item"].failed == 0
    assert feed.topic in tail.wait(1).stderr


def test_position_from_another_cluster_is_an_error(rowfold, feed):
    with MockKafka(BINARY.with_name("mock_kafka")) as other_cluster:
        other_cluster.create_topic(feed.topic, 3)
        run = feed.initialize_items(5, {"bootstrap.servers": other_cluster.address})
        feed.publish("DELETE FROM item WHERE id = 2")
    feed.create_topic()
    feed.configure_items()
    assert f"is in the cluster {feed.cluster.cluster_id}" in feed.run_tail(run, status=1).stderr
    feed.run_once()
    assert feed.find_java_differences(run) == {}


def test_timestamps_from_a_clock_that_is_ahead_do_not_invalidate_a_position(rowfold, feed):
    feed.create_topic(1)
    feed.initialize_items(5)
    feed.cluster.client.produce_record(feed.topic, b"other", b"",
                                       timestamp_ms=int(time.time() * 1000) + HOUR_MS // 2)
    rowfold.export()
    assert "published again" not in feed.publish("DELETE FROM item WHERE id = 2").stderr
    assert "published again" not in feed.run_once().stderr
    feed.assert_replay_matches_database()


def test_position_with_only_offsets_is_accepted(rowfold, feed):
    """Release 0.2.0 stored such positions."""
    feed.create_topic(settings={"cleanup.policy": "compact"})
    feed.initialize_items(5)
    feed.publish("UPDATE item SET body = 'new'")
    run = rowfold.export()
    with edit_manifest(run.directory) as manifest:
        del manifest["feed_position"]["cluster"], manifest["feed_position"]["times"]
    feed.publish("DELETE FROM item WHERE id = 2")
    assert [(message.op, message.key) for message in parse_messages(feed.run_tail(run).stdout)] == [
        ("delete", "2")]
