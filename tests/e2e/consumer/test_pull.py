"""A single `rowfold pull`: run selection, resumption, failover and input validation."""

import datetime
import json

import pytest

from harness import wait_until
from harness.mock_hosts import (DEFAULT_RUN_NAME, count_staged_bytes, list_visible_names, make_run,
                                read_files, write_run)

NEXT_DAY = "2020-01-03"


def test_newest_snapshot_across_hosts_is_pulled_by_run_name(puller, host, other_host, output_directory):
    host.add_run(make_run(f"{DEFAULT_RUN_NAME}_230000", "10:00:00"))
    other_host.add_run(make_run("2020-01-01"))
    newest_files = other_host.add_run(make_run(DEFAULT_RUN_NAME, "11:00:00", seeds=range(20)))
    process = puller.start(host, other_host, options=["--parallel", 2]).wait()
    assert process.stdout == f"{output_directory / DEFAULT_RUN_NAME}\n"
    assert read_files(output_directory / "latest") == newest_files
    assert list_visible_names(output_directory) == [DEFAULT_RUN_NAME, "latest"]
    assert host.get_fetched_parts() == []
    assert {run for run, _, _ in other_host.requests} == {"", DEFAULT_RUN_NAME}
    assert len(other_host.client_addresses) <= 3


def test_pulled_run_is_not_downloaded_again(puller, host, output_directory):
    host.add_run(make_run())
    puller.start(host).wait()
    host.requests.clear()
    assert puller.start(host).wait().stdout == f"{output_directory / DEFAULT_RUN_NAME}\n"
    assert host.get_fetched_parts() == []


@pytest.mark.parametrize("subdirectory", ["", "full/item"])
def test_local_directory_is_valid_source(puller, tmp_path, output_directory, subdirectory):
    write_run(tmp_path / "data/full/item" / DEFAULT_RUN_NAME, make_run())
    unfinished_files = make_run(NEXT_DAY)
    del unfinished_files["_SUCCESS"]
    write_run(tmp_path / "data/full/item" / NEXT_DAY, unfinished_files)
    puller.start(tmp_path / "absent", tmp_path / "data" / subdirectory).wait()
    assert read_files(output_directory / "latest") == make_run()


def test_date_option_selects_run_or_fails(puller, host, output_directory):
    host.add_run(make_run())
    host.add_run(make_run(NEXT_DAY))
    assert "no finished run from" in puller.start(host, options=["--date", "today"]).wait(1).stderr
    assert list_visible_names(output_directory) == []
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    host.add_run(make_run(today))
    puller.start(host, options=["--date", "today"], environment={"TZ": "UTC"}).wait()
    assert (puller.start(host, options=["--date", DEFAULT_RUN_NAME]).wait().stdout
            == f"{output_directory / DEFAULT_RUN_NAME}\n")
    assert (output_directory / "latest").resolve().name == today


def test_older_run_is_not_pulled_when_newest_host_is_absent(puller, host, other_host, output_directory):
    host.add_run(make_run(NEXT_DAY))
    other_host.add_run(make_run())
    puller.start(host).wait()
    assert puller.start(other_host).wait().stdout == f"{output_directory / NEXT_DAY}\n"
    assert list_visible_names(output_directory) == [NEXT_DAY, "latest"]


def interrupt_pull(puller, host, output_directory):
    host.truncate_after_bytes, host.stalls_after_truncation = 40_000, True
    process = puller.start(host)
    wait_until(lambda: count_staged_bytes(output_directory) == 3 * 40_000, "40,000 staged bytes of each part")
    process.kill()
    assert list_visible_names(output_directory) == []
    host.truncate_after_bytes = None
    host.requests.clear()


@pytest.mark.parametrize("supports_range", [True, False])
def test_download_resumes_after_kill(puller, host, output_directory, supports_range):
    files = host.add_run(make_run())
    host.supports_range = supports_range
    interrupt_pull(puller, host, output_directory)
    puller.start(host).wait()
    assert [offset for _, offset in host.get_fetched_parts()] == [40_000] * 3
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


def test_corrupt_partial_file_is_downloaded_again(puller, host, output_directory):
    files = host.add_run(make_run())
    interrupt_pull(puller, host, output_directory)
    (output_directory / ".pull/incoming/part-00000.jsonl").write_bytes(bytes(500))
    (output_directory / ".pull/incoming/part-00001.jsonl").write_bytes(bytes(500_000))
    puller.start(host).wait()
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


def test_failover_reuses_only_partial_files_with_same_checksum(puller, host, other_host, output_directory):
    host.add_run(make_run(seeds=(1, 2, 3)))
    files = other_host.add_run(make_run(seeds=(1, 9)))
    interrupt_pull(puller, host, output_directory)
    puller.start(other_host).wait()
    assert other_host.get_fetched_parts() == [("part-00000.jsonl", 40_000), ("part-00001.jsonl", 0)]
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


def test_download_completes_despite_repeated_disconnects(puller, host, output_directory):
    files = host.add_run(make_run())
    host.truncate_after_bytes = 22_000
    puller.start(host).wait()
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


@pytest.mark.parametrize("name", ["part-00001.jsonl", "_digests"])
@pytest.mark.parametrize("corrupt_content", [
    lambda data: b"x" + data[1:], lambda data: data[:-1], lambda data: data + bytes(1 << 20),
    lambda data: None,
], ids=["modified", "truncated", "extended", "missing"])
def test_corrupt_file_triggers_failover(puller, host, other_host, output_directory, name, corrupt_content):
    host.add_run(make_run(time="12:00:00"))
    host.runs[DEFAULT_RUN_NAME][name] = corrupt_content(host.runs[DEFAULT_RUN_NAME][name])
    assert name in puller.start(host).wait(1).stderr
    assert list_visible_names(output_directory) == []
    files = other_host.add_run(make_run(seeds=(4, 5)))
    assert name in puller.start(host, other_host).wait().stderr
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


def test_different_run_with_same_name_is_not_overwritten(puller, host, other_host, output_directory):
    files = host.add_run(make_run())
    other_host.add_run(make_run(time="00:00:01", seeds=(4,)))
    puller.start(host).wait()
    assert "rename or remove it" in puller.start(other_host).wait(1).stderr
    assert read_files(output_directory / DEFAULT_RUN_NAME) == files


def test_incomplete_local_copy_is_rejected(puller, host, output_directory):
    files = host.add_run(make_run())
    write_run(output_directory / DEFAULT_RUN_NAME, {"_manifest.json": files["_manifest.json"]})
    assert "fails verification" in puller.start(host).wait(1).stderr


def test_output_directory_of_another_dataset_is_rejected(consumer, puller, host, tmp_path, output_directory):
    files = host.add_run(make_run())
    write_run(tmp_path / "full/other" / NEXT_DAY, make_run(NEXT_DAY, dataset="other"))
    puller.start(host).wait()
    process = consumer.run("pull", "other", "--from", tmp_path, "--to", output_directory, status=2)
    assert "runs of `item`" in process.stderr
    assert read_files(output_directory / "latest") == files


def inflate_sizes(manifest):
    manifest["bytes"] += 1 << 60
    manifest["files"][0]["bytes"] += 1 << 60


MANIFEST_MUTATIONS = {
    "part_path_traversal": lambda manifest: manifest["files"][0].update(name="../../../escaped"),
    "part_prefixed_path_traversal":
        lambda manifest: manifest["files"][0].update(name="part-/../../../../escaped"),
    "part_with_url_syntax": lambda manifest: manifest["files"][0].update(name="part-%2f..?x"),
    "duplicate_part": lambda manifest: manifest["files"][0].update(manifest["files"][1]),
    "marker_path_traversal": lambda manifest: manifest.update(marker="_/../../../../escaped"),
    "marker_overwrites_manifest": lambda manifest: manifest.update(marker="_manifest.json"),
    "run_path_traversal": lambda manifest: manifest.update(run="../escaped"),
    "run_named_latest": lambda manifest: manifest.update(run="latest"),
    "other_dataset": lambda manifest: manifest.update(dataset="other"),
    "negative_size": lambda manifest: manifest["files"][0].update(bytes=-1),
    "size_exceeds_disk": inflate_sizes,
    "no_files": lambda manifest: manifest.update(files=[]),
    "checksum_path_traversal": lambda manifest: manifest["files"][0].update(sha256="../" * 21 + "x"),
    "oversized_manifest": lambda manifest: manifest.update(padding="x" * (33 << 20)),
}


@pytest.mark.parametrize("mutate_manifest", MANIFEST_MUTATIONS.values(), ids=MANIFEST_MUTATIONS)
def test_malicious_manifest_is_rejected_before_part_download(puller, host, tmp_path, output_directory,
                                                             mutate_manifest):
    manifest = json.loads(host.add_run(make_run())["_manifest.json"])
    mutate_manifest(manifest)
    host.runs[DEFAULT_RUN_NAME]["_manifest.json"] = json.dumps(manifest).encode()
    puller.start(host).wait(1)
    assert (host.get_fetched_parts() == list_visible_names(output_directory)
            == list(tmp_path.rglob("escaped")) == [])


def test_listed_runs_with_invalid_name_or_time_are_skipped(puller, host, output_directory):
    host.add_run(make_run())
    host.add_run(make_run("2999-01-01"))
    host.run_listing += [{"run": name, "snapshot_time": "2021-01-01T00:00:00Z"}
                         for name in ("..", "latest", ".pull", f"{DEFAULT_RUN_NAME}/..",
                                      f"{DEFAULT_RUN_NAME}\n", 7)]
    assert puller.start(host).wait().stdout == f"{output_directory / DEFAULT_RUN_NAME}\n"


@pytest.mark.parametrize("options", [["--date", "2020-02-30"], ["--date", "soon"], ["--keep", "0"],
                                     ["--interval", "1s"], ["--watch", "--interval", "5"], ["--exec", " "],
                                     ["--parallel", "0"], ["--from", "file:///"], ["--ca", "absent.pem"]])
def test_invalid_option_is_named_in_error(puller, host, output_directory, options):
    assert options[-2] in puller.start(host, options=options).wait(2).stderr
    assert not output_directory.exists()
