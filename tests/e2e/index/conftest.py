"""Fixtures for the search index tests, which are independent of the server flavor."""

import pytest

from feed.conftest import feed, item_feed, kafka, transport  # noqa: F401
from harness.service import Service
from harness.sources import FLAVORS
from indexer import Indexer
from mock_opensearch import MockOpenSearch


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def cluster():
    with MockOpenSearch() as mock:
        yield mock


@pytest.fixture
def indexer(rowfold, cluster):
    return Indexer(rowfold, cluster.url)


@pytest.fixture
def service(rowfold, cluster):
    """Stops before `cluster` does, and cleanly, because the sanitizers report leaks only then."""
    service = Service(rowfold)
    yield service
    if service.process and service.process.status is None:
        service.stop()
