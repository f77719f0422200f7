"""Clean switchovers with GTIDs under writes: the time until publishing resumes, and the sweep count."""

import argparse
import contextlib
import dataclasses
import itertools
import random
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import report
import workload
from feed_benchmark import wait_until_following
from instance import RowfoldInstance
from measure import BenchmarkError
from replication_pair import ReplicationPair
from servers import Server
from testbed import Testbed, warm_buffer_pool

WRITE_BATCHES_PER_SECOND = 50
# Randomized, so that switchovers do not occur at a fixed phase of rowfold's periodic server check.
WRITE_SECONDS_RANGE = (3.0, 5.0)
MARKER_TIMEOUT_SECONDS = 300
CATALOGUE_ADDRESS_SETTING = "socket: ${DB_SOCKET}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=int, default=500, metavar="N",
                        help="transactions per second (default %(default)s)")


@contextlib.contextmanager
def open_replication_pair(testbed: Testbed) -> Iterator[ReplicationPair]:
    """Stops the server of `testbed`, and starts a pair on two copies of its files."""
    if testbed.server.flavor != "mariadb":
        raise BenchmarkError(f"--server is {testbed.server.flavor}, but this benchmark needs mariadb")
    report.log_progress("Copying the database twice")
    testbed.server.stop()
    pair = ReplicationPair(testbed.recreate_directory("pair"), options=testbed.server.options)
    for server in pair.servers:
        shutil.copytree(testbed.server.directory / "data", server.directory / "data")
    with pair:
        for server in pair.servers:
            warm_buffer_pool(dataclasses.replace(testbed, server=server))
        yield pair


@contextlib.contextmanager
def write_in_background(server: Server, video_ids: Sequence[str], transaction_rate: int) -> Iterator[None]:
    """Updates the play counts of random videos. On exit, waits until every update is committed."""
    stop_event = threading.Event()

    def send_statements(pipe: IO[str]) -> None:
        start_time, sent_count = time.monotonic(), 0
        while not stop_event.wait(1 / WRITE_BATCHES_PER_SECOND):
            due_count = int((time.monotonic() - start_time) * transaction_rate)
            pipe.writelines(f"UPDATE video_stat SET plays = plays + 1 WHERE video_id = {video_id};\n"
                            for video_id in random.choices(video_ids, k=due_count - sent_count))
            pipe.flush()
            sent_count = due_count

    with subprocess.Popen(server.build_client_command(workload.DATABASE), stdin=subprocess.PIPE,
                          text=True) as client:
        thread = threading.Thread(target=send_statements, args=[client.stdin])
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
    if client.returncode:
        raise BenchmarkError(f"the writing client exited with status {client.returncode}")


class MarkerProbe:
    """Writes a unique title to one video, and waits for it in `tail_output`, the output of `rowfold tail`."""

    def __init__(self, instance: RowfoldInstance, tail_output: IO[bytes], video_id: str) -> None:
        self._instance, self._tail_output, self._video_id = instance, tail_output, video_id
        self._markers = (f"marker {time.time_ns()} {index}." for index in itertools.count())

    def write_and_wait(self, server: Server) -> None:
        marker = next(self._markers)
        server.run_sql(f"UPDATE video SET title = '{marker}' WHERE id = {self._video_id}", workload.DATABASE)
        deadline, output = time.monotonic() + MARKER_TIMEOUT_SECONDS, b""
        while marker.encode() not in output:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"a change was not published within {MARKER_TIMEOUT_SECONDS} s:\n"
                                     f"{self._instance.log_path.read_text()}")
            time.sleep(0.01)
            output = output[-len(marker):] + self._tail_output.read()


def move_address(address: Path, server: Server) -> None:
    """`address` is a symlink to a socket: like a moved IP address, it affects only new connections."""
    temporary_path = address.with_suffix(".new")
    temporary_path.symlink_to(server.socket)
    temporary_path.rename(address)


def measure_switchovers(instance: RowfoldInstance, pair: ReplicationPair, address: Path,
                        args: argparse.Namespace) -> list[str]:
    """Returns the median and maximum seconds from a promotion to its first message, and the sweep count."""
    video_ids = pair.primary.run_sql("SELECT id FROM video WHERE status = 1", workload.DATABASE).split()
    tail_path = instance.directory / "tail.jsonl"
    tail_command = instance.build_command("tail", "video")
    durations = []
    with contextlib.ExitStack() as stack:
        wait_until_following(instance, stack.enter_context(instance.start_process("feed")))
        tail = stack.enter_context(subprocess.Popen(tail_command.argv, env=tail_command.environment,
                                                    stdout=stack.enter_context(tail_path.open("wb"))))
        stack.callback(tail.terminate)
        probe = MarkerProbe(instance, stack.enter_context(tail_path.open("rb")), video_ids[0])
        probe.write_and_wait(pair.primary)
        with write_in_background(pair.primary, video_ids, args.rate):
            time.sleep(random.uniform(*WRITE_SECONDS_RANGE))
        for _ in range(args.rounds):
            pair.switch_over()
            start_time = time.monotonic()
            move_address(address, pair.primary)
            pair.start_replication()
            with write_in_background(pair.primary, video_ids, args.rate):
                probe.write_and_wait(pair.primary)
                durations.append(time.monotonic() - start_time)
                time.sleep(random.uniform(*WRITE_SECONDS_RANGE))
    sweep_count = instance.log_path.read_text().count("sweeping `")
    return [f"{statistics.median(durations):.2f}", f"{max(durations):.2f}", str(sweep_count)]


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with open_replication_pair(cached_testbed) as pair:
        testbed = dataclasses.replace(cached_testbed, server=pair.primary)
        instance = RowfoldInstance(testbed, testbed.recreate_directory("failover"))
        address = instance.directory / "socket"
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in pair.servers)
        address_settings = {"Moved address": f"socket: {address}", "Host list": f"host: {hosts}"}
        rows = []
        with workload.start_kafka(instance.config_path):
            report.log_progress("Exporting")
            instance.measure_command("export")
            instance.measure_command("feed", "--once")
            config = instance.config_path.read_text()
            for name, address_setting in address_settings.items():
                report.log_progress(f"Measuring: {name.lower()}")
                move_address(address, pair.primary)
                instance.config_path.write_text(config.replace(CATALOGUE_ADDRESS_SETTING, address_setting))
                rows.append([name, *measure_switchovers(instance, pair, address, args)])
        print(f"{testbed.size:,} videos, {args.rate:,} transactions per second, {args.rounds} switchovers a"
              " row, timed from the promotion until a write to the new primary is read from Kafka.")
        print(f"{report.describe_hardware(pair.primary)}, its replica and librdkafka's mock cluster.\n")
        print(report.format_table(["Source", "Median, seconds", "Maximum, seconds", "Sweeps"], rows))
