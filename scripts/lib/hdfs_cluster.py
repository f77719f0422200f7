"""A private HDFS on loopback, from the jars in ROWFOLD_HDFS/lib, and a WebHDFS client for it."""

import getpass
import json
import os
import shutil
import string
import subprocess
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape

from servers import find_program, reserve_port, spawn_server_process, wait_for_server

QUICK_START_OPTIONS = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto")
LOG_SETTINGS = """log4j.rootLogger=WARN, console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


class HdfsCluster:
    """One data node, and one name node or an HA pair. Start it from a long-lived thread.

    `settings` and `java_options` may be changed before it starts, and `active_index` before a restart.
    """

    def __init__(self, directory: Path, name_node_count: int = 1, block_size: int = 128 << 20) -> None:
        self.directory = directory
        self.http_ports = [reserve_port() for _ in range(name_node_count)]
        self.active_index = 0
        self.environment = {"HADOOP_USER_NAME": getpass.getuser(), "ROWFOLD_HDFS_TOKEN": ""}
        self.java_options = list(QUICK_START_OPTIONS)
        self.settings = self._build_settings(block_size)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.process: subprocess.Popen[bytes]

    def _build_settings(self, block_size: int) -> dict[str, object]:
        settings: dict[str, object] = {
            "hadoop.tmp.dir": self.directory / "data", "dfs.nameservices": "cluster", "dfs.replication": 1,
            "dfs.blocksize": block_size, "dfs.namenode.fs-limits.min-block-size": 0,
            "dfs.namenode.safemode.extension": 0, "dfs.heartbeat.interval": "1s",
            "dfs.namenode.redundancy.considerLoad": "false", "dfs.datanode.hostname": "localhost",
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
            **{f"dfs.datanode.{name}": f"127.0.0.1:{reserve_port()}"
               for name in ("address", "ipc.address", "http.address", "https.address")}}
        is_pair = len(self.http_ports) > 1
        for index, port in enumerate(self.http_ports):
            suffix = f"cluster.nn{index}" if is_pair else "cluster"
            settings[f"dfs.namenode.rpc-address.{suffix}"] = f"localhost:{reserve_port()}"
            settings[f"dfs.namenode.http-address.{suffix}"] = f"localhost:{port}"
            settings[f"dfs.namenode.https-address.{suffix}"] = f"localhost:{port}"
        if not is_pair:
            return settings | {"fs.defaultFS": f"hdfs://{settings['dfs.namenode.rpc-address.cluster']}"}
        return settings | {
            "fs.defaultFS": "hdfs://cluster", "dfs.ha.namenodes.cluster": "nn0,nn1",
            "dfs.namenode.shared.edits.dir": f"file://{self.directory}/data/edits",
            "dfs.client.failover.proxy.provider.cluster":
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"}

    def __enter__(self) -> Self:
        # The jars from Maven Central lack the web applications, which WebHDFS needs only as directories.
        for name in ("hdfs", "datanode", "static"):
            (self.directory / "config" / "webapps" / name).mkdir(parents=True)
        properties = "".join(f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
                             for name, value in self.settings.items())
        # Each file is loaded after the defaults of its own keys.
        for name in ("core-site.xml", "hdfs-site.xml"):
            (self.directory / "config" / name).write_text(f"<configuration>\n{properties}</configuration>\n")
        (self.directory / "config" / "log4j.properties").write_text(LOG_SETTINGS)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory / "data")

    def build_java_command(self, *arguments: str) -> list[str]:
        class_path = f"{self.directory}/config:{os.environ['ROWFOLD_HDFS']}/lib/*"
        return [find_program("java"), *self.java_options, "-Djava.net.preferIPv4Stack=true",
                f"-Djava.io.tmpdir={self.directory}", "-cp", class_path, *arguments]

    def start(self) -> None:
        log_path = self.directory / "log"
        self.process = spawn_server_process(
            self.build_java_command(str(Path(__file__).with_name("HdfsCluster.java")),
                                    str(self.directory / "data"),
                                    str(len(self.http_ports)), str(self.active_index)), log_path)
        wait_for_server(self.process, log_path, self.check_ready)

    def check_ready(self) -> None:
        """Raises OSError unless the cluster accepts a write."""
        self.write_file("/ready", b"ready")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def send_request(self, method: str, path: str, query: Mapping[str, str],
                     body: bytes | None = None) -> bytes:
        """Sends `body` to the data node. Raises OSError unless the status is 2xx."""
        query_text = urlencode({**query, "user.name": getpass.getuser()})
        url = f"http://127.0.0.1:{self.http_ports[self.active_index]}/webhdfs/v1{quote(path)}?{query_text}"
        if body is not None:
            url = json.loads(self.send_request(method, path, {**query, "noredirect": "true"}))["Location"]
            url = quote(url, safe=string.punctuation)
        with self._opener.open(urllib.request.Request(url, body, method=method), timeout=60) as response:
            return bytes(response.read())

    def list_files(self, path: str) -> list[str]:
        """Returns paths relative to the directory `path`, which may be absent."""
        try:
            listing = json.loads(self.send_request("GET", path, {"op": "LISTSTATUS"}))
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return []
            raise
        paths = []
        for status in listing["FileStatuses"]["FileStatus"]:
            name = status["pathSuffix"]
            is_file = status["type"] == "FILE"
            paths += [name] if is_file else [f"{name}/{child}" for child in self.list_files(f"{path}/{name}")]
        return paths

    def read_file(self, path: str) -> bytes:
        return self.send_request("GET", path, {"op": "OPEN"})

    def write_file(self, path: str, content: bytes) -> None:
        self.send_request("PUT", path, {"op": "CREATE", "overwrite": "true"}, content)

    def remove_file(self, path: str) -> None:
        self.send_request("DELETE", path, {"op": "DELETE", "recursive": "true"})
