"""librdkafka's mock cluster in a child process, for tests, the demo and benchmarks.

It implements Kafka's wire protocol on loopback, and retains about the last 5 MiB of each partition.
"""

import io
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

READ_TIMEOUT_SECONDS = 60
# Keys and values are length-prefixed, so they may contain any bytes. A size of -1 means null.
KCAT_FORMAT = r"%p %o %T %K %S %h\n%k%s"


class KafkaError(RuntimeError):
    """The cluster failed to start, rejected a command or could not be read."""


@dataclass(frozen=True)
class Record:
    partition: int
    offset: int
    key: bytes
    value: bytes | None
    headers: dict[str, str]
    timestamp: int  # milliseconds since the Unix epoch


def parse_records(output: bytes) -> list[Record]:
    stream = io.BytesIO(output)
    records = []
    while line := stream.readline():
        *integer_fields, header_list = line.decode().removesuffix("\n").split(" ", 5)
        partition, offset, timestamp, key_size, value_size = map(int, integer_fields)
        headers = dict(header.split("=", 1) for header in header_list.split(",") if header)
        key = stream.read(max(key_size, 0))
        value = stream.read(value_size) if value_size >= 0 else None
        records.append(Record(partition, offset, key, value, headers, timestamp))
    return records


class MockKafka:
    """One broker at `address`. It exits with this process, when its standard input closes."""

    def __init__(self, program: Path) -> None:
        self._process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._command_pipe, self._response_pipe = self._process.stdin, self._process.stdout
        self.address = self._response_pipe.readline().strip()
        if not self.address:
            self.close()
            raise KafkaError(f"{program} exited without printing its address")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._command_pipe.close()
        self._response_pipe.close()

    def _send_command(self, *arguments: object) -> None:
        print(*arguments, file=self._command_pipe, flush=True)
        response = self._response_pipe.readline().strip()
        if response != "ok":
            raise KafkaError(f"command {arguments} returned {response or 'end of file'!r}, expected 'ok'")

    def create_topic(self, name: str, partition_count: int) -> None:
        self._send_command("topic", name, partition_count)

    def stop_broker(self) -> None:
        """Closes every connection and refuses new ones. Messages are retained."""
        self._send_command("down")

    def start_broker(self) -> None:
        self._send_command("up")

    def set_partition_leader(self, topic: str, partition: int, has_leader: bool) -> None:
        self._send_command("leader", topic, partition, 1 if has_leader else -1)

    def set_response_delay(self, milliseconds: int) -> None:
        """Delays every response by `milliseconds`."""
        self._send_command("delay", milliseconds)

    def fail_produce_requests(self, *error_names: str) -> None:
        """Fails the next produce requests, one per error name, such as MSG_SIZE_TOO_LARGE."""
        self._send_command("fail_produce", *error_names)

    def read_topic(self, topic: str) -> list[Record]:
        """Reads all records of `topic` with kcat, an independent client, sorted by partition and offset."""
        command = ["kcat", "-C", "-b", self.address, "-t", topic, "-o", "beginning", "-e", "-q"]
        command += ["-X", "fetch.wait.max.ms=5", "-f", KCAT_FORMAT]
        result = subprocess.run(command, capture_output=True, timeout=READ_TIMEOUT_SECONDS)
        if result.returncode:
            raise KafkaError(f"kcat cannot read {topic}: {result.stderr.decode(errors='replace')}")
        return sorted(parse_records(result.stdout), key=lambda record: (record.partition, record.offset))
