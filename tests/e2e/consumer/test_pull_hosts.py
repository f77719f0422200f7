"""Pulling from `rowfold serve`, and a very large document through the feed."""

import contextlib
import hashlib
import subprocess

import pytest

from harness import wait_until
from harness.database import Database
from harness.feed import parse_messages
from harness.mock_hosts import StallingProxy, count_staged_bytes, list_visible_names, read_files
from harness.rowfold import BINARY, Rowfold
from harness.service import Service
from kafka import MockKafka

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def service_factory(tmp_path, db):
    """A function that exports `item` into a new directory `name` and returns a service started there."""
    dataset = {**db.create_items(4000, "REPEAT(MD5(n), 30)"), "shards": 4, "topic": False}
    with contextlib.ExitStack() as stack:
        def start_service(name, **http_settings):
            (tmp_path / name).mkdir()
            service = Service(stack.enter_context(Rowfold(tmp_path / name, db)))
            service.configure({"item": dataset}, compression="none", http=http_settings)
            service.rowfold.export()
            return service.start(feed_state=None)
        yield start_service


def read_latest_run_files(service):
    return read_files(service.rowfold.read_latest_run().directory)


def test_pull_fails_over_when_first_host_is_killed(service_factory, db, puller, consumer, output_directory):
    second_service = service_factory("second")
    db.execute("UPDATE item SET body = REVERSE(body)")
    first_service = service_factory("first")
    with StallingProxy(first_service.port, 200_000) as proxy:
        process = puller.start(proxy, second_service)
        wait_until(lambda: count_staged_bytes(output_directory) > 400_000, "over 400,000 staged bytes")
        assert list_visible_names(output_directory) == []
        first_service.process.kill()
        proxy.release_event.set()
        process.wait()
    expected_files = read_latest_run_files(second_service)
    assert read_files(output_directory / "latest") == expected_files != read_latest_run_files(first_service)
    consumer.run("verify", output_directory / "latest")


def test_killed_pull_resumes_from_real_service(service_factory, puller, output_directory):
    service = service_factory("host")
    with StallingProxy(service.port, 200_000) as proxy:
        process = puller.start(proxy)
        wait_until(lambda: count_staged_bytes(output_directory) > 400_000, "over 400,000 staged bytes")
        process.kill()
    assert "resuming" in puller.start(service).wait().stderr
    assert read_files(output_directory / "latest") == read_latest_run_files(service)


def test_https_requires_trusted_certificate_and_token(service_factory, puller, tmp_path, output_directory):
    certificate_path, key_path = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=host", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", key_path, "-out", certificate_path],
                   check=True, capture_output=True)
    service = service_factory("host", token=TOKEN, tls_cert=str(certificate_path), tls_key=str(key_path))
    ca_options, token_environment = ["--ca", certificate_path], {"ROWFOLD_TOKEN": TOKEN}
    assert "certificate" in puller.start(service, environment=token_environment).wait(1).stderr
    assert "ROWFOLD_TOKEN" in puller.start(service, options=ca_options).wait(1).stderr
    puller.start(service, options=ca_options, environment=token_environment).wait()
    assert read_files(output_directory / "latest") == read_latest_run_files(service)


@pytest.mark.parametrize("transport", ["files", "kafka"])
def test_64_mib_document_is_delivered_intact(server_factory, flavor, tmp_path, transport):
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(Database(server_factory(flavor, "--max-allowed-packet=256M")))
        service = Service(stack.enter_context(Rowfold(tmp_path, db)))
        if transport == "kafka":
            service.kafka = stack.enter_context(MockKafka(BINARY.with_name("mock_kafka")))
        service.configure({"item": db.create_items(1, f"REPEAT(MD5(n), {(64 << 20) // 32})")})
        service.run_once()
        [message] = parse_messages(service.rowfold.run("tail", "item", "--exit").stdout)
    expected = '{"id":1,"body":"%s"}' % (hashlib.md5(b"1").hexdigest() * ((64 << 20) // 32))
    assert hashlib.sha256(message.text.encode()).digest() == hashlib.sha256(expected.encode()).digest()
