"""The sweep that detects unlogged writes after 24 hours with no sweep or export."""

import datetime

import pytest

from faults.fault_fixture import FakeClock
from harness.service import Service

SECONDS_PER_HOUR = 3600

pytestmark = [pytest.mark.skip_if_trait("select-only", "requires binlog access"),
              pytest.mark.skip_if_trait("tls", "the certificate is not valid at the fake time")]


@pytest.fixture
def clock(rowfold):
    return FakeClock(rowfold.directory)


def count_sweeps_at(feed, clock, offset_hours):
    """Runs `feed --once` with the clock `offset_hours` ahead."""
    clock.set_offset(offset_hours * SECONDS_PER_HOUR)
    return feed.run_once(environment=clock.environment).stderr.count("sweeping `")


def test_once_sweeps_a_day_after_the_last_sweep_or_export(db, item_feed, clock):
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = 1")
    assert [count_sweeps_at(item_feed, clock, hours) for hours in (23, 25, 48)] == [0, 1, 0]
    assert item_feed.read_new_messages().keys() == {"1"}
    item_feed.assert_replay_matches_database()
    item_feed.rowfold.run("export", environment=clock.environment)
    assert [count_sweeps_at(item_feed, clock, hours) for hours in (71, 73)] == [0, 1]


@pytest.mark.extended
def test_clock_steps_neither_repeat_nor_suppress_the_sweep(item_feed, clock):
    assert [count_sweeps_at(item_feed, clock, hours) for hours in (9000, 9000, 0, 23, 25)] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(("settings", "limit_hours"),
                         [({"schedule": "0 2 * * *"}, 30), ({"sweep": "3d"}, 72)])
def test_schedule_or_long_sweep_period_extends_the_limit(db, feed, clock, settings, limit_hours):
    feed.initialize({"item": db.create_items(3) | settings})
    assert [count_sweeps_at(feed, clock, limit_hours + hours) for hours in (-1, 1)] == [0, 1]


def test_service_sweeps_at_the_time_in_its_status(db, rowfold, clock):
    service = Service(rowfold)
    service.initialize({"item": db.create_items(3)})
    assert "writes under sql_log_bin = 0: by the next export, or by sweep" in rowfold.run("check").stdout
    service.start(environment=clock.environment)

    def get_hours_until_sweep():
        due_time = service.get_dataset_status()["feed"]["sweep"]["due"]
        return due_time and round(
            (datetime.datetime.fromisoformat(due_time) - datetime.datetime.now(datetime.UTC))
            / datetime.timedelta(hours=1))

    service.wait_for(lambda: get_hours_until_sweep() == 24, "the first due time")
    db.execute_unlogged("DELETE FROM item WHERE id = 1")
    clock.set_offset(25 * SECONDS_PER_HOUR)
    service.wait_for_replay_match()
    service.wait_for(lambda: get_hours_until_sweep() == 49, "the second due time")
    assert len(service.find_sweep_log_lines()) == 1
