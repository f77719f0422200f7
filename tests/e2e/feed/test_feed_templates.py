"""`message` templates: the Kafka values and headers that they shape, and reading those messages back."""

import json
import shutil

import pytest
import yaml

from harness.feed import WRITE_CAUSE

pytestmark = pytest.mark.any_server

TEMPLATES = yaml.safe_load("""
upsert: {type: video, id: $key, meta: [$op, $cause, $dataset, $version, $time], data: $document,
         price: $$key, text: 'say "5"', count: 5, nothing: null}
delete: {action: remove, id: $key}
headers: {producer: catalogue, id: $key}
""")


def read_records(kafka, topic="item"):
    return {record.key.decode(): record for record in kafka.read_topic(topic)}


def test_templates_shape_values_and_headers(db, kafka, feed):
    feed.initialize({"item": db.create_items(3) | {"message": TEMPLATES}})
    db.execute("""UPDATE item SET body = '"$key"' WHERE id = 1; DELETE FROM item WHERE id = 2""")
    assert feed.run_once_and_verify().keys() == {"1", "2"}
    records = read_records(kafka)
    version = int(records["1"].headers["version"])
    assert json.loads(records["1"].value) == {
        "type": "video", "id": 1, "meta": ["upsert", WRITE_CAUSE, "item", version, version // 1000],
        "data": {"id": 1, "body": '"$key"'}, "price": "$key", "text": 'say "5"', "count": 5, "nothing": None}
    assert abs(version // 1000 - records["1"].timestamp) < 60_000
    assert records["2"].value == b'{"action":"remove","id":2}'
    assert records["2"].headers.items() >= {"op": "delete", "producer": "catalogue", "id": "2"}.items()


def test_key_has_its_json_type_and_delete_defaults_to_null(db, rowfold, kafka, feed):
    db.execute("""CREATE TABLE word (w VARCHAR(9) PRIMARY KEY); INSERT INTO word VALUES ('7'), ('a"b');
                  CREATE TABLE pair (n INT, w VARCHAR(9), PRIMARY KEY (n, w));
                  INSERT INTO pair VALUES (1, 'a')""")
    message = {"upsert": ["$key", "$document"]}
    feed.configure({name: {"table": name, "message": message} for name in ("word", "pair")})
    feed.run_once()
    assert [json.loads(record.value)[0] for record in read_records(kafka, "pair").values()] == [[1, "a"]]
    assert {json.loads(record.value)[0] for record in read_records(kafka, "word").values()} == {"7", 'a"b'}
    rowfold.run("resend", "word", "absent")
    assert read_records(kafka, "word")["absent"].value is None


@pytest.mark.parametrize("size, rejection_count", [(999_780, 0), (200_000, 1)])
def test_ref_is_wrapped_when_the_shaped_message_is_too_large(db, kafka, feed, size, rejection_count):
    feed.initialize({"item": db.create_items(3) | {"message": TEMPLATES}})
    db.execute(f"UPDATE item SET body = REPEAT('x', {size}) WHERE id = 1")
    if rejection_count:
        kafka.fail_produce_requests("MSG_SIZE_TOO_LARGE")
    assert feed.run_once_and_verify().keys() == {"1"}
    value = json.loads(read_records(kafka)["1"].value)
    assert value["meta"][0] == "ref" and value["data"]["_ref"]["bytes"] > size


def test_messages_of_earlier_templates_are_read_by_tail_and_bootstrap(db, rowfold, kafka, feed):
    dataset = db.create_items(6)
    feed.initialize({"item": dataset})
    for key, message in ((1, {}), (3, TEMPLATES), (5, {"upsert": {"other": {"data": "$document"}}})):
        feed.configure({"item": dataset | {"message": message}})
        db.execute(f"UPDATE item SET body = 'new' WHERE id = {key}; DELETE FROM item WHERE id = {key + 1}")
        assert feed.run_once_and_verify().keys() == {str(key), str(key + 1)}
    shutil.rmtree(rowfold.data_dir / "state")
    feed.run_once()
    assert json.loads(rowfold.run("explain", "item", 3, "--json").stdout)["state"] == "current"
    feed.assert_replay_matches_database()


@pytest.mark.parametrize("message, expected_error", [
    ({"upsert": {"data": "$documnet"}}, "did you mean `$document`"),
    ({"upsert": {"id": "$key"}}, "`$document` once"),
    ({"upsert": ["$document", "$document"]}, "2 times"),
    ({"upsert": {"id": "video-$key", "data": "$document"}}, "whole value"),
    ({"upsert": ["$document", float("inf")]}, "JSON has no number"),
    ({"delete": {"data": "$document"}}, "only `upsert`"),
    ({"headers": {"version": 2}}, "`version` itself"),
    ({"headers": {"tags": ["a"]}}, "one value"),
])
def test_invalid_template_exits_2_with_its_line(db, rowfold, kafka, message, expected_error):
    rowfold.configure({"item": {"table": "item", "message": message}},
                      kafka={"bootstrap.servers": kafka.address})
    stderr = rowfold.run("feed", "--once", status=2).stderr
    assert expected_error in stderr and "rowfold.yaml:" in stderr
