"""The soak test of scripts/soak: runs `serve` under load, then checks for leaks and lost changes."""

import argparse
import collections
import contextlib
import gzip
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workload
from kafka import KafkaError
from process_stats import read_cpu_seconds, read_resource_usage
from servers import Server, ServerError
from soak_load import LoadGenerator, SoakError

MIN_DURATION_MINUTES = 4
SAMPLE_INTERVAL_SECONDS = 1.0
TIMEOUT_SECONDS = 60
# The maximum growth from the second quarter to the fourth: in total, and in both consecutive steps.
# The heap grows by a few MiB at each new peak of concurrent jobs and then remains constant, whereas a leak
# grows in every quarter.
MAX_GROWTH = {"RSS KiB": (12288, 1024), "descriptors": (2, 0), "threads": (1, 0)}

type ResourceSample = dict[str, int]


def write_soak_config(config_path: Path) -> None:
    """Replaces the schedule and shard counts, which are for a nightly export of a million videos."""
    text = re.sub(r"shards: \d+", "shards: 8", config_path.read_text())
    text = text.replace('"0 2 * * *"', '"*/2 * * * *"')
    config_path.write_text(f"{text}\nhttp: {{listen: '127.0.0.1:0'}}\n")


@contextlib.contextmanager
def start_service(environment: dict[str, str],
                  log_path: Path) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Runs `rowfold serve` in the directory of `log_path`, and yields its process and port."""
    with log_path.open("wb") as log:
        service = subprocess.Popen([workload.ROWFOLD_PROGRAM, "serve"], cwd=log_path.parent, env=environment,
                                   stderr=log)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while "following changes by binlog" not in log_path.read_text() or not (
                match := re.search(r"listening on http://127\.0\.0\.1:(\d+)", log_path.read_text())):
            if service.poll() is not None or time.monotonic() > deadline:
                raise SoakError(f"the service exited, or did not start within {TIMEOUT_SECONDS} s:\n"
                                f"{log_path.read_text()}")
            time.sleep(0.1)
        yield service, int(match[1])
        service.terminate()
        if service.wait(TIMEOUT_SECONDS):
            raise SoakError(f"the service exited with status {service.returncode}, expected 0:\n"
                            f"{log_path.read_text()[-2000:]}")
    finally:
        service.kill()
        service.wait()


def run_load(generator: LoadGenerator, pid: int, duration_seconds: float) -> list[ResourceSample]:
    """Runs the jobs of `generator` periodically, and returns samples of the resource usage of `pid`."""
    samples: list[ResourceSample] = []

    def record_sample() -> None:
        samples.append(read_resource_usage(pid))

    intervals = {**generator.get_job_intervals(), record_sample: SAMPLE_INTERVAL_SECONDS}
    start_time = time.monotonic()
    next_run_times = {job: start_time + interval for job, interval in intervals.items()}
    run_counts: collections.Counter[str] = collections.Counter()
    while (now := time.monotonic()) < start_time + duration_seconds:
        job = min(next_run_times, key=next_run_times.__getitem__)
        time.sleep(max(0, next_run_times[job] - now))
        job()
        run_counts[job.__name__] += 1
        next_run_times[job] = max(next_run_times[job] + intervals[job], now)
        # A reload frees the feed's memory, which would hide a leak in a long-running feed.
        if now > start_time + duration_seconds / 2:
            next_run_times.pop(generator.reload_config, None)
    print("Job runs:", ", ".join(f"{name} {count}" for name, count in run_counts.items()))
    return samples


def check_resource_growth(samples: list[ResourceSample]) -> Iterator[str]:
    """Prints each quarter's median, which export peaks do not affect. Yields an error for each leak."""
    quarter_length = len(samples) // 4
    format_row = "{:<12} {:>9} {:>9} {:>9} {:>9} {:>9}".format
    print(format_row("", "warm-up", "second", "third", "last", "peak"))
    for resource, (max_total_growth, max_step_growth) in MAX_GROWTH.items():
        values = [sample[resource] for sample in samples]
        medians = [statistics.median_low(values[index * quarter_length:(index + 1) * quarter_length])
                   for index in range(4)]
        print(format_row(resource, *medians, max(values)))
        steps = medians[2] - medians[1], medians[3] - medians[2]
        if sum(steps) > max_total_growth or min(steps) > max_step_growth:
            yield (f"{resource} grew from {medians[1]} to {medians[2]} to {medians[3]}; the limit is"
                   f" {max_total_growth} in total, or {max_step_growth} in both steps")


def query_expected_documents(server: Server) -> dict[str, dict[str, Any]]:
    """Returns the documents that documents.sql builds, by dataset and key."""
    documents: dict[str, dict[str, Any]] = {dataset: {} for dataset in workload.DATASETS}
    script = (workload.CATALOGUE_DIRECTORY / "documents.sql").read_text()
    for document in map(json.loads, server.run_sql(script, workload.DATABASE).split("\n")[:-1]):
        documents["video" if "album_id" in document else "album"][str(document["id"])] = document
    return documents


def replay_feed(environment: dict[str, str], work_directory: Path, run_directory: Path) -> dict[str, Any]:
    """Returns the documents of a run by key, after applying the feed from the run's position."""
    documents = {}
    for part_path in run_directory.glob("part-*"):
        with gzip.open(part_path) as lines:
            documents.update({str(document["id"]): document for document in map(json.loads, lines)})
    output = subprocess.check_output(
        [workload.ROWFOLD_PROGRAM, "tail", run_directory.parent.name, "--from", run_directory, "--exit"],
        cwd=work_directory, env=environment)
    for message in map(json.loads, output.split(b"\n")[:-1]):
        documents[message["key"]] = message["document"]
    return {key: document for key, document in documents.items() if document is not None}


def check_replays(server: Server, environment: dict[str, str], work_directory: Path) -> Iterator[str]:
    """Yields an error for each retained run whose replay differs from the database.

    Checks every run, because the newest run can contain a change whose message was lost.
    """
    for dataset, expected in query_expected_documents(server).items():
        run_directories = sorted((work_directory / "data" / "full" / dataset).glob("[0-9]*"))
        for run_directory in run_directories:
            actual = replay_feed(environment, work_directory, run_directory)
            if mismatch_count := sum(actual.get(key) != expected.get(key) for key in actual | expected):
                yield (f"{dataset} run {run_directory.name} plus the feed differs from the database"
                       f" on {mismatch_count} keys")
        print(f"{dataset}: {len(run_directories)} runs, each with the feed, compared with"
              f" {len(expected):,} documents")


def run_soak_test(work_directory: Path, duration_minutes: float, video_count: int) -> list[str]:
    """Returns the error messages; an empty list means success."""
    config_path, log_path = work_directory / "rowfold.yaml", work_directory / "serve.log"
    with Server(work_directory / "server") as server, workload.start_kafka(config_path):
        workload.load_catalogue(server, video_count)
        write_soak_config(config_path)
        environment = workload.build_environment(server, work_directory / "data")
        subprocess.run([workload.ROWFOLD_PROGRAM, "export"], cwd=work_directory, env=environment, check=True)
        with start_service(environment, log_path) as (service, port):
            generator = LoadGenerator(server, service, port)
            errors = list(check_resource_growth(run_load(generator, service.pid, 60 * duration_minutes)))
            print(f"Service CPU time: {read_cpu_seconds(service.pid):.0f} s in {duration_minutes:g} minutes")
            generator.wait_for_delivery(TIMEOUT_SECONDS)
        errors += check_replays(server, environment, work_directory)
    return errors + re.findall(r".*\b(?:warning|error)\b.*", log_path.read_text(), re.IGNORECASE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("--minutes", type=float, default=20, metavar="N")
    parser.add_argument("--videos", type=workload.parse_video_count, default=10_000, metavar="N")
    args = parser.parse_args()
    if not args.minutes >= MIN_DURATION_MINUTES:
        parser.error(f"--minutes is {args.minutes:g}, expected at least {MIN_DURATION_MINUTES}")
    with tempfile.TemporaryDirectory(prefix="rowfold-soak-") as work_directory:
        if errors := run_soak_test(Path(work_directory), args.minutes, args.videos):
            raise SoakError("\n".join(errors))
    print("Passed: no resource leak and no lost change.")


if __name__ == "__main__":
    try:
        main()
    except (KafkaError, OSError, ServerError, SoakError, subprocess.SubprocessError) as error:
        sys.exit(f"scripts/soak: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
