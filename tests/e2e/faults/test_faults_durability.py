"""Durability across power loss, checked from the order of system calls in strace output."""

import collections
import re
from pathlib import Path

import pytest

from fault_fixture import ROUND_COUNT
from fault_scenarios import CleanScenario, PullScenario
from harness.preload import build_asan_environment

TRACED_SYSCALLS = ("write,pwrite64,fsync,fdatasync,openat,?mkdir,mkdirat,?rename,?renameat,renameat2,"
                   "?link,linkat,?symlink,symlinkat,?unlink,unlinkat,?rmdir,sendmsg")
SYSCALL_PATTERN = re.compile(r"(\w+)\((.*)\) += (\d+|-1 EIO)")
# Lock files, and files that SQLite and rowfold do not need after a crash.
TRANSIENT_FILE_PATTERN = re.compile(r"(\.lock|/lock|-shm|-commits|-journal)$")
# An fsync failure is injected into the other scenarios only if ROWFOLD_FAULT_ROUNDS is at least 2.
FAST_SCENARIOS = (CleanScenario, PullScenario)


def parse_completed_calls(trace):
    """Yields the thread ID, name and arguments of each successful call, in completion order.

    An fsync that failed with EIO is yielded with the name `failed_sync`.
    """
    unfinished_calls = {}
    for line in trace.splitlines():
        thread_id, text = line.split(None, 1)
        if text.endswith("<unfinished ...>"):
            unfinished_calls[thread_id] = text.removesuffix(" <unfinished ...>")
            continue
        text = re.sub(r"^<\.\.\. \w+ resumed>", lambda _: unfinished_calls.pop(thread_id), text)
        if match := SYSCALL_PATTERN.match(text):
            yield thread_id, match[1] if match[3].isdigit() else "failed_sync", match[2]


class DurabilityModel:
    """Tracks unsynced file contents and directory entries, each with the thread that wrote it."""

    def __init__(self, scenario, is_retry=False):
        # A retry writes to the state database before it repairs the files of the failed attempt.
        self.is_retry = is_retry
        self.cwd, self.data_dir = scenario.rowfold.directory, scenario.rowfold.data_dir
        self.roots = [self.data_dir, *scenario.fault_directories]
        self.unsynced_files, self.unsynced_entries = {}, {}
        self.completed_runs, self.failed_sync_files = set(), set()
        self.operation_count = 0

    def is_tracked(self, path):
        return (any(path.is_relative_to(root) for root in self.roots)
                and not TRANSIENT_FILE_PATTERN.search(str(path)))

    def is_visible(self, path):
        return any(path.is_relative_to(root) and "/." not in f"/{path.relative_to(root)}".removesuffix("/.")
                   for root in self.roots) and self.is_tracked(path)

    def get_unsynced_paths(self, directory):
        return [path for path in (*self.unsynced_files, *self.unsynced_entries)
                if path.is_relative_to(directory)]

    def apply_call(self, thread_id, call, arguments):
        fd_path = Path(re.match(r"(?:\d+<([^>]*)>)?", arguments)[1] or "/")
        path_arguments = [self.cwd / name for name in re.findall(r'"([^"]*)"', arguments)]
        if call in ("write", "pwrite64"):
            self.apply_write(thread_id, fd_path)
        elif call == "failed_sync":
            # The kernel drops the dirty pages and reports EIO once. Receipts are validated before each use.
            if fd_path in self.unsynced_files and fd_path.parent.name != "_receipts":
                self.failed_sync_files.add(fd_path)
        elif call in ("fsync", "fdatasync"):
            if fd_path not in self.failed_sync_files:
                self.unsynced_files.pop(fd_path, None)
            self.unsynced_entries = {path: writer for path, writer in self.unsynced_entries.items()
                                     if path.parent != fd_path}
        elif call == "sendmsg":
            assert "_ref" not in arguments or not self.get_unsynced_paths(self.data_dir / "refs"), \
                "a ref message was sent before its file was durable"
        elif call.startswith(("rename", "link")):
            self.apply_link_or_rename(thread_id, *path_arguments, is_rename=call.startswith("rename"))
        elif call.startswith(("unlink", "rmdir")):
            self.apply_remove(path_arguments[0])
        elif (call != "openat" or "O_CREAT" in arguments) and self.is_tracked(path_arguments[-1]):
            # SQLite passes O_CREAT for existing files too, and syncs the directory entries that it creates.
            if path_arguments[-1].parent.name != "state":
                self.unsynced_entries[path_arguments[-1]] = thread_id

    def apply_write(self, thread_id, path):
        if path.name == "feed.db-wal" and not self.is_retry:
            unsynced_paths = [
                path for path, writer in (*self.unsynced_files.items(), *self.unsynced_entries.items())
                if writer == thread_id and path.relative_to(self.data_dir).parts[0] in ("feed", "refs")]
            assert not unsynced_paths, "a delivery was recorded before it was durable"
        if self.is_tracked(path):
            self.unsynced_files[path] = thread_id
            self.operation_count += 1

    def apply_link_or_rename(self, thread_id, old_path, new_path, is_rename):
        if not self.is_tracked(new_path):
            return
        self.operation_count += 1
        assert old_path not in self.unsynced_files, f"{new_path} was linked or renamed before fsync"
        if new_path.name == "_SUCCESS":
            self.completed_runs.add(new_path.parent)
        elif new_path.name == "latest":
            assert not list(filter(self.is_visible, self.get_unsynced_paths(new_path.parent))), \
                "`latest` was updated before its run was durable"
        elif re.match(r"\d{4}-\d\d-\d\d", new_path.name):
            assert old_path in self.completed_runs or self.is_visible(old_path), \
                f"{new_path} became visible without _SUCCESS"
            assert not set(self.get_unsynced_paths(old_path)) - {old_path}, \
                f"{new_path} became visible before it was durable"
        elif new_path.name.startswith(".leaving-"):
            assert not list(filter(self.is_visible, self.unsynced_entries)), \
                f"{old_path} was renamed for removal before the newer run was durable"
        if is_rename:
            self.unsynced_entries.pop(old_path, None)
        # A rename between two visible paths is atomic, so one has the complete file after a power loss.
        if not (self.is_visible(old_path) and self.is_visible(new_path)):
            self.unsynced_entries[new_path] = thread_id

    def apply_remove(self, path):
        if self.is_tracked(path) and re.match(r"part-|_", path.name):
            assert not self.is_visible(path), f"{path} was removed while visible"
            assert not (path.parent.name.startswith(".leaving-")
                        and path.parent in self.unsynced_entries), \
                f"{path} was removed before the rename that hides its run was durable"
        self.failed_sync_files.discard(path)
        self.unsynced_files.pop(path, None)
        self.unsynced_entries.pop(path, None)


def run_traced_command(fault_fixture, model, arguments, *options, statuses=(0,)):
    trace_path = fault_fixture.rowfold.directory / "trace"
    strace_command = ["strace", "-f", "-y", "-s", "2000", "-o", trace_path,
                      "-e", f"trace={TRACED_SYSCALLS}", *options]
    # LeakSanitizer uses ptrace too, and a process can have only one tracer.
    process = fault_fixture.rowfold.start(*arguments, environment=build_asan_environment("detect_leaks=0"),
                                          wrapper=strace_command)
    process.wait(*statuses)
    trace = trace_path.read_text()
    for call in parse_completed_calls(trace):
        model.apply_call(*call)
    return process, trace


def assert_output_is_durable(model, scenario, arguments, process):
    assert model.operation_count
    # The output of `plan` and `work` is in a hidden directory, but must be durable too.
    if arguments[0] in ("plan", "work"):
        unsynced_paths = model.get_unsynced_paths(Path(process.stdout.strip() or arguments[1]))
        # A failed attempt's receipts refer to a part that was never linked to its final name.
        assert not [path for path in unsynced_paths
                    if not (model.is_retry and path.parent.name == "_receipts")]
    assert not list(filter(model.is_visible, model.get_unsynced_paths(Path("/"))))
    scenario.assert_completed(process)


def test_data_is_durable_before_it_is_visible_or_recorded(fault_fixture, scenario):
    arguments, model = scenario.prepare_command(), DurabilityModel(scenario)
    process, trace = run_traced_command(fault_fixture, model, arguments)
    assert_output_is_durable(model, scenario, arguments, process)

    # A retry must not assume that existing files are durable. strace counts calls per thread.
    fsync_counts = collections.Counter(
        thread_id for thread_id, call, _ in parse_completed_calls(trace) if call == "fsync")
    call_numbers = range(1, max(fsync_counts.values(), default=0) + 1)
    fault_count = min(len(call_numbers), 2 * (ROUND_COUNT - 1) + isinstance(scenario, FAST_SCENARIOS))
    for call_number in fault_fixture.rng.sample(call_numbers, fault_count):
        arguments, model = scenario.prepare_command(), DurabilityModel(scenario, is_retry=True)
        with fault_fixture.annotate_failure(f"EIO from fsync call {call_number}"):
            process, trace = run_traced_command(fault_fixture, model, arguments, "-e",
                                                f"inject=fsync:error=EIO:when={call_number}", statuses=(0, 1))
            if process.status:
                process, _ = run_traced_command(fault_fixture, model, arguments)
            assert_output_is_durable(model, scenario, arguments, process)
        if "(INJECTED)" in trace:
            fault_fixture.record_fault("failed sync, traced")


@pytest.mark.parametrize("scenario", [PullScenario], indirect=True)
def test_pull_does_not_resume_file_after_failed_fsync(fault_fixture, scenario):
    arguments, model = scenario.prepare_command(), DurabilityModel(scenario)
    part_path = scenario.pull_directory / ".pull" / "incoming" / "part-00001.jsonl.gz"
    run_traced_command(fault_fixture, model, arguments, "-P", part_path, "-e", "inject=fsync:error=EIO",
                       statuses=[1])
    process, _ = run_traced_command(fault_fixture, model, arguments)
    assert_output_is_durable(model, scenario, arguments, process)
    fault_fixture.record_fault("failed sync, traced")
