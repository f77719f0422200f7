"""`check` reports all errors in one pass, and the SQL in its hints runs as printed."""

import re

import pytest

from harness.rowfold import BINARY
from kafka import MockKafka

PARENT_CHILD_DATASET = """
parent:
  table: parent
  shards: 4
  fields: [id, {children: {many: child, join: {parent_id: id}}}]
"""


def create_parent_child_tables(db, child_count=20):
    db.execute("CREATE TABLE parent (id INT PRIMARY KEY, updated_at DATETIME);"
               "CREATE TABLE child (id INT PRIMARY KEY, parent_id INT)")
    db.fill_table("parent", 100, "n, NOW()")
    db.fill_table("child", child_count, "n, n % 100")


def apply_hints(db, report, statement_prefix):
    """Executes each SQL hint in `report` that starts with `statement_prefix`."""
    statements = re.findall(rf"{statement_prefix} [^;\n]*", report)
    assert statements, report
    for statement in statements:
        db.execute(statement)


@pytest.mark.skip_if_trait("select-only", "`check` warns about the missing grants")
def test_valid_config_prints_plan_and_writes_nothing(db, rowfold):
    create_parent_child_tables(db)
    db.execute("CREATE INDEX by_parent ON child (parent_id)")
    rowfold.configure(PARENT_CHILD_DATASET)
    report = rowfold.run("check").stdout
    assert re.search(r"100 documents and .* in 4 shards", report)
    assert "`child`: by binlog, within 100 ms" in report
    assert "warning" not in report and "PROBLEM" not in report
    assert not rowfold.data_dir.exists()


def test_all_schema_and_environment_errors_are_reported_together(db, rowfold):
    create_parent_child_tables(db)
    (rowfold.directory / "file").touch()
    rowfold.configure("""
        parent:
          table: parent
          where: nonsense = 1
          fields: [id, updatd_at, {children: {many: child, join: {parent: id}}}]
        other: {table: chld}
        """, data_dir="file/data", http={"listen": "0.0.0.0:8460"})
    process = rowfold.run("check", status=2)
    error_lines = [line for line in process.stdout.splitlines() if "PROBLEM" in line]
    expected_texts = ["nonsense", "did you mean `updated_at`", "did you mean `parent_id`",
                      "did you mean `child`", "is not a directory", "set http.token"]
    assert len(error_lines) == len(expected_texts), process.stdout
    for error_line, text in zip(error_lines, expected_texts):
        assert text in error_line
    assert "6 problems" in process.stderr


def test_index_hint_fixes_unindexed_join(db, rowfold):
    create_parent_child_tables(db, child_count=70_000)
    rowfold.configure(PARENT_CHILD_DATASET)
    apply_hints(db, rowfold.run("check", status=1).stdout, "CREATE INDEX")
    assert "CREATE INDEX" not in rowfold.run("check").stdout


def test_grant_hints_fix_missing_privileges(db, rowfold):
    create_parent_child_tables(db)
    account = db.create_account("USAGE")
    db.execute(f"GRANT SELECT ON parent TO {account['user']}")
    rowfold.configure(PARENT_CHILD_DATASET, source=account, feed={"changes": "binlog"})
    apply_hints(db, rowfold.run("check", status=2).stdout, "GRANT")
    report = rowfold.run("check").stdout
    assert "follows changes by binlog" in report
    apply_hints(db, report, "GRANT LOCK TABLES")
    assert "GRANT" not in rowfold.run("check").stdout


def test_maximum_latency_is_reported_per_table_without_binlog(db, rowfold):
    create_parent_child_tables(db)
    db.set_global("binlog_format", "STATEMENT")
    rowfold.configure(PARENT_CHILD_DATASET, feed={"sweep": "5m"})
    report = rowfold.run("check").stdout
    assert re.search("by poll, which is slower.*binlog_format", report)
    assert "by polling `updated_at`, within 10 s; deletes and moves by sweep, within 5 min" in report
    assert "`child`: by sweep, within 5 min" in report
    assert "each poll scans `parent`" in report


def test_non_unique_key_is_error(db, rowfold):
    create_parent_child_tables(db, child_count=200)
    rowfold.configure({"child": {"table": "child", "key": "parent_id"}})
    assert "not unique" in rowfold.run("check", status=1).stdout


def test_unreachable_database_does_not_skip_other_checks(rowfold):
    rowfold.configure(PARENT_CHILD_DATASET, source={"socket": "/nowhere/socket"})
    report = rowfold.run("check", status=1).stdout
    assert "cannot connect" in report and "free" in report


def test_kafka_topics_and_public_url_are_checked(db, rowfold):
    create_parent_child_tables(db)
    with MockKafka(BINARY.with_name("mock_kafka")) as kafka:
        kafka.create_topic("parent", 3)
        settings = {"kafka": {"bootstrap.servers": kafka.address}}
        rowfold.configure(PARENT_CHILD_DATASET, **settings)
        report = rowfold.run("check").stdout
        assert "`parent` has 3 partitions" in report
        assert "consumers on other machines cannot reach" in report

        kafka.stop_broker()
        rowfold.configure(PARENT_CHILD_DATASET, http={"public_url": "https://rowfold.example"}, **settings)
        report = rowfold.run("check", status=1).stdout
        assert "kafka.bootstrap.servers" in report
        assert "cannot reach\n" not in report


def test_all_config_file_errors_are_reported_together(rowfold):
    rowfold.configure("""
        a: {table: a, shard: 3, fields: [{b: {many: b, join: {x: y}, limit: few}}, {c: {column: c, as: int}}]}
        d: {table: d, schedule: nightly}
        """, compression="bzip2", treads=4)
    report = rowfold.run("check", status=2).stdout
    for text in ("`threads`", "`bzip2`", "`shards`", "`few`", "`int`", "`nightly`"):
        assert re.search(rf"PROBLEM  rowfold.yaml:\d+: .*{text}", report), report
    assert report.count("PROBLEM") == 6
