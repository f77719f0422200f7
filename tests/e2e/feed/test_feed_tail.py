"""`tail` reads published messages from feed files and from Kafka."""

import json

from harness.feed import WRITE_CAUSE, parse_messages


def test_output_line_has_metadata_and_same_document_bytes_as_show(db, rowfold, transport, item_feed):
    db.execute("UPDATE item SET body = 'é\"\\n' WHERE id = 1")
    item_feed.run_once()
    line = rowfold.run("tail", "item", "--from", "start", "--exit").stdout
    document = rowfold.run("show", "item", 1).stdout.rstrip("\n")
    version = json.loads(line)["version"]
    metadata_json = f'"op":"upsert","key":"1","version":{version},"cause":"{WRITE_CAUSE}"'
    assert line == f'{{{metadata_json},"document":{document}}}\n'


def test_from_run_skips_earlier_messages(db, rowfold, transport, item_feed):
    db.execute("DELETE FROM item WHERE id = 1")
    item_feed.run_once()
    run = rowfold.export()
    db.execute("DELETE FROM item WHERE id = 2")
    item_feed.run_once()
    assert [message.key for message in item_feed.read_messages(since=run.directory)] == ["2"]
    assert sorted(message.key for message in item_feed.read_messages()) == ["1", "2"]


def test_each_reader_without_group_receives_all_messages(db, rowfold, transport, item_feed):
    item_feed.start()
    readers = [rowfold.start("tail", "item", "--from", "start") for _ in range(2)]
    db.execute("UPDATE item SET body = 'new'")
    for reader in readers:
        item_feed.wait_for(lambda: reader.stdout.count("\n") == 5, "5 output lines")
        assert sorted(message.key for message in parse_messages(reader.stdout)) == list("12345")


def test_stable_consumer_group_receives_each_message_once(db, rowfold, kafka, feed):
    feed.configure({"item": db.create_items(60)})
    feed.start()
    readers = [rowfold.start("tail", "item", "--from", "start", "--group", "indexers") for _ in range(2)]
    # Messages may repeat during a rebalance. Both members have joined once each has printed a message.
    feed.wait_for(lambda: all(reader.stdout for reader in readers), "output from both readers")
    db.execute("UPDATE item SET body = 'shared'")

    def get_updated_keys(reader):
        complete_lines = "".join(reader.stdout.rpartition("\n")[:2])
        messages = parse_messages(complete_lines)
        return [message.key for message in messages if message.document["body"] == "shared"]

    feed.wait_for(lambda: len(set().union(*map(get_updated_keys, readers))) == 60, "60 updated keys")
    first_keys, second_keys = map(get_updated_keys, readers)
    assert first_keys and second_keys
    assert sorted(map(int, first_keys + second_keys)) == list(range(1, 61))


def test_unknown_dataset_or_run_is_rejected(rowfold, item_feed):
    assert "unknown_dataset" in rowfold.run("tail", "unknown_dataset", "--exit", status=2).stderr
    assert "no_such_run" in rowfold.start("tail", "item", "--from", "no_such_run", "--exit").wait(1, 2).stderr
