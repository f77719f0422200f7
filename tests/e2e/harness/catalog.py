"""Generates and loads the benchmark's catalogue."""

import subprocess
import sys

from harness import REPOSITORY

CATALOG_DIRECTORY = REPOSITORY / "bench" / "catalogue"


def generate_catalog(directory, video_count):
    subprocess.run([sys.executable, CATALOG_DIRECTORY / "generate.py", directory,
                    "--videos", str(video_count)], check=True)


def load_catalog(database, directory):
    with (directory / "load.sql").open() as script:
        subprocess.run(database.primary.build_client_command(database.name), cwd=directory, stdin=script,
                       stdout=subprocess.DEVNULL, check=True)
