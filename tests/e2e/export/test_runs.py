"""Run naming, atomic publication and the `latest` symlink."""

import datetime
import re
import zoneinfo

import pytest

from harness.runs import Run

pytestmark = pytest.mark.any_server


# These time zones are 26 hours apart, so their dates always differ.
@pytest.mark.parametrize("time_zone", ["Pacific/Kiritimati", "Etc/GMT+12"])
def test_run_name_is_the_date_in_the_configured_time_zone(db, rowfold, time_zone):
    def get_current_date():
        return datetime.datetime.now(zoneinfo.ZoneInfo(time_zone)).date().isoformat()

    rowfold.configure({"item": db.create_items(3)}, timezone=time_zone)
    start_date = get_current_date()
    assert rowfold.export().directory.name in (start_date, get_current_date())


def test_later_runs_have_unique_names_and_update_latest(db, rowfold):
    rowfold.configure({"item": db.create_items(1)})
    directories = []
    for n in range(3):
        db.execute(f"UPDATE item SET body = {n}")
        directories.append(rowfold.export().directory)
    assert rowfold.list_visible_runs() == directories
    assert [Run(directory).parse_documents()[0]["body"] for directory in directories] == ["0", "1", "2"]
    if directories[1].name.startswith(directories[0].name):  # False if the date changed between the runs.
        assert re.fullmatch(r"\d{4}-\d\d-\d\d_\d{6}", directories[1].name)


def test_latest_symlink_is_valid_after_moving_data_directory(db, rowfold):
    rowfold.configure({"item": db.create_items(3)})
    lines = rowfold.export().lines
    moved_directory = rowfold.data_dir.rename(rowfold.directory / "moved")
    assert Run(moved_directory / "full" / "item" / "latest").lines == lines


def test_run_is_published_only_when_complete(db, rowfold):
    rowfold.configure({"item": db.create_items(3000) | {"shards": 10}}, source={"max_rows_per_second": 1500})
    export = rowfold.start_export_and_wait_for_parts(1)
    rowfold.assert_nothing_published()
    export.wait()
    assert len(rowfold.read_latest_run().lines) == 3000
    assert rowfold.list_unfinished_parts() == []


def test_marker_name_is_configurable(db, rowfold):
    rowfold.configure({"item": db.create_items(3)}, marker="_DONE")
    names = {path.name for path in rowfold.export().directory.iterdir()}
    assert "_DONE" in names and "_SUCCESS" not in names


def test_only_the_named_datasets_are_exported(db, rowfold):
    dataset = db.create_items(3)
    rowfold.configure({"a": dataset, "b": dataset, "c": dataset})
    rowfold.run("export", "c", "a")
    assert [len(rowfold.list_visible_runs(name)) for name in "abc"] == [1, 0, 1]


def test_concurrent_exports_do_not_corrupt_each_other(db, rowfold):
    rowfold.configure({"item": db.create_items(3000) | {"shards": 10}}, source={"max_rows_per_second": 1500})
    first_export = rowfold.start_export_and_wait_for_parts(1)
    second_export = rowfold.start("export", "--resume").wait(0, 1)
    first_export.wait()
    # The second export either waits for the lock or is rejected.
    assert len(rowfold.list_visible_runs()) == (2 if second_export.status == 0 else 1)
    assert second_export.status == 0 or "item" in second_export.stderr
    for directory in rowfold.list_visible_runs():
        Run(directory).assert_documents_equal(rowfold.build_expected())
