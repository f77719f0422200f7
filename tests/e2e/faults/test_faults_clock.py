"""The wall clock jumps forward or backward while the service runs."""

import datetime
import time

import pytest

from fault_fixture import ROUND_COUNT, FakeClock

CLOCK_STEPS_SECONDS = [61, 3600, 86400, 400 * 86400]


@pytest.mark.parametrize("changes", ["binlog", "poll"])
def test_versions_files_and_runs_stay_ordered_after_clock_jump(fault_fixture, changes):
    fault_fixture.initialize_feed(keep=1000, changes=changes, feed={"sweep": "300ms", "interval": "50ms"})
    clock, offset_seconds = FakeClock(fault_fixture.rowfold.directory), 0
    service = fault_fixture.feed.start(environment=clock.environment)
    for direction in fault_fixture.rng.sample([1, -1] * ROUND_COUNT, 2 * ROUND_COUNT):
        offset_seconds += direction * fault_fixture.rng.choice(CLOCK_STEPS_SECONDS)
        next_sequence = fault_fixture.get_runs()[-1].manifest["sequence"] + 1
        with fault_fixture.annotate_failure(f"setting the clock offset to {offset_seconds} s"):
            fault_fixture.write_random_changes()
            fault_fixture.record_snapshot()
            service.post("/export/item", status=202)
            time.sleep(fault_fixture.rng.uniform(0, 0.03))
            clock.set_offset(offset_seconds)
            service.wait_for_run(next_sequence)
            assert (fault_fixture.assert_runs_valid()[-1].directory
                    == fault_fixture.rowfold.read_latest_run().directory)
            fault_fixture.write_random_changes()
            fault_fixture.wait_for_replay_match()
            service.wait_until_healthy()
            reported_time = datetime.datetime.fromisoformat(service.get_status()["time"]).timestamp()
            assert abs(reported_time - time.time() - offset_seconds) < 30
        fault_fixture.record_fault("clock: forward" if direction > 0 else "clock: backward")
