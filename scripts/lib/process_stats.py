"""Reads a process's resource usage from /proc."""

import os
from pathlib import Path


def read_cpu_seconds(pid: int) -> float:
    """Returns the user and system CPU time of process `pid`, excluding its children."""
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def read_status(pid: int) -> dict[str, str]:
    return dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def read_peak_mib(pid: int) -> float:
    return int(read_status(pid)["VmHWM"].split()[0]) / 1024


def read_resource_usage(pid: int) -> dict[str, int]:
    status = read_status(pid)
    return {"RSS KiB": int(status["VmRSS"].split()[0]), "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "threads": int(status["Threads"])}
