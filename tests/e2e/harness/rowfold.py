"""Configures and runs the program under test in a per-test directory."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from harness import REPOSITORY, wait_until
from harness.reference import ReferenceBuilder
from harness.runs import Run

BINARY = Path(os.environ.get("ROWFOLD") or REPOSITORY / "build" / "rowfold").resolve()
SANITIZER_REPORT_PATTERN = re.compile(
    r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: |-CRITICAL \*\*")
PROCESS_TIMEOUT_SECONDS = 120


class Process:
    """A child process. Its output is redirected to files, so it is always readable and never blocks."""

    def __init__(self, command, directory, name, environment):
        self._stdout_path, self._stderr_path = directory / f"{name}.stdout", directory / f"{name}.stderr"
        with self._stdout_path.open("wb") as stdout, self._stderr_path.open("wb") as stderr:
            self._process = subprocess.Popen(
                command, cwd=directory, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                env={**os.environ, "G_SLICE": "always-malloc", **environment})
        self.pid = self._process.pid

    @property
    def stdout(self):
        return self._stdout_path.read_bytes().decode()

    @property
    def stderr(self):
        return self._stderr_path.read_bytes().decode(errors="replace")

    @property
    def status(self):
        """The exit status, or None while the process is running."""
        return self._process.poll()

    def send_signal(self, signal_number):
        self._process.send_signal(signal_number)

    def wait(self, *expected_statuses, timeout=PROCESS_TIMEOUT_SECONDS):
        """Asserts an exit status in `expected_statuses` (default: 0), and no sanitizer report."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        assert self.status is not None, f"the process did not exit within {timeout} s\n{self.stderr}"
        assert not SANITIZER_REPORT_PATTERN.search(self.stderr), self.stderr
        expected_statuses = expected_statuses or (0,)
        assert self.status in expected_statuses, (
            f"exit status is {self.status}, expected one of {expected_statuses}\n{self.stderr}")
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()
        assert not SANITIZER_REPORT_PATTERN.search(self.stderr), self.stderr


class Rowfold:
    def __init__(self, directory, database):
        self.directory = directory
        self.database = database
        self.config_path = directory / "rowfold.yaml"
        self.data_dir = directory / "data"
        self.config = {}
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            if process.status is None:
                process.kill()

    def configure(self, datasets, dictionaries=None, source=None, **settings):
        """Writes rowfold.yaml. Datasets and dictionaries are maps or YAML text; None removes a setting."""
        config = {"source": _remove_none_values(self.database.build_source_config(source or {})),
                  "threads": 3, **settings,
                  "dictionaries": _parse_mapping(dictionaries), "datasets": _parse_mapping(datasets)}
        # The JSON round trip copies shared dicts, which YAML would otherwise write as aliases.
        self.config = json.loads(json.dumps(_remove_none_values(config)))
        text = yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)
        self.config_path.write_text(text, encoding="utf-8")

    def start(self, *arguments, environment=None, wrapper=()):
        if self.database:
            self.database.wait_for_replica()
        process = Process([*wrapper, BINARY, *map(str, arguments)], self.directory,
                          f"process{len(self._processes)}", environment or {})
        self._processes.append(process)
        return process

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).wait(status)

    def export(self, *arguments):
        """Runs `export`, and returns the latest run of the first dataset."""
        self.run("export", *arguments)
        return self.read_latest_run()

    def build_expected(self, dataset=None):
        """Returns the reference builder's documents for the current database contents."""
        with ReferenceBuilder(self.database, self.config) as builder:
            return builder.build_documents(self._resolve_dataset_name(dataset))

    def get_dataset_directory(self, dataset=None):
        return self.data_dir / "full" / self._resolve_dataset_name(dataset)

    def read_latest_run(self, dataset=None):
        return Run(self.get_dataset_directory(dataset) / "latest", self.config.get("marker", "_SUCCESS"))

    def list_visible_runs(self, dataset=None):
        """Returns the run directories that are visible to a consumer."""
        return sorted(path for path in self.get_dataset_directory(dataset).glob("[!._]*")
                      if path.name != "latest")

    def list_unfinished_parts(self, dataset=None):
        """Returns the paths of the completed parts of unpublished runs."""
        return sorted(path for path in self.get_dataset_directory(dataset).glob(".*/part-*")
                      if re.fullmatch(r"part-\d+\.jsonl(\.gz|\.zst)?", path.name))

    def start_export_and_wait_for_parts(self, part_count, dataset=None):
        """Returns a running export that has completed `part_count` parts. Set `max_rows_per_second` first."""
        process = self.start("export")
        wait_until(lambda: process.status is not None
                   or len(self.list_unfinished_parts(dataset)) >= part_count,
                   f"{part_count} parts")
        assert process.status is None, f"the export exited before it could be interrupted\n{process.stderr}"
        return process

    def assert_nothing_published(self, dataset=None):
        directory = self.get_dataset_directory(dataset)
        assert self.list_visible_runs(dataset) == []
        assert not (directory / "latest").is_symlink()
        assert list(directory.glob("*/_SUCCESS")) == []

    def _resolve_dataset_name(self, dataset):
        return dataset or next(iter(self.config["datasets"]))


def _parse_mapping(value):
    return yaml.safe_load(value) if isinstance(value, str) else value


def _remove_none_values(settings):
    return {name: value for name, value in settings.items() if value is not None}
