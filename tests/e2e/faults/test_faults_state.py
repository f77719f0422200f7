"""The feed's state database is corrupted, both while it is closed and while processes have it open."""

import contextlib
import os
import shutil
import sqlite3

import pytest

from fault_fixture import ROUND_COUNT, FakeClock

PAGE_SIZE = 4096
WAL_HEADER_SIZE = 32
QUARANTINE_MESSAGE = "so it is quarantined"
MAX_ATTEMPTS = 8


def get_state_path(fault_fixture, suffix=""):
    return fault_fixture.rowfold.data_dir / "state" / f"feed.db{suffix}"


def query_state(fault_fixture, sql):
    with contextlib.closing(sqlite3.connect(get_state_path(fault_fixture))) as connection:
        return connection.execute(sql).fetchall()


def overwrite_bytes(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def truncate_file(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def checkpoint_wal(fault_fixture):
    """Truncates the WAL, whose page copies would mask corruption of the database file."""
    query_state(fault_fixture, "PRAGMA wal_checkpoint(TRUNCATE)")


def truncate_database(fault_fixture):
    checkpoint_wal(fault_fixture)
    size = fault_fixture.rng.randrange(get_state_path(fault_fixture).stat().st_size - PAGE_SIZE)
    truncate_file(get_state_path(fault_fixture), fault_fixture.rng.choice([0, size, size]))


def corrupt_header(fault_fixture):
    checkpoint_wal(fault_fixture)
    offset = fault_fixture.rng.choice([0, 16, 44, 60])
    overwrite_bytes(get_state_path(fault_fixture), offset, fault_fixture.rng.randbytes(100 - offset))


def corrupt_page(fault_fixture):
    checkpoint_wal(fault_fixture)
    table = fault_fixture.rng.choice(["digests", "pending", "facts", "scopes", "failed", "large"])
    [(page_number,)] = query_state(fault_fixture,
                                   f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    generate_bytes = fault_fixture.rng.choice([bytes, fault_fixture.rng.randbytes])
    overwrite_bytes(get_state_path(fault_fixture), (page_number - 1) * PAGE_SIZE, generate_bytes(PAGE_SIZE))


def corrupt_wal(fault_fixture):
    wal_path = get_state_path(fault_fixture, "-wal")
    frame_offset = fault_fixture.rng.randrange(WAL_HEADER_SIZE, max(wal_path.stat().st_size, PAGE_SIZE))
    offset = fault_fixture.rng.choice([0, frame_offset])
    if fault_fixture.rng.random() < 0.5:
        truncate_file(wal_path, offset)
    else:
        overwrite_bytes(wal_path, offset, fault_fixture.rng.randbytes(wal_path.stat().st_size - offset))


CORRUPTIONS = [truncate_database, corrupt_header, corrupt_page, corrupt_wal]


def publish_future_versions(fault_fixture):
    """Publishes future versions before the newest run, so that a rebuild must scan the entire feed."""
    clock = FakeClock(fault_fixture.rowfold.directory)
    clock.set_offset(86400)
    fault_fixture.db.execute("UPDATE item SET body = 'tomorrow'")
    fault_fixture.feed.run_once(environment=clock.environment)


def repeat_until_corruption_detected(fault_fixture, corrupt_state, run_attempt):
    """Repeats `run_attempt` until the corruption is detected. Every attempt must lose no changes."""
    for _ in range(MAX_ATTEMPTS):
        get_state_path(fault_fixture, ".damaged").unlink(missing_ok=True)
        with fault_fixture.annotate_failure(corrupt_state.__name__):
            run_attempt(fault_fixture, corrupt_state)
        if get_state_path(fault_fixture, ".damaged").exists():
            return fault_fixture.record_fault(f"state: {corrupt_state.__name__.replace('_', ' ')}")
    pytest.fail(f"{corrupt_state.__name__} was not detected in {MAX_ATTEMPTS} attempts")


def corrupt_closed_state(fault_fixture, corrupt_state):
    fault_fixture.start_feed()
    fault_fixture.write_random_changes()
    fault_fixture.wait_for_replay_match()
    fault_fixture.kill_feed()  # SIGKILL prevents the removal of the WAL.
    if corrupt_state is not corrupt_wal:
        # Only the state database records that consumers of the older run lack these changes.
        fault_fixture.write_random_changes()
        fault_fixture.run_export()
    corrupt_state(fault_fixture)
    fault_fixture.write_random_changes()
    if fault_fixture.rng.random() < 0.3:
        fault_fixture.run_export()
    fault_fixture.feed.run_once()
    fault_fixture.assert_replay_matches_database()


@pytest.mark.parametrize("changes", ["binlog", "sweep"])
def test_state_corrupted_while_closed_is_rebuilt(fault_fixture, changes):
    fault_fixture.initialize_feed(changes=changes, feed={"sweep": "100ms"} if changes == "sweep" else {})
    publish_future_versions(fault_fixture)
    for corrupt_state in CORRUPTIONS * ROUND_COUNT:
        repeat_until_corruption_detected(fault_fixture, corrupt_state, corrupt_closed_state)


def corrupt_open_state(fault_fixture, corrupt_state):
    fault_fixture.write_random_changes()
    fault_fixture.wait_for_replay_match()
    corrupt_state(fault_fixture)
    if corrupt_state is not corrupt_wal:  # A write would replace the corrupt WAL pages with valid copies.
        fault_fixture.write_random_changes()
    # The feed's page cache may mask the corruption, but `export` detects it and renames the file.
    fault_fixture.run_export()
    fault_fixture.write_random_changes()
    fault_fixture.wait_for_replay_match()


@pytest.mark.parametrize("command", ["feed", "serve"])
def test_state_corrupted_while_open_is_rebuilt_without_restart(fault_fixture, command):
    fault_fixture.initialize_feed()
    publish_future_versions(fault_fixture)
    if command == "feed":
        fault_fixture.start_feed()
    else:
        fault_fixture.feed.start()
    for corrupt_state in CORRUPTIONS * ROUND_COUNT:
        repeat_until_corruption_detected(fault_fixture, corrupt_state, corrupt_open_state)
    fault_fixture.stop_feed()
    fault_fixture.feed.run_once()
    fault_fixture.assert_replay_matches_database()


def test_state_removed_while_feed_runs_is_recreated(fault_fixture):
    fault_fixture.initialize_feed()
    fault_fixture.feed.start()
    get_state_path(fault_fixture).parent.rename(fault_fixture.rowfold.directory / "moved_state")
    fault_fixture.write_random_changes()
    fault_fixture.feed.wait_for(get_state_path(fault_fixture).exists, "a new state database")
    fault_fixture.wait_for_replay_match()
    fault_fixture.record_fault("state: removed")


def test_stale_state_copy_is_quarantined(fault_fixture):
    fault_fixture.initialize_feed(changes="sweep")
    shutil.copy(get_state_path(fault_fixture), fault_fixture.rowfold.directory / "copy")
    fault_fixture.db.execute("UPDATE item SET body = 'B'")
    fault_fixture.feed.run_once()
    shutil.copy(fault_fixture.rowfold.directory / "copy", get_state_path(fault_fixture))
    fault_fixture.db.execute("UPDATE item SET body = 'A'")
    assert QUARANTINE_MESSAGE in fault_fixture.feed.run_once().stderr
    fault_fixture.assert_replay_matches_database()
    fault_fixture.record_fault("state: stale copy")


def test_rebuild_retains_refs_referenced_by_topic(fault_fixture, kafka):
    fault_fixture.initialize_feed(keep=1, kafka={"message.max.bytes": 2000})
    fault_fixture.write_random_changes(large=True)
    fault_fixture.feed.run_once()
    fault_fixture.run_export()
    [ref_path] = (fault_fixture.rowfold.data_dir / "refs").iterdir()
    temporary_path = ref_path.with_name(f".{ref_path.name}.AbC123")
    temporary_path.touch()
    get_state_path(fault_fixture).write_text("not SQLite " * 100)
    for command in (["clean"], ["feed", "--once"]):
        fault_fixture.rowfold.run(*command)
        for path in ref_path.parent.iterdir():
            os.utime(path, (0, 0))
        fault_fixture.rowfold.run("clean")
        assert ref_path.exists() and not temporary_path.exists()
    fault_fixture.assert_replay_matches_database()


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_state_with_newer_format_is_rejected_and_unmodified(fault_fixture, is_corrupt):
    fault_fixture.initialize_feed()
    query_state(fault_fixture, "PRAGMA user_version = 1000")
    if is_corrupt:
        truncate_file(get_state_path(fault_fixture), 2 * PAGE_SIZE)
    original_content = get_state_path(fault_fixture).read_bytes()
    for command in (["feed", "--once"], ["serve"], ["export"], ["resend", "item", 1]):
        stderr = fault_fixture.rowfold.run(*command, status=1).stderr
        assert "has format 1000, and this rowfold reads 2" in stderr
    assert get_state_path(fault_fixture).read_bytes() == original_content
    assert not get_state_path(fault_fixture, ".damaged").exists()
