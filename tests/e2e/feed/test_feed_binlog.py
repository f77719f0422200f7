"""Uncommon binlog events are decoded if possible, and trigger a sweep otherwise."""

import pytest

from harness import wait_until
from harness.albums import ALBUM_DATASET, DICTIONARIES
from harness.sources import create_source_server, skip_if_trait

REPARENT_VIDEO_SQL = "UPDATE video SET album_id = 4 WHERE id = 20"
UNTRACEABLE_SQL = {
    "truncate": "TRUNCATE stream",
    "truncate_dictionary": "TRUNCATE tag",
    "truncate_with_comment_and_schema": "/* note */ truncate  table `{db}` . `stream`",
    "table_swapped_by_rename": "CREATE TABLE staging LIKE artist; INSERT INTO staging VALUES (1, 'Cy');"
                               "RENAME TABLE artist TO old_artist, staging TO artist",
    "table_recreated": "DROP TABLE artist; CREATE TABLE artist (name TEXT, id INT PRIMARY KEY)",
    "column_type_changed": "ALTER TABLE stream MODIFY url BLOB",
    "statement_event": f"SET binlog_format = STATEMENT; {REPARENT_VIDEO_SQL}",
    "minimal_image_reparent": f"SET binlog_row_image = MINIMAL; {REPARENT_VIDEO_SQL}",
    "minimal_image_delete": "SET binlog_row_image = MINIMAL; DELETE FROM stream WHERE id = 100",
}


def reset_binlog(db):
    db.execute_on_source("RESET MASTER" if db.flavor == "mariadb" else "RESET BINARY LOGS AND GTIDS")


@pytest.mark.parametrize("case_name", UNTRACEABLE_SQL)
def test_untraceable_change_triggers_sweep_and_tracing_resumes(db, album_feed, case_name):
    db.execute(UNTRACEABLE_SQL[case_name].format(db=db.name))
    assert album_feed.run_once_and_verify()
    if UNTRACEABLE_SQL[case_name].startswith("SET binlog_"):
        skip_if_trait("replica", "a replica logs changes in its own binlog_format")
    sweep_log_lines = album_feed.find_sweep_log_lines()
    assert sweep_log_lines

    db.execute("SET binlog_format = ROW, binlog_row_image = FULL; UPDATE video SET title = 'z' WHERE id = 30")
    assert album_feed.run_once_and_verify().keys() == {"3"}
    assert album_feed.find_sweep_log_lines() == sweep_log_lines


def test_minimal_row_image_without_join_column_resolves_root_key(db, album_feed):
    db.execute("SET binlog_row_image = MINIMAL; UPDATE stream SET url = 'new' WHERE id = 300")
    assert album_feed.run_once_and_verify().keys() == {"3"}


def test_statement_event_that_fires_trigger_is_published(db, album_feed):
    db.execute("CREATE TABLE inbox (id INT PRIMARY KEY);"
               "CREATE TRIGGER relay AFTER INSERT ON inbox FOR EACH ROW UPDATE artist SET name = 'Cy'")
    album_feed.run_once()
    db.execute("SET binlog_format = STATEMENT; INSERT INTO inbox VALUES (1)")
    assert album_feed.run_once_and_verify().keys() == {"1", "2", "3"}


def test_xa_commit_is_published_when_prepare_was_read_earlier(db, album_feed):
    with db.connect() as connection, connection.cursor() as cursor:
        for statement in ("XA START 'late'", REPARENT_VIDEO_SQL, "XA END 'late'", "XA PREPARE 'late'"):
            cursor.execute(statement)
        try:
            album_feed.run_once()
        finally:
            cursor.execute("XA COMMIT 'late'")
    assert album_feed.run_once_and_verify().keys() == {"2", "4"}


def test_events_before_alter_table_are_not_decoded_with_new_schema(db, album_feed):
    db.execute(f"{REPARENT_VIDEO_SQL}; ALTER TABLE video MODIFY episode INT AFTER id;"
               "UPDATE video SET album_id = 2 WHERE id = 30;"
               "ALTER TABLE video DROP note, ADD extra INT FIRST")
    new_messages = album_feed.run_once_and_verify()
    assert new_messages.keys() >= {"2", "3", "4"}
    assert {message.op for message in new_messages.values()} == {"upsert"}


def test_column_added_while_feed_runs_appears_in_every_document(db, item_feed):
    item_feed.start()
    db.execute("ALTER TABLE item ADD extra INT DEFAULT 7 FIRST; INSERT INTO item VALUES (8, 6, 'new')")
    item_feed.wait_for_replay_match()


def test_compressed_events_are_decoded_without_sweep(db, album_feed):
    if db.flavor == "mariadb":
        db.set_global("log_bin_compress_min_len", 10)
        db.set_global("log_bin_compress", 1)
    else:
        db.execute("SET binlog_transaction_compression = ON")
    db.execute("UPDATE video SET album_id = 4, title = REPEAT('x', 200) WHERE id = 20;"
               "INSERT INTO stream VALUES (101, 10, REPEAT('y', 200)); DELETE FROM video WHERE id = 30")
    assert album_feed.run_once_and_verify().keys() == {"1", "2", "3", "4"}
    assert album_feed.find_sweep_log_lines() == []


def test_partial_json_update_is_decoded_without_sweep(db, feed):
    db.execute("CREATE TABLE item (body JSON, id INT PRIMARY KEY);"
               "INSERT INTO item VALUES (JSON_OBJECT('n', 1, 'pad', REPEAT('x', 500)), 1), ('{}', 2)")
    feed.initialize({"item": {"table": "item"}})
    if db.flavor == "mysql":
        db.execute("SET binlog_row_value_options = PARTIAL_JSON")
    db.execute("UPDATE item SET body = JSON_REPLACE(body, '$.n', 2) WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}
    assert feed.find_sweep_log_lines() == []


def test_binlog_rotation_triggers_no_sweep(db, item_feed):
    for key, rotation_count in (1, 2), (2, 1):
        db.execute(f"DELETE FROM item WHERE id = {key}")
        db.execute_on_source("FLUSH BINARY LOGS;" * rotation_count)
    assert item_feed.run_once_and_verify().keys() == {"1", "2"}
    item_feed.start()
    db.execute_on_source("FLUSH BINARY LOGS")
    db.execute("DELETE FROM item WHERE id = 3")
    item_feed.wait_for_replay_match()
    assert item_feed.find_sweep_log_lines() == []


@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_purged_binlog_triggers_one_sweep(db, item_feed):
    db.execute("DELETE FROM item WHERE id = 1")
    db.execute_on_source("FLUSH BINARY LOGS")

    def purge_binlogs():  # The server retains a file until its transactions are durable in InnoDB.
        newest_file = db.execute_on_source("SHOW BINARY LOGS")[-1][0]
        db.execute_on_source("FLUSH LOCAL ENGINE LOGS; PURGE BINARY LOGS TO %s", [newest_file])
        return len(db.execute_on_source("SHOW BINARY LOGS")) == 1
    wait_until(purge_binlogs, "the binlog purge")
    assert item_feed.run_once_and_verify()["1"].cause == "sweep"
    db.execute("DELETE FROM item WHERE id = 2")
    assert item_feed.run_once_and_verify()["2"].cause == "change"
    assert len(item_feed.find_sweep_log_lines()) == 1


def test_reset_binlog_larger_than_saved_offset_triggers_sweep(db, feed):
    reset_binlog(db)
    feed.initialize({"item": db.create_items(5)})
    db.execute("DELETE FROM item WHERE id = 1")
    reset_binlog(db)
    db.execute("DELETE FROM item WHERE id = 2")
    for revision in range(50):
        db.execute(f"UPDATE item SET body = '{revision}' WHERE id = 3")
    assert feed.run_once_and_verify().keys() == {"1", "2", "3"}
    assert feed.find_sweep_log_lines()


def test_binlog_reset_while_feed_runs_loses_no_changes(db, item_feed):
    item_feed.start()
    db.execute("DELETE FROM item WHERE id = 1")
    reset_binlog(db)
    db.execute("DELETE FROM item WHERE id = 2")
    item_feed.wait_for_replay_match()


def test_feed_reconnects_after_killed_connections_without_sweep(db, album_tables, feed):
    account = db.create_account()
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account['user']}")
    feed.initialize({"album": ALBUM_DATASET}, DICTIONARIES, source=account)
    feed.start()
    db.execute("DELETE FROM stream WHERE id = 100")
    feed.wait_for_replay_match()
    for connection_id in db.get_connection_states(account):
        db.kill_connection(connection_id)
    db.execute(REPARENT_VIDEO_SQL)
    feed.wait_for_replay_match()
    assert feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("privilege", ["REPLICATION SLAVE", "REPLICATION CLIENT"])
def test_position_is_kept_while_binlog_grant_is_missing(db, feed, privilege):
    account = db.create_account()
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account['user']}")
    feed.initialize({"item": db.create_items(3)}, source=account)
    db.execute(f"REVOKE {privilege} ON *.* FROM {account['user']}; DELETE FROM item WHERE id = 1")
    assert "may not read the binary log" in feed.run_once(status=1).stderr
    db.execute(f"GRANT {privilege} ON *.* TO {account['user']}")
    assert feed.run_once_and_verify().keys() == {"1"}
    assert feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("session_format", ["ROW", "STATEMENT"])
def test_position_is_kept_while_binlog_format_is_not_row(db, item_feed, session_format):
    skip_if_trait("replica", "a replica logs changes in its own binlog_format")
    db.set_global("binlog_format", "STATEMENT")
    db.execute(f"SET binlog_format = {session_format}; DELETE FROM item WHERE id = 1")
    assert "binlog_format" in item_feed.run_once(status=1).stderr
    db.set_global("binlog_format", "ROW")
    assert item_feed.run_once_and_verify().keys() == {"1"}
    assert bool(item_feed.find_sweep_log_lines()) == (session_format == "STATEMENT")


class TestServerRestart:
    @pytest.fixture
    def server(self, tmp_path_factory, flavor):
        with create_source_server(tmp_path_factory.mktemp(flavor), flavor) as dedicated_server:
            yield dedicated_server

    def test_feed_reconnects_and_catches_up_without_sweep(self, server, db, item_feed):
        item_feed.start()
        server.stop()
        item_feed.wait_for_log("warn")
        server.start()
        db.primary.run_sql("DELETE FROM item WHERE id = 1", db.name)
        item_feed.wait_for_replay_match()
        item_feed.stop()
        assert item_feed.find_sweep_log_lines() == []
