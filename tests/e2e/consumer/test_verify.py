"""`rowfold verify`, with and without the database."""

import os

import pytest

from harness.mock_hosts import make_run, write_run
from harness.service import edit_manifest


@pytest.fixture
def run_directory(consumer):
    write_run(consumer.directory / "run", make_run(seeds=range(6)))
    return consumer.directory / "run"


def parse_findings(process):
    return [line.partition(":")[0] for line in process.stdout.splitlines()]


@pytest.mark.parametrize("compression", ["gzip", "zstd", "none"])
def test_export_verifies_without_config(rowfold, db, consumer, compression):
    rowfold.configure({"item": {**db.create_items(50), "shards": 3}}, compression=compression, marker="_DONE")
    rowfold.export()
    assert consumer.run("verify", rowfold.get_dataset_directory() / "latest").stdout == ""


def test_each_corruption_type_is_reported_on_own_line(consumer, run_directory):
    parts = sorted(run_directory.glob("part-*"))
    parts[0].unlink()
    os.truncate(parts[1], 10)
    parts[2].write_bytes(parts[2].read_bytes() + b"\n")
    parts[3].write_bytes(b"x" + parts[3].read_bytes()[1:])
    parts[4].unlink()
    os.mkfifo(parts[4])
    (run_directory / "_digests").write_bytes(b"")
    (run_directory / "_SUCCESS").unlink()
    (run_directory / "part-00009.jsonl").touch()
    (run_directory / "two\nlines").touch()
    assert parse_findings(consumer.run("verify", run_directory, status=1)) == [
        "missing part-00000.jsonl", "short part-00001.jsonl", "long part-00002.jsonl",
        "damaged part-00003.jsonl", "damaged part-00004.jsonl", "damaged _digests", "missing _SUCCESS",
        "stray part-00009.jsonl", 'stray "two\\nlines"']


def test_invalid_manifest_is_only_finding(consumer, run_directory):
    with edit_manifest(run_directory) as manifest:
        manifest["documents"] += 1
    assert parse_findings(consumer.run("verify", run_directory, status=1)) == ["damaged _manifest.json"]
    (run_directory / "_manifest.json").write_text("{")
    assert parse_findings(consumer.run("verify", run_directory, status=1)) == ["damaged _manifest.json"]
    (run_directory / "_manifest.json").unlink()
    assert parse_findings(consumer.run("verify", run_directory, status=1)) == ["missing _manifest.json"]
    assert "not a directory" in consumer.run("verify", "nowhere", status=1).stderr


def test_source_option_requires_config(consumer, run_directory):
    process = consumer.run("verify", run_directory, "--source", "-c", "none.yaml", status=2)
    assert "none.yaml" in process.stderr


def test_source_option_lists_differing_keys_without_modifying_state(rowfold, db):
    rowfold.configure({"item": db.create_items(3000)})
    run_directory = rowfold.export().directory
    rowfold.run("feed", "--once")
    assert rowfold.run("verify", run_directory, "--source").stdout == ""

    db.execute("UPDATE item SET body = 'other' WHERE id IN (7, 2999); DELETE FROM item WHERE id = 20;"
               "INSERT INTO item VALUES (5000, 'new')")

    def read_data_files():
        return {path: path.read_bytes() for path in rowfold.data_dir.rglob("*") if path.is_file()}
    files_before = read_data_files()
    assert parse_findings(rowfold.run("verify", run_directory, "--source", status=1)) == [
        "changed 7", "gone 20", "changed 2999", "new 5000"]
    assert read_data_files() == files_before


def test_source_option_rejects_corrupt_digests(rowfold, db):
    rowfold.configure({"item": db.create_items(3)})
    run_directory = rowfold.export().directory
    (run_directory / "_digests").write_bytes(b"")
    process = rowfold.run("verify", run_directory, "--source", status=1)
    assert parse_findings(process) == ["damaged _digests"]
    assert "cannot be compared" in process.stderr
