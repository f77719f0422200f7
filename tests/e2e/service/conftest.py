"""Fixtures for `rowfold serve`. The service is independent of the server flavor, so only one is tested."""

import pytest

from harness.rowfold import BINARY
from harness.service import Service
from harness.sources import FLAVORS
from kafka import MockKafka


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def service(rowfold):
    """Stops a running service at teardown, because the sanitizers report leaks only on a clean exit."""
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


@pytest.fixture(params=["files", "kafka"])
def transport(request):
    if request.param == "kafka":
        request.getfixturevalue("kafka")


@pytest.fixture
def item_service(db, service):
    """A running service with one run of the five-row table `item`. Request `kafka` before this fixture."""
    service.initialize({"item": db.create_items(5)})
    return service.start()


@pytest.fixture
def tagged_config(db):
    """The `datasets` and `dictionaries` settings for five items that each look up a tag."""
    db.create_items(5)
    db.create_items(5, "CONCAT('tag ', n)", "tag")
    return ({"item": {"table": "item", "fields": ["id", "body", {"tag": {"lookup": "tag", "by": "id"}}]}},
            {"tag": {"table": "tag", "value": "body"}})
