"""The server's rows read and queries, with ten times the rows, children, datasets or dictionaries."""

import argparse
import contextlib
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import report
import workload
from instance import RowfoldInstance
from measure import BenchmarkError
from server_work_scenarios import CATALOGUE_WRITES, SCENARIOS, Scenario, Writes
from servers import Server
from service_benchmark import send_request, start_service
from testbed import Testbed, create_catalogue_spec, open_temporary_copy, open_testbed

SCALE_FACTOR = 10
MAX_RATIO = 12
DIMENSIONS = ("rows", *SCENARIOS)
WARM_UP_CHANGE_COUNT = 4
WAIT_TIMEOUT_SECONDS = 300
LISTEN_CONFIG = "\nhttp:\n  listen: 127.0.0.1:0\n"
RECURSION_LIMIT_VARIABLES = {"mariadb": "max_recursive_iterations", "mysql": "cte_max_recursion_depth"}


class Work(NamedTuple):
    row_count: int
    query_count: int


type WorkByOperation = dict[str, Work]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=DIMENSIONS, action="append",
                        help="scale only this dimension; may be repeated")


def read_counters(testbed: Testbed) -> Work:
    lines = testbed.run_sql("SHOW GLOBAL STATUS").splitlines()
    counters = {name: value for name, _, value in (line.partition("\t") for line in lines)}
    return Work(sum(int(value) for name, value in counters.items() if name.startswith("Handler_read")),
                int(counters["Questions"]))


def measure_work(testbed: Testbed, action: Callable[[], object]) -> Work:
    """Excludes the work of reading the counters. Includes the periodic queries of a running service."""
    first, start = read_counters(testbed), read_counters(testbed)
    action()
    end = read_counters(testbed)
    return Work(*(max(after - before - (before - earlier), 1)
                  for earlier, before, after in zip(first, start, end)))


def wait_for_status(port: int, condition: Callable[[Any], bool], description: str) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition(status := send_request(port, "GET", "/status")[1]):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"timed out after {WAIT_TIMEOUT_SECONDS} s waiting for {description}:"
                                 f" {status['faults']}")
        time.sleep(0.05)


def sum_counter(status: Any, name: str) -> int:
    return sum(dataset["feed"][name] for dataset in status["datasets"])


def is_idle(status: Any) -> bool:
    sweeps = [dataset["feed"]["sweep"] for dataset in status["datasets"]]
    return (all(dictionary["cached"] for dictionary in status["dictionaries"])
            and not any(sweep["running"] or sweep["requested"] for sweep in sweeps)
            and not sum_counter(status, "pending"))


def publish_write(port: int, write: Callable[[], object]) -> None:
    sent_count = sum_counter(send_request(port, "GET", "/status")[1], "sent")
    write()
    wait_for_status(port, lambda status: sum_counter(status, "sent") > sent_count and is_idle(status),
                    "the changed documents")


def measure_writes(testbed: Testbed, port: int, writes: Writes, round_count: int) -> WorkByOperation:
    def refresh_dictionary() -> None:
        testbed.run_sql(f"SET sql_log_bin = 0; {writes.dictionary_sql}")
        send_request(port, "POST", f"/dictionaries/{writes.dictionary_name}/refresh")

    def measure_median(write: Callable[[], object]) -> Work:
        rounds = [measure_work(testbed, partial(publish_write, port, write)) for _ in range(round_count)]
        return Work(*map(statistics.median_low, zip(*rounds)))

    return {"one change": measure_median(partial(testbed.run_sql, writes.change_sql)),
            "dictionary refresh": measure_median(refresh_dictionary)}


def measure_operations(testbed: Testbed, config_text: str, writes: Writes,
                       round_count: int) -> WorkByOperation:
    instance = RowfoldInstance(testbed, testbed.create_unique_directory())
    instance.config_path.write_text(config_text + LISTEN_CONFIG)
    results = {command: measure_work(testbed, partial(instance.measure_command, command))
               for command in ("check", "export")}
    with contextlib.ExitStack() as stack:
        ports: list[int] = []

        def start_feed() -> None:
            ports.append(stack.enter_context(start_service(instance))[0])
            # Capture and the workers bind a dataset after the state is `running`.
            for _ in range(WARM_UP_CHANGE_COUNT):
                publish_write(ports[0], partial(testbed.run_sql, writes.change_sql))

        results["feed start"] = measure_work(testbed, start_feed)
        return results | measure_writes(testbed, ports[0], writes, round_count)


def measure_catalogue(testbed: Testbed, round_count: int) -> WorkByOperation:
    with open_temporary_copy(testbed) as copy:
        return measure_operations(copy, workload.CONFIG_PATH.read_text(), CATALOGUE_WRITES, round_count)


def measure_scenario(testbed: Testbed, scenario: Scenario, round_count: int) -> WorkByOperation:
    testbed.server.run_sql(
        f"SET sql_log_bin = 0, {RECURSION_LIMIT_VARIABLES[testbed.server.flavor]} = 10000000;"
        f"DROP DATABASE IF EXISTS {testbed.database}; CREATE DATABASE {testbed.database};"
        f"USE {testbed.database}; {scenario.setup_sql}")
    config = {"source": {"socket": "${DB_SOCKET}", "user": "root", "database": testbed.database},
              "data_dir": "${DATA_DIR}", "dictionaries": scenario.dictionaries, "datasets": scenario.datasets}
    config_text = "\n".join(f"{name}: {json.dumps(value)}" for name, value in config.items())
    return measure_operations(testbed, config_text, scenario.writes, round_count)


def measure_dimension(testbed: Testbed, dimension: str, args: argparse.Namespace) -> list[WorkByOperation]:
    """Returns the results for the small size and the large size."""
    report.log_progress(f"Scaling {dimension}")
    if dimension == "rows":
        small_spec = create_catalogue_spec(testbed.size // SCALE_FACTOR, args.server)
        with open_testbed(args.directory.resolve(), small_spec) as small_testbed:
            return [measure_catalogue(catalogue, args.rounds) for catalogue in (small_testbed, testbed)]
    directory = testbed.create_unique_directory()
    with Server(directory / "server", args.server) as server:
        scratch = Testbed(server, workload.DATABASE, 0, directory / "tmp")
        return [measure_scenario(scratch, SCENARIOS[dimension](factor), args.rounds)
                for factor in (1, SCALE_FACTOR)]


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    dimensions = args.only or DIMENSIONS
    if "rows" in dimensions and testbed.size < SCALE_FACTOR * workload.MIN_VIDEO_COUNT:
        raise BenchmarkError(f"--videos is {testbed.size}, expected at least"
                             f" {SCALE_FACTOR * workload.MIN_VIDEO_COUNT}")
    print(f"{report.describe_hardware(testbed.server)}. The large catalogue has {testbed.size:,} videos.\n")
    rows, superlinear_labels = [], []
    for dimension in dimensions:
        small, large = measure_dimension(testbed, dimension, args)
        for operation in small:
            pairs = list(zip(small[operation], large[operation]))
            rows.append([f"{dimension}: {operation}",
                         *(cell for low, high in pairs
                           for cell in (f"{low:,}", f"{high:,}", f"{high / low:.1f}"))])
            if any(high > MAX_RATIO * low for low, high in pairs):
                superlinear_labels.append(rows[-1][0])
    print(report.format_table(["Dimension and operation", "Rows read", f"x{SCALE_FACTOR}", "Ratio",
                               "Queries", f"x{SCALE_FACTOR}", "Ratio"], rows), flush=True)
    if superlinear_labels:
        raise BenchmarkError(f"the ratio exceeds {MAX_RATIO} for {'; '.join(superlinear_labels)}")
