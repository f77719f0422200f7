"""The implementation of scripts/demo, with one function per step."""

import argparse
import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import workload
from kafka import KafkaError, MockKafka
from servers import Server, ServerError

MAX_STRING_LENGTH = 40


@dataclass(frozen=True)
class Demo:
    server: Server
    kafka: MockKafka
    config_directory: Path  # contains rowfold.yaml
    data_dir: Path

    def run_rowfold(self, command: str, *arguments: str) -> str:
        """Prints the command line, runs it and returns its standard output."""
        print("$ rowfold", command, *arguments, flush=True)
        return subprocess.run(
            [workload.ROWFOLD_PROGRAM, command, *arguments], cwd=self.config_directory,
            env=workload.build_environment(self.server, self.data_dir),
            stdout=subprocess.PIPE, encoding="utf-8", check=True,
        ).stdout


def print_heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n## {text}", flush=True)


def format_inline(value: object) -> str:
    if isinstance(value, str) and len(value) > MAX_STRING_LENGTH:
        value = value[:MAX_STRING_LENGTH] + "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{name}": {format_inline(item)}' for name, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def print_document(line: str) -> None:
    """Prints one line per field and per child row, and truncates long strings."""
    fields = []
    for name, value in json.loads(line).items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            rows = ",\n".join(f"    {format_inline(row)}" for row in value)
            fields.append(f'  "{name}": [\n{rows}\n  ]')
        else:
            fields.append(f'  "{name}": {format_inline(value)}')
    print("{", ",\n".join(fields), "}", sep="\n")


def run_export(demo: Demo) -> None:
    print_heading("Export both datasets from one snapshot")
    print(demo.run_rowfold("export"), end="")


def show_run_directory(demo: Demo) -> None:
    print_heading("A run is published atomically: parts, a manifest and a _SUCCESS marker")
    run_directory = workload.get_latest_run(demo.data_dir, "video")
    parts = [path.name for path in sorted(run_directory.glob("part-*"))]
    if len(parts) > 4:
        parts[2:-1] = [f"… {len(parts) - 3} more"]
    metadata_files = [path.name for path in sorted(run_directory.glob("_*"))]
    print(f"{run_directory}/", *parts, *metadata_files, sep="\n  ")


def show_manifests(demo: Demo) -> None:
    print_heading("Summary of the manifests")
    format_row = "{:<8} {:>10} {:>6} {:>9} {:>9}  {}".format
    print(format_row("dataset", "documents", "parts", "JSON MB", "gzip MB", "snapshot"))
    for dataset in workload.DATASETS:
        manifest = workload.read_latest_manifest(demo.data_dir, dataset)
        files = manifest["files"]
        sizes = (f"{sum(file[name] for file in files) / 1e6:.1f}" for name in ("raw_bytes", "bytes"))
        print(format_row(dataset, f"{manifest['documents']:,}", len(files), *sizes, manifest["snapshot"]))


def show_exported_video(demo: Demo) -> None:
    part = min(workload.get_latest_run(demo.data_dir, "video").glob("part-*"))
    print_heading(f"The first line of {part.name}, folded from seven tables (indented and truncated)")
    with gzip.open(part, "rt", encoding="utf-8") as lines:
        print_document(next(lines))


def find_small_album(demo: Demo) -> str:
    return demo.server.run_sql("SELECT album_id FROM video WHERE status = 1 GROUP BY album_id"
                               " ORDER BY ABS(COUNT(*) - 3), album_id LIMIT 1", workload.DATABASE).strip()


def show_live_album(demo: Demo) -> None:
    print_heading("One document by key, built directly from the database")
    print_document(demo.run_rowfold("show", "album", find_small_album(demo)))


def change_rows(demo: Demo) -> None:
    print_heading("Rename one of its videos and delete another; the feed reads both from the binlog")
    album_id = find_small_album(demo)
    renamed_id, deleted_id = demo.server.run_sql(
        f"SELECT id FROM video WHERE album_id = {album_id} AND status = 1 ORDER BY episode LIMIT 2",
        workload.DATABASE).split()
    for statement in (f"UPDATE video SET title = 'A new title' WHERE id = {renamed_id}",
                      f"DELETE FROM video WHERE id = {deleted_id}"):
        print(f"sql> {statement};")
        demo.server.run_sql(statement, workload.DATABASE)
    demo.run_rowfold("feed", "--once")


def show_topics(demo: Demo) -> None:
    print_heading("The Kafka messages, read by kcat from librdkafka's mock cluster")
    for topic in workload.DATASETS:
        for record in demo.kafka.read_topic(topic):
            value = f"{len(record.value):,} bytes" if record.value else "null"
            headers = " ".join(f"{name}={text}" for name, text in record.headers.items())
            print(f"{topic:<6} key={record.key.decode():<6} {headers}  value: {value}")


def show_feed_after_run(demo: Demo) -> None:
    print_heading("A consumer loads the run, then replays the feed from the run's position")
    run_directory = workload.get_latest_run(demo.data_dir, "album")
    output = demo.run_rowfold("tail", "album", "--from", str(run_directory), "--exit")
    for line in output.split("\n")[:-1]:
        message = json.loads(line)
        document = message.pop("document")
        print(format_inline(message), "with the document")
        print_document(json.dumps(document))


STEPS = (run_export, show_run_directory, show_manifests, show_exported_video, show_live_album, change_rows,
         show_topics, show_feed_after_run)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo")
    parser.add_argument("--videos", type=workload.parse_video_count, default=20_000, metavar="N")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    args = parser.parse_args()

    print_heading(f"Load {args.videos:,} synthetic videos into a private MariaDB")
    with contextlib.ExitStack() as stack:
        temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowfold-demo-")))
        server = stack.enter_context(Server(temp_directory / "server"))
        workload.load_catalogue(server, args.videos)
        print("Tables:", ", ".join(server.run_sql("SHOW TABLES", workload.DATABASE).split()))
        kafka = stack.enter_context(workload.start_kafka(temp_directory / "rowfold.yaml"))
        demo = Demo(server, kafka, temp_directory, (args.keep or temp_directory / "data").resolve())
        for run_step in STEPS:
            run_step(demo)
    print(f"\nThe export is in {demo.data_dir}." if args.keep else
          "\nThe server and its files were deleted; scripts/demo --keep DIR keeps the export.")


if __name__ == "__main__":
    try:
        main()
    except (KafkaError, OSError, ServerError, subprocess.CalledProcessError) as error:
        sys.exit(f"scripts/demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
