"""`clean` and the service remove only expired, unreferenced files that rowfold created."""

import json
import os
import time

from harness.service import backdate_run

EXPIRED_MTIME = time.time() - 30 * 86400


def backdate_files(*paths):
    for path in paths:
        os.utime(path, (EXPIRED_MTIME, EXPIRED_MTIME), follow_symlinks=False)


def list_data_paths(rowfold):
    return sorted(rowfold.data_dir.rglob("*"))


def create_expired_runs(db, service):
    """Exports three runs dated 30 days ago, sets `retention.keep` to 1d and returns their directories."""
    datasets = {"item": db.create_items(5)}
    service.configure(datasets)
    run_directories = [service.rowfold.export().directory for _ in range(3)]
    for directory in run_directories:
        backdate_run(directory, days=30)
    service.configure(datasets, retention={"keep": "1d"})
    return run_directories


def test_clean_keeps_newest_run_and_foreign_files(db, rowfold, service):
    *old_runs, newest_run = create_expired_runs(db, service)
    foreign_paths = [rowfold.data_dir / name for name in (
        "notes", "full/item/notes", "full/item/2020-01-01/part-00000.jsonl.gz", "full/item/.foreign/notes",
        "feed/item/notes.jsonl", "refs/notes")]
    for path in foreign_paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("foreign")
        backdate_files(path, path.parent)
    paths_before = list_data_paths(rowfold)
    dry_run_log = rowfold.run("clean", "--dry-run").stderr
    assert list_data_paths(rowfold) == paths_before
    assert all(f"{directory}\n" in dry_run_log for directory in old_runs)
    rowfold.run("clean")
    assert not any(directory.exists() for directory in old_runs)
    assert rowfold.read_latest_run().directory == newest_run and all(path.exists() for path in foreign_paths)


def test_service_applies_retention_at_startup_and_after_export(db, rowfold, service):
    *_, newest_run = create_expired_runs(db, service)
    service.start().wait_for(lambda: rowfold.list_visible_runs() == [newest_run],
                             "removal of the expired runs")
    service.post("/export/item", status=202)
    service.wait_for(lambda: [run["sequence"] for run in service.list_runs()] == [4],
                     "removal of all runs but run 4")


def test_unfinished_run_is_removed_only_when_expired_and_unlocked(db, rowfold, service):
    service.configure({"item": db.create_items(20_000) | {"shards": 200}},
                      source={"max_rows_per_second": 1000})
    export_process = rowfold.start_export_and_wait_for_parts(1)
    staging_directory = rowfold.list_unfinished_parts()[0].parent
    rowfold.run("clean")
    export_process.kill()
    rowfold.run("clean")
    assert rowfold.list_unfinished_parts()
    backdate_files(staging_directory, *staging_directory.rglob("*"))
    rowfold.run("clean")
    assert not staging_directory.exists()


def test_feed_files_are_kept_while_retained_run_needs_them(db, rowfold, service):
    datasets = {"item": db.create_items(5)}
    service.initialize(datasets)
    first_run, directory = rowfold.read_latest_run(), rowfold.data_dir / "feed" / "item"
    for item_id in range(2, 5):
        db.execute(f"UPDATE item SET body = 'version {item_id}' WHERE id = {item_id}")
        service.run_once()
        next_sequence = int(max(directory.glob("*.jsonl")).name[:10]) + 1
        (directory / f"{next_sequence:010}-2020-01-01T0000Z.jsonl").touch()
    rowfold.run("export")
    feed_files = sorted(directory.glob("*.jsonl"))
    backdate_files(*feed_files)
    rowfold.run("clean")
    assert sorted(directory.glob("*.jsonl")) == feed_files
    service.assert_replay_matches_database(first_run)

    service.configure(datasets, retention={"keep": 1})
    rowfold.run("clean")
    assert sorted(directory.glob("*.jsonl")) == feed_files[-1:]
    service.assert_replay_matches_database()


def test_only_superseded_refs_older_than_all_retained_runs_are_removed(db, rowfold, kafka, service):
    service.initialize({"item": db.create_items(5)})
    for fill_character in "xy":
        db.execute(f"UPDATE item SET body = REPEAT('{fill_character}', 1100000) WHERE id = 1")
        service.run_once()
    superseded_ref, current_ref = (
        next(rowfold.data_dir.rglob(f"{json.loads(record.value)['_ref']['sha256']}*"))
        for record in kafka.read_topic("item"))
    rowfold.run("clean")
    assert superseded_ref.exists()

    backdate_files(superseded_ref, current_ref)
    backdate_run(rowfold.read_latest_run().directory, days=40)
    rowfold.run("clean")
    assert superseded_ref.exists()

    backdate_run(rowfold.read_latest_run().directory, days=-40)
    rowfold.run("clean")
    assert current_ref.exists() and not superseded_ref.exists()
