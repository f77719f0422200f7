"""Delivery does not depend on the server flavor, so only one is tested."""

import pytest

from harness.destinations import PathDestination
from harness.rowfold import BINARY
from harness.service import Service
from harness.sources import FLAVORS
from kafka import MockKafka


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def lake(tmp_path):
    return PathDestination(tmp_path / "lake")


@pytest.fixture
def service(rowfold):
    service = Service(rowfold)
    yield service
    if service.process and service.process.status is None:
        service.stop()


@pytest.fixture
def kafka(service):
    with MockKafka(BINARY.with_name("mock_kafka")) as service.kafka:
        yield service.kafka
        if service.process and service.process.status is None:
            service.stop()
