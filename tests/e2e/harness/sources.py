"""The source server configuration of this session, selected by `scripts/test --source`.

ROWFOLD_SOURCE is a comma-separated list of flavors and traits. If it has no flavor, tests run on MariaDB, and
also on MySQL if ROWFOLD_MYSQLD is set.
"""

import os
import subprocess

import pytest

from replica import Replica
from servers import Server

_SOURCE_TOKENS = set(filter(None, os.environ.get("ROWFOLD_SOURCE", "").split(",")))
TRAITS = _SOURCE_TOKENS - {"mariadb", "mysql"}
assert TRAITS <= {"replica", "tls", "select-only"}, f"ROWFOLD_SOURCE has an unknown trait: {TRAITS}"
_INSTALLED_FLAVORS = ["mariadb", "mysql"] if os.environ.get("ROWFOLD_MYSQLD") else ["mariadb"]
FLAVORS = sorted(_SOURCE_TOKENS - TRAITS) or _INSTALLED_FLAVORS


def skip_if_trait(trait, reason):
    if trait in TRAITS:
        pytest.skip(f"{trait}: {reason}")


def make_certificate(path_stem, subject_alt_name="IP:127.0.0.1", wrapper=()):
    """Writes a self-signed certificate and its key. Returns the server options that load them."""
    subprocess.run(
        [*wrapper, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
         "-subj", f"/CN={subject_alt_name.partition(':')[2]}", "-addext",
         f"subjectAltName={subject_alt_name}",
         "-keyout", f"{path_stem}.key", "-out", f"{path_stem}.pem"], capture_output=True, check=True)
    return f"--ssl-cert={path_stem}.pem", f"--ssl-key={path_stem}.key"


def create_source_server(directory, flavor, options=()):
    """Returns an unstarted server with the session's traits. TLS settings in `options` take precedence."""
    if "tls" in TRAITS and not any("ssl" in option or "tls" in option for option in options):
        directory.mkdir(exist_ok=True)
        options = (*options, *make_certificate(directory / "source"))
    return (Replica if "replica" in TRAITS else Server)(directory, flavor, options)


def get_source_address(server):
    """Returns the `source` settings that connect to `server`."""
    ca_path = server.directory / "source.pem"
    if ca_path.exists():
        return {"host": "127.0.0.1", "port": server.port, "tls": "verify", "tls_ca": str(ca_path)}
    return {"socket": str(server.socket)}
