"""Mode selection, the `poll` and `sweep` modes, and definitions that the binlog cannot trace."""

import time

import pytest

from harness.albums import ALBUM_DATASET, DICTIONARIES

# Disables periodic sweeps, so that only polling can produce a message.
NO_SWEEPS = {"sweep": "1h"}
AUTO_TIMESTAMP_TYPE = "TIMESTAMP DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"


def create_timestamped_items(db, column_type=AUTO_TIMESTAMP_TYPE):
    db.execute(f"CREATE TABLE item (id INT PRIMARY KEY, body TEXT, updated_at {column_type},"
               " KEY (updated_at));"
               "INSERT INTO item VALUES (1, '', '2020-01-01'), (2, '', '2020-01-01'), (3, '', '2020-01-01')")
    return {"table": "item"}


def start_and_wait_for_initial_sweep(db, feed):
    """Only a sweep detects a delete, so the delete message proves that the initial sweep read the table."""
    db.execute("DELETE FROM item WHERE id = 3")
    feed.start()
    feed.wait_for_replay_match()


@pytest.fixture
def poll_feed(db, feed):
    feed.initialize({"item": create_timestamped_items(db)}, changes="poll", feed=NO_SWEEPS,
                    source=db.create_account())
    start_and_wait_for_initial_sweep(db, feed)
    return feed


@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_auto_selects_binlog_when_available(db, feed):
    feed.configure({"item": create_timestamped_items(db)}, changes="auto")
    assert "following changes by binlog" in feed.run_once().stderr


@pytest.mark.parametrize("mode", ["poll", "sweep"])
def test_auto_falls_back_for_select_only_account(db, feed, mode):
    dataset = create_timestamped_items(db) if mode == "poll" else db.create_items(3)
    feed.initialize({"item": dataset}, changes="auto", source=db.create_account())
    db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
    assert feed.run_once_and_verify().keys() == {"1", "2"}
    assert f"following changes by {mode}" in feed.log


def test_binlog_mode_error_names_missing_grant(db, feed):
    feed.configure({"item": db.create_items(3)}, source=db.create_account())
    assert "REPLICATION" in feed.run_once(status=1).stderr


@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_binlog_mode_error_names_binlog_format_setting(db, feed):
    feed.configure({"item": db.create_items(3)})
    db.set_global("binlog_format", "STATEMENT")
    stderr = feed.run_once(status=1).stderr
    assert "binlog_format" in stderr and "ROW" in stderr


def test_poll_publishes_writes_with_equal_timestamps(db, poll_feed):
    [(now,)] = db.execute("SELECT NOW()")
    for body in ("first", "second", "third"):
        db.execute("SET timestamp = UNIX_TIMESTAMP(%s); UPDATE item SET body = %s WHERE id = 1", [now, body])
        poll_feed.wait_for_replay_match()


def test_poll_continues_after_row_with_future_timestamp(db, feed):
    feed.initialize({"item": create_timestamped_items(db, "DATETIME")}, changes="poll", feed=NO_SWEEPS)
    start_and_wait_for_initial_sweep(db, feed)
    db.execute("UPDATE item SET body = 'future', updated_at = '2099-01-01' WHERE id = 1")
    feed.wait_for_replay_match()
    db.execute("UPDATE item SET body = 'present', updated_at = NOW() WHERE id = 2")
    feed.wait_for_replay_match()


@pytest.mark.parametrize("time_zone", ["+02:00", "+12:45", "-08:00"])
def test_poll_finds_datetime_in_utc_and_in_server_time_zone(db, feed, time_zone):
    db.set_global("time_zone", time_zone)
    feed.initialize({"item": create_timestamped_items(db, "DATETIME")}, changes="poll", feed=NO_SWEEPS)
    assert "in UTC or in the server's time zone" in feed.rowfold.run("check").stdout
    start_and_wait_for_initial_sweep(db, feed)
    feed.read_new_messages()
    for key, writer_zone in enumerate(["+00:00", time_zone], 1):
        db.execute("UPDATE item SET updated_at = CONVERT_TZ(NOW(), '+00:00', %s) WHERE id = %s",
                   [writer_zone, key])
        feed.wait_for_replay_match()
    assert {key: message.cause for key, message in feed.read_new_messages().items()} == {
        "1": "change", "2": "change"}


def test_poll_does_not_republish_local_time_row_when_utc_reaches_it(db, feed):
    db.set_global("time_zone", "+02:00")
    dataset = create_timestamped_items(db, "DATETIME")
    db.execute("UPDATE item SET updated_at = NOW() + INTERVAL 30 MINUTE")
    feed.initialize({"item": dataset}, changes="poll", feed=NO_SWEEPS, source=db.create_account())
    # Advances the server's clock for each new session of an account without administrative privileges.
    db.set_global("init_connect", "SET timestamp = UNIX_TIMESTAMP() + 1810")
    assert feed.run_once_and_verify() == {}
    assert "polling cannot determine" in feed.log


def test_poll_publishes_only_changed_rows_among_many_future_rows(db, feed):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, n INT, updated_at DATETIME, KEY (updated_at))")
    db.fill_table("item", 250_000, "n, 0, '2099-01-01'")
    # Polling ignores `where`, which only makes the export and the sweeps fast.
    feed.initialize({"item": {"table": "item", "where": "id < 3"}}, changes="poll")
    db.execute("UPDATE item SET n = 1, updated_at = NOW() WHERE id = 1;"
               "UPDATE item SET n = 1 WHERE id IN (2, 250000)")
    assert {key: message.cause for key, message in feed.run_once_and_verify().items()} == dict.fromkeys(
        ["1", "2", "250000"], "change")


def test_poll_ignores_nondeterministic_virtual_column(db, feed, flavor):
    if flavor != "mariadb":
        pytest.skip("MySQL rejects nondeterministic generated columns")
    dataset = create_timestamped_items(db) | {"fields": ["id"], "where": "sample < 2"}
    db.execute("ALTER TABLE item ADD sample DOUBLE AS (RAND()) VIRTUAL; UPDATE item SET body = 'recent'")
    feed.initialize({"item": dataset}, changes="poll")
    assert feed.run_once_and_verify() == {}


def test_poll_publishes_commit_with_old_timestamp(db, feed):
    feed.initialize({"item": create_timestamped_items(db)}, changes="poll", feed={"sweep": "1s"})
    start_and_wait_for_initial_sweep(db, feed)
    db.execute("UPDATE item SET body = 'late', updated_at = NOW() - INTERVAL 1 DAY WHERE id = 1")
    feed.wait_for_replay_match()
    db.execute("UPDATE item SET body = 'later' WHERE id = 2")
    feed.wait_for_replay_match()


def test_poll_does_not_republish_unchanged_row_indefinitely(db, poll_feed):
    db.execute("UPDATE item SET body = 'new' WHERE id = 1")
    poll_feed.wait_for_replay_match()
    time.sleep(0.6)  # 30 poll intervals.
    assert sum(message.key == "1" for message in poll_feed.read_messages()) < 5


def test_poll_resolves_root_from_child_with_updated_column(db, feed):
    db.execute("CREATE TABLE part (id INT PRIMARY KEY, item_id INT, seen DATETIME,"
               " KEY (item_id), KEY (seen))")
    parts_field = {"many": "part", "join": {"item_id": "id"}, "value": "id", "updated_column": "seen"}
    dataset = create_timestamped_items(db) | {"fields": {"id": "id", "parts": parts_field}}
    feed.initialize({"item": dataset}, changes="poll", feed=NO_SWEEPS)
    start_and_wait_for_initial_sweep(db, feed)
    db.execute("INSERT INTO part VALUES (7, 2, NOW())")
    feed.wait_for_replay_match()
    assert feed.read_new_messages()["2"].cause == "change"


def test_repeated_sweeps_publish_only_changed_documents(db, album_tables, feed):
    feed.initialize({"album": ALBUM_DATASET}, DICTIONARIES, changes="sweep", feed={"sweep": "100ms"})
    feed.start()
    for statement, expected_keys in [("UPDATE video SET album_id = 4 WHERE id = 20", {"2", "4"}),
                                     ("UPDATE tag SET name = 'bop' WHERE id = 1", {"1", "3"}),
                                     ("DELETE FROM album WHERE id = 1", {"1"})]:
        db.execute(statement)
        feed.wait_for_replay_match()
        causes = {key: message.cause for key, message in feed.read_new_messages().items()}
        assert causes == dict.fromkeys(expected_keys, "sweep")


@pytest.mark.parametrize("dataset", [
    {"table": "named", "key": "id"},
    {"table": "album", "fields": {
        "id": "id", "artist": {"sql": "(SELECT name FROM artist WHERE id = self.artist_id)"}}},
    {"table": "album", "where": "artist_id IN (SELECT id FROM artist WHERE name <> 'Cy')"},
], ids=["view", "subquery_in_field", "subquery_in_where"])
def test_change_read_through_view_or_subquery_is_published(db, album_tables, feed, dataset):
    db.execute("CREATE VIEW named AS SELECT album.id, name FROM album JOIN artist ON artist.id = artist_id")
    feed.initialize({"album": dataset}, feed={"sweep": "100ms"})
    db.execute("UPDATE artist SET name = 'Cy' WHERE id = 2")
    assert feed.run_once_and_verify().keys() == {"3"}
    feed.start()
    for name in ("Cy", "Di"):
        db.execute("UPDATE artist SET name = %s WHERE id = 1", [name])
        feed.wait_for_replay_match()


def test_document_that_expires_without_write_is_deleted(db, feed):
    dataset = create_timestamped_items(db, "DATETIME") | {"where": "updated_at > NOW()"}
    db.execute("UPDATE item SET updated_at = '2099-01-01'")
    feed.initialize({"item": dataset})
    # An unlogged update simulates elapsed time, which produces no binlog event either.
    db.execute_unlogged("UPDATE item SET updated_at = '2020-01-01' WHERE id = 2")
    assert feed.run_once_and_verify()["2"].op == "delete"


@pytest.mark.parametrize("failing_key", [3, 2500])
@pytest.mark.parametrize("clause", ["field", "where"])
def test_sql_error_in_one_row_does_not_abort_sweep(db, feed, clause, failing_key):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, n INT UNSIGNED)")
    db.fill_table("item", 3000, "n, 5")
    failing_sql = {"field": {"fields": ["id", {"m": {"sql": "n - 1"}}]},
                   "where": {"where": "n - 1 > 0"}}[clause]
    feed.initialize({"item": {"table": "item", **failing_sql}}, changes="sweep")
    db.execute(f"UPDATE item SET n = 0 WHERE id = {failing_key};"
               "UPDATE item SET n = 9 WHERE id IN (1, 2999);"
               "DELETE FROM item WHERE id = 7")
    assert f"key {failing_key}: " in feed.run_once(status=1).stderr
    assert {key: message.op for key, message in feed.read_new_messages().items()} == {
        "1": "upsert", "2999": "upsert", "7": "delete"}
    db.execute(f"UPDATE item SET n = 6 WHERE id = {failing_key}")
    assert list(feed.run_once_and_verify()) == [str(failing_key)]
