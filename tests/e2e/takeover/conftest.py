"""Fixtures for `feed.failover: auto`."""

import types

import pytest

from harness.client_router import ClientRouter
from harness.host_pair import HostPair
from harness.rowfold import BINARY
from kafka import MockKafka
from kafka_cluster import KafkaCluster


@pytest.fixture
def pair(tmp_path, db):
    with HostPair(tmp_path, db) as host_pair:
        yield host_pair


@pytest.fixture
def mock_kafka():
    with MockKafka(BINARY.with_name("mock_kafka")) as kafka:
        for topic in ("item", "item.control"):
            kafka.create_topic(topic, 3)
        yield kafka


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """Three real brokers: `cluster`, and the `router` that a client reaches at `routed_address`."""
    cluster = KafkaCluster(tmp_path_factory.mktemp("takeover-kafka"), node_count=3,
                           listeners={"CLIENT": "PLAINTEXT", "ROUTED": "PLAINTEXT"},
                           properties={"auto.create.topics.enable": "false"})
    with ClientRouter(cluster, "ROUTED") as router, cluster:
        yield types.SimpleNamespace(cluster=cluster, router=router,
                                    routed_address=cluster.get_address("ROUTED"))
