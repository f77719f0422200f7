"""Real Apache Kafka brokers in KRaft mode on loopback, for tests and benchmarks.

ROWFOLD_KAFKA is the installation directory; `install_kafka` in java.sh creates it.
"""

import base64
import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from kafka import KafkaError, Record
from kafka_client import FAST_START_OPTIONS, KafkaClient, build_java_command, get_installation_directory
from servers import SERVER_TIMEOUT_SECONDS, reserve_port, spawn_server_process

STARTED_LOG_LINE = b"Kafka Server started"
# The listener of the brokers and of the Java client: plaintext, never behind a proxy, and a super user.
INTERNAL_LISTENER = "INTERNAL"

# Small internal topics, and background tasks that run often enough for a test to observe them.
COMMON_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": INTERNAL_LISTENER,
    "super.users": "User:ANONYMOUS",
    "auto.create.topics.enable": "false",
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.index.size.max.bytes": 1 << 16,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 200,
    "log.initial.task.delay.ms": 200,
    "log.retention.check.interval.ms": 500,
    "replica.fetch.backoff.ms": 100,
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 4000,
}


def poll_until(condition: Callable[[], object], description: str) -> None:
    """A KafkaError from `condition` counts as false."""
    deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(KafkaError):
            if condition():
                return
        time.sleep(0.02)
    raise KafkaError(f"timed out after {SERVER_TIMEOUT_SECONDS} s waiting for {description}")


class KafkaNode:
    """A broker and controller. The kernel kills it when the thread that started it exits.

    `ports` and `advertised_ports` are by listener name. To put a proxy before a listener, change its
    advertised port before the node starts.
    """

    def __init__(self, cluster: "KafkaCluster", node_id: int) -> None:
        self.node_id = node_id
        self.directory = cluster.directory / f"node-{node_id}"
        self.log_path = self.directory / "server.log"
        self.ports = {name: reserve_port() for name in cluster.protocols}
        self.advertised_ports = dict(self.ports)
        self._cluster = cluster
        self._process: subprocess.Popen[bytes] | None = None
        self._log_offset = 0

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        self.spawn_process()
        self.wait_until_ready()

    def spawn_process(self) -> None:
        """Starts the node without waiting. It is ready only once a majority of the nodes runs."""
        if self._process:
            return
        properties_path = self._write_properties()
        if not (self.directory / "data").exists():
            self._format_storage(properties_path)
        self._log_offset = self.log_path.stat().st_size
        self._process = spawn_server_process(build_java_command(
            *self._cluster.jvm_options, "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "kafka.Kafka", str(properties_path)), self.log_path)

    def wait_until_ready(self) -> None:
        assert self._process
        deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
        while STARTED_LOG_LINE not in self.log_path.read_bytes()[self._log_offset:]:
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._create_error(f"exited, or did not start within {SERVER_TIMEOUT_SECONDS} s")
            time.sleep(0.05)

    def stop(self) -> None:
        """Performs a controlled shutdown, which first moves the leaders to other nodes."""
        if self._process:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(SERVER_TIMEOUT_SECONDS)
        self.kill()

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def send_signal(self, signal_number: int) -> None:
        assert self._process
        self._process.send_signal(signal_number)

    def _write_properties(self) -> Path:
        def format_listeners(ports: Mapping[str, int]) -> str:
            return ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())

        properties = {
            **self._cluster.build_properties(),
            "node.id": self.node_id,
            "log.dirs": self.directory / "data",
            "listeners": format_listeners(self.ports),
            "advertised.listeners": format_listeners(self.advertised_ports),
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path

    def _format_storage(self, properties_path: Path) -> None:
        options = [option for option in self._cluster.jvm_options if "AOTCacheOutput" not in option]
        command = build_java_command(*options, "kafka.tools.StorageTool", "format", "--config",
                                     str(properties_path), f"--cluster-id={self._cluster.cluster_id}")
        if spawn_server_process(command, self.log_path).wait():
            raise self._create_error("could not be formatted")

    def _create_error(self, description: str) -> KafkaError:
        log_tail = self.log_path.read_text(errors="replace")[-4000:]
        return KafkaError(f"Kafka in {self.directory} {description}:\n{log_tail}")


class KafkaCluster:
    """`nodes[i]` has the node ID i. `client` is Kafka's Java client, while the cluster is started.

    `listeners` maps listener names to security protocols; `address` is that of the first. `properties` are
    broker settings. The default `jvm_options` favor a fast start over throughput.
    """

    client: KafkaClient

    def __init__(self, directory: Path, node_count: int = 1, listeners: Mapping[str, str] | None = None,
                 properties: Mapping[str, object] | None = None,
                 jvm_options: Sequence[str] | None = None) -> None:
        self.directory = directory.resolve()
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.protocols = {**(listeners or {"CLIENT": "PLAINTEXT"}),
                          INTERNAL_LISTENER: "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        self.properties = dict(properties or {})
        self.jvm_options = jvm_options or (*FAST_START_OPTIONS, f"-XX:AOTCache={create_aot_cache()}")
        self.nodes = [KafkaNode(self, node_id) for node_id in range(node_count)]
        self._exit_stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.directory.mkdir(parents=True, exist_ok=True)
            for node in self.nodes:
                stack.callback(shutil.rmtree, node.directory / "data", ignore_errors=True)
                stack.callback(node.kill)
            self.client = KafkaClient(self.get_address(INTERNAL_LISTENER), self.directory / "client.log")
            stack.callback(self.client.close)
            self.start_nodes()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @property
    def address(self) -> str:
        return self.get_address(next(iter(self.protocols)))

    def get_address(self, listener: str) -> str:
        """Returns the value of `bootstrap.servers` for `listener`."""
        return ",".join(f"127.0.0.1:{node.advertised_ports[listener]}" for node in self.nodes)

    def build_properties(self) -> dict[str, object]:
        replica_count = len(self.nodes)
        return {
            **COMMON_PROPERTIES,
            "controller.quorum.voters": ",".join(
                f"{node.node_id}@127.0.0.1:{node.ports['CONTROLLER']}" for node in self.nodes),
            "listener.security.protocol.map": ",".join(map(":".join, self.protocols.items())),
            "default.replication.factor": replica_count,
            "offsets.topic.replication.factor": replica_count,
            "transaction.state.log.replication.factor": replica_count,
            "min.insync.replicas": replica_count // 2 + 1,
            "transaction.state.log.min.isr": replica_count // 2 + 1,
            **self.properties,
        }

    def start_nodes(self) -> None:
        """Starts the nodes that are not running."""
        for node in self.nodes:
            node.spawn_process()
        for node in self.nodes:
            node.wait_until_ready()

    def create_topic(self, name: str, partition_count: int, settings: Mapping[str, object] | None = None,
                     replica_count: int | None = None) -> None:
        """Creates a topic, by default with a replica on every node, and waits for its leaders."""
        self.client.create_topic(name, partition_count, replica_count or len(self.nodes), settings or {})
        self.wait_until_in_sync(name)

    def delete_topic(self, name: str) -> None:
        self.client.delete_topic(name)
        poll_until(lambda: name not in self.client.list_topics(), f"the deletion of topic {name}")

    def wait_until_in_sync(self, topic: str) -> None:
        """Waits until each partition of `topic` has a leader, and all of its replicas are in sync."""
        poll_until(lambda: all(
            partition.leader >= 0 and len(partition.in_sync_replicas) == len(partition.replicas)
            for partition in self.client.describe_topic(topic)), f"the replicas of topic {topic}")

    def read_topic(self, topic: str) -> list[Record]:
        """Reads `topic` with a default Java consumer, sorted by partition and offset."""
        return self.client.read_topic(topic)


def create_aot_cache() -> Path:
    """Returns the JVM's cache of loaded classes. The first call for a JVM records it from a broker."""
    java_version = subprocess.run(["java", "-Xinternalversion"], capture_output=True, check=True).stdout
    path = get_installation_directory() / f"broker-{hashlib.sha256(java_version).hexdigest()[:8]}.aot"
    with path.with_suffix(".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if path.exists():
            return path
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            staging_path = Path(directory) / path.name
            options = (*FAST_START_OPTIONS, f"-XX:AOTCacheOutput={staging_path}")
            with KafkaCluster(Path(directory), jvm_options=options) as cluster:
                cluster.create_topic("training", 1)
                cluster.client.produce_record("training", b"key", b"value")
                cluster.read_topic("training")
                cluster.nodes[0].stop()
            staging_path.rename(path)
    return path
