"""push against hdfs dfs -put and rclone, to HDFS and S3 on loopback."""

import argparse
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import report
import workload
from hdfs_cluster import HdfsCluster
from instance import RowfoldInstance
from measure import BenchmarkError, Command, Measurement, compute_median, measure_commands
from s3_server import S3Server
from testbed import Testbed
from workload import ROWFOLD_PROGRAM

SCENARIOS = ("hdfs", "s3")
TRANSFER_COUNT = "16"
OUTPUT_PATH = "/lake"
# No comparison with the destination, and no checksum beyond those of the protocol.
RCLONE_OPTIONS = ("--config", "", "--transfers", TRANSFER_COUNT, "--no-check-dest", "--ignore-checksum",
                  "--include", "part-*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=SCENARIOS, help="run only this scenario")
    parser.add_argument("--shards", type=int, metavar="N", help="the part count (default: the catalogue's)")


def build_rclone_command(run_directory: Path, target: str, settings: Mapping[str, str]) -> Command:
    return Command([Path(os.environ["ROWFOLD_MINIO"], "bin", "rclone"), "copy", *RCLONE_OPTIONS,
                    run_directory, target],
                   environment={f"RCLONE_{name.upper()}": value for name, value in settings.items()})


def build_push_command(run_directory: Path, url: str, environment: Mapping[str, str]) -> Command:
    return Command([ROWFOLD_PROGRAM, "push", run_directory, "--to", url], environment=environment)


def build_hdfs_commands(cluster: HdfsCluster, run_directory: Path) -> dict[str, Command]:
    rpc_address = str(cluster.settings["dfs.namenode.rpc-address.cluster"])
    return {
        "rowfold push": build_push_command(run_directory,
                                           f"webhdfs://127.0.0.1:{cluster.http_ports[0]}{OUTPUT_PATH}",
                                           cluster.environment),
        # -d skips the temporary name of each file.
        "hdfs dfs -put": Command(cluster.build_java_command("org.apache.hadoop.fs.FsShell", "-put", "-d",
                                                            "-t",
                                                            TRANSFER_COUNT, str(run_directory), OUTPUT_PATH)),
        "rclone": build_rclone_command(run_directory, f":hdfs:{OUTPUT_PATH}", {
            "hdfs_namenode": rpc_address, "hdfs_username": cluster.environment["HADOOP_USER_NAME"]})}


def build_s3_commands(server: S3Server, run_directory: Path) -> dict[str, Command]:
    return {
        "rowfold push": build_push_command(run_directory, f"s3://{server.bucket}{OUTPUT_PATH}",
                                           server.environment),
        "rclone": build_rclone_command(run_directory, f":s3:{server.bucket}{OUTPUT_PATH}", {
            "s3_provider": "Minio", "s3_endpoint": server.url, "s3_no_check_bucket": "true",
            "s3_no_head": "true",
            "s3_disable_checksum": "true", "s3_upload_cutoff": "5G",
            "s3_access_key_id": server.environment["AWS_ACCESS_KEY_ID"],
            "s3_secret_access_key": server.environment["AWS_SECRET_ACCESS_KEY"]})}


def check_output(server: HdfsCluster | S3Server, run_directory: Path, method: str) -> None:
    actual = {Path(path).name: hashlib.sha256(server.read_file(f"{OUTPUT_PATH}/{path}")).digest()
              for path in server.list_files(OUTPUT_PATH) if Path(path).name.startswith("part-")}
    expected = {path.name: hashlib.sha256(path.read_bytes()).digest()
                for path in run_directory.glob("part-*")}
    if actual != expected:
        raise BenchmarkError(f"the parts that {method} wrote differ from those of {run_directory}")


def measure_methods(server: HdfsCluster | S3Server, commands: Mapping[str, Command], run_directory: Path,
                    round_count: int, remove_output: Callable[[], None]) -> dict[str, Measurement]:
    """Interleaves the methods. An extra first round warms the server up, and its output is checked."""
    measurements: dict[str, list[Measurement]] = {method: [] for method in commands}
    for round_index in range(round_count + 1):
        for method, command in commands.items():
            os.sync()
            measurements[method].append(measure_commands([command], server.process.pid))
            if round_index == 0:
                check_output(server, run_directory, method)
            remove_output()
    return {method: compute_median(results[1:]) for method, results in measurements.items()}


def measure_hdfs(testbed: Testbed, run_directory: Path, round_count: int) -> dict[str, Measurement]:
    cluster = HdfsCluster(testbed.create_unique_directory())
    cluster.java_options = ["-Xmx1g"]
    with cluster:
        return measure_methods(cluster, build_hdfs_commands(cluster, run_directory), run_directory,
                               round_count,
                               lambda: cluster.remove_file(OUTPUT_PATH))


def measure_s3(testbed: Testbed, run_directory: Path, round_count: int) -> dict[str, Measurement]:
    with S3Server(testbed.create_unique_directory()) as server:
        def remove_output() -> None:
            for path in server.list_files(OUTPUT_PATH):
                server.remove_file(f"{OUTPUT_PATH}/{path}")

        return measure_methods(server, build_s3_commands(server, run_directory), run_directory, round_count,
                               remove_output)


def run_benchmark(testbed: Testbed, args: argparse.Namespace) -> None:
    instance = RowfoldInstance(testbed, testbed.recreate_directory("push"))
    config_text = workload.CONFIG_PATH.read_text()
    if args.shards:
        config_text = re.sub(r"shards: \d+", f"shards: {args.shards}", config_text)
    instance.config_path.write_text(config_text)
    instance.measure_command("export", "video")
    run_directory = workload.get_latest_run(instance.data_dir, "video")
    part_sizes = [path.stat().st_size for path in run_directory.glob("part-*")]
    rows = []
    for scenario, label, measure in (("hdfs", "HDFS", measure_hdfs), ("s3", "S3", measure_s3)):
        if args.only not in (None, scenario):
            continue
        report.log_progress(f"Measuring {label}")
        results = measure(testbed, run_directory, args.rounds)
        rows += [[f"{label}: {method}", f"{result.seconds:.2f}",
                  f"{result.seconds / results['rowfold push'].seconds:.2f}",
                  f"{result.client_cpu_seconds:.2f}", f"{result.server_cpu_seconds:.2f}",
                  f"{result.peak_mib:.0f}"]
                 for method, result in results.items()]
    print(f"{testbed.size:,} videos: {sum(part_sizes) / 1e6:,.0f} MB in {len(part_sizes)} parts. "
          f"{report.describe_hardware(testbed.server)}.\n")
    print(report.format_table(["Method", "Seconds", "Time / push time", "Client CPU s", "Server CPU s",
                               "Peak MiB"], rows))
