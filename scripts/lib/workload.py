"""Loads the video catalogue of bench/catalogue into a server, and configures rowfold to read it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from kafka import MockKafka
from servers import Server

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
ROWFOLD_PROGRAM = Path(os.environ.get("ROWFOLD") or REPOSITORY_ROOT / "build" / "rowfold").resolve()
BUILD_DIRECTORY = ROWFOLD_PROGRAM.parent
MOCK_KAFKA_PROGRAM = BUILD_DIRECTORY / "mock_kafka"
CATALOGUE_DIRECTORY = REPOSITORY_ROOT / "bench" / "catalogue"
CONFIG_PATH = CATALOGUE_DIRECTORY / "catalogue.yaml"
DATABASE = "media"
DATASETS = ("video", "album")
MIN_VIDEO_COUNT = 1000
PARTITION_COUNT = 4


def parse_video_count(text: str) -> int:
    """The argparse type of --videos."""
    if not text.isdecimal() or int(text) < MIN_VIDEO_COUNT:
        raise argparse.ArgumentTypeError(f"got {text!r}, expected an integer of at least {MIN_VIDEO_COUNT}")
    return int(text)


def load_catalogue(server: Server, video_count: int) -> None:
    """Recreates DATABASE with `video_count` videos. The statements are not written to the binlog."""
    server.run_sql(f"SET sql_log_bin = 0; DROP DATABASE IF EXISTS {DATABASE}; CREATE DATABASE {DATABASE}")
    with tempfile.TemporaryDirectory(dir=server.directory) as tsv_directory:
        subprocess.run([sys.executable, CATALOGUE_DIRECTORY / "generate.py", tsv_directory,
                        f"--videos={video_count}"], check=True)
        script = b"SET sql_log_bin = 0;\n" + Path(tsv_directory, "load.sql").read_bytes()
        subprocess.run(server.build_client_command(DATABASE), input=script, cwd=tsv_directory,
                       stdout=subprocess.DEVNULL, check=True)


def build_environment(server: Server, data_dir: Path) -> dict[str, str]:
    """Returns this process's environment, plus the variables that catalogue.yaml references."""
    return {**os.environ, "DB_SOCKET": str(server.socket), "DB_NAME": DATABASE, "DATA_DIR": str(data_dir)}


def start_kafka(config_path: Path) -> MockKafka:
    """Starts a mock cluster with one topic per dataset, and writes its configuration to `config_path`."""
    kafka = MockKafka(MOCK_KAFKA_PROGRAM)
    for dataset in DATASETS:
        kafka.create_topic(dataset, PARTITION_COUNT)
    config_path.write_text(f"{CONFIG_PATH.read_text()}\nkafka:\n  bootstrap.servers: {kafka.address}\n")
    return kafka


def get_latest_run(data_dir: Path, dataset: str) -> Path:
    return (data_dir / "full" / dataset / "latest").resolve()


def read_latest_manifest(data_dir: Path, dataset: str) -> Any:
    return json.loads((get_latest_run(data_dir, dataset) / "_manifest.json").read_bytes())
