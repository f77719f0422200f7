"""A private server with a benchmark's tables and a warm buffer pool. Its data is cached between runs."""

import argparse
import contextlib
import dataclasses
import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import workload
from measure import BenchmarkError
from report import log_progress
from servers import Server

BUFFER_POOL_BYTES_PER_VIDEO = 1600
MIN_BUFFER_POOL_BYTES = 256 << 20


@dataclass(frozen=True)
class DatabaseSpec:
    name: str
    size: int  # the scale factor: a video count or a row count
    database: str
    flavor: str
    # Per unit of `size`. Covers every table and index, so that no measurement includes server disk reads.
    buffer_pool_bytes_per_unit: int
    cache_key: bytes  # must change whenever the generated rows can change
    load_tables: Callable[[Server], None]


@dataclass(frozen=True)
class Testbed:
    """The server's files are cached, so a benchmark that modifies rows must use open_temporary_copy."""

    server: Server
    database: str
    size: int
    temp_directory: Path
    proxy_socket: Path | None = None

    @property
    def socket(self) -> Path:
        """The socket that measured commands connect to."""
        return self.proxy_socket or self.server.socket

    def run_sql(self, statements: str) -> str:
        return self.server.run_sql(statements, self.database)

    def query_integer(self, query: str) -> int:
        return int(self.run_sql(query))

    def build_streaming_command(self, sql: str) -> list[str]:
        return [*self.server.build_client_command(), f"--socket={self.socket}", "--quick", "--batch", "--raw",
                "--skip-column-names", "--execute", sql, self.database]

    def get_server_pid(self) -> int:
        return int(Path(self.run_sql("SELECT @@pid_file").strip()).read_text())

    def create_unique_directory(self) -> Path:
        """The directory is kept until the testbed closes: ext4 creates files slowly after many deletions."""
        self.temp_directory.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.temp_directory))

    def recreate_directory(self, name: str) -> Path:
        """Returns the empty subdirectory `name` of `temp_directory`, deleting any previous contents."""
        directory = self.temp_directory / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        return directory


def add_catalogue_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--videos", type=workload.parse_video_count, default=1_000_000, metavar="N",
                        help="number of videos in the catalogue (default %(default)s)")


def create_catalogue_spec(video_count: int, flavor: str) -> DatabaseSpec:
    cache_key = b"".join((workload.CATALOGUE_DIRECTORY / name).read_bytes()
                         for name in ("generate.py", "schema.sql"))
    name = "catalogue" if flavor == "mariadb" else f"catalogue-{flavor}"
    return DatabaseSpec(name, video_count, workload.DATABASE, flavor, BUFFER_POOL_BYTES_PER_VIDEO,
                        cache_key, lambda server: workload.load_catalogue(server, video_count))


def warm_buffer_pool(testbed: Testbed) -> None:
    indexes = testbed.run_sql("SELECT DISTINCT table_name, index_name FROM information_schema.statistics"
                              " WHERE table_schema = DATABASE()")
    for table, index in map(str.split, indexes.splitlines()):
        # Unlike COUNT(*), CHECKSUM TABLE also reads the values that are stored in overflow pages.
        testbed.run_sql(f"CHECKSUM TABLE {table}" if index == "PRIMARY"
                        else f"SELECT COUNT(*) FROM {table} FORCE INDEX (`{index}`)")


@contextlib.contextmanager
def open_testbed(cache_directory: Path, spec: DatabaseSpec) -> Iterator[Testbed]:
    directory = cache_directory / f"{spec.name}-{spec.size}"
    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context((directory / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchmarkError(f"{directory} is locked by another benchmark") from None

        buffer_pool_bytes = max(MIN_BUFFER_POOL_BYTES, spec.size * spec.buffer_pool_bytes_per_unit)
        options = [f"--innodb-buffer-pool-size={buffer_pool_bytes}", "--innodb-buffer-pool-load-at-startup=0"]
        server = stack.enter_context(Server(directory / "server", spec.flavor, options))
        testbed = Testbed(server, spec.database, spec.size, directory / "tmp")
        stack.callback(shutil.rmtree, testbed.temp_directory, ignore_errors=True)

        stamp_file, fingerprint = directory / "loaded", hashlib.sha256(spec.cache_key).hexdigest()
        if not stamp_file.exists() or stamp_file.read_text() != fingerprint:
            log_progress(f"Loading the tables into {directory}")
            stamp_file.unlink(missing_ok=True)
            spec.load_tables(server)
            # Flushes the dirty pages now, instead of during the first measurements.
            server.restart()
            stamp_file.write_text(fingerprint)
        log_progress("Warming the buffer pool")
        warm_buffer_pool(testbed)
        yield testbed


@contextlib.contextmanager
def open_temporary_copy(testbed: Testbed) -> Iterator[Testbed]:
    """Stops the server of `testbed`, and starts one with the same options on a copy of its files."""
    log_progress("Copying the database")
    testbed.server.stop()
    directory = testbed.recreate_directory("copy")
    shutil.copytree(testbed.server.directory / "data", directory / "server" / "data")
    with Server(directory / "server", testbed.server.flavor, testbed.server.options) as server:
        copy = dataclasses.replace(testbed, server=server, temp_directory=directory / "tmp")
        warm_buffer_pool(copy)
        yield copy
