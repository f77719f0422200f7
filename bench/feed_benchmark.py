"""The feed to a mock Kafka cluster: backlog throughput, latency under load, and peak memory."""

import argparse
import math
import os
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable

import report
import workload
from instance import START_TIMEOUT_SECONDS, RowfoldInstance
from measure import BenchmarkError, Measurement, compute_median, compute_quantile
from process_stats import read_cpu_seconds
from report import MetricRow
from testbed import Testbed, open_temporary_copy

SCENARIOS = ("backlog", "latency", "memory")
MESSAGE_COUNTS_PATTERN = re.compile(r"feed `(\w+)`: \d+ changes in: (\d+) sent, (\d+) deleted")
# Albums with more videos are not updated in the latency scenario, except for the largest.
MAX_VIDEOS_PER_TIMED_ALBUM = 200
# Percentages of the transactions; the others update a video's play count.
ALBUM_WRITE_PERCENT = 9
LARGEST_ALBUM_WRITE_PERCENT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=SCENARIOS, help="run only this scenario")
    parser.add_argument("--rate", type=int, default=2000, metavar="N",
                        help="transactions per second in the latency scenario (default %(default)s)")
    parser.add_argument("--seconds", type=int, default=30, metavar="N",
                        help="duration of the latency scenario, limited by the catalogue's key count"
                             " (default %(default)s)")


def read_message_counts(instance: RowfoldInstance) -> dict[str, int]:
    """Returns each dataset's message count from the last feed's log. Fails if the feed ran a sweep."""
    log = instance.log_path.read_text()
    if "sweeping" in log:
        raise BenchmarkError(f"the feed ran a sweep, expected only binlog changes:\n{log}")
    return {dataset: int(sent) + int(deleted)
            for dataset, sent, deleted in MESSAGE_COUNTS_PATTERN.findall(log)}


def get_backlog_size(testbed: Testbed) -> int:
    """Returns the number of videos to update in the backlog scenario."""
    return testbed.size // 2


def create_backlog(testbed: Testbed, video_count: int) -> None:
    """Updates `video_count` videos in one statement, in a column that album documents also contain."""
    testbed.run_sql(f"UPDATE video SET seconds = seconds + 1 ORDER BY id LIMIT {video_count}")


def drain_backlog(instance: RowfoldInstance, video_count: int) -> tuple[Measurement, dict[str, int]]:
    """Publishes the changes of create_backlog. Returns the measurement and each dataset's message count."""
    measurement = instance.measure_command("feed", "--once")
    message_counts = read_message_counts(instance)
    expected = instance.testbed.query_integer(
        f"SELECT SUM(status) FROM (SELECT status FROM video ORDER BY id LIMIT {video_count}) v")
    if message_counts.get("video", 0) < expected:
        raise BenchmarkError(f"{instance.program} published {message_counts},"
                             f" expected at least {expected:,} video messages")
    return measurement, message_counts


def measure_export_rate(instance: RowfoldInstance, round_count: int) -> float:
    """Returns documents per second. Must run before the first feed, when there are no digests to compare."""
    seconds = statistics.median(instance.measure_command("export").seconds for _ in range(round_count))
    manifests = (workload.read_latest_manifest(instance.data_dir, dataset) for dataset in workload.DATASETS)
    return sum(int(manifest["documents"]) for manifest in manifests) / seconds


def measure_backlog(instance: RowfoldInstance, round_count: int, export_rate: float) -> list[MetricRow]:
    video_count = get_backlog_size(instance.testbed)
    results = []
    for _ in range(round_count):
        create_backlog(instance.testbed, video_count)
        results.append(drain_backlog(instance, video_count))
    median = compute_median([measurement for measurement, _ in results])
    # The minimum, so that duplicate messages do not increase the rate.
    message_counts = min((counts for _, counts in results), key=lambda counts: sum(counts.values()))
    rate = sum(message_counts.values()) / median.seconds
    return [
        (f"Backlog of {video_count:,} changed videos, seconds", f"{median.seconds:.2f}"),
        ("  messages: videos, albums", f"{message_counts['video']:,}, {message_counts['album']:,}"),
        ("  documents per second", f"{rate:,.0f}"),
        ("  relative to the export's rate", f"{rate / export_rate:.0%}"),
        ("  CPU seconds: rowfold, server",
         f"{median.client_cpu_seconds:.1f}, {median.server_cpu_seconds:.1f}"),
    ]


def plan_writes(testbed: Testbed, write_count: int) -> list[str]:
    """Returns feed_load's input lines. Each timed key is written once, so it has exactly one message."""
    largest_album_id = testbed.query_integer("SELECT album_id FROM video WHERE status = 1"
                                             " GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 1")
    episode_ids = testbed.run_sql("SELECT id FROM video"
                                  f" WHERE album_id = {largest_album_id} AND status = 1").split()
    video_ids = testbed.run_sql("SELECT id FROM video JOIN video_stat ON video_id = id"
                                f" WHERE status = 1 AND album_id <> {largest_album_id}").split()
    album_ids = testbed.run_sql(f"SELECT album_id FROM video WHERE album_id <> {largest_album_id}"
                                f" GROUP BY 1 HAVING COUNT(*) <= {MAX_VIDEOS_PER_TIMED_ALBUM}").split()
    rng = random.Random(1)
    rng.shuffle(video_ids)
    rng.shuffle(album_ids)
    lines: list[str] = []
    while len(lines) < write_count and video_ids and album_ids:
        # A stride coprime to 100 distributes each kind of write over every 100 lines.
        bucket = len(lines) * 37 % 100
        if bucket < LARGEST_ALBUM_WRITE_PERCENT:
            lines.append(f"-\tUPDATE video SET seconds = seconds + 1 WHERE id = {rng.choice(episode_ids)}\n")
        elif bucket < LARGEST_ALBUM_WRITE_PERCENT + ALBUM_WRITE_PERCENT:
            key = album_ids.pop()
            lines.append(f"album/{key}\tUPDATE album SET title = CONCAT(title, '.') WHERE id = {key}\n")
        else:
            key = video_ids.pop()
            lines.append(f"video/{key}\tUPDATE video_stat SET plays = plays + 1 WHERE video_id = {key}\n")
    return lines


def wait_until_following(instance: RowfoldInstance, feed_process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while "following changes by binlog" not in instance.log_path.read_text():
        if feed_process.poll() is not None or time.monotonic() > deadline:
            raise BenchmarkError(f"the feed exited, or did not start within {START_TIMEOUT_SECONDS} s:\n"
                                 f"{instance.log_path.read_text()}")
        time.sleep(0.05)


def run_load(instance: RowfoldInstance, broker_address: str, transaction_rate: int,
             plan: list[str]) -> tuple[list[float], float]:
    """Requires a running feed. Returns the latency of each timed write and the elapsed time, in seconds."""
    load_argv = [str(workload.BUILD_DIRECTORY / "bench" / "feed_load"), str(instance.testbed.server.socket),
                 workload.DATABASE, broker_address, str(workload.PARTITION_COUNT), str(transaction_rate),
                 *workload.DATASETS]
    output = subprocess.check_output(load_argv, input="".join(plan), text=True)
    elapsed_seconds, *latencies = map(float, output.split())
    if missing_count := latencies.count(math.inf):
        raise BenchmarkError(f"{missing_count:,} of {len(latencies):,} timed writes produced no message:\n"
                             f"{instance.log_path.read_text()}")
    return latencies, elapsed_seconds


def run_timed_writes(instance: RowfoldInstance, broker_address: str, transaction_rate: int,
                     plan: list[str]) -> tuple[list[float], float, float]:
    """Returns the results of run_load, and rowfold's CPU time in seconds."""
    os.sync()
    with instance.start_process("feed") as feed_process:
        wait_until_following(instance, feed_process)
        latencies, elapsed_seconds = run_load(instance, broker_address, transaction_rate, plan)
        return latencies, elapsed_seconds, read_cpu_seconds(feed_process.pid)


def measure_latency(instance: RowfoldInstance, broker_address: str, transaction_rate: int,
                    duration_seconds: int) -> list[MetricRow]:
    plan = plan_writes(instance.testbed, transaction_rate * duration_seconds)
    latencies, elapsed_seconds, cpu_seconds = run_timed_writes(
        instance, broker_address, transaction_rate, plan)
    timed_album_count = sum(line.startswith("album/") for line in plan)
    largest_album_message_count = read_message_counts(instance)["album"] - timed_album_count
    instance.measure_command("feed", "--once")  # publishes any pending keys before the next scenario
    return [
        (f"Transactions per second, for {elapsed_seconds:.0f} s", f"{len(plan) / elapsed_seconds:,.0f}"),
        *((f"  commit to message, {name}, ms", f"{compute_quantile(latencies, quantile) * 1000:,.0f}")
          for name, quantile in (("median", 0.5), ("p99", 0.99), ("max", 1.0))),
        ("  the largest album: writes, messages",
         f"{sum(line.startswith('-') for line in plan):,}, {largest_album_message_count:,}"),
        ("  CPU seconds: rowfold", f"{cpu_seconds:.1f}"),
    ]


def measure_memory(instance: RowfoldInstance) -> list[MetricRow]:
    # The server writes a statement to the binlog at commit, so a running feed would read the same burst.
    create_backlog(instance.testbed, instance.testbed.size)
    measurement, _ = drain_backlog(instance, instance.testbed.size)
    return [("One statement updates every video, peak MiB", f"{measurement.peak_mib:.0f}"),
            ("  seconds to publish it", f"{measurement.seconds:.2f}")]


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with open_temporary_copy(cached_testbed) as testbed:
        instance = RowfoldInstance(testbed, testbed.recreate_directory("feed"))
        with workload.start_kafka(instance.config_path) as kafka:
            report.log_progress("Exporting")
            export_rate = measure_export_rate(instance, args.rounds)
            bootstrap = instance.measure_command("feed", "--once")
            rows = [("Export, documents per second", f"{export_rate:,.0f}"),
                    ("The feed's first start, seconds", f"{bootstrap.seconds:.2f}")]
            scenarios: dict[str, Callable[[], list[MetricRow]]] = {
                "backlog": lambda: measure_backlog(instance, args.rounds, export_rate),
                "latency": lambda: measure_latency(instance, kafka.address, args.rate, args.seconds),
                "memory": lambda: measure_memory(instance),
            }
            for name in [args.only] if args.only else SCENARIOS:
                report.log_progress(f"Measuring {name}")
                rows += scenarios[name]()
        print(f"{testbed.size:,} videos, warm buffer pool; export and backlog are medians of {args.rounds}.")
        hardware = report.describe_hardware(testbed.server)
        print(f"{hardware}, librdkafka's mock cluster and the load generator.\n")
        print(report.format_metrics(rows))
