"""Session-scoped servers, with a new database and directory for each test.

ROWFOLD is the path of the program under test. harness/sources.py selects the source servers.
"""

import contextlib
import functools
import shutil

import pytest

pytest.register_assert_rewrite("harness")

from harness.database import Database  # noqa: E402
from harness.destinations import (  # noqa: E402, F401
    create_destination, destination, destination_kind, hdfs_server, pusher, s3_server)
from harness.rowfold import Rowfold  # noqa: E402
from harness.sources import FLAVORS, create_source_server, skip_if_trait  # noqa: E402


def pytest_runtest_setup(item):
    for mark in item.iter_markers("skip_if_trait"):
        skip_if_trait(*mark.args)


def pytest_collection_modifyitems(items):
    def is_redundant(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        server_name = parameters.get("binlog_server") or parameters.get("flavor") or FLAVORS[0]
        return item.get_closest_marker("any_server") and server_name != FLAVORS[0]
    items[:] = [item for item in items if not is_redundant(item)]


@pytest.fixture(scope="session")
def server_factory(tmp_path_factory):
    """`server_factory(flavor, *options)` starts a server on the first call and caches it for the session."""
    with contextlib.ExitStack() as stack:
        @functools.cache
        def get_server(flavor, *options):
            directory = tmp_path_factory.mktemp(flavor)
            for data_directory in ("data", "primary/data"):
                stack.callback(shutil.rmtree, directory / data_directory, ignore_errors=True)
            return stack.enter_context(create_source_server(directory, flavor, options))
        yield get_server


@pytest.fixture(params=FLAVORS)
def flavor(request):
    return request.param


@pytest.fixture
def server(server_factory, flavor):
    """A test module that needs other server options overrides this fixture."""
    return server_factory(flavor)


@pytest.fixture
def db(server):
    with Database(server) as database:
        yield database


@pytest.fixture
def rowfold(tmp_path, db):
    with Rowfold(tmp_path, db) as program:
        yield program
