"""The methods of exporting the catalogue that the export benchmark compares."""

import gzip
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import read_baseline
import workload
from measure import CONNECTION_COUNT, Command
from read_baseline import TableScan
from testbed import Testbed

# For each dataset of catalogue.yaml, the FROM and WHERE clauses that select its root rows.
ROOT_ROWS = {"video": "video WHERE status = 1", "album": "album"}


class ExportMethod(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def root_rows(self) -> dict[str, str]:
        """For each dataset, the rows whose count must equal the result of count_records."""

    def prepare_commands(self, testbed: Testbed, output_directory: Path) -> list[Command]:
        """Returns the commands to measure. They run concurrently and write to `output_directory`."""

    def count_records(self, output_directory: Path, dataset: str) -> int: ...


def count_lines(gzip_paths: Iterable[Path], prefix: bytes) -> int:
    """Counts the lines that start with `prefix`."""
    line_count = 0
    for path in gzip_paths:
        with gzip.open(path) as lines:
            line_count += sum(line.startswith(prefix) for line in lines)
    return line_count


@dataclass(frozen=True)
class RowfoldExport:
    setting: str = ""  # a YAML line to prepend to catalogue.yaml
    program: Path = workload.ROWFOLD_PROGRAM
    root_rows = ROOT_ROWS

    @property
    def label(self) -> str:
        return f"rowfold, `{self.setting}`" if self.setting else "rowfold"

    def prepare_commands(self, testbed: Testbed, output_directory: Path) -> list[Command]:
        config_path = testbed.temp_directory / "rowfold.yaml"
        config_path.write_text(f"{self.setting}\n{workload.CONFIG_PATH.read_text()}")
        return [Command([self.program, "export", "-c", config_path],
                        environment=workload.build_environment(testbed.server, output_directory))]

    def count_records(self, output_directory: Path, dataset: str) -> int:
        return int(workload.read_latest_manifest(output_directory, dataset)["documents"])


class ReadBaseline:
    label = f"read baseline: rows read and discarded, {CONNECTION_COUNT} connections"
    root_rows = ROOT_ROWS
    # The scans of root rows are first, in the order of ROOT_ROWS.
    scans = (
        TableScan("video", "id, album_id, episode, title, summary, poster, seconds, category_id, area_id,"
                  " updated_at", "id", where="status = 1"),
        TableScan("album", "id, title, summary, category_id, area_id, score, released", "id"),
        TableScan("video", "album_id, id, episode, title, summary, seconds, category_id", "album_id",
                  index="album_id", where="status = 1"),
        TableScan("video_stream", "video_id, height, bytes, url", "video_id"),
        TableScan("video_tag", "video_id, tag_id", "video_id"),
        TableScan("video_stat", "video_id, plays, likes", "video_id"),
        *(TableScan(dictionary, "id, name", "id") for dictionary in ("tag", "category", "area")),
    )

    def prepare_commands(self, testbed: Testbed, output_directory: Path) -> list[Command]:
        return [read_baseline.prepare_command(testbed, self.scans, output_directory)]

    def count_records(self, output_directory: Path, dataset: str) -> int:
        return read_baseline.count_rows(output_directory, list(ROOT_ROWS).index(dataset))


class ServerJsonExport:
    """The server builds the JSON. The stream count scales with the CPU count, to saturate a large host."""

    stream_counts = {"video": max(2, CONNECTION_COUNT // 2), "album": max(1, CONNECTION_COUNT // 4)}
    label = f"`documents.sql` through `igzip -1`, {sum(stream_counts.values())} streams"
    root_rows = ROOT_ROWS

    def prepare_commands(self, testbed: Testbed, output_directory: Path) -> list[Command]:
        script = re.sub(r"(?m)^--.*", "", (workload.CATALOGUE_DIRECTORY / "documents.sql").read_text())
        setup_sql, video_query, album_query, _ = script.split(";")
        query_prefixes = {"video": f"{video_query} AND v.id", "album": f"{album_query} WHERE b.id"}
        commands = []
        for dataset, stream_count in self.stream_counts.items():
            ids_per_stream = testbed.query_integer(f"SELECT MAX(id) FROM {dataset}") // stream_count + 1
            for stream_index in range(stream_count):
                min_id, max_id = stream_index * ids_per_stream, (stream_index + 1) * ids_per_stream - 1
                sql = f"{setup_sql}; {query_prefixes[dataset]} BETWEEN {min_id} AND {max_id}"
                pipeline = f"{shlex.join(testbed.build_streaming_command(sql))} | igzip -1 -c"
                commands.append(Command(["bash", "-o", "pipefail", "-c", pipeline],
                                        stdout=output_directory / f"{dataset}.{stream_index}.gz"))
        return commands

    def count_records(self, output_directory: Path, dataset: str) -> int:
        return count_lines(output_directory.glob(f"{dataset}.*.gz"), prefix=b"{")


class MydumperExport:
    """Dumps flat tables. Its output is smaller: it has no joins, and albums do not repeat their videos."""

    label = f"mydumper with gzip (flat tables), {CONNECTION_COUNT} threads"
    root_rows = {dataset: dataset for dataset in workload.DATASETS}

    def prepare_commands(self, testbed: Testbed, output_directory: Path) -> list[Command]:
        # Overrides the user's client configuration, which may specify another server.
        defaults_path = testbed.temp_directory / "mydumper.cnf"
        defaults_path.write_text("[client]\n[mydumper]\n")
        return [Command([
            "mydumper", f"--defaults-file={defaults_path}", "--host=localhost",
            f"--socket={testbed.server.socket}", "--user=root", f"--database={workload.DATABASE}",
            f"--outputdir={output_directory}", "--no-schemas", "--compress", "--trx-consistency-only",
            f"--threads={CONNECTION_COUNT}", f"--rows={testbed.size // (4 * CONNECTION_COUNT)}",
        ])]

    def count_records(self, output_directory: Path, dataset: str) -> int:
        return count_lines(output_directory.glob(f"{workload.DATABASE}.{dataset}.*"), prefix=b"(")


EXPORT_METHODS: dict[str, ExportMethod] = {
    "rowfold": RowfoldExport(),
    "uncompressed": RowfoldExport("compression: none"),
    "read_baseline": ReadBaseline(),
    "sql": ServerJsonExport(),
    "mydumper": MydumperExport(),
}
