"""Concurrent writes, exports, sweeps, requests and reloads. CI also runs this under ThreadSanitizer."""

import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.albums import ALBUM_DATASET, DICTIONARIES, VIDEO_DATASET, AlbumCase

DURATION_SECONDS = 4
MIN_ITERATION_COUNT = 3
WRITE_STATEMENTS = ("UPDATE video SET title = UUID() WHERE id = %s", "DELETE FROM stream WHERE id = %s",
                    "UPDATE album SET status = 1 - status WHERE id = %s",
                    "UPDATE tag SET name = UUID() WHERE id = %s",
                    "UPDATE artist SET name = UUID() WHERE id = %s")


def test_replay_matches_database_after_concurrent_operations(db, transport, service):
    AlbumCase().load(db)
    service.initialize({"album": ALBUM_DATASET | {"shards": 4}, "video": VIDEO_DATASET},
                       DICTIONARIES, threads=6, retention={"keep": 2})
    service.start()
    successful_paths = set()

    def make_request_job(method, paths, *allowed_statuses, delay_seconds=0.01):
        path_cycle = itertools.cycle(paths)

        def send_request():
            path = next(path_cycle)
            response = service.send_request(method, path)
            if response.status in (200, 202):
                successful_paths.add(path)
            else:
                assert response.status in allowed_statuses, f"{path}: {response.status} {response.body}"
        return send_request, delay_seconds

    def write_random_row():
        with connection.cursor() as cursor:
            cursor.execute(random.choice(WRITE_STATEMENTS), [random.randint(1, 25)])

    def reload_config():
        assert service.reload().startswith("reloaded")

    def repeat_action(action, delay_seconds):
        try:
            for iteration in itertools.count():
                is_finished = iteration >= MIN_ITERATION_COUNT and time.monotonic() > deadline
                if is_finished or failure_event.is_set():
                    return
                action()
                time.sleep(delay_seconds)
        except BaseException:
            failure_event.set()
            raise

    # A reload restarts the feed, and routes that need the feed return 503 until it is running.
    jobs = [(write_random_row, 0.003), (reload_config, 1),
            make_request_job("POST", ["/export/album", "/export/video"], 409, delay_seconds=0.1),
            make_request_job("POST", ["/sweep/album", "/sweep/video"], 409, 503, delay_seconds=0.1),
            make_request_job("POST", ["/dictionaries/tag/refresh"], 503, delay_seconds=0.1),
            make_request_job("POST", ["/resend/album?ids=1,2,3,99"]),
            make_request_job("POST", ["/resend/video?ids=4,5,6"]),
            make_request_job("GET", ["/status", "/metrics", "/failed", "/healthz", "/runs/album"]),
            make_request_job("GET", ["/documents/video/1", "/documents/album/2",
                                     "/runs/video/latest/_digests"], 404)]
    failure_event, deadline = threading.Event(), time.monotonic() + DURATION_SECONDS
    with contextlib.closing(db.connect()) as connection, ThreadPoolExecutor(len(jobs)) as executor:
        futures = [executor.submit(repeat_action, *job) for job in jobs]
        errors = [error for future in futures if (error := future.exception())]
    assert not errors, f"{errors}\n{service.log}"
    assert successful_paths >= {"/export/album", "/export/video", "/resend/album?ids=1,2,3,99", "/status"}

    for dataset in ("album", "video"):
        service.wait_for_run(2, dataset)
        assert service.get_dataset_status(dataset)["export"]["failures"] == 0
    service.wait_for_replay_match()
    assert service.get("/failed").json == {"failed": []}
