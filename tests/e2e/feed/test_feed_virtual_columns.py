"""A virtual column that can change with no write is swept, like the same expression in the configuration."""

import re

import pytest

NONDETERMINISTIC_EXPRESSIONS = ["NOW()", "CURDATE()", "UTC_TIME", "UNIX_TIMESTAMP()", "SYSDATE()", "RAND()",
                                "UUID()", "CONNECTION_ID()", "CURRENT_USER"]

pytestmark = pytest.mark.skip_if_trait("select-only", "requires binlog access")


@pytest.fixture
def mariadb_only(flavor):
    if flavor != "mariadb":
        pytest.skip("MySQL rejects nondeterministic generated columns")


def find_swept_tables(rowfold):
    return set(re.findall(r"`(\w+)`: by sweep", rowfold.run("check").stdout))


def test_document_that_expires_by_virtual_column_is_deleted(mariadb_only, db, feed):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, expires_at DATETIME,"
               " active BOOL AS (expires_at > NOW()) VIRTUAL);"
               "INSERT INTO item (id, expires_at) VALUES (1, '2099-01-01'), (2, '2099-01-01')")
    feed.initialize({"item": {"table": "item", "fields": ["id"], "where": "active"}})
    # An unlogged update simulates elapsed time, which produces no binlog event either.
    db.execute_unlogged("UPDATE item SET expires_at = '2020-01-01' WHERE id = 2")
    assert feed.run_once_and_verify()["2"].op == "delete"
    assert "has the virtual column `active`, which depends on the time" in feed.log


def test_every_use_of_a_nondeterministic_virtual_column_is_swept(mariadb_only, db, rowfold):
    join = {"item_id": "id"}
    nodes = {f"function{index}": (expression, {"join": join, "value": "v"})
             for index, expression in enumerate(NONDETERMINISTIC_EXPRESSIONS)}
    nodes |= {"in_sql": ("NOW()", {"join": join, "fields": {"n": {"sql": "v + 1"}}}),
              "in_join": ("NOW()", {"join": {"v": "id"}, "value": "id"}),
              "in_order": ("NOW()", {"join": join, "value": "id", "order": "v"}),
              "indirect": ("NOW()", {"join": join, "value": "w"}),
              "unused": ("NOW()", {"join": join, "value": "id"})}
    for table, (expression, _) in nodes.items():
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, item_id INT,"
                   f" v INT AS (CRC32({expression}) % 9) VIRTUAL, w INT AS (v + 1) VIRTUAL)")
    fields = {table: {"many": table, **node} for table, (_, node) in nodes.items()}
    rowfold.configure({"item": db.create_items(1) | {"fields": {"id": "id", **fields}}})
    assert find_swept_tables(rowfold) == nodes.keys() - {"unused"}


def test_deterministic_virtual_column_is_not_swept(db, feed):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, `table` INT,"
               " v TEXT AS (CONCAT('now()', `table`, 'a@b select')) VIRTUAL);"
               "INSERT INTO item (id, `table`) VALUES (1, 1)")
    feed.initialize({"item": {"table": "item", "fields": ["id", "v"]}})
    db.execute("UPDATE item SET `table` = 2")
    assert feed.run_once_and_verify().keys() == {"1"}
    assert feed.find_sweep_log_lines() == []
