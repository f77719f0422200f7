"""In binlog mode, a row change publishes exactly the affected root documents, without a sweep."""

import pytest

from harness.albums import ALBUM_DATASET, DICTIONARIES, VIDEO_DATASET
from harness.feed import WRITE_CAUSE

# Maps a case name to its SQL and the expected keys. A leading `-` denotes a delete.
WRITE_CASES = {
    "root_updated": ("UPDATE album SET title = 'new' WHERE id = 2", "2"),
    "root_inserted": ("INSERT INTO album (id, status) VALUES (6, 1)", "6"),
    "root_deleted": ("DELETE FROM album WHERE id = 4", "-4"),
    "root_leaves_where": ("UPDATE album SET status = 0 WHERE id = 1", "-1"),
    "root_enters_where": ("UPDATE album SET status = 1 WHERE id = 5", "5"),
    "root_key_changed": ("UPDATE album SET id = 7 WHERE id = 4", "-4 7"),
    "shared_row_updated": ("UPDATE artist SET name = 'Anne' WHERE id = 1", "1 2"),
    "shared_row_deleted": ("DELETE FROM artist WHERE id = 2", "3"),
    "child_inserted": ("INSERT INTO video (id, album_id, status) VALUES (40, 4, 1)", "4"),
    "child_leaves_where": ("UPDATE video SET status = 0 WHERE id = 20", "2"),
    "child_enters_where": ("UPDATE video SET status = 1 WHERE id = 31", "3"),
    "child_reordered": ("UPDATE video SET episode = 9 WHERE id = 10", "1"),
    "child_reparented": ("UPDATE video SET album_id = 4 WHERE id = 20", "2 4"),
    "child_orphaned": ("UPDATE video SET album_id = NULL WHERE id = 20", "2"),
    "grandchild_updated": ("UPDATE stream SET url = 'new' WHERE id = 300", "3"),
    "grandchild_deleted": ("DELETE FROM stream WHERE id = 100", "1"),
    "grandchild_reparented": ("UPDATE stream SET video_id = 30 WHERE id = 100", "1 3"),
    "grandchild_deleted_then_child_reparented": (
        "DELETE FROM stream WHERE id = 200; UPDATE video SET album_id = 4 WHERE id = 20", "2 4"),
    "dictionary_entry_renamed": ("UPDATE tag SET name = 'bop' WHERE id = 1", "1 3"),
    "dictionary_entry_deleted": ("DELETE FROM tag WHERE id = 2", "2"),
    "missing_dictionary_entry_inserted": ("INSERT INTO tag VALUES (9, 'folk')", "4"),
    "unused_dictionary_entry_renamed": ("UPDATE tag SET name = 'idle' WHERE id = 3", ""),
    "dictionary_entry_and_reference_inserted_together": (
        "BEGIN; INSERT INTO tag VALUES (4, 'new'); INSERT INTO video_tag VALUES (10, 4); COMMIT", "1"),
    "root_deleted_with_cascade": ("DELETE FROM album WHERE id = 1", "-1"),
    "root_key_changed_with_cascade": ("UPDATE album SET id = 7 WHERE id = 1", "-1 7"),
    "child_deleted_with_cascade": ("DELETE FROM video WHERE id = 30", "3"),
    "child_key_changed_with_cascade": ("UPDATE video SET id = 39 WHERE id = 30", "3"),
    "rolled_back": ("BEGIN; DELETE FROM album; ROLLBACK", ""),
    "unrelated_table_created_and_filled": ("CREATE TABLE other (id INT); INSERT INTO other VALUES (1)", ""),
}


def format_keys(messages):
    return " ".join("-" * (message.op == "delete") + key for key, message in sorted(messages.items()))


@pytest.mark.parametrize("case_name", WRITE_CASES)
def test_write_publishes_exactly_affected_roots(db, album_feed, case_name):
    statements, expected_keys = WRITE_CASES[case_name]
    db.execute(statements)
    new_messages = album_feed.run_once_and_verify()
    assert format_keys(new_messages) == expected_keys
    assert {message.cause for message in new_messages.values()} <= {WRITE_CAUSE}
    assert album_feed.find_sweep_log_lines() == []


def test_deleting_last_child_yields_empty_array(db, album_feed):
    db.execute("DELETE FROM video WHERE id = 20")
    assert album_feed.run_once_and_verify()["2"].document["videos"] == []


def test_update_of_unused_column_publishes_no_messages(db, album_feed):
    for revision in range(50):
        db.execute(f"UPDATE album SET note = '{revision}'; UPDATE video SET note = '{revision}'")
    assert album_feed.run_once_and_verify() == {}
    assert album_feed.find_sweep_log_lines() == []


def test_same_table_name_in_other_database_publishes_no_messages(db, item_feed):
    other_db = f"{db.name}_other"
    db.execute(f"CREATE DATABASE {other_db}; CREATE TABLE {other_db}.item LIKE item;"
               f"INSERT INTO {other_db}.item VALUES (1, 'x'); TRUNCATE {other_db}.item;"
               f"DROP DATABASE {other_db}")
    assert item_feed.run_once_and_verify() == {}


def test_document_built_immediately_after_event_has_new_value(db, item_feed):
    item_feed.start()
    reader = item_feed.rowfold.start("tail", "item", "--from", "start")
    for revision in range(15):
        db.execute(f"UPDATE item SET body = 'value {revision}' WHERE id = 1")
        item_feed.wait_for(lambda: f'"value {revision}"' in reader.stdout, f"revision {revision}")
    assert item_feed.find_sweep_log_lines() == []


def test_case_only_key_change_publishes_delete_and_upsert(db, feed):
    db.execute("CREATE TABLE word (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY);"
               "INSERT INTO word VALUES ('abc')")
    feed.initialize({"word": {"table": "word"}})
    db.execute("UPDATE word SET id = 'ABC'")
    assert format_keys(feed.run_once_and_verify()) == "ABC -abc"
    assert feed.find_sweep_log_lines() == []


def test_collation_equal_join_value_resolves_to_stored_root_key(db, feed):
    db.execute("CREATE TABLE word (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY);"
               "CREATE TABLE sense (id INT PRIMARY KEY, word VARCHAR(9) COLLATE utf8mb4_general_ci,"
               " KEY (word)); INSERT INTO word VALUES ('abc')")
    senses_field = {"many": "sense", "join": {"word": "id"}, "value": "id"}
    feed.initialize({"word": {"table": "word", "fields": {"id": "id", "senses": senses_field}}})
    db.execute("INSERT INTO sense VALUES (1, 'ABC ')")
    assert feed.run_once_and_verify()["abc"].document == {"id": "abc", "senses": [1]}
    assert feed.find_sweep_log_lines() == []


def test_write_is_published_to_every_dataset_with_topic(db, album_tables, feed):
    feed.initialize({"album": ALBUM_DATASET, "video": VIDEO_DATASET,
                     "no_topic": ALBUM_DATASET | {"topic": False}}, DICTIONARIES)
    db.execute("UPDATE album SET title = 'new' WHERE id = 1")
    assert format_keys(feed.run_once_and_verify()) == "1"
    assert format_keys(feed.read_new_messages("video")) == "10 11"
    assert not (feed.rowfold.data_dir / "feed" / "no_topic").exists()
    assert feed.find_sweep_log_lines() == []


@pytest.mark.skip_if_trait("select-only", "a sweep reads unwatched tables too")
def test_unwatched_table_change_is_published_only_with_next_root_change(db, album_tables, feed):
    artist_field = ALBUM_DATASET["fields"]["artist"] | {"watch": False}
    feed.initialize({"album": ALBUM_DATASET | {"fields": ALBUM_DATASET["fields"] | {"artist": artist_field}}},
                    DICTIONARIES)
    db.execute("UPDATE artist SET name = 'Bob' WHERE id = 2")
    feed.run_once()
    assert feed.read_new_messages() == {}
    db.execute("UPDATE album SET title = 'new' WHERE id = 3")
    assert feed.run_once_and_verify()["3"].document["artist"] == "Bob"


@pytest.mark.parametrize("statement, expected_keys", [
    ("DELETE FROM label WHERE id = 1", {"1", "2"}),
    ("DELETE FROM studio WHERE id = 2", {"1", "3"}),
])
def test_cascade_from_external_table_publishes_affected_roots(db, album_feed, statement, expected_keys):
    db.execute(statement)
    assert album_feed.run_once_and_verify().keys() >= expected_keys


def test_cascade_that_deletes_dataset_roots_publishes_deletes(db, album_tables, feed):
    feed.initialize({"video": VIDEO_DATASET})
    db.execute("DELETE FROM album WHERE id = 1")
    assert format_keys(feed.run_once_and_verify()) == "-10 -11"


def test_set_null_cascade_publishes_affected_roots(db, album_tables, feed):
    db.execute("ALTER TABLE album ADD FOREIGN KEY (artist_id) REFERENCES artist (id) ON DELETE SET NULL")
    feed.initialize({"album": ALBUM_DATASET}, DICTIONARIES)
    db.execute("DELETE FROM artist WHERE id = 1")
    assert format_keys(feed.run_once_and_verify()) == "1 2"
