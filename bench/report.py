"""Formats results as Markdown, and describes the hardware that they were measured on."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from measure import CPU_COUNT
from servers import Server

type MetricRow = tuple[str, str]  # name and formatted value


def log_progress(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Left-aligns the first column and right-aligns the others, which are numeric."""
    label_width, *value_widths = (max(map(len, column)) for column in zip(headings, *rows))
    separator = ["-" * label_width, *("-" * (width - 1) + ":" for width in value_widths)]
    lines = ([row[0].ljust(label_width), *map(str.rjust, row[1:], value_widths)]
             for row in (headings, separator, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_metrics(rows: Sequence[MetricRow]) -> str:
    return format_table(["Metric", "Result"], rows)


def describe_hardware(server: Server) -> str:
    cpu_model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    version = server.run_sql("SELECT VERSION()").partition("-")[0].strip()
    server_name = {"mariadb": "MariaDB", "mysql": "MySQL"}[server.flavor]
    return (f"{CPU_COUNT} CPUs ({cpu_model[1] if cpu_model else platform.machine()}) and"
            f" {memory_gib:.0f} GiB, shared with {server_name} {version}")
