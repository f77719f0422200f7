"""Replication faults. Each test needs two servers, so only `scripts/test --source replica` runs them."""

import pytest

from harness.service import Service
from harness.sources import TRAITS
from replica import Replica

collect_ignore_glob = [] if "replica" in TRAITS else ["test_*.py"]


@pytest.fixture
def service(rowfold):
    return Service(rowfold)


@pytest.fixture
def dedicated_replica(request, tmp_path_factory, flavor):
    """A replica that the test may restart. The indirect parameter lists its replica-only options."""
    options = getattr(request, "param", ())
    with Replica(tmp_path_factory.mktemp(flavor), flavor, replica_options=options) as replica:
        yield replica


class ReplicationControl:
    """Suspends and resumes the replication of the primary's changes."""

    def __init__(self, db):
        self._db = db

    def delay_replication(self, fault):
        """`fault` is "lagging", "stopped" or "disconnected"."""
        self._db.wait_for_replica()
        self._db.waits_for_replica = False
        if fault == "lagging":
            self._db.server.change_source(delay=3600)
        else:
            self._db.server.run_sql(
                {"stopped": "STOP REPLICA", "disconnected": "STOP REPLICA IO_THREAD"}[fault])

    def resume_replication(self):
        self._db.server.change_source(delay=0)
        self._db.waits_for_replica = True
        self._db.wait_for_replica()


@pytest.fixture
def replication_control(db):
    control = ReplicationControl(db)
    yield control
    control.resume_replication()
