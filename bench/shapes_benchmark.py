"""Uncompressed exports of many schema shapes, compared with the read baseline and server-built JSON."""

import argparse
import contextlib
import dataclasses
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import read_baseline
import report
import workload
from measure import (CONNECTION_COUNT, BenchmarkError, Command, Measurement, compute_median,
                     create_name_list_parser, measure_commands)
from servers import Server
from shape_rendering import (build_config, build_json_expression, build_numbers_sql, build_scans,
                             build_table_sql, walk_tables)
from shapes import SHAPES, Table
from testbed import DatabaseSpec, Testbed

DATABASE = "shapes"
BUFFER_POOL_BYTES_PER_ROW = 4000

# The commands to measure, and a function that counts the documents that they produced.
type PreparedExport = tuple[list[Command], Callable[[], int]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=workload.parse_video_count, default=1_000_000, metavar="N",
                        help="the row count that the tables are scaled to (default %(default)s)")
    parser.add_argument("--only", type=create_name_list_parser(SHAPES), default=list(SHAPES),
                        metavar="NAME,...", help=f"shapes to measure, from: {', '.join(SHAPES)}")
    parser.add_argument("--delay", type=float, default=0, metavar="MS",
                        help="latency to add to every round trip")


def create_shapes_spec(args: argparse.Namespace) -> DatabaseSpec:
    tables = [table for create_shape in SHAPES.values() for table in walk_tables(create_shape(args.rows))]
    script = "\n".join([
        f"SET sql_log_bin = 0; DROP DATABASE IF EXISTS {DATABASE}; CREATE DATABASE {DATABASE};"
        f" USE {DATABASE};",
        build_numbers_sql(max(table.row_count for table in tables)), *map(build_table_sql, tables),
        "DROP TABLE digits, numbers"])

    def load_tables(server: Server) -> None:
        server.run_sql(script)

    return DatabaseSpec(f"shapes-{args.server}", args.rows, DATABASE, args.server, BUFFER_POOL_BYTES_PER_ROW,
                        script.encode(), load_tables)


@contextlib.contextmanager
def start_delay_proxy(testbed: Testbed, delay_ms: float) -> Iterator[Testbed]:
    """Yields a copy of `testbed` whose socket adds `delay_ms` to every round trip."""
    proxy_socket = testbed.recreate_directory("delay") / "socket"
    program = workload.BUILD_DIRECTORY / "bench" / "delay"
    with subprocess.Popen([program, proxy_socket, testbed.socket, str(round(delay_ms * 1000))],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        if not proxy.stdout or not proxy.stdout.readline():
            raise BenchmarkError(f"{program} exited before listening on {proxy_socket}")
        yield dataclasses.replace(testbed, proxy_socket=proxy_socket)


def prepare_rowfold(testbed: Testbed, root: Table, output_directory: Path) -> PreparedExport:
    config_path = output_directory / "rowfold.yaml"
    config_path.write_text(build_config(root, testbed.socket, DATABASE, output_directory))
    return ([Command([workload.ROWFOLD_PROGRAM, "export", "-c", config_path])],
            lambda: int(workload.read_latest_manifest(output_directory, root.name)["documents"]))


def prepare_read_baseline(testbed: Testbed, root: Table, output_directory: Path) -> PreparedExport:
    return ([read_baseline.prepare_command(testbed, build_scans(root), output_directory)],
            lambda: read_baseline.count_rows(output_directory, 0))


def prepare_server_json(testbed: Testbed, root: Table, output_directory: Path) -> PreparedExport:
    query = ("SET group_concat_max_len = 1 << 30;"
             f" SELECT {build_json_expression(root, testbed.server.flavor)} FROM {root.name}")
    conditions = read_baseline.compute_range_conditions(testbed, build_scans(root)[0], CONNECTION_COUNT)
    commands = [Command(testbed.build_streaming_command(f"{query} WHERE {condition}"),
                        stdout=output_directory / f"{range_index}.jsonl")
                for range_index, condition in enumerate(conditions)]
    return commands, lambda: sum(path.read_bytes().count(b"\n") for path in output_directory.iterdir())


EXPORT_METHODS = {"rowfold": prepare_rowfold, "read baseline": prepare_read_baseline,
                  "server JSON": prepare_server_json}


def measure_shape(testbed: Testbed, shape_name: str, round_count: int) -> list[str]:
    """Returns the shape's row of the result table."""
    root = SHAPES[shape_name](testbed.size)
    results: dict[str, list[Measurement]] = {method_name: [] for method_name in EXPORT_METHODS}
    json_bytes = 0
    for round_index in range(round_count):
        for method_name, prepare_export in EXPORT_METHODS.items():
            output_directory = testbed.recreate_directory("output")
            commands, count_documents = prepare_export(testbed, root, output_directory)
            os.sync()
            results[method_name].append(measure_commands(commands, testbed.get_server_pid()))
            if round_index == 0 and count_documents() != root.row_count:
                raise BenchmarkError(f"{method_name} produced {count_documents():,} documents for shape"
                                     f" {shape_name}, expected {root.row_count:,}")
            if prepare_export is prepare_rowfold:
                json_bytes = workload.read_latest_manifest(output_directory, root.name)["raw_bytes"]
    rowfold, baseline, server_json = map(compute_median, results.values())
    row = [shape_name, f"{json_bytes / 1e6:,.0f}", f"{rowfold.seconds:.3f}",
           f"{rowfold.seconds / baseline.seconds:.2f}x", f"{server_json.seconds / rowfold.seconds:.2f}x",
           f"{rowfold.client_cpu_seconds:.2f} + {rowfold.server_cpu_seconds:.2f}",
           f"{baseline.client_cpu_seconds:.2f} + {baseline.server_cpu_seconds:.2f}",
           f"{rowfold.peak_mib:.0f}"]
    report.log_progress(" ".join(row))
    return row


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        if args.delay:
            testbed = stack.enter_context(start_delay_proxy(testbed, args.delay))
        rows = [measure_shape(testbed, shape_name, args.rounds) for shape_name in args.only]
    print(f"Scaled to {testbed.size:,} rows, {args.delay:g} ms added per round trip,"
          f" medians of {args.rounds}.\n{report.describe_hardware(testbed.server)}.\n")
    print(report.format_table(["Shape", "JSON MB", "Seconds", "Time / read baseline", "Server JSON / time",
                               "CPU s, client + server", "Read baseline CPU s", "Peak MiB"], rows))
