"""`v1` and `v1_types` were written by release 0.2.0 with make_sample.py. Never edit or regenerate them."""

import shutil

import pytest

from formats.make_sample import INITIAL_SQL
from formats.samples import DATABASE_NAME, SAMPLE_DIRECTORY, configure_feed
from harness.database import Database
from harness.sources import FLAVORS


@pytest.fixture
def db(server_factory):
    with Database(server_factory(FLAVORS[0]), DATABASE_NAME) as database:
        database.execute(INITIAL_SQL)
        yield database


@pytest.fixture
def feed(rowfold):
    """A feed with the configuration of sample `v1`, on a copy of its data_dir."""
    shutil.copytree(SAMPLE_DIRECTORY / "v1", rowfold.data_dir, symlinks=True)
    return configure_feed(rowfold, "sample.yaml")
