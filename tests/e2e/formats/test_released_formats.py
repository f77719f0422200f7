"""The current build opens and resumes from a data_dir that release 0.2.0 wrote."""

import shutil

import pytest

from formats.make_sample import PENDING_SQL, PUBLISHED_SQL, get_faketime_environment
from formats.samples import rebase_binlog_positions
from harness.runs import Run

FIX_FAILED_KEY_SQL = "UPDATE item SET stock = 5 WHERE id = 3"


def test_run_is_complete_and_equals_the_database(rowfold, feed):
    run = rowfold.read_latest_run()
    run.assert_documents_equal(rowfold.build_expected())
    assert rowfold.run("verify", run.directory, "--source").stdout == ""


def test_same_rows_produce_the_same_digests_and_fingerprints(rowfold, feed):
    released_run, current_run = rowfold.read_latest_run(), rowfold.export()
    assert (current_run.lines, current_run.manifest["sequence"]) == (released_run.lines, 2)
    assert current_run.manifest.keys() >= released_run.manifest.keys()
    for name in ("definition", "digests_sha256"):
        assert current_run.manifest[name] == released_run.manifest[name]
    if position := current_run.manifest["source_position"]:
        assert position["layout"] == released_run.manifest["source_position"]["layout"]


def test_run_is_pulled(rowfold, feed):
    output_directory = rowfold.directory / "output" / "item"
    rowfold.run("pull", "item", "--from", rowfold.data_dir, "--to", output_directory)
    assert Run(output_directory / "latest").lines == rowfold.read_latest_run().lines


def test_unfinished_run_is_resumed(rowfold, feed):
    rebase_binlog_positions(rowfold)
    part_inodes = {part.name: part.stat().st_ino for part in rowfold.list_unfinished_parts()}
    run = rowfold.export("--resume")
    run.assert_documents_equal(rowfold.build_expected())
    assert run.manifest["snapshot"] == "per-shard"
    assert any((run.directory / name).stat().st_ino == inode for name, inode in part_inodes.items())


def test_feed_file_is_replayed_over_the_run(db, rowfold, feed):
    db.execute(PUBLISHED_SQL + FIX_FAILED_KEY_SQL)
    assert [(message.op, message.key) for message in feed.read_messages()] == [
        ("upsert", "1"), ("delete", "2")]
    feed.assert_replay_matches_database()


@pytest.mark.skip_if_trait("tls", "the certificate is not valid at the fake time")
def test_feed_resumes_from_the_state_with_increasing_versions(db, feed):
    max_version = max(message.version for message in feed.read_new_messages().values())
    db.execute(f"{PUBLISHED_SQL} {PENDING_SQL} {FIX_FAILED_KEY_SQL}; DELETE FROM item WHERE id = 6;"
               "UPDATE item SET title = 'again' WHERE id = 1")
    # The clock is earlier than the sample's, so only the stored version can make versions increase.
    feed.run_once(environment=get_faketime_environment("@2020-01-01 00:00:00"))
    feed.assert_replay_matches_database()
    messages = feed.read_new_messages()
    assert messages.keys() == {"1", "3", "4", "5", "6"}
    assert all(message.version > max_version for message in messages.values())


@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_stored_binlog_position_is_resumed_without_a_sweep(db, rowfold, feed):
    db.execute(PUBLISHED_SQL + PENDING_SQL + FIX_FAILED_KEY_SQL)
    rebase_binlog_positions(rowfold)
    feed.read_new_messages()
    db.execute("DELETE FROM item WHERE id = 6")
    assert feed.run_once_and_verify().keys() == {"3", "4", "5", "6"}
    assert feed.find_sweep_log_lines() == []


def test_feed_without_its_state_starts_from_the_run_and_the_file(db, rowfold, feed):
    shutil.rmtree(rowfold.data_dir / "state")
    feed.read_new_messages()
    db.execute(PUBLISHED_SQL + PENDING_SQL + FIX_FAILED_KEY_SQL)
    assert feed.run_once_and_verify().keys() == {"4"}
