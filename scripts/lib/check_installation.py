"""Exports with an installed rowfold, for scripts/fresh-root-test.

Usage: check_installation.py program|package

`package` modifies /etc/rowfold and purges the package, so run it only in a temporary root.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from servers import Server

SETUP_SQL = """
    CREATE DATABASE media; USE media;
    CREATE TABLE album (id INT PRIMARY KEY, title TEXT);
    CREATE TABLE video (id INT PRIMARY KEY, album_id INT, title TEXT, KEY (album_id));
    INSERT INTO album VALUES (7, 'Harbour');
    INSERT INTO video VALUES (31, 7, 'Pilot');
    CREATE USER rowfold@'127.0.0.1' IDENTIFIED BY 'test';
    GRANT SELECT, LOCK TABLES ON media.* TO rowfold@'127.0.0.1';
"""
EXPECTED_DOCUMENT = '{"id":7,"title":"Harbour","videos":[{"id":31,"title":"Pilot"}]}\n'
CONFIG_DIRECTORY = Path("/etc/rowfold")
DATA_DIRECTORY = Path("/var/lib/rowfold")


def check_condition(condition: bool, description: str) -> None:
    if not condition:
        sys.exit(f"check failed: {description}")
    print(f"ok: {description}", flush=True)


def try_command(*command: str | Path) -> bool:
    """Returns whether `command` exited with status 0."""
    return subprocess.run(command, check=False).returncode == 0


def read_exported_documents(data_dir: Path) -> str:
    parts = sorted(data_dir.glob("full/album/latest/part-*.gz"))
    return "".join(gzip.decompress(part.read_bytes()).decode() for part in parts)


def check_program(variables: list[str], directory: Path) -> None:
    example_config = Path("/usr/local/share/doc/rowfold/etc/rowfold.yaml")
    (directory / "rowfold.yaml").write_text(example_config.read_text())
    check_condition(try_command("env", "-C", directory, *variables, "rowfold", "export"),
                    "the installed program exports")
    check_condition(read_exported_documents(directory / "data") == EXPECTED_DOCUMENT,
                    "the run contains the expected document")


def check_package(variables: list[str]) -> None:
    export_command = ("runuser", "-u", "rowfold", "--", "sh", "-ac",
                      ". /etc/rowfold/environment; rowfold export")
    check_condition(not list(Path("/etc/systemd").rglob("rowfold.service")), "the service is not enabled")
    check_condition(not try_command(*export_command), "the export fails before configuration")
    environment_file = CONFIG_DIRECTORY / "environment"
    environment_file.write_text("".join(f"{variable}\n" for variable in variables))
    check_condition(try_command("dpkg", "-i", "/srv/rowfold.deb"), "the package can be reinstalled")
    check_condition(variables[0] in environment_file.read_text(), "reinstalling keeps local edits")
    for file in (environment_file, CONFIG_DIRECTORY / "rowfold.yaml"):
        check_condition(not try_command("runuser", "-u", "nobody", "--", "test", "-r", file),
                        f"other users cannot read {file}")
    check_condition(try_command(*export_command), "the service's user exports")
    check_condition(try_command("dpkg", "--purge", "rowfold"), "the package can be purged")
    check_condition(not CONFIG_DIRECTORY.exists(), "the purge removes the configuration")
    check_condition(read_exported_documents(DATA_DIRECTORY) == EXPECTED_DOCUMENT,
                    "the run contains the expected document after the purge")


def main() -> None:
    if sys.argv[1:] not in (["program"], ["package"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory) / "server") as server:
        server.run_sql(SETUP_SQL)
        variables = ["DB_NAME=media", "DB_HOST=127.0.0.1", f"DB_PORT={server.port}", "DB_PASSWORD=test",
                     "ROWFOLD_TOKEN=a-token-for-this-test"]
        if sys.argv[1] == "program":
            check_program(variables, Path(directory))
        else:
            check_package(variables)


if __name__ == "__main__":
    main()
