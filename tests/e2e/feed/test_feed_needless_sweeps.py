"""Statements, XA and DDL cost a sweep only if they may have changed a document."""

import pytest

from harness.albums import ALBUM_DATASET, DICTIONARIES
from harness.database import Database
from harness.random_migrations import wrap_in_statement_format

pytestmark = pytest.mark.skip_if_trait("select-only", "requires binlog access")
logs_statements = pytest.mark.skip_if_trait("replica", "a replica logs changes in its own binlog_format")

HEARTBEAT_TABLE_SQL = "CREATE TABLE heartbeat (id INT PRIMARY KEY, value BIGINT)"
HEARTBEAT_SQL = wrap_in_statement_format(
    "INSERT INTO heartbeat(id, value) values (1, 7) ON DUPLICATE KEY UPDATE value = UNIX_TIMESTAMP()")
RELAY_TRIGGER_SQL = ("CREATE TRIGGER relay BEFORE INSERT ON heartbeat"
                     " FOR EACH ROW UPDATE item SET body = 'new'")
HARMLESS_SQL = [
    "CREATE TABLE {other}.video (id INT PRIMARY KEY); TRUNCATE {other}.video",
    "USE {other}; ALTER TABLE video ADD title INT; DROP TABLE video; USE {db}",
    "CREATE TABLE audit (id INT PRIMARY KEY); ALTER TABLE audit ADD tag INT",
    "CREATE TABLE x LIKE video",
    "CREATE INDEX by_title ON video (title)",
    "ALTER TABLE video ADD unexported INT FIRST",
    "ALTER TABLE video DROP note, MODIFY unexported BIGINT",
    "CREATE TRIGGER audit AFTER UPDATE ON video FOR EACH ROW REPLACE INTO audit (id) VALUES (NEW.id)",
    "XA START 'x'; INSERT INTO audit (id) VALUES (1); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
    f"USE {{other}}; {HEARTBEAT_TABLE_SQL}; {HEARTBEAT_SQL}; USE {{db}}",
    wrap_in_statement_format("REPLACE INTO {other}.heartbeat SELECT 2, COUNT(*) FROM video"),
]


def wait_for_title(db, feed, title):
    """Updates a video, and returns the message that publishes the update."""
    db.execute(f"UPDATE video SET title = '{title}' WHERE id = 30")
    return feed.wait_for(lambda: next((message for message in feed.read_messages()
                                       if f'"{title}"' in (message.text or "")), None), title)


def create_binlog_account(db, grants="SELECT"):
    account = db.create_account(grants)
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account['user']}")
    return account


def test_harmless_statements_cause_no_sweep_while_feed_runs(server, db, album_feed):
    album_feed.start()
    with Database(server) as other:
        for index, statements in enumerate(HARMLESS_SQL):
            db.execute(statements.format(db=db.name, other=other.name))
            assert wait_for_title(db, album_feed, f"title {index}").cause == "change", statements
    album_feed.stop()
    album_feed.run_once_and_verify()
    assert album_feed.find_sweep_log_lines() == []


def test_harmless_statements_cause_no_sweep_while_feed_is_stopped(server, db, album_feed):
    with Database(server) as other:
        db.execute("UPDATE stream SET url = 'new' WHERE id = 100")
        db.execute(";".join(HARMLESS_SQL).format(db=db.name, other=other.name))
        db.execute("UPDATE video SET album_id = 4 WHERE id = 20")
        assert album_feed.run_once_and_verify().keys() == {"1", "2", "4"}
    assert album_feed.find_sweep_log_lines() == []


def test_rows_logged_before_appended_columns_are_traced(db, album_feed):
    db.execute("UPDATE stream SET url = 'new' WHERE id = 100; ALTER TABLE stream ADD extra INT DEFAULT 1;"
               "UPDATE video SET album_id = 4 WHERE id = 20; ALTER TABLE video ADD (a TEXT, b INT);"
               "UPDATE stream SET extra = 2; ALTER TABLE stream ADD last_extra TEXT")
    assert album_feed.run_once_and_verify().keys() == {"1", "2", "4"}
    assert album_feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("statements", [
    "ALTER TABLE item ADD a INT FIRST",
    "ALTER TABLE item DROP unexported, ADD a INT; ALTER TABLE item ADD b INT",
], ids=["prepended", "dropped_then_appended"])
def test_rows_logged_before_columns_moved_are_not_decoded_as_a_prefix(db, feed, statements):
    """All columns have one type, so only the statements show that `id` has moved."""
    db.execute("CREATE TABLE item (unexported INT, id INT PRIMARY KEY, n INT);"
               "INSERT INTO item VALUES (8, 1, 5)")
    feed.initialize({"item": {"table": "item", "fields": ["id", "n"]}})
    db.execute(f"UPDATE item SET n = 6; {statements}")
    assert feed.run_once_and_verify()["1"].cause == "sweep"


@pytest.mark.parametrize("statements", [
    "ALTER TABLE video RENAME COLUMN title TO note, RENAME COLUMN note TO title",
    "ALTER TABLE stream DROP url, ADD url VARCHAR(200) DEFAULT 'new'",
    "ALTER TABLE stream ADD extra INT; UPDATE stream SET url = 'new'; ALTER TABLE stream DROP extra",
    "DELETE FROM label WHERE id = 1; ALTER TABLE album DROP FOREIGN KEY album_ibfk_1",
], ids=["columns_swapped", "column_replaced", "rows_of_past_layout", "cascade_of_dropped_foreign_key"])
def test_ddl_that_keeps_the_fingerprint_loses_no_change(db, album_feed, statements):
    db.execute(statements)
    assert album_feed.run_once_and_verify()
    assert len(album_feed.find_sweep_log_lines()) == 1


def test_redefining_the_source_of_a_generated_column_is_published(db, feed):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, price DECIMAL(5, 2),"
               " cents INT AS (price * 100) STORED); INSERT INTO item (id, price) VALUES (1, 1.25)")
    feed.initialize({"item": {"table": "item", "fields": ["id", "cents"]}})
    db.execute("ALTER TABLE item MODIFY price DECIMAL(5, 1)")
    assert feed.run_once_and_verify()["1"].document["cents"] == 130


def test_update_after_several_table_swaps_is_published_beside_the_sweep(db, feed):
    """The sweep cannot finish within the test, so only capture can publish the update."""
    dataset = db.create_items(2000)
    feed.initialize({"item": dataset})
    for columns in ("body LONGTEXT, id INT PRIMARY KEY", "id INT PRIMARY KEY, body LONGTEXT"):
        db.execute(f"CREATE TABLE shadow ({columns});"
                   "INSERT INTO shadow (id, body) SELECT id, body FROM item;"
                   "RENAME TABLE item TO old, shadow TO item; DROP TABLE old;"
                   "UPDATE item SET body = CONCAT(body, '.') WHERE id = 7")
    feed.configure({"item": dataset}, source={"max_rows_per_second": 1})
    feed.start()
    messages = feed.wait_for(feed.read_messages, "the update")
    assert [(message.key, message.cause) for message in messages] == [("7", "change")]
    feed.wait_for_log("sweeping")


def test_xa_transaction_is_traced_at_its_commit(db, album_feed):
    album_feed.start()
    with db.connect() as connection, connection.cursor() as cursor:
        for statement in ("XA START 'é', 'b', 7", "UPDATE stream SET url = 'late' WHERE id = 100",
                          "XA END 'é', 'b', 7", "XA PREPARE 'é', 'b', 7"):
            cursor.execute(statement)
        try:
            wait_for_title(db, album_feed, "after the prepare")
        finally:
            cursor.execute("XA COMMIT 'é', 'b', 7")
    db.execute("XA START 'x'; DELETE FROM stream WHERE id = 200; XA END 'x'; XA COMMIT 'x' ONE PHASE")
    album_feed.wait_for_replay_match()
    assert album_feed.find_sweep_log_lines() == []


@logs_statements
def test_trigger_is_noticed_when_created_and_when_already_dropped(db, item_feed):
    db.execute(f"{HEARTBEAT_TABLE_SQL}; {RELAY_TRIGGER_SQL}")
    item_feed.run_once()
    db.execute(f"{HEARTBEAT_SQL}; DROP TRIGGER relay")
    assert len(item_feed.run_once_and_verify()) == 5

    item_feed.start()
    db.execute(f"{HEARTBEAT_SQL}; UPDATE item SET body = 'old'")
    item_feed.wait_for_replay_match()
    assert len(item_feed.find_sweep_log_lines()) == 1
    db.execute(f"{RELAY_TRIGGER_SQL}; {HEARTBEAT_SQL}")
    item_feed.wait_for_replay_match()


@logs_statements
def test_account_that_cannot_see_triggers_sweeps_until_granted_or_ignored(db, feed):
    account = create_binlog_account(db)
    datasets = {"item": db.create_items(5)}
    db.execute(f"{HEARTBEAT_TABLE_SQL}; {RELAY_TRIGGER_SQL}")
    feed.initialize(datasets, source=account)
    db.execute(HEARTBEAT_SQL)
    assert len(feed.run_once_and_verify()) == 5
    [sweep_log_line] = feed.find_sweep_log_lines()
    assert "GRANT TRIGGER" in sweep_log_line

    db.execute(f"DROP TRIGGER relay; GRANT TRIGGER ON heartbeat TO {account['user']}; {HEARTBEAT_SQL}")
    feed.run_once()
    feed.configure(datasets, source=account, feed={"ignore_tables": [f"{db.name}.*"]})
    db.execute(f"REVOKE TRIGGER ON heartbeat FROM {account['user']}; {HEARTBEAT_SQL}")
    feed.run_once()
    assert feed.find_sweep_log_lines() == [sweep_log_line]

    db.execute(wrap_in_statement_format("DELETE FROM item WHERE id = 1"))
    assert feed.run_once_and_verify().keys() == {"1"}


@logs_statements
def test_statement_sweeps_only_the_datasets_that_it_reaches(db, album_tables, feed):
    feed.initialize({"album": ALBUM_DATASET, "item": db.create_items(1)}, DICTIONARIES)
    db.execute(wrap_in_statement_format("DELETE FROM owner WHERE id = 1"))
    assert feed.run_once_and_verify().keys() == {"1", "2"}
    assert [line.split("`")[1] for line in feed.find_sweep_log_lines()] == ["album"]


NOTES_DATASETS = {"item": {"table": "item", "fields": {
    "id": "id", "notes": {"many": "note", "join": {"item_id": "id"}, "value": "text"}}}}


def test_table_with_column_level_grant_is_traced(db, feed):
    db.create_items(3)
    db.execute("CREATE TABLE note (secret INT, id INT PRIMARY KEY, item_id INT, text TEXT, token INT)")
    account = create_binlog_account(db, "USAGE")
    db.execute(f"GRANT SELECT ON item TO {account['user']};"
               f"GRANT SELECT (id, item_id, text) ON note TO {account['user']}")
    feed.initialize(NOTES_DATASETS, source=account, feed={"sweep": "1h"})
    assert "may read only some columns of `note`" in feed.rowfold.run("check").stdout
    feed.start()
    db.execute("INSERT INTO note VALUES (1, 3, 2, 'new', 1)")
    feed.wait_for(lambda: any(message.cause == "change" for message in feed.read_messages()), "the insert")
    assert feed.read_new_messages().keys() == {"2"}
    assert all("only some columns" in line for line in feed.find_sweep_log_lines())


@pytest.mark.skip_if_trait("replica", "the setting that generates the key is not replicated")
def test_table_with_hidden_generated_primary_key_is_traced(db, feed):
    if db.flavor != "mysql":
        pytest.skip("only MySQL generates primary keys")
    db.create_items(3)
    db.set_global("show_gipk_in_create_table_and_information_schema", 0)
    db.execute("SET sql_generate_invisible_primary_key = 1; CREATE TABLE note (item_id INT, text TEXT)")
    feed.initialize(NOTES_DATASETS)
    db.execute("INSERT INTO note VALUES (2, 'new')")
    assert feed.run_once_and_verify().keys() == {"2"}
    assert feed.find_sweep_log_lines() == []


def test_check_names_an_enum_key_whose_label_cannot_be_traced(db, feed):
    db.execute("CREATE TABLE item (id ENUM('a', 'b', 'what?') PRIMARY KEY); INSERT INTO item VALUES ('a')")
    feed.initialize({"item": {"table": "item"}})
    assert "`item`.`id`, because the server reports one of its labels" in feed.rowfold.run("check").stdout
    db.execute("INSERT INTO item VALUES ('b')")
    assert feed.run_once_and_verify()["b"].cause == "change"
    db.execute("INSERT INTO item VALUES ('what?')")
    assert feed.run_once_and_verify()["what?"].cause == "sweep"


@pytest.mark.parametrize("statements, tag_id", [
    ("DO 0", 2),
    ("INSERT INTO video_tag VALUES (10, 4)", 4),
    ("UPDATE tag SET id = 8 WHERE id = 2", 8),
    (wrap_in_statement_format("INSERT INTO video_tag VALUES (10, 4)"), 4),
], ids=["linked_before_start", "linked_by_row", "linked_by_cascade", "linked_by_statement"])
def test_deleting_a_tag_sweeps_only_if_links_cascade(db, album_tables, feed, statements, tag_id):
    db.execute("INSERT INTO tag VALUES (4, 'spare');"
               "ALTER TABLE video_tag ADD FOREIGN KEY (tag_id) REFERENCES tag (id)"
               " ON DELETE CASCADE ON UPDATE CASCADE")
    feed.initialize({"album": ALBUM_DATASET}, DICTIONARIES)
    feed.start()
    wait_for_title(db, feed, "started")
    db.execute("DELETE FROM tag WHERE id = 3;"
               "INSERT INTO tag VALUES (5, 'new'); DELETE FROM tag WHERE id = 5")
    wait_for_title(db, feed, "deleted")
    db.execute(statements)
    feed.wait_for_replay_match()
    assert not any("cascades" in line for line in feed.find_sweep_log_lines())
    db.execute(f"DELETE FROM tag WHERE id = {tag_id}")
    feed.wait_for_replay_match()
