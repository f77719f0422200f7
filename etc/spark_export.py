"""Exports one dataset on a Spark cluster: `rowfold plan`, one task per part, then `rowfold commit`.

    spark-submit --master spark://HOST:7077 spark_export.py video --parts 16 --config /shared/rowfold.yaml

The driver runs on the host that owns `data_dir`. Each executor needs rowfold, the configuration and the
dataset's directory. The last line printed is the finished run's path. This file runs on the cluster's
Python, so it avoids recent syntax.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from pyspark import SparkConf, SparkContext  # type: ignore[import-not-found]


def parse_positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text}, must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--parts", type=parse_positive_integer, required=True,
                        help="number of tasks that the shards are divided among")
    parser.add_argument("--config", type=Path, required=True, help="rowfold's configuration file")
    parser.add_argument("--rowfold", default="rowfold", help="the program, on the driver and the executors")
    parser.add_argument("--threads", type=parse_positive_integer,
                        help="threads and connections per task (default: spark.task.cpus)")
    parser.add_argument("--worker-config", type=Path, help="the executors' configuration, if it differs")
    parser.add_argument("--worker-folder", dest="worker_directory", type=Path, metavar="DIR",
                        help="the path of DATA_DIR/full/DATASET on the executors")
    return parser.parse_args()


def run_on_driver(command: list[str]) -> str:
    """Returns the standard output of `command`. If it fails, exits with the same status."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.returncode)
    return result.stdout.removesuffix("\n")


def run_on_executor(command: list[str]) -> None:
    """If `command` fails, raises an error with the tail of its standard error, and Spark retries the task."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    sys.stderr.write(result.stderr)
    if result.returncode:
        raise RuntimeError(f"{command} exited with status {result.returncode}:\n{result.stderr[-2000:]}")


def main() -> None:
    options = parse_arguments()
    config_path = options.config.absolute()
    driver_argv = [options.rowfold, "--config", str(config_path)]
    worker_argv = [options.rowfold, "--config", str(options.worker_config or config_path)]
    with SparkContext(conf=SparkConf().setAppName(f"rowfold {options.dataset}")) as spark:
        run_dir = run_on_driver([*driver_argv, "plan", options.dataset])
        worker_run_dir = run_dir
        if options.worker_directory:
            worker_run_dir = str(options.worker_directory / Path(run_dir).name)
        thread_count = str(options.threads or spark.getConf().get("spark.task.cpus", "1"))
        commands = [[*worker_argv, "work", worker_run_dir, "--part", f"{part_index}/{options.parts}",
                     "--threads", thread_count] for part_index in range(options.parts)]
        spark.parallelize(commands, len(commands)).foreach(run_on_executor)
    print(run_on_driver([*driver_argv, "commit", run_dir]))


if __name__ == "__main__":
    main()
