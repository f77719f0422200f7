"""Consumer commands: pull against curl, verify against gzip -t, and each feed transport in isolation."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import report
import workload
from instance import RowfoldInstance
from kafka import MockKafka
from measure import BenchmarkError, Command, measure_commands
from report import MetricRow
from service_benchmark import start_service
from testbed import Testbed
from workload import ROWFOLD_PROGRAM

KIB, MIB = 1 << 10, 1 << 20
SCENARIOS = ("runs", "transports")
DOCUMENT_SIZES = {"256 B": 256, "2 KiB": 2 * KIB, "512 KiB": 512 * KIB}
LARGE_DOCUMENT_SIZE = 64 * MIB
DOWNLOAD_CONNECTION_COUNT = 8
# The mock broker retains about 5 MiB per partition, and keys are not distributed evenly.
BYTES_PER_PARTITION = 3 * MIB
TAIL_STARTUP_SECONDS = 1
DELIVERY_TIMEOUT_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=SCENARIOS, help="run only this scenario")
    parser.add_argument("--mebibytes", type=int, default=128, metavar="N",
                        help="total size of the documents sent through each transport (default %(default)s)")


def measure_seconds(testbed: Testbed, *argv: str | Path, stdout: Path | None = None) -> float:
    os.sync()
    return measure_commands([Command(argv, stdout)], testbed.get_server_pid()).seconds


def compute_column_medians(rows: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rows)]


def measure_interleaved(round_count: int, *functions: Callable[[], float]) -> Sequence[float]:
    """Returns each function's median result. Interleaving makes load on the machine affect them equally."""
    return compute_column_medians([[function() for function in functions] for _ in range(round_count)])


def measure_runs(testbed: Testbed, round_count: int) -> list[MetricRow]:
    instance = RowfoldInstance(testbed, testbed.recreate_directory("pickup"))
    instance.config_path.write_text(f"{workload.CONFIG_PATH.read_text()}\nhttp:\n  listen: 127.0.0.1:0\n")
    instance.measure_command("export")
    instance.measure_command("feed", "--once")
    run_directory = workload.get_latest_run(instance.data_dir, "video")
    file_names = sorted(path.name for path in run_directory.iterdir())
    megabytes = sum(path.stat().st_size for path in run_directory.iterdir()) / 1e6

    with start_service(instance) as (port, _):
        base_url = f"http://127.0.0.1:{port}"

        def measure_pull() -> float:
            return measure_seconds(testbed, ROWFOLD_PROGRAM, "pull", "video", "--from", base_url,
                                   "--to", testbed.recreate_directory("download"),
                                   "--parallel", str(DOWNLOAD_CONNECTION_COUNT))

        def measure_curl() -> float:
            script = ('cd "$0" && curl -fsS --parallel --parallel-immediate'
                      f' --parallel-max {DOWNLOAD_CONNECTION_COUNT} --remote-name-all "$@" && sync -- * .')
            urls = (f"{base_url}/runs/video/{run_directory.name}/{name}" for name in file_names)
            return measure_seconds(testbed, "sh", "-c", script, testbed.recreate_directory("download"), *urls)

        pull_seconds, curl_seconds = measure_interleaved(round_count, measure_pull, measure_curl)
    verify_seconds, gzip_seconds = measure_interleaved(
        round_count, lambda: measure_seconds(testbed, ROWFOLD_PROGRAM, "verify", run_directory),
        lambda: measure_seconds(testbed, "gzip", "-t", *sorted(run_directory.glob("part-*"))))
    return [(f"pull, {megabytes:,.0f} MB in {len(file_names)} files, seconds", f"{pull_seconds:.3f}"),
            ("curl in parallel, then sync, seconds", f"{curl_seconds:.3f}"),
            ("pull time / curl time", f"{pull_seconds / curl_seconds:.2f}"),
            ("verify, seconds", f"{verify_seconds:.3f}"),
            ("gzip -t, seconds", f"{gzip_seconds:.3f}"),
            ("gzip time / verify time", f"{gzip_seconds / verify_seconds:.1f}")]


@contextlib.contextmanager
def create_empty_feed(directory: Path, transport: str, partition_count: int) -> Iterator[Path]:
    """Yields the path of a configuration for `transport`. Its database is never opened."""
    config = {"source": {"database": "unused"}, "datasets": {"load": {"table": "unused"}}}
    with contextlib.ExitStack() as stack:
        if transport == "kafka":
            kafka = stack.enter_context(MockKafka(workload.MOCK_KAFKA_PROGRAM))
            kafka.create_topic("load", partition_count)
            config["kafka"] = {"bootstrap.servers": kafka.address}
        (directory / "rowfold.yaml").write_text(json.dumps(config))
        yield directory / "rowfold.yaml"


def check_delivery(output_path: Path, document_count: int, document_size: int) -> None:
    keys = set()
    with output_path.open("rb") as lines:
        for line in lines:
            envelope, _, document = line.partition(b',"document":')
            if len(document) == document_size + len("}\n"):
                keys.add(envelope.partition(b',"version"')[0])
    if len(keys) != document_count:
        raise BenchmarkError(f"received {len(keys):,} documents of {document_size:,} bytes,"
                             f" expected {document_count:,}")


def send_documents(config_path: Path, document_count: int, document_size: int) -> tuple[float, float]:
    """Returns the start and end time on the monotonic clock. Generating the documents is excluded."""
    program = workload.BUILD_DIRECTORY / "bench" / "transport_load"
    output = subprocess.check_output([program, config_path, str(document_count), str(document_size)])
    start_time, end_time = map(float, output.split())
    return start_time, end_time


def compute_partition_count(document_count: int, document_size: int) -> int:
    # A small number of large documents is distributed less evenly, so it needs more spare capacity.
    bytes_per_partition = BYTES_PER_PARTITION if document_size < 64 * KIB else MIB
    return min(document_count, max(document_count * document_size // bytes_per_partition, 1))


def measure_streaming(testbed: Testbed, transport: str, document_count: int, document_size: int,
                      expected_output_bytes: int) -> float:
    """Returns the seconds from the first send until an already running `tail` has printed every message."""
    directory = testbed.recreate_directory("transport")
    output_path = directory / "output"
    partition_count = compute_partition_count(document_count, document_size)
    with (create_empty_feed(directory, transport, partition_count) as config_path,
          output_path.open("wb") as output):
        os.sync()
        with subprocess.Popen([ROWFOLD_PROGRAM, "tail", "load", "-c", config_path], stdout=output) as tail:
            try:
                time.sleep(TAIL_STARTUP_SECONDS)
                start_time, _ = send_documents(config_path, document_count, document_size)
                deadline = start_time + DELIVERY_TIMEOUT_SECONDS
                while output_path.stat().st_size < expected_output_bytes and time.monotonic() < deadline:
                    time.sleep(0.002)
                seconds = time.monotonic() - start_time
            finally:
                tail.terminate()
    check_delivery(output_path, document_count, document_size)
    return seconds


def measure_transport(testbed: Testbed, transport: str, document_count: int,
                      document_size: int) -> tuple[float, float, float]:
    """Returns the seconds to write the documents durably, to read them, and to do both concurrently."""
    directory = testbed.recreate_directory("transport")
    output_path = directory / "output"
    partition_count = compute_partition_count(document_count, document_size)
    with create_empty_feed(directory, transport, partition_count) as config_path:
        os.sync()
        start_time, end_time = send_documents(config_path, document_count, document_size)
        read_seconds = measure_seconds(testbed, ROWFOLD_PROGRAM, "tail", "load", "--exit", "-c", config_path,
                                       stdout=output_path)
    check_delivery(output_path, document_count, document_size)
    streaming_seconds = measure_streaming(testbed, transport, document_count, document_size,
                                          output_path.stat().st_size)
    return end_time - start_time, read_seconds, streaming_seconds


def measure_transports(testbed: Testbed, round_count: int, total_bytes: int) -> list[list[str]]:
    cases = [(label, max(total_bytes // size, 1), size) for label, size in DOCUMENT_SIZES.items()]
    cases.append(("one of 64 MiB", 1, LARGE_DOCUMENT_SIZE))
    rows = []
    for transport in ("files", "kafka"):
        for label, document_count, document_size in cases:
            timings = [measure_transport(testbed, transport, document_count, document_size)
                       for _ in range(round_count)]
            megabytes = document_count * document_size / 1e6
            rates = (megabytes / seconds for seconds in compute_column_medians(timings))
            rows.append([f"{transport}, {label}", *(f"{rate:,.0f}" for rate in rates)])
    return rows


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    tables = []
    if args.only != "transports":
        report.log_progress("Measuring pull and verify")
        tables.append(report.format_metrics(measure_runs(testbed, args.rounds)))
    if args.only != "runs":
        report.log_progress("Measuring the transports")
        tables.append(report.format_table(["MB/s of documents", "Write", "Read", "Concurrent"],
                                          measure_transports(testbed, args.rounds, args.mebibytes * MIB)))
    print(f"{testbed.size:,} videos, and {args.mebibytes} MiB per transport; medians of {args.rounds}.")
    hardware = report.describe_hardware(testbed.server)
    print(f"{hardware} and librdkafka's mock cluster; loopback, warm page cache.\n")
    print("\n\n".join(tables))
