"""Commands to inject faults into.

`prepare_command` creates work for the command and returns its arguments. `assert_invariants` must pass after
any exit status. `assert_completed` must pass after exit status 0, which a retry must return.
"""

import os
import shutil
import time

from fault_fixture import SMALL_MESSAGE_LIMIT
from harness.file_faults import FileFault


class Scenario:
    settings = {}

    def __init__(self, fault_fixture, tmpfs_directory):
        self.fault_fixture, self.rowfold = fault_fixture, fault_fixture.rowfold
        self.fault_directories = [self.rowfold.data_dir]
        self.tmpfs_directory = tmpfs_directory
        self.set_up()

    def set_up(self):
        self.fault_fixture.initialize_feed(**self.settings)

    def assert_invariants(self):
        self.fault_fixture.assert_runs_valid()

    def prepare_recovery(self):
        pass


class ExportScenario(Scenario):
    """The feed lags behind the database, so the export's digest comparison marks keys as pending."""

    settings = {"changes": "sweep", "keep": 2}

    def prepare_command(self):
        self.fault_fixture.write_random_changes()
        self.fault_fixture.record_snapshot()
        self.previous_sequence = self.fault_fixture.get_runs()[-1].manifest["sequence"]
        return ["export"]

    def assert_completed(self, process):
        runs = self.fault_fixture.assert_runs_valid()
        assert len(runs) == 2 and runs[-1].manifest["sequence"] > self.previous_sequence
        assert self.rowfold.read_latest_run().directory == runs[-1].directory
        self.fault_fixture.write_random_changes()
        self.fault_fixture.feed.run_once()
        self.fault_fixture.assert_replay_matches_database()


class ResumeScenario(ExportScenario):
    def prepare_command(self):
        arguments = super().prepare_command()
        # The first rename is for the plan file; the subsequent renames are for the part files.
        call_number = self.fault_fixture.rng.randint(3, 5)
        FileFault(self.rowfold, self.fault_directories, "kill", "rename", call_number).run(arguments)
        self.fault_fixture.write_random_changes()
        self.fault_fixture.record_snapshot(resuming=True)
        return ["export", "--resume"]


class PlanScenario(ExportScenario):
    def prepare_command(self):
        super().prepare_command()
        return ["plan", "item"]

    def assert_completed(self, process):
        self.complete_run(process.stdout.strip())

    def complete_run(self, plan_directory):
        self.rowfold.run("work", plan_directory, "--part", "0/1")
        ExportScenario.assert_completed(self, self.rowfold.run("commit", plan_directory))


class WorkScenario(PlanScenario):
    def prepare_command(self):
        self.plan_directory = self.rowfold.run(*super().prepare_command()).stdout.strip()
        return ["work", self.plan_directory, "--part", "0/1"]

    def assert_completed(self, process):
        ExportScenario.assert_completed(self, self.rowfold.run("commit", self.plan_directory))


class CommitScenario(WorkScenario):
    def prepare_command(self):
        self.rowfold.run(*super().prepare_command())
        return ["commit", self.plan_directory]

    def assert_completed(self, process):
        assert process.stdout.strip() == str(self.rowfold.read_latest_run().directory)
        assert self.rowfold.read_latest_run().manifest["sequence"] == self.previous_sequence + 1
        ExportScenario.assert_completed(self, process)


class CleanScenario(Scenario):
    """Old runs and old feed files have exceeded their retention."""

    archive_directory = None

    def prepare_command(self):
        self.fault_fixture.write_config(keep=5)
        self.fault_fixture.write_random_changes()
        self.fault_fixture.run_export()
        self.fault_fixture.feed.run_once()
        self.fault_fixture.run_export()
        for path in self.list_feed_files():
            os.utime(path, (0, time.time() - 30 * 86400))
        self.original_runs = self.fault_fixture.get_runs()
        self.fault_fixture.write_config(keep=1, archive=self.archive_directory)
        return ["clean"]

    def list_feed_files(self):
        return sorted(self.rowfold.data_dir.glob("feed/item/*.jsonl"))

    def assert_invariants(self):
        assert self.fault_fixture.assert_runs_valid()[-1].directory == self.original_runs[-1].directory
        self.fault_fixture.assert_replay_matches_database()

    def assert_completed(self, process):
        assert len(self.fault_fixture.get_runs()) == 1 and len(self.list_feed_files()) == 1
        assert not list(self.rowfold.get_dataset_directory().glob(".leaving-*"))
        self.assert_invariants()


class ArchiveScenario(CleanScenario):
    def set_up(self):
        super().set_up()
        self.archive_directory = self.get_archive_parent() / "archive"
        self.fault_directories.append(self.archive_directory)

    def get_archive_parent(self):
        return self.rowfold.directory

    def prepare_command(self):
        shutil.rmtree(self.archive_directory, ignore_errors=True)
        return super().prepare_command()

    def assert_invariants(self):
        super().assert_invariants()
        archived_runs = self.fault_fixture.assert_runs_valid(self.archive_directory / "item")
        manifests = [run.manifest for run in self.fault_fixture.get_runs() + archived_runs]
        assert all(run.manifest in manifests for run in self.original_runs), \
            "a run is in neither the dataset directory nor the archive"

    def assert_completed(self, process):
        super().assert_completed(process)
        assert len(list((self.archive_directory / "item").iterdir())) == len(self.original_runs) - 1


class CrossDeviceArchiveScenario(ArchiveScenario):
    def get_archive_parent(self):
        return self.tmpfs_directory


class FeedScenario(Scenario):
    def prepare_command(self):
        self.fault_fixture.write_random_changes()
        return ["feed", "--once"]

    def assert_invariants(self):
        self.fault_fixture.feed.read_messages()

    def prepare_recovery(self):
        """Reverts keys to their recorded digests, which must supersede sent but unrecorded messages."""
        self.fault_fixture.db.execute("UPDATE item SET body = IF(body = 'A', 'B', 'A')")

    def assert_completed(self, process):
        self.fault_fixture.assert_replay_matches_database()


class SweepFeedScenario(FeedScenario):
    settings = {"changes": "sweep"}


class StateRebuildScenario(SweepFeedScenario):
    def prepare_command(self):
        self.fault_fixture.write_random_changes()
        self.fault_fixture.run_export()
        (self.rowfold.data_dir / "state" / "feed.db").write_text("not SQLite " * 100)
        return super().prepare_command()


class RefFilesScenario(FeedScenario):
    """Injects faults only into ref files, which the state database's calls would otherwise outnumber."""

    settings = {"kafka": SMALL_MESSAGE_LIMIT}

    def set_up(self):
        super().set_up()
        self.fault_directories = [self.rowfold.data_dir / "refs"]

    def prepare_command(self):
        self.fault_fixture.write_random_changes(large=True)
        return ["feed", "--once"]

    def assert_invariants(self):
        self.fault_fixture.assert_refs_valid()


class FeedFilesScenario(FeedScenario):
    def set_up(self):
        super().set_up()
        self.fault_directories = [self.rowfold.data_dir / "feed"]


class PullScenario(Scenario):
    def set_up(self):
        self.fault_fixture.write_config(keep=1)
        self.pull_directory = self.rowfold.directory / "inbox" / "item"
        self.fault_directories = [self.pull_directory.parent]
        self.exec_log_path = self.rowfold.directory / "exec.log"
        self.rowfold.run(*self.prepare_command())

    def prepare_command(self):
        self.fault_fixture.write_random_changes()
        self.fault_fixture.run_export()
        return ["pull", "item", "--from", self.rowfold.data_dir, "--to", self.pull_directory, "--keep", 1,
                "--exec", f'echo "$ROWFOLD_RUN_DIR" >> {self.exec_log_path}']

    def assert_invariants(self):
        assert self.fault_fixture.assert_runs_valid(self.pull_directory), \
            "the previous run was removed before the new run was visible"

    def assert_completed(self, process):
        [run] = self.fault_fixture.assert_runs_valid(self.pull_directory)
        assert run.manifest == self.rowfold.read_latest_run().manifest
        assert (self.pull_directory / "latest").resolve() == run.directory
        assert self.exec_log_path.read_text().splitlines()[-1] == str(run.directory)
        assert sorted(path.name for path in self.pull_directory.glob(".*")) == [".pull"]
        assert not list(self.pull_directory.glob(".pull/.*")), "a temporary file was not removed"


SCENARIOS = [ExportScenario, ResumeScenario, PlanScenario, WorkScenario, CommitScenario, CleanScenario,
             ArchiveScenario, CrossDeviceArchiveScenario, FeedScenario, SweepFeedScenario,
             StateRebuildScenario, FeedFilesScenario, RefFilesScenario, PullScenario]
