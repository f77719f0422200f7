"""Emoji stored as surrogate pairs, and keys that Unicode cannot represent."""

import hmac
import json

import pytest

from harness.feed import Feed, parse_counts

TIMESTAMP_COLUMN = "updated_at TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6), KEY (updated_at)"


def build_literal(text):
    """Returns SQL for `text` as UTF-16 code units. MySQL accepts surrogates only from ucs2."""
    return f"_ucs2 X'{text.encode('utf-16-be', errors='surrogatepass').hex()}'"


def require_mariadb(db):
    if db.flavor != "mariadb":
        pytest.skip("MySQL cannot look up a surrogate")


def assert_failed_key_is_discarded(db, feed, condition):
    """Deletes the rows of `t` that match `condition`. The feed must then succeed with no delete message."""
    db.execute(f"DELETE FROM t WHERE {condition}")
    counts = parse_counts(feed.spawn_process("--once").wait(0))["t"]
    assert (counts.deleted, counts.failed, counts.pending) == (0, 0, 0)
    assert counts.merged >= 1


def test_surrogate_pair_in_a_value_is_decoded_to_one_character(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a TEXT CHARSET utf8mb3, b TEXT CHARSET ucs2,"
               " c TEXT CHARSET utf8mb3)")
    text = build_literal("한😀\ude00\ud83d")
    db.execute(f"""INSERT INTO t VALUES (1, {text}, {text}, {build_literal('["🎬"]')})""")
    rowfold.configure("t: {table: t, fields: [id, a, b, {c: {column: c, as: json}},"
                      " {h: {column: c, as: hmac}}]}", hmac_key="k")
    expected = {"id": 1, "a": "한😀\ufffd\ufffd", "b": "한😀\ufffd\ufffd", "c": ["🎬"],
                "h": hmac.new(b"k", '["🎬"]'.encode(), "sha256").hexdigest()}
    assert rowfold.export().parse_documents() == [expected]
    assert json.loads(rowfold.run("show", "t", 1).stdout) == expected


@pytest.mark.parametrize("changes, key_columns", [("binlog", "k"), ("binlog", "k, n"), ("poll", "k"),
                                                  ("sweep", "k")])
def test_surrogate_pairs_are_supported_in_keys_joins_and_lookups(db, rowfold, changes, key_columns):
    require_mariadb(db)
    key_type = "VARCHAR(9) CHARSET utf8mb3"
    db.execute(f"CREATE TABLE t (k {key_type}, n INT, body TEXT, {TIMESTAMP_COLUMN},"
               f" PRIMARY KEY ({key_columns}));"
               f"CREATE TABLE child (k {key_type} PRIMARY KEY, n INT, {TIMESTAMP_COLUMN})")
    names = ["a😀", "a😁"]
    for n, name in enumerate(names):
        db.execute(f"INSERT INTO t (k, n, body) VALUES ({build_literal(name)}, 0, 'old');"
                   f"INSERT INTO child (k, n) VALUES ({build_literal(name.upper() if n else name)}, {n})")
    keys = [name if key_columns == "k" else f'["{name}",0]' for name in names]
    fields = ["k", "n", "body", {"child": {"one": "child", "join": {"k": "k"}, "value": "n"},
                                 "entry": {"lookup": "entry", "by": "k"}}]
    db.execute("INSERT INTO t (k, n) VALUES ('z', 0)")
    feed = Feed(rowfold)
    feed.initialize({"t": {"table": "t", "shards": 2, "fields": fields}},
                    {"entry": {"table": "child", "value": "k"}}, changes=changes,
                    feed={"sweep": "200ms"} if changes == "sweep" else None)
    assert rowfold.read_latest_run().parse_documents()[:2] == [
        {"k": "a😀", "n": 0, "body": "old", "child": 0, "entry": "a😀"},
        {"k": "a😁", "n": 0, "body": "old", "child": 1, "entry": "A😁"}]

    # The delete message confirms that the initial sweep finished, so it cannot detect the later updates.
    db.execute("DELETE FROM t WHERE k = 'z'")
    feed.start()
    feed.wait_for_replay_match()
    db.execute(f"UPDATE t SET body = 'new' WHERE k = {build_literal(names[0])};"
               "UPDATE child SET n = 2 WHERE n = 1")
    feed.wait_for_replay_match()
    feed.stop()
    messages = feed.read_new_messages()
    assert {message.op for message in feed.read_messages() if message.key in keys} == {"upsert"}
    assert (messages[keys[0]].document["body"], messages[keys[1]].document["child"]) == ("new", 2)
    assert rowfold.run("show", "t", *keys).stdout.splitlines() == [messages[key].text for key in keys]
    assert json.loads(rowfold.run("resend", "t", *keys).stdout) == {"sent": 2, "deleted": []}


@pytest.mark.parametrize("changes, key_type, key_columns, conversion, literal", [
    ("binlog", "VARCHAR(9) CHARSET utf8mb3", "k", None, build_literal("b\ud83d")),
    ("sweep", "VARCHAR(9) CHARSET utf8mb3", "k, n", None, build_literal("b\ude00")),
    ("binlog", "VARCHAR(9) CHARSET utf8mb4", "k, n", None, build_literal("b😀")),
    ("binlog", "VARBINARY(9)", "k", "string", "X'62FF'"),
    ("sweep", "VARCHAR(9) CHARSET utf8mb3", "k", None, build_literal("zz\ud83d")),
    ("sweep", "VARCHAR(9) CHARSET utf8mb4", "k, n", None, build_literal("zz😀")),
], ids=["unpaired", "unpaired_composite", "pair_in_utf8mb4", "invalid_utf8",
        "last_key", "last_composite_key"])
def test_unrepresentable_key_fails_and_is_not_deleted(db, rowfold, changes, key_type, key_columns, conversion,
                                                      literal):
    db.execute(f"CREATE TABLE t (k {key_type}, n INT, body TEXT, PRIMARY KEY ({key_columns}));"
               "INSERT INTO t VALUES ('z', 0, 'old')")
    feed = Feed(rowfold)
    feed.initialize({"t": {"table": "t", "fields": [{"k": {"column": "k", "as": conversion}}, "n", "body"]}},
                    changes=changes)
    db.execute(f"INSERT INTO t VALUES ({literal}, 0, 'old'); UPDATE t SET body = 'new'")
    process = feed.spawn_process("--once").wait(0, 1)
    assert parse_counts(process)["t"].failed >= 1
    assert [(message.op, message.document["k"]) for message in feed.read_messages()] == [("upsert", "z")]
    assert "has a surrogate" in rowfold.run("export", status=1).stderr
    assert_failed_key_is_discarded(db, feed, "k <> 'z'")


def test_pair_that_mysql_cannot_look_up_is_deleted_only_if_it_was_published(db, rowfold):
    if db.flavor != "mysql":
        pytest.skip("requires MySQL")
    db.execute("CREATE TABLE t (k VARCHAR(9) CHARSET utf8mb4 PRIMARY KEY); INSERT INTO t VALUES ('a😀')")
    feed = Feed(rowfold)
    feed.initialize({"t": {"table": "t"}}, changes="sweep")
    db.execute("DELETE FROM t; ALTER TABLE t MODIFY k VARCHAR(9) CHARSET utf8mb3;"
               f"INSERT INTO t VALUES ({build_literal('b😀')}), ('c')")
    feed.spawn_process("--once").wait(1)
    assert {message.key: message.op for message in feed.read_messages()} == {"a😀": "delete", "c": "upsert"}
    assert "0x62eda0bdedb880 of `t`.`k` has a surrogate" in rowfold.run("export", status=1).stderr
    assert_failed_key_is_discarded(db, feed, "k <> 'c'")


@pytest.mark.parametrize("key_columns, conversion, resend_arguments", [
    ("k", None, None), ("k, n", None, ["--all"]), ("k", "hex", ["--where", "n = 1"]),
], ids=["poll", "all", "where"])
def test_selected_legacy_key_that_does_not_round_trip_fails(db, rowfold, key_columns, conversion,
                                                            resend_arguments):
    db.execute(f"CREATE TABLE t (k VARCHAR(5) CHARSET cp932, n INT, {TIMESTAMP_COLUMN},"
               f" PRIMARY KEY ({key_columns})); INSERT INTO t (k, n) VALUES ('あ', 0), ('z', 0)")
    feed = Feed(rowfold)
    feed.initialize({"t": {"table": "t", "fields": [{"k": {"column": "k", "as": conversion}}, "n"]}},
                    changes="poll")
    feed.spawn_process("--once").wait(0)
    db.execute("INSERT INTO t (k, n) VALUES (0x8790, 1), ('い', 1)")
    expected_error = "the key value 0x8790 has no unique Unicode representation"
    if resend_arguments:
        assert expected_error in rowfold.run("resend", "t", *resend_arguments, status=1).stderr
    else:
        feed.start()
        feed.wait_for_log(expected_error)
        feed.stop()
    assert {message.op for message in feed.read_messages()} == {"upsert"}
    expected_value = "い".encode().hex() if conversion else "い"
    assert expected_value in [message.document["k"] for message in feed.read_messages()]
    assert_failed_key_is_discarded(db, feed, "HEX(k) = '8790'")


def test_join_value_that_mysql_cannot_look_up_fails_the_export(db, rowfold):
    if db.flavor != "mysql":
        pytest.skip("requires MySQL")
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, k VARCHAR(9) CHARSET utf8mb3, KEY (k));"
               f"INSERT INTO t VALUES (1, {build_literal('😀')})")
    rowfold.configure("t: {table: t, fields: [id, {same: {many: t, join: {k: k}}}]}")
    assert "0xeda0bdedb880 of `t`.`k` has a surrogate" in rowfold.run("export", status=1).stderr


@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_logged_legacy_key_that_does_not_round_trip_is_not_deleted(db, rowfold):
    db.execute("CREATE TABLE t (k VARCHAR(5) CHARSET cp932 PRIMARY KEY); INSERT INTO t VALUES ('a')")
    feed = Feed(rowfold)
    feed.initialize({"t": {"table": "t"}})
    db.execute("INSERT INTO t VALUES (0x8790)")
    feed.start()
    feed.wait_for_log("0x8790 in `t`.`k` has no unique Unicode representation")
    feed.stop()
    assert feed.read_messages() == []
