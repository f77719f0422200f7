"""`push` to a real S3 server: credentials, multipart uploads and listings."""

import concurrent.futures

import pytest

from harness.destinations import DATE, EARLIER_RUN, REAL_SERVER_MARKS, make_run_of_sizes
from harness.request_proxy import RequestProxy

pytestmark = REAL_SERVER_MARKS
CHUNK_SIZE = 128 << 20


@pytest.fixture
def destination_kind():
    return "s3"


def test_temporary_credentials_work_and_are_not_logged(pusher, destination):
    session = destination.server.create_session()
    log = pusher.run(EARLIER_RUN, destination, "--log-level", "debug", environment=session).stderr
    destination.assert_has_run(EARLIER_RUN)
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        invalid_session = session | {name: session[name] + "x"}
        log += pusher.run(EARLIER_RUN, destination, "--log-level", "debug", status=1,
                          environment=invalid_session).stderr
    assert "SignatureDoesNotMatch" in log and "retrying" not in log
    assert not any(secret in log for secret in session.values())


def test_an_absent_bucket_fails_at_once(pusher, destination):
    destination.url = "s3://absent/lake"
    log = pusher.run(EARLIER_RUN, destination, status=1).stderr
    assert "NoSuchBucket" in log and "retrying" not in log


def test_a_large_part_is_sent_in_chunks(pusher, destination):
    run = make_run_of_sizes(CHUNK_SIZE + 1, 0)
    assert pusher.run(run, destination, "--log-level", "debug").stderr.count("UploadPart") == 2
    destination.assert_has_run(run)
    destination.remove_file(f"item/dt={DATE}/part-00000.jsonl")
    (pusher.get_run_directory(run) / "part-00000.jsonl").unlink()


def test_a_file_that_is_damaged_in_transit_is_sent_again(pusher, destination):
    with RequestProxy(destination.port) as proxy:
        proxy.corrupt_once(EARLIER_RUN["part-00001.jsonl"][100:120])
        assert "SHA256Mismatch" in pusher.run(EARLIER_RUN, destination, port=proxy.port).stderr
    destination.assert_has_run(EARLIER_RUN)
    destination.assert_no_leftovers()


def test_a_listing_of_several_pages_is_read(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda index: destination.write_file(f"item/dt={DATE}/_0 +{index}", b""),
                          range(1000)))
    assert "already has the run" in pusher.run(EARLIER_RUN, destination).stderr
