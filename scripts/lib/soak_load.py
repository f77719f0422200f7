"""The periodic jobs that scripts/soak runs against `serve` and its database."""

import hashlib
import http.client
import json
import random
import signal
import subprocess
import time
from collections.abc import Callable
from typing import Any

import workload
from servers import Server

REQUEST_TIMEOUT_SECONDS = 60
# Greater than every video ID in the catalogue.
FIRST_INSERTED_VIDEO_ID = 10 ** 12


class SoakError(RuntimeError):
    """A check of the soak test failed."""


class LoadGenerator:
    def __init__(self, server: Server, service: subprocess.Popen[bytes], port: int) -> None:
        self._server, self._service, self._port = server, service, port
        self._rng = random.Random(1)
        # Frequent changes to large albums would make the mock cluster drop messages that retained runs need.
        album_query = "SELECT album_id FROM video WHERE album_id IS NOT NULL GROUP BY 1"
        self._album_ids = self._run_sql(f"{album_query} HAVING COUNT(*) <= 20").split()
        self._largest_album_id = self._run_sql(f"{album_query} ORDER BY COUNT(*) DESC LIMIT 1").strip()
        self._video_ids = self._run_sql(
            f"SELECT id FROM video WHERE status = 1 AND album_id IN ({','.join(self._album_ids)})").split()
        self._tag_ids = self._run_sql(
            "SELECT tag_id FROM video_tag GROUP BY 1 ORDER BY COUNT(*) LIMIT 20").split()
        self._write_count = 0

    def get_job_intervals(self) -> dict[Callable[[], None], float]:
        """Maps each job to its interval in seconds."""
        return {self.write_rows: 0.5, self.read_document: 0.5, self.request_resend: 3, self.poll_status: 5,
                self.download_part: 7, self.rename_tag: 13, self.request_export: 41, self.reload_config: 17,
                self.request_sweep: 97, self.rename_largest_album: 61}

    def _run_sql(self, statements: str) -> str:
        return self._server.run_sql(statements, workload.DATABASE)

    def _send_request(self, method: str, path: str, *additional_statuses: int) -> bytes:
        """Returns the response body. The status must be 200, 202 or one of `additional_statuses`."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=REQUEST_TIMEOUT_SECONDS)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        expected_statuses = (200, 202, *additional_statuses)
        if response.status not in expected_statuses:
            raise SoakError(f"{method} {path} returned status {response.status},"
                            f" expected one of {expected_statuses}: {body[:300]!r}")
        return body

    def _get_json(self, path: str) -> Any:
        return json.loads(self._send_request("GET", path))

    def write_rows(self) -> None:
        """Keeps the row count constant, so that the data cannot cause memory growth."""
        self._write_count += 1
        video_id, other_video_id = self._rng.sample(self._video_ids, 2)
        new_video_id = FIRST_INSERTED_VIDEO_ID + self._write_count
        self._run_sql(f"""
            UPDATE video SET title = 'title {self._write_count}' WHERE id = {video_id};
            UPDATE video_stat SET plays = plays + 1 WHERE video_id = {other_video_id};
            UPDATE album SET score = {self._write_count % 10} WHERE id = {self._rng.choice(self._album_ids)};
            INSERT INTO video SELECT {new_video_id}, album_id, 100000 + {self._write_count}, title, summary,
                poster, seconds, category_id, area_id, 1, NOW() FROM video WHERE id = {other_video_id};
            DELETE FROM video WHERE id = {new_video_id - 20}""")

    def rename_tag(self) -> None:
        tag_id = self._rng.choice(self._tag_ids)
        self._run_sql(f"UPDATE tag SET name = 'tag {self._write_count}' WHERE id = {tag_id}")

    def rename_largest_album(self) -> None:
        album_id = self._largest_album_id
        self._run_sql(f"UPDATE album SET title = 'album {self._write_count}' WHERE id = {album_id}")

    def read_document(self) -> None:
        self._send_request("GET", f"/documents/video/{self._rng.choice(self._video_ids)}")
        self._send_request("GET", "/documents/album/-1", 404)

    def request_resend(self) -> None:
        self._send_request("POST", f"/resend/video?ids={','.join(self._rng.sample(self._video_ids, 5))},-1")

    def poll_status(self) -> None:
        for path in "/healthz", "/metrics", "/status", "/failed", "/":
            self._send_request("GET", path)

    def download_part(self) -> None:
        manifest = self._get_json("/runs/video/latest/_manifest.json")
        part = self._rng.choice(manifest["files"])
        path = f"/runs/video/{manifest['run']}/{part['name']}"
        actual_sha256 = hashlib.sha256(self._send_request("GET", path)).hexdigest()
        if actual_sha256 != part["sha256"]:
            raise SoakError(f"{path} has SHA-256 {actual_sha256}, expected {part['sha256']}")

    def request_export(self) -> None:
        self._send_request("POST", "/export/album", 409)

    def request_sweep(self) -> None:
        self._send_request("POST", "/sweep/video", 409)

    def reload_config(self) -> None:
        self._service.send_signal(signal.SIGHUP)

    def wait_for_delivery(self, timeout_seconds: float) -> None:
        """Waits until the feed's lag is less than the time since this call, which follows the last write."""
        start_time = time.monotonic()
        while True:
            elapsed_seconds = time.monotonic() - start_time
            lag_seconds = self._get_json("/status")["feed"]["lag_seconds"]
            if lag_seconds < elapsed_seconds:
                return
            if elapsed_seconds > timeout_seconds:
                raise SoakError(f"the feed's lag is {lag_seconds} s after waiting for {timeout_seconds} s")
            time.sleep(0.5)
