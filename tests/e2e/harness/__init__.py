"""Shared code of the end-to-end tests: databases, the program under test, runs and the reference builder."""

import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]


def wait_until(condition, description, timeout=60):
    """Polls `condition` and returns its first truthy result; fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {description}"
        time.sleep(0.01)
    return result
