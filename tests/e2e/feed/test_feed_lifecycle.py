"""Feed startup, shutdown, recovery from deleted state, failed keys and counters."""

import shutil

import pytest

from harness.feed import parse_counts

OVERSIZED_UPDATE_SQL = "UPDATE item SET body = REPEAT('x', 1100000) WHERE id = 13"


def test_first_start_without_run_publishes_every_document(db, rowfold, transport, feed):
    feed.configure({"item": db.create_items(300)})
    feed.run_once()
    new_messages = feed.read_new_messages()
    assert rowfold.build_expected() == {key: message.text for key, message in new_messages.items()}
    assert {message.cause for message in new_messages.values()} == {"sweep"}
    feed.run_once()
    assert feed.read_new_messages() == {}


def test_first_start_from_run_publishes_only_later_changes(db, rowfold, feed):
    feed.configure({"item": db.create_items(50)})
    assert "feed_position" in rowfold.export().manifest
    db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
    assert feed.run_once_and_verify().keys() == {"1", "2"}
    assert feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("changes", ["binlog", "sweep"])
def test_deleting_state_loses_no_changes(db, rowfold, feed, changes):
    feed.initialize({"item": db.create_items(5, "'A'")}, changes=changes)
    db.execute("UPDATE item SET body = 'B' WHERE id = 1; INSERT INTO item VALUES (6, 'B')")
    feed.run_once_and_verify()
    shutil.rmtree(rowfold.data_dir / "state")
    # Keys 1 and 6 now match the run again, but differ from the last published messages.
    db.execute("UPDATE item SET body = 'A' WHERE id = 1; DELETE FROM item WHERE id IN (6, 2)")
    assert feed.run_once_and_verify().keys() >= {"1", "2", "6"}


def test_definition_change_publishes_only_affected_documents(db, item_feed):
    item_feed.configure({"item": {"table": "item", "where": "id > 1",
                                  "fields": {"id": "id", "body": {"sql": "IF(id = 2, 'new', body)"}}}})
    operations = {key: message.op for key, message in item_feed.run_once_and_verify().items()}
    assert operations == {"1": "delete", "2": "upsert"}
    assert len(item_feed.find_sweep_log_lines()) == 1


def test_definition_change_before_first_start_is_detected(db, rowfold, feed):
    dataset = db.create_items(5)
    feed.configure({"item": dataset})
    rowfold.export()
    feed.configure({"item": dataset | {"fields": ["id"]}})
    assert len(feed.run_once_and_verify()) == 5


def test_dataset_removed_and_added_again_catches_up(db, feed):
    datasets = {"item": db.create_items(3), "other": db.create_items(3, table="other")}
    feed.initialize(datasets)
    feed.configure({"other": datasets["other"]})
    db.execute("DELETE FROM item WHERE id = 1")
    feed.run_once()
    feed.configure(datasets)
    assert feed.run_once_and_verify().keys() == {"1"}


def test_switching_change_mode_loses_no_changes(db, item_feed):
    for key, changes in enumerate(["sweep", "binlog"], 1):
        db.execute(f"DELETE FROM item WHERE id = {key}")
        item_feed.configure({"item": {"table": "item"}}, changes=changes)
        assert str(key) in item_feed.run_once_and_verify()


def test_second_feed_process_fails_and_first_continues(db, item_feed):
    item_feed.start()
    # The two extra processes run concurrently, because each waits for the lock timeout.
    second_process = item_feed.spawn_process()
    item_feed.run_once(status=1)
    second_process.wait(1)
    db.execute("DELETE FROM item WHERE id = 1")
    item_feed.wait_for_replay_match()


def test_restarted_feed_resumes_from_saved_position(db, item_feed):
    item_feed.start()
    db.execute("DELETE FROM item WHERE id = 1")
    item_feed.wait_for(item_feed.read_new_messages, "a message")
    item_feed.stop()
    db.execute("DELETE FROM item WHERE id = 2")
    assert "2" in item_feed.run_once_and_verify()
    assert item_feed.find_sweep_log_lines() == []


def test_counters_are_consistent_with_messages(db, feed):
    feed.initialize({"item": db.create_items(20)}, max_document="1MiB")
    db.execute(f"UPDATE item SET body = 'a' WHERE id <= 3; UPDATE item SET body = 'b' WHERE id <= 3;"
               f"DELETE FROM item WHERE id IN (4, 5); {OVERSIZED_UPDATE_SQL}")
    counts = parse_counts(feed.run_once(status=1))["item"]
    operations = [message.op for message in feed.read_messages()]
    assert (counts.sent, counts.deleted) == (operations.count("upsert"), operations.count("delete"))
    assert (counts.deleted, counts.failed, counts.pending) == (2, 1, 0)
    assert counts.changes >= 6


def test_failed_key_is_retried_on_each_start_until_published(db, feed):
    datasets = {"item": db.create_items(20)}
    feed.initialize(datasets, max_document="1MiB")
    db.execute(OVERSIZED_UPDATE_SQL)
    for _ in range(2):
        stderr = feed.run_once(status=1).stderr
        assert "13" in stderr and "max_document" in stderr
    assert feed.read_new_messages() == {}
    feed.configure(datasets)
    assert feed.run_once_and_verify().keys() == {"13"}


def test_failed_key_is_published_after_next_change(db, feed):
    feed.initialize({"item": db.create_items(20)}, max_document="1MiB")
    feed.start()
    db.execute(OVERSIZED_UPDATE_SQL)
    feed.wait_for_log("max_document")
    db.execute("UPDATE item SET body = 'small' WHERE id = 13")
    feed.wait_for_replay_match()
    feed.stop()
    feed.run_once()


def test_running_feed_retries_failed_key_automatically(db, feed):
    feed.initialize({"item": db.create_items(20)}, max_document="1MiB")
    feed.start()
    db.execute(OVERSIZED_UPDATE_SQL)
    feed.wait_for_log("max_document")
    db.execute_unlogged("UPDATE item SET body = 'small' WHERE id = 13")
    feed.wait_for_replay_match()
