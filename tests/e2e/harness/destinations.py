"""Destinations for `push`: a directory, S3 and HDFS behind one interface, and their fixtures."""

import hashlib
import itertools
import json
import os
import random

import pytest

from harness.mock_hosts import make_run, write_run
from harness.rowfold import Rowfold
from hdfs_cluster import HdfsCluster
from s3_server import S3Server

DATE = "2020-01-02"
HAS_REAL_SERVERS = os.environ.get("ROWFOLD_HDFS") and os.environ.get("ROWFOLD_MINIO")
REAL_SERVER_MARKS = [pytest.mark.xdist_group("destinations"),
                     pytest.mark.skipif(not HAS_REAL_SERVERS, reason="needs scripts/test --all")]
REMOTE_KINDS = [pytest.param(kind, marks=REAL_SERVER_MARKS) for kind in ("s3", "hdfs")]
_name_counter = itertools.count(1)


class Destination:
    """Paths are relative to `url`. A subclass defines list_files, read_file, write_file and remove_file."""

    environment = {}

    def read_partition(self, date=DATE, dataset="item"):
        """Returns the partition's file contents by name."""
        prefix = f"{dataset}/dt={date}"
        return {name: self.read_file(f"{prefix}/{name}") for name in self.list_files(prefix)}

    def list_dates(self):
        return sorted({path[3:13] for path in self.list_files("item") if path.startswith("dt=")})

    def assert_has_run(self, run, foreign_files=None):
        """Asserts that the partition is exactly `run`, a result of make_run, plus `foreign_files`."""
        expected_manifest = json.loads(run["_manifest.json"])
        files = self.read_partition(expected_manifest["run"][:10], expected_manifest["dataset"])
        manifest = json.loads(files.pop("_manifest.json"))
        assert manifest.pop("delivery")["format"] == "jsonl"
        assert manifest == expected_manifest
        expected = {name: run[name] for name in run.keys() - {"_manifest.json", "_digests"}}
        assert _hash_values(files) == _hash_values(expected | (foreign_files or {}))

    def assert_marker_implies_run(self, *runs):
        """Asserts that the partition has no _SUCCESS, or is exactly one of `runs`."""
        if "_SUCCESS" in self.list_files(f"item/dt={DATE}"):
            manifest = json.loads(self.read_file(f"item/dt={DATE}/_manifest.json"))
            snapshot_time = manifest["snapshot_time"].encode()
            self.assert_has_run(next(run for run in runs if snapshot_time in run["_manifest.json"]))

    def assert_no_leftovers(self):
        """Only the manifests of replaced partitions may stay."""
        assert [path for path in self.list_files("item/.rowfold")
                if not (".replaced." in path and path.endswith("/_manifest.json"))] == []


def _hash_values(files):
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


class PathDestination(Destination):
    def __init__(self, directory):
        self.directory = directory
        self.url = str(directory)

    def list_files(self, path):
        root = self.directory / path
        return sorted(str(file.relative_to(root)) for file in root.rglob("*") if file.is_file())

    def read_file(self, path):
        return (self.directory / path).read_bytes()

    def write_file(self, path, content):
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / path).write_bytes(content)

    def remove_file(self, path):
        (self.directory / path).unlink()


class RemoteDestination(Destination):
    """`root` has the characters that a URL or a signature must escape."""

    def __init__(self, server):
        self.server = server
        self.root = f"/lake {next(_name_counter)}/a+b=%41&é"

    def list_files(self, path):
        return self.server.list_files(f"{self.root}/{path}")

    def read_file(self, path):
        return self.server.read_file(f"{self.root}/{path}")

    def write_file(self, path, content):
        self.server.write_file(f"{self.root}/{path}", content)

    def remove_file(self, path):
        self.server.remove_file(f"{self.root}/{path}")


class S3Destination(RemoteDestination):
    def __init__(self, server):
        super().__init__(server)
        self.port = server.port
        self.url, self.environment = self.get_address(server.port)

    def get_address(self, port):
        """Returns the URL and the environment that reach the destination through `port`."""
        return (f"s3://{self.server.bucket}{self.root}",
                {**self.server.environment, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"})

    def list_uploads(self):
        paths = [f"{self.root}/item/dt={DATE}/part-{index:05}.jsonl" for index in range(4)]
        return [upload_id for path in paths for upload_id in self.server.list_uploads(path)]

    def assert_no_leftovers(self):
        super().assert_no_leftovers()
        assert self.list_uploads() == []


class HdfsDestination(RemoteDestination):
    def __init__(self, server):
        super().__init__(server)
        self.port = server.http_ports[server.active_index]
        self.environment = server.environment
        standby_port = server.http_ports[1 - server.active_index]
        self.url = f"webhdfs://127.0.0.1:{standby_port},127.0.0.1:{self.port}{self.root}"

    def get_address(self, port):
        return f"webhdfs://127.0.0.1:{port}{self.root}", self.environment


class Pusher:
    """Runs `rowfold push` on results of make_run, in a directory that has no configuration file."""

    def __init__(self, rowfold):
        self.rowfold = rowfold
        self._directories = {}

    def get_run_directory(self, run):
        key = run["_manifest.json"]
        if key not in self._directories:
            self._directories[key] = self.rowfold.directory / f"run{len(self._directories)}"
            write_run(self._directories[key], run)
        return self._directories[key]

    def start(self, run, destination, *options, port=None, environment=None):
        """With `port`, connects through that proxy."""
        direct_address = destination.url, destination.environment
        url, base_environment = destination.get_address(port) if port else direct_address
        return self.rowfold.start("push", self.get_run_directory(run), "--to", url, *options,
                                  environment=base_environment | (environment or {}))

    def run(self, run, destination, *options, status=0, **keywords):
        return self.start(run, destination, *options, **keywords).wait(status)


def make_run_of_sizes(*sizes):
    """Like make_run, with parts of `sizes` bytes."""
    return make_run(contents=[random.Random(size).randbytes(size) for size in sizes])


EARLIER_RUN = make_run(time="01:00:00", seeds=(1, 2, 3))
LATER_RUN = make_run(time="02:00:00", seeds=(4, 5))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def hdfs_server(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hdfs"), name_node_count=2, block_size=64 * 1024) as cluster:
        yield cluster


@pytest.fixture(params=["path", *REMOTE_KINDS])
def destination_kind(request):
    return request.param


@pytest.fixture
def create_destination(request, destination_kind, tmp_path):
    """A function that returns a new, empty destination."""
    if destination_kind == "path":
        return lambda: PathDestination(tmp_path / f"lake{next(_name_counter)}")
    server = request.getfixturevalue(f"{destination_kind}_server")
    return lambda: {"s3": S3Destination, "hdfs": HdfsDestination}[destination_kind](server)


@pytest.fixture
def destination(create_destination):
    return create_destination()


@pytest.fixture
def pusher(tmp_path):
    (tmp_path / "pusher").mkdir()
    with Rowfold(tmp_path / "pusher", None) as rowfold:
        yield Pusher(rowfold)
