"""Two real Kafka clusters, each shared by the tests of its xdist group. Each test has its own topic."""

import itertools
import subprocess

import pytest

from harness.sources import FLAVORS
from kafka_cluster import KafkaCluster
from kafka_fixture import PASSWORD, USER, TopicFeed

TOPIC_NUMBERS = itertools.count(1)


def create_certificate(directory):
    """Returns the paths of a self-signed certificate for loopback, and of a key store with its key."""
    certificate_path, key_path, store_path = (directory / f"{name}.pem" for name in ("ca", "key", "store"))
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
                    "-nodes", "-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1",
                    "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
    store_path.write_text(key_path.read_text() + certificate_path.read_text())
    return certificate_path, store_path


@pytest.fixture(scope="session")
def single_broker(tmp_path_factory):
    """One broker with ACLs. Its CLIENT listener is anonymous, which is a super user."""
    directory = tmp_path_factory.mktemp("kafka")
    certificate_path, store_path = create_certificate(directory)
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store_path,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.secure.plain.sasl.jaas.config":
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
        "listener.name.secure.scram-sha-512.sasl.jaas.config":
            "org.apache.kafka.common.security.scram.ScramLoginModule required;",
        "quota.window.num": 2,
    }
    with KafkaCluster(directory, 1, {"CLIENT": "PLAINTEXT", "SECURE": "SASL_SSL"}, properties) as cluster:
        cluster.certificate_path = certificate_path
        yield cluster


@pytest.fixture(scope="session")
def three_broker_cluster(tmp_path_factory):
    with KafkaCluster(tmp_path_factory.mktemp("kafka"), 3) as cluster:
        yield cluster


@pytest.fixture
def three_brokers(three_broker_cluster):
    yield three_broker_cluster
    three_broker_cluster.start_nodes()


@pytest.fixture
def flavor():
    """The source server makes no difference to these tests."""
    return FLAVORS[0]


@pytest.fixture
def feed(rowfold, kafka):
    """Each test module defines `kafka` as one of the clusters."""
    return TopicFeed(rowfold, kafka, f"item-{next(TOPIC_NUMBERS)}")
