"""SIGKILL or an I/O error is injected at a random file system call."""

import collections
import os

import pytest

from fault_fixture import ROUND_COUNT
from fault_scenarios import CleanScenario, PullScenario
from harness.file_faults import ALL_CALLS, FAULT_KINDS, FileFault

MAX_ATTEMPTS = 5


def run_with_fault(scenario, kind, calls, call_number):
    """Runs the scenario with a fault at `call_number`. Returns the FileFault, which may not have fired."""
    fault_fixture, arguments = scenario.fault_fixture, scenario.prepare_command()
    fault = FileFault(fault_fixture.rowfold, scenario.fault_directories, kind, calls, call_number)
    with fault_fixture.annotate_failure(fault):
        process = fault.run(arguments)
        if process.status == 0:
            call, path = fault.get_faulted_call() or (None, None)
            # A failed directory fsync has no other observable effect. SQLite ignores it for `state`.
            if call == "sync" and os.path.isdir(path) and not path.endswith("/state"):
                assert fault.was_retried_successfully(), (
                    f"exit status 0 without retrying the failed fsync of {path}")
        else:
            scenario.assert_invariants()
            scenario.prepare_recovery()
            process = fault_fixture.rowfold.run(*arguments)
        scenario.assert_completed(process)
    return fault


def test_file_fault_loses_no_data_and_retry_recovers(fault_fixture, scenario):
    baseline_calls = run_with_fault(scenario, "kill", ALL_CALLS, 0).read_calls()
    call_counts = collections.Counter(call for _, call, _ in baseline_calls)
    for kind in ["kill", *FAULT_KINDS] * ROUND_COUNT:
        candidate_calls = [call for call in FAULT_KINDS[kind][0].split() if call_counts[call]]
        for _ in range(MAX_ATTEMPTS if candidate_calls else 0):
            # Writes far outnumber other calls, so a kill selects the call type first.
            calls = [fault_fixture.rng.choice(candidate_calls)] if kind == "kill" else candidate_calls
            call_number = fault_fixture.rng.randint(1, sum(map(call_counts.get, calls)))
            fault = run_with_fault(scenario, kind, " ".join(calls), call_number)
            if fault.get_faulted_call():
                fault_fixture.record_fault(kind)
                break


def test_service_recovers_from_full_disk(fault_fixture):
    fault_fixture.initialize_feed(keep=1000, changes="sweep", feed={"sweep": "200ms"})
    for _ in range(ROUND_COUNT):
        fault = FileFault(fault_fixture.rowfold, [fault_fixture.rowfold.data_dir], "full disk",
                          FAULT_KINDS["full disk"][0], fault_fixture.rng.randint(1, 40))
        fault.disk_full_flag.unlink()
        fault_fixture.feed.start(environment=fault.environment)
        fault.disk_full_flag.touch()
        with fault_fixture.annotate_failure(fault):
            fault_fixture.write_random_changes()
            # 409 if the service has resumed the previous round's export.
            assert fault_fixture.feed.send_request("POST", "/export/item").status in (202, 409)
            fault_fixture.feed.wait_for(fault.get_faulted_call, "the injected ENOSPC")
            fault_fixture.write_random_changes()
            fault_fixture.feed.wait_for_log("cannot (sweep|publish)")
            fault_fixture.feed.get("/status")
            fault.disk_full_flag.unlink()
            fault_fixture.wait_for_replay_match()
            fault_fixture.feed.stop()
            fault_fixture.assert_runs_valid(check_documents=False)
        fault_fixture.record_fault("full disk")


@pytest.mark.parametrize("scenario, kind",
                         [(CleanScenario, "failed removal"), (PullScenario, "failed rename")],
                         indirect=["scenario"])
def test_retention_failure_leaves_no_partial_run_or_dangling_symlink(fault_fixture, scenario, kind):
    call = FAULT_KINDS[kind][0]
    for call_number in range(1, 8):
        if run_with_fault(scenario, kind, call, call_number).get_faulted_call():
            fault_fixture.record_fault(kind)
