"""Passwords appear in no log, error or file that rowfold writes."""

import pytest

from harness.database import PASSWORD
from harness.service import Service


def assert_password_not_leaked(rowfold):
    # The directory contains each process's stdout and stderr as well as the data.
    files = [path for path in rowfold.directory.rglob("*") if path.is_file() and path != rowfold.config_path]
    assert files
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("log_arguments", [[], ["--log-format", "json"]], ids=["text", "json"])
@pytest.mark.parametrize("source, expected_status", [
    ({}, 0), ({"password": PASSWORD + "-wrong"}, 1), ({"socket": "absent.socket"}, 1),
], ids=["accepted", "rejected", "unreachable"])
def test_export_does_not_leak_password(db, rowfold, source, expected_status, log_arguments):
    rowfold.configure({"item": db.create_items(3)}, source=db.create_account() | source)
    rowfold.run("export", *log_arguments, status=expected_status)
    assert_password_not_leaked(rowfold)


def test_unfinished_run_does_not_contain_password(db, rowfold):
    source = db.create_account() | {"password": "${DB_PASSWORD:-%s}" % PASSWORD, "max_rows_per_second": 1500}
    rowfold.configure({"item": db.create_items(6000) | {"shards": 20}}, source=source)
    rowfold.start_export_and_wait_for_parts(1).kill()
    assert_password_not_leaked(rowfold)


@pytest.mark.parametrize("line_template", [
    "pasword: %s", "password: [%s]", 'password: "%s', "password: %s${", "password: %s: x",
    "password: x\n  password: %s",
])
def test_config_error_on_password_line_does_not_leak_password(rowfold, line_template):
    rowfold.config_path.write_text(
        f"source:\n  socket: absent.socket\n  {line_template % PASSWORD}\ndatasets:\n  t: {{table: t}}\n")
    rowfold.start("export").wait(1, 2)
    assert_password_not_leaked(rowfold)


def test_service_and_check_do_not_leak_secrets(db, rowfold):
    service = Service(rowfold)
    service.configure({"item": db.create_items(3)}, changes="auto", http={"token": f"token-{PASSWORD}"},
                      source=db.create_account())
    rowfold.run("check")
    service.start()
    for path in ("/", "/status", "/healthz", "/metrics", "/failed", "/documents/item/1"):
        assert PASSWORD.encode() not in service.send_request("GET", path).body
    service.get("/status", 401, token=f"not-{PASSWORD}")
    service.stop()
    assert_password_not_leaked(rowfold)
