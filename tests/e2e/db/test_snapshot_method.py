"""An export shares its snapshot by a table lock, or by log position only with `source.trust_binlog`."""

import concurrent.futures
import threading

import pymysql
import pytest

from harness import wait_until
from harness.database import Database
from harness.fault_proxy import FaultProxy
from harness.feed import Feed
from rewriting_proxy import RewritingProxy

LOCK_PATTERN = "^LOCK TABLES .* AS t0"


@pytest.fixture
def server(server_factory, flavor):
    options = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON") if flavor == "mysql" else ()
    return server_factory(flavor, *options)


def export_with_commit_before_each_transaction(db, rowfold, field, source):
    """Increments `counter` without logging before each START TRANSACTION, while logged writes advance the log
    at other times. Asserts that all documents have one value, and returns the export's log."""
    mutex = threading.Lock()

    def commit_write(sql):
        with mutex:
            if sql.startswith("START TRANSACTION"):
                write = executor.submit(writer.query, "UPDATE counter SET value = value + 1")
                concurrent.futures.wait([write], timeout=0.03)  # A table lock blocks the write.
            elif sql.startswith(("SHOW MASTER STATUS", "SHOW BINARY LOG STATUS")):
                db.execute("INSERT INTO unrelated VALUES ()")
        return sql

    dataset = db.create_items(3000) | {"shards": 24, "fields": ["id", {"value": field}]}
    db.execute("CREATE TABLE unrelated (id SERIAL)")
    with (db.connect() as writer, concurrent.futures.ThreadPoolExecutor(1) as executor,
          RewritingProxy(db.server, commit_write) as proxy):
        writer.query("SET sql_log_bin = 0")
        rowfold.configure({"item": dataset}, source=proxy.source | source, threads=4)
        log = rowfold.run("export").stderr
    run = rowfold.read_latest_run()
    assert run.manifest["snapshot"] == "single"
    assert len({document["value"] for document in run.parse_documents()}) == 1
    assert db.execute("SELECT value FROM counter")[0][0] > 0
    return log


@pytest.fixture
def counter_table(db):
    db.execute("CREATE TABLE counter (id INT PRIMARY KEY, value INT); INSERT INTO counter VALUES (1, 0)")


@pytest.mark.skip_if_trait("replica", "unlogged writes are not replicated")
def test_unlogged_commit_without_lock_grant_selects_one_connection(db, rowfold, counter_table):
    account = db.create_account()
    db.execute(f"GRANT REPLICATION CLIENT ON *.* TO {account['user']}")
    # Fills MySQL's password cache, which a login through the proxy cannot do.
    pymysql.connect(unix_socket=str(db.server.socket), ssl_disabled=True, **account).close()
    field = {"sql": "(SELECT value FROM counter)"}
    log = export_with_commit_before_each_transaction(db, rowfold, field, account)
    assert "reading on 1 of 4" in log and "GRANT LOCK TABLES" in log and "source.trust_binlog" in log


@pytest.mark.skip_if_trait("replica", "unlogged writes are not replicated")
@pytest.mark.parametrize("sql, locking_flavors", [
    ("(SELECT value FROM `counter`)", {"mariadb", "mysql"}),
    ("(SELECT value FROM table_view)", {"mariadb", "mysql"}),
    ("(SELECT value FROM outer_view)", {"mysql"}),
    ("read_counter()", set()),
], ids=["subquery", "view", "function_in_view", "function"])
def test_lock_covers_tables_that_only_sql_reads(db, rowfold, counter_table, sql, locking_flavors):
    db.execute("CREATE FUNCTION read_counter() RETURNS INT READS SQL DATA RETURN (SELECT value FROM counter);"
               "CREATE VIEW table_view AS SELECT ABS(value) AS value FROM counter;"
               "CREATE VIEW function_view AS SELECT read_counter() AS value;"
               "CREATE VIEW outer_view AS SELECT value FROM function_view")
    log = export_with_commit_before_each_transaction(db, rowfold, {"sql": sql}, {"user": "root"})
    rowfold.configure(rowfold.config["datasets"], source={"user": "root"})
    is_lockable = db.flavor in locking_flavors
    for output in (log, rowfold.run("check").stdout):
        assert ("stored function" in output) != is_lockable
    assert ("reading on" in log) != is_lockable


@pytest.mark.parametrize("flavor", ["mariadb"])
@pytest.mark.parametrize("grants", ["SELECT, LOCK TABLES", "SELECT, LOCK TABLES, SHOW VIEW"])
def test_view_with_hidden_definition_is_read_on_one_connection(db, rowfold, grants):
    db.create_items(3)
    db.execute("CREATE VIEW item_view AS SELECT * FROM item")
    rowfold.configure("item: {table: item_view, key: id}", source=db.create_account(grants))
    for output in (rowfold.run("check").stdout, rowfold.run("export").stderr):
        assert ("GRANT SHOW VIEW" in output) != ("SHOW VIEW" in grants)


@pytest.mark.parametrize("flavor", ["mariadb"])
@pytest.mark.skip_if_trait("select-only", "the test grants LOCK TABLES")
def test_view_over_inaccessible_view_is_read_on_one_connection(db, rowfold):
    db.create_items(3)
    source = db.create_account("LOCK TABLES")
    db.execute("CREATE VIEW inner_view AS SELECT * FROM item")
    with Database(db.server) as other_db:
        other_db.execute(f"CREATE VIEW public_view AS SELECT * FROM {db.name}.inner_view;"
                         f"REVOKE LOCK TABLES ON {db.name}.* FROM {source['user']};"
                         f"GRANT SELECT, SHOW VIEW, LOCK TABLES ON {other_db.name}.* TO {source['user']}")
        rowfold.configure("item: {table: public_view, key: id}", source=source | {"database": other_db.name})
        log = rowfold.run("export").stderr
    assert "reading on 1 of" in log and "`inner_view`, on which the account has no privileges" in log


@pytest.mark.parametrize("grants, trust_binlog, expected_report, expected_lock_count", [
    ("SELECT, LOCK TABLES", False, "by a brief table lock", 1),
    ("SELECT, LOCK TABLES", True, "by log position", 0),
    ("SELECT", True, "by log position", 0),
    ("SELECT", False, "reads on one connection", 1),
])
def test_check_predicts_snapshot_method(db, rowfold, grants, trust_binlog, expected_report,
                                        expected_lock_count):
    source = db.create_account(grants) | {"trust_binlog": trust_binlog}
    rowfold.configure({"item": db.create_items(10)}, source=source)
    assert expected_report in rowfold.run("check").stdout
    db.log_statements()
    log = rowfold.run("export").stderr
    assert db.count_statements(LOCK_PATTERN) == expected_lock_count
    assert ("reading on 1 of" in log) == ("one connection" in expected_report)


def test_sweep_acquires_no_table_lock(db, rowfold):
    feed = Feed(rowfold)
    feed.initialize({"item": db.create_items(10)}, changes="sweep", source={"user": "root"})
    db.execute("DELETE FROM item WHERE id = 1")
    db.log_statements()
    assert feed.run_once_and_verify()["1"].cause == "sweep"
    assert db.count_statements(LOCK_PATTERN) == 0


def test_server_releases_lock_of_stalled_export(db, rowfold):
    dataset = db.create_items(10)
    with FaultProxy(db.server) as proxy:
        proxy.block_query(2, "START TRANSACTION")
        rowfold.configure({"item": dataset}, source={"host": "127.0.0.1", "port": proxy.port, "user": "root"})
        export = rowfold.start("export")
        wait_until(lambda: proxy.blocked_sql, "a transaction to start under the lock")
        db.execute("DELETE FROM item WHERE id = 1")
        proxy.release_query()
        export.wait(1)
    rowfold.assert_nothing_published()
