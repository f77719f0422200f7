"""Every kind of definition has the documents, digests and fingerprints that release 0.2.0 stored."""

import subprocess

import pytest

from formats.make_sample import TYPES_SQL
from formats.samples import (DATABASE_NAME, SAMPLE_DIRECTORY, configure_feed, open_state, read_fingerprints,
                             rebase_binlog_positions)
from harness.database import Database


@pytest.fixture
def db(server):
    with Database(server, DATABASE_NAME) as database:
        database.execute(TYPES_SQL)
        yield database


@pytest.fixture
def feed(db, rowfold):
    rowfold.data_dir.mkdir()
    archive = SAMPLE_DIRECTORY / "v1_types" / f"{db.flavor}.tar.xz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", rowfold.data_dir], check=True)
    return configure_feed(rowfold, "types.yaml")


def test_export_has_identical_documents_digests_and_fingerprints(rowfold, feed):
    released_runs = {dataset: rowfold.read_latest_run(dataset) for dataset in rowfold.config["datasets"]}
    # The key of this dataset is invalid UTF-8, which 0.2.0 exported with U+FFFD.
    del released_runs["key_as_string"]
    assert "no unique Unicode representation" in rowfold.run("export", "key_as_string", status=1).stderr
    rowfold.run("export", *released_runs)
    for dataset, expected in released_runs.items():
        actual = rowfold.read_latest_run(dataset)
        assert actual.manifest["sequence"] == 2, dataset
        assert expected.lines, dataset
        assert actual.lines == expected.lines, dataset
        for member in ("definition", "digests_sha256"):
            assert actual.manifest[member] == expected.manifest[member], dataset
        if position := actual.manifest["source_position"]:
            assert position["layout"] == expected.manifest["source_position"]["layout"], dataset


@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_feed_opens_the_state_without_sweeping_or_republishing(db, rowfold, feed):
    released_fingerprints = read_fingerprints(rowfold)
    assert len(released_fingerprints) == len(rowfold.config["datasets"]) + len(rowfold.config["dictionaries"])
    rebase_binlog_positions(rowfold)
    feed.run_once()
    assert feed.find_sweep_log_lines() == []
    assert read_fingerprints(rowfold) == released_fingerprints
    assert [path for path in rowfold.data_dir.glob("feed/*/*.jsonl") if path.stat().st_size] == []

    db.execute("UPDATE keyless SET amount = 5 WHERE name = 'b'")
    feed.run_once()
    assert [(message.op, message.key) for message in feed.read_messages("orderings")] == [("upsert", "1")]


def test_dictionary_refresh_stores_identical_fingerprints(rowfold, feed):
    released_fingerprints = read_fingerprints(rowfold)
    with open_state(rowfold) as state:
        cursor = state.execute("DELETE FROM facts WHERE name = 'definition' "
                               "AND scope IN (SELECT id FROM scopes WHERE kind = 'dictionary')")
        assert cursor.rowcount == len(rowfold.config["dictionaries"])
    feed.start()
    feed.wait_for(lambda: read_fingerprints(rowfold).keys() == released_fingerprints.keys(),
                  "the refresh of every dictionary")
    feed.stop()
    assert read_fingerprints(rowfold) == released_fingerprints
