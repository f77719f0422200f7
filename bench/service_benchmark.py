"""HTTP latency of the service, with a mock Kafka cluster: resends, and /status with idle connections."""

import argparse
import contextlib
import http.client
import json
import os
import random
import re
import socket
import time
from collections.abc import Iterator, Sequence
from typing import Any

import report
import workload
from instance import START_TIMEOUT_SECONDS, RowfoldInstance
from measure import BenchmarkError, compute_quantile
from report import MetricRow
from testbed import Testbed

LISTEN_PATTERN = re.compile(r"listening on http://127\.0\.0\.1:(\d+)")
BULK_RESEND_KEY_COUNT = 10_000
SINGLE_RESEND_COUNT = 200
STATUS_REQUEST_COUNT = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--idle", type=int, default=500, metavar="N",
                        help="number of idle connections while /status is measured (default %(default)s)")


def send_request(port: int, method: str, path: str, body: str | None = None) -> tuple[float, Any]:
    """Returns the latency in seconds and the JSON response. Opens a new connection, as curl does."""
    start_time = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body and body.encode())
        response = connection.getresponse()
        response_body = response.read()
    seconds = time.perf_counter() - start_time
    if response.status not in (200, 202):
        raise BenchmarkError(f"{method} {path} returned status {response.status}, expected 200 or 202:"
                             f" {response_body.decode()}")
    return seconds, json.loads(response_body)


@contextlib.contextmanager
def start_service(instance: RowfoldInstance) -> Iterator[tuple[int, int]]:
    """Runs `rowfold serve`, and yields its port and process id once the feed's state is `running`."""
    with instance.start_process("serve") as process:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not ((match := LISTEN_PATTERN.search(instance.log_path.read_text()))
                   and send_request(int(match[1]), "GET", "/status")[1]["feed"]["state"] == "running"):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"the service exited, or did not start within {START_TIMEOUT_SECONDS} s:"
                                     f"\n{instance.log_path.read_text()}")
            time.sleep(0.05)
        yield int(match[1]), process.pid


def measure_resend(port: int, keys: Sequence[str]) -> float:
    seconds, response = send_request(port, "POST", "/resend/video", ",".join(keys))
    expected = {"sent": len(keys), "deleted": []}
    if response != expected:
        raise BenchmarkError(f"POST /resend/video returned {response}, expected {expected}")
    return seconds


def format_quantiles(title: str, latencies: Sequence[float], **quantiles: float) -> list[MetricRow]:
    """`latencies` are in seconds. `quantiles` maps each row's label to a quantile in (0, 1]."""
    return [(f"{title}, {label}, ms", f"{compute_quantile(latencies, quantile) * 1000:,.1f}")
            for label, quantile in quantiles.items()]


def measure_status_latencies(port: int, idle_connection_count: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        for _ in range(idle_connection_count):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        latencies = [send_request(port, "GET", "/status")[0] for _ in range(STATUS_REQUEST_COUNT)]
    return latencies


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    instance = RowfoldInstance(testbed, testbed.recreate_directory("service"))
    video_ids = testbed.run_sql("SELECT id FROM video WHERE status = 1").split()
    key_count = min(BULK_RESEND_KEY_COUNT, len(video_ids))
    rng = random.Random(1)
    with workload.start_kafka(instance.config_path):
        with instance.config_path.open("a") as config_file:
            config_file.write("http:\n  listen: 127.0.0.1:0\n")
        report.log_progress("Exporting")
        instance.measure_command("export")
        instance.measure_command("feed", "--once")
        os.sync()
        report.log_progress("Measuring")
        with start_service(instance) as (port, _):
            bulk_latencies = [measure_resend(port, rng.sample(video_ids, key_count))
                              for _ in range(args.rounds)]
            single_latencies = [measure_resend(port, [rng.choice(video_ids)])
                                for _ in range(SINGLE_RESEND_COUNT)]
            status_latencies = measure_status_latencies(port, args.idle)
    print(f"{testbed.size:,} videos, warm buffer pool; random keys, measured until delivery.")
    print(f"{report.describe_hardware(testbed.server)}, librdkafka's mock cluster and the client.\n")
    print(report.format_metrics([
        *format_quantiles(f"Resend of {key_count:,} videos", bulk_latencies, median=0.5, max=1),
        *format_quantiles("Resend of one video", single_latencies, median=0.5, p99=0.99),
        *format_quantiles(f"/status with {args.idle} idle connections", status_latencies,
                          median=0.5, p99=0.99)]))
