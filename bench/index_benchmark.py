"""index against curl, which posts ready-made bulk files to an index with the same mapping and settings."""

import argparse
import gzip
import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import report
import workload
from instance import RowfoldInstance
from measure import BenchmarkError, Command, Measurement, compute_median, measure_commands
from opensearch import OpenSearch
from testbed import Testbed

DEFAULT_VIDEO_COUNT = 20_000
BULK_FILE_BYTES = 4 * 2**20
CURL_CONNECTION_COUNTS = (2, 4, 8)
JAVA_OPTIONS = "-Xms1g -Xmx1g"
CURL_INDEX = "video-curl"
CURL = ("curl", "--silent", "--show-error", "--fail", "--noproxy", "*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(videos=DEFAULT_VIDEO_COUNT)


def generate_bulk_items(run_directory: Path) -> Iterator[bytes]:
    for part_path in sorted(run_directory.glob("part-*")):
        with gzip.open(part_path) as part:
            for line in part:
                action = {"_id": str(json.loads(line)["id"]), "version": 0, "version_type": "external"}
                yield json.dumps({"index": action}).encode() + b"\n" + line


def write_bulk_files(run_directory: Path, output_directory: Path) -> list[Path]:
    bodies = [bytearray()]
    for item in generate_bulk_items(run_directory):
        if len(bodies[-1]) >= BULK_FILE_BYTES:
            bodies.append(bytearray())
        bodies[-1] += item
    paths = [output_directory / f"bulk-{number}.ndjson" for number in range(len(bodies))]
    for path, body in zip(paths, bodies):
        path.write_bytes(body)
    return paths


def check_and_delete_index(server: OpenSearch, name: str, expected_count: int) -> dict[str, Any]:
    """Returns the mappings of the index that `name` matches."""
    actual_count = server.send_request("GET", f"/{name}/_count")["count"]
    if actual_count != expected_count:
        raise BenchmarkError(f"the index {name} has {actual_count} documents, expected {expected_count}")
    [(index_name, index)] = server.send_request("GET", f"/{name}/_mapping").items()
    server.send_request("DELETE", f"/{index_name}")
    return dict(index["mappings"])


def build_curl_command(server: OpenSearch, mappings: dict[str, Any], bulk_paths: Sequence[Path],
                       connection_count: int) -> Command:
    """Creates the index, posts the files and refreshes, as `index` does."""
    index_url = f"{server.url}/{CURL_INDEX}"
    index_body = {"settings": {"refresh_interval": "-1", "gc_deletes": "15m"}, "mappings": mappings}
    steps = [[*CURL, "--request", "PUT", "--json", json.dumps(index_body), index_url],
             [*CURL, "--parallel", "--parallel-immediate", "--parallel-max", str(connection_count),
              "--request", "POST", "--header", "Content-Type: application/x-ndjson", "--header", "Expect:",
              "--upload-file", "{" + ",".join(map(str, bulk_paths)) + "}",
              f"{index_url}/_bulk?filter_path=errors"],
             [*CURL, "--request", "POST", f"{index_url}/_refresh"]]
    return Command(["sh", "-c", " && ".join(map(shlex.join, steps))])


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    instance = RowfoldInstance(testbed, testbed.recreate_directory("index"))
    instance.config_path.write_text(workload.CONFIG_PATH.read_text())
    instance.measure_command("export", "video")
    run_directory = workload.get_latest_run(instance.data_dir, "video")
    document_count = json.loads((run_directory / "_manifest.json").read_text())["documents"]
    bulk_paths = write_bulk_files(run_directory, instance.directory)
    with OpenSearch(JAVA_OPTIONS) as server:
        index_command = instance.build_command("index", "video", "--url", server.url)
        report.log_progress("Warming up")
        measure_commands([index_command], server.get_pid())
        mappings = check_and_delete_index(server, "video", document_count)
        del mappings["_meta"]
        methods = {"rowfold index": (index_command, "video")} | {
            f"curl, {count} connections": (build_curl_command(server, mappings, bulk_paths, count),
                                           CURL_INDEX)
            for count in CURL_CONNECTION_COUNTS}
        measurements: dict[str, list[Measurement]] = {method: [] for method in methods}
        for round_number in range(args.rounds + 1):  # Round 0 continues the warm-up.
            # The order alternates, because the JVM keeps getting faster.
            for method in methods if round_number % 2 else reversed(methods):
                command, index_name = methods[method]
                measurements[method].append(measure_commands([command], server.get_pid()))
                check_and_delete_index(server, index_name, document_count)
                report.log_progress(f"Round {round_number}, {method}: "
                                    f"{measurements[method][-1].seconds:.2f} s")
    results = {method: compute_median(values[1:]) for method, values in measurements.items()}
    curl_seconds = min(result.seconds for method, result in results.items() if method.startswith("curl"))
    print(f"{document_count:,} videos: {sum(path.stat().st_size for path in bulk_paths) / 1e6:,.0f} MB in "
          f"{len(bulk_paths)} bulk files. {report.describe_hardware(testbed.server)} and OpenSearch.\n")
    print(report.format_table(
        ["Method", "Seconds", "Time / best curl time", "Client CPU s", "Server CPU s", "Peak MiB"],
        [[method, f"{result.seconds:.2f}", f"{result.seconds / curl_seconds:.2f}",
          f"{result.client_cpu_seconds:.2f}", f"{result.server_cpu_seconds:.2f}", f"{result.peak_mib:.0f}"]
         for method, result in results.items()]))
