"""Usage: ROWFOLD=PROGRAM PYTHONPATH=scripts/lib:tests/e2e python3 make_sample.py KIND FLAVOR OUTPUT

Writes a data_dir in the formats of PROGRAM. A sample is generated once for each released format.

KIND `feed` (sample.sql, sample.yaml) has an unfinished run and published, pending and failed keys.
KIND `types` (types.sql, types.yaml) has every kind of definition. It is generated for each FLAVOR, because
MariaDB and MySQL report different column types. Its OUTPUT is a .tar.xz archive.

MariaDB's stored server identity contains the host name, so generate with a generic name (`unshare --uts`).
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from formats.samples import DATABASE_NAME, SAMPLE_DIRECTORY, read_fingerprints
from harness.database import Database
from harness.feed import Feed
from harness.preload import build_preload_environment
from harness.rowfold import Rowfold
from harness.service import Service
from servers import Server

INITIAL_SQL, PUBLISHED_SQL, PENDING_SQL = (SAMPLE_DIRECTORY / "sample.sql").read_text().split("\n\n")
TYPES_SQL = (SAMPLE_DIRECTORY / "types.sql").read_text()


def get_faketime_environment(time_spec):
    """Preloads libfaketime directly, because the `faketime` wrapper does not forward signals."""
    library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True)
    return {**build_preload_environment(library.strip()), "FAKETIME": time_spec,
            "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


def write_feed_sample(db, rowfold, output_directory):
    shutil.copy(SAMPLE_DIRECTORY / "sample.yaml", rowfold.config_path)
    rowfold.config = {"http": {}}
    db.execute(INITIAL_SQL)
    rowfold.run("export")
    export = rowfold.start("export", environment={"ROWS_PER_SECOND": "10"})
    while len(rowfold.list_unfinished_parts("item")) < 2:
        assert export.status is None, export.stderr
    export.kill()
    # Moved out of data_dir, because `serve` would resume it.
    unfinished_run = rowfold.get_dataset_directory("item") / ".unfinished"
    saved_run = unfinished_run.rename(rowfold.directory / "saved-run")
    rowfold.run("feed", "--once")
    db.execute(PUBLISHED_SQL)
    service = Service(rowfold).start()
    service.wait_for(lambda: service.get("/failed").json["failed"], "a failed key")
    service.wait_for(lambda: len(service.read_messages("item")) == 2, "2 published messages")
    service.post("/feed/pause")
    db.execute(PENDING_SQL)
    service.post("/resend/item?ids=4,5", status=202)
    service.stop()
    saved_run.rename(unfinished_run)
    shutil.copytree(rowfold.data_dir, output_directory, symlinks=True,
                    ignore=shutil.ignore_patterns("*.lock"))


def write_types_sample(db, rowfold, archive_path):
    shutil.copy(SAMPLE_DIRECTORY / "types.yaml", rowfold.config_path)
    db.execute(TYPES_SQL)
    rowfold.run("export")
    rowfold.run("feed", "--once")
    # Only a running feed stores the fingerprints of dictionaries.
    feed = Feed(rowfold)
    feed.start()
    dictionaries = {("dictionary", "child_name"), ("dictionary", "pair")}
    feed.wait_for(lambda: dictionaries <= read_fingerprints(rowfold).keys(), "both fingerprints")
    feed.stop()
    with tarfile.open(archive_path, "w:xz") as archive:
        archive.add(rowfold.data_dir, ".", filter=lambda entry: None if ".lock" in entry.name else entry)


def main(kind, flavor, output_path):
    write_sample = {"feed": write_feed_sample, "types": write_types_sample}[kind]
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "server"), flavor) as server:
        # Backdated, because `pull` ignores a run with a future timestamp.
        os.environ.update(get_faketime_environment("-2y"), DB_SOCKET=str(server.socket))
        with Database(server, DATABASE_NAME) as db, Rowfold(Path(directory), db) as rowfold:
            write_sample(db, rowfold, output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
