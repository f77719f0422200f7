"""Spark, given only the printed statements, reads every value of a delivered run."""

import pyarrow.parquet
import pytest

import typed_table
from harness.sources import FLAVORS
from harness.spark import SPARK_MARKS, TIMEOUT_SECONDS, SparkCluster
from typed_values import convert_documents, push_run

# Creates the table of each FORMAT.sql, and copies its rows to FORMAT.rows. The time zone has a daylight
# saving gap. Spark includes Hive's parser, which checks hive.sql.
READER_SCRIPT = """
from pathlib import Path
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map={
    "spark.sql.session.timeZone": "America/New_York", "spark.sql.shuffle.partitions": "1",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED"}).getOrCreate()
print(spark.version)
for name in ("jsonl", "parquet"):
    for statement in Path(f"{name}.sql").read_text().split(";")[:-1]:
        spark.sql(statement)
    spark.table("typed").coalesce(1).write.parquet(f"{name}.rows")
    print(spark.sql("SELECT count(*) FROM typed WHERE uint64 > 1 AND text >= ''").first()[0])
    spark.sql("DROP TABLE typed")
spark._jvm.org.apache.hadoop.hive.ql.parse.ParseDriver().parse(Path("hive.sql").read_text().split(";")[0])
"""

pytestmark = SPARK_MARKS


@pytest.fixture
def flavor():
    return FLAVORS[0]


def test_spark_reads_every_value_as_json_and_as_parquet(db, rowfold, tmp_path):
    typed_table.create_tables(db)
    # The last row's lists span several pages.
    db.fill_table("child", 130_000, f"n + 10, {typed_table.ROW_COUNT - 1}, n % 9, n % 100, NULL")
    fields = [*typed_table.DATASET["fields"], {"a` 'b": "id"}]
    rowfold.configure({"typed": typed_table.DATASET | {"fields": fields}})
    run = rowfold.export()
    for name in ("jsonl", "parquet"):
        partition = push_run(rowfold, run, "--format", name)
        destination = (tmp_path / "lake").rename(tmp_path / f"{name} o'clock;$x")
        arguments = ("schema", run.directory, "--as", name, "--location", destination)
        (tmp_path / f"{name}.sql").write_text(rowfold.run(*arguments, "--format", "spark").stdout)
    # Without a configuration, Hive's parser accepts only plain names.
    rowfold.configure({"typed": typed_table.DATASET})
    (tmp_path / "hive.sql").write_text(
        rowfold.run("schema", "typed", "--format", "hive", "--location", destination).stdout)
    (tmp_path / "reader.py").write_text(READER_SCRIPT)
    with SparkCluster(tmp_path) as spark:
        reader = spark.submit_job("local[1]", "reader.py").wait(timeout=TIMEOUT_SECONDS)

    spark_version, *match_counts = reader.stdout.split()
    assert match_counts == ["2", "2"]
    # `schema` warns of this.
    rounded_columns = {("jsonl", "decimal65")} if spark_version.startswith("3.") else set()
    expected = [row | {"dt": partition.name.removeprefix("dt=")} for row in convert_documents(run)]
    for name in ("jsonl", "parquet"):
        rows = sorted(pyarrow.parquet.read_table(tmp_path / f"{name}.rows").to_pylist(),
                      key=lambda row: row["id"])
        assert len(rows) == len(expected)
        differences = {(name, field): (str(row[field])[:80], str(value)[:80])
                       for row, expected_row in zip(rows, expected)
                       for field, value in expected_row.items() if row[field] != value}
        assert differences.keys() <= rounded_columns, differences
