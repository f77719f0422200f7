"""`feed.failover: auto` on a real Kafka broker: the time of a takeover, and latency beside `manual`."""

import argparse
import contextlib
import os
import shutil
import signal
import sqlite3
import statistics
import subprocess
import threading
import time
from collections.abc import Callable

import report
import workload
from feed_benchmark import plan_writes, run_load, wait_until_following
from instance import RowfoldInstance
from kafka_cluster import KafkaCluster
from measure import BenchmarkError, compute_quantile
from testbed import Testbed, open_temporary_copy

WAIT_TIMEOUT_SECONDS = 180
TAKEOVER_WRITE_RATE = 200
# The load generator connects for 2 s, so the signal follows about 2 s of writes.
SIGNAL_DELAY_SECONDS = 4
TAKEOVER_LOAD_SECONDS = 4
SWEEP_REQUEST_QUERY = ("SELECT COUNT(*) FROM facts requested LEFT JOIN facts done"
                       " ON done.scope = requested.scope AND done.name = 'sweep_done'"
                       " WHERE requested.name = 'sweep_requested'"
                       " AND requested.value > IFNULL(done.value, 0)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=int, default=2000, metavar="N",
                        help="transactions per second for the latency (default %(default)s)")
    parser.add_argument("--seconds", type=int, default=10, metavar="N",
                        help="duration of each latency measurement (default %(default)s)")


def wait_until(condition: Callable[[], bool], description: str, host: RowfoldInstance) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"timed out after {WAIT_TIMEOUT_SECONDS} s waiting for {description}:\n"
                                 f"{host.log_path.read_text()}")
        time.sleep(0.2)


def is_idle(host: RowfoldInstance) -> bool:
    """Whether the state of `host` has no pending key and no requested sweep."""
    uri = f"file:{host.data_dir / 'state' / 'feed.db'}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as state:
        return not any(state.execute(query).fetchone()[0]
                       for query in (SWEEP_REQUEST_QUERY, "SELECT EXISTS (SELECT 1 FROM pending)"))


def configure_host(host: RowfoldInstance, broker_address: str, mode: str) -> None:
    host.config_path.write_text(f"{workload.CONFIG_PATH.read_text()}\nfeed: {{failover: {mode}}}\n"
                                f"kafka:\n  bootstrap.servers: {broker_address}\n")


def start_standby(host: RowfoldInstance, stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    process = stack.enter_context(host.start_process("feed"))
    wait_until(lambda: "standing by" in host.log_path.read_text(), "the standby", host)
    return process


def measure_latency(host: RowfoldInstance, broker_address: str, args: argparse.Namespace) -> list[str]:
    plan = plan_writes(host.testbed, args.rate * args.seconds)
    os.sync()
    latencies, elapsed_seconds = run_load(host, broker_address, args.rate, plan)
    return [f"{len(plan) / elapsed_seconds:,.0f}",
            *(f"{compute_quantile(latencies, quantile) * 1000:,.0f}" for quantile in (0.5, 0.99, 1.0))]


def measure_takeover(publisher: subprocess.Popen[bytes], standby: RowfoldInstance, broker_address: str,
                     signal_number: int) -> float:
    """Returns the longest time from a commit to its message, which is that of a write at the signal."""
    plan = plan_writes(standby.testbed, TAKEOVER_WRITE_RATE * TAKEOVER_LOAD_SECONDS)
    timer = threading.Timer(SIGNAL_DELAY_SECONDS, publisher.send_signal, [signal_number])
    timer.start()
    try:
        latencies, _ = run_load(standby, broker_address, TAKEOVER_WRITE_RATE, plan)
    finally:
        timer.join()
        publisher.kill()
    if "taking over the feed" not in standby.log_path.read_text():
        raise BenchmarkError(f"the writes were published without a takeover:\n{standby.log_path.read_text()}")
    return max(latencies)


def measure_hosts(testbed: Testbed, broker_address: str, args: argparse.Namespace) -> None:
    first, second = (RowfoldInstance(testbed, testbed.recreate_directory(name))
                     for name in ("first", "second"))
    configure_host(first, broker_address, "manual")
    report.log_progress("Exporting")
    first.measure_command("export")
    shutil.copytree(first.data_dir / "full", second.data_dir / "full", symlinks=True, copy_function=os.link)
    first.measure_command("feed", "--once")

    report.log_progress("Measuring the latency with `manual`")
    with first.start_process("feed") as publisher:
        wait_until_following(first, publisher)
        manual_results = measure_latency(first, broker_address, args)

    with contextlib.ExitStack() as stack:
        report.log_progress("Starting both hosts with `auto`, which sweep once")
        for host in (first, second):
            configure_host(host, broker_address, "auto")
        publisher = stack.enter_context(first.start_process("feed"))
        wait_until_following(first, publisher)
        standby = start_standby(second, stack)
        wait_until(lambda: is_idle(first) and is_idle(second), "the sweeps", second)
        report.log_progress("Measuring the latency with `auto`")
        auto_results = measure_latency(first, broker_address, args)

        takeover_seconds: list[float] = []
        for signal_number in [signal.SIGKILL] * args.rounds + [signal.SIGSTOP]:
            report.log_progress(f"Measuring a takeover after {signal_number.name}")
            if takeover_seconds:
                first, second, publisher = second, first, standby
                standby = start_standby(second, stack)
            takeover_seconds.append(measure_takeover(publisher, second, broker_address, signal_number))

    names = ["Transactions per second",
             *(f"Commit to message, {name}, ms" for name in ("median", "p99", "max"))]
    print(f"{testbed.size:,} videos. The consumer reads committed records.")
    print(f"{report.describe_hardware(testbed.server)}, one Kafka broker, both hosts and the load.\n")
    latency_rows = list(zip(names, manual_results, auto_results))
    print(report.format_table(["Metric", "manual", "auto"], latency_rows), end="\n\n")
    *kill_seconds, stall_seconds = takeover_seconds
    print(report.format_metrics([
        (f"Seconds until changes flow after kill -9, median of {args.rounds}",
         f"{statistics.median(kill_seconds):.1f}"),
        ("  the longest", f"{max(kill_seconds):.1f}"),
        ("  after SIGSTOP, as for a host that loses power", f"{stall_seconds:.1f}")]))


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with (open_temporary_copy(cached_testbed) as testbed,
          KafkaCluster(testbed.recreate_directory("kafka"), jvm_options=["-Xmx1g"]) as cluster):
        for dataset in workload.DATASETS:
            cluster.create_topic(dataset, workload.PARTITION_COUNT)
        measure_hosts(testbed, cluster.address, args)
