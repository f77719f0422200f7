"""Fixtures for `verify` and `pull`. Neither depends on the server flavor, so only one is tested."""

import pytest

from harness.mock_hosts import MockHost
from harness.rowfold import Rowfold
from harness.sources import FLAVORS


class Puller:
    """Runs `rowfold pull item --to output_directory`."""

    def __init__(self, rowfold, output_directory):
        self._rowfold = rowfold
        self._output_directory = output_directory

    def start(self, *sources, options=(), **process_options):
        """Returns the new process. Each of `sources` is a path or an object with a `url`."""
        from_arguments = [argument for source in sources
                          for argument in ("--from", getattr(source, "url", source))]
        return self._rowfold.start("pull", "item", *from_arguments, "--to", self._output_directory, *options,
                                   **process_options)

    def start_watcher(self, sources, command, *options):
        """Returns a new process that polls `sources` and runs the shell `command` for each new run."""
        return self.start(*sources, options=["--watch", "--interval", "20ms", "--exec", command, *options])


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def consumer(tmp_path):
    """A Rowfold in a working directory that has no configuration file."""
    (tmp_path / "consumer").mkdir()
    with Rowfold(tmp_path / "consumer", None) as rowfold:
        yield rowfold


@pytest.fixture
def output_directory(consumer):
    return consumer.directory / "output"


@pytest.fixture
def puller(consumer, output_directory):
    return Puller(consumer, output_directory)


@pytest.fixture
def host():
    with MockHost() as server:
        yield server


@pytest.fixture
def other_host():
    with MockHost() as server:
        yield server
