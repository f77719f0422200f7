"""Feed fixtures. The transport is files unless a test requests `kafka` or `transport`."""

import pytest

from harness.albums import ALBUM_DATASET, DICTIONARIES, AlbumCase
from harness.feed import Feed
from harness.rowfold import BINARY
from harness.sources import FLAVORS
from kafka import MockKafka

BINLOG_SERVERS = {flavor: [flavor] for flavor in FLAVORS}
if "mysql" in FLAVORS:
    BINLOG_SERVERS["mysql_gtid"] = ["mysql", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"]


@pytest.fixture(params=BINLOG_SERVERS)
def binlog_server(request, server_factory):
    """One server for each mechanism that the feed uses to check transaction visibility."""
    return server_factory(*BINLOG_SERVERS[request.param])


@pytest.fixture
def feed(rowfold):
    return Feed(rowfold)


@pytest.fixture
def kafka(feed):
    with MockKafka(BINARY.with_name("mock_kafka")) as feed.kafka:
        yield feed.kafka


@pytest.fixture(params=["files", "kafka"])
def transport(request):
    if request.param == "kafka":
        request.getfixturevalue("kafka")
    return request.param


@pytest.fixture
def album_tables(db):
    AlbumCase().load_fixed_rows(db)


@pytest.fixture
def album_feed(album_tables, feed):
    """An exported, up-to-date `album` feed in binlog mode. Request `kafka` before this fixture."""
    feed.initialize({"album": ALBUM_DATASET}, DICTIONARIES)
    return feed


@pytest.fixture
def item_feed(db, feed):
    """Like `album_feed`, for the flat table `item` with five rows."""
    feed.initialize({"item": db.create_items(5)})
    return feed
