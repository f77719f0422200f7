"""Runs the feed, reads its messages as a consumer does, and asserts the delivery guarantees."""

import json
import re
import signal
from typing import NamedTuple

from harness import wait_until
from harness.runs import split_lines
from harness.sources import TRAITS, skip_if_trait

COUNTS_PATTERN = re.compile(
    r"feed `(\w+)`: (\d+) changes in: (\d+) sent, (\d+) deleted, (\d+) merged, (\d+) failed, "
    r"(\d+) pending")
WAIT_TIMEOUT_SECONDS = 30
# The `cause` of a message that results from a logged row change.
WRITE_CAUSE = "sweep" if "select-only" in TRAITS else "change"


class Message(NamedTuple):
    op: str
    key: str
    version: int
    cause: str
    text: str | None  # The document's JSON text, unparsed; None for a delete.

    @property
    def document(self):
        return json.loads(self.text)


class Counts(NamedTuple):
    changes: int
    sent: int
    deleted: int
    merged: int
    failed: int
    pending: int


def parse_messages(output):
    """Parses the output of `tail`. A message may be duplicated, but a key's version never decreases."""
    messages, latest_by_key = [], {}
    for line in split_lines(output):
        fields = json.loads(line)
        text = None if fields["op"] == "delete" else line.partition(',"document":')[2][:-1]
        message = Message(fields["op"], fields["key"], fields["version"], fields["cause"], text)
        previous = latest_by_key.get(message.key, message)
        assert message == previous or previous.version < message.version < 2 ** 63, (
            f"invalid version order: {message} follows {previous}")
        latest_by_key[message.key] = message
        messages.append(message)
    return messages


def parse_counts(process):
    """Returns the last logged Counts of each dataset, and asserts that every logged total is consistent."""
    counts_by_dataset = {}
    for dataset, *values in COUNTS_PATTERN.findall(process.stderr):
        counts_by_dataset[dataset] = counts = Counts(*map(int, values))
        assert counts.changes == sum(counts[1:]), (
            f"{dataset}: changes is not the sum of the outcomes: {counts}")
    assert counts_by_dataset, f"no counts were logged\n{process.stderr}"
    return counts_by_dataset


def diff_documents(actual, expected):
    return {key: {"actual": actual.get(key), "expected": expected.get(key)}
            for key in sorted(actual.keys() | expected.keys())
            if key not in expected or key not in actual or expected[key] != actual[key]}


class Feed:
    """Publishes to files, or to `kafka` if that attribute is set before `configure`."""

    def __init__(self, rowfold):
        self.rowfold = rowfold
        self.kafka = None
        self.process = None  # The process of the latest `start` call.
        self._processes = []
        self._topics = set()
        self._seen_messages = set()

    def configure(self, datasets, dictionaries=None, changes="binlog", feed=None, **settings):
        if changes == "binlog" and "select-only" in TRAITS and "user" not in settings.get("source", {}):
            changes, feed = "auto", {"sweep": "200ms", **(feed or {})}
        if self.kafka:
            settings["kafka"] = {"bootstrap.servers": self.kafka.address, "reconnect.backoff.max.ms": 200,
                                 **settings.get("kafka", {})}
            for topic in {dataset.get("topic", name) for name, dataset in datasets.items()} - self._topics:
                if topic:
                    self.kafka.create_topic(topic, 3)
                    self._topics.add(topic)
        feed = {"changes": changes, "interval": "20ms", **(feed or {})}
        self.rowfold.configure(datasets, dictionaries, feed=feed, **settings)

    def initialize(self, *arguments, **settings):
        """Configures, exports and stores the initial feed position, so that later messages result only from
        the test's writes."""
        self.configure(*arguments, **settings)
        self.rowfold.run("export")
        self.run_once()

    def spawn_process(self, *arguments, **options):
        self._processes.append(self.rowfold.start("feed", *arguments, **options))
        return self._processes[-1]

    def run_once(self, status=0, **options):
        process = self.spawn_process("--once", **options).wait(status, timeout=WAIT_TIMEOUT_SECONDS)
        if status == 0:
            parse_counts(process)
        return process

    def start(self):
        self.process = self.spawn_process()
        self.wait_for_log("following changes by")
        return self.process

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return parse_counts(self.process.wait(timeout=WAIT_TIMEOUT_SECONDS))

    def wait_for(self, condition, description):
        """Waits until `condition` is true; fails if the feed process exits first."""
        def check_condition():
            assert self.process.status is None, (
                f"the feed exited while waiting for {description}\n{self.process.stderr}")
            return condition()
        return wait_until(check_condition, description, WAIT_TIMEOUT_SECONDS)

    def wait_for_log(self, pattern):
        self.wait_for(lambda: re.search(pattern, self.process.stderr, re.IGNORECASE), f"log line {pattern!r}")

    @property
    def log(self):
        return "".join(process.stderr for process in self._processes)

    def find_sweep_log_lines(self):
        if "following changes by binlog" not in self.log:
            skip_if_trait("select-only", "the remaining assertions need binlog change capture")
        return re.findall(r"sweeping `.*", self.log)

    def read_messages(self, dataset=None, since="start"):
        tail = self.rowfold.run("tail", dataset or self._list_feed_datasets()[0], "--from", since, "--exit")
        return parse_messages(tail.stdout)

    def read_new_messages(self, dataset=None):
        """Returns the last message of each key, among the messages that no earlier call has read."""
        new_messages = [message for message in self.read_messages(dataset)
                        if (dataset, message) not in self._seen_messages]
        self._seen_messages.update((dataset, message) for message in new_messages)
        return {message.key: message for message in new_messages}

    def replay_messages(self, dataset=None, run=None):
        """Applies the feed to `run` (default: the latest) from its position; returns documents by key."""
        run = run or self.rowfold.read_latest_run(dataset)
        documents = run.get_lines_by_key()
        for message in self.read_messages(dataset, run.directory):
            documents[message.key] = message.text
        return {key: text for key, text in documents.items() if text is not None}

    def assert_replay_matches_database(self, *older_runs):
        """Asserts that replaying the feed on the latest run, and on `older_runs`, equals the database."""
        for dataset in self._list_feed_datasets():
            expected = self.rowfold.build_expected(dataset)
            for run in [None, *(run for run in older_runs if run.manifest["dataset"] == dataset)]:
                differences = diff_documents(self.replay_messages(dataset, run), expected)
                assert not differences, f"{dataset}: {differences}\n{self.log}"

    def run_once_and_verify(self):
        """Runs `feed --once`, asserts that the replay matches the database, and returns the new messages."""
        self.run_once()
        self.assert_replay_matches_database()
        return self.read_new_messages()

    def wait_for_replay_match(self):
        for dataset in self._list_feed_datasets():
            expected = self.rowfold.build_expected(dataset)
            try:
                self.wait_for(lambda: not diff_documents(self.replay_messages(dataset), expected),
                              "the replay to match")
            except AssertionError as error:
                differences = diff_documents(self.replay_messages(dataset), expected)
                raise AssertionError(f"{dataset}: {differences}\n{self.log}") from error

    def _list_feed_datasets(self):
        return [name for name, node in self.rowfold.config["datasets"].items() if node.get("topic", True)]
