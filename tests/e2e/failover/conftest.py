"""Database failover fixtures. The tests of a flavor run on one worker, and share one ReplicationPair."""

import collections
import contextlib
import functools
import shutil

import pytest

pytest.register_assert_rewrite("failover_fixture")

from failover_fixture import ROUND_COUNT, SEED, FailoverFixture  # noqa: E402
from harness.replicated_database import ReplicatedDatabase  # noqa: E402
from harness.sources import FLAVORS, TRAITS  # noqa: E402
from replication_pair import ReplicationPair  # noqa: E402

# Small buffers restart fast.
SERVER_OPTIONS = {"mariadb": ["--innodb-buffer-pool-size=16M", "--innodb-log-file-size=8M"],
                  "mysql": ["--innodb-buffer-pool-size=32M", "--innodb-redo-log-capacity=8M"]}


@pytest.fixture(scope="session")
def pair_factory(tmp_path_factory):
    if TRAITS:
        pytest.skip("failover tests start their own servers, which have no source trait")
    with contextlib.ExitStack() as stack:
        @functools.cache
        def get_pair(flavor, uses_gtids):
            pair = ReplicationPair(tmp_path_factory.mktemp(f"{flavor}-pair"), flavor, SERVER_OPTIONS[flavor],
                                   uses_gtids)
            for server in pair.servers:
                stack.callback(shutil.rmtree, server.directory / "data", ignore_errors=True)
            return stack.enter_context(pair)
        yield get_pair


@pytest.fixture(params=[pytest.param(flavor, marks=pytest.mark.xdist_group(f"failover-{flavor}"))
                        for flavor in FLAVORS])
def flavor(request):
    return request.param


@pytest.fixture
def uses_gtids():
    return True


@pytest.fixture
def pair(pair_factory, flavor, uses_gtids):
    if flavor == "mariadb" and not uses_gtids:
        pytest.skip("MariaDB always logs GTIDs")
    return pair_factory(flavor, uses_gtids)


@pytest.fixture
def db(pair):
    with ReplicatedDatabase(pair) as database:
        yield database


@pytest.fixture
def failover(rowfold):
    with FailoverFixture(rowfold) as fixture:
        yield fixture


@pytest.fixture
def service(failover):
    return failover.service


def pytest_terminal_summary(terminalreporter):
    failovers = [labels for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)
                 for name, labels in report.user_properties if name == "failover"]
    if failovers:
        terminalreporter.section(f"{len(failovers)} failovers verified; seed {SEED}, rounds {ROUND_COUNT}")
        label_counts = collections.Counter(label for labels in failovers for label in labels)
        for label, count in sorted(label_counts.items()):
            terminalreporter.line(f"{count:6} {label}")
