"""Runs Spark. ROWFOLD_SPARK names a conda prefix with pyspark and a JDK."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness.rowfold import Process
from spark_environment import build_spark_environment

CONDA_PREFIX = Path(os.environ.get("ROWFOLD_SPARK", "")).expanduser()
TIMEOUT_SECONDS = 300
# The JVMs are short-lived, and these options reduce their startup time.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SPARK_SKIP_MARK = pytest.mark.skipif(not os.environ.get("ROWFOLD_SPARK"), reason="needs scripts/test --all")
SPARK_MARKS = [SPARK_SKIP_MARK, pytest.mark.xdist_group("spark")]


def get_descendants(parent_pid):
    """Returns the command line of each descendant of `parent_pid`, keyed by process ID."""
    child_pids = {}
    for process_directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ppid = int((process_directory / "stat").read_text().rpartition(")")[2].split()[1])
            child_pids.setdefault(ppid, []).append(int(process_directory.name))
    command_lines, unvisited_pids = {}, list(child_pids.get(parent_pid, []))
    while unvisited_pids:
        pid = unvisited_pids.pop()
        unvisited_pids += child_pids.get(pid, [])
        with contextlib.suppress(OSError):
            command_lines[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return command_lines


def kill_process_tree(root_pid):
    for pid in [root_pid, *get_descendants(root_pid)]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class SparkCluster:
    """Starts Spark processes, which listen on ephemeral loopback ports."""

    def __init__(self, directory):
        self.directory = directory
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.status is None:
                kill_process_tree(process.pid)
                process.kill()

    def start_process(self, program, *arguments):
        environment = build_spark_environment(CONDA_PREFIX, self.directory) | {
            "JAVA_TOOL_OPTIONS": JAVA_OPTIONS}
        self.processes.append(Process([CONDA_PREFIX / "bin" / program, *map(str, arguments)], self.directory,
                                      f"spark{len(self.processes)}", environment))
        return self.processes[-1]

    def start_daemon(self, class_name, *arguments):
        return self.start_process("spark-class", f"org.apache.spark.deploy.{class_name}",
                                  "--host", "127.0.0.1", "--port", 0, "--webui-port", 0, *arguments)

    def submit_job(self, master_url, *arguments):
        return self.start_process("spark-submit", "--master", master_url, "--conf", "spark.ui.enabled=false",
                                  *arguments)
