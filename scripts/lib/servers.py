"""A private MariaDB or MySQL server in a temporary directory, for tests, the demo and benchmarks."""

import hashlib
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

SERVER_TIMEOUT_SECONDS = 120
MAX_SOCKET_PATH_LENGTH = 100
MIN_RESERVED_PORT = 10000

# The data is temporary, so durability is disabled for speed. A later option overrides an earlier one.
COMMON_OPTIONS = (
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--server-id=1",
    "--log-bin=binlog",
    "--binlog-format=ROW",
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=0",
    "--character-set-server=utf8mb4",
    "--default-time-zone=+00:00",
    "--max-allowed-packet=1G",
    "--local-infile=1",
    "--performance-schema=OFF",
)
FLAVOR_OPTIONS = {"mariadb": ("--debug-no-sync",), "mysql": ("--mysqlx=OFF",)}

# Abstract Unix sockets, which the kernel releases when the process exits.
_port_reservations: list[socket.socket] = []


class ServerError(RuntimeError):
    """The server failed to start, or a statement failed."""


def find_program(name: str) -> str:
    # Debian installs mariadbd in sbin, which is not on an ordinary user's PATH.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    if not path:
        raise ServerError(f"{name} is not on PATH or in /usr/sbin")
    return path


def reserve_port() -> int:
    """Returns a free loopback port that no other caller gets while this process lives.

    It is below the ephemeral range, where an outgoing connection could take it before the server binds it.
    """
    first_ephemeral_port = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    ports = range(MIN_RESERVED_PORT, max(first_ephemeral_port, 2 * MIN_RESERVED_PORT))
    for port in random.SystemRandom().sample(ports, len(ports)):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0rowfold-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
            continue
        _port_reservations.append(reservation)
        return port
    raise ServerError(f"no port in {ports} is free")


def spawn_server_process(command: Sequence[str], log_path: Path) -> subprocess.Popen[bytes]:
    """Appends the output of `command` to `log_path`. The kernel kills it when the calling thread exits."""
    # In a new session, so that Ctrl-C signals only the caller, which then stops the server cleanly.
    with log_path.open("ab") as log:
        return subprocess.Popen(
            [find_program("setpriv"), "--pdeathsig", "KILL", *command],
            stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
        )


def wait_for_server(process: subprocess.Popen[bytes], log_path: Path, probe: Callable[[], object]) -> None:
    """Calls `probe` until it raises no OSError. On a timeout, kills `process` and reports its log."""
    deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
    while True:
        try:
            probe()
            return
        except OSError as error:
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                process.wait()
                log_lines = log_path.read_text(errors="replace").splitlines()[-30:]
                raise ServerError(f"the server exited, or did not start within {SERVER_TIMEOUT_SECONDS} s "
                                  f"({error}):\n" + "\n".join(log_lines)) from None
        time.sleep(0.2)


class Server:
    """Listens on `socket` and on loopback at `port`; root has no password.

    The kernel kills the server when the thread that started it exits, so start it from a long-lived thread.
    """

    def __init__(self, directory: Path, flavor: str = "mariadb", options: Sequence[str] = ()) -> None:
        if flavor not in FLAVOR_OPTIONS:
            raise ValueError(f"flavor is {flavor!r}, expected 'mariadb' or 'mysql'")
        self.directory = directory.resolve()
        self.flavor = flavor
        self.options = tuple(options)
        self.port = reserve_port()
        self.log_path = self.directory / "server.log"
        self.socket = self.directory / "socket"
        if len(bytes(self.socket)) > MAX_SOCKET_PATH_LENGTH:
            digest = hashlib.sha256(bytes(self.directory)).hexdigest()[:16]
            self.socket = Path(tempfile.gettempdir()) / f"rowfold-{digest}.socket"
        self._data_directory = self.directory / "data"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        if self._process:
            return
        (self.directory / "tmp").mkdir(parents=True, exist_ok=True)
        if not self._data_directory.exists():
            self._initialize_data_directory()
        self._process = spawn_server_process([
            self._find_server_program(), "--no-defaults", *self._build_path_options(self._data_directory),
            f"--socket={self.socket}", f"--port={self.port}", f"--pid-file={self.directory / 'pid'}",
            *COMMON_OPTIONS, *FLAVOR_OPTIONS[self.flavor], *self.options,
        ], self.log_path)
        try:
            self._wait_until_ready(self._process)
        except BaseException:
            self._process.kill()
            self.stop()
            raise

    def stop(self) -> None:
        process, self._process = self._process, None
        if not process:
            return
        process.terminate()
        try:
            process.wait(SERVER_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def build_client_command(self, database: str | None = None) -> list[str]:
        command = [
            find_program("mariadb"), "--no-defaults", "--protocol=socket", f"--socket={self.socket}",
            "--user=root", "--password=", "--skip-ssl", "--default-character-set=utf8mb4",
            "--local-infile", "--max-allowed-packet=1G",
        ]
        return [*command, database] if database else command

    def run_sql(self, statements: str, database: str | None = None) -> str:
        """Runs `statements`, and returns their rows as unescaped tab-separated lines without a header."""
        result = subprocess.run(
            [*self.build_client_command(database), "--batch", "--raw", "--skip-column-names"],
            input=statements.encode(), capture_output=True, check=False,
        )
        if result.returncode:
            raise ServerError(result.stderr.decode(errors="replace").strip())
        return result.stdout.decode(errors="replace")

    def _find_server_program(self) -> str:
        if self.flavor == "mariadb":
            return find_program("mariadbd")
        if not os.environ.get("ROWFOLD_MYSQLD"):
            raise ServerError("set ROWFOLD_MYSQLD to the path of MySQL's mysqld")
        return os.path.expanduser(os.environ["ROWFOLD_MYSQLD"])

    def _build_path_options(self, data_directory: Path) -> list[str]:
        # The server runs as root, because changing the user ID clears the parent-death signal.
        user_options = ["--user=root"] if os.geteuid() == 0 else []
        return [f"--datadir={data_directory}", f"--tmpdir={self.directory / 'tmp'}", *user_options]

    def _initialize_data_directory(self) -> None:
        # Initialized in a staging directory and renamed, so that an interrupted attempt is never used.
        staging_directory = self.directory / "data.new"
        shutil.rmtree(staging_directory, ignore_errors=True)
        if self.flavor == "mariadb":
            command = [find_program("mariadb-install-db"), "--no-defaults", "--skip-test-db", "--force",
                       "--skip-name-resolve", "--auth-root-authentication-method=normal", "--debug-no-sync"]
        else:
            command = [self._find_server_program(), "--no-defaults", "--initialize-insecure"]
            # MySQL records this setting in its data dictionary.
            command += [option for option in self.options if option.startswith("--lower-case-table-names")]
        path_options = self._build_path_options(staging_directory)
        if self.flavor == "mariadb":
            # With --user, mariadb-install-db changes the owner of the system server's files.
            path_options = [option for option in path_options if not option.startswith("--user=")]
        command += [*path_options, "--innodb-flush-log-at-trx-commit=0"]
        if spawn_server_process(command, self.log_path).wait():
            raise self._create_error("could not be initialized")
        if self.flavor == "mysql":
            (self.directory / "needs-loopback-root").touch()
        staging_directory.rename(self._data_directory)

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
        while not self._accepts_queries():
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._create_error(f"exited, or did not start within {SERVER_TIMEOUT_SECONDS} s")
            time.sleep(0.03)
        # MySQL creates only root@localhost, which with --skip-name-resolve matches only the Unix socket.
        marker_file = self.directory / "needs-loopback-root"
        if marker_file.exists():
            self.run_sql("SET sql_log_bin = 0; CREATE USER IF NOT EXISTS root@'127.0.0.1';"
                         "GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION")
            # Since MySQL 9.6, MD5() is a component. Tests use it to generate rows.
            if self.run_sql("SELECT VERSION() REGEXP '^(9[.][6-9]|[1-9][0-9])'") == "1\n":
                self.run_sql("INSTALL COMPONENT 'file://component_classic_hashing'")
            marker_file.unlink()

    def _accepts_queries(self) -> bool:
        try:
            return self.socket.exists() and self.run_sql("SELECT 1") == "1\n"
        except ServerError:
            return False

    def _create_error(self, description: str) -> ServerError:
        log_tail = "\n".join(self.log_path.read_text(errors="replace").splitlines()[-20:])
        return ServerError(f"{self.flavor} in {self.directory} {description}:\n{log_tail}")
