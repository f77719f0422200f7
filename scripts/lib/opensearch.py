"""A private OpenSearch on loopback, from the conda prefix in ROWFOLD_OPENSEARCH."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any, Self

from servers import SERVER_TIMEOUT_SECONDS, ServerError, find_program, reserve_port

JAVA_OPTIONS = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"
SETTINGS: dict[str, object] = {
    "discovery.type": "single-node",
    "network.host": "127.0.0.1",
    "cluster.routing.allocation.disk.threshold_enabled": False,
    "http.max_content_length": "8mb",
}


def link_or_copy_file(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class OpenSearch:
    """The kernel kills the server when the thread that started it exits, so use a long-lived thread."""

    def __init__(self, java_options: str = JAVA_OPTIONS) -> None:
        self._java_options = java_options
        self._port = reserve_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        # Outside the caller's temporary directory, which the user `nobody` may be unable to access.
        self._directory = Path(tempfile.mkdtemp(prefix="rowfold-opensearch-"))
        try:
            self._process = self._spawn_process()
            self._wait_until_ready(self._process)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._directory)

    def get_pid(self) -> int:
        assert self._process
        return self._process.pid

    def send_request(self, method: str, path: str, body: object = None) -> Any:
        """Returns the JSON response; raises HTTPError unless the status is 2xx."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"},
                                         method=method)
        with self._opener.open(request, timeout=SERVER_TIMEOUT_SECONDS) as response:
            return json.load(response)

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        # Copies the prefix, because OpenSearch writes to its home and `nobody` cannot access root's files.
        prefix = self._directory / "prefix"
        shutil.copytree(os.path.expanduser(os.environ["ROWFOLD_OPENSEARCH"]), prefix, symlinks=True,
                        copy_function=link_or_copy_file)
        home = prefix / "libexec" / "opensearch"
        config_directory = shutil.copytree(home / "config", self._directory / "config")
        settings: dict[str, object] = {**SETTINGS, "http.port": self._port,
                                       "transport.port": reserve_port()}
        (config_directory / "opensearch.yml").write_text(json.dumps(settings))
        for name in ("data", "logs", "plugins", "tmp"):
            (home / name).mkdir(exist_ok=True)
        user_options = []
        if os.geteuid() == 0:  # OpenSearch refuses to run as root.
            user = pwd.getpwnam("nobody")
            user_options = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
            # Only directories, because the files are hard links to the original prefix.
            for directory, _, _ in os.walk(self._directory):
                os.chown(directory, user.pw_uid, user.pw_gid)
        environment = {"PATH": os.defpath, "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
                       "OPENSEARCH_PATH_CONF": str(config_directory),
                       "OPENSEARCH_TMPDIR": str(home / "tmp"), "OPENSEARCH_JAVA_OPTS": self._java_options}
        with (self._directory / "log").open("wb") as log:
            return subprocess.Popen(
                [find_program("setpriv"), *user_options, "--pdeathsig", "KILL", home / "bin" / "opensearch"],
                cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True,
            )

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + 2 * SERVER_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            try:
                self.send_request("GET", "/_cluster/health?wait_for_status=yellow")
                return
            except OSError:
                time.sleep(0.2)
        log = (self._directory / "log").read_text(errors="replace")
        raise ServerError(f"OpenSearch exited, or did not start within {2 * SERVER_TIMEOUT_SECONDS} s:\n"
                          + "\n".join(log.splitlines()[-30:]))
