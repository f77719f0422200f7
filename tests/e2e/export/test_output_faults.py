"""An export that cannot write its output exits with status 1, reports the cause, and preserves earlier runs.
"""

import re
import subprocess

import pytest

pytestmark = pytest.mark.any_server


@pytest.fixture
def small_tmpfs(rowfold):
    rowfold.data_dir.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", rowfold.data_dir]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("mounting is not allowed")
    yield
    subprocess.run(["umount", "--lazy", rowfold.data_dir], check=True)


def run_failing_second_export(db, rowfold, update_sql, wrapper=()):
    """Exports, executes `update_sql`, and returns the stderr of a second export, which must fail."""
    first_run = rowfold.export()
    db.execute(update_sql)
    error = rowfold.run("export", status=1, wrapper=wrapper).stderr
    assert rowfold.list_visible_runs() == [first_run.directory]
    assert rowfold.read_latest_run().lines == first_run.lines
    assert not list(rowfold.get_dataset_directory().glob(".*/_SUCCESS"))
    return error


@pytest.mark.parametrize("compression", ["gzip", "gzip:1", "zstd", "none"])
def test_full_disk_fails_the_export(db, rowfold, small_tmpfs, compression):
    rowfold.configure({"item": db.create_items(3000) | {"shards": 4}}, compression=compression)
    error = run_failing_second_export(db, rowfold, "UPDATE item SET body = TO_BASE64(RANDOM_BYTES(1000))")
    assert re.search(r"space|not fit", error), error


def test_file_size_limit_fails_the_export(db, rowfold):
    rowfold.configure({"item": db.create_items(1000) | {"shards": 1}})
    error = run_failing_second_export(db, rowfold, "UPDATE item SET body = TO_BASE64(RANDOM_BYTES(1000))",
                                      wrapper=["prlimit", "--fsize=500000"])
    assert "File too large" in error


def test_oversized_document_error_reports_its_key(db, rowfold):
    rowfold.configure({"item": db.create_items(1000)}, max_document="64KiB")
    error = run_failing_second_export(db, rowfold, "UPDATE item SET body = REPEAT('x', 70000) WHERE id = 737")
    assert "737" in error and "max_document" in error


def test_oversized_children_error_reports_the_document_key(db, rowfold):
    db.execute("CREATE TABLE child (id INT PRIMARY KEY, item_id INT, body TEXT, KEY (item_id))")
    db.fill_table("child", 1000, "n, n, REPEAT('x', 100)")
    fields = ["id", {"children": {"many": "child", "join": {"item_id": "id"}}}]
    rowfold.configure({"item": db.create_items(1000) | {"fields": fields}}, max_document="64KiB")
    error = run_failing_second_export(db, rowfold, "UPDATE child SET item_id = 737")
    assert "737" in error and "max_document" in error


def test_data_dir_creation_error_reports_the_path(db, rowfold):
    (rowfold.directory / "plain-file").touch()
    rowfold.configure({"item": db.create_items(3)}, data_dir="plain-file/data")
    assert "plain-file" in rowfold.run("export", status=1).stderr
