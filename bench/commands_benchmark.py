"""The other commands that process the video dataset, compared with its export. The feed writes to files."""

import argparse
import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

import report
import workload
from measure import CPU_COUNT, Command, Measurement, compute_median, measure_commands
from opensearch import OpenSearch
from testbed import Testbed

SHOW_KEY_COUNT = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", action="store_true",
                        help="also measure `index`, with the OpenSearch conda prefix in ROWFOLD_OPENSEARCH")


class CommandRunner:
    """Runs rowfold commands on one data_dir, and captures their standard output in `stdout_path`."""

    def __init__(self, testbed: Testbed) -> None:
        self.testbed = testbed
        directory = testbed.recreate_directory("commands")
        self.config_path = directory / "rowfold.yaml"
        self.data_dir = directory / "data"
        self.stdout_path = directory / "output"
        self.write_config("")

    def write_config(self, settings: str) -> None:
        video_config = workload.CONFIG_PATH.read_text().partition("\n  album:")[0]
        self.config_path.write_text(f"{settings}\n{video_config}")

    def build_command(self, *arguments: str | Path) -> Command:
        return Command([workload.ROWFOLD_PROGRAM, *arguments, "-c", self.config_path], self.stdout_path,
                       workload.build_environment(self.testbed.server, self.data_dir))

    def measure_command(self, *arguments: str | Path) -> Measurement:
        os.sync()
        return measure_commands([self.build_command(*arguments)], self.testbed.get_server_pid())

    def measure_cluster_run(self) -> Measurement:
        steps = [self.measure_command("plan", "video")]
        run_directory = self.stdout_path.read_text().strip()
        worker_commands = [self.build_command("work", run_directory, "--part", f"{part_index}/{CPU_COUNT}")
                           for part_index in range(CPU_COUNT)]
        steps.append(measure_commands(worker_commands, self.testbed.get_server_pid()))
        steps.append(self.measure_command("commit", run_directory))
        seconds, client_cpu_seconds, server_cpu_seconds, _ = map(sum, zip(*map(astuple, steps)))
        return Measurement(seconds, client_cpu_seconds, server_cpu_seconds,
                           max(step.peak_mib for step in steps))


def measure_round(runner: CommandRunner, opensearch: OpenSearch | None) -> Iterator[tuple[str, Measurement]]:
    """Yields each command's label and measurement. Each command depends on the state from earlier ones."""
    keys = runner.testbed.run_sql("SELECT id FROM video WHERE status"
                                  f" ORDER BY RAND(1) LIMIT {SHOW_KEY_COUNT}").split()
    yield "`export`", runner.measure_command("export")
    yield f"`plan`, {CPU_COUNT} x `work`, `commit`", runner.measure_cluster_run()
    run_directory = workload.get_latest_run(runner.data_dir, "video")
    yield "`verify --source`", runner.measure_command("verify", "--source", run_directory)
    yield f"`show` of {len(keys):,} keys", runner.measure_command("show", "video", *keys)
    yield "`check`", runner.measure_command("check")
    if opensearch:
        yield ("`index`, OpenSearch on the same CPUs",
               runner.measure_command("index", "video", "--url", opensearch.url))
    yield "`feed --once`, first start from the run", runner.measure_command("feed", "--once")
    runner.write_config("feed: {changes: sweep}")
    yield "`feed --once`, a sweep with no changes", runner.measure_command("feed", "--once")
    yield "`resend --all`", runner.measure_command("resend", "video", "--all")
    yield "`tail --exit` of the resend", runner.measure_command("tail", "video", "--from", "start", "--exit")
    shutil.rmtree(runner.data_dir)
    runner.write_config("")
    yield "`feed --once` with no run: every document", runner.measure_command("feed", "--once")


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    results: dict[str, list[Measurement]] = {}
    for _ in range(args.rounds):
        with OpenSearch() if args.index else contextlib.nullcontext() as opensearch:
            for label, measurement in measure_round(CommandRunner(testbed), opensearch):
                report.log_progress(f"{label}: {measurement.seconds:.2f} s")
                results.setdefault(label, []).append(measurement)
    export_seconds = compute_median(results["`export`"]).seconds
    rows = [[label, f"{median.seconds:.3f}", f"{median.seconds / export_seconds:.2f}x",
             f"{median.client_cpu_seconds:.2f}", f"{median.server_cpu_seconds:.2f}", f"{median.peak_mib:.0f}"]
            for label, median in zip(results, map(compute_median, results.values()))]
    print(f"{testbed.size:,} videos, medians of {args.rounds}, warm buffer pool.")
    print(f"{report.describe_hardware(testbed.server)}.\n")
    print(report.format_table(
        ["Command", "Seconds", "Time / export", "Client CPU s", "Server CPU s", "Peak MiB"], rows))
