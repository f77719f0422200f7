"""Runs rowfold with the fault injection library tests/tools/preload/file_faults.c preloaded."""

import errno
import signal

from harness.feed import WAIT_TIMEOUT_SECONDS
from harness.preload import build_preload_environment
from harness.rowfold import BINARY

ALL_CALLS = "write sync close rename create remove"
# Fault kind: (intercepted calls, errno)
FAULT_KINDS = {
    "kill": (ALL_CALLS, 0),
    "full disk": ("write create", errno.ENOSPC),
    "failed write": ("write", errno.EIO),
    "failed sync": ("sync", errno.EIO),
    "failed close": ("close", errno.EIO),
    "failed rename": ("rename", errno.EIO),
    "failed removal": ("remove", errno.EIO),
}


class FileFault:
    """Injects a fault into the intercepted call with the 1-based `call_number`; 0 only logs the calls.

    A "full disk" fault persists while the file `disk_full_flag` exists.
    """

    def __init__(self, rowfold, directories, kind, calls, call_number):
        self.rowfold, self.kind, self.call_number = rowfold, kind, call_number
        self._log_path = rowfold.directory / "calls"
        self._log_path.write_text("")
        self.disk_full_flag = rowfold.directory / "disk-is-full"
        self.disk_full_flag.touch()
        self.environment = {
            **build_preload_environment(BINARY.with_name("file_faults.so")),
            "FAULT_DIRECTORIES": ":".join(map(str, directories)),
            "FAULT_CALLS": calls, "FAULT_CALL_NUMBER": str(call_number),
            "FAULT_ERRNO": str(FAULT_KINDS[kind][1]),
            "FAULT_FLAG_FILE": str(self.disk_full_flag) if kind == "full disk" else "",
            "FAULT_LOG": str(self._log_path)}

    def __str__(self):
        return f"{self.kind} at call {self.call_number}, {self.get_faulted_call()}"

    def run(self, arguments):
        process = self.rowfold.start(*arguments, environment=self.environment)
        process.wait(0, -signal.SIGKILL if self.kind == "kill" else 1, timeout=WAIT_TIMEOUT_SECONDS)
        assert process.status == 0 or self.get_faulted_call(), process.stderr
        assert process.status != 1 or "error" in process.stderr
        return process

    def read_calls(self):
        """Returns (`ok` or `injected`, call name, path) for each intercepted call."""
        return [tuple(line.split(" ", 2)) for line in self._log_path.read_text().splitlines()]

    def get_faulted_call(self):
        return next((call[1:] for call in self.read_calls() if call[0] == "injected"), None)

    def was_retried_successfully(self):
        """Returns whether the faulted call was later repeated successfully."""
        calls = self.read_calls()
        faulted_call = self.get_faulted_call()
        return ("ok", *faulted_call) in calls[calls.index(("injected", *faulted_call)):]


def get_read_fault_environment(path, call, error_number):
    """Makes every `call` (`open`, `read` or `stat`) on `path`, or below it, fail with `error_number`."""
    return {**build_preload_environment(BINARY.with_name("file_faults.so")),
            "FAULT_DIRECTORIES": str(path), "FAULT_CALLS": call, "FAULT_CALL_NUMBER": "1",
            "FAULT_ERRNO": str(error_number), "FAULT_FLAG_FILE": "/"}
