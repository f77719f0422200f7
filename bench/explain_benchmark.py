"""Latency of `explain`, as a command and as a route, with the run's digest file cached and not cached."""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import report
import workload
from instance import RowfoldInstance
from measure import BenchmarkError
from service_benchmark import send_request, start_service
from testbed import Testbed

GOAL_MILLISECONDS = 100
SAMPLES_PER_ROUND = 5

type Explainer = Callable[[str], tuple[float, Any]]  # maps a key to the latency in seconds and the response


@dataclass(frozen=True)
class Case:
    label: str
    key: str
    expected_state: str
    expected_part: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This benchmark has no options of its own."""


def list_cases(testbed: Testbed, manifest: Any) -> list[Case]:
    def select_key(expression: str, condition: str) -> str:
        return str(testbed.query_integer(f"SELECT {expression} FROM video WHERE {condition}"))

    parts = [part["name"] for part in manifest["files"] if part["documents"]]
    return [Case("first in the run", select_key("MIN(id)", "status = 1"), "current", parts[0]),
            Case("last in the run", select_key("MAX(id)", "status = 1"), "current", parts[-1]),
            Case("absent", select_key("MAX(id) + 1", "TRUE"), "absent", None),
            Case("excluded by `where`", select_key("MAX(id)", "status <> 1"), "excluded", None)]


def explain_by_command(instance: RowfoldInstance, key: str) -> tuple[float, Any]:
    command = instance.build_command("explain", "video", key, "--json")
    start_time = time.perf_counter()
    output = subprocess.check_output(command.argv, env=command.environment)
    return time.perf_counter() - start_time, json.loads(output)


def explain_by_route(port: int, key: str) -> tuple[float, Any]:
    return send_request(port, "GET", f"/explain/video/{key}")


def evict_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_case(explain_key: Explainer, case: Case, evicted_path: Path | None, sample_count: int) -> float:
    """Returns the median latency in milliseconds. Evicts `evicted_path` before each sample."""
    latencies = []
    for _ in range(sample_count):
        if evicted_path:
            evict_from_page_cache(evicted_path)
        seconds, explanation = explain_key(case.key)
        actual = (explanation["state"], explanation["run"]["part"], explanation["compared_with"])
        expected = (case.expected_state, case.expected_part, "feed")
        if actual != expected:
            raise BenchmarkError(f"the explanation of key {case.key} has {actual}, expected {expected}")
        latencies.append(1000 * seconds)
    return statistics.median(latencies)


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    instance = RowfoldInstance(testbed, testbed.recreate_directory("explain"))
    video_config = workload.CONFIG_PATH.read_text().partition("\n  album:")[0]
    instance.config_path.write_text(f"http: {{listen: '127.0.0.1:0'}}\n{video_config}")
    report.log_progress("Exporting, and creating the feed's state")
    instance.measure_command("export")
    instance.measure_command("feed", "--once")
    digests_path = workload.get_latest_run(instance.data_dir, "video") / "_digests"
    cases = list_cases(testbed, workload.read_latest_manifest(instance.data_dir, "video"))
    sample_count = args.rounds * SAMPLES_PER_ROUND
    with start_service(instance) as (port, _):
        explainers = (partial(explain_by_command, instance), partial(explain_by_route, port))
        medians = [[measure_case(explain_key, case, evicted_path, sample_count)
                    for explain_key in explainers for evicted_path in (None, digests_path)] for case in cases]
    print(f"{testbed.size:,} videos, medians of {sample_count} in ms, warm buffer pool. \"Cold\" evicts the"
          f" digest file ({digests_path.stat().st_size / 2**20:.1f} MiB) from the page cache, as after an"
          f" export. The slowest is {max(map(max, medians)):.1f} ms; the goal is {GOAL_MILLISECONDS} ms.")
    print(f"{report.describe_hardware(testbed.server)}.\n")
    rows = [[case.label, *(f"{median:.1f}" for median in row)] for case, row in zip(cases, medians)]
    print(report.format_table(["Key", "Command", "Command, cold", "Route", "Route, cold"], rows))
