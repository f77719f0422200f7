"""Joins and lookups on codes of legacy character sets that do not round-trip through Unicode."""

import json

import pytest

from harness.feed import Feed

TIMESTAMP_COLUMN = "updated_at TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6), KEY (updated_at)"
# The first two codes convert to the same character: in cp932 to U+2252, in sjis to `\`, in gbk to `?`.
CODES = {"cp932": ["8790", "81E0", "82A0"], "sjis": ["5C", "815F", "82A0"], "gbk": ["A140", "3F", "B0A1"]}
JOIN = {"k": "k", "part": "part"}
DATASETS = {"parent": {"table": "parent", "fields": ["id", "k", {
    "first": {"one": "child", "join": JOIN, "order": "n", "value": "n"},
    "all": {"many": "child", "join": JOIN, "value": "n"},
    "total": {"many": "child", "join": JOIN, "aggregate": "SUM(n)"},
    "entry": {"lookup": "entry", "by": "k"}}]}}
DICTIONARIES = {"entry": {"table": "entry", "value": "n"}}


def create_tables(db, parent_collation, child_type):
    charset = parent_collation.partition("_")[0]
    parent_type = f"VARCHAR(5) COLLATE {parent_collation}"
    db.execute(f"CREATE TABLE parent (id INT PRIMARY KEY, k {parent_type}, part INT, {TIMESTAMP_COLUMN});"
               f"CREATE TABLE child (n INT PRIMARY KEY, k {child_type}, part INT, KEY (k, part),"
               f" {TIMESTAMP_COLUMN});"
               f"CREATE TABLE entry (k {parent_type} PRIMARY KEY, n INT, {TIMESTAMP_COLUMN});"
               "INSERT INTO parent (id, k, part) VALUES (100, NULL, 0), (101, '', 0)")
    for n, code in enumerate(CODES[charset], start=1):
        db.execute(f"INSERT INTO parent (id, k, part) VALUES ({n}, _{charset} X'61{code}', 0),"
                   f" ({n + 10}, _{charset} X'41{code}', 0);"
                   f"INSERT INTO child (n, k, part) SELECT id, k, part FROM parent WHERE id = {n};"
                   f"INSERT INTO entry (k, n) SELECT k, id FROM parent WHERE id = {n}")


def query_expected_documents(db):
    """Returns the documents by id, from the server's own joins."""
    child_rows = db.execute("SELECT id, n FROM parent JOIN child USING (k, part) ORDER BY n")
    documents = {}
    for parent_id, text, entry in db.execute("SELECT id, parent.k, n FROM parent LEFT JOIN entry USING (k)"):
        values = [n for row_id, n in child_rows if row_id == parent_id]
        documents[parent_id] = {"id": parent_id, "k": text, "first": min(values, default=None), "all": values,
                                "total": sum(values) if values else None, "entry": entry}
    return documents


@pytest.mark.parametrize("parent_collation, child_type", [
    ("cp932_japanese_ci", "VARCHAR(5) COLLATE cp932_japanese_ci"),
    ("cp932_japanese_ci", "VARCHAR(5) COLLATE cp932_bin"),
    ("cp932_bin", "VARCHAR(5) COLLATE cp932_japanese_ci"),
    ("cp932_bin", "VARCHAR(5) COLLATE utf8mb4_general_ci"),
    ("cp932_japanese_ci", "VARBINARY(9)"),
    ("sjis_bin", "VARCHAR(5) COLLATE sjis_bin"),
    ("gbk_bin", "CHAR(5) COLLATE gbk_bin"),
])
def test_export_and_show_match_server_join(db, rowfold, parent_collation, child_type):
    create_tables(db, parent_collation, child_type)
    rowfold.configure(DATASETS, DICTIONARIES)
    expected = query_expected_documents(db)
    assert {document["id"]: document for document in rowfold.export().parse_documents()} == expected
    lines = rowfold.run("show", "parent", *expected).stdout.splitlines()
    assert [json.loads(line) for line in lines] == list(expected.values())


def test_dictionary_larger_than_a_window_has_every_entry(db, rowfold):
    rows = ", ".join(f"(CONCAT(X'{code}', '{n:03}'), {n * 2 + code_index})"
                     for code_index, code in enumerate(CODES["cp932"][:2]) for n in range(200))
    db.execute("CREATE TABLE entry (k VARCHAR(5) CHARSET cp932 PRIMARY KEY, n INT NOT NULL UNIQUE);"
               f"INSERT INTO entry VALUES {rows}")
    rowfold.configure("t: {table: entry, key: n, fields: [n, {entry: {lookup: entry, by: k}}]}", DICTIONARIES)
    assert rowfold.export().parse_documents() == [{"n": n, "entry": n} for n in range(400)]


@pytest.mark.parametrize("changes, collation", [("poll", "cp932_bin"), ("poll", "sjis_bin"),
                                                ("binlog", "cp932_bin"), ("binlog", "sjis_bin")])
def test_feed_publishes_the_parent_of_a_changed_row(db, rowfold, changes, collation):
    create_tables(db, collation, f"VARCHAR(5) COLLATE {collation}")
    feed = Feed(rowfold)
    feed.initialize(DATASETS, DICTIONARIES, changes=changes)

    def is_replay_current():
        documents = map(json.loads, feed.replay_messages("parent").values())
        return {document["id"]: document for document in documents} == query_expected_documents(db)

    # The delete message confirms that the initial sweep finished, so it cannot detect the later updates.
    db.execute("DELETE FROM parent WHERE id = 100")
    feed.start()
    feed.wait_for(is_replay_current, "the delete")
    for table in ("child", "entry"):
        db.execute(f"UPDATE {table} SET n = 7 WHERE n = 1")
        feed.wait_for(is_replay_current, f"the update of {table}")
    assert feed.stop()["parent"].failed == 0
    assert {message.key for message in feed.read_messages()} == {"1", "100"}
