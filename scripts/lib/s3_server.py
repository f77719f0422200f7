"""A private MinIO with one bucket, from the conda prefix in ROWFOLD_MINIO, and a client for it."""

import hashlib
import hmac
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from servers import reserve_port, spawn_server_process, wait_for_server

ACCESS_KEY, SECRET_KEY = "rowfold-test", "s3cr3t/k+y:of-the-test"
REGION = "us-east-1"


def find_texts(document: bytes, name: str) -> list[str]:
    return [element.text or "" for element in ElementTree.fromstring(document).iterfind(f".//{{*}}{name}")]


class S3Server:
    """A path is a slash and an object key. Start the server from a long-lived thread."""

    bucket = "lake"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = reserve_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {"AWS_ENDPOINT_URL": self.url, "AWS_ENDPOINT_URL_S3": "", "AWS_REGION": REGION,
                            "AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                            "AWS_SESSION_TOKEN": ""}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.process: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        (self.directory / "data" / self.bucket).mkdir(parents=True)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory / "data")

    def start(self) -> None:
        log_path = self.directory / "log"
        self.process = spawn_server_process(
            ["env", f"MINIO_ROOT_USER={ACCESS_KEY}", f"MINIO_ROOT_PASSWORD={SECRET_KEY}", "MINIO_UPDATE=off",
             "MINIO_BROWSER=off", f"{os.environ['ROWFOLD_MINIO']}/bin/minio", "server", "--quiet",
             "--certs-dir", str(self.directory / "certs"), "--address", f"127.0.0.1:{self.port}",
             str(self.directory / "data")], log_path)
        wait_for_server(self.process, log_path, lambda: self.list_files("/ready"))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def send_request(self, method: str, path: str, query: Mapping[str, str], body: bytes = b"",
                     service: str = "s3") -> bytes:
        """Signs with SigV4. `path` includes the bucket. Raises HTTPError unless the status is 2xx."""
        timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        body_hash = hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": body_hash,
                   "x-amz-date": timestamp}
        query_text, header_names = urlencode(sorted(query.items()), quote_via=quote), ";".join(headers)
        canonical_request = "\n".join([method, quote(path), query_text,
                                       *(f"{name}:{value}" for name, value in headers.items()), "",
                                       header_names, body_hash])
        scope = f"{timestamp[:8]}/{REGION}/{service}/aws4_request"
        request_hash = hashlib.sha256(canonical_request.encode()).hexdigest()
        signed_text = f"AWS4-HMAC-SHA256\n{timestamp}\n{scope}\n{request_hash}"
        signature = f"AWS4{SECRET_KEY}".encode()
        for text in (*scope.split("/"), signed_text):
            signature = hmac.digest(signature, text.encode(), "sha256")
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{scope}, "
                                    f"SignedHeaders={header_names}, Signature={signature.hex()}")
        request = urllib.request.Request(f"{self.url}{quote(path)}?{query_text}", body or None, headers,
                                         method=method)
        with self._opener.open(request, timeout=60) as response:
            return bytes(response.read())

    def list_files(self, path: str) -> list[str]:
        """Returns up to 1,000 paths, relative to the directory `path`."""
        page = self.send_request("GET", f"/{self.bucket}", {"list-type": "2", "prefix": f"{path[1:]}/"})
        return [key[len(path):] for key in find_texts(page, "Key")]

    def read_file(self, path: str) -> bytes:
        return self.send_request("GET", f"/{self.bucket}{path}", {})

    def write_file(self, path: str, content: bytes) -> None:
        self.send_request("PUT", f"/{self.bucket}{path}", {}, content)

    def remove_file(self, path: str) -> None:
        self.send_request("DELETE", f"/{self.bucket}{path}", {})

    def list_uploads(self, path: str) -> list[str]:
        page = self.send_request("GET", f"/{self.bucket}", {"uploads": "", "prefix": path[1:]})
        return find_texts(page, "UploadId")

    def create_session(self) -> dict[str, str]:
        """Returns the environment of temporary credentials."""
        response = self.send_request("POST", "/", {}, b"Action=AssumeRole&Version=2011-06-15", service="sts")
        names = {"AWS_ACCESS_KEY_ID": "AccessKeyId", "AWS_SECRET_ACCESS_KEY": "SecretAccessKey",
                 "AWS_SESSION_TOKEN": "SessionToken"}
        return {variable: find_texts(response, name)[0] for variable, name in names.items()}
