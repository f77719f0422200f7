"""Names in the configuration, the catalog and the binary log are compared as the server compares them."""

import pytest

from harness.database import Database


class TestCaseInsensitiveServer:
    @pytest.fixture
    def db(self, server_factory, flavor):
        with Database(server_factory(flavor, "--lower-case-table-names=1"), "Магазин") as database:
            yield database

    @pytest.mark.parametrize(("configured_name", "sql_name"), [("Ärzte", "ÄRZTE"), ("il", "İL")])
    def test_rows_and_ddl_are_published(self, db, feed, configured_name, sql_name):
        feed.initialize({"item": db.create_items(3, table=configured_name)})
        db.execute(f"UPDATE {sql_name} SET body = 'new' WHERE id = 1")
        assert feed.run_once_and_verify().keys() == {"1"}
        db.execute(f"TRUNCATE {sql_name}")
        assert feed.run_once_and_verify().keys() == {"1", "2", "3"}

    def test_cascade_from_root_needs_no_sweep(self, db, feed):
        db.execute("""
            CREATE TABLE Ärzte (id INT PRIMARY KEY);
            CREATE TABLE Übung (id INT PRIMARY KEY, arzt INT,
                                FOREIGN KEY (arzt) REFERENCES ÄRZTE (id) ON DELETE CASCADE);
            CREATE TABLE Öl (id INT PRIMARY KEY, übung INT,
                             FOREIGN KEY (ÜBUNG) REFERENCES ÜBUNG (id) ON DELETE CASCADE);
            INSERT INTO Ärzte VALUES (1), (2); INSERT INTO Übung VALUES (1, 1), (2, 2);
            INSERT INTO Öl VALUES (1, 1), (2, 2)""")
        grandchildren = {"many": "Öl", "join": {"übung": "id"}, "value": "id"}
        children = {"many": "Übung", "join": {"arzt": "id"}, "fields": {"oils": grandchildren}}
        feed.initialize({"doctor": {"table": "Ärzte", "fields": {"id": "id", "exercises": children}}})
        db.execute("DELETE FROM Ärzte WHERE id = 1")
        assert feed.run_once_and_verify().keys() == {"1"}
        assert feed.find_sweep_log_lines() == []


def test_tables_that_differ_only_by_case_are_distinct(db, feed):
    db.create_items(3, table="Item")
    feed.initialize({"item": db.create_items(3)})
    db.execute("UPDATE Item SET body = 'other'; ALTER TABLE Item ADD n INT; UPDATE Item SET n = 1;"
               "UPDATE item SET body = 'new' WHERE id = 1")
    assert feed.run_once_and_verify().keys() == {"1"}
    assert feed.find_sweep_log_lines() == []


def test_column_in_sql_is_a_dependency_in_any_case(db, feed):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, masse INT, maße INT, ärzte INT);"
               "INSERT INTO item VALUES (1, 0, 0, 0), (2, 0, 0, 0)")
    feed.initialize({"item": {"table": "item", "fields": {"id": "id", "total": {"sql": "MAßE + ÄRZTE"}}}})
    db.execute("UPDATE item SET maße = 1 WHERE id = 1; UPDATE item SET ärzte = 1 WHERE id = 2")
    assert feed.run_once_and_verify().keys() == {"1", "2"}


@pytest.mark.skip_if_trait("select-only", "requires EXECUTE")
def test_stored_function_is_recognized_without_its_accents(db, feed):
    dataset = db.create_items(2) | {"fields": {"id": "id", "rate": {"sql": "GEBUHR()"}}}
    db.execute("CREATE TABLE rate (n INT); INSERT INTO rate VALUES (1);"
               "CREATE FUNCTION gebühr() RETURNS INT READS SQL DATA RETURN (SELECT n FROM rate)")
    feed.initialize({"item": dataset})
    db.execute("UPDATE rate SET n = 2")
    assert feed.run_once_and_verify().keys() == {"1", "2"}
