"""Source connections are never downgraded below the `source.tls` mode."""

import contextlib
import re
import shutil
import socket
import ssl
import struct

import pytest
from pymysql.constants import CLIENT

from harness.database import Database
from harness.feed import Feed
from harness.rowfold import Rowfold
from harness.sources import make_certificate

TLS_ERROR_PATTERN = re.compile(r"cannot connect to the database.*(TLS|SSL|certificate)")


@pytest.fixture(scope="session")
def certificate_directory(tmp_path_factory):
    """The certificate directory. `trusted.pem` contains every server certificate except `untrusted`."""
    directory = tmp_path_factory.mktemp("certificates")
    for certificate_name in ("valid", "untrusted", "client"):
        make_certificate(directory / certificate_name)
    make_certificate(directory / "wrong_hostname", "DNS:elsewhere.invalid")
    make_certificate(directory / "expired", wrapper=["faketime", "-f", "-9d"])
    (directory / "trusted.pem").write_text("".join(
        (directory / f"{certificate_name}.pem").read_text()
        for certificate_name in ("valid", "wrong_hostname", "expired")))
    install_certificate(directory, "valid")
    return directory


def install_certificate(directory, certificate_name):
    for extension in ("pem", "key"):
        shutil.copy(directory / f"{certificate_name}.{extension}", directory / f"server.{extension}")


@pytest.fixture
def server(request, server_factory, flavor, certificate_directory):
    certificate_name = getattr(request, "param", "server")
    if certificate_name == "no_tls":
        return server_factory(flavor, "--skip-ssl" if flavor == "mariadb" else "--tls-version=")
    path_stem = certificate_directory / certificate_name
    return server_factory(flavor, f"--ssl-cert={path_stem}.pem", f"--ssl-key={path_stem}.key",
                          f"--ssl-ca={certificate_directory / 'client.pem'}")


@pytest.fixture
def certificate_switcher(db, certificate_directory):
    """A function that replaces the certificate that the server uses for new connections."""
    def switch_certificate(certificate_name):
        install_certificate(certificate_directory, certificate_name)
        db.execute_on_source("FLUSH LOCAL SSL" if db.flavor == "mariadb" else "ALTER INSTANCE RELOAD TLS")
    yield switch_certificate
    switch_certificate("valid")


@pytest.fixture
def feed_factory(db, rowfold, certificate_directory):
    """A function that configures a TCP source and returns its Feed."""
    def create_feed(tls_mode, ca_name=None, account_options="", **settings):
        account = db.create_account(options=account_options)
        db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account['user']}")
        source = {"host": "127.0.0.1", "port": db.server.port, "tls": tls_mode,
                  "tls_ca": ca_name and str(certificate_directory / f"{ca_name}.pem")}
        feed = Feed(rowfold)
        feed.configure({"item": db.create_items(100) | {"shards": 4}}, source=source | account | settings)
        return feed
    return create_feed


def assert_connection_rejected(rowfold, feed):
    error = rowfold.run("export", status=1).stderr
    assert TLS_ERROR_PATTERN.search(error), error
    rowfold.assert_nothing_published()
    feed.process = feed.spawn_process()
    feed.wait_for_log(TLS_ERROR_PATTERN.pattern)
    assert feed.read_messages() == []


@pytest.mark.parametrize("tls_mode, ca_name", [("verify", "trusted"), ("encrypt", None)])
def test_export_and_binlog_connections_are_encrypted(db, rowfold, feed_factory, tls_mode, ca_name):
    feed = feed_factory(tls_mode, ca_name, "REQUIRE SSL")
    assert len(rowfold.export().lines) == 100
    db.execute("DELETE FROM item WHERE id = 1")
    assert feed.run_once_and_verify()["1"].cause == "change"


@pytest.mark.parametrize("tls_mode", ["off", None], ids=["off", "loopback_default"])
def test_connection_is_unencrypted(rowfold, feed_factory, tls_mode):
    feed_factory(tls_mode, account_options="REQUIRE SSL")
    assert "denied" in rowfold.run("export", status=1).stderr


def test_verify_rejects_certificate_outside_system_trust_store(rowfold, feed_factory):
    assert_connection_rejected(rowfold, feed_factory("verify"))


@pytest.mark.parametrize("certificate_name", ["untrusted", "wrong_hostname"])
def test_verify_rejects_invalid_certificate(rowfold, feed_factory, certificate_switcher, certificate_name):
    certificate_switcher(certificate_name)
    assert_connection_rejected(rowfold, feed_factory("verify", "trusted"))


@pytest.mark.parametrize("server", ["expired"], indirect=True)
def test_verify_rejects_expired_certificate(rowfold, feed_factory):
    assert_connection_rejected(rowfold, feed_factory("verify", "trusted"))
    assert "expired" in rowfold.run("export", status=1).stderr


@pytest.mark.parametrize("tls_mode, certificate_name", [
    ("verify", "untrusted"), ("verify", "wrong_hostname"), ("verify", "expired"), ("verify-ca", "untrusted"),
])
def test_binlog_reconnect_rejects_invalid_certificate(db, rowfold, feed_factory, certificate_switcher,
                                                      tls_mode, certificate_name):
    def count_aborted_connects():
        return int(db.execute_on_source("SHOW GLOBAL STATUS LIKE 'Aborted_connects'")[0][1])

    def list_dump_connections():
        return db.execute_on_source(
            "SELECT id FROM information_schema.processlist WHERE user = %s AND command LIKE 'Binlog Dump%%'",
            [rowfold.config["source"]["user"]])

    if (db.flavor, certificate_name) == ("mysql", "expired"):
        pytest.skip("MySQL cannot reload an expired certificate")
    feed = feed_factory(tls_mode, "trusted")
    rowfold.export()
    feed.start()
    db.execute("DELETE FROM item WHERE id = 1")
    feed.wait_for_replay_match()
    certificate_switcher(certificate_name)
    initial_count = count_aborted_connects()
    for (connection_id,) in list_dump_connections():
        db.kill_connection(connection_id)
    feed.wait_for(lambda: not list_dump_connections(), "the binlog connection to close")
    db.execute("DELETE FROM item WHERE id = 2")
    feed.wait_for(lambda: count_aborted_connects() > initial_count, "a reconnect attempt")
    assert not list_dump_connections() and feed.read_new_messages().keys() == {"1"}
    certificate_switcher("valid")
    feed.wait_for_replay_match()


@pytest.mark.parametrize("server", ["no_tls"], indirect=True)
@pytest.mark.parametrize("tls_mode, ca_name",
                         [("verify", "trusted"), ("verify-ca", "trusted"), ("encrypt", None)])
def test_server_without_tls_is_rejected(rowfold, feed_factory, tls_mode, ca_name):
    assert_connection_rejected(rowfold, feed_factory(tls_mode, ca_name))


@pytest.mark.parametrize("server", ["no_tls"], indirect=True)
def test_tls_off_connects_to_server_without_tls(rowfold, feed_factory):
    feed_factory("off")
    assert len(rowfold.export().lines) == 100


def test_verify_ca_accepts_another_host_name(db, rowfold, feed_factory, certificate_switcher):
    certificate_switcher("wrong_hostname")
    feed = feed_factory("verify-ca", "trusted", "REQUIRE SSL")
    assert len(rowfold.export().lines) == 100
    db.execute("DELETE FROM item WHERE id = 1")
    assert feed.run_once_and_verify()["1"].cause == "change"


@pytest.mark.skip_if_trait("tls", "the server has the harness's certificate")
def test_verify_ca_accepts_certificate_that_mysql_generates(tmp_path, server_factory, flavor):
    if flavor != "mysql":
        pytest.skip("requires MySQL")
    server = server_factory(flavor)
    with Database(server) as db, Rowfold(tmp_path, db) as rowfold:
        dataset = db.create_items(3)
        [(data_directory,)] = db.execute_on_source("SELECT @@datadir")
        source = {"host": "127.0.0.1", "port": server.port, "tls_ca": f"{data_directory}/ca.pem"}
        for tls_mode, expected_status in (("verify", 1), ("verify-ca", 0)):
            rowfold.configure({"item": dataset}, source=source | {"tls": tls_mode})
            rowfold.run("export", status=expected_status)


@pytest.mark.parametrize("uses_option_file", [False, True], ids=["keys", "option_file"])
def test_client_certificate_authenticates(db, rowfold, feed_factory, certificate_directory, uses_option_file):
    cert_path, key_path = (str(certificate_directory / f"client.{extension}") for extension in ("pem", "key"))
    option_file = rowfold.directory / "client.cnf"
    option_file.write_text(f"[client]\nssl-mode=VERIFY_CA\nssl-cert={cert_path}\nssl-key={key_path}\n")
    settings = ({"defaults_file": str(option_file)} if uses_option_file
                else {"tls_cert": cert_path, "tls_key": key_path})
    feed = feed_factory(None, "trusted", "REQUIRE X509", **settings)
    assert len(rowfold.export().lines) == 100
    db.execute("DELETE FROM item WHERE id = 1")
    assert feed.run_once_and_verify()["1"].cause == "change"

    rowfold.configure(rowfold.config["datasets"], source=rowfold.config["source"] | dict.fromkeys(settings))
    assert "denied" in rowfold.run("export", status=1).stderr


def test_init_writes_tls_settings(db, rowfold, certificate_directory):
    db.create_items(3)
    account = db.create_account(options="REQUIRE X509")
    config_text = rowfold.run(
        "init", "--no-defaults", "-h", "127.0.0.1", "-P", db.server.port, "-u", account["user"], db.name,
        "--ssl-mode=VERIFY_CA", f"--ssl-ca={certificate_directory}/trusted.pem",
        f"--ssl-cert={certificate_directory}/client.pem", f"--ssl-key={certificate_directory}/client.key",
        environment={"MYSQL_PWD": account["password"]}).stdout
    assert "tls: verify-ca" in config_text
    rowfold.config_path.write_text(config_text)
    assert '"id":1' in rowfold.run("show", "item", 1, environment={"MYSQL_PWD": account["password"]}).stdout


@pytest.mark.parametrize("settings, status, expected_text", [
    ({"tls": "verify-ca"}, 2, "`tls: verify-ca` needs `tls_ca`"),
    ({"tls_key": "absent.key"}, 2, "`tls_key` needs `tls_cert`"),
    ({"tls_cert": "absent.pem"}, 1, "cannot read source.tls_cert"),
    ({"tls_ca": "absent.pem"}, 1, "cannot read source.tls_ca"),
])
def test_incomplete_tls_settings_are_named(db, rowfold, settings, status, expected_text):
    rowfold.configure("t: {table: t}", source={"host": "127.0.0.1", "port": db.server.port} | settings)
    assert expected_text in rowfold.run("export", status=status).stderr


def receive_login(connection, tls_context):
    """Acts as a server until the login packet, and returns that packet's payload, which may be empty."""
    def receive_packet(stream):
        return stream.recv(int.from_bytes(stream.recv(4)[:3], "little"))

    capabilities = CLIENT.PROTOCOL_41 | CLIENT.SECURE_CONNECTION | CLIENT.PLUGIN_AUTH | CLIENT.LONG_PASSWORD
    capabilities |= CLIENT.SSL if tls_context else 0
    greeting = (b"\x0a8.4.0\0" + struct.pack("<I8sxHBHHB10x", 1, b"s" * 8, capabilities & 0xFFFF, 45, 2,
                                             capabilities >> 16, 21)
                + b"s" * 12 + b"\0mysql_native_password\0")
    connection.sendall(struct.pack("<I", len(greeting)) + greeting)
    payload = receive_packet(connection)
    if not tls_context:
        return payload
    with (contextlib.suppress(ssl.SSLError, ConnectionError),
          tls_context.wrap_socket(connection, server_side=True) as tls_connection):
        return receive_packet(tls_connection)
    return b""


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize("tls_mode, certificate_name, tls_version, expects_login", [
    ("verify-ca", "wrong_hostname", "TLSv1_2", True),
    ("verify-ca", "untrusted", "TLSv1_3", False),
    ("verify-ca", "expired", "TLSv1_3", False),
    ("verify-ca", None, None, False),
    ("verify", "wrong_hostname", "TLSv1_3", False),
    ("verify", None, None, False),
    ("encrypt", "untrusted", "TLSv1_3", True),
    ("encrypt", "valid", "TLSv1_1", False),
    ("verify", "valid", "TLSv1_1", False),
    ("encrypt", None, None, False),
])
def test_credentials_are_sent_only_after_tls_checks(rowfold, certificate_directory, tls_mode,
                                                    certificate_name, tls_version, expects_login):
    tls_context = None
    if certificate_name:
        tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls_context.set_ciphers("DEFAULT:@SECLEVEL=0")
        tls_context.minimum_version = tls_context.maximum_version = ssl.TLSVersion[tls_version]
        path_stem = certificate_directory / certificate_name
        tls_context.load_cert_chain(f"{path_stem}.pem", f"{path_stem}.key")
    # The OpenSSL policy must permit TLS 1.1, so that only rowfold rejects it.
    openssl_config = rowfold.directory / "openssl.cnf"
    openssl_config.write_text("openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = policy\n"
                              "[policy]\nMinProtocol = TLSv1\nCipherString = DEFAULT:@SECLEVEL=0\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        rowfold.configure("t: {table: t}", source={
            "host": "127.0.0.1", "port": listener.getsockname()[1], "user": "mock_user", "password": "secret",
            "tls": tls_mode, "tls_ca": str(certificate_directory / "trusted.pem")})
        process = rowfold.start("show", "t", 1, environment={"OPENSSL_CONF": str(openssl_config)})
        with listener.accept()[0] as connection:
            login_packet = receive_login(connection, tls_context)
    process.wait(1)
    assert b"mock_user" in login_packet if expects_login else login_packet == b""
