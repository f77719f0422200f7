"""`export` and `check` warn when the source replica is stale or its binlog is incomplete."""

import pytest

from harness import wait_until
from harness.database import Database
from harness.rowfold import Rowfold

ROOT_ACCOUNT = {"user": "root"}


@pytest.mark.parametrize("fault", ["stopped", "disconnected"])
def test_export_and_check_warn_when_replication_is_stopped(db, rowfold, replication_control, fault):
    rowfold.configure({"item": db.create_items(3)}, source=ROOT_ACCOUNT)
    assert "replica" not in rowfold.run("export").stderr.replace(str(rowfold.directory), "")
    assert "a replica, " in rowfold.run("check").stdout
    replication_control.delay_replication(fault)
    assert "not replicating" in rowfold.run("export").stderr
    assert "not replicating" in rowfold.run("check").stdout


def test_check_names_grant_required_for_replica_lag(db, rowfold):
    account = db.create_account()
    rowfold.configure({"item": db.create_items(3)}, source=account)
    grant = "SLAVE MONITOR" if db.flavor == "mariadb" else "REPLICATION CLIENT"
    assert f"GRANT {grant} ON" in rowfold.run("check").stdout
    db.execute(f"GRANT {grant} ON *.* TO {account['user']}")
    assert "a replica, " in rowfold.run("check").stdout


def test_mariadb_reports_stopped_replica_without_extra_grant(db, rowfold, replication_control):
    if db.flavor != "mariadb":
        pytest.skip("MySQL reports replica status only with REPLICATION CLIENT")
    rowfold.configure({"item": db.create_items(3)}, source=db.create_account())
    replication_control.delay_replication("stopped")
    assert "not replicating" in rowfold.run("export").stderr


@pytest.mark.parametrize("dedicated_replica", [["--skip-log-slave-updates"]], indirect=True)
def test_run_from_replica_without_log_slave_updates_has_no_position(tmp_path, dedicated_replica):
    with Database(dedicated_replica) as db, Rowfold(tmp_path, db) as rowfold:
        rowfold.configure({"item": db.create_items(100)}, source=ROOT_ACCOUNT)
        run = rowfold.export()
        run.assert_documents_equal(rowfold.build_expected())
        assert run.manifest["source_position"] is None
        assert "log_slave_updates" in rowfold.run("check").stdout


def test_export_waits_while_the_replica_lags(db, rowfold, replication_control):
    dataset = db.create_items(3)
    rowfold.configure({"item": dataset}, source=db.create_account() | {"max_replica_lag": "1s"})
    assert "cannot query the replica's lag; GRANT" in rowfold.run("export", status=1).stderr
    rowfold.configure({"item": dataset}, source=ROOT_ACCOUNT | {"max_replica_lag": "1s"})
    replication_control.delay_replication("lagging")
    db.execute("SET timestamp = UNIX_TIMESTAMP() - 60;"
               "INSERT INTO item VALUES (4, 'late'); SET timestamp = 0")
    wait_until(lambda: "delay" in str(db.execute_on_source("SHOW PROCESSLIST")).lower(), "the replica to lag")
    export = rowfold.start("export")
    wait_until(lambda: "export is waiting: the replica is" in export.stderr, "the export to wait")
    assert export.status is None
    replication_control.resume_replication()
    export.wait()
