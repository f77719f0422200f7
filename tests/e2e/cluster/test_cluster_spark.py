"""Spark reads and exports runs."""

import re

import pytest

from harness import REPOSITORY, wait_until
from harness.rowfold import BINARY
from harness.sources import FLAVORS
from harness.spark import SPARK_MARKS, TIMEOUT_SECONDS, SparkCluster, get_descendants, kill_process_tree

READER_SCRIPT = """
import sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
lines = spark.sparkContext.newAPIHadoopFile(
    sys.argv[1], "org.apache.hadoop.mapreduce.lib.input.TextInputFormat",
    "org.apache.hadoop.io.LongWritable", "org.apache.hadoop.io.Text")
documents = spark.read.json(sys.argv[1], schema="id LONG, body STRING", mode="FAILFAST")
print(lines.count(), documents.where(documents.body == "\\u00e9\\n\\u2028").count())
"""

pytestmark = SPARK_MARKS


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def spark(tmp_path):
    with SparkCluster(tmp_path) as cluster:
        yield cluster


def wait_while_running(process, condition, description):
    def check_condition():
        assert process.status is None, f"the process exited while waiting for {description}\n{process.stderr}"
        return condition()
    return wait_until(check_condition, description, TIMEOUT_SECONDS)


def test_hadoop_reader_counts_match_manifest(db, rowfold, spark):
    rowfold.configure({"item": db.create_items(5000, "'\u00e9\\n\u2028'") | {"shards": 3}})
    document_count = rowfold.export().manifest["documents"]
    (spark.directory / "reader.py").write_text(READER_SCRIPT)
    reader = spark.submit_job("local[1]", "reader.py", (rowfold.get_dataset_directory() / "latest").as_uri())
    assert reader.wait(timeout=TIMEOUT_SECONDS).stdout.split() == [str(document_count)] * 2 == ["5000"] * 2


def test_launcher_recovers_from_executor_loss(db, rowfold, spark):
    master = spark.start_daemon("master.Master")
    datasets = {"item": db.create_items(6000) | {"shards": 12}}
    rowfold.configure(datasets)
    exported_run = rowfold.export()
    rowfold.configure(datasets, source={"max_rows_per_second": 500})
    master_url = wait_while_running(master, lambda: re.search(r"master at (spark://\S+)\n", master.stderr),
                                    "the master URL")[1]
    worker = spark.start_daemon("worker.Worker", "--cores", 2, "--memory", "1g",
                                "--work-dir", spark.directory, master_url)
    mount_path = spark.directory / "a mount; $HOME"
    mount_path.symlink_to(rowfold.get_dataset_directory())
    launcher = spark.submit_job(
        master_url, "--executor-cores", 1, "--executor-memory", "512m",
        "--conf", "spark.scheduler.minRegisteredResourcesRatio=1", "--conf", "spark.cores.max=2",
        REPOSITORY / "etc" / "spark_export.py", "item", "--parts", 4, "--rowfold", BINARY,
        "--config", rowfold.config_path, "--worker-folder", mount_path)

    def get_active_executors():
        return [pid for pid, command in get_descendants(worker.pid).items()
                if "--executor-id" in command
                and any(str(BINARY) in child_command for child_command in get_descendants(pid).values())]

    def get_executors_if_both_active():
        return len(executor_pids := get_active_executors()) == 2 and executor_pids

    wait_while_running(launcher, rowfold.list_unfinished_parts, "the first part file")
    kill_process_tree(wait_while_running(launcher, get_executors_if_both_active, "2 active executors")[0])

    launcher.wait(timeout=TIMEOUT_SECONDS)
    run = rowfold.read_latest_run()
    assert "Lost task" in launcher.stderr and launcher.stdout.splitlines()[-1] == str(run.directory)
    assert run.parts == exported_run.parts and run.manifest["snapshot"] == "per-shard"
