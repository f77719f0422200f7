"""The guarantees of `push` that hold for every kind of destination."""

import json

from harness.destinations import DATE, EARLIER_RUN, LATER_RUN
from harness.mock_hosts import make_run


def make_run_of_day(day):
    return make_run(f"2020-01-{day:02}", seeds=(day,))


def test_a_run_is_delivered_once(pusher, destination):
    assert "3 files" in pusher.run(EARLIER_RUN, destination).stderr
    destination.assert_has_run(EARLIER_RUN)
    destination.assert_no_leftovers()
    files = destination.read_partition()
    assert "already has the run" in pusher.run(EARLIER_RUN, destination).stderr
    assert destination.read_partition() == files


def test_only_a_later_run_replaces_the_partition(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    assert "warning" not in pusher.run(LATER_RUN, destination).stderr
    destination.assert_has_run(LATER_RUN)
    assert "has a later run" in pusher.run(EARLIER_RUN, destination).stderr
    destination.assert_has_run(LATER_RUN)
    destination.assert_no_leftovers()


def test_a_partition_that_lost_a_file_is_repaired(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    destination.remove_file(f"item/dt={DATE}/part-00001.jsonl")
    pusher.run(EARLIER_RUN, destination)
    destination.assert_has_run(EARLIER_RUN)
    destination.assert_no_leftovers()


def test_concurrent_pushes_leave_the_latest_run(pusher, destination):
    runs = [make_run(time=f"0{hour}:00:00", seeds=range(hour, 2 * hour)) for hour in (1, 2, 3, 3, 2)]
    for run in runs:
        pusher.get_run_directory(run)
    for process in [pusher.start(run, destination) for run in runs]:
        process.wait()
    destination.assert_has_run(runs[2])


def test_a_damaged_part_is_not_delivered(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    part = pusher.get_run_directory(LATER_RUN) / "part-00001.jsonl"
    part.write_bytes(part.read_bytes().replace(b"a", b"b", 1))
    assert f"{part} has the SHA-256" in pusher.run(LATER_RUN, destination, status=1).stderr
    destination.assert_has_run(EARLIER_RUN)


def test_a_directory_that_rowfold_did_not_write_is_left_alone(pusher, destination):
    destination.write_file(f"item/dt={DATE}/part-00000.jsonl", b"foreign")
    assert "move the directory away" in pusher.run(EARLIER_RUN, destination, status=1).stderr
    assert destination.read_partition() == {"part-00000.jsonl": b"foreign"}


def test_foreign_files_survive_replacement_and_expiry(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    foreign_files = {"_notes": b"notes", "part-00003.jsonl": b"foreign"}
    for name, content in foreign_files.items():
        destination.write_file(f"item/dt={DATE}/{name}", content)
    pusher.run(LATER_RUN, destination)
    destination.assert_has_run(LATER_RUN, foreign_files)
    overlapping_run = make_run(time="03:00:00", seeds=range(4))
    log = pusher.run(overlapping_run, destination, status=1).stderr
    assert "`part-00003.jsonl`, which rowfold did not write" in log
    pusher.run(make_run_of_day(3), destination, "--keep", 1)
    assert destination.read_partition() == foreign_files


def test_keep_counts_only_delivered_partitions(pusher, destination):
    for date in ("2019-01-01", "2021-01-01"):
        destination.write_file(f"item/dt={date}/_SUCCESS", b"")
    for day in (2, 3, 4):
        pusher.run(make_run_of_day(day), destination, "--keep", 2)
    assert "would exceed `keep`" in pusher.run(make_run_of_day(1), destination, "--keep", 2).stderr
    assert destination.list_dates() == ["2019-01-01", "2020-01-03", "2020-01-04", "2021-01-01"]
    destination.assert_no_leftovers()


def test_export_delivers_parquet(rowfold, db, destination):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, day DATE);"
               "INSERT INTO item VALUES (1, '2020-01-02'), (2, '2020-01-00'), (3, '2020-00-01'), (4, NULL)")
    rowfold.configure({"item": {"table": "item", "shards": 3}},
                      destinations={"lake": {"url": destination.url, "format": "parquet"}})
    assert "2 invalid dates" in rowfold.run("export", environment=destination.environment).stderr
    files = destination.read_partition(rowfold.read_latest_run().manifest["run"][:10])
    assert sorted(files) == ["_SUCCESS", "_manifest.json", "part-00000.parquet"]
    manifest = json.loads(files["_manifest.json"])
    assert (manifest["documents"], manifest["invalid_dates"]) == (4, 2)
    assert files["part-00000.parquet"].startswith(b"PAR1")
    copy = rowfold.directory / "copy"
    copy.mkdir()
    for name, content in files.items():
        (copy / name).write_bytes(content)
    rowfold.run("verify", copy)
