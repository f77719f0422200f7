"""The limits in docs/limits.md: input over a limit is rejected, and input at the limit uses bounded
resources.

The program runs under memory and CPU time limits that unbounded work would exceed.
"""

import contextlib
import http.server
import json
import os
import resource
import select
import threading

import pytest

from harness.rowfold import BINARY
from harness.service import Service

KIB, MIB = 1 << 10, 1 << 20
# A sanitizer reserves terabytes of address space and multiplies CPU time, so its builds run without limits.
IS_SANITIZED = b"san_init" in BINARY.read_bytes()
SOURCE_CONFIG = "source: {socket: '${DB_SOCKET}', user: root, database: '${DB_NAME}'}\nthreads: 2\n"


def build_prlimit_wrapper(memory_mib=256):
    return () if IS_SANITIZED else ("prlimit", f"--data={memory_mib * MIB}", "--cpu=5")


@pytest.fixture
def flavor():
    return "mariadb"


def repeat_template(template, count, separator=", "):
    return separator.join(template.replace("#", str(n)) for n in range(count))


def build_item_yaml(settings):
    return f"datasets:\n  item:\n    table: item\n    {settings}\n"


def build_fields_yaml(extra_fields):
    return build_item_yaml(f"fields: {{id: id, {extra_fields}}}")


def build_nested_yaml(depth):
    return build_fields_yaml("deep: " + "{one: item, join: {id: id}, value: " * depth + "id" + "}" * depth)


def build_alias_doubling_yaml(level_count):
    """Each level is an object with two aliases of the previous level, so the size doubles per level."""
    return build_fields_yaml("f0: &f0 id, "
                             + ", ".join(f"f{n + 1}: &f{n + 1} {{fields: {{a: *f{n}, b: *f{n}}}}}"
                                         for n in range(level_count)))


def build_padded_yaml(file_size):
    """Returns a dataset that, after SOURCE_CONFIG, makes the file `file_size` bytes, mostly on one line."""
    return build_item_yaml("where: id >"
                           + "0".rjust(file_size - len(SOURCE_CONFIG + build_item_yaml("where: id >"))))


CHILD_FIELD_TEMPLATE = "f#: {many: item, join: {id: id}, value: id}"
WIDE_OBJECT_FIELD = "wide: &wide {fields: {" + repeat_template("f#: id", 999) + "}}, "

WITHIN_LIMIT_CASES = {
    "file_size": lambda: build_padded_yaml(MIB),
    "aliases": lambda: build_alias_doubling_yaml(14),
    "environment": lambda: build_item_yaml("where: id > ${SPACES}" + "${SPACES}" * 70 + "0"),
    "nesting": lambda: build_item_yaml("fields: " + "[" * 98 + "id" + "]" * 98),
    "node_depth": lambda: build_nested_yaml(16),
    "nodes": lambda: build_fields_yaml(repeat_template(CHILD_FIELD_TEMPLATE, 1999)),
    "literal_fields": lambda: build_fields_yaml(repeat_template("f#: id", 80_000)),
    "fields_by_alias": lambda: build_fields_yaml(WIDE_OBJECT_FIELD + repeat_template("w#: *wide", 98)),
    "fields_under_a_long_name": lambda: build_fields_yaml(
        "? " + "n" * 500_000 + " : {fields: {" + repeat_template("f#: id", 40_000) + "}}"),
    "names": lambda: build_item_yaml("omit: " + "body," * 4095 + "body"),
    "datasets": lambda: build_item_yaml("") + repeat_template("  d#: {table: item}", 40_000, "\n"),
}

OVER_LIMIT_CASES = {
    "file_size": (lambda: build_padded_yaml(MIB + 1), "larger than the limit of 1 MiB"),
    "aliases": (lambda: build_alias_doubling_yaml(40), "more than 8 MiB"),
    "environment": (lambda: build_item_yaml("where: " + "${SPACES}" * 100_000), "more than 8 MiB"),
    "environment_by_alias": (lambda: build_fields_yaml("a: &a '${SPACES}', "
                                                       + repeat_template("f#: *a", 50_000)),
                             "more than 8 MiB"),
    "nesting": (lambda: build_item_yaml("fields: " + "[" * 99 + "id" + "]" * 99), "more than 100 deep"),
    "unterminated_nesting": (lambda: build_item_yaml("fields: " + "[" * 1_000_000), "more than 100 deep"),
    "nesting_by_alias": (
        lambda: build_item_yaml(f"fields: [&a {'[' * 60}id{']' * 60}, {'[' * 60}*a{']' * 60}]"),
        "more than 100 deep"),
    "node_depth": (lambda: build_nested_yaml(17), "at most 16 deep"),
    "nodes": (lambda: build_fields_yaml(repeat_template(CHILD_FIELD_TEMPLATE, 2000)), "at most 2000 nodes"),
    "fields": (lambda: build_fields_yaml(WIDE_OBJECT_FIELD + repeat_template("w#: *wide", 99)),
               "at most 100000 fields"),
    "fields_by_lookup": (lambda: "dictionaries: {d: {table: item, fields: {"
                         + repeat_template("f#: id", 50_000)
                         + "}}}\n" + build_fields_yaml(repeat_template("f#: {lookup: d, by: id}", 1900)),
                         "at most 200000"),
    "names": (lambda: build_item_yaml("omit: " + "body," * 4096 + "body"), "at most 4096 names"),
    "repeated_wildcards": (lambda: build_item_yaml("fields: [" + "'*', " * 90_000 + "id, body]"),
                           '"*" is repeated'),
    "repeated_keys": (lambda: build_item_yaml("") + "threads: 2\n" * 90_000, "`threads` is repeated"),
    "long_unknown_column": (lambda: build_fields_yaml("a: body" + "y" * 500_000), "did you mean `body`?"),
    "name": (lambda: f"datasets: {{{'n' * 201}: {{table: item}}}}", "at most 200 bytes"),
    "shards": (lambda: build_item_yaml("shards: 100000"), "at most 99999"),
    "max_document": (lambda: build_item_yaml("") + "max_document: 1025MiB", f"at most {1024 * MIB} bytes"),
}


@pytest.fixture
def config_runner(db, rowfold):
    db.create_items(1)
    environment = {"DB_SOCKET": str(db.server.socket), "DB_NAME": db.name, "SPACES": " " * 100_000}

    def run_with_config(config_text, *arguments, source=SOURCE_CONFIG, status=0):
        rowfold.config_path.write_text(source + config_text)
        return rowfold.run(*arguments, status=status, environment=environment,
                           wrapper=build_prlimit_wrapper())
    return run_with_config


@pytest.mark.parametrize("case_name", WITHIN_LIMIT_CASES)
def test_config_within_limit_is_accepted(config_runner, case_name):
    assert json.loads(config_runner(WITHIN_LIMIT_CASES[case_name](), "show", "item", 1).stdout)["id"] == 1


@pytest.mark.parametrize("case_name", OVER_LIMIT_CASES)
def test_config_over_limit_is_rejected(config_runner, case_name):
    build_config, expected_error = OVER_LIMIT_CASES[case_name]
    error = config_runner(build_config(), "show", "item", 1, status=2).stderr
    assert "rowfold.yaml" in error and expected_error in error


def test_thread_count_over_limit_is_rejected(config_runner):
    source = SOURCE_CONFIG.replace("threads: 2", "threads: 1025")
    assert "at most 1024" in config_runner(build_item_yaml(""), "export", source=source, status=2).stderr


def test_check_limits_the_number_of_reported_errors(config_runner):
    report = config_runner(build_item_yaml("") + repeat_template("unknown#: 1", 60_000, "\n"), "check",
                           status=2).stdout
    assert report.count("unknown key") == 101


def test_infinite_files_are_rejected_at_size_limit(config_runner):
    expected_error = "/dev/zero is larger than the limit of 1 MiB"
    assert expected_error in config_runner("", "export", "-c", "/dev/zero", status=2).stderr
    source = "source: {defaults_file: /dev/zero}\n"
    assert expected_error in config_runner(build_item_yaml(""), "export", source=source, status=2).stderr
    https_config = "http: {tls_cert: /dev/zero, tls_key: key}"
    assert expected_error in config_runner(build_item_yaml("") + https_config, "serve", status=2).stderr


def test_oversized_document_fails_within_memory_limit(db, rowfold):
    db.execute("CREATE TABLE part (id INT PRIMARY KEY, item_id INT, KEY (item_id))")
    db.fill_table("part", 4000, "n, 1")
    parts = {"many": "part", "join": {"item_id": "id"}, "value": {"sql": "REPEAT('x', 100000)"}}
    dataset = db.create_items(1) | {"fields": ["id", {"parts": parts}]}
    rowfold.configure({"item": dataset}, max_document="4MiB")
    assert "max_document" in rowfold.run("show", "item", 1, status=1,
                                         wrapper=build_prlimit_wrapper(128)).stderr


@pytest.fixture
def resend_runner(db, rowfold):
    db.execute("CREATE TABLE word (name VARCHAR(9) PRIMARY KEY);"
               "CREATE TABLE pair (a INT, b INT, PRIMARY KEY (a, b))")
    rowfold.configure({"item": db.create_items(1), "word": {"table": "word"}, "pair": {"table": "pair"}})
    rowfold.export()

    def run_resend(dataset, keys, status):
        """`keys` is the text on stdin, or None for an infinite stream."""
        path = rowfold.directory / "keys"
        path.write_text(keys or "")
        redirect = ("sh", "-c", 'exec "$@" < "$0"', path if keys else "/dev/zero")
        return rowfold.run("resend", dataset, "-", status=status,
                           wrapper=(*redirect, *build_prlimit_wrapper(384)))
    return run_resend


def test_key_lists_over_limit_are_rejected(resend_runner):
    assert "larger than the limit of 64 MiB" in resend_runner("item", None, 1).stderr
    assert "at most 1000000 keys" in resend_runner("item", repeat_template("#", 1_000_001), 1).stderr
    assert "at most 64 KiB" in resend_runner("word", "k" * (64 * KIB + 1), 1).stderr
    assert "at most 64 KiB" in resend_runner("pair", '["' + '\\"' * MIB, 1).stderr


@pytest.mark.extended
def test_key_lists_with_duplicates_whitespace_and_long_keys_are_accepted(resend_runner):
    assert json.loads(resend_runner("item", ("1," * MIB).ljust(64 * MIB), 0).stdout) == {"sent": 1,
                                                                                         "deleted": []}
    assert json.loads(resend_runner("word", "k" * 64 * KIB, 0).stdout)["deleted"] == ["k" * 64 * KIB]


@pytest.mark.extended
def test_oversized_requests_are_rejected_and_service_remains_available(db, rowfold):
    service = Service(rowfold)
    service.initialize({"item": db.create_items(1)})
    # Most of this limit is thread stacks, which are reserved but not touched.
    service.start(wrapper=build_prlimit_wrapper(768))

    def send_raw_request(request):
        with service.open_socket(request.encode()) as connection:
            return int(connection.recv(KIB).split()[1])

    assert service.post("/resend/item?ids=" + "1," * 60 * KIB).json["sent"] == 1
    service.get("/status", headers={"X-Padding": "x" * 120 * KIB})
    assert send_raw_request("GET /".ljust(128 * KIB, "x")) == 414
    assert send_raw_request("GET /status HTTP/1.1\r\nX-Padding: ".ljust(128 * KIB, "x")) == 431
    assert send_raw_request("GET /status HTTP/1.1\r\n" + "A: b\r\n" * 5000) == 431
    assert "64 MiB" in service.post("/resend/item", (b" " * MIB for _ in range(800)), 413).json["error"]
    assert "64 KiB" in service.post("/resend/item", b"1" * 63 * MIB, 413).json["error"]
    assert service.post("/resend/item", "ids=1&" * 100_000).json["sent"] == 1
    service.stop()


def test_connection_over_limit_waits_until_others_close(db, rowfold):
    max_connections, (_, open_file_limit) = 4096, resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_file_limit < 2 * max_connections:
        pytest.skip("RLIMIT_NOFILE is below twice the connection limit")
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_file_limit, open_file_limit))
    service = Service(rowfold)
    service.initialize({"item": db.create_items(1)})
    service.start(wrapper=build_prlimit_wrapper(1280))
    request = b"GET /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with contextlib.ExitStack() as idle_connections:
        for _ in range(max_connections):
            idle_connections.enter_context(service.open_socket())
        with service.open_socket(request) as excess_connection:
            poller = select.poll()
            poller.register(excess_connection, select.POLLIN)
            assert not poller.poll(300)
            idle_connections.close()
            assert excess_connection.recv(KIB).startswith(b"HTTP/1.1 404")
    service.stop()


def test_manifest_parsing_is_bounded(db, rowfold):
    rowfold.configure({"item": db.create_items(1)})
    rowfold.export()
    [run] = rowfold.list_visible_runs()
    path = run / "_manifest.json"
    manifest = json.loads(path.read_text())

    def run_verify():
        return rowfold.run("verify", run, status=1, wrapper=build_prlimit_wrapper()).stdout

    # The maximum part count. The error about the totals shows that the manifest was parsed.
    manifest["files"] = [manifest["files"][0] | {"name": f"part-{n:05}.jsonl.gz"} for n in range(99_999)]
    path.write_text(json.dumps(manifest))
    assert "totals" in run_verify()
    path.write_text("[" + "{}," * 5_000_000 + "{}]")
    assert "more than 1000000 JSON values" in run_verify()
    os.truncate(path, 1024 * MIB)
    assert "larger than the limit of 64 MiB" in run_verify()


class InfiniteResponseHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while True:
                self.wfile.write(b" " * MIB)


def test_infinite_responses_are_rejected_at_size_limit(db, rowfold):
    rowfold.configure({"item": db.create_items(1)})
    rowfold.export()
    with http.server.HTTPServer(("127.0.0.1", 0), InfiniteResponseHandler) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}"
        pull = rowfold.run("pull", "item", "--from", url, "--to", "inbox", status=1,
                           wrapper=build_prlimit_wrapper())
        index = rowfold.run("index", "item", "--url", url, status=1, wrapper=build_prlimit_wrapper(640))
        host.shutdown()
    assert "larger than the limit of 32 MiB" in pull.stderr
    assert "larger than 256 MiB" in index.stderr
