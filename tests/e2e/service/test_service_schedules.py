"""Scheduled and requested exports under `serve`. Backdating the last run simulates a missed cron tick."""

import datetime
import time

import pytest

from faults.fault_fixture import FakeClock
from harness import wait_until
from harness.service import backdate_run

RATE_LIMITED_SOURCE = {"max_rows_per_second": 1000}


@pytest.fixture
def clock(tmp_path):
    return FakeClock(tmp_path)


def make_daily_schedule():
    """Returns a daily cron expression that next fires in about 12 hours, so never during a test."""
    return f"0 {(datetime.datetime.now(datetime.UTC).hour + 12) % 24} * * *"


def simulate_missed_ticks(service, datasets, **settings):
    schedule = make_daily_schedule()
    service.initialize({name: definition | {"schedule": schedule} for name, definition in datasets.items()},
                       timezone="UTC", **settings)
    for name in datasets:
        backdate_run(service.rowfold.read_latest_run(name).directory, days=3)


def test_first_runs_start_at_next_tick_and_share_snapshot(db, rowfold, service, clock):
    service.configure({name: db.create_items(5, table=name) | {"schedule": "* * * * *"} for name in "ab"})
    # Starts 3 seconds before a tick. If startup is slower, the runs start at the following tick.
    clock.set_offset((57 - int(time.time())) % 60)
    service.start(environment=clock.environment)
    wait_until(lambda: all(service.list_runs(name) for name in "ab"), "the next minute", 120)
    manifest_a, manifest_b = (rowfold.read_latest_run(name).manifest for name in "ab")
    assert manifest_a["snapshot_time"] == manifest_b["snapshot_time"]
    assert datetime.datetime.fromisoformat(manifest_a["started"]).second < 15


def test_missed_ticks_trigger_one_catch_up_run_with_shared_snapshot(db, rowfold, service):
    simulate_missed_ticks(service, {name: db.create_items(5, table=name) for name in "ab"})
    service.start()
    for name in "ab":
        service.wait_for_run(2, name)
    manifest_a, manifest_b = (rowfold.read_latest_run(name).manifest for name in "ab")
    assert manifest_a["snapshot_time"] == manifest_b["snapshot_time"]
    assert manifest_a["source_position"] == manifest_b["source_position"]
    service.stop()
    service.start()
    for name in "ab":
        dataset_status = service.get_dataset_status(name)
        assert len(dataset_status["runs"]) == 2
        assert (dataset_status["overdue"], dataset_status["export"]["running"]) == (False, False)
        next_run = datetime.datetime.fromisoformat(dataset_status["next_run"])
        time_to_next_run = next_run - datetime.datetime.now(datetime.UTC)
        assert datetime.timedelta(hours=10) < time_to_next_run <= datetime.timedelta(hours=12)


def test_failing_export_is_overdue_until_retry_succeeds(db, service, clock):
    simulate_missed_ticks(service, {"item": db.create_items(5)}, max_document="1MiB")
    db.execute("UPDATE item SET body = REPEAT('x', 1100000) WHERE id = 1")
    service.start(feed_state=None, environment=clock.environment)
    service.wait_for(lambda: service.get_dataset_status()["export"]["failures"], "an export failure")
    assert ("max_document" in service.get_dataset_status()["export"]["problem"]
            and service.get_dataset_status()["overdue"])
    service.wait_for_critical_fault("overdue")
    db.execute("DELETE FROM item WHERE id = 1")
    clock.set_offset(5)  # Skips the delay before the first retry.
    service.wait_for_run(2)
    service.wait_until_healthy()
    assert service.get_dataset_status()["export"] == {"running": False, "problem": None, "failures": 0,
                                                      "progress": None, "restarts": 0, "waiting_for": None}


def test_exports_are_serialized_per_dataset(db, rowfold, service):
    service.configure({name: db.create_items(5, table=name) | {"topic": False} for name in ("item", "other")})
    service.start(feed_state="off")
    with db.connect_to_source() as lock_connection:
        lock_connection.query("LOCK TABLES item WRITE")
        assert service.post("/export/item", status=202).json == {"started": "item"}
        service.post("/export/item", status=409)
        service.post("/export/other", status=202)
        service.wait_for_run(1, "other")
        assert service.get_dataset_status()["export"]["running"]
    service.wait_for_run(1)
    assert len(rowfold.list_visible_runs()) == 1


def test_export_request_returns_409_while_another_process_exports(db, rowfold, service):
    service.configure({"item": db.create_items(20_000) | {"shards": 100, "topic": False}},
                      source=RATE_LIMITED_SOURCE)
    service.start(feed_state="off")
    rowfold.start_export_and_wait_for_parts(1)
    assert "already running" in service.post("/export/item", status=409).json["error"]


def test_export_interrupted_by_sigterm_resumes_on_restart(db, rowfold, service):
    datasets = {"item": db.create_items(20_000) | {"shards": 100, "topic": False}}
    service.configure(datasets, source=RATE_LIMITED_SOURCE)
    service.start(feed_state=None).post("/export/item", status=202)
    parts = service.wait_for(rowfold.list_unfinished_parts, "the first part file")
    progress = service.get_dataset_status()["export"]["progress"]
    assert 0 <= progress["fraction"] < 1 and progress["expected_shards"] == 100
    service.stop()
    rowfold.assert_nothing_published()
    part_mtimes = {part.stat().st_mtime_ns for part in parts}

    service.configure(datasets)
    service.start(feed_state=None).wait_for_run(1)
    run = rowfold.read_latest_run()
    run.assert_documents_equal(rowfold.build_expected())
    assert part_mtimes <= {part.stat().st_mtime_ns for part in run.directory.glob("part-*")}


@pytest.mark.skip_if_trait("select-only", "a sweep takes minutes at 200 rows per second")
def test_feed_and_requests_read_current_data_during_50_thread_export(db, rowfold, service):
    datasets = {"item": db.create_items(20_000) | {"shards": 200}}
    service.initialize(datasets)
    previous_run = rowfold.read_latest_run().directory
    service.configure(datasets, threads=50, source={"max_rows_per_second": 200})
    service.start().post("/export/item", status=202)
    service.wait_for(lambda: not (service.get_dataset_status()["export"]["progress"]
                                  or {"planning": True})["planning"],
                     "the export to finish planning")
    for iteration in range(5):
        body = f"iteration {iteration}"
        db.execute_unlogged("UPDATE item SET body = %s WHERE id = 1", [body])
        assert service.get("/documents/item/1").json["body"] == body
        assert service.post("/resend/item?ids=1").json["sent"] == 1
        assert service.read_new_messages()["1"].document["body"] == body
        db.execute("UPDATE item SET body = %s WHERE id = 2", [body])
        assert service.wait_for(service.read_new_messages,
                                "a message for key 2")["2"].document["body"] == body
    assert service.get_dataset_status()["export"]["running"]
    assert rowfold.read_latest_run().directory == previous_run
