"""`--log-level debug` logs each SQL statement with its connection id and duration."""

import re

import pytest

from harness.database import PASSWORD

STATEMENT_LINE = re.compile(
    r"SQL on connection (?P<connection_id>\d+), (?P<duration_ms>[\d.]+) ms"
    r"(?:, error (?P<error>\d+))?: (?P<sql>.*)")


def export_and_parse_statements(rowfold, status=0):
    stderr = rowfold.run("export", "--log-level", "debug", status=status).stderr
    return list(STATEMENT_LINE.finditer(stderr))


def test_statements_are_logged_with_connection_id_and_duration(db, rowfold):
    rowfold.configure({"item": db.create_items(1) | {"where": "SLEEP(0.1) = 0"}})
    statements = export_and_parse_statements(rowfold)
    session_ids = [line["connection_id"] for line in statements if line["sql"].startswith("SET NAMES")]
    assert len(session_ids) == len(set(session_ids)) > 0
    assert {line["connection_id"] for line in statements} == set(session_ids)
    assert max(float(line["duration_ms"]) for line in statements if "SLEEP(0.1)" in line["sql"]) >= 100


def test_long_statement_is_truncated(db, rowfold):
    rowfold.configure({"item": db.create_items(3) | {"where": f"'{'x' * 5000}' <> ''"}})
    statements = [line["sql"] for line in export_and_parse_statements(rowfold)]
    assert any("xxx..." in sql for sql in statements)
    assert max(map(len, statements)) == 300 + len("...")


def test_failed_statement_is_logged_with_error_number(db, rowfold):
    rowfold.configure({"item": db.create_items(3) | {"where": "missing_column = 1"}})
    statements = export_and_parse_statements(rowfold, status=2)
    assert "1054" in {line["error"] for line in statements if "missing_column" in line["sql"]}


def test_statements_are_not_logged_by_default(db, rowfold):
    rowfold.configure({"item": db.create_items(3)})
    assert "SQL on connection" not in rowfold.run("export").stderr


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize("command", ["export", "check"])
def test_password_is_not_logged(db, rowfold, command, log_format):
    rowfold.configure({"item": db.create_items(3)}, source=db.create_account())
    result = rowfold.run(command, "--log-level", "debug", "--log-format", log_format)
    assert "SQL on connection" in result.stderr
    assert PASSWORD not in result.stdout + result.stderr
