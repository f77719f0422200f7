"""The longest wait of an application query while instant ALTERs run beside an export or a sweep."""

import argparse
import contextlib
import itertools
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import report
import workload
from instance import RowfoldInstance
from measure import BenchmarkError
from service_benchmark import send_request, start_service
from testbed import Testbed, open_temporary_copy

WORK_BY_TITLE = {"the feed alone": None, "an export": "export", "a sweep": "sweep"}
ALTERED_TABLES = ("video", "video_stat", "tag") * 2
ALTER_INTERVAL_SECONDS = 0.5
QUERY_INTERVAL_SECONDS = 0.005
APPLICATION_QUERY = ("UPDATE video_stat SET likes = likes + 1 WHERE video_id = 1;"
                     "SELECT COUNT(*) FROM video, tag WHERE video.id = 1 AND tag.id = 1;\n")
WORK_TIMEOUT_SECONDS = 600
# A smaller catalogue is rate-limited, so that the work outlasts the ALTERs.
MIN_UNTHROTTLED_VIDEO_COUNT = 1_000_000
_column_numbers = itertools.count(1)


@dataclass(frozen=True)
class RoundResult:
    max_query_seconds: float
    max_alter_seconds: float
    restart_count: int
    total_seconds: float


def add_arguments(_: argparse.ArgumentParser) -> None:
    """The benchmark has no options of its own."""


@contextlib.contextmanager
def run_application(testbed: Testbed) -> Iterator[list[float]]:
    """Repeats APPLICATION_QUERY on one connection, and yields the list of its durations in seconds."""
    durations: list[float] = []
    stop_event = threading.Event()
    command = [*testbed.server.build_client_command(testbed.database),
               "--batch", "--unbuffered", "--skip-column-names"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as client:
        def send_queries() -> None:
            assert client.stdin and client.stdout
            while not stop_event.wait(QUERY_INTERVAL_SECONDS):
                start_time = time.perf_counter()
                client.stdin.write(APPLICATION_QUERY.encode())
                if not client.stdout.readline():
                    return
                durations.append(time.perf_counter() - start_time)

        thread = threading.Thread(target=send_queries)
        thread.start()
        try:
            yield durations
        finally:
            stop_event.set()
            thread.join()
    if client.returncode:
        raise BenchmarkError(f"the application's client exited with status {client.returncode}")


def run_alters(testbed: Testbed) -> float:
    """Returns the duration of the slowest ALTER in seconds."""
    durations = []
    for table in ALTERED_TABLES:
        start_time = time.perf_counter()
        testbed.run_sql(f"ALTER TABLE {table} ADD extra{next(_column_numbers)} INT, ALGORITHM = INSTANT")
        durations.append(time.perf_counter() - start_time)
        time.sleep(ALTER_INTERVAL_SECONDS)
    return max(durations)


def get_video_status(port: int) -> Any:
    return send_request(port, "GET", "/status")[1]["datasets"][0]


def wait_for_status(port: int, condition: Callable[[Any], object], description: str) -> Any:
    deadline = time.monotonic() + WORK_TIMEOUT_SECONDS
    while not condition(status := get_video_status(port)):
        if status["export"]["problem"] or time.monotonic() > deadline:
            raise BenchmarkError(f"expected {description}, but the status is {status}")
        time.sleep(0.05)
    return status


def finish_pending_sweep(port: int) -> None:
    """An ALTER can request a sweep, which must not overlap the next round."""
    def is_idle(status: Any) -> bool:
        return not status["feed"]["sweep"]["requested"] and not status["feed"]["sweep"]["running"]

    if not is_idle(get_video_status(port)):
        with contextlib.suppress(BenchmarkError):  # The response is 409, but the sweep's delay is skipped.
            send_request(port, "POST", "/sweep/video")
        wait_for_status(port, is_idle, "no pending sweep")


def start_work(port: int, work: str) -> None:
    send_request(port, "POST", f"/{work}/video")
    if work == "export":
        wait_for_status(port, lambda status: (status["export"]["progress"] or {}).get("documents"),
                        "a running export")
    else:
        wait_for_status(port, lambda status: status["feed"]["sweep"]["running"], "a running sweep")


def finish_work(testbed: Testbed, port: int, work: str, initial_status: Any) -> None:
    if work == "sweep":
        previous_finish_time = initial_status["feed"]["sweep"]["finished"]
        wait_for_status(port, lambda status: status["feed"]["sweep"]["finished"] != previous_finish_time,
                        "a finished sweep")
        return
    run = wait_for_status(port, lambda status: not status["export"]["running"]
                          and status["runs"][0] != initial_status["runs"][0], "a new run")["runs"][0]
    expected_count = testbed.query_integer("SELECT COUNT(*) FROM video WHERE status = 1")
    if (run["documents"], run["snapshot"]) != (expected_count, "single"):
        raise BenchmarkError(f"the run is {run}, expected {expected_count} documents from a single snapshot")


def measure_round(instance: RowfoldInstance, port: int, work: str | None) -> RoundResult:
    """`work` is "export", "sweep" or None."""
    finish_pending_sweep(port)
    testbed, initial_status = instance.testbed, get_video_status(port)
    log_offset = len(instance.log_path.read_text())
    if testbed.size < MIN_UNTHROTTLED_VIDEO_COUNT:
        send_request(port, "POST", f"/throttle?rows_per_second={testbed.size}")
    start_time = time.perf_counter()
    with run_application(testbed) as query_durations:
        if work:
            start_work(port, work)
        max_alter_seconds = run_alters(testbed)
        send_request(port, "POST", "/throttle?rows_per_second=0")
        if work:
            finish_work(testbed, port, work, initial_status)
    restart_count = instance.log_path.read_text()[log_offset:].count("restarting the ")
    if work == "export" and not restart_count:
        raise BenchmarkError("the export finished without meeting an ALTER")
    return RoundResult(max(query_durations), max_alter_seconds, restart_count,
                       time.perf_counter() - start_time)


def format_row(title: str, results: list[RoundResult]) -> list[str]:
    query_seconds = [result.max_query_seconds for result in results]
    return [title, f"{statistics.median(query_seconds) * 1000:,.0f}", f"{max(query_seconds) * 1000:,.0f}",
            f"{statistics.median(result.max_alter_seconds for result in results) * 1000:,.0f}",
            f"{statistics.median(result.restart_count for result in results):g}",
            f"{statistics.median(result.total_seconds for result in results):.1f}"]


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with open_temporary_copy(cached_testbed) as testbed:
        instance = RowfoldInstance(testbed, testbed.recreate_directory("ddl"))
        instance.config_path.write_text(f"{workload.CONFIG_PATH.read_text()}\nhttp:\n  listen: 127.0.0.1:0\n")
        report.log_progress("Exporting")
        instance.measure_command("export")
        instance.measure_command("feed", "--once")
        report.log_progress("Measuring")
        with start_service(instance) as (port, _):
            rows = [format_row(title, [measure_round(instance, port, work) for _ in range(args.rounds)])
                    for title, work in WORK_BY_TITLE.items()]
        print(f"{testbed.size:,} videos; {len(ALTERED_TABLES)} instant ALTERs,"
              f" {ALTER_INTERVAL_SECONDS} s apart; medians of {args.rounds} rounds.")
        print(f"{report.describe_hardware(testbed.server)} and the application.\n")
    print(report.format_table(["ALTERs beside", "Longest query, ms", "In any round, ms", "Longest ALTER, ms",
                               "Restarts", "Total, s"], rows))
