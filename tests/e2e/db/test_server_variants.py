"""`check` and the feed behave consistently on server variants that a proxy simulates."""

import contextlib

import pytest

from harness.feed import Feed
from rewriting_proxy import RewritingProxy

PXC_REJECTION_SQL = ("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1105, MESSAGE_TEXT = "
                     "'Percona-XtraDB-Cluster prohibits use of %s with pxc_strict_mode = ENFORCING'")


@pytest.fixture
def feed_factory(db, rowfold):
    """A function that configures a feed whose queries pass through `rewrite_query`."""
    with contextlib.ExitStack() as stack:
        def create_feed(rewrite_query, changes="auto", **source):
            proxy = stack.enter_context(RewritingProxy(db.server, rewrite_query))
            feed = Feed(rowfold)
            feed.configure({"item": dataset}, changes=changes,
                           source=proxy.source | {"user": "root"} | source)
            return feed
        dataset = db.create_items(5)
        yield create_feed


def assert_feed_publishes_delete(db, rowfold, feed, expected_cause):
    assert len(rowfold.export().lines) == 5
    feed.run_once()
    db.execute("DELETE FROM item WHERE id = 1")
    assert feed.run_once_and_verify()["1"].cause == expected_cause


@pytest.mark.parametrize("flavor", ["mariadb"])
def test_mariadb_without_galera_works(db, rowfold, feed_factory):
    feed = feed_factory(lambda sql: sql.replace("wsrep_", "absent_"))
    assert "follows changes by binlog" in rowfold.run("check").stdout
    assert_feed_publishes_delete(db, rowfold, feed, "change")


@pytest.mark.parametrize("flavor", ["mariadb"])
def test_binlog_in_storage_engine_falls_back(db, rowfold, feed_factory):
    def report_innodb_binlog(sql):
        return sql.replace("binlog_storage_engine", "default_storage_engine")

    feed = feed_factory(report_innodb_binlog, trust_binlog=True)
    report = rowfold.run("check").stdout
    assert "follows changes by sweep" in report and "trust_binlog has no effect" in report
    assert_feed_publishes_delete(db, rowfold, feed, "sweep")
    assert "binlog_storage_engine" in report and "binlog_storage_engine" in feed.log

    feed = feed_factory(report_innodb_binlog, changes="binlog")
    assert "binlog_storage_engine" in rowfold.run("check", status=1).stdout
    assert "binlog_storage_engine" in feed.run_once(status=1).stderr


def test_percona_cluster_lock_errors_are_reported(rowfold, feed_factory):
    def reject_locks(sql):
        rejected_names = [name for name in ("GET_LOCK", "LOCK TABLE") if name in sql]
        return PXC_REJECTION_SQL % rejected_names[0] if rejected_names else sql

    feed = feed_factory(reject_locks)
    report = rowfold.run("check", status=1).stdout
    assert "the feed needs GET_LOCK" in report and "prohibits use of GET_LOCK" in report
    log = feed.run_once(status=1).stderr
    assert "the feed needs GET_LOCK" in log and "prohibits use of GET_LOCK" in log
    for output in (report, rowfold.run("export").stderr):
        assert "prohibits use of LOCK TABLE" in output and "GRANT LOCK TABLES" not in output
    assert len(rowfold.read_latest_run().lines) == 5


def test_unsupported_version_is_rejected_at_connect(db, rowfold, feed_factory):
    version, minimum_version = {"mariadb": ("10.5.27-MariaDB", "MariaDB 10.6"),
                                "mysql": ("5.7.44-log", "MySQL 8.0")}[db.flavor]
    feed = feed_factory(lambda sql: sql.replace("VERSION()", f"'{version}'"))
    for output in (rowfold.run("check", status=1).stdout, rowfold.run("export", status=1).stderr,
                   feed.run_once(status=1).stderr):
        assert f"version is {version}; upgrade it to {minimum_version} or later" in output


@pytest.mark.parametrize("flavor", ["mariadb"])
def test_newer_mariadb_session_avoids_deprecated_variable(rowfold, feed_factory):
    def simulate_newer_version(sql):
        sql = sql.replace("VERSION()", "'12.3.1-MariaDB'").replace("tx_isolation", "removed_variable")
        return sql.replace("transaction_isolation", "tx_isolation")

    feed_factory(simulate_newer_version)
    assert len(rowfold.export().lines) == 5


@pytest.mark.skip_if_trait("replica", "a replica receives changes while it is read-only")
def test_check_names_server_and_reports_demotion(db, rowfold):
    feed = Feed(rowfold)
    feed.configure({"item": db.create_items(5)}, source={"user": "root"})
    [(server_name,)] = db.execute("SELECT CONCAT(@@hostname, ':', @@port)")
    assert f"on the writable server {server_name}" in rowfold.run("check").stdout
    db.set_global("read_only", 1)
    assert f"{server_name} is read-only and does not replicate" in rowfold.run("check", status=1).stdout


@pytest.mark.skip_if_trait("replica", "needs two writable servers")
def test_check_reports_two_writable_hosts(db, rowfold, server_factory):
    other_server = server_factory(db.flavor, "--skip-log-bin")
    hosts = [f"127.0.0.1:{server.port}" for server in (db.server, other_server)]
    rowfold.configure("t: {table: t}", source={"host": hosts, "user": "root", "database": None})
    assert "more than one writable server" in rowfold.run("check", status=1).stdout
