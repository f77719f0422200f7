"""An operator throttles and cancels exports and sweeps, and they yield to the server's other work."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from harness.blocking import count_sessions, execute_with_lock_timeout, run_long_statement

ROW_COUNT = 300
UPDATE_COUNT = 20_000
requires_binlog = pytest.mark.skip_if_trait("select-only", "a periodic sweep may already be running")


@pytest.fixture
def throttled_service(db, service):
    """A service with one run, in which an export or sweep takes minutes until the limit is lifted."""
    service.initialize({"item": db.create_items(ROW_COUNT)})
    service.start()
    assert service.post("/throttle?rows_per_second=1").json == {"rows_per_second": 1}
    return service


def get_sweep_status(service):
    return service.get_dataset_status()["feed"]["sweep"]


def start_sweep(service):
    service.post("/sweep/item", status=202)
    service.wait_for(lambda: get_sweep_status(service)["running"], "the sweep to start")


def list_thread_names(pid):
    names = []
    for path in Path(f"/proc/{pid}/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            names.append(path.read_text().strip())
    return names


def start_reading_sweep(service):
    """Returns once the sweep has bound its definition and opened its connections."""
    start_sweep(service)
    service.wait_for(lambda: "scan" in list_thread_names(service.process.pid), "the sweep to read")


def wait_for_progress(service):
    service.wait_for(lambda: (service.get_dataset_status()["export"]["progress"] or {}).get("documents"),
                     "the first document")


def get_history_length(db):
    """Returns the number of committed transactions that InnoDB has not purged."""
    [(_, _, status)] = db.execute_on_source("SHOW ENGINE INNODB STATUS")
    return int(re.search(r"History list length (\d+)", status)[1])


def test_throttle_changes_a_running_export_until_a_reload(throttled_service):
    service = throttled_service
    for query in ("", "?rows_per_second=", "?rows_per_second=-1", "?rows_per_second=1.5", "?rate=1",
                  "?rows_per_second=1&x=2", f"?rows_per_second={2 ** 63}"):
        assert "expected rows_per_second=N" in service.post(f"/throttle{query}", status=400).json["error"]
    service.post("/export/item", status=202)
    wait_for_progress(service)
    assert service.get_status()["max_rows_per_second"] == 1
    assert service.get_dataset_status()["export"]["progress"]["documents"] < ROW_COUNT
    service.post("/throttle?rows_per_second=0")
    service.wait_for_run(2)
    service.post("/throttle?rows_per_second=5")
    service.reload()
    assert service.get_status()["max_rows_per_second"] is None


@pytest.mark.extended
def test_cancelled_export_is_not_retried_and_its_job_continues(db, service):
    datasets = {name: db.create_items(ROW_COUNT, table=name) | {"schedule": "0 0 1 1 *", "topic": False}
                for name in ("item", "other")}
    service.configure(datasets, source={"max_rows_per_second": 1}, threads=1)
    for name in datasets:  # A missed tick starts both in one job.
        marker = service.rowfold.get_dataset_directory(name) / ".first-served"
        marker.parent.mkdir(parents=True)
        marker.touch()
        os.utime(marker, (1e9, 1e9))
    service.start(None)
    wait_for_progress(service)
    assert service.expect_status(202, "DELETE", "/export/item").json == {"cancelled": "item"}
    service.wait_for(lambda: not service.get_dataset_status()["export"]["running"], "the export to stop")
    service.post("/throttle?rows_per_second=0")
    service.wait_for_run(1, "other")
    service.reload()
    status = service.get_dataset_status()
    assert status["next_run"] > service.get_status()["time"] and not status["overdue"]
    assert (status["runs"], status["export"]["failures"], status["export"]["problem"]) == ([], 0, None)
    assert not (service.rowfold.get_dataset_directory() / ".unfinished").exists()
    service.expect_status(409, "DELETE", "/export/item")


@pytest.mark.extended
def test_cancelled_export_leaves_no_query_running(db, service):
    # Unlike SLEEP, BENCHMARK does not notice that its client has disconnected.
    fields = ["id", {"slow": {"sql": "BENCHMARK(IF(self.id = 2, 10000000000, 1), 1 + self.id)"}}]
    service.configure({"item": db.create_items(3) | {"fields": fields, "topic": False}})
    service.start(None).post("/export/item", status=202)
    service.wait_for(lambda: count_sessions(db, "info LIKE '%BENCHMARK%' AND time >= 1"), "the slow query")
    service.expect_status(202, "DELETE", "/export/item")
    service.wait_for(lambda: not count_sessions(db, "info LIKE '%BENCHMARK%'"), "the query to end")


@requires_binlog
def test_cancelled_sweep_stays_requested(db, throttled_service):
    service = throttled_service
    service.expect_status(409, "DELETE", "/sweep/item")
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 3")
    start_sweep(service)
    response = service.expect_status(202, "DELETE", "/sweep/item").json
    service.wait_for(lambda: not get_sweep_status(service)["running"], "the sweep to stop")
    service.post("/throttle?rows_per_second=0")
    status = get_sweep_status(service)
    assert status["requested"] and status["postponed_until"] == response["postponed_until"]
    assert [fault["kind"] for fault in service.get_status()["faults"]] == ["sweep_postponed"]
    service.post("/sweep/item", status=202)
    service.wait_for_replay_match()
    assert get_sweep_status(service)["postponed_until"] is None


@requires_binlog
@pytest.mark.extended
def test_purge_proceeds_during_a_sweep(db, throttled_service):
    db.execute("CREATE TABLE counter (id INT PRIMARY KEY, n INT); INSERT INTO counter VALUES (1, 0)")
    start_reading_sweep(throttled_service)
    db.execute("CREATE PROCEDURE update_counter(remaining_count INT) WHILE remaining_count DO"
               " UPDATE counter SET n = n + 1; SET remaining_count = remaining_count - 1; END WHILE;"
               f"CALL update_counter({UPDATE_COUNT})")
    throttled_service.wait_for(lambda: get_history_length(db) < UPDATE_COUNT / 10, "the purge")
    assert get_sweep_status(throttled_service)["running"]


@requires_binlog
@pytest.mark.skip_if_trait("replica", "the test alters the server that rowfold reads")
@pytest.mark.extended
def test_sweep_continues_across_ddl(db, throttled_service):
    service = throttled_service
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 3")
    start_reading_sweep(service)
    execute_with_lock_timeout(db, "ALTER TABLE item FORCE; ALTER TABLE item COMMENT 'altered'")
    # Unlogged, so that only the sweep can notice the new definition.
    execute_with_lock_timeout(db, "SET sql_log_bin = 0; ALTER TABLE item ADD extra INT DEFAULT 7")
    service.post("/throttle?rows_per_second=0")
    service.wait_for_log("restarting the sweep of `item`: a schema change")
    service.wait_for_replay_match()


@requires_binlog
@pytest.mark.extended
def test_sweep_fault_has_the_cause(db, service):
    db.execute("CREATE TABLE item (id INT, body TEXT, KEY (id)); INSERT INTO item VALUES (1, 'a')")
    service.initialize({"item": {"table": "item", "key": "id"}})
    db.execute_unlogged("INSERT INTO item VALUES (1, 'b')")
    service.start().post("/sweep/item", status=202)
    [message] = service.wait_for(lambda: [fault["message"] for fault in service.get_status()["faults"]
                                          if fault["kind"] == "sweep_failing"], "the fault")
    assert "the key is not unique" in message


@requires_binlog
@pytest.mark.skip_if_trait("replica", "the replication threads count as running")
def test_export_and_sweep_wait_for_other_threads_but_not_for_their_own(db, service):
    service.initialize({"item": db.create_items(ROW_COUNT)}, source={"max_threads_running": 1}, threads=4)
    service.start()
    with run_long_statement(db):
        with run_long_statement(db):
            service.post("/export/item", status=202)
            start_sweep(service)
            service.wait_for(lambda: service.get_dataset_status()["export"]["waiting_for"]
                             == get_sweep_status(service)["waiting_for"] == "threads_running", "both to wait")
            assert len(service.list_runs()) == 1
        service.wait_for_run(2)
        service.wait_for(lambda: get_sweep_status(service)["finished"], "the sweep to finish")


def create_limited_account(db, connection_count):
    account = db.create_account(options=f"WITH MAX_USER_CONNECTIONS {connection_count}")
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account['user']}")
    return account


def test_six_connections_suffice_for_a_busy_feed_a_sweep_and_an_export(db, service):
    service.initialize({"item": db.create_items(ROW_COUNT)}, source=create_limited_account(db, 6), threads=1)
    db.execute_unlogged("DELETE FROM item WHERE id = 3")
    service.start()
    for path in ("/documents/item/1", "/documents/item/2"):
        service.get(path)
    service.post("/resend/item?ids=1,2")

    def is_finished():
        db.execute("UPDATE item SET body = UUID() WHERE id > 100")
        status = service.get_dataset_status()
        assert status["export"]["problem"] is None
        return len(status["runs"]) == 2 and status["feed"]["sweep"]["finished"]
    service.post("/export/item", status=202)
    service.post("/sweep/item", status=202)
    service.wait_for(is_finished, "the export and the sweep")
    service.wait_for_replay_match()


def test_feed_rejects_too_few_connections(db, service):
    service.configure({"item": db.create_items(3)}, source=create_limited_account(db, 4))
    assert "is 4, but the feed needs at least 5" in service.run_once(status=2).stderr
