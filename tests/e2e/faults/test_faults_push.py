"""Kills, failed calls, lost responses, races and server restarts while `push` replaces a partition."""

import random
import signal

import pytest

from fault_fixture import ROUND_COUNT, SEED
from harness import wait_until
from harness.destinations import EARLIER_RUN, LATER_RUN, REMOTE_KINDS
from harness.file_faults import FAULT_KINDS, FileFault
from harness.mock_hosts import make_run
from harness.request_proxy import RequestProxy

OLDEST_RUN = make_run(time="00:00:00", seeds=(6,))
SAMPLE_COUNT = 3 * ROUND_COUNT
# The requests that change a partition or read its state, and the ones that send a part.
COMMIT_PATTERN = r"/dt%3D|\.lock\.|/partition\?"
UPLOAD_PATTERN = r"PUT \S*part-\S*(partNumber|op=CREATE)"

on_remote_servers = pytest.mark.parametrize("destination_kind", REMOTE_KINDS)


def create_with_run(create_destination, pusher, run):
    destination = create_destination()
    pusher.run(run, destination)
    return destination


def assert_push_recovers(pusher, destination):
    destination.assert_marker_implies_run(OLDEST_RUN, EARLIER_RUN, LATER_RUN)
    pusher.run(LATER_RUN, destination)
    destination.assert_has_run(LATER_RUN)
    destination.assert_no_leftovers()


def expire_locks(destination):
    """Shortens the lease of a killed process to 0 s."""
    for name in destination.list_files("item/.rowfold"):
        if ".lock.60." in name:
            destination.remove_file(f"item/.rowfold/{name}")
            destination.write_file(f"item/.rowfold/{name.replace('.60.', '.0.')}", b"")


def sample_request_numbers(create_destination, pusher, label):
    """Returns random 1-based numbers among the requests of a replacement that match COMMIT_PATTERN."""
    destination = create_with_run(create_destination, pusher, EARLIER_RUN)
    with RequestProxy(destination.port) as proxy:
        pusher.run(LATER_RUN, destination, port=proxy.port)
    numbers = range(1, proxy.count_requests(COMMIT_PATTERN) + 1)
    return random.Random(f"{SEED} {label}").sample(numbers, min(SAMPLE_COUNT, len(numbers)))


@pytest.mark.parametrize("destination_kind", ["path"])
@pytest.mark.parametrize("kind", ["kill", "full disk", "failed sync", "failed rename"])
def test_file_faults(create_destination, pusher, kind):
    def inject_fault(call_number):
        destination = create_with_run(create_destination, pusher, EARLIER_RUN)
        fault = FileFault(pusher.rowfold, [destination.directory], kind, FAULT_KINDS[kind][0], call_number)
        fault.run(["push", pusher.get_run_directory(LATER_RUN), "--to", destination.url])
        assert_push_recovers(pusher, destination)
        return fault

    call_numbers = range(1, len(inject_fault(0).read_calls()) + 1)
    rng = random.Random(f"{SEED} {kind}")
    for call_number in rng.sample(call_numbers, min(SAMPLE_COUNT, len(call_numbers))):
        assert inject_fault(call_number).get_faulted_call()


@pytest.mark.parametrize("destination_kind", ["path"])
def test_a_partition_is_restored_after_a_kill_between_its_renames(destination, pusher):
    pusher.run(EARLIER_RUN, destination)
    # The two parts, the manifest and the marker are renamed first.
    FileFault(pusher.rowfold, [destination.directory], "kill", "rename", 6).run(
        ["push", pusher.get_run_directory(LATER_RUN), "--to", destination.url])
    assert destination.list_dates() == []
    assert "has a later run" in pusher.run(OLDEST_RUN, destination).stderr
    destination.assert_has_run(EARLIER_RUN)
    assert_push_recovers(pusher, destination)


@on_remote_servers
def test_kills(create_destination, pusher):
    for request_number in sample_request_numbers(create_destination, pusher, "kill"):
        destination = create_with_run(create_destination, pusher, EARLIER_RUN)
        with RequestProxy(destination.port, request_number, "drop", COMMIT_PATTERN) as proxy:
            process = pusher.start(LATER_RUN, destination, port=proxy.port)
            wait_until(proxy.fault_event.is_set, f"request {request_number}")
            process.kill()
            proxy.wait_until_idle()
        expire_locks(destination)
        destination.assert_marker_implies_run(EARLIER_RUN, LATER_RUN)
        pusher.run(LATER_RUN, destination)
        destination.assert_has_run(LATER_RUN)


@on_remote_servers
def test_lost_responses(create_destination, pusher):
    for request_number in sample_request_numbers(create_destination, pusher, "drop"):
        destination = create_with_run(create_destination, pusher, EARLIER_RUN)
        with RequestProxy(destination.port, request_number, "drop", COMMIT_PATTERN) as proxy:
            pusher.run(LATER_RUN, destination, port=proxy.port)
        assert proxy.fault_event.is_set()
        destination.assert_has_run(LATER_RUN)


@on_remote_servers
def test_a_host_that_is_overtaken_leaves_the_later_run(create_destination, pusher):
    for index, request_number in enumerate(sample_request_numbers(create_destination, pusher, "race")):
        slow_run, fast_run = (EARLIER_RUN, LATER_RUN) if index % 2 else (LATER_RUN, EARLIER_RUN)
        destination = create_with_run(create_destination, pusher, OLDEST_RUN)
        with RequestProxy(destination.port, request_number, "block", COMMIT_PATTERN) as proxy:
            slow_process = pusher.start(slow_run, destination, port=proxy.port)
            wait_until(lambda: proxy.fault_event.is_set() or slow_process.status is not None,
                       "the blocked request")
            fast_process = pusher.start(fast_run, destination)
            wait_until(lambda: fast_process.status is not None or "waiting for" in fast_process.stderr,
                       "the second push")
            proxy.release_event.set()
            slow_process.wait()
            fast_process.wait()
        destination.assert_has_run(LATER_RUN)


@on_remote_servers
def test_a_replacement_between_reading_the_manifest_and_listing_is_detected(destination, pusher):
    pusher.run(OLDEST_RUN, destination)
    with RequestProxy(destination.port, 1, "block", r"dt%3D2020-01-02(%2F |\?op=LISTSTATUS)") as proxy:
        process = pusher.start(LATER_RUN, destination, port=proxy.port)
        wait_until(proxy.fault_event.is_set, "the listing")
        pusher.run(EARLIER_RUN, destination)
        proxy.release_event.set()
        process.wait()
    destination.assert_has_run(LATER_RUN)


@on_remote_servers
def test_a_stopped_push_resumes_with_the_missing_files(destination, pusher):
    pusher.run(OLDEST_RUN, destination)
    with RequestProxy(destination.port, 3, "block", UPLOAD_PATTERN) as proxy:
        process = pusher.start(EARLIER_RUN, destination, "--parallel", 1, port=proxy.port)
        wait_until(proxy.fault_event.is_set, "the third upload")
        process.send_signal(signal.SIGTERM)
        process.wait(1)
    destination.assert_has_run(OLDEST_RUN)
    with RequestProxy(destination.port) as proxy:
        pusher.run(EARLIER_RUN, destination, port=proxy.port)
    assert proxy.count_requests(UPLOAD_PATTERN) == 1
    destination.assert_has_run(EARLIER_RUN)
    destination.assert_no_leftovers()


@pytest.mark.parametrize("destination_kind", REMOTE_KINDS[:1])
def test_a_killed_first_delivery_to_s3_has_no_marker_and_resumes(destination, pusher):
    with RequestProxy(destination.port, 3, "block", "PUT .*part-") as proxy:
        process = pusher.start(EARLIER_RUN, destination, "--parallel", 1, port=proxy.port)
        wait_until(proxy.fault_event.is_set, "the third part")
        process.kill()
        assert sorted(destination.read_partition()) == ["_manifest.json", "part-00000.jsonl",
                                                        "part-00001.jsonl"]
        expire_locks(destination)
        pusher.run(EARLIER_RUN, destination, port=proxy.port)
        assert proxy.count_requests("part-") == 4
        destination.assert_has_run(EARLIER_RUN)


@on_remote_servers
def test_a_later_run_removes_the_uploads_of_a_killed_push(destination, pusher):
    pusher.run(OLDEST_RUN, destination)
    with RequestProxy(destination.port, 3, "block", UPLOAD_PATTERN) as proxy:
        process = pusher.start(EARLIER_RUN, destination, "--parallel", 1, port=proxy.port)
        wait_until(proxy.fault_event.is_set, "the third upload")
        process.kill()
    assert destination.list_files("item/.rowfold")
    assert_push_recovers(pusher, destination)


@on_remote_servers
def test_a_server_restart_is_retried(destination, destination_kind, pusher):
    """HDFS restarts with the other name node active."""
    pusher.run(EARLIER_RUN, destination)
    server = destination.server
    with RequestProxy(destination.port, 2, "block", UPLOAD_PATTERN) as proxy:
        url, environment = destination.get_address(proxy.port)
        if destination_kind == "hdfs":
            url = url.replace(f":{proxy.port}",
                              f":{proxy.port},127.0.0.1:{server.http_ports[1 - server.active_index]}")
        process = pusher.rowfold.start("push", pusher.get_run_directory(LATER_RUN), "--to", url, "--parallel",
                                       1,
                                       "--retry-timeout", "5m", environment=environment)
        wait_until(proxy.fault_event.is_set, "the second upload")
        server.kill()
        proxy.release_event.set()
        if destination_kind == "hdfs":
            server.active_index = 1 - server.active_index
        server.start()
        assert "retrying the push" in process.wait().stderr
    destination.assert_has_run(LATER_RUN)
    destination.assert_no_leftovers()
