"""Seeded failovers under random writes. A round has six: each kind of failover with each routing.

    ROWFOLD_FAULT_ROUNDS=17 ROWFOLD_FAULT_SEED=7 scripts/test tests/e2e/failover/test_failover_random.py
"""

import random
import signal
import time
from typing import NamedTuple

import pytest

from background_writer import BackgroundWriter
from failover_fixture import LONG_DELAY_SECONDS, ROUND_COUNT, ROUTINGS, SEED
from harness.feed import diff_documents
from harness.runs import Run

FAILOVER_KINDS = ("killed", "demoted", "rejoining behind")
EXPORT_TIMINGS = ("before", "during", "after")
CONVERGENCE_TIMEOUT_SECONDS = 60


class Scenario(NamedTuple):
    kind: str
    export_timing: str  # when the failover occurs, relative to an export
    loses_transactions: bool


def generate_scenarios(rng):
    for _ in range(ROUND_COUNT):
        columns = (FAILOVER_KINDS, EXPORT_TIMINGS, (True, False, rng.random() < 0.5))
        yield from map(Scenario, *(rng.sample(column, len(column)) for column in columns))


def fail_over(failover, writer, scenario, rng):
    pair = failover.pair
    if scenario.loses_transactions:
        pair.stop_replication()
        writer.wait_for_commits(rng.randint(2, 10))
    if scenario.kind == "killed":
        pair.primary.kill()
        pair.promote_replica()
        failover.address.move_to(pair.primary)
    elif scenario.loses_transactions:
        failover.promote_replica()
    else:
        failover.switch_over()
    if scenario.kind == "rejoining behind":
        pair.start_replication(LONG_DELAY_SECONDS)
        pair.replica.kill_binlog_connections()


def run_scenario(failover, writer, scenario, rng):
    rowfold = failover.rowfold
    writer.wait_for_commits(rng.randint(1, 10))
    if scenario.export_timing == "after":
        rowfold.run("export")
    export = failover.start_suspended_export() if scenario.export_timing == "during" else None
    fail_over(failover, writer, scenario, rng)
    if export:
        export.send_signal(signal.SIGCONT)
        if export.wait(0, 1).status:
            rowfold.run("export", "--resume")
    if scenario.export_timing == "before":
        rowfold.run("export")
    writer.wait_for_commits(rng.randint(2, 10))


def wait_for_convergence(failover):
    """Waits until the feed, replayed on the oldest run and on the newest, equals the primary."""
    rowfold, service = failover.rowfold, failover.service
    expected = rowfold.build_expected()
    runs = sorted(map(Run, rowfold.list_visible_runs()), key=lambda run: run.manifest["sequence"])
    deadline = time.monotonic() + CONVERGENCE_TIMEOUT_SECONDS
    while differences := (diff_documents(service.replay_messages(run=runs[-1]), expected)
                          or diff_documents(service.replay_messages(run=runs[0]), expected)):
        assert service.process.status is None, "the service exited"
        assert time.monotonic() < deadline, differences
        time.sleep(0.1)
    return expected


def restore_replication(failover, scenario):
    if scenario.loses_transactions or scenario.kind == "killed":
        failover.db.rebuild_replica()
    else:
        failover.pair.start_replication()
    failover.pair.wait_for_replica()


@pytest.mark.parametrize("routing", ROUTINGS)
def test_run_plus_feed_equals_surviving_primary(db, failover, service, routing, record_property):
    rng = random.Random(f"{SEED} {routing}")
    writer = BackgroundWriter(db, random.Random(rng.random()))
    failover.start_service(routing)
    for failover_number, scenario in enumerate(generate_scenarios(rng), 1):
        sweep_count, log_offset = failover.count_sweeps(), len(service.process.stderr)
        try:
            with writer.run_in_background():
                run_scenario(failover, writer, scenario, rng)
            # Only the new primary has this item, so a publisher on the old primary would delete it.
            service.send_request("POST", f"/resend/item?ids={writer.newest_id}")
            documents = wait_for_convergence(failover)
            surviving_keys = documents.keys() - set(map(str, writer.deleted_ids))
            assert not surviving_keys & failover.get_deleted_keys(), "an existing item was deleted"
            service.wait_until_healthy()
        except AssertionError as error:
            error.add_note(f"seed {SEED}, failover {failover_number}: {scenario}\n"
                           f"{service.process.stderr[log_offset:]}")
            raise
        record_property("failover", [
            f"flavor: {db.flavor}", f"routing: {routing}", f"primary: {scenario.kind}",
            f"timing: {scenario.export_timing} an export",
            f"replication: {'stopped' if scenario.loses_transactions else 'running'} before the failover",
            f"sweeps: {failover.count_sweeps() - sweep_count}"])
        restore_replication(failover, scenario)
