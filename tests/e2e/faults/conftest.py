"""Seeded fault injection. Each round injects every fault kind into every scenario at new random points.

    ROWFOLD_FAULT_ROUNDS=5 ROWFOLD_FAULT_SEED=7 scripts/test tests/e2e/faults
"""

import collections
import random
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("fault_fixture", "fault_scenarios")

from fault_fixture import ROUND_COUNT, SEED, FaultFixture  # noqa: E402
from fault_scenarios import SCENARIOS  # noqa: E402
from harness.database import Database  # noqa: E402
from harness.rowfold import BINARY  # noqa: E402
from harness.sources import FLAVORS, TRAITS  # noqa: E402
from kafka import MockKafka  # noqa: E402


class RestartableDatabase(Database):
    def reconnect(self):
        self._connection.close()
        self._connection = self._source_connection = self.connect()


@pytest.fixture
def server(server_factory):
    """A separate server, because tests restart it and exhaust its connections. Small buffers restart fast."""
    if TRAITS or "mariadb" not in FLAVORS:
        pytest.skip("faults are injected with a plain MariaDB only")
    return server_factory("mariadb", "--innodb-buffer-pool-size=16M", "--innodb-log-file-size=8M")


@pytest.fixture
def db(server):
    with RestartableDatabase(server) as database:
        yield database


@pytest.fixture
def fault_fixture(request, rowfold, record_property):
    rng = random.Random(f"{SEED} {request.node.name}")
    with FaultFixture(rowfold, rng, record_property) as fixture:
        yield fixture


@pytest.fixture
def kafka(fault_fixture):
    with MockKafka(BINARY.with_name("mock_kafka")) as fault_fixture.feed.kafka:
        yield fault_fixture.feed.kafka
        fault_fixture.stop_feed()


def mark_scenario(scenario):
    is_default = scenario.__name__ in ("ExportScenario", "FeedScenario", "PullScenario")
    return pytest.param(scenario, id=scenario.__name__, marks=() if is_default else pytest.mark.extended)


@pytest.fixture(params=[mark_scenario(scenario) for scenario in SCENARIOS])
def scenario(request, fault_fixture):
    if "kafka" in request.param.settings:
        request.getfixturevalue("kafka")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as tmpfs_directory:
        yield request.param(fault_fixture, Path(tmpfs_directory))


def pytest_terminal_summary(terminalreporter):
    fault_counts = collections.Counter(
        kind for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)
        for name, kind in report.user_properties if name == "fault")
    if fault_counts:
        terminalreporter.section(f"{fault_counts.total()} faults injected; seed {SEED}, rounds {ROUND_COUNT}")
        for kind, count in sorted(fault_counts.items()):
            terminalreporter.line(f"{count:6} {kind}")
