"""`plan`, `work` and `commit` produce the same run as `export`, despite worker failures."""

import os
import re
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest
import yaml

from harness import REPOSITORY, wait_until
from harness.database import Database
from harness.feed import Feed
from harness.runs import Run

pytestmark = pytest.mark.any_server

ROW_COUNT = 3000
SHARD_COUNT = 6
THROTTLED_SETTINGS = {"source": {"max_rows_per_second": 1500}, "threads": 1}


@pytest.fixture
def dataset(db, rowfold):
    definition = db.create_items(ROW_COUNT, "'old'") | {"shards": SHARD_COUNT}
    rowfold.configure({"item": definition})
    return definition


@pytest.fixture
def plan_directory(rowfold, dataset):
    return run_plan(rowfold)


def run_plan(rowfold):
    return Path(rowfold.run("plan", "item").stdout.removesuffix("\n"))


def run_worker(rowfold, directory, partition="0/1", *options, status=0):
    return rowfold.run("work", directory, "--part", partition, *options, status=status)


def run_commit(rowfold, directory):
    return Run(Path(rowfold.run("commit", directory).stdout.removesuffix("\n")))


def complete_run(rowfold, directory):
    run_worker(rowfold, directory)
    return run_commit(rowfold, directory)


def read_parts(directory):
    return {path.name: path.read_bytes() for path in sorted(directory.glob("part-*"))}


def start_suspended_worker(rowfold, dataset, directory):
    """Returns a worker process that SIGSTOP suspended while it was writing its second part."""
    rowfold.configure({"item": dataset}, **THROTTLED_SETTINGS)
    worker = rowfold.start("work", directory, "--part", "0/1")

    def is_writing_second_part():
        """Parts start in any order, and one can start while the previous one is still being synced."""
        finished_parts = {path.name.split(".")[0] for path in directory.glob("part-*")}
        started_parts = {path.name.split(".")[1] for path in directory.glob(".part-*")}
        return finished_parts and started_parts - finished_parts

    wait_until(is_writing_second_part, "a second part to start")
    worker.send_signal(signal.SIGSTOP)
    rowfold.configure({"item": dataset})
    return worker


def backdate_files(*paths):
    for path in paths:
        os.utime(path, (time.time() - 2 * 86400,) * 2)


def test_plan_work_commit_produces_same_run_as_export(rowfold, dataset):
    exported_run = rowfold.export()
    directory = run_plan(rowfold)
    assert directory.parent == rowfold.get_dataset_directory() and directory.name.startswith(".")
    workers = [rowfold.start("work", directory, "--part", f"{index}/8", "--threads", 2) for index in range(8)]
    for worker in workers:
        worker.wait()
    assert rowfold.list_visible_runs() == [exported_run.directory]
    run = run_commit(rowfold, directory)
    assert run.directory == rowfold.read_latest_run().directory != exported_run.directory
    assert run.parts == exported_run.parts and run.manifest["snapshot"] == "per-shard"
    assert (run.directory / "_digests").read_bytes() == (exported_run.directory / "_digests").read_bytes()
    assert sorted(os.listdir(run.directory)) == sorted(os.listdir(exported_run.directory))
    assert rowfold.list_unfinished_parts() == []


def test_worker_needs_only_plan_directory_at_any_path(rowfold, dataset, plan_directory):
    moved_directory = plan_directory.rename(rowfold.directory / "another mount")
    rowfold.configure({"item": dataset}, data_dir="unused")
    run_worker(rowfold, moved_directory, "1/2")
    assert list(read_parts(moved_directory)) == [f"part-0000{index}.jsonl.gz" for index in (1, 3, 5)]
    assert not (rowfold.directory / "unused").exists()
    assert "data_dir" in rowfold.run("commit", moved_directory, status=2).stderr
    rowfold.configure({"item": dataset})
    complete_run(rowfold,
                 moved_directory.rename(plan_directory)).assert_documents_equal(rowfold.build_expected())


@pytest.mark.parametrize("finished_partitions, missing_shards",
                         [(["0/2"], [1, 3, 5]), (["0/2", "1/4"], [3])])
def test_incomplete_commit_fails_and_prints_work_command(rowfold, plan_directory, finished_partitions,
                                                         missing_shards):
    for partition in finished_partitions:
        run_worker(rowfold, plan_directory, partition)
    stderr = rowfold.run("commit", plan_directory, status=1).stderr
    assert [int(shard) for shard in re.findall(r"part-(\d+)", stderr)] == missing_shards
    rowfold.assert_nothing_published()
    rowfold.run(*shlex.split(re.search(r"`rowfold (work .*)`", stderr)[1]))
    run_commit(rowfold, plan_directory).assert_documents_equal(rowfold.build_expected())


def test_retry_after_killed_worker_reuses_finished_parts(db, rowfold, dataset, plan_directory):
    start_suspended_worker(rowfold, dataset, plan_directory).kill()
    retained_parts = read_parts(plan_directory)
    db.execute("UPDATE item SET body = 'new'")
    run = complete_run(rowfold, plan_directory)
    assert retained_parts and retained_parts.items() < read_parts(run.directory).items()
    assert len(run.lines) == ROW_COUNT and run.parse_documents()[-1]["body"] == "new"


def test_finished_part_is_not_overwritten_by_slower_worker(db, rowfold, dataset, plan_directory):
    slow_worker = start_suspended_worker(rowfold, dataset, plan_directory)
    db.execute("UPDATE item SET body = 'new'")
    run_worker(rowfold, plan_directory)
    first_parts = read_parts(plan_directory)
    slow_worker.send_signal(signal.SIGCONT)
    assert "corrupt" not in slow_worker.wait().stderr
    assert read_parts(run_commit(rowfold, plan_directory).directory) == first_parts


@pytest.mark.parametrize("corruption", ["bit_flip", "truncation", "missing_receipt"])
def test_corrupt_part_fails_commit_and_is_rewritten(rowfold, plan_directory, corruption):
    run_worker(rowfold, plan_directory)
    part_path = plan_directory / "part-00002.jsonl.gz"
    content = bytearray(part_path.read_bytes())
    content[len(content) // 2] ^= 1
    if corruption == "missing_receipt":
        next(plan_directory.glob(f"_receipts/{part_path.name}*.index")).unlink()
    else:
        part_path.write_bytes(content if corruption == "bit_flip" else content[:20])
    assert part_path.name in rowfold.run("commit", plan_directory, status=1).stderr
    workers = [rowfold.start("work", plan_directory, "--part", "0/1") for _ in range(3)]
    assert "".join(worker.wait().stderr for worker in workers).count("rewriting it") == 1
    run_commit(rowfold, plan_directory).assert_documents_equal(rowfold.build_expected())


def test_late_workers_do_not_modify_committed_run(db, rowfold, dataset, plan_directory):
    suspended_worker = start_suspended_worker(rowfold, dataset, plan_directory)
    db.execute("UPDATE item SET body = 'new'")
    run = complete_run(rowfold, plan_directory)
    original_files = {path.name: path.read_bytes() for path in run.directory.iterdir()}
    suspended_worker.send_signal(signal.SIGCONT)
    for late_worker in suspended_worker.wait(), run_worker(rowfold, plan_directory):
        assert f"already committed, as {run.directory.name}" in late_worker.stderr
    assert {path.name: path.read_bytes() for path in run.directory.iterdir()} == original_files
    assert rowfold.list_unfinished_parts() == []


def test_concurrent_or_retried_commits_produce_one_run(rowfold, plan_directory):
    run_worker(rowfold, plan_directory)
    uncommitted_copy = shutil.copytree(plan_directory, rowfold.directory / "copy")
    processes = [rowfold.start("commit", plan_directory) for _ in range(3)]
    outputs = {process.wait().stdout for process in processes}
    # Simulates a crash immediately after the run directory was renamed.
    shutil.copytree(uncommitted_copy, plan_directory, dirs_exist_ok=True)
    (rowfold.get_dataset_directory() / "latest").unlink()
    outputs.add(rowfold.run("commit", plan_directory).stdout)
    assert outputs == {f"{rowfold.read_latest_run().directory}\n"} and len(rowfold.list_visible_runs()) == 1


@pytest.mark.parametrize("change", ["where", "column", "zstd", "gzip:9", "server"])
def test_worker_rejects_mismatch_with_plan(db, rowfold, dataset, plan_directory, server_factory, change):
    if change == "server":
        other_server = server_factory(db.flavor, "--server-id=77")
        with Database(other_server, db.name) as other_db:
            other_db.create_items(ROW_COUNT)
            rowfold.configure({"item": dataset}, source={"socket": str(other_server.socket)})
            assert "another server" in run_worker(rowfold, plan_directory, status=1).stderr
    else:
        if change == "column":
            db.execute("ALTER TABLE item ADD extra INT")
        rowfold.configure({"item": dataset | ({"where": "id % 2"} if change == "where" else {})},
                          compression=change if change in ("zstd", "gzip:9") else None)
        assert "was planned with another" in run_worker(rowfold, plan_directory, status=1).stderr
    assert read_parts(plan_directory) == {}


def test_worker_rejects_changed_dictionary_definition(db, rowfold, dataset):
    db.create_items(3, table="tag")
    datasets = {"item": dataset | {"fields": {"id": "id", "tag": {"lookup": "tag", "by": "id"}}}}
    rowfold.configure(datasets, {"tag": {"table": "tag", "value": "body"}})
    directory = run_plan(rowfold)
    rowfold.configure(datasets, {"tag": {"table": "tag", "value": "id"}})
    assert "another definition" in run_worker(rowfold, directory, status=1).stderr


def test_invalid_arguments_produce_usage_errors(rowfold, plan_directory):
    for partition in "2/2", "0/0", "1", "a/b", "0/2/3", "":
        assert "I/N" in run_worker(rowfold, plan_directory, partition, status=2).stderr
    assert "--threads" in run_worker(rowfold, plan_directory, "0/1", "--threads", 0, status=2).stderr
    assert "no plan" in run_worker(rowfold, rowfold.directory, status=2).stderr
    assert "no plan" in rowfold.run("commit", rowfold.directory, status=2).stderr


def test_export_ignores_plan_and_older_plan_cannot_be_committed(rowfold, plan_directory):
    run_worker(rowfold, plan_directory)
    exported_run = rowfold.export("--resume")
    assert exported_run.manifest["snapshot"] == "single" and len(read_parts(plan_directory)) == SHARD_COUNT
    assert "plan again" in rowfold.run("commit", plan_directory, status=1).stderr
    assert rowfold.list_visible_runs() == [rowfold.read_latest_run().directory] == [exported_run.directory]


def test_plans_committed_in_order_succeed_and_retention_applies(rowfold, dataset):
    rowfold.configure({"item": dataset}, retention={"keep": 2})
    plan_directories = [run_plan(rowfold) for _ in range(3)]
    run_directories = [complete_run(rowfold, directory).directory for directory in plan_directories]
    assert rowfold.list_visible_runs() == run_directories[1:]


def test_commit_waits_for_earlier_export_and_prevents_its_resume(db, rowfold, dataset):
    rowfold.configure({"item": dataset}, **THROTTLED_SETTINGS)
    export_process = rowfold.start_export_and_wait_for_parts(1)
    export_process.send_signal(signal.SIGSTOP)
    rowfold.configure({"item": dataset})
    db.execute("UPDATE item SET body = 'new'")
    directory = run_plan(rowfold)
    run_worker(rowfold, directory)
    commit_process = rowfold.start("commit", directory)
    wait_until(lambda: "waiting for another export" in commit_process.stderr, "the commit to wait")
    export_process.kill()
    commit_process.wait()
    rowfold.export("--resume").assert_documents_equal(rowfold.build_expected())


def test_replay_matches_database_with_writes_between_commands(db, rowfold, dataset):
    feed = Feed(rowfold)
    feed.initialize({"item": dataset})
    directory = run_plan(rowfold)
    run_worker(rowfold, directory, "0/2")
    db.execute("UPDATE item SET body = 'new' WHERE id % 400 = 1; DELETE FROM item WHERE id % 400 = 2")
    feed.run_once()
    db.execute_unlogged("UPDATE item SET body = 'unlogged' WHERE id = %s", [ROW_COUNT])
    complete_run(rowfold, directory)
    assert str(ROW_COUNT) in feed.run_once_and_verify()


def test_clean_removes_plan_only_after_one_idle_day(rowfold, plan_directory):
    active_directory = run_plan(rowfold)
    run_worker(rowfold, active_directory, "0/6")
    backdate_files(plan_directory, *plan_directory.iterdir(), active_directory, *active_directory.glob("_*"))
    rowfold.run("clean", "--dry-run")
    assert plan_directory.exists()
    rowfold.run("clean")
    assert active_directory.exists() and not plan_directory.exists()


def test_clean_retains_feed_files_needed_by_plan(db, rowfold, dataset):
    feed = Feed(rowfold)
    feed.configure({"item": dataset}, retention={"feed": "1ms"})
    feed.run_once()
    directory = run_plan(rowfold)
    run_worker(rowfold, directory)
    for key in 1, 2:
        db.execute("UPDATE item SET body = 'new' WHERE id = %s", [key])
        feed.run_once()
    rowfold.run("clean")
    moved_directory = directory.rename(rowfold.directory / "moved_plan")
    stderr = rowfold.run("clean", "--dry-run").stderr
    assert "would remove" in stderr, "no feed file was retained because of the plan"
    run_commit(rowfold, moved_directory.rename(directory))
    feed.assert_replay_matches_database()


def test_kubernetes_job_arguments_complete_run(rowfold, plan_directory):
    job = yaml.safe_load((REPOSITORY / "etc" / "kubernetes-job.yaml").read_text())["spec"]
    [container] = job["template"]["spec"]["containers"]
    for index in range(job["completions"]):
        rowfold.run(*(argument.replace("$(JOB_COMPLETION_INDEX)", str(index))
                      .replace("/data/full/@RUN@", str(plan_directory))
                      .replace("/etc/rowfold", str(rowfold.directory))
                      for argument in container["args"]))
    run_commit(rowfold, plan_directory).assert_documents_equal(rowfold.build_expected())
