"""For each numbered feed rule, a sequence of operations that loses a change if the rule is violated."""

import json
import signal
import time

import pytest

from harness.preload import build_asan_preload_environment

THROTTLED_SETTINGS = {"source": {"max_rows_per_second": 2000}, "threads": 1}
ROW_COUNT = 3000
# Time for the feed to read an event and build its documents. Too short a delay cannot fail a test.
BUILD_DELAY_SECONDS = 0.4


class TestTransactionVisibility:
    COMMIT_DELAY_MS = 700

    @pytest.fixture
    def server(self, binlog_server):
        return binlog_server

    def delay_next_commit(self, db):
        """Semi-sync without a replica keeps a commit in the binlog but invisible until the timeout."""
        if db.flavor == "mariadb":
            prefix = "rpl_semi_sync_master"
        else:
            prefix = "rpl_semi_sync_source"
            if not db.execute_on_source(f"SHOW VARIABLES LIKE '{prefix}_enabled'"):
                db.execute_on_source(f"INSTALL PLUGIN {prefix} SONAME 'semisync_source.so'")
        db.set_global(f"{prefix}_wait_point", "AFTER_SYNC")
        db.set_global(f"{prefix}_timeout", self.COMMIT_DELAY_MS)
        db.set_global(f"{prefix}_enabled", 1)

    @pytest.mark.parametrize("statement", [
        "UPDATE album SET title = 'new' WHERE id = 1",
        "INSERT INTO stream VALUES (201, 20, 'new')",
        "DELETE FROM stream WHERE id = 300",
        "UPDATE tag SET name = 'new' WHERE id = 2",
    ], ids=["update", "insert", "delete", "dictionary"])
    def test_rule_1_logged_transaction_is_not_built_until_visible(self, db, album_feed, statement):
        album_feed.start()
        self.delay_next_commit(db)
        start_time = time.monotonic()
        db.execute(statement)
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds > self.COMMIT_DELAY_MS / 2000, "the commit was not delayed"
        album_feed.wait_for_replay_match()
        assert album_feed.find_sweep_log_lines() == []


def test_rule_1_root_key_resolution_ignores_where(db, album_feed):
    db.execute("UPDATE video SET status = 0 WHERE id = 30")
    album_feed.run_once_and_verify()
    db.execute_unlogged("UPDATE album SET title = 'unseen' WHERE id = 3")
    db.execute("UPDATE stream SET url = 'new' WHERE video_id = 30")
    assert album_feed.run_once_and_verify().keys() == {"3"}


def test_rule_2_key_marked_during_delivery_remains_pending(db, kafka, item_feed):
    item_feed.start()
    kafka.stop_broker()
    for body in ("in flight", "marked during delivery"):
        db.execute("UPDATE item SET body = %s WHERE id = 1", [body])
        time.sleep(BUILD_DELAY_SECONDS)
    kafka.start_broker()
    item_feed.wait_for_replay_match()
    assert item_feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("changes", ["binlog", "sweep"])
def test_rule_3_aba_change_across_export_is_published(db, rowfold, feed, changes):
    feed.initialize({"item": db.create_items(3, "'A'")}, changes=changes)
    db.execute("UPDATE item SET body = 'B' WHERE id = 1; DELETE FROM item WHERE id = 2;"
               "INSERT INTO item VALUES (4, 'B')")
    rowfold.export()
    db.execute("UPDATE item SET body = 'A' WHERE id = 1; INSERT INTO item VALUES (2, 'A');"
               "DELETE FROM item WHERE id = 4")
    assert feed.run_once_and_verify().keys() == {"1", "2", "4"}


def test_rule_4_first_start_loads_digests_from_run(db, rowfold, feed):
    feed.configure({"item": db.create_items(50)}, changes="sweep")
    rowfold.export()
    db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
    assert feed.run_once_and_verify().keys() == {"1", "2"}


def test_rule_4_export_marks_unlogged_inserts_updates_and_deletes(db, rowfold, item_feed):
    first_run = rowfold.read_latest_run()
    db.execute_unlogged("UPDATE item SET body = 'new' WHERE id = 1;"
                        "DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (6, 'new')")
    rowfold.export()
    assert item_feed.read_new_messages() == {}
    assert item_feed.run_once_and_verify().keys() == {"1", "2", "6"}
    item_feed.assert_replay_matches_database(first_run)
    assert item_feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("resumed", [False, True], ids=["uninterrupted", "resumed"])
def test_rule_5_change_published_during_export_is_replayed(db, rowfold, transport, feed, resumed):
    datasets = {"item": db.create_items(ROW_COUNT) | {"shards": 12}}
    feed.initialize(datasets)
    feed.start()
    feed.configure(datasets, **THROTTLED_SETTINGS)
    export_process = rowfold.start_export_and_wait_for_parts(2)
    export_process.send_signal(signal.SIGSTOP)
    db.execute("UPDATE item SET body = 'new' WHERE id % 100 = 1")
    feed.wait_for_replay_match()
    # Stops the feed, so that keys marked by the export cannot mask a `feed_position` that is too late.
    feed.stop()
    if resumed:
        export_process.kill()
        feed.configure(datasets)
        rowfold.export("--resume")
    else:
        export_process.send_signal(signal.SIGCONT)
        export_process.wait()
    assert sum('"new"' in line for line in rowfold.read_latest_run().lines) < ROW_COUNT // 100
    feed.assert_replay_matches_database()


@pytest.mark.skip_if_trait("replica", "a replica logs changes in its own binlog_format")
def test_rule_6_sweep_request_survives_crash(db, feed):
    datasets = {"item": db.create_items(ROW_COUNT)}
    feed.initialize(datasets)
    db.execute(f"SET binlog_format = STATEMENT; DELETE FROM item WHERE id = {ROW_COUNT}")
    feed.configure(datasets, source={"max_rows_per_second": 200})
    feed.start()
    feed.wait_for_log("sweeping")
    time.sleep(BUILD_DELAY_SECONDS)
    feed.process.kill()
    feed.configure(datasets)
    assert feed.run_once_and_verify().keys() == {str(ROW_COUNT)}


@pytest.mark.skip_if_trait("replica", "a replica logs changes in its own binlog_format")
def test_rule_6_running_sweep_does_not_clear_later_request(db, feed):
    datasets = {"item": db.create_items(ROW_COUNT)}
    feed.initialize(datasets)
    feed.configure(datasets, **THROTTLED_SETTINGS)
    feed.start()
    db.execute(f"SET binlog_format = STATEMENT; DELETE FROM item WHERE id = {ROW_COUNT}")
    feed.wait_for_log("sweeping")
    time.sleep(BUILD_DELAY_SECONDS)
    db.execute("DELETE FROM item WHERE id = 1")
    feed.wait_for(lambda: str(ROW_COUNT) in feed.read_new_messages(), "the end of the first sweep")
    time.sleep(BUILD_DELAY_SECONDS)
    feed.stop()
    feed.configure(datasets)
    feed.run_once_and_verify()


def test_rule_7_crash_after_dictionary_refresh_loses_no_changes(db, kafka, album_feed):
    album_feed.start()
    kafka.stop_broker()
    db.execute("UPDATE tag SET name = 'bop' WHERE id = 1")
    time.sleep(BUILD_DELAY_SECONDS)
    album_feed.process.kill()
    kafka.start_broker()
    assert album_feed.run_once_and_verify().keys() == {"1", "3"}
    assert album_feed.find_sweep_log_lines() == []


def test_rule_7_dictionary_cache_is_refreshed_before_build(db, album_feed):
    album_feed.start()
    db.execute("BEGIN; INSERT INTO tag VALUES (4, 'folk'); UPDATE album SET tag_id = 4 WHERE id = 2; COMMIT")
    album_feed.wait_for_replay_match()
    db.execute("UPDATE tag SET name = 'rock' WHERE id = 4")
    album_feed.wait_for_replay_match()
    assert album_feed.find_sweep_log_lines() == []


def test_rule_8_cascade_is_traced_through_external_tables(db, album_feed):
    db.execute("DELETE FROM owner WHERE id = 1")
    assert album_feed.run_once_and_verify().keys() >= {"1", "2"}


def test_rule_8_cascading_root_delete_triggers_no_sweep(db, album_feed):
    db.execute("DELETE FROM album WHERE id IN (1, 3)")
    assert album_feed.run_once_and_verify().keys() == {"1", "3"}
    assert album_feed.find_sweep_log_lines() == []


def test_rule_9_failed_query_publishes_no_delete(db, album_feed):
    album_feed.start()
    db.execute("UPDATE stream SET url = 'first' WHERE id = 100")
    album_feed.wait_for_replay_match()
    # Unlogged, so that the publisher's query fails before the binlog reader detects the schema change.
    db.execute_unlogged("ALTER TABLE album RENAME COLUMN title TO name")
    db.execute("UPDATE video SET title = 'new'")
    album_feed.wait_for_log("warn|error")
    db.execute_unlogged("ALTER TABLE album RENAME COLUMN name TO title")
    album_feed.wait_for_replay_match()
    assert {message.op for message in album_feed.read_messages()} == {"upsert"}


def test_rule_9_key_matching_only_by_collation_is_deleted(db, rowfold, feed):
    db.execute("CREATE TABLE word (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY);"
               "INSERT INTO word VALUES ('abc')")
    feed.initialize({"word": {"table": "word"}})
    assert json.loads(rowfold.run("resend", "word", "ABC").stdout)["deleted"] == ["ABC"]
    assert feed.read_new_messages()["ABC"].op == "delete"
    feed.assert_replay_matches_database()


def test_rule_10_versions_runs_and_files_remain_ordered_after_clock_rollback(db, rowfold, item_feed):
    future_clock_options = {"wrapper": ["faketime", "-m", "--exclude-monotonic", "-f", "+1d"],
                            "environment": build_asan_preload_environment()}
    db.execute("UPDATE item SET body = 'ahead' WHERE id = 1")
    item_feed.run_once(**future_clock_options)
    rowfold.run("export", **future_clock_options)
    future_message, future_run = item_feed.read_new_messages()["1"], rowfold.read_latest_run()
    assert future_message.version > (time.time() + 3600) * 1e6

    db.execute("UPDATE item SET body = 'back' WHERE id = 1")
    assert item_feed.run_once_and_verify()["1"].version > future_message.version
    assert rowfold.export().directory != future_run.directory
    db.execute("UPDATE item SET body = 'last' WHERE id = 1")
    item_feed.run_once()
    item_feed.assert_replay_matches_database(future_run)


@pytest.mark.skip_if_trait("select-only", "the sweep interval prevents most coalescing")
def test_rule_11_large_document_is_coalesced_and_does_not_block_small_ones(db, feed):
    db.execute("CREATE TABLE part (id INT PRIMARY KEY, item_id INT, body LONGTEXT, KEY (item_id));"
               "INSERT INTO part VALUES (1, 1, REPEAT('x', 2000000)), (2, 1, '')")
    parts_field = {"many": "part", "join": {"item_id": "id"}, "value": "body"}
    feed.initialize({"item": db.create_items(2) | {"fields": ["*", {"parts": parts_field}]}})
    feed.start()
    reader = feed.rowfold.start("tail", "item", "--from", "start")
    update_count = 12
    for revision in range(update_count):
        db.execute(f"UPDATE part SET body = '{revision}' WHERE id = 2;"
                   f"UPDATE item SET body = 'v{revision}' WHERE id = 2")
        feed.wait_for(lambda: f'"v{revision}"' in reader.stdout, f"revision {revision} of the small document")
    feed.wait_for_replay_match()
    assert sum(message.key == "1" for message in feed.read_messages()) <= update_count // 2


def test_rule_11_failed_key_does_not_block_other_keys(db, feed):
    feed.initialize({"item": db.create_items(20)}, max_document="1MiB")
    db.execute("UPDATE item SET body = IF(id = 13, REPEAT('x', 1100000), 'new')")
    assert "13" in feed.run_once(status=1).stderr
    assert feed.read_new_messages().keys() == {str(key) for key in range(1, 21)} - {"13"}
