"""Benchmarks on the video catalogue and on other schema shapes. Results are printed as Markdown."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import commands_benchmark
import compare_benchmark
import ddl_benchmark
import explain_benchmark
import export_benchmark
import failover_benchmark
import feed_benchmark
import index_benchmark
import isolation_benchmark
import migration_benchmark
import parquet_benchmark
import pickup_benchmark
import push_benchmark
import scale_benchmark
import server_work_benchmark
import service_benchmark
import shapes_benchmark
import takeover_benchmark
from kafka import KafkaError
from measure import BenchmarkError
from servers import ServerError
from testbed import add_catalogue_arguments, create_catalogue_spec, open_testbed

# Each module defines add_arguments(parser) and run_benchmark(testbed, args).
BENCHMARKS = {"export": export_benchmark, "shapes": shapes_benchmark, "scale": scale_benchmark,
              "feed": feed_benchmark, "service": service_benchmark, "pickup": pickup_benchmark,
              "commands": commands_benchmark, "compare": compare_benchmark, "failover": failover_benchmark,
              "server-work": server_work_benchmark, "isolation": isolation_benchmark,
              "migration": migration_benchmark, "explain": explain_benchmark,
              "parquet": parquet_benchmark, "push": push_benchmark,
              "ddl": ddl_benchmark, "index": index_benchmark,
              "takeover": takeover_benchmark}


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text!r}, expected a positive integer")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    subparsers = parser.add_subparsers(dest="benchmark", required=True)
    for name, module in BENCHMARKS.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        if module is shapes_benchmark:
            subparser.set_defaults(create_spec=shapes_benchmark.create_shapes_spec)
        else:
            subparser.set_defaults(create_spec=lambda args: create_catalogue_spec(args.videos, args.server))
            add_catalogue_arguments(subparser)
        subparser.add_argument("--server", choices=("mariadb", "mysql"), default="mariadb",
                               help="mysql requires the path of mysqld in ROWFOLD_MYSQLD")
        subparser.add_argument("--rounds", type=parse_positive_integer, default=3, metavar="N",
                               help="number of measurements per median (default %(default)s)")
        subparser.add_argument("--directory", type=Path, default=Path(os.environ["ROWFOLD_CACHE"], "bench"),
                               metavar="DIR", help="cache of loaded databases (default %(default)s)")
        module.add_arguments(subparser)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with open_testbed(args.directory.resolve(), args.create_spec(args)) as testbed:
        BENCHMARKS[args.benchmark].run_benchmark(testbed, args)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, KafkaError, OSError, ServerError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
