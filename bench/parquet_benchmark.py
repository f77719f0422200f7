"""An export and its conversion to Parquet, compared with DuckDB and Spark writing the same nested rows."""

import argparse
import os
import string
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import report
import workload
from measure import (CPU_COUNT, BenchmarkError, Command, Measurement, compute_median, create_name_list_parser,
                     measure_commands)
from spark_environment import build_spark_environment
from testbed import Testbed

JDBC_DRIVER_PATH = "/usr/share/java/mariadb-java-client.jar"
SPARK_HEAP_SIZE = "3g"
# The column by which Spark reads each large table in parallel; None for a small table.
SPARK_PARTITION_COLUMNS = {"video": "id", "album": "id", "video_stat": "video_id", "video_tag": "video_id",
                           "video_stream": "video_id", "category": None, "area": None, "tag": None}
# Runs the SQL of its argument, and prints the last result.
DUCKDB_PROGRAM = """
import sys, duckdb
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
print(connection.execute("SET enable_progress_bar = false").execute(sys.argv[1]).fetchall())
"""
# Runs the statements of the file that its argument names.
SPARK_PROGRAM = """
import pathlib, sys, pyspark.sql
spark = pyspark.sql.SparkSession.builder.getOrCreate()
for statement in pathlib.Path(sys.argv[1]).read_text().split(";")[:-1]:
    spark.sql(statement)
"""


@dataclass(frozen=True)
class Job:
    testbed: Testbed
    directory: Path
    compression: str

    @property
    def output_directory(self) -> Path:
        """Gets a subdirectory for each dataset."""
        return self.directory / "parquet"

    def read_sql(self, name: str, **values: str) -> str:
        template = string.Template((workload.CATALOGUE_DIRECTORY / name).read_text())
        return template.substitute(output=self.output_directory, **values)


def build_rowfold_commands(job: Job) -> list[Command]:
    data_dir = job.directory / "data"
    return [Command([workload.ROWFOLD_PROGRAM, "export", "-c", workload.CONFIG_PATH],
                    environment=workload.build_environment(job.testbed.server, data_dir)),
            *(Command([workload.ROWFOLD_PROGRAM, "push", data_dir / "full" / dataset / "latest", "--to",
                       job.output_directory, "--format", "parquet", "--compression", job.compression])
              for dataset in workload.DATASETS)]


def build_duckdb_argv(sql: str) -> list[str | Path]:
    return [Path(os.environ["ROWFOLD_DUCKDB"], "bin", "python"), "-c", DUCKDB_PROGRAM, sql]


def build_duckdb_commands(job: Job) -> list[Command]:
    extension_path = next(Path(os.environ["ROWFOLD_DUCKDB"]).rglob("mysql_scanner.duckdb_extension"))
    level = ", COMPRESSION_LEVEL 1" if job.compression == "zstd" else ""
    options = f"FORMAT parquet, PER_THREAD_OUTPUT true, COMPRESSION {job.compression}{level}"
    return [Command(build_duckdb_argv(f"""
        LOAD '{extension_path}';
        SET threads = {CPU_COUNT}; SET preserve_insertion_order = false;
        SET temp_directory = '{job.directory}/tmp';
        ATTACH 'socket={job.testbed.socket} user=root database={job.testbed.database}' AS source
          (TYPE mysql_scanner, READ_ONLY);
        {job.read_sql("duckdb.sql", options=options)}"""))]


def build_spark_view_sql(testbed: Testbed, table: str, partition_column: str | None) -> str:
    options = {"url": f"jdbc:mysql://127.0.0.1:{testbed.server.port}/{testbed.database}", "user": "root",
               "driver": "org.mariadb.jdbc.Driver", "dbtable": table, "fetchsize": "10000",
               "preferTimestampNTZ": "true"}
    if partition_column:
        bounds = testbed.run_sql(f"SELECT MIN({partition_column}), MAX({partition_column}) FROM {table}")
        options |= dict(zip(("lowerBound", "upperBound"), bounds.split()), partitionColumn=partition_column,
                        numPartitions=str(2 * CPU_COUNT))
    option_list = ", ".join(f"{name} '{value}'" for name, value in options.items())
    return f"CREATE TEMPORARY VIEW {table} USING jdbc OPTIONS ({option_list});\n"


def build_spark_commands(job: Job) -> list[Command]:
    prefix, script_path = Path(os.environ["ROWFOLD_SPARK"]), job.directory / "spark.sql"
    views = "".join(build_spark_view_sql(job.testbed, *item) for item in SPARK_PARTITION_COLUMNS.items())
    script_path.write_text(views + job.read_sql("spark.sql"))
    settings = {"spark.ui.enabled": "false", "spark.sql.catalogImplementation": "in-memory",
                "spark.sql.warehouse.dir": job.directory / "warehouse",
                "spark.sql.shuffle.partitions": 2 * CPU_COUNT,
                "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
                "spark.sql.parquet.compression.codec": job.compression,
                "spark.hadoop.parquet.compression.codec.zstd.level": 1}
    argv: list[str | Path] = [
        prefix / "bin" / "spark-submit", "--master", f"local[{CPU_COUNT}]",
        "--driver-memory", SPARK_HEAP_SIZE, "--driver-class-path", JDBC_DRIVER_PATH,
        "--driver-java-options", "-XX:+UseParallelGC",
        *(f"--conf={name}={value}" for name, value in settings.items())]
    runner_path = job.directory / "run_sql.py"
    runner_path.write_text(SPARK_PROGRAM)
    environment = {**os.environ, **build_spark_environment(prefix, job.directory), "TZ": "UTC"}
    return [Command([*argv, runner_path, script_path], environment=environment)]


# The commands of a method run one after another.
METHODS: dict[str, Callable[[Job], list[Command]]] = {
    "rowfold": build_rowfold_commands, "duckdb": build_duckdb_commands, "spark": build_spark_commands}
LABELS = {"rowfold": "rowfold export and push", "duckdb": "DuckDB, mysql extension", "spark": "Spark, JDBC"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", type=create_name_list_parser(METHODS), default=list(METHODS),
                        metavar="NAME,...", help=f"methods to measure, from: {', '.join(METHODS)}")
    parser.add_argument("--compression", choices=("zstd", "snappy"), default="zstd",
                        help="the codec of every method; zstd is at level 1 (default %(default)s)")


def measure_job(job: Job, name: str) -> Measurement:
    job.output_directory.mkdir()
    commands = METHODS[name](job)
    os.sync()
    steps = [measure_commands([command], job.testbed.get_server_pid()) for command in commands]
    return Measurement(sum(step.seconds for step in steps), sum(step.client_cpu_seconds for step in steps),
                       sum(step.server_cpu_seconds for step in steps), max(step.peak_mib for step in steps))


def compute_digest(job: Job, dataset: str) -> str:
    """Returns a hash of the rows that ignores their order and the width of integers, after their count."""
    sql = (f"SELECT count(*), sum(hash(to_json(t)::VARCHAR)) FROM read_parquet("
           f"'{job.output_directory / dataset}/**/*.parquet', hive_partitioning = false) t")
    digest = subprocess.run(build_duckdb_argv(sql), check=True, stdout=subprocess.PIPE, text=True).stdout
    condition = "status = 1" if dataset == "video" else "TRUE"
    row_count = job.testbed.query_integer(f"SELECT COUNT(*) FROM {dataset} WHERE {condition}")
    if not digest.startswith(f"[({row_count}, "):
        raise BenchmarkError(f"{dataset} has the row count and hash {digest}, expected {row_count} rows")
    return digest.strip()


def format_results(measurements: dict[str, list[Measurement]], sizes: dict[str, int]) -> str:
    medians = {name: compute_median(values) for name, values in measurements.items()}
    first_name = next(iter(medians))
    rows = [[LABELS[name], f"{median.seconds:.2f}", f"{median.seconds / medians[first_name].seconds:.2f}x",
             f"{median.client_cpu_seconds:.2f}", f"{median.server_cpu_seconds:.2f}",
             f"{max(value.peak_mib for value in measurements[name]):.0f}", f"{sizes[name] / 1e6:,.1f}"]
            for name, median in medians.items()]
    return report.format_table(["Method", "Seconds", f"Time / {first_name}", "Client CPU s", "Server CPU s",
                                "Client peak MiB", "Parquet MB"], rows)


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    measurements: dict[str, list[Measurement]] = {name: [] for name in args.only}
    sizes: dict[str, int] = {}
    digests: dict[str, list[str]] = {}
    for round_number in range(1, args.rounds + 1):
        for name, values in measurements.items():
            if name == "spark" and values:  # One run of Spark takes longer than all the others.
                continue
            job = Job(testbed, testbed.create_unique_directory(), args.compression)
            values.append(measure_job(job, name))
            report.log_progress(f"Round {round_number}/{args.rounds}: {name} {values[-1].seconds:.2f} s")
            if round_number == 1:
                sizes[name] = sum(path.stat().st_size for path in job.output_directory.rglob("*.parquet"))
                digests[name] = [compute_digest(job, dataset) for dataset in workload.DATASETS]
                if digests[name] != digests[args.only[0]]:
                    raise BenchmarkError(f"the methods wrote different rows; counts and hashes: {digests}")

    print(f"{testbed.size:,} videos, {args.compression}, medians of {args.rounds} (Spark runs once),"
          " warm buffer pool.")
    print(f"{report.describe_hardware(testbed.server)}.\n\n{format_results(measurements, sizes)}\n")
    print("- Every method wrote the same values, and as many rows as the database has.")
