"""Apache Kafka's Java client in one long-running child process, KafkaClient.java."""

import base64
import json
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafka import KafkaError, Record

# For a fast start and little memory. Throughput is lower than with the defaults.
FAST_START_OPTIONS = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx512m")


@dataclass(frozen=True)
class Partition:
    leader: int  # a node ID, or -1
    replicas: list[int]
    in_sync_replicas: list[int]


def get_installation_directory() -> Path:
    if not os.environ.get("ROWFOLD_KAFKA"):
        raise KafkaError("ROWFOLD_KAFKA is not set; `scripts/test --all` installs Kafka and sets it")
    return Path(os.environ["ROWFOLD_KAFKA"]).expanduser()


def build_java_command(*options: str) -> list[str]:
    class_path = ":".join(sorted(map(str, (get_installation_directory() / "lib").glob("*.jar"))))
    return ["java", "--enable-native-access=ALL-UNNAMED", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true", "-cp", class_path, *options]


def encode_bytes(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


class KafkaClient:
    """Thread-safe. The child process exits when its standard input closes.

    A change reaches the brokers' metadata caches asynchronously, shortly after its method returns.
    """

    def __init__(self, address: str, log_path: Path) -> None:
        command = build_java_command(*FAST_START_OPTIONS, str(Path(__file__).with_name("KafkaClient.java")))
        with log_path.open("ab") as log:
            self._process = subprocess.Popen([*command, address], stdin=subprocess.PIPE, stderr=log,
                                             stdout=subprocess.PIPE, text=True, start_new_session=True)
        self._log_path = log_path
        self._lock = threading.Lock()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _run_command(self, command: str, **arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with self._lock:
            print(json.dumps({"command": command, **arguments}), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        if not line:
            raise KafkaError(f"the Java client exited:\n{self._log_path.read_text()[-4000:]}")
        response = json.loads(line)
        if "error" in response:
            raise KafkaError(f"{command} {arguments} failed: {response['error']}")
        return response["result"]

    def create_topic(self, topic: str, partition_count: int, replica_count: int,
                     settings: Mapping[str, object]) -> None:
        self._run_command("create_topic", topic=topic, partition_count=partition_count,
                          replica_count=replica_count, settings=settings)

    def delete_topic(self, topic: str) -> None:
        self._run_command("delete_topic", topic=topic)

    def list_topics(self) -> set[str]:
        return set(self._run_command("list_topics"))

    def describe_topic(self, topic: str) -> list[Partition]:
        return [Partition(**fields) for fields in self._run_command("describe_topic", topic=topic)]

    def set_partition_count(self, topic: str, partition_count: int) -> None:
        self._run_command("set_partition_count", topic=topic, partition_count=partition_count)

    def configure_topic(self, topic: str, settings: Mapping[str, object]) -> None:
        self._run_command("configure_topic", topic=topic, settings=settings)

    def assign_replicas(self, topic: str, partition: int, node_ids: Sequence[int]) -> None:
        """Starts a reassignment. The first of `node_ids` is the preferred leader."""
        self._run_command("assign_replicas", topic=topic, partition=partition, node_ids=node_ids)

    def elect_preferred_leader(self, topic: str, partition: int) -> None:
        self._run_command("elect_preferred_leader", topic=topic, partition=partition)

    def delete_records(self, topic: str, partition: int, offset: int) -> None:
        """Deletes the records before `offset`, or all if it is -1."""
        self._run_command("delete_records", topic=topic, partition=partition, offset=offset)

    def set_acl(self, user: str, operation: str, resource_type: str, resource_name: str, *,
                is_allowed: bool = True, pattern_type: str = "LITERAL") -> None:
        """Adds or removes an ACL. The names are those of Java's enums: DESCRIBE_CONFIGS, TRANSACTIONAL_ID."""
        self._run_command("add_acl" if is_allowed else "remove_acl", user=user, operation=operation,
                          resource_type=resource_type, resource_name=resource_name, pattern_type=pattern_type)

    def set_scram_password(self, user: str, password: str) -> None:
        """Sets the credential for SCRAM-SHA-512."""
        self._run_command("set_scram_password", user=user, password=password)

    def set_produce_quota(self, client_id: str, bytes_per_second: int) -> None:
        self._run_command("set_produce_quota", client_id=client_id, byte_rate=bytes_per_second)

    def compute_partition(self, key: bytes, partition_count: int) -> int:
        """Returns the partition that the Java producer chooses for `key`."""
        return int(self._run_command("compute_partition", key=encode_bytes(key),
                                     partition_count=partition_count))

    def produce_record(self, topic: str, key: bytes, value: bytes | None,
                       headers: Mapping[str, str] | None = None, timestamp_ms: int | None = None) -> int:
        """Returns the offset of the record."""
        return int(self._run_command("produce_record", topic=topic, key=encode_bytes(key),
                                     value=encode_bytes(value), headers=headers or {},
                                     timestamp=timestamp_ms))

    def read_topic(self, topic: str, properties: Mapping[str, str] | None = None) -> list[Record]:
        """Reads `topic` with the consumer's defaults and `properties`, sorted by partition and offset."""
        rows = self._run_command("read_topic", topic=topic, properties=properties or {})
        records = [
            Record(partition, offset, base64.b64decode(key or ""),
                   None if value is None else base64.b64decode(value),
                   {name: base64.b64decode(text or "").decode() for name, text in headers.items()}, timestamp)
            for partition, offset, key, value, headers, timestamp in rows]
        return sorted(records, key=lambda record: (record.partition, record.offset))
