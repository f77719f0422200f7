"""This build against another rowfold program: export, backlog and latency, in interleaved rounds."""

import argparse
import contextlib
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import report
import workload
from export_benchmark import measure_checked_export
from export_methods import RowfoldExport
from feed_benchmark import create_backlog, drain_backlog, get_backlog_size, plan_writes, run_timed_writes
from instance import RowfoldInstance
from measure import Measurement, compute_median, compute_quantile
from testbed import Testbed, open_temporary_copy

SCENARIOS = ("export", "backlog", "latency")
TRANSACTIONS_PER_SECOND = 2000
LATENCY_ROUND_SECONDS = 8
BASELINE, CURRENT = "baseline", "current"

type Results = dict[str, list[Measurement]]  # by BASELINE and CURRENT
type Feeds = dict[str, tuple[RowfoldInstance, str]]  # each instance with its broker's address


def parse_program(text: str) -> Path:
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an executable file")
    return Path(path).resolve()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", type=parse_program, required=True, metavar="PATH",
                        help="the rowfold program to compare this build with")
    parser.add_argument("--only", choices=SCENARIOS, nargs="+", help="run only these scenarios")


def generate_round_orders(round_count: int) -> Iterator[tuple[str, str]]:
    """Yields each round's execution order. It alternates, so that neither program always runs first."""
    for round_index in range(round_count):
        report.log_progress(f"Round {round_index + 1}/{round_count}")
        yield (CURRENT, BASELINE) if round_index % 2 else (BASELINE, CURRENT)


def measure_exports(testbed: Testbed, programs: dict[str, Path], round_count: int) -> Results:
    results: Results = {name: [] for name in programs}
    for order in generate_round_orders(round_count):
        for name in order:
            results[name].append(measure_checked_export(testbed, RowfoldExport(program=programs[name])))
    return results


@contextlib.contextmanager
def prepare_feeds(testbed: Testbed, programs: dict[str, Path]) -> Iterator[Feeds]:
    """Each program has its own data_dir and broker, and a feed that has started from a run."""
    feeds: Feeds = {}
    with contextlib.ExitStack() as stack:
        for name, program in programs.items():
            instance = RowfoldInstance(testbed, testbed.recreate_directory(name), program)
            feeds[name] = instance, stack.enter_context(workload.start_kafka(instance.config_path)).address
            instance.measure_command("export")
            instance.measure_command("feed", "--once")
        yield feeds


def measure_backlogs(testbed: Testbed, feeds: Feeds, round_count: int) -> Results:
    """In each round both programs read the same binlog events."""
    results: Results = {name: [] for name in feeds}
    video_count = get_backlog_size(testbed)
    for order in generate_round_orders(round_count):
        create_backlog(testbed, video_count)
        for name in order:
            measurement, _ = drain_backlog(feeds[name][0], video_count)
            results[name].append(measurement)
    return results


def measure_latencies(testbed: Testbed, feeds: Feeds, round_count: int) -> list[list[str]]:
    """Returns a row for each program: the medians of its rounds' median and 99th percentile."""
    plan = plan_writes(testbed, TRANSACTIONS_PER_SECOND * LATENCY_ROUND_SECONDS)
    rounds: dict[str, list[list[float]]] = {name: [] for name in feeds}
    for order in generate_round_orders(round_count):
        for name in order:
            instance, broker_address = feeds[name]
            instance.measure_command("feed", "--once")  # publishes the writes of the other program's round
            rounds[name].append(run_timed_writes(instance, broker_address, TRANSACTIONS_PER_SECOND, plan)[0])

    def format_median(name: str, quantile: float) -> str:
        return f"{statistics.median(compute_quantile(each, quantile) for each in rounds[name]) * 1000:.0f}"

    return [[name, format_median(name, 0.5), format_median(name, 0.99)] for name in feeds]


def format_rows(scenario: str, results: Results) -> Iterator[list[str]]:
    baseline = compute_median(results[BASELINE])
    for name, measurements in results.items():
        median = compute_median(measurements)
        seconds = [measurement.seconds for measurement in measurements]
        yield [f"{scenario}, {name}", f"{median.seconds:.3f}", f"{min(seconds):.3f}-{max(seconds):.3f}",
               f"{median.seconds / baseline.seconds:.3f}x", f"{median.client_cpu_seconds:.2f}",
               f"{median.server_cpu_seconds:.2f}", f"{median.peak_mib:.0f}"]


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    programs = {BASELINE: args.baseline, CURRENT: workload.ROWFOLD_PROGRAM}
    hardware = report.describe_hardware(testbed.server)
    rows: list[list[str]] = []
    latency_rows: list[list[str]] = []
    scenarios = args.only or SCENARIOS
    if "export" in scenarios:
        report.log_progress("Measuring the export")
        rows += format_rows("Export", measure_exports(testbed, programs, args.rounds))
    if "backlog" in scenarios or "latency" in scenarios:
        with open_temporary_copy(testbed) as copy, prepare_feeds(copy, programs) as feeds:
            if "backlog" in scenarios:
                report.log_progress("Measuring the feed backlog")
                rows += format_rows(f"Backlog of {get_backlog_size(copy):,} videos",
                                    measure_backlogs(copy, feeds, args.rounds))
            if "latency" in scenarios:
                report.log_progress("Measuring the feed latency")
                latency_rows = measure_latencies(copy, feeds, args.rounds)
    print(f"{testbed.size:,} videos, medians of {args.rounds} interleaved rounds, warm buffer pool.")
    print(f"{hardware}.\nBaseline: {programs[BASELINE]}. Current: {programs[CURRENT]}.\n")
    if rows:
        print(report.format_table(["Scenario", "Seconds", "Range", "Time / baseline", "Client CPU s",
                                   "Server CPU s", "Peak MiB"], rows), end="\n\n")
    if latency_rows:
        print(report.format_table([f"Latency at {TRANSACTIONS_PER_SECOND:,} transactions per second",
                                   "Median ms", "p99 ms"], latency_rows))
