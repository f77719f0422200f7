"""Seeded faults on independent host pairs, which share three real brokers and one database server.

ROWFOLD_TAKEOVER_FAULTS is the total number of faults, ROWFOLD_FAULT_SEED selects them, and
ROWFOLD_TAKEOVER_PAIRS overrides the number of pairs.
"""

import collections
import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import signal
import threading
import time

import pytest

from harness.brokers import requires_kafka
from harness.database import Database
from harness.fault_proxy import FaultProxy
from harness.host_pair import FAILOVER_TIMEOUT_SECONDS, HostPair
from harness.sources import FLAVORS

pytestmark = [requires_kafka, pytest.mark.xdist_group("takeover-kafka"),
              pytest.mark.skip_if_trait("tls", "the proxy reaches the server by its socket")]

FAULT_COUNT = int(os.environ.get("ROWFOLD_TAKEOVER_FAULTS", 21))
SEED = int(os.environ.get("ROWFOLD_FAULT_SEED", 1))
PAIR_COUNT = int(os.environ.get("ROWFOLD_TAKEOVER_PAIRS", min(max(FAULT_COUNT // 4, 1), 8)))
ITEM_COUNT = 40
WRITE_INTERVAL_SECONDS = 0.1


@pytest.fixture
def flavor():
    return FLAVORS[0]


class Writer:
    """Stores an increasing `sequence` with each write to `item`, so that a stale document is recognizable.

    A write to `flag` restores an earlier value instead, which digests alone cannot detect.
    """

    def __init__(self, database, rng):
        self._database, self._rng, self._stop_event = database, rng, threading.Event()
        self.sequence = 0  # of the last commit

    @contextlib.contextmanager
    def run_in_background(self):
        with concurrent.futures.ThreadPoolExecutor(1) as executor:
            future = executor.submit(self._write_until_stopped)
            try:
                yield
            finally:
                self._stop_event.set()
            future.result()

    def _write_until_stopped(self):
        with self._database.connect() as connection, connection.cursor() as cursor:
            while not self._stop_event.wait(WRITE_INTERVAL_SECONDS):
                item_id, sequence = self._rng.randint(1, ITEM_COUNT), self.sequence + 1
                cursor.execute(self._rng.choice([
                    f"REPLACE INTO item VALUES ({item_id}, {sequence})",
                    f"UPDATE item SET sequence = {sequence} WHERE id % 5 = {item_id % 5}",
                    f"DELETE FROM item WHERE id = {item_id}",
                    f"UPDATE flag SET is_set = NOT is_set WHERE id = {item_id}",
                    # No later write to this key can hide the loss of this one.
                    f"INSERT INTO item VALUES ({ITEM_COUNT + sequence}, {sequence})"]))
                self.sequence = sequence


@contextlib.contextmanager
def kill_process(host, _):
    host.process.kill()
    yield
    host.start(feed_state=None)


@contextlib.contextmanager
def suspend_process(host, _):
    host.process.send_signal(signal.SIGSTOP)
    yield
    host.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def pause_traffic(proxies):
    """The buffered requests arrive late, after those of the successor."""
    for proxy in proxies:
        proxy.forwarding_enabled.clear()
    yield
    for proxy in proxies:
        proxy.forwarding_enabled.set()


@contextlib.contextmanager
def reject_connections(proxies):
    for proxy in proxies:
        proxy.rejects_connections = True
        proxy.close_connections()
    yield
    for proxy in proxies:
        proxy.rejects_connections = False


FAULTS = {
    "kill": kill_process,
    "suspend": suspend_process,
    "pause database": lambda host, _: pause_traffic([host.database_proxy]),
    "pause brokers": lambda host, _: pause_traffic(host.broker_proxies),
    "reject database": lambda host, _: reject_connections([host.database_proxy]),
    "reject brokers": lambda host, _: reject_connections(host.broker_proxies),
    # Every broker leads a partition of each dataset's topic.
    "reject one broker": lambda host, rng: reject_connections([rng.choice(host.broker_proxies)]),
}


class Scenario:
    def __init__(self, pair, brokers, rng):
        self.pair, self.cluster, self.rng = pair, brokers.cluster, rng
        self.topics = {name: f"{pair.database.name}-{name}" for name in ("item", "flag")}
        pair.database.execute("CREATE TABLE item (id INT PRIMARY KEY, sequence INT);"
                              "CREATE TABLE flag (id INT PRIMARY KEY, is_set INT)")
        for table, topic in self.topics.items():
            pair.database.fill_table(table, ITEM_COUNT, "n, 0")
            self.cluster.create_topic(topic, len(self.cluster.nodes))
        datasets = {table: {"table": table, "topic": topic} for table, topic in self.topics.items()}
        for index, host in enumerate(pair.hosts):
            client_id = f"{pair.database.name}-{index}"
            host.broker_proxies = brokers.router.add_client(client_id)
            host.database_proxy = pair.enter_context(FaultProxy(pair.database.server))
            pair.configure_host(host, datasets, brokers.routed_address, kafka={"client.id": client_id},
                                feed={"interval": "100ms"}, threads=1,
                                source={"host": "127.0.0.1", "port": host.database_proxy.port, "tls": "off"})
        self.writer = Writer(pair.database, random.Random(rng.random()))
        self.outcomes = collections.Counter()

    def wait_for_delivery(self, host):
        def count_sent():
            status = host.get_status()
            return status["datasets"][0]["feed"]["sent"] if status["feed"]["state"] == "running" else 0
        initial_count = self.pair.wait_for(count_sent, "the surviving host to publish")
        self.pair.wait_for(lambda: count_sent() > initial_count, "changes to flow")

    def inject_fault(self, name):
        publisher, standby = self.pair.wait_for_roles()
        target = self.rng.choices(["publisher", "publisher, briefly", "standby"], [8, 1, 1])[0]
        victim, survivor = (standby, publisher) if target == "standby" else (publisher, standby)
        if self.rng.random() < 0.15:
            response = self.rng.choice(self.pair.hosts).send_request("POST", "/export/flag")
            assert response.status in (202, 409), response  # An earlier export may still be running.
        # Varies the phase of the heartbeats and batches.
        time.sleep(self.rng.uniform(0, 0.5))
        with FAULTS[name](victim, self.rng):
            if target == "publisher, briefly":  # The fault may end at any point of the takeover.
                time.sleep(self.rng.uniform(0, 2 * FAILOVER_TIMEOUT_SECONDS))
            else:
                self.wait_for_delivery(survivor)
        self.outcomes[f"{name}: {target}"] += 1

    def check_message_order(self, dataset):
        """Returns the last value of each key, as a default Java consumer reads it."""
        last_records, last_sequences = {}, {}
        for record in self.cluster.read_topic(self.topics[dataset]):
            previous = last_records.get(record.key, record)
            version, previous_version = (int(item.headers["version"]) for item in (record, previous))
            is_duplicate = (version, record.value) == (previous_version, previous.value)
            assert version > previous_version or is_duplicate, f"{record} follows {previous}"
            last_records[record.key] = record
            if dataset == "item" and record.value:
                sequence = json.loads(record.value)["sequence"]
                assert sequence >= last_sequences.get(record.key, 0), f"the stale {record} follows {previous}"
                last_sequences[record.key] = sequence
        return {key: record.value for key, record in last_records.items()}

    def read_committed_values(self, dataset):
        records = self.cluster.client.read_topic(self.topics[dataset], {"isolation.level": "read_committed"})
        return {record.key: record.value for record in records}

    def run_faults(self, fault_names):
        with self.writer.run_in_background():
            self.pair.start()
            for name in fault_names:
                self.inject_fault(name)
        publisher, _ = self.pair.wait_for_roles()
        self.pair.wait_for_replay_match(publisher)
        for dataset in self.topics:
            self.pair.wait_for(
                lambda: self.check_message_order(dataset) == self.read_committed_values(dataset),
                "each aborted message to be sent again")
        self.pair.stop()
        return self.outcomes


def test_either_run_and_the_topic_equal_the_database_after_faults(brokers, server, tmp_path):
    rng = random.Random(SEED)
    fault_names = list(itertools.islice(itertools.cycle(FAULTS), FAULT_COUNT))
    rng.shuffle(fault_names)
    with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor(PAIR_COUNT) as executor:
        scenarios = []
        for index in range(PAIR_COUNT):
            directory = tmp_path / f"pair{index}"
            directory.mkdir()
            database = stack.enter_context(Database(server))
            if not index:
                database.set_global("max_connections", 50 * PAIR_COUNT + 50)
            scenarios.append(Scenario(stack.enter_context(HostPair(directory, database)), brokers,
                                      random.Random(rng.random())))
        futures = [executor.submit(scenario.run_faults, fault_names[index::PAIR_COUNT])
                   for index, scenario in enumerate(scenarios)]
        outcomes = sum((future.result() for future in futures), collections.Counter())
    assert outcomes.total() == FAULT_COUNT
    print(f"\n{FAULT_COUNT} faults on {PAIR_COUNT} pairs, seed {SEED}:", dict(sorted(outcomes.items())))
