"""A small database with random writes, and the invariants of rowfold's output after any fault."""

import contextlib
import glob
import hashlib
import os
import signal
import time

from harness.feed import diff_documents
from harness.preload import build_preload_environment
from harness.runs import Run
from harness.service import Service

ROUND_COUNT = int(os.environ.get("ROWFOLD_FAULT_ROUNDS", 1))
SEED = int(os.environ.get("ROWFOLD_FAULT_SEED", 1))
ITEM_COUNT = 40
PARTS_FIELD = {"many": "part", "join": {"item_id": "id"}, "value": "body"}
DATASETS = {"item": {"table": "item", "shards": 3, "fields": ["id", "body", {"parts": PARTS_FIELD}]}}
TIMESTAMP_SQL = "stamp TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), KEY (stamp)"
SMALL_MESSAGE_LIMIT = {"message.max.bytes": 2000}


class FakeClock:
    """A fake wall clock for processes started with `environment`. Its offset can change while they run."""

    def __init__(self, directory):
        self._path = directory / "clock"
        [library_path] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        self.environment = {**build_preload_environment(library_path),
                            "FAKETIME_TIMESTAMP_FILE": str(self._path),
                            "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        self.set_offset(0)

    def set_offset(self, offset_seconds):
        temporary_path = self._path.with_suffix(".new")
        temporary_path.write_text(f"{offset_seconds:+}\n")
        temporary_path.rename(self._path)


class FaultFixture:
    """Owns a test's tables, feed and seeded random number generator."""

    def __init__(self, rowfold, rng, record_property):
        self.rowfold, self.db, self.rng = rowfold, rowfold.database, rng
        self.feed = Service(rowfold)
        self._record_property = record_property
        self._write_count = 0
        self._verified_manifests = set()
        self._cached_rows = self._cached_documents = None
        self._snapshots = []  # The expected documents at each time that the current run may have read.
        self.db.execute(
            f"CREATE TABLE item (id INT PRIMARY KEY, body TEXT, {TIMESTAMP_SQL});"
            f"CREATE TABLE part (id INT PRIMARY KEY, item_id INT, body TEXT, {TIMESTAMP_SQL}, KEY (item_id))")
        self.db.fill_table("item", ITEM_COUNT, "n, 'A', NOW()")
        self.db.fill_table("part", 2 * ITEM_COUNT, f"n, n % {ITEM_COUNT}, 'A', NOW()")

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        if not exception_type:
            self.stop_feed()

    def stop_feed(self):
        """Requires a clean shutdown of a running feed, because sanitizers check for leaks at exit."""
        if self.feed.process and self.feed.process.status is None:
            self.feed.stop()

    def write_config(self, keep=3, archive=None, **settings):
        retention = {"keep": keep, **({"archive": str(archive)} if archive else {})}
        self.feed.configure(DATASETS, retention=retention, **settings)

    def initialize_feed(self, **settings):
        self.write_config(**settings)
        self.run_export()
        self.feed.run_once()

    def record_fault(self, kind):
        self._record_property("fault", kind)

    @contextlib.contextmanager
    def annotate_failure(self, fault_description):
        try:
            yield
        except AssertionError as error:
            error.add_note(f"with seed {SEED}, after {fault_description}")
            raise

    def write_random_changes(self, large=False):
        """Inserts, deletes and reparents a row, and makes updates that often restore an earlier value."""
        self._write_count += 1
        replaced_id, deleted_id, inserted_id = self.rng.sample(range(1, ITEM_COUNT + 1), 3)
        body = self.rng.randbytes(1500).hex() if large else f"write {self._write_count}"
        self.db.execute(
            f"UPDATE item SET body = IF(body = 'A', 'B', 'A') WHERE id % 4 = {self.rng.randrange(4)};"
            f"REPLACE INTO item (id, body) VALUES ({replaced_id}, '{body}');"
            f"DELETE FROM item WHERE id = {deleted_id};"
            f"INSERT IGNORE INTO item (id, body) VALUES ({inserted_id}, 'A');"
            f"UPDATE part SET item_id = {inserted_id} WHERE id = {self.rng.randint(1, 2 * ITEM_COUNT)}")

    def get_expected_documents(self):
        """Returns the reference implementation's output, which is rebuilt only if a row has changed."""
        rows = [self.db.execute(f"SELECT * FROM {table} ORDER BY id") for table in ("item", "part")]
        if rows != self._cached_rows:
            self._cached_rows, self._cached_documents = rows, self.rowfold.build_expected()
        return self._cached_documents

    def record_snapshot(self, resuming=False):
        """Records the expected documents. Call before a command that reads the database for a run."""
        self._snapshots = [*(self._snapshots if resuming else []), self.get_expected_documents()]

    def run_export(self, **options):
        self.record_snapshot()
        self.rowfold.run("export", **options)
        self.assert_runs_valid()

    def get_runs(self, directory=None):
        """Returns the visible runs, oldest first. Constructing a Run validates its files."""
        directory = directory or self.rowfold.get_dataset_directory()
        runs = [Run(path) for path in directory.glob("[!.]*") if path.name != "latest"]
        return sorted(runs, key=lambda run: run.manifest["sequence"])

    def assert_runs_valid(self, directory=None, check_documents=True):
        """Asserts that each visible run is complete and matches a snapshot, and `latest` points to one."""
        directory = directory or self.rowfold.get_dataset_directory()
        runs = self.get_runs(directory)
        for run in runs:
            metadata_files = {path.name for path in run.directory.glob("_*")}
            assert metadata_files == {"_SUCCESS", "_digests", "_manifest.json"}
            digests_sha256 = hashlib.sha256((run.directory / "_digests").read_bytes()).hexdigest()
            assert digests_sha256 == run.manifest["digests_sha256"]
            manifest_repr = repr(run.manifest)
            if check_documents and manifest_repr not in self._verified_manifests:
                documents = run.get_lines_by_key()
                for key in set(documents).union(*self._snapshots):
                    assert any(documents.get(key) == snapshot.get(key) for snapshot in self._snapshots), \
                        f"the document for key {key} matches no recorded snapshot"
            self._verified_manifests.add(manifest_repr)
        assert len({run.manifest["sequence"] for run in runs}) == len(runs)
        if (directory / "latest").is_symlink():
            assert (directory / "latest").resolve() in [run.directory for run in runs], \
                "`latest` is a dangling symlink"
        return runs

    def assert_refs_valid(self):
        for path in (self.rowfold.data_dir / "refs").glob("[!.]*"):
            assert hashlib.sha256(path.read_bytes()).hexdigest() == path.name

    def assert_replay_matches_database(self):
        """Checks replay from the oldest and the newest run, and that no key's version decreases."""
        runs, expected = self.get_runs(), self.get_expected_documents()
        for run in {run.directory: run for run in (runs[0], runs[-1])}.values():
            mismatches = diff_documents(self.feed.replay_messages(run=run), expected)
            assert not mismatches, f"from {run.directory.name}: {mismatches}\n{self.feed.log[-3000:]}"
        self.feed.read_messages()

    def wait_for_replay_match(self, timeout_seconds=60):
        """Waits until replay matches the database, without restarting the feed process."""
        expected, deadline = self.get_expected_documents(), time.monotonic() + timeout_seconds
        for delay_seconds in (0.05 * 1.5 ** attempt for attempt in range(1000)):
            time.sleep(min(delay_seconds, 1))
            assert self.feed.process.status is None, self.feed.process.stderr
            runs = self.get_runs()
            mismatches = (diff_documents(self.feed.replay_messages(run=runs[-1]), expected)
                          or len(runs) > 1
                          and diff_documents(self.feed.replay_messages(run=runs[0]), expected))
            if not mismatches:
                return self.feed.read_messages()
            assert time.monotonic() < deadline, f"{mismatches}\n{self.feed.process.stderr[-3000:]}"

    def start_feed(self, **options):
        self.feed.process = self.feed.spawn_process(**options)
        self.feed.wait_for_log("following changes by")

    def kill_feed(self):
        self.feed.process.send_signal(signal.SIGKILL)
        self.feed.process.wait(-signal.SIGKILL)
