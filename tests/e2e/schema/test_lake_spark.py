"""Spark, given only the printed statements, reads the runs from HDFS, and its views equal the database."""

import json
import random

import pyarrow.parquet
import pytest
import yaml

from harness import sakila
from harness.catalog import CATALOG_DIRECTORY, generate_catalog, load_catalog
from harness.destinations import REAL_SERVER_MARKS
from harness.rowfold import Rowfold
from harness.sources import FLAVORS
from harness.spark import SPARK_SKIP_MARK, TIMEOUT_SECONDS, SparkCluster
from typed_values import convert_value

FORMATS = ("jsonl", "parquet")
WRITE_ROUND_COUNT = 3

# Runs FORMAT.sql, and copies each table and its view to FORMAT/NAME. Hive's parser checks hive.sql.
READER_SCRIPT = """
import sys
from pathlib import Path
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map={
    "spark.sql.shuffle.partitions": "1", "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.codegen.wholeStage": "false"}).getOrCreate()
for file_format in ("jsonl", "parquet"):
    spark.sql(f"CREATE DATABASE {file_format}")
    spark.sql(f"USE {file_format}")
    for statement in Path(f"{file_format}.sql").read_text().split(";")[:-1]:
        spark.sql(statement)
    for dataset in sys.argv[1:]:
        for name in (dataset, f"{dataset}_current"):
            spark.table(name).drop("dt").coalesce(1).write.parquet(f"{file_format}/{name}")
for statement in Path("hive.sql").read_text().split(";"):
    if statement.strip().startswith("CREATE"):
        spark._jvm.org.apache.hadoop.hive.ql.parse.ParseDriver().parse(statement)
"""

# The key's columns differ only by case or a microsecond, and need escapes in the key's text.
KEYED_TABLE_SQL = r"""
CREATE TABLE keyed (
    name VARCHAR(20) COLLATE utf8mb4_bin, code VARBINARY(4), time DATETIME(6), amount DECIMAL(20,2),
    label VARCHAR(40) COLLATE utf8mb4_bin NOT NULL UNIQUE, counter INT NOT NULL DEFAULT 0,
    PRIMARY KEY (name, code, time, amount)) CHARSET utf8mb4;
INSERT INTO keyed (name, code, time, amount, label)
SELECT ELT(1 + film_id % 3, 'a', 'A', '"],\\é'), UNHEX(HEX(240 + film_id % 2)),
       TIMESTAMP '2020-01-02 03:04:05' + INTERVAL film_id % 5 MICROSECOND,
       123456789012345678 + film_id % 7 / 100,
       CONCAT(ELT(1 + film_id % 2, '["é', '["É'), film_id DIV 2)
FROM film WHERE film_id <= 210"""
KEYED_DATASETS = {"composite": {"table": "keyed"},
                  "labeled": {"table": "keyed", "key": ["label"], "fields": ["label", "counter"]}}

# `{rows}` selects a few random rows by the column that precedes it.
SAKILA_WRITES = [
    "UPDATE film SET rental_rate = rental_rate + 0.01 WHERE film_id {rows}",
    "UPDATE film SET film_id = film_id + 1000 WHERE film_id {rows} AND film_id <= 1000",
    "DELETE FROM film_actor WHERE film_id {rows}",
    "DELETE FROM payment WHERE customer_id {rows}",
    "UPDATE customer SET active = 1 - active, email = NULL WHERE customer_id {rows}",
    "UPDATE keyed SET counter = counter + 1 WHERE CRC32(label) {rows}",
    "UPDATE keyed SET amount = amount + 1, label = CONCAT(label, '+') WHERE CRC32(label) {rows}",
    "DELETE FROM keyed WHERE CRC32(label) {rows}"]
CATALOG_WRITES = [
    "UPDATE video SET title = CONCAT(title, '新') WHERE id {rows}",
    "UPDATE video SET status = 1 - status WHERE id {rows} AND status IN (0, 1)",
    "UPDATE tag SET name = CONCAT('#', name) WHERE id {rows}",
    "DELETE FROM video_stream WHERE video_id {rows}",
    "DELETE FROM album WHERE id {rows}"]

pytestmark = [*REAL_SERVER_MARKS, SPARK_SKIP_MARK]


@pytest.fixture
def flavor():
    return FLAVORS[0]


def sort_rows(rows, manifest):
    return sorted(rows, key=lambda row: [row[name] for name in manifest["key"]])


def deliver_database(directory, database, config, writes, hdfs):
    """Delivers a run and random writes in each format, and appends the statements to FORMAT.sql. Returns the
    manifest and the expected rows, by table or view."""
    rng = random.Random(database.name)
    url = f"webhdfs://127.0.0.1:{hdfs.http_ports[hdfs.active_index]}/spark"
    datasets = {name: dataset | {"shards": 2} for name, dataset in config["datasets"].items()}
    tables = {}

    def record_expected_rows(suffix):
        for name in datasets:
            manifest = json.loads((rowfold.get_dataset_directory(name) / "latest/_manifest.json").read_text())
            rows = [convert_value(manifest["schema"], str(document))
                    for document in rowfold.build_expected(name).values()]
            tables[name + suffix] = manifest, sort_rows(rows, manifest)

    def publish_random_writes():
        for statement in writes:
            database.execute(statement.format(rows=f"% 23 = {rng.randrange(23)}"))
        rowfold.run("feed", "--once", environment=hdfs.environment)

    def append_statements(script_name, *arguments):
        statements = rowfold.run("schema", *arguments).stdout
        assert "CREATE VIEW" in statements
        with (directory.parent / f"{script_name}.sql").open("a") as script:
            script.write(statements)

    directory.mkdir()
    with Rowfold(directory, database) as rowfold:
        rowfold.configure(datasets, config["dictionaries"], destinations={
            name: {"url": f"{url}/{name}", "format": name, "changes": "1m"} for name in FORMATS})
        rowfold.run("export", environment=hdfs.environment)
        publish_random_writes()  # The second run has these, so the views must skip them.
        rowfold.run("export", environment=hdfs.environment)
        record_expected_rows("")
        for _ in range(WRITE_ROUND_COUNT):
            publish_random_writes()
        record_expected_rows("_current")
        for name in datasets:
            assert tables[name][1] != tables[f"{name}_current"][1]
            for file_format in FORMATS:
                append_statements(file_format, name, "--format", "spark", "--as", file_format,
                                  "--location", f"{url}/{file_format}")
            append_statements("hive", rowfold.get_dataset_directory(name) / "latest", "--format", "hive")
    return tables


def test_spark_reads_the_runs_and_the_current_tables(server, db, hdfs_server, tmp_path):
    with sakila.load_database(server) as (database, config):
        database.execute(KEYED_TABLE_SQL)
        config["datasets"] |= KEYED_DATASETS
        tables = deliver_database(tmp_path / "sakila", database, config, SAKILA_WRITES, hdfs_server)
    generate_catalog(tmp_path, 2000)
    load_catalog(db, tmp_path)
    config = yaml.safe_load((CATALOG_DIRECTORY / "catalogue.yaml").read_text())
    tables |= deliver_database(tmp_path / "catalog", db, config, CATALOG_WRITES, hdfs_server)

    (tmp_path / "reader.py").write_text(READER_SCRIPT)
    with SparkCluster(tmp_path) as spark:
        datasets = [name for name in tables if not name.endswith("_current")]
        spark.submit_job("local[1]", "reader.py", *datasets).wait(timeout=TIMEOUT_SECONDS)
    for file_format in FORMATS:
        for name, (manifest, expected_rows) in tables.items():
            rows = sort_rows(pyarrow.parquet.read_table(tmp_path / file_format / name).to_pylist(), manifest)
            difference = next((pair for pair in zip(rows, expected_rows) if pair[0] != pair[1]), None)
            assert (len(rows), difference) == (len(expected_rows), None), f"{name} as {file_format}"
