"""Sweeps and feed latency under a statement-format heartbeat and pt-online-schema-change."""

import argparse
import contextlib
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import report
import workload
from feed_benchmark import plan_writes, run_timed_writes
from instance import RowfoldInstance
from measure import BenchmarkError, compute_quantile
from testbed import Testbed, open_temporary_copy

HEARTBEAT_SQL = ("SET binlog_format = STATEMENT; INSERT INTO monitor.heartbeat (id, beats) VALUES (1, 1)"
                 " ON DUPLICATE KEY UPDATE beats = beats + 1")
# Only the dataset `video` reads this table, and most timed writes update it.
ALTERED_TABLE = "video_stat"
# From the first timed write to the start of the migration.
WARM_UP_SECONDS = 2
SWEEP_PATTERN = re.compile(r"sweeping `(\w+)`")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=int, default=200, metavar="N",
                        help="transactions per second (default %(default)s)")
    parser.add_argument("--seconds", type=int, default=90, metavar="N",
                        help="duration of the writes, which must outlast the migration (default %(default)s)")


@contextlib.contextmanager
def write_heartbeats(testbed: Testbed) -> Iterator[None]:
    testbed.run_sql("CREATE DATABASE monitor; CREATE TABLE monitor.heartbeat (id INT PRIMARY KEY, beats INT)")
    is_stopped = threading.Event()

    def write_until_stopped() -> None:
        while not is_stopped.wait(1):
            testbed.run_sql(HEARTBEAT_SQL)

    with ThreadPoolExecutor(1) as executor:
        writer = executor.submit(write_until_stopped)
        try:
            yield
        finally:
            is_stopped.set()
        writer.result()


def run_migration(testbed: Testbed, is_load_finished: threading.Event) -> tuple[float, float]:
    """Waits for the timed writes to start. Returns the monotonic start and end times of the tool."""
    checksum_query = f"SELECT SUM(plays) FROM {ALTERED_TABLE}"
    initial_checksum = testbed.query_integer(checksum_query)
    while testbed.query_integer(checksum_query) == initial_checksum:
        if is_load_finished.wait(1):
            raise BenchmarkError("the writes ended before the migration started")
    time.sleep(WARM_UP_SECONDS)
    start_time = time.monotonic()
    result = subprocess.run(
        ["pt-online-schema-change", "--execute", "--no-version-check", "--recursion-method=none",
         "--alter=ADD shares INT NOT NULL DEFAULT 0 AFTER video_id",
         f"S={testbed.server.socket},u=root,D={testbed.database},t={ALTERED_TABLE}"],
        capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"pt-online-schema-change exited with {result.returncode}:\n"
                             f"{result.stdout}{result.stderr}")
    return start_time, time.monotonic()


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with open_temporary_copy(cached_testbed) as testbed:
        instance = RowfoldInstance(testbed, testbed.recreate_directory("migration"))
        with workload.start_kafka(instance.config_path) as kafka:
            report.log_progress("Exporting")
            instance.measure_command("export")
            instance.measure_command("feed", "--once")
            plan = plan_writes(testbed, args.rate * args.seconds)
            report.log_progress("Migrating")
            is_load_finished = threading.Event()
            with write_heartbeats(testbed), ThreadPoolExecutor(1) as executor:
                migration = executor.submit(run_migration, testbed, is_load_finished)
                try:
                    latencies, elapsed_seconds, _ = run_timed_writes(instance, kafka.address, args.rate, plan)
                finally:
                    is_load_finished.set()
                load_end_time = time.monotonic()
                start_time, end_time = migration.result()
        sweep_counts = Counter(SWEEP_PATTERN.findall(instance.log_path.read_text()))
        if not sweep_counts["video"] or end_time > load_end_time:
            raise BenchmarkError(f"the migration took {end_time - start_time:.0f} s and its sweep did not"
                                 " start during the writes; increase --seconds")
        rows = [
            (f"Transactions per second, for {elapsed_seconds:.0f} s", f"{len(plan) / elapsed_seconds:,.0f}"),
            ("Heartbeats logged as statements",
             f"{testbed.query_integer('SELECT beats FROM monitor.heartbeat'):,}"),
            (f"pt-online-schema-change on `{ALTERED_TABLE}`, seconds", f"{end_time - start_time:.1f}"),
            ("  writes after it, seconds", f"{load_end_time - end_time:.1f}"),
            ("Sweeps of `video`, `album` (goal: at most 1, 0)",
             f"{sweep_counts['video']}, {sweep_counts['album']}"),
            *((f"Commit to message, {name}, ms", f"{compute_quantile(latencies, quantile) * 1000:,.0f}")
              for name, quantile in (("median", 0.5), ("p99 (goal: under 1,000)", 0.99), ("max", 1.0))),
        ]
        print(f"{testbed.size:,} videos, warm buffer pool; one run.")
        print(f"{report.describe_hardware(testbed.server)}, librdkafka's mock cluster and the tools.\n")
        print(report.format_metrics(rows))
