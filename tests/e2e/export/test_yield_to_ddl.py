"""An export releases its metadata locks to a waiting schema change, and restarts."""

import time

import pytest

from harness import wait_until
from harness.blocking import (close_gate, count_sessions, create_gate_field, execute_with_lock_timeout,
                              run_long_statement, wait_until_stalled)
from harness.fault_proxy import FaultProxy

pytestmark = pytest.mark.skip_if_trait("replica", "the tests alter the server that rowfold reads")

RESTART_MESSAGE = "restarting the export after a schema change"
ROW_COUNT = 200


def wait_for_plan(rowfold, export):
    plan_path = rowfold.get_dataset_directory() / ".unfinished" / "_plan.json"
    wait_until(lambda: plan_path.exists() or export.status is not None, "the plan")
    assert export.status is None, export.stderr


def start_endless_export(db, rowfold, dataset, dictionaries=None, **source):
    """Starts an export that holds its snapshot for minutes, in rate-limit waits. Waits for its plan."""
    rowfold.configure({"item": dataset}, dictionaries, {"max_rows_per_second": 1, **source}, threads=2)
    export = rowfold.start("export")
    wait_for_plan(rowfold, export)
    return export


def test_restart_after_a_long_query_is_killed_writes_one_snapshot_of_the_new_schema(db, rowfold):
    dataset = db.create_items(ROW_COUNT)
    gate = create_gate_field(db, ROW_COUNT - 7)
    with close_gate(db):
        rowfold.configure({"item": dataset | {"shards": 4, "fields": ["id", "body", gate]}}, threads=1)
        export = rowfold.start("export")
        wait_until_stalled(db)
        execute_with_lock_timeout(db, "UPDATE item SET body = id; ALTER TABLE item MODIFY body INT")
    log = export.wait().stderr
    assert RESTART_MESSAGE in log and f"released the locks on `{db.name}`.`item`" in log
    run = rowfold.read_latest_run()
    assert run.parse_documents() == [{"id": n, "body": n, "gate": 1} for n in range(1, ROW_COUNT + 1)]
    assert run.manifest["snapshot"] == "single"


@pytest.mark.parametrize("field, statement", [
    ({"one": "other_view", "join": {"id": "id"}, "value": "body"}, "ALTER TABLE other ADD extra INT"),
    ({"lookup": "other", "by": "id"}, "RENAME TABLE other TO renamed, renamed TO other"),
    ({"sql": "(SELECT body FROM other WHERE other.id = self.id)"}, "LOCK TABLES other WRITE"),
    pytest.param({"sql": "read_other(self.id)"}, "TRUNCATE other",
                 marks=pytest.mark.skip_if_trait("select-only", "the function needs EXECUTE")),
], ids=["view", "dictionary", "subquery", "function"])
def test_every_held_table_is_released_during_a_rate_limit_wait(db, rowfold, field, statement):
    db.create_items(3, table="other")
    db.execute("CREATE VIEW other_view AS SELECT * FROM other;"
               "CREATE FUNCTION read_other(n INT) RETURNS TEXT READS SQL DATA"
               " RETURN (SELECT body FROM other WHERE id = n)")
    export = start_endless_export(db, rowfold, db.create_items(ROW_COUNT) | {"fields": ["id", {"v": field}]},
                                  {"other": {"table": "other", "value": "body"}}, max_export_restarts=0)
    execute_with_lock_timeout(db, statement)
    assert "reached source.max_export_restarts (0): released the locks on" in export.wait(1).stderr
    rowfold.assert_nothing_published()


@pytest.mark.skip_if_trait("tls", "the proxy forwards to the Unix socket")
@pytest.mark.skip_if_trait("select-only", "the other session must have rowfold's account")
def test_session_id_assigned_by_a_proxy_kills_no_other_session(db, rowfold):
    with db.connect_to_source() as other_connection, FaultProxy(db.server) as proxy:
        proxy.handshake_session_id = other_connection.thread_id()
        export = start_endless_export(db, rowfold, db.create_items(ROW_COUNT), max_export_restarts=0,
                                      **proxy.get_source_settings())
        execute_with_lock_timeout(db, "ALTER TABLE item ADD extra INT")
        assert "released the locks on" in export.wait(1).stderr
        assert count_sessions(db, f"id = {other_connection.thread_id()} AND command = 'Sleep'") == 1


def test_locks_that_the_export_does_not_block_cause_no_restart(db, rowfold):
    db.execute("CREATE TABLE flat (id INT PRIMARY KEY) ENGINE MyISAM; INSERT INTO flat VALUES (1);"
               "CREATE TABLE unrelated (id INT PRIMARY KEY)")
    dataset = db.create_items(ROW_COUNT)
    gate = create_gate_field(db, 7)
    with close_gate(db):
        fields = ["id", gate, {"flat": {"one": "flat", "join": {"id": "id"}, "value": "id"}}]
        rowfold.configure({"item": dataset | {"fields": fields}}, threads=1)
        export = rowfold.start("export")
        wait_until_stalled(db)
        with db.connect_to_source() as connection:
            connection.query("LOCK TABLES item READ, unrelated WRITE")
            with run_long_statement(db, "UPDATE flat SET id = id + SLEEP(120)"):
                time.sleep(0.9)  # several probes
    assert RESTART_MESSAGE not in export.wait().stderr


@pytest.mark.extended
def test_export_waits_for_a_table_that_is_locked_before_it_starts(db, rowfold):
    rowfold.configure({"item": db.create_items(ROW_COUNT)}, source={"max_export_restarts": 0})
    with db.connect_to_source() as connection:
        connection.query("LOCK TABLES item WRITE")
        export = rowfold.start("export")
        time.sleep(0.5)
        assert export.status is None
    export.wait()
    assert len(rowfold.read_latest_run().lines) == ROW_COUNT


@pytest.mark.extended
def test_series_of_alters_costs_few_restarts(db, rowfold):
    dataset = db.create_items(ROW_COUNT)
    gate = create_gate_field(db, 7)
    with close_gate(db):
        rowfold.configure({"item": dataset | {"fields": ["id", gate]}}, source={"max_export_restarts": 3},
                          threads=1)
        export = rowfold.start("export")
        wait_until_stalled(db)
        for i in range(12):
            execute_with_lock_timeout(db, f"ALTER TABLE item ADD extra{i} INT")
            time.sleep(0.25)
    assert RESTART_MESSAGE in export.wait().stderr
    assert len(rowfold.read_latest_run().lines) == ROW_COUNT


@pytest.mark.extended
@pytest.mark.parametrize("command", ["resume", "work"])
def test_per_shard_run_keeps_its_finished_parts(db, rowfold, command):
    fields = ["id", create_gate_field(db, ROW_COUNT - 7)]
    datasets = {"item": db.create_items(ROW_COUNT) | {"shards": 4, "fields": fields}}
    plan_path = None
    if command == "resume":
        rowfold.configure(datasets, source={"max_rows_per_second": 1}, threads=1)
        export = rowfold.start("export")
        wait_for_plan(rowfold, export)
        export.kill()
    rowfold.configure(datasets, threads=1)
    if command == "work":
        plan_path = rowfold.run("plan", "item").stdout.strip()
    arguments = ("work", plan_path, "--part", "0/1") if plan_path else ("export", "--resume")
    with close_gate(db):
        process = rowfold.start(*arguments)
        wait_until(rowfold.list_unfinished_parts, "a part")
        wait_until_stalled(db)
        first_part = rowfold.list_unfinished_parts()[0]
        modification_time = first_part.stat().st_mtime_ns
        execute_with_lock_timeout(db, "ALTER TABLE item ADD extra INT")
    assert RESTART_MESSAGE in process.wait().stderr
    if plan_path:
        rowfold.run("commit", plan_path)
    run = rowfold.read_latest_run()
    assert len(run.lines) == ROW_COUNT and run.manifest["snapshot"] == "per-shard"
    published_part = rowfold.get_dataset_directory() / "latest" / first_part.name
    assert published_part.stat().st_mtime_ns == modification_time


def test_export_needs_two_connections(db, rowfold):
    rowfold.configure({"item": db.create_items(3)},
                      source=db.create_account(options="WITH MAX_USER_CONNECTIONS 1"))
    assert "is 1, but an export needs at least 2" in rowfold.run("export", status=2).stderr
