"""Authentication, origin checks, path validation and TLS in `rowfold serve`."""

import json
import os
import re
import socket
import ssl
import subprocess

import pytest

from harness.preload import build_asan_environment
from harness.sources import make_certificate

TOKENS = {"token": "write-0123456789abcdef", "read_token": "read-0123456789abcdef"}
GET_PATHS = ("/status", "/metrics", "/healthz", "/failed", "/runs/item", "/runs/item/latest/_SUCCESS",
             "/documents/item/1")
POST_PATHS = ("/resend/item?ids=1", "/export/item", "/sweep/item", "/feed/pause", "/feed/resume",
              "/dictionaries/tag/refresh")


def test_routes_require_token_and_read_token_is_read_only(service, tagged_config):
    service.initialize(*tagged_config, http=TOKENS)
    service.start()
    valid_token = TOKENS["token"]
    for invalid_token in (None, valid_token[:-1], valid_token + "0", valid_token.upper()):
        for path in (*GET_PATHS, "/unknown"):
            assert "Bearer" in service.get(path, 401, token=invalid_token).headers["WWW-Authenticate"]
        for path in POST_PATHS:
            service.post(path, status=401, token=invalid_token)
    for path in GET_PATHS:
        service.get(path, token=TOKENS["read_token"])
    for path in POST_PATHS:
        service.post(path, status=403, token=TOKENS["read_token"])
    assert service.get("/", 401, token=None).body == service.get("/").body
    assert service.read_messages() == [] and len(service.list_runs()) == 1
    service.post("/resend/item?ids=1", token=None, headers={"Authorization": f"bearer {valid_token}"})
    for text in (service.log, service.get("/status").body.decode()):
        assert "0123456789abcdef" not in text


def send_request_as_nobody(service, method, path, token=""):
    """Returns the status and the body."""
    script = 'exec 3<>"/dev/tcp/127.0.0.1/$0"; cat >&3; cat <&3'
    response = subprocess.run(["bash", "-c", script, str(service.port)], user="nobody", cwd="/", check=True,
                              input=f"{method} {path} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n",
                              capture_output=True, text=True, timeout=30).stdout
    return int(response.split()[1]), response.partition("\n\n")[2]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a client as another account")
def test_other_local_account_needs_token_except_for_monitoring(service, tagged_config):
    service.initialize(*tagged_config)
    service.start()
    for method, paths in (("GET", (*GET_PATHS, "/", "/unknown")), ("POST", POST_PATHS)):
        for path in paths:
            status, body = send_request_as_nobody(service, method, path)
            assert status == (200 if path in ("/healthz", "/metrics") else 401), path
            assert status == 200 or re.search("runs as uid .* set http.token", json.loads(body)["error"])
    assert service.get_status()["feed"]["state"] == "running"

    service.configure(*tagged_config, http=TOKENS)
    assert service.reload().startswith("reloaded")
    assert send_request_as_nobody(service, "GET", "/documents/item/1", TOKENS["read_token"])[0] == 200


def test_proxied_request_needs_token(item_service):
    for header in ("Forwarded", "X-Forwarded-For", "x-real-ip", "Via"):
        assert "proxy" in item_service.get("/documents/item/1", 401, headers={header: "proxy"}).json["error"]
        item_service.get("/metrics", headers={header: "proxy"})


def test_read_token_alone_requires_token_from_every_account(db, service):
    service.initialize({"item": db.create_items(1)}, http={"read_token": TOKENS["read_token"]})
    service.start(feed_state=None)
    service.get("/runs/item", 401)
    service.get("/runs/item", token=TOKENS["read_token"])
    service.post("/feed/pause", status=401)


def test_blank_read_token_does_not_authenticate(db, service):
    service.initialize({"item": db.create_items(1)}, http={**TOKENS, "read_token": " "})
    service.start()
    for blank_token in ("", " ", "\t"):
        service.get("/status", 401, token=None, headers={"Authorization": f"Bearer {blank_token}"})
    service.get("/runs/item/")


def test_non_loopback_address_requires_token(db, rowfold, service):
    service.configure({"item": db.create_items(1)}, http={"listen": "0.0.0.0:0"})
    assert "token" in rowfold.run("serve", status=2).stderr


def test_cross_origin_requests_are_rejected(db, service):
    service.initialize({"item": db.create_items(5)}, http={"public_url": "https://feed.invalid"})
    port = service.start().port
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"},
                    {"Origin": f"{service.url}.other.invalid"}, {"Host": f"other.invalid:{port}"},
                    {"Host": "localhost.other.invalid"}, {"Host": "127.0.0.1.other.invalid"},
                    {"Host": f"other.invalid:{port}", "Origin": f"http://other.invalid:{port}"}):
        service.get("/status", 403, headers=headers)
        service.post("/resend/item?ids=1", status=403, headers=headers)
    assert service.read_messages() == []
    for headers in ({"Origin": service.url}, {"Host": f"[::1]:{port}"},
                    {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"},
                    {"Host": "feed.invalid", "Origin": "https://feed.invalid"}):
        service.post("/resend/item?ids=1", headers=headers)


def test_path_traversal_is_rejected(rowfold, item_service):
    run = rowfold.read_latest_run()
    part_name = run.files[0]["name"]
    (run.directory / "notes").write_text("private")
    (rowfold.get_dataset_directory() / "linked").symlink_to(rowfold.directory)
    for path in ("/runs/item/latest/../../../../rowfold.yaml", "/runs/item/latest/notes",
                 "/runs/item/latest/..%2F..%2F..%2F..%2Frowfold.yaml", "/runs/item/..%2F..%2F../rowfold.yaml",
                 "/runs/item/%2E%2E/item", "/runs/item/latest/.", "/runs/item/linked/rowfold.yaml",
                 f"/runs/item/latest/{part_name}%00.txt", f"/runs/item/latest%00/{part_name}",
                 f"/runs/item/latest%2F{part_name}", f"/runs/item/..%2Fitem%2Flatest/{part_name}",
                 "/refs/..%2F..%2Frowfold.yaml", "/documents/item/1%00", "/runs/item/latest/%",
                 "/runs/item%00"):
        assert item_service.send_request("GET", path).status in (400, 404), path

    item_service.get(f"/runs/item/latest/{part_name}")
    (run.directory / part_name).unlink()
    (run.directory / part_name).symlink_to(rowfold.config_path)
    item_service.get(f"/runs/item/latest/{part_name}", 404)


def test_https_serves_api_and_files_and_rejects_plaintext(db, rowfold, service):
    make_certificate(rowfold.directory / "server")
    service.initialize({"item": db.create_items(5)},
                       http={"tls_cert": "server.pem", "tls_key": "server.key", **TOKENS})
    service.tls_context = ssl.create_default_context(cafile=rowfold.directory / "server.pem")
    assert service.start().url.startswith("https:")
    assert service.post("/resend/item", "1", headers={"Origin": service.url}).json["sent"] == 1
    manifest = service.get("/runs/item/latest/_manifest.json", 206, headers={"Range": "bytes=3-"}).body
    assert manifest == (rowfold.read_latest_run().directory / "_manifest.json").read_bytes()[3:]
    service.tls_context = None
    with pytest.raises(ConnectionError):
        service.get_status()


def create_legacy_tls_context(protocol, maximum_version):
    context = ssl.SSLContext(protocol)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, maximum_version
    return context


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
def test_https_server_requires_tls_1_2(db, rowfold, service):
    make_certificate(rowfold.directory / "server")
    service.initialize({"item": db.create_items(1)}, http={"tls_cert": "server.pem", "tls_key": "server.key"})
    service.start(feed_state=None)

    def get_runs(tls_version):
        service.tls_context = create_legacy_tls_context(ssl.PROTOCOL_TLS_CLIENT, tls_version)
        service.tls_context.load_verify_locations(rowfold.directory / "server.pem")
        service.get("/runs/item")

    for tls_version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        get_runs(tls_version)
    for tls_version in (ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get_runs(tls_version)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
def test_https_client_requires_tls_1_2_even_if_openssl_allows_older_versions(rowfold):
    make_certificate(rowfold.directory / "server")
    context = create_legacy_tls_context(ssl.PROTOCOL_TLS_SERVER, ssl.TLSVersion.TLSv1_1)
    context.load_cert_chain(rowfold.directory / "server.pem", rowfold.directory / "server.key")
    openssl_config = rowfold.directory / "openssl.cnf"
    openssl_config.write_text("openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n"
                              "[tls]\nMinProtocol = TLSv1\nCipherString = DEFAULT:@SECLEVEL=0\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        rowfold.start("pull", "item", "--from", f"https://127.0.0.1:{listener.getsockname()[1]}", "--to",
                      "pulled", "--ca", "server.pem", environment={"OPENSSL_CONF": str(openssl_config)})
        with listener.accept()[0] as connection, pytest.raises(ssl.SSLError, match="PROTOCOL"):
            context.wrap_socket(connection, server_side=True).close()


def test_mismatched_tls_key_is_rejected_without_double_close(db, rowfold):
    """During a reload, a double close could close a descriptor that another thread has just opened."""
    for stem in ("server", "other"):
        make_certificate(rowfold.directory / stem)
    rowfold.configure({"item": db.create_items(1)}, feed={"standby": True},
                      http={"listen": "127.0.0.1:0", "tls_cert": "server.pem", "tls_key": "other.key"})
    trace_path = rowfold.directory / "trace"
    # LeakSanitizer cannot run under a tracer.
    process = rowfold.run("serve", status=2, environment=build_asan_environment("detect_leaks=0"),
                          wrapper=["strace", "-f", "-o", trace_path, "-e", "trace=close"])
    assert "matching pair" in process.stderr
    close_calls = trace_path.read_text()
    assert "close(" in close_calls and not re.search(r"close\(\d+\) .*EBADF|resumed.*EBADF", close_calls)


def test_data_dir_created_by_reload_is_not_world_readable(db, rowfold, service):
    datasets = {"item": db.create_items(1)}
    service.initialize(datasets)
    service.start(wrapper=["sh", "-c", 'umask 022; exec "$@"', "sh"])
    service.configure(datasets, data_dir="other")
    assert service.reload().startswith("reloaded")
    assert (rowfold.directory / "other").stat().st_mode & 0o777 == 0o750
