"""The arguments of `push`, its network failures, and the deliveries that `export` makes."""

import http.server
import json
import os
import time

import pytest

from harness.destinations import DATE, EARLIER_RUN, LATER_RUN
from harness.mock_hosts import LoopbackServer, make_run
from servers import reserve_port


@pytest.fixture
def destination_kind():
    return "path"


@pytest.mark.parametrize(("options", "message"), [
    (["--to", "gs://bucket/lake"], "`gs:` is an unknown scheme"),
    (["--to", "s3://key:hunter2@bucket"], "credentials are read from the environment"),
    (["--to", "s3://bucket"], "requires AWS_ACCESS_KEY_ID"),
    (["--to", "lake", "--format", "orc"], "--format must be"),
    (["--to", "lake", "--compression", "snappy"], "needs --format parquet"),
    (["--to", "lake", "--keep", "0"], "--keep must be"),
    ([], "usage: rowfold push"),
])
def test_invalid_arguments_exit_2(pusher, options, message):
    environment = {"AWS_ACCESS_KEY_ID": "", "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{reserve_port()}"}
    log = pusher.rowfold.run("push", pusher.get_run_directory(EARLIER_RUN), *options, status=2,
                             environment=environment).stderr
    assert message in log and "hunter2" not in log


@pytest.mark.parametrize(("name", "message"),
                         [("_SUCCESS", "not a finished run"), ("part-00002.jsonl", "cannot open")])
def test_an_incomplete_run_is_rejected(pusher, destination, name, message):
    (pusher.get_run_directory(EARLIER_RUN) / name).unlink()
    assert message in pusher.run(EARLIER_RUN, destination, status=1).stderr
    assert destination.list_dates() == []


def test_a_run_without_a_schema_cannot_become_parquet(pusher, destination):
    assert "has no schema" in pusher.run(EARLIER_RUN, destination, "--format", "parquet", status=1).stderr


def test_only_abandoned_staging_directories_are_removed(pusher, destination):
    for day in (3, 4):
        run = make_run(f"2020-01-0{day}")
        (pusher.get_run_directory(run) / "part-00002.jsonl").unlink()
        pusher.run(run, destination, status=1)
    work_directory = destination.directory / "item" / ".rowfold"
    for path in work_directory.glob("2020-01-03*/**"):
        os.utime(path, (0, time.time() - 25 * 3600))
    pusher.run(LATER_RUN, destination)
    assert [path.name[:10] for path in work_directory.iterdir()] == ["2020-01-04"]


class _EchoHandler(http.server.BaseHTTPRequestHandler):
    """Reports a retryable exception whose message is the request's URL."""

    def do_GET(self):
        self.server.request_count += 1
        exception = {"exception": "StandbyException", "message": self.path}
        body = json.dumps({"RemoteException": exception}).encode()
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_token_reaches_no_log_and_no_proxy(pusher):
    with LoopbackServer(_EchoHandler) as name_node, LoopbackServer(_EchoHandler) as proxy:
        name_node.request_count = proxy.request_count = 0
        url = f"webhdfs://127.0.0.1:{reserve_port()},{name_node.url.removeprefix('http://')}/lake"
        log = pusher.rowfold.run(
            "push", pusher.get_run_directory(EARLIER_RUN), "--to", url, "--retry-timeout", "1ms",
            "--log-level", "debug",
            status=1, environment={"ROWFOLD_HDFS_TOKEN": "hunter2", "http_proxy": proxy.url, "no_proxy": "",
                                   "NO_PROXY": ""}).stderr
    assert (name_node.request_count, proxy.request_count) == (2, 0)
    assert "delegation=***" in log and "hunter2" not in log


@pytest.fixture
def exporter(rowfold, db, destination):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY); INSERT INTO item VALUES (1), (2)")
    rowfold.configure({"item": {"table": "item"}, "other": {"table": "item"}},
                      destinations={"lake": {"url": destination.url, "datasets": ["item"]}})
    return rowfold


def edit_latest_manifest(rowfold, **members):
    run = rowfold.read_latest_run()
    (run.directory / "_manifest.json").write_text(json.dumps(run.manifest | members))
    return run.directory


def test_the_next_export_delivers_what_a_failure_left(exporter, destination):
    destination.directory.write_text("a file in place of the directory")
    assert "the next export retries" in exporter.run("export").stderr
    run_directory = edit_latest_manifest(exporter, run=DATE)
    run_directory.rename(run_directory.with_name(DATE))
    destination.directory.unlink()
    latest_run = exporter.export()
    assert destination.list_dates() == [DATE, latest_run.manifest["run"][:10]]
    assert destination.list_files("other") == []
    assert f"dt={DATE}" not in exporter.run("export").stderr


def test_a_later_export_replaces_the_partition_after_the_clock_stepped_back(exporter, destination, pusher):
    date = exporter.export().manifest["run"][:10]
    run_directory = edit_latest_manifest(exporter, snapshot_time="2999-01-01T00:00:00.000Z")
    pusher.rowfold.run("push", run_directory, "--to", destination.url)
    assert b"2999" in destination.read_partition(date)["_manifest.json"]
    manifest = exporter.export().manifest
    assert json.loads(destination.read_partition(manifest["run"][:10])["_manifest.json"])["sequence"] == 2
