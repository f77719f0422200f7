"""The delivered run, with the delivered changes from its `min_version`, equals the database."""

import json
import os
import shutil
import time

import pytest

from harness.change_tables import (
    assert_current_table, move_run, read_changes, read_run_rows, wait_for_current_table)
from harness.rowfold import Rowfold
from harness.service import Service

DAY_SECONDS = 24 * 3600


def build_destinations(destination, **options):
    return {"lake": {"url": destination.url, "changes": "50ms", **options}}


def deliver_once(service, lake, **options):
    service.run_once(**options)
    assert_current_table(service.rowfold, lake)


def test_changes_follow_the_run(db, service, destination):
    environment = {"environment": destination.environment}
    service.configure({"item": db.create_items(5)},
                      destinations=build_destinations(destination, format="parquet", keep=1))
    service.rowfold.run("export", **environment)
    db.execute("UPDATE item SET body = 'first' WHERE id = 1")
    db.execute("DELETE FROM item WHERE id = 2")
    deliver_once(service, destination, **environment)
    rows = sorted(read_changes(destination), key=lambda row: row["key"])
    max_version = max(row.pop("version") for row in rows)
    assert rows == [
        {"key": "1", "op": "upsert", "key_fields": {"id": 1}, "document": {"id": 1, "body": "first"}},
        {"key": "2", "op": "delete", "key_fields": {"id": 2}, "document": None}]

    destination.write_file("item_changes/dt=2020-01-01/notes.txt", b"foreign")
    service.rowfold.run("export", **environment)
    assert [row["min_version"] for row in read_run_rows(destination)] == [max_version + 1]
    assert destination.list_files("item_changes") == ["_checkpoint.json", "dt=2020-01-01/notes.txt"]
    db.execute("UPDATE item SET body = 'second' WHERE id = 1")
    deliver_once(service, destination, **environment)
    assert len(read_changes(destination)) == 1


@pytest.mark.extended
def test_keep_leaves_the_changes_of_a_run_that_is_delivered_late(db, service, lake):
    rowfold, datasets = service.rowfold, {"item": db.create_items(5)}
    service.initialize(datasets)
    move_run(rowfold, "2020-01-01", 1)
    # A partition that rowfold did not write must not affect the retention of changes.
    (lake.directory / "item/dt=2019-01-01").mkdir(parents=True)
    (lake.directory / "item/dt=2019-01-01/foreign.json").touch()
    service.configure(datasets, destinations=build_destinations(lake, keep=2))
    db.execute("DELETE FROM item WHERE id = 1")
    service.run_once()
    rowfold.run("export")
    assert (len(read_run_rows(lake)), len(read_changes(lake))) == (2, 1)

    service.configure(datasets, destinations=build_destinations(lake, keep=1))
    rowfold.run("export")
    assert (len(read_run_rows(lake)), len(read_changes(lake))) == (1, 0)


@pytest.mark.extended
def test_feed_command_delivers_while_it_runs(db, service, lake):
    service.initialize({"item": db.create_items(5)}, destinations=build_destinations(lake))
    service.process = service.spawn_process()
    db.execute("DELETE FROM item WHERE id = 2")
    wait_for_current_table(service, lake)


def test_changed_definition_keeps_the_messages_of_each_schema(db, service, lake):
    def configure(fields, has_changes=True):
        options = {} if has_changes else {"datasets": ["other"]}
        datasets = {"item": {"table": "item", "fields": fields}, "other": {"table": "item", "topic": False}}
        service.configure(datasets, destinations=build_destinations(lake, format="parquet", **options))

    def publish_without_delivery(fields, body):
        configure(fields, has_changes=False)
        db.execute(f"UPDATE item SET body = '{body}' WHERE id = 1")
        service.run_once()

    db.create_items(2)
    configure(["id", "body"])
    service.rowfold.run("export")
    publish_without_delivery(["id", "body"], "old")
    configure(["id", {"title": "body"}])
    deliver_once(service, lake)
    assert {"id": 1, "body": "old"} in [row["document"] for row in read_changes(lake)]

    publish_without_delivery(["id", {"never_exported": "body"}], "lost")
    configure(["id", {"title": "body"}])
    assert "2 messages match neither the current schema" in service.run_once().stderr
    assert_current_table(service.rowfold, lake)


def test_feed_files_are_kept_for_the_destination_and_a_gap_is_closed(db, service, lake):
    rowfold = service.rowfold
    service.initialize({"item": db.create_items(5)}, destinations=build_destinations(lake),
                       retention={"keep": 1, "feed": "1d"})
    db.execute("UPDATE item SET body = 'delivered' WHERE id = 1")
    deliver_once(service, lake)
    table = (lake.directory / "item_changes").rename(lake.directory / "moved")
    (lake.directory / "item_changes").touch()
    db.execute("DELETE FROM item WHERE id = 1")
    assert "cannot deliver the changes of `item` to `lake`" in service.run_once(status=1).stderr
    feed_files = sorted((rowfold.data_dir / "feed" / "item").glob("*.jsonl"))
    feed_files[0].with_name(f"{len(feed_files) + 1:010}-2020-01-01T0000Z.jsonl").touch()
    rowfold.run("export")
    for age_days, is_kept in ((7, True), (9, False)):
        for path in feed_files:
            os.utime(path, (time.time() - age_days * DAY_SECONDS,) * 2)
        rowfold.run("clean")
        assert feed_files[-1].exists() == is_kept

    (lake.directory / "item_changes").unlink()
    table.rename(lake.directory / "item_changes")
    service.start().wait_for_log("lacks changes of `item` until a new run is delivered")
    service.wait_for_log("closes the gap")
    db.execute("UPDATE item SET body = 'after the gap' WHERE id = 2")
    wait_for_current_table(service, lake)
    assert service.list_runs()[0]["sequence"] == 3
    service.wait_for(lambda: not service.get_status()["faults"], "the fault to end")


def test_second_host_continues_from_the_shared_checkpoint(db, kafka, service, lake, tmp_path):
    """Also covers refs, and a run of the host that does not publish."""
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, body MEDIUMTEXT)")
    db.execute("INSERT INTO item VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    datasets = {"item": {"table": "item"}}
    settings = {"destinations": build_destinations(lake), "kafka": {"message.max.bytes": 20_000}}
    service.initialize(datasets, **settings)
    (tmp_path / "second").mkdir()
    with Rowfold(tmp_path / "second", db) as second_rowfold:
        standby = Service(second_rowfold)
        second_rowfold.configure(datasets, **{name: value for name, value in service.rowfold.config.items()
                                              if name not in ("datasets", "feed", "source")},
                                 feed={**service.rowfold.config["feed"], "standby": True})
        db.execute("UPDATE item SET body = REPEAT('x', 50000) WHERE id = 1")
        deliver_once(service, lake)
        [row] = read_changes(lake)
        standby.start("standby")
        copy_path = second_rowfold.get_dataset_directory() / ".deliveries" / "lake.changes"
        standby.wait_for(copy_path.exists, "a copy of the checkpoint")
        assert 1 < second_rowfold.export().manifest["min_version"] <= row["version"] + 1
        assert not standby.get_status()["destinations"][0]["datasets"][0]["changes"]["active"]

        # The first host publishes a message, and stops before it delivers it.
        service.configure(datasets, kafka=settings["kafka"])
        db.execute("DELETE FROM item WHERE id = 2")
        service.run_once()
        shutil.rmtree(service.rowfold.data_dir)
        standby.post("/feed/resume")
        db.execute("UPDATE item SET body = 'second host' WHERE id = 3")
        wait_for_current_table(standby, lake)
        standby.stop()
    assert read_changes(lake).count(row) == 1
    assert json.loads(lake.read_file("item_changes/_checkpoint.json"))["gap_time"] == 0


@pytest.mark.extended
def test_cluster_run_keeps_the_version_of_its_plan(db, service, lake):
    rowfold = service.rowfold
    service.initialize({"item": db.create_items(5)}, destinations=build_destinations(lake))
    db.execute("UPDATE item SET body = 'before' WHERE id = 1")
    deliver_once(service, lake)
    [row] = read_changes(lake)
    plan_directory = rowfold.run("plan", "item").stdout.strip()
    rowfold.run("work", plan_directory, "--part", "0/1")
    db.execute("UPDATE item SET body = 'after' WHERE id = 1")
    service.run_once()
    rowfold.run("commit", plan_directory)
    assert rowfold.read_latest_run().manifest["min_version"] == row["version"] + 1
    assert_current_table(rowfold, lake)


def test_dataset_with_the_name_of_a_change_table_is_rejected(rowfold, lake):
    rowfold.configure({"item": {"table": "item"}, "item_runs": {"table": "item"}},
                      destinations=build_destinations(lake))
    assert "needs the directory `item_runs` for `item`" in rowfold.run("export", status=2).stderr
