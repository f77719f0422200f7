"""A rowfold program with its own configuration, data_dir and log."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import workload
from measure import Command, Measurement, measure_commands
from testbed import Testbed

START_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class RowfoldInstance:
    testbed: Testbed
    directory: Path
    program: Path = workload.ROWFOLD_PROGRAM

    @property
    def config_path(self) -> Path:
        return self.directory / "rowfold.yaml"

    @property
    def data_dir(self) -> Path:
        return self.directory / "data"

    @property
    def log_path(self) -> Path:
        """The standard error of the most recent command."""
        return self.directory / "rowfold.log"

    def build_command(self, *arguments: str) -> Command:
        return Command([self.program, *arguments, "-c", self.config_path],
                       environment=workload.build_environment(self.testbed.server, self.data_dir),
                       stderr=self.log_path)

    def measure_command(self, *arguments: str) -> Measurement:
        os.sync()
        return measure_commands([self.build_command(*arguments)], self.testbed.get_server_pid())

    @contextlib.contextmanager
    def start_process(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a command in the background. On exit, sends it SIGTERM and waits for it."""
        command = self.build_command(*arguments)
        with (self.log_path.open("wb") as log,
              subprocess.Popen(command.argv, env=command.environment, stderr=log) as process):
            try:
                yield process
            finally:
                process.terminate()
