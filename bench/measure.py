"""Measures the wall time, CPU time and peak memory of commands that query a database server."""

import argparse
import contextlib
import math
import os
import resource
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from process_stats import read_cpu_seconds

CPU_COUNT = len(os.sched_getaffinity(0))
CONNECTION_COUNT = min(50, 2 * CPU_COUNT)


class BenchmarkError(RuntimeError):
    """A measured command failed, or its output differs from the expected output."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    stdout: Path | None = None
    environment: Mapping[str, str] | None = None
    stderr: Path | None = None


@dataclass(frozen=True)
class Measurement:
    seconds: float
    client_cpu_seconds: float
    server_cpu_seconds: float
    peak_mib: float


def create_name_list_parser(valid_names: Collection[str]) -> Callable[[str], list[str]]:
    """Returns the argparse type of a comma-separated list of `valid_names`."""
    def parse_names(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in valid_names:
                raise argparse.ArgumentTypeError(f"got {name!r}, expected one of: {', '.join(valid_names)}")
        return names
    return parse_names


def compute_median(measurements: Sequence[Measurement]) -> Measurement:
    """Returns the median of each field."""
    return Measurement(*(statistics.median(column) for column in zip(*map(astuple, measurements))))


def compute_quantile(values: Sequence[float], quantile: float) -> float:
    """Uses the nearest-rank method. `quantile` is in (0, 1]."""
    return sorted(values)[math.ceil(quantile * len(values)) - 1]


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def start_command(command: Command, log_path: Path, peak_rss_path: Path) -> subprocess.Popen[bytes]:
    # GNU time reports the peak RSS, because a direct child would inherit this interpreter's peak.
    with log_path.open("wb") as stderr, open(command.stdout or os.devnull, "wb") as stdout:
        return subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", peak_rss_path, *command.argv],
                                stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                                env=command.environment)


def measure_commands(commands: Sequence[Command], server_pid: int) -> Measurement:
    """Runs `commands` concurrently. `peak_mib` sums the peak RSS of each command's largest process."""
    with tempfile.TemporaryDirectory() as directory:
        log_paths = [command.stderr or Path(directory, f"{index}.log")
                     for index, command in enumerate(commands)]
        peak_rss_paths = [Path(directory, f"{index}.peak") for index in range(len(commands))]
        client_cpu_start, server_cpu_start = get_children_cpu_seconds(), read_cpu_seconds(server_pid)
        start_time = time.perf_counter()
        with contextlib.ExitStack() as stack:
            processes = [stack.enter_context(start_command(*arguments))
                         for arguments in zip(commands, log_paths, peak_rss_paths)]
        seconds = time.perf_counter() - start_time

        for command, process, log_path in zip(commands, processes, log_paths):
            if process.returncode:
                raise BenchmarkError(f"{shlex.join(map(str, command.argv))} exited with status "
                                     f"{process.returncode}:\n{log_path.read_text(errors='replace')}")
        return Measurement(seconds, get_children_cpu_seconds() - client_cpu_start,
                           read_cpu_seconds(server_pid) - server_cpu_start,
                           sum(int(path.read_text()) for path in peak_rss_paths) / 1024)
