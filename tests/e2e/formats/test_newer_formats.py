"""Data in a newer format is rejected with an error and is not modified."""

import shutil

import pytest

from formats.samples import open_state
from harness.service import Service, edit_manifest

FORMAT_ERROR = "has format 2, and this rowfold reads 1; upgrade rowfold"
STATE_FORMAT_ERROR = "has format 1000, and this rowfold reads 2; upgrade rowfold"


def read_files(*directories):
    return {path: path.readlink() if path.is_symlink() else path.read_bytes()
            for directory in directories for path in directory.rglob("*")
            if (path.is_symlink() or path.is_file()) and path.suffix != ".lock"}


@pytest.fixture
def newer_run(rowfold, feed):
    """The directory of the latest run, in format 2. An older run in format 1 also exists."""
    rowfold.configure(rowfold.config["datasets"], rowfold.config["dictionaries"],
                      retention={"keep": 2, "feed": "1s"}, http=rowfold.config["http"])
    run_directory = rowfold.export().directory
    with edit_manifest(run_directory) as manifest:
        manifest["format"] = 2
    shutil.rmtree(rowfold.data_dir / "state")
    directories = rowfold.data_dir / "full", rowfold.data_dir / "feed"
    original_files = read_files(*directories)
    yield run_directory
    assert read_files(*directories) == original_files


def test_newer_manifest_is_rejected_by_every_command(rowfold, newer_run):
    for command in (["verify", newer_run], ["tail", "item", "--from", newer_run, "--exit"], ["export"],
                    ["export", "--resume"], ["plan", "item"], ["clean"], ["check"], ["feed", "--once"],
                    ["pull", "item", "--from", rowfold.data_dir, "--to", "output"]):
        process = rowfold.run(*command, status=1)
        assert FORMAT_ERROR in process.stderr + process.stdout, command


def test_service_reports_a_newer_manifest_and_serves_no_older_run(rowfold, newer_run):
    service = Service(rowfold).start(feed_state=None)
    service.wait_for_critical_fault(FORMAT_ERROR)
    rowfold.run("pull", "item", "--from", service.url, "--to", "output", status=1)
    service.stop()


def test_newer_state_is_rejected_by_every_command(rowfold, feed):
    with open_state(rowfold) as state:
        state.execute("PRAGMA user_version = 1000")
    (rowfold.data_dir / "refs").mkdir()
    (rowfold.data_dir / "refs" / ("0" * 64)).touch()
    directories = rowfold.data_dir / "state", rowfold.data_dir / "feed", rowfold.data_dir / "refs"
    original_files = read_files(*directories)
    for command in (["feed", "--once"], ["resend", "item", 1], ["serve"], ["export"], ["clean"]):
        assert STATE_FORMAT_ERROR in rowfold.run(*command, status=1).stderr, command
    assert read_files(*directories).items() >= original_files.items()
    assert len(rowfold.list_visible_runs()) == 1
