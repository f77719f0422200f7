"""No change is lost with uncommon foreign keys, key types or table types."""

import pytest

from harness.fault_proxy import FaultProxy

DATASETS = {"item": {"table": "item"}}
STUDIO_SCHEMA_SQL = """
CREATE TABLE studio (id INT PRIMARY KEY, code {column_type}, UNIQUE (code));
CREATE TABLE item (id INT PRIMARY KEY, code {column_type},
                   FOREIGN KEY (code) REFERENCES studio (code) ON UPDATE CASCADE);
INSERT INTO studio VALUES (1, 'a'), (2, 'b'); INSERT INTO item VALUES (1, 'a'), (2, 'b')
"""
KEY_LITERALS_BY_TYPE = {
    "VARCHAR(9)": ("''", "'a '"),
    "VARBINARY(9)": ("''", "x'00ff00'"),
    "BINARY(4)": ("x'00'", "x'61'"),
    "CHAR(4) CHARACTER SET utf16": ("'é'", "''"),
    "VARCHAR(4) CHARACTER SET latin1": ("'€'", "'\"'"),
    "INT(5) ZEROFILL": ("0", "4294967295"),
    "DECIMAL(9, 3)": ("-0.5", "0"),
    "BIT(64)": ("0", "18446744073709551615"),
    "FLOAT": ("0.1", "-2.5"),
    "TIME(2)": ("'-00:00:00.01'", "'838:59:59'"),
    "TIMESTAMP(3)": ("'2020-01-01 00:00:00.5'", "'2001-02-03'"),
    "YEAR": ("0", "2155"),
}


@pytest.fixture
def server(binlog_server):
    return binlog_server


def test_cascade_of_key_set_to_null_is_published(db, feed):
    db.execute(STUDIO_SCHEMA_SQL.format(column_type="VARCHAR(9)"))
    feed.initialize(DATASETS)
    db.execute("UPDATE studio SET code = NULL WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}


def test_cascade_of_case_only_key_change_triggers_no_sweep(db, feed):
    db.execute(STUDIO_SCHEMA_SQL.format(column_type="VARCHAR(9)"))
    feed.initialize(DATASETS)
    db.execute("UPDATE studio SET code = 'A' WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}
    assert feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("statement", ["DELETE FROM item", "UPDATE item SET kind = 8"])
@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_cascade_on_non_unique_key_publishes_both_parents(db, feed, statement):
    if db.flavor == "mysql":
        db.execute("SET restrict_fk_on_non_standard_key = OFF")
    db.execute("""CREATE TABLE item (id INT PRIMARY KEY, kind INT, KEY (kind));
                  CREATE TABLE note (id INT PRIMARY KEY, kind INT, FOREIGN KEY (kind) REFERENCES item (kind)
                                     ON DELETE CASCADE ON UPDATE CASCADE);
                  INSERT INTO item VALUES (1, 7), (2, 7); INSERT INTO note VALUES (1, 7)""")
    notes_field = {"many": "note", "join": {"kind": "kind"}, "value": "id"}
    feed.initialize({"item": {"table": "item", "fields": {"id": "id", "notes": notes_field}}})
    db.execute(f"{statement} WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1", "2"}
    assert feed.find_sweep_log_lines() == []


def test_direct_cascade_is_traced_despite_max_depth_path_to_same_table(db, feed):
    """`item` references `t1` directly, and through an earlier column at InnoDB's maximum cascade depth."""
    format_foreign_key = "FOREIGN KEY ({}) REFERENCES t{} (id) ON DELETE CASCADE".format
    db.execute("CREATE TABLE t0 (id INT PRIMARY KEY)")
    for depth in range(1, 16):
        db.execute(f"CREATE TABLE t{depth} (id INT PRIMARY KEY, parent_id INT,"
                   f" {format_foreign_key('parent_id', depth - 1)})")
    db.execute(f"""CREATE TABLE item (id INT PRIMARY KEY, deep_id INT, direct_id INT,
                                      {format_foreign_key('deep_id', 15)},
                                      {format_foreign_key('direct_id', 1)});
                   INSERT INTO t0 VALUES (1); INSERT INTO t1 VALUES (1, 1);
                   INSERT INTO item VALUES (1, NULL, 1), (2, NULL, NULL)""")
    feed.initialize(DATASETS)
    db.execute("DELETE FROM t0")
    assert feed.run_once_and_verify().keys() == {"1"}


def test_event_incompatible_with_external_table_schema_does_not_stall_feed(db, feed):
    db.execute(STUDIO_SCHEMA_SQL.format(column_type="ENUM('a', 'b', 'c')"))
    feed.initialize(DATASETS)
    db.execute("""INSERT INTO studio VALUES (3, 'c'); UPDATE studio SET code = NULL WHERE id = 3;
                  UPDATE item SET code = 'b'; SET foreign_key_checks = 0;
                  CREATE TABLE staging (id INT PRIMARY KEY, code ENUM('a', 'b'), UNIQUE (code));
                  DROP TABLE studio; RENAME TABLE staging TO studio""")
    assert "1" in feed.run_once_and_verify()


def drop_parent_table(db, feed):
    """Drops a foreign key's parent table, initializes the feed, and returns SQL to restore the table."""
    create_sql, _, insert_sql, _ = STUDIO_SCHEMA_SQL.format(column_type="VARCHAR(9)").split(";")
    db.execute(STUDIO_SCHEMA_SQL.format(column_type="VARCHAR(9)"))
    db.execute("SET foreign_key_checks = 0; DROP TABLE studio; SET foreign_key_checks = 1")
    feed.initialize(DATASETS, feed={"sweep": "200ms"})
    return f"{create_sql}; {insert_sql}"


@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_untraced_cascade_is_published_after_restart_with_parent_restored(db, feed):
    restore_sql = drop_parent_table(db, feed)
    feed.configure(DATASETS, feed={"sweep": "1h"})
    feed.start()
    feed.wait_for(lambda: "sweeping" in feed.process.stderr, "the first sweep")
    db.execute(f"{restore_sql}; UPDATE studio SET code = 'c' WHERE id = 1;"
               "UPDATE item SET id = 3 WHERE id = 2")
    feed.wait_for(lambda: "3" in feed.replay_messages(), "the message for key 3")
    feed.stop()
    feed.run_once_and_verify()


@pytest.mark.skip_if_trait("replica", "a replica logs changes in its own binlog_format")
@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_periodic_sweeps_continue_while_cascade_is_untraceable(db, feed):
    restore_sql = drop_parent_table(db, feed)
    feed.start()
    feed.wait_for(lambda: feed.process.stderr.count("sweeping") > 2, "periodic sweeps")
    db.execute(f"{restore_sql}; SET binlog_format = STATEMENT; UPDATE item SET id = 3 WHERE id = 2;"
               "SET binlog_format = ROW")
    feed.wait_for_log("logged as a statement")
    for code in "cd":
        db.execute(f"UPDATE studio SET code = '{code}' WHERE id = 1")
        feed.wait_for_replay_match()


@pytest.mark.parametrize("column_type", KEY_LITERALS_BY_TYPE)
def test_each_key_type_is_traced_from_child_and_deleted(db, feed, column_type):
    first_key, second_key = KEY_LITERALS_BY_TYPE[column_type]
    db.execute(f"""CREATE TABLE item (id {column_type} NOT NULL PRIMARY KEY);
                   CREATE TABLE note (id INT PRIMARY KEY, item_id {column_type} NOT NULL, KEY (item_id));
                   INSERT INTO item VALUES ({first_key}), ({second_key})""")
    notes_field = {"many": "note", "join": {"item_id": "id"}, "value": "id"}
    feed.initialize({"item": {"table": "item", "fields": {"id": "id", "notes": notes_field}}})
    for statement in [f"INSERT INTO note VALUES (1, {first_key}), (2, {second_key})", "DELETE FROM item"]:
        db.execute(statement)
        assert len(feed.run_once_and_verify()) == 2
    assert feed.find_sweep_log_lines() == []


@pytest.fixture(params=["implicit", "explicit"])
def period_columns(request, db):
    if db.flavor != "mariadb":
        pytest.skip("only MariaDB has system versioning")
    return "" if request.param == "implicit" else """, since TIMESTAMP(6) AS ROW START INVISIBLE,
        until TIMESTAMP(6) AS ROW END INVISIBLE, PERIOD FOR SYSTEM_TIME (since, until)"""


def test_cascade_from_system_versioned_table_is_published(db, feed, period_columns):
    db.execute(f"""CREATE TABLE studio (id INT PRIMARY KEY{period_columns}) WITH SYSTEM VERSIONING;
                   CREATE TABLE item (id INT PRIMARY KEY, studio_id INT,
                                      FOREIGN KEY (studio_id) REFERENCES studio (id) ON DELETE CASCADE);
                   INSERT INTO studio (id) VALUES (1), (2); INSERT INTO item VALUES (1, 1), (2, 2)""")
    feed.initialize(DATASETS)
    db.execute("DELETE FROM studio WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}


def test_delete_from_system_versioned_table_is_published(db, feed, period_columns):
    db.execute(f"CREATE TABLE item (id INT PRIMARY KEY, n INT{period_columns}) WITH SYSTEM VERSIONING;"
               "INSERT INTO item (id, n) VALUES (1, 1), (2, 2)")
    feed.initialize({"item": {"table": "item", "key": "id", "fields": ["id", "n"]}})
    db.execute("DELETE FROM item WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}


def test_write_to_underlying_table_of_merge_table_is_published(db, feed):
    db.execute("""CREATE TABLE part (id INT PRIMARY KEY) ENGINE = MyISAM;
                  CREATE TABLE item (id INT PRIMARY KEY) ENGINE = MERGE UNION = (part)""")
    feed.initialize(DATASETS)
    db.execute("INSERT INTO part VALUES (1)")
    assert feed.run_once_and_verify().keys() == {"1"}


@pytest.mark.skip_if_trait("tls", "the proxy cannot intercept encrypted queries")
@pytest.mark.skip_if_trait("select-only", "requires binlog access")
def test_alter_table_during_rebinding_is_detected(db, feed):
    """The second ALTER follows the read of the columns. Its rows still decode with the outdated layout."""
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO item VALUES (1, 7)")
    with FaultProxy(db.server) as proxy:
        feed.initialize({"item": {"table": "item", "fields": {"id": "id", "twice": {"sql": "2 * n"}}}},
                        source=proxy.get_source_settings())
        feed.start()
        db.execute("UPDATE item SET n = 8")
        feed.wait_for_replay_match()
        proxy.block_query(1, "SHOW INDEX")
        db.execute("ALTER TABLE item COMMENT 'first'")
        feed.wait_for(lambda: proxy.blocked_connection, "rebinding to read the columns")
        db.execute("ALTER TABLE item MODIFY n INT NOT NULL FIRST")
        proxy.release_query()
        feed.wait_for_log("sweeping")
        for value in (9, 10):
            db.execute(f"UPDATE item SET n = {value}")
            feed.wait_for_replay_match()
        feed.stop()


@pytest.mark.parametrize("column_type, key_literals", [("FLOAT", ["-1e30", "0.1", "16777216"]),
                                                       ("SET('a', 'b', 'c')", ["'a'", "'a,c'", "''"])])
def test_float_and_set_keys_match_between_binlog_and_sweep(db, rowfold, feed, column_type, key_literals):
    rows = ", ".join(f"({key}, {index})" for index, key in enumerate(key_literals))
    db.execute(f"CREATE TABLE item (id {column_type} PRIMARY KEY, n INT); INSERT INTO item VALUES {rows}")
    feed.initialize({"item": {"table": "item"}})
    db.execute("UPDATE item SET n = n + 10; DELETE FROM item WHERE n = 10")
    feed.run_once()
    new_messages = feed.read_new_messages()
    assert sorted(message.op for message in new_messages.values()) == ["delete", "upsert", "upsert"]
    assert feed.find_sweep_log_lines() == []
    feed.configure({"item": {"table": "item"}}, changes="sweep")
    feed.run_once()
    assert feed.read_new_messages() == {}
