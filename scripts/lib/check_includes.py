"""Checks that includes follow LAYERS and form no cycle. Run from the root: check_includes.py FILE..."""

import graphlib
import pathlib
import re
import sys
from collections.abc import Iterator

# A directory includes only from itself and from earlier entries of LAYERS.
LAYERS = (
    "base",
    "sched",
    "config",
    "db",
    "db/binlog",
    "cache",
    "export/storage",
    "export/document/value",
    "export/document/bind",
    "export/document/build",
    "export/format",
    "export/format/parquet",
    "export/format/dialect",
    "export/run",
    "export/plan",
    "export/scan",
    "export/full",
    "export/transport/message",
    "export/transport/file",
    "export/transport/kafka",
    "export/transport",
    "export/feed/state",
    "export/feed/trace",
    "export/feed/context",
    "export/feed/capture",
    "export/feed/repair",
    "export/feed/election",
    "export/feed/publish",
    "export/feed",
    "export/consumer",
    "export/consumer/pull",
    "export/consumer/push",
    "export/consumer/changes",
    "export/consumer/index",
    "export/setup/check",
    "export/setup/init",
    "export/service",
    "http",
    "cmd",
    "packaging",
)
# Not part of the product, so they may include anything.
EXEMPT_PREFIXES = ("tests/", "bench/")
# The headers of each library, and the directories that may include them.
LIBRARY_DIRECTORIES = (
    (re.compile(r"mysql|mariadb|ma_|errmsg\.h"), ("db", "db/binlog")),
    (re.compile(r"sqlite3"), ("export/feed/state",)),
    (re.compile(r"(librdkafka/)?rdkafka"), ("export/transport/kafka",)),
    (re.compile(r"microhttpd"), ("http",)),
    (re.compile(r"curl/"), ("base",)),
    (re.compile(r"yaml\.h"), ("config",)),
    (re.compile(r"isa-l|snappy|zlib|zstd"), ("db/binlog", "export/storage")),
)
# Headers that only their own directory may include. They keep state transactions inside export/feed/state.
PRIVATE_HEADERS = frozenset(
    f"export/feed/state/{name}.h"
    for name in (
        "database", "digests", "failed_keys", "migrations", "pending", "read_gtids", "state_guard",
        "sweep_requests", "transaction",
    )
)
INCLUDE_PATTERN = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def get_directory(path: str) -> str:
    return path.rpartition("/")[0]


def get_module(path: str) -> str:
    """A source file and the header of the same name are one module."""
    return path.rpartition(".")[0]


def read_includes(path: str) -> Iterator[tuple[int, str, bool]]:
    """Yields the line number and the header of each include, and whether it is in quotes."""
    for line_number, line in enumerate(pathlib.Path(path).read_text(encoding="utf-8").split("\n"), 1):
        if include := INCLUDE_PATTERN.match(line):
            yield line_number, include[2], include[1] == '"'


def check_include(directory: str, header: str, is_quoted: bool) -> str | None:
    """Returns the reason why a file in `directory` may not include `header`, or None if it may."""
    if not is_quoted:
        for pattern, allowed_directories in LIBRARY_DIRECTORIES:
            if pattern.match(header) and directory not in allowed_directories:
                return f"only {', '.join(allowed_directories)} may include {header}"
        return None
    target = get_directory(header)
    if target not in LAYERS:
        return f"{header} is not a repository-relative path in a directory of LAYERS"
    if header in PRIVATE_HEADERS and directory != target:
        return f"{header} is private to {target}"
    if LAYERS.index(target) > LAYERS.index(directory):
        return f"{directory} may not include {header}: {target} is a higher layer than {directory}"
    return None


def find_layer_violations(path: str) -> Iterator[str]:
    directory = get_directory(path)
    if directory not in LAYERS:
        yield f"{path}: unknown directory; move the file, or add {directory} to LAYERS in {sys.argv[0]}"
        return
    for line_number, header, is_quoted in read_includes(path):
        if reason := check_include(directory, header, is_quoted):
            yield f"{path}:{line_number}: {reason}"


def find_cycle(paths: list[str]) -> Iterator[str]:
    sorter = graphlib.TopologicalSorter[str]()
    for path in paths:
        modules = {get_module(header) for _, header, is_quoted in read_includes(path) if is_quoted}
        sorter.add(get_module(path), *sorted(modules - {get_module(path)}))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        yield "include cycle: " + " -> ".join(reversed(error.args[1]))


def main() -> None:
    paths = [path for path in sys.argv[1:] if not path.startswith(EXEMPT_PREFIXES)]
    errors = [error for path in paths for error in find_layer_violations(path)]
    sys.exit("\n".join([*errors, *find_cycle(paths)]) or 0)


if __name__ == "__main__":
    main()
