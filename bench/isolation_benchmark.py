"""The latency of `album` while `video` is blocked or busy, and the memory that stalled HTTP readers use."""

import argparse
import contextlib
import math
import random
import socket
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import report
import workload
from feed_benchmark import MAX_VIDEOS_PER_TIMED_ALBUM, get_backlog_size
from instance import RowfoldInstance
from measure import BenchmarkError, compute_quantile
from process_stats import read_peak_mib
from service_benchmark import send_request, start_service
from testbed import Testbed, open_temporary_copy

WRITES_PER_SECOND = 100
WAIT_TIMEOUT_SECONDS = 120
READER_COUNT = 100
DOCUMENT_SIZE = 16_000_000


@dataclass(frozen=True)
class Session:
    """A running service. Each of `album_ids` is written once in a measurement."""

    testbed: Testbed
    port: int
    broker_address: str
    album_ids: list[str]

    def get_video_feed(self) -> Any:
        datasets = send_request(self.port, "GET", "/status")[1]["datasets"]
        return next(dataset["feed"] for dataset in datasets if dataset["name"] == "video")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=int, default=6, metavar="N",
                        help="duration of each measurement (default %(default)s)")


def wait_until(condition: Callable[[], object], description: str) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"timed out after {WAIT_TIMEOUT_SECONDS} s waiting for {description}")
        time.sleep(0.05)


@contextlib.contextmanager
def expect_video_messages(session: Session, message_count: int) -> Iterator[None]:
    """On exit, waits until `video` has no pending key and has sent `message_count` more messages."""
    def count_messages(feed: Any) -> int:
        return 0 if feed["pending"] else int(feed["sent"] + feed["deleted"])

    initial_count = count_messages(session.get_video_feed())
    yield
    wait_until(lambda: count_messages(session.get_video_feed()) >= initial_count + message_count,
               f"{message_count:,} messages of `video`")


def update_video_stats(testbed: Testbed, video_count: int) -> None:
    """Changes video documents and no album, in one transaction."""
    testbed.run_sql(f"UPDATE video_stat SET plays = plays + 1 ORDER BY video_id LIMIT {video_count}")


@contextlib.contextmanager
def block_video(session: Session) -> Iterator[None]:
    """Locks `tag`, which only `video` reads, while `video` has changes to publish."""
    testbed = session.testbed
    argv = [*testbed.server.build_client_command(), "--unbuffered", "--skip-column-names", testbed.database]
    with (expect_video_messages(session, 1000),
          subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client):
        assert client.stdin and client.stdout
        print("LOCK TABLES tag WRITE; SELECT 1;", file=client.stdin, flush=True)
        client.stdout.readline()
        update_video_stats(testbed, 1000)
        yield
        problem = session.get_video_feed()["problem"]
        if "`tag` is locked" not in (problem or ""):
            raise BenchmarkError(f"the problem of `video` is {problem!r}, expected the lock on `tag`")


@contextlib.contextmanager
def drain_video(session: Session) -> Iterator[None]:
    """The measurement starts at the commit, so it includes the time in which capture reads the rows."""
    video_count = get_backlog_size(session.testbed)
    with expect_video_messages(session, video_count):
        update_video_stats(session.testbed, video_count)
        yield


def measure_album_latencies(session: Session) -> list[float]:
    plan = "".join(f"album/{key}\tUPDATE album SET title = UUID() WHERE id = {key}\n"
                   for key in session.album_ids)
    argv = [str(workload.BUILD_DIRECTORY / "bench" / "feed_load"), str(session.testbed.server.socket),
            workload.DATABASE, session.broker_address, str(workload.PARTITION_COUNT), str(WRITES_PER_SECOND),
            "album"]
    _, *latencies = map(float, subprocess.check_output(argv, input=plan, text=True).split())
    if math.inf in latencies:
        raise BenchmarkError(f"{latencies.count(math.inf):,} album writes produced no message")
    return latencies


def measure_scenarios(session: Session, round_count: int) -> list[list[str]]:
    scenarios: dict[str, Callable[[Session], contextlib.AbstractContextManager[object]]] = {
        "idle": contextlib.nullcontext,
        "blocked by LOCK TABLES": block_video,
        f"draining an UPDATE of {get_backlog_size(session.testbed):,} keys": drain_video,
    }
    rows = []
    for title, scenario in scenarios.items():
        report.log_progress(f"Measuring while `video` is {title}")
        rounds = []
        for _ in range(round_count):
            with scenario(session):
                rounds.append(measure_album_latencies(session))
        medians = (statistics.median(compute_quantile(latencies, quantile) for latencies in rounds)
                   for quantile in (0.5, 0.99, 1))
        rows.append([title, *(f"{seconds * 1000:,.0f}" for seconds in medians)])
    return rows


def measure_stalled_readers(instance: RowfoldInstance) -> list[report.MetricRow]:
    report.log_progress("Measuring stalled readers")
    video_id = instance.testbed.query_integer("SELECT MIN(id) FROM video WHERE status = 1")
    instance.testbed.run_sql("CREATE TABLE large (id INT PRIMARY KEY, body LONGTEXT);"
                             f"INSERT INTO large VALUES ({video_id}, REPEAT('x', {DOCUMENT_SIZE}))")
    # `datasets` is the last section of the catalogue's configuration.
    instance.config_path.write_text(instance.config_path.read_text().replace(
        "\nkafka:", "\n  large: {table: large, topic: false}\nkafka:"))
    request = f"GET /documents/large/{video_id} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with start_service(instance) as (port, pid), contextlib.ExitStack() as stack:
        readers = [stack.enter_context(socket.create_connection(("127.0.0.1", port), WAIT_TIMEOUT_SECONDS))
                   for _ in range(READER_COUNT)]
        for reader in readers:
            reader.sendall(request)
        statuses = Counter(reader.recv(12, socket.MSG_WAITALL)[-3:].decode() for reader in readers)
        if statuses.keys() != {"200", "503"}:
            raise BenchmarkError(f"the readers got the statuses {dict(statuses)}, expected 200 and 503")
        return [(f"{READER_COUNT} stalled readers of a {DOCUMENT_SIZE // 10**6} MB document, peak MiB",
                 f"{read_peak_mib(pid):.0f}"),
                ("  responses: 200, 503", f"{statuses['200']}, {statuses['503']}")]


def run_benchmark(cached_testbed: Testbed, args: argparse.Namespace) -> None:
    with open_temporary_copy(cached_testbed) as testbed:
        instance = RowfoldInstance(testbed, testbed.recreate_directory("isolation"))
        album_ids = testbed.run_sql("SELECT album_id FROM video WHERE album_id IS NOT NULL GROUP BY 1"
                                    f" HAVING COUNT(*) <= {MAX_VIDEOS_PER_TIMED_ALBUM}").split()
        album_ids = random.Random(1).sample(album_ids, min(len(album_ids), WRITES_PER_SECOND * args.seconds))
        with workload.start_kafka(instance.config_path) as kafka:
            with instance.config_path.open("a") as config_file:
                config_file.write("http:\n  listen: 127.0.0.1:0\n")
            report.log_progress("Exporting")
            instance.measure_command("export")
            instance.measure_command("feed", "--once")
            with start_service(instance) as (port, _):
                rows = measure_scenarios(Session(testbed, port, kafka.address, album_ids), args.rounds)
            memory_rows = measure_stalled_readers(instance)
        print(f"{testbed.size:,} videos; commit to message of {len(album_ids):,} album writes at"
              f" {WRITES_PER_SECOND} a second, medians of {args.rounds}.")
        print(f"{report.describe_hardware(testbed.server)}, librdkafka's mock cluster and the client.\n")
        print(report.format_table(["While `video` is", "Median, ms", "p99, ms", "Max, ms"], rows))
        print(f"\n{report.format_metrics(memory_rows)}")
