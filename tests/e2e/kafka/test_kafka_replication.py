"""Leader changes and broker failures in a real cluster of three nodes."""

import contextlib
import itertools
import threading

import pytest

from harness import wait_until
from harness.brokers import requires_kafka
from harness.feed import diff_documents, parse_messages

pytestmark = [requires_kafka, pytest.mark.xdist_group("three_brokers")]


@pytest.fixture
def kafka(three_brokers):
    return three_brokers


@contextlib.contextmanager
def update_continuously(db):
    stop_event = threading.Event()

    def update_rows():
        for number in itertools.count():
            db.execute(f"UPDATE item SET body = 'update {number}' WHERE id % 7 = {number % 7}")
            if stop_event.wait(0.05):
                return

    thread = threading.Thread(target=update_rows)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def wait_for_new_records(feed):
    record_count = len(feed.read_records())
    feed.wait_for(lambda: len(feed.read_records()) > record_count, "a new record")


def test_rolling_restart_and_killed_leader_lose_and_reorder_nothing(db, rowfold, kafka, feed):
    feed.create_topic(6)
    run = feed.initialize_items(50)
    feed.start()
    tail = rowfold.start("tail", "item", "--from", run.directory)
    with update_continuously(db):
        for node in kafka.nodes:
            wait_for_new_records(feed)
            node.restart()
            kafka.wait_until_in_sync(feed.topic)
        kafka.nodes[kafka.client.describe_topic(feed.topic)[0].leader].kill()
        wait_for_new_records(feed)
    db.execute("DELETE FROM item WHERE id % 5 = 0")
    feed.wait_for_java_match(run)
    expected = rowfold.build_expected()

    def has_tail_caught_up():
        assert tail.status is None, tail.stderr
        messages = parse_messages("".join(tail.stdout.rpartition("\n")[:2]))
        documents = run.get_lines_by_key() | {message.key: message.text for message in messages}
        return not diff_documents({key: text for key, text in documents.items() if text}, expected)

    wait_until(has_tail_caught_up, "tail to print the last messages")
    assert feed.stop()["item"].failed == 0
    assert "published again" not in feed.log


def test_keys_stay_pending_with_too_few_replicas(db, rowfold, kafka, feed):
    feed.create_topic(1, {"min.insync.replicas": 3})
    run = feed.initialize_items(5)
    feed.start()
    [partition] = kafka.client.describe_topic(feed.topic)
    follower = kafka.nodes[(partition.leader + 1) % 3]
    follower.stop()
    db.execute("UPDATE item SET body = 'new'")
    assert "has 2 in-sync replicas" in rowfold.run("check", status=1).stdout
    feed.wait_for_log("has 2 in-sync replicas, and min.insync.replicas requires 3")
    assert feed.read_records() == []
    follower.start()
    feed.wait_for_java_match(run)
    assert feed.stop()["item"].failed == 0


def test_leaderless_partition_stalls_only_its_dataset(db, rowfold, kafka, feed):
    single_copy_topic = f"{feed.topic}-single-copy"
    feed.create_topic()
    kafka.create_topic(single_copy_topic, 1, replica_count=1)
    feed.configure_items(20)
    service = feed.start_service({"item": feed.dataset, "copy": feed.dataset | {"topic": single_copy_topic}})
    feed.process = service.process
    feed.wait_for_java_match()
    feed.wait_for(lambda: len({record.key for record in kafka.read_topic(single_copy_topic)}) == 20,
                  "the first messages of `copy`")
    leader = kafka.nodes[kafka.client.describe_topic(single_copy_topic)[0].leader]
    leader.stop()
    for number in range(5):
        db.execute(f"UPDATE item SET body = 'update {number}'")
        feed.wait_for_java_match()

    def find_kafka_fault():
        return [fault for fault in service.get_status()["faults"] if fault["kind"] == "kafka_unavailable"]

    [fault] = feed.wait_for(find_kafka_fault, "the fault")
    expected_text = f"partition 0 of the Kafka topic `{single_copy_topic}`: Broker: Leader not available"
    assert fault["dataset"] == "copy" and expected_text in str(fault)
    feed.wait_for_log(expected_text)

    service.stop()
    feed.process = service.start().process
    db.execute("UPDATE item SET body = 'after the restart'")
    feed.wait_for_java_match()
    leader.start()
    kafka.wait_until_in_sync(single_copy_topic)
    expected = rowfold.build_expected("copy")
    feed.wait_for(lambda: expected == {record.key.decode(): record.value.decode()
                                       for record in kafka.read_topic(single_copy_topic)},
                  "the delivery of `copy`")
    service.stop()
