"""A stored file that cannot be read is an error. Only an absent or corrupt file is skipped."""

import errno
import os

import pytest

from harness.file_faults import get_read_fault_environment

READ_FAULTS = [("read", errno.EIO), ("open", errno.EMFILE), ("open", errno.EACCES)]


def assert_read_error(rowfold, command, path, call="read", error_number=errno.EIO):
    environment = get_read_fault_environment(path, call, error_number)
    process = rowfold.run(*command, status=1, environment=environment)
    assert f"{path}: {os.strerror(error_number)}" in process.stderr + process.stdout, command
    return process


@pytest.fixture
def latest_run(rowfold, feed):
    """The directory of the second of two runs."""
    rowfold.configure(rowfold.config["datasets"], rowfold.config["dictionaries"], retention={"keep": 2})
    return rowfold.export().directory


@pytest.mark.parametrize(("call", "error_number"), READ_FAULTS)
@pytest.mark.parametrize("command", ["export", "clean", "check", "plan item",
                                     "pull item --from data --to output"])
def test_unreadable_manifest_does_not_hide_its_run(rowfold, latest_run, command, call, error_number):
    runs = rowfold.list_visible_runs()
    arguments = [rowfold.data_dir if argument == "data" else argument for argument in command.split()]
    assert_read_error(rowfold, arguments, latest_run / "_manifest.json", call, error_number)
    assert rowfold.list_visible_runs() == runs
    assert rowfold.read_latest_run().directory == latest_run


def test_unreadable_marker_does_not_hide_its_run(rowfold, latest_run):
    assert_read_error(rowfold, ["clean"], latest_run / "_SUCCESS", "stat")
    assert rowfold.read_latest_run().directory == latest_run


def test_verify_does_not_report_an_unreadable_manifest_as_damaged(rowfold, latest_run):
    assert assert_read_error(rowfold, ["verify", latest_run], latest_run / "_manifest.json").stdout == ""


def test_interrupted_removal_with_an_unreadable_manifest_remains_hidden(rowfold, latest_run):
    older_run = rowfold.list_visible_runs()[0]
    hidden_run = older_run.rename(older_run.with_name(f".leaving-{older_run.name}"))
    assert_read_error(rowfold, ["clean"], hidden_run / "_manifest.json")
    assert rowfold.list_visible_runs() == [latest_run]


def test_clean_keeps_feed_files_if_the_plan_of_an_unfinished_run_is_unreadable(rowfold, feed):
    unfinished_run = rowfold.get_dataset_directory() / ".unfinished"
    unfinished_run.touch()  # `clean` removes an unfinished run that is older than a day.
    assert_read_error(rowfold, ["clean"], unfinished_run / "_plan.json")


def test_pull_keeps_latest_if_a_local_manifest_is_unreadable(rowfold, feed):
    output_directory = rowfold.directory / "output"
    command = ["pull", "item", "--from", rowfold.data_dir, "--to", output_directory]
    rowfold.run(*command)
    rowfold.run("export")
    rowfold.run(*command)
    pulled_run = (output_directory / "latest").resolve()
    assert_read_error(rowfold, command, pulled_run / "_manifest.json")
    assert (output_directory / "latest").resolve() == pulled_run


@pytest.mark.parametrize("command", ["export", "feed --once"])
def test_inaccessible_state_is_not_treated_as_absent(rowfold, feed, command):
    assert_read_error(rowfold, command.split(), rowfold.data_dir / "state" / "feed.db", "stat")


@pytest.mark.parametrize("content", [None, "{", "{}"], ids=["absent", "invalid JSON", "missing members"])
def test_run_with_an_absent_or_corrupt_manifest_is_skipped(rowfold, latest_run, content):
    manifest_path = latest_run / "_manifest.json"
    manifest_path.unlink()
    if content:
        manifest_path.write_text(content)
    rowfold.run("clean")
    assert rowfold.read_latest_run().manifest["sequence"] == 1


def test_entries_that_are_not_runs_are_skipped(rowfold, feed):
    (rowfold.get_dataset_directory() / "2020-notes.txt").touch()
    unreadable_directory = rowfold.get_dataset_directory() / "lost+found"
    unreadable_directory.mkdir()
    manifest_path = unreadable_directory / "_manifest.json"
    rowfold.run("export", environment=get_read_fault_environment(manifest_path, "stat", errno.EACCES))
    assert rowfold.read_latest_run().manifest["sequence"] == 2
