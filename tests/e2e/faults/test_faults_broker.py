"""Kafka outages, timeouts and produce errors while the feed runs."""

import signal
import time

import pytest

from fault_fixture import ROUND_COUNT, SMALL_MESSAGE_LIMIT
from harness import wait_until

TIMEOUT_MS = 300
TRANSIENT_ERRORS = ["REQUEST_TIMED_OUT", "NOT_ENOUGH_REPLICAS", "NOT_ENOUGH_REPLICAS_AFTER_APPEND",
                    "NOT_LEADER_FOR_PARTITION", "KAFKA_STORAGE_ERROR"]
SIZE_ERRORS = ["MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"]


def write_and_assert_pending_keys(fault_fixture, delay_seconds):
    fault_fixture.write_random_changes(large=fault_fixture.rng.random() < 0.5)
    fault_fixture.feed.wait_for(lambda: fault_fixture.feed.get_dataset_status()["feed"]["pending"],
                                "pending keys")
    time.sleep(delay_seconds)
    fault_fixture.write_random_changes()
    assert fault_fixture.feed.get_dataset_status()["feed"]["pending"]


def inject_outage(fault_fixture, kafka):
    kafka.stop_broker()
    write_and_assert_pending_keys(fault_fixture, fault_fixture.rng.uniform(0.05, 0.4))
    kafka.start_broker()


def inject_outage_and_kill(fault_fixture, kafka):
    kafka.stop_broker()
    write_and_assert_pending_keys(fault_fixture, 0.05)
    fault_fixture.kill_feed()
    fault_fixture.write_random_changes()
    kafka.start_broker()
    fault_fixture.feed.start()


def inject_timeout(fault_fixture, kafka):
    """The broker stores the messages, but responds after the producer's request timeout."""
    kafka.set_response_delay(5 * TIMEOUT_MS)
    write_and_assert_pending_keys(fault_fixture, 4 * TIMEOUT_MS / 1000)
    kafka.set_response_delay(0)


def inject_transient_errors(fault_fixture, kafka):
    kafka.fail_produce_requests(
        *fault_fixture.rng.choices(TRANSIENT_ERRORS, k=fault_fixture.rng.randint(1, 3)))
    fault_fixture.write_random_changes()


def inject_size_rejection(fault_fixture, kafka):
    kafka.fail_produce_requests(*fault_fixture.rng.choices(SIZE_ERRORS, k=fault_fixture.rng.randint(1, 2)))
    fault_fixture.write_random_changes(large=True)


FAULTS = [inject_outage, inject_outage_and_kill, inject_timeout, inject_transient_errors,
          inject_size_rejection]


def test_broker_faults_lose_no_changes_and_preserve_order(fault_fixture, kafka):
    fault_fixture.initialize_feed(kafka={**SMALL_MESSAGE_LIMIT, "socket.timeout.ms": TIMEOUT_MS,
                                         "request.timeout.ms": TIMEOUT_MS, "fetch.wait.max.ms": 10})
    fault_fixture.feed.start()
    for fault in FAULTS * ROUND_COUNT:
        with fault_fixture.annotate_failure(fault.__name__):
            fault(fault_fixture, kafka)
            fault_fixture.wait_for_replay_match()
            fault_fixture.feed.wait_for(
                lambda: not fault_fixture.feed.get_dataset_status()["feed"]["pending"], "0 pending keys")
            fault_fixture.assert_refs_valid()
        fault_fixture.record_fault(f"broker: {fault.__name__.removeprefix('inject_').replace('_', ' ')}")


@pytest.mark.parametrize("unresponsive", [False, True])
def test_feed_and_group_reader_exit_on_sigterm_during_outage(fault_fixture, kafka, unresponsive):
    fault_fixture.initialize_feed()
    fault_fixture.start_feed()
    fault_fixture.write_random_changes()
    reader = fault_fixture.rowfold.start("tail", "item", "--group", "readers")
    wait_until(lambda: reader.stdout, "the first message")
    if unresponsive:
        kafka.set_response_delay(60_000)
    else:
        kafka.stop_broker()
    fault_fixture.write_random_changes()
    time.sleep(fault_fixture.rng.uniform(0.1, 0.5))
    for process in (reader, fault_fixture.feed.process):
        process.send_signal(signal.SIGTERM)
    reader.wait(timeout=8)
    fault_fixture.feed.process.wait(timeout=8)
    fault_fixture.record_fault("broker: timeout" if unresponsive else "broker: outage")
