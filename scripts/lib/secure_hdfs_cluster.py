"""An HDFS that requires Kerberos and HTTPS, with a private KDC from Debian's krb5-kdc."""

import json
import os
import subprocess
from pathlib import Path
from typing import Self

from hdfs_cluster import HdfsCluster
from servers import find_program, reserve_port, spawn_server_process, wait_for_server

REALM = "ROWFOLD.TEST"
KEY_STORE_PASSWORD = "password"
KERBEROS_SETTINGS = """[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
[realms]
{realm} = {{
kdc = 127.0.0.1:{port}
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}
database_name = {directory}/principals
key_stash_file = {directory}/stash
}}
[logging]
kdc = STDERR
"""


class SecureHdfsCluster(HdfsCluster):
    """`environment` has a ticket of the superuser. The inherited client methods do not authenticate."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.certificate_path = directory / "certificate.pem"
        self._keytab_path = directory / "keytab"
        self._kerberos_path = directory / "krb5.conf"
        self._kdc_process: subprocess.Popen[bytes]
        self.environment |= {"no_proxy": "localhost", "KRB5_CONFIG": str(self._kerberos_path),
                             "KRB5CCNAME": f"FILE:{directory}/tickets"}
        self.java_options.append(f"-Djava.security.krb5.conf={self._kerberos_path}")
        self.settings |= {
            "hadoop.security.authentication": "kerberos", "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.filter.initializers": "org.apache.hadoop.hdfs.web.AuthFilterInitializer",
            "dfs.block.access.token.enable": "true", "dfs.data.transfer.protection": "authentication",
            "dfs.http.policy": "HTTPS_ONLY", "dfs.https.server.keystore.resource": "core-site.xml",
            "hadoop.ssl.server.conf": "core-site.xml", "ssl.server.keystore.type": "pkcs12",
            "ssl.server.keystore.location": directory / "keys.p12",
            "ssl.server.keystore.password": KEY_STORE_PASSWORD,
            "ssl.server.keystore.keypassword": KEY_STORE_PASSWORD}
        for prefix in ("dfs.namenode", "dfs.datanode"):
            self.settings |= {f"{prefix}.kerberos.principal": f"hdfs/localhost@{REALM}",
                              f"{prefix}.keytab.file": self._keytab_path}
        for prefix in ("dfs.web.authentication", "hadoop.http.authentication"):
            self.settings |= {f"{prefix}.kerberos.principal": f"HTTP/localhost@{REALM}",
                              f"{prefix}.kerberos.keytab": self._keytab_path}

    def __enter__(self) -> Self:
        self._start_kdc()
        key_path = self.directory / "key.pem"
        self._run_program("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj",
                          "/CN=localhost",
                          "-addext", "subjectAltName=DNS:localhost", "-keyout", key_path, "-out",
                          self.certificate_path)
        self._run_program("openssl", "pkcs12", "-export", "-inkey", key_path, "-in", self.certificate_path,
                          "-passout", f"pass:{KEY_STORE_PASSWORD}", "-out", self.directory / "keys.p12")
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self._kdc_process.kill()
        self._kdc_process.wait()
        super().__exit__()

    def _run_program(self, name: str, *arguments: str | Path) -> bytes:
        """Returns the standard output. Raises OSError if the program fails."""
        result = subprocess.run([find_program(name), *arguments], capture_output=True,
                                stdin=subprocess.DEVNULL,
                                env={**os.environ, **self.environment,
                                     "KRB5_KDC_PROFILE": str(self._kerberos_path)})
        if result.returncode:
            raise OSError(f"{name} exited with status {result.returncode}: {result.stderr + result.stdout!r}")
        return result.stdout

    def _start_kdc(self) -> None:
        settings = KERBEROS_SETTINGS.format(realm=REALM, port=reserve_port(), directory=self.directory)
        self._kerberos_path.write_text(settings)
        self._run_program("kdb5_util", "create", "-s", "-P", "master")
        for principal in ("hdfs/localhost", "HTTP/localhost"):
            self._run_program("kadmin.local", "addprinc", "-randkey", principal)
            self._run_program("kadmin.local", "ktadd", "-k", self._keytab_path, principal)
        log_path = self.directory / "kdc.log"
        self._kdc_process = spawn_server_process(
            ["env", f"KRB5_CONFIG={self._kerberos_path}", f"KRB5_KDC_PROFILE={self._kerberos_path}",
             find_program("krb5kdc"), "-n"], log_path)
        wait_for_server(self._kdc_process, log_path,
                        lambda: self._run_program("kinit", "-k", "-t", self._keytab_path, "hdfs/localhost"))

    def send_authenticated_request(self, target: str, *curl_options: str) -> bytes:
        """`target` is a percent-encoded path and query. Follows the redirect to the data node."""
        return self._run_program("curl", "-sSL", "--fail-with-body", "--noproxy", "*", "--negotiate",
                                 "--user", ":",
                                 "--cacert", self.certificate_path, *curl_options,
                                 f"https://localhost:{self.http_ports[0]}/webhdfs/v1{target}")

    def check_ready(self) -> None:
        self.send_authenticated_request("/ready?op=CREATE&overwrite=true", "-X", "PUT", "--data-binary",
                                        "ready")

    def create_delegation_token(self) -> str:
        response = self.send_authenticated_request("/?op=GETDELEGATIONTOKEN")
        return str(json.loads(response)["Token"]["urlString"])
