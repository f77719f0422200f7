"""Export scalability: with ten times the rows, with more threads, and the serial fraction."""

import argparse
import os
import statistics
import threading
import time
from pathlib import Path

import report
from export_benchmark import measure_checked_export
from export_methods import RowfoldExport
from measure import CPU_COUNT, Measurement, compute_median, measure_commands
from testbed import Testbed, create_catalogue_spec, open_testbed

SCALE_FACTOR = 10
MAX_THREAD_COUNT = 50
SAMPLE_INTERVAL_SECONDS = 0.002


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=("rows", "threads"), help="run only this scenario")


def measure_serial_fraction(testbed: Testbed) -> float:
    """Returns the time with at most one runnable thread on the machine, divided by the export's CPU time."""
    method = RowfoldExport(f"threads: {MAX_THREAD_COUNT}")
    commands = method.prepare_commands(testbed, testbed.create_unique_directory())
    server_pid = testbed.get_server_pid()
    results: list[Measurement] = []
    export_thread = threading.Thread(target=lambda: results.append(measure_commands(commands, server_pid)))
    os.sync()
    serial_seconds, previous_time = 0.0, time.perf_counter()
    export_thread.start()
    while export_thread.is_alive():
        time.sleep(SAMPLE_INTERVAL_SECONDS)
        # Excludes this thread, which is runnable while it reads the file.
        runnable_count = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
        now = time.perf_counter()
        if runnable_count <= 1:
            serial_seconds += now - previous_time
        previous_time = now
    return serial_seconds / (results[0].client_cpu_seconds + results[0].server_cpu_seconds)


def format_results(heading: str, results: dict[str, list[Measurement]], baseline: Measurement) -> str:
    rows = [[label, f"{median.seconds:.2f}", f"{median.seconds / baseline.seconds:.2f}x",
             f"{median.client_cpu_seconds:.1f}", f"{median.server_cpu_seconds:.1f}", f"{median.peak_mib:.0f}",
             f"{median.peak_mib / baseline.peak_mib:.2f}x"]
            for label, median in zip(results, map(compute_median, results.values()))]
    headings = [heading, "Seconds", "Ratio", "Client CPU s", "Server CPU s", "Peak MiB", "Ratio"]
    return report.format_table(headings, rows)


def compare_thread_counts(testbed: Testbed, round_count: int) -> str:
    thread_counts = sorted({CPU_COUNT, 2 * CPU_COUNT, 4 * CPU_COUNT, MAX_THREAD_COUNT})
    results: dict[str, list[Measurement]] = {str(thread_count): [] for thread_count in thread_counts}
    for _ in range(round_count):
        for thread_count, measurements in results.items():
            measurements.append(measure_checked_export(testbed, RowfoldExport(f"threads: {thread_count}")))
    fastest = min(map(compute_median, results.values()), key=lambda median: median.seconds)
    serial_fraction = statistics.median(measure_serial_fraction(testbed) for _ in range(round_count))
    return (f"{format_results('Threads', results, fastest)}\n\n"
            f"With {MAX_THREAD_COUNT} threads, the serial fraction is {serial_fraction:.1%} of the CPU time.")


def compare_row_counts(small_testbed: Testbed, args: argparse.Namespace) -> str:
    large_spec = create_catalogue_spec(SCALE_FACTOR * small_testbed.size, args.server)
    with open_testbed(args.directory.resolve(), large_spec) as large_testbed:
        testbeds = small_testbed, large_testbed
        results: dict[str, list[Measurement]] = {f"{testbed.size:,}": [] for testbed in testbeds}
        for _ in range(args.rounds):
            for testbed, measurements in zip(testbeds, results.values()):
                measurements.append(measure_checked_export(testbed, RowfoldExport()))
                report.log_progress(f"{testbed.size:,} videos: {measurements[-1].seconds:.2f} s")
    return format_results("Videos", results, compute_median(results[f"{small_testbed.size:,}"]))


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    print(f"{testbed.size:,} videos, medians of {args.rounds}, warm buffer pool.")
    print(f"{report.describe_hardware(testbed.server)}.")
    if args.only != "rows":
        print(f"\n{compare_thread_counts(testbed, args.rounds)}", flush=True)
    if args.only != "threads":
        print(f"\n{compare_row_counts(testbed, args)}")
