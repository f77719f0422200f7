"""`rowfold explain`: the state of one key, its position in the newest run, and its last message."""

import gzip
import json

import pytest
import yaml

from harness.feed import WRITE_CAUSE

SCHEMA_SQL = """
CREATE TABLE country (id INT PRIMARY KEY, name TEXT);
CREATE TABLE owner (id INT PRIMARY KEY, country_id INT, active INT);
CREATE TABLE shop (code VARCHAR(9) PRIMARY KEY, owner_id INT, open INT);
INSERT INTO country VALUES (1, 'Peru');
INSERT INTO owner VALUES (1, 1, 1), (2, 1, 0), (3, 9, 1);
INSERT INTO shop VALUES ('listed', 1, 1), ('closed', 1, 0), ('unowned', NULL, 1), ('orphan', 9, 1),
  ('inactive', 2, 1), ('stateless', 3, 1)
"""
SHOP_DATASET = yaml.safe_load("""
table: shop
where: open = 1
fields:
  code: code
  owner:
    one: owner
    join: {id: owner_id}
    where: active = 1
    required: true
    fields: {country: {lookup: country, by: country_id, required: true}}
""")


def explain(rowfold, key, dataset="item"):
    return json.loads(rowfold.run("explain", dataset, key, "--json").stdout)


def test_exclusion_names_the_where_or_required_field(db, rowfold, feed):
    db.execute(SCHEMA_SQL)
    feed.initialize({"shop": SHOP_DATASET}, {"country": {"table": "country", "value": "name"}})
    expected = {
        "listed": ("current", None),
        "LISTED": ("absent", None),
        "x' OR '1'='1": ("absent", None),
        "closed": ("excluded", {"by": "where", "table": "shop", "where": "open = 1"}),
        "unowned": ("excluded", {"by": "required", "table": "owner", "where": None}),
        "orphan": ("excluded", {"by": "required", "table": "owner", "where": None}),
        "inactive": ("excluded", {"by": "where", "table": "owner", "where": "active = 1"}),
        "stateless": ("excluded", {"by": "required", "table": "country", "where": None}),
    }
    explanations = {key: explain(rowfold, key, "shop") for key in expected}
    assert {key: (answer["state"], answer["excluded"]) for key, answer in explanations.items()} == expected
    assert "rowfold.yaml:" in explanations["closed"]["reason"]
    assert "`owner`.`country_id`" in explanations["stateless"]["reason"]


def test_run_position_is_the_line_of_the_document(db, rowfold):
    rowfold.configure({"item": {**db.create_items(300), "shards": 4}})
    assert explain(rowfold, 1).items() >= {"state": "stale", "compared_with": None, "run": None}.items()
    rowfold.run("export")
    parts = set()
    for key in ("1", "0150", "300"):
        answer = explain(rowfold, key)
        run = answer["run"]
        assert (answer["state"], answer["compared_with"], run["current"]) == ("current", "run", True)
        lines = gzip.decompress((rowfold.get_dataset_directory() / run["run"] / run["part"]).read_bytes())
        assert json.loads(lines.splitlines()[run["line"] - 1])["id"] == int(key) == int(answer["key"])
        parts.add(run["part"])
    assert len(parts) == 3
    db.execute("DELETE FROM item WHERE id = 300")
    assert explain(rowfold, 300)["state"] == "stale"
    assert explain(rowfold, 301)["run"].items() >= {"part": None, "line": None, "current": True}.items()


def test_state_and_last_message_follow_the_feed(db, rowfold, feed):
    feed.initialize({"item": db.create_items(5)})
    assert explain(rowfold, 1).items() >= {"state": "current", "last_message": None}.items()
    db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
    assert [explain(rowfold, key)["state"] for key in (1, 2, 3)] == ["stale", "stale", "current"]
    feed.run_once()
    messages = feed.read_new_messages()
    for key, state in (("1", "current"), ("2", "absent")):
        answer = explain(rowfold, key)
        assert (answer["state"], answer["compared_with"], answer["run"]["current"]) == (state, "feed", False)
        assert answer["last_message"].items() >= {
            "op": messages[key].op, "version": messages[key].version, "cause": WRITE_CAUSE}.items()
    db.execute_unlogged("INSERT INTO item (id, body) VALUES (2, 'again')")
    rowfold.run("resend", "item", 2)
    text = rowfold.run("explain", "item", 2).stdout
    assert "state:        current" in text and "upsert at" in text and "cause resend" in text


def test_clean_removes_expired_records_of_deletes(db, rowfold, feed):
    dataset = db.create_items(5)
    feed.initialize({"item": dataset})
    rowfold.run("resend", "item", 1, 9)
    rowfold.run("clean")
    assert explain(rowfold, 9)["last_message"]["op"] == "delete"
    feed.configure({"item": dataset}, retention={"feed": "1ms"})
    rowfold.run("clean")
    assert explain(rowfold, 9)["last_message"] is None
    assert explain(rowfold, 1)["last_message"]["op"] == "upsert"


def test_unbuildable_document_is_failed_until_it_is_delivered(db, rowfold, feed):
    feed.initialize({"item": db.create_items(5)}, max_document="1KiB")
    db.execute("UPDATE item SET body = REPEAT('x', 2000) WHERE id = 1")
    answer = explain(rowfold, 1)
    assert answer["state"] == "failed" and "max_document" in answer["reason"]
    feed.run_once(status=1)
    db.execute("UPDATE item SET body = 'short' WHERE id = 1")
    assert explain(rowfold, 1)["state"] == "failed"
    rowfold.run("resend", "item", "--failed")
    assert explain(rowfold, 1)["state"] == "current"


@pytest.mark.parametrize("arguments, expected_text", [(("item", "abc"), "abc"), (("itme", "1"), "item")])
def test_invalid_argument_is_a_usage_error(db, rowfold, arguments, expected_text):
    rowfold.configure({"item": db.create_items(1)})
    assert expected_text in rowfold.run("explain", *arguments, status=2).stderr
