"""A full export, compared with the read baseline, the server's JSON functions and mydumper."""

import argparse
import os
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import report
import workload
from export_methods import EXPORT_METHODS, ExportMethod
from measure import (BenchmarkError, Command, Measurement, compute_median, create_name_list_parser,
                     measure_commands)
from testbed import Testbed

# The method that the others are compared with, and whose shard sizes are reported.
REFERENCE_METHOD = "rowfold"


@dataclass
class MethodResult:
    measurements: list[Measurement] = field(default_factory=list)
    output_bytes: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", type=create_name_list_parser(EXPORT_METHODS), default=list(EXPORT_METHODS),
                        metavar="NAME,...", help=f"methods to measure, from: {', '.join(EXPORT_METHODS)}")


def measure_export(testbed: Testbed, method: ExportMethod, output_directory: Path) -> Measurement:
    commands = method.prepare_commands(testbed, output_directory)
    os.sync()  # otherwise this method's fsync also flushes the previous method's dirty pages
    return measure_commands(commands, testbed.get_server_pid())


def check_record_counts(testbed: Testbed, method: ExportMethod, output_directory: Path) -> None:
    for dataset, root_rows in method.root_rows.items():
        expected = testbed.query_integer(f"SELECT COUNT(*) FROM {root_rows}")
        actual = method.count_records(output_directory, dataset)
        if actual != expected:
            raise BenchmarkError(f"{method.label} exported {actual:,} {dataset} records,"
                                 f" expected {expected:,}")


def measure_checked_export(testbed: Testbed, method: ExportMethod) -> Measurement:
    """Exports to a new directory, then checks the record counts."""
    output_directory = testbed.create_unique_directory()
    measurement = measure_export(testbed, method, output_directory)
    check_record_counts(testbed, method, output_directory)
    return measurement


def describe_shard_balance(output_directory: Path, dataset: str) -> str:
    files = workload.read_latest_manifest(output_directory, dataset)["files"]
    sizes = [file["raw_bytes"] for file in files]
    # A shard with one document cannot be split, so its size does not measure the planner.
    max_size = max((file["raw_bytes"] for file in files if file["documents"] > 1), default=0)
    return (f"{dataset}: {sum(file['documents'] for file in files):,} documents, {sum(sizes) / 1e6:,.0f} MB"
            f" of JSON in {len(files)} shards; the largest with several documents is"
            f" {max_size / statistics.mean(sizes):.2f}x the mean.")


def measure_largest_album(testbed: Testbed, round_count: int) -> str:
    album_id, video_count = testbed.run_sql("SELECT album_id, COUNT(*) FROM video WHERE status = 1"
                                            " GROUP BY album_id ORDER BY 2 DESC LIMIT 1").split()
    output_directory = testbed.recreate_directory("output")
    document_path = output_directory / "album.json"
    command = Command([workload.ROWFOLD_PROGRAM, "show", "-c", workload.CONFIG_PATH, "album", album_id],
                      document_path, workload.build_environment(testbed.server, output_directory))
    median = compute_median([measure_commands([command], testbed.get_server_pid())
                             for _ in range(round_count)])
    return (f"`rowfold show album {album_id}`, the largest ({int(video_count):,} videos,"
            f" {document_path.stat().st_size / 1e6:.1f} MB): {median.seconds:.3f} s,"
            f" {median.peak_mib:.0f} MiB.")


def format_results(results: dict[str, MethodResult]) -> str:
    medians = {name: compute_median(result.measurements) for name, result in results.items()}
    baselines = [name for name in (REFERENCE_METHOD, "read_baseline") if name in results]
    rows = []
    for name, median in medians.items():
        seconds = [measurement.seconds for measurement in results[name].measurements]
        rows.append([
            EXPORT_METHODS[name].label, f"{median.seconds:.2f}", f"{min(seconds):.2f}-{max(seconds):.2f}",
            *(f"{median.seconds / medians[baseline].seconds:.2f}x" for baseline in baselines),
            f"{median.client_cpu_seconds:.2f}", f"{median.server_cpu_seconds:.2f}",
            f"{max(measurement.peak_mib for measurement in results[name].measurements):.0f}",
            f"{results[name].output_bytes / 1e6:,.0f}",
        ])
    return report.format_table(["Method", "Seconds", "Range", *(f"Time / {name}" for name in baselines),
                                "Client CPU s", "Server CPU s", "Client peak MiB", "Output MB"], rows)


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    results = {name: MethodResult() for name in args.only}
    notes: list[str] = []
    # The methods are interleaved, so that drift in the machine's speed affects them equally.
    for round_number in range(1, args.rounds + 1):
        for name, result in results.items():
            output_directory = testbed.create_unique_directory()
            measurement = measure_export(testbed, EXPORT_METHODS[name], output_directory)
            result.measurements.append(measurement)
            report.log_progress(f"Round {round_number}/{args.rounds}: {name} {measurement.seconds:.2f} s")
            if round_number == 1:
                check_record_counts(testbed, EXPORT_METHODS[name], output_directory)
                result.output_bytes = sum(Path(directory, file).stat().st_size
                                          for directory, _, files in os.walk(output_directory)
                                          for file in files)
                if name == REFERENCE_METHOD:
                    notes += (describe_shard_balance(output_directory, dataset)
                              for dataset in workload.DATASETS)
    if REFERENCE_METHOD in results:
        notes.append(measure_largest_album(testbed, args.rounds))

    print(f"{testbed.size:,} videos, medians of {args.rounds}, warm buffer pool.")
    print(f"{report.describe_hardware(testbed.server)}.\n\n{format_results(results)}\n")
    for note in ["Every method's record counts match the database.", *notes]:
        print(f"- {note}")
