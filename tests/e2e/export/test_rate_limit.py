"""The `max_rows_per_second` rate limit, and the progress log of a long export."""

import json
import time

from harness.runs import split_lines


def test_rate_limit_is_shared_by_all_threads_and_counts_child_rows(db, rowfold):
    db.execute("CREATE TABLE child (id INT PRIMARY KEY, item_id INT, KEY (item_id))")
    db.fill_table("child", 9000, "n, 1 + n % 1000")
    fields = ["id", {"children": {"many": "child", "join": {"item_id": "id"}, "value": "id"}}]
    rowfold.configure({"item": db.create_items(1000) | {"shards": 20, "fields": fields}},
                      source={"max_rows_per_second": 4000}, threads=4)
    start_time = time.monotonic()
    rowfold.run("export")
    # 10,000 rows at 4,000 rows per second take 2.5 s, minus a burst allowance of 1 s.
    assert 1.2 < time.monotonic() - start_time < 30
    assert len(rowfold.read_latest_run().lines) == 1000


def run_slow_export(db, rowfold, *arguments):
    rowfold.configure({"item": db.create_items(3000) | {"shards": 10}}, source={"max_rows_per_second": 1500})
    return rowfold.run("export", "--progress-interval", "200ms", *arguments)


def test_progress_lines_report_rate_and_remaining_time(db, rowfold):
    export = run_slow_export(db, rowfold)
    assert len([line for line in split_lines(export.stderr) if "documents/s" in line and "left" in line]) >= 2
    assert "\r" not in export.stderr and "\x1b" not in export.stderr


def test_json_log_has_one_object_per_line(db, rowfold):
    lines = split_lines(run_slow_export(db, rowfold, "--log-format", "json").stderr)
    assert lines and all(isinstance(json.loads(line), dict) for line in lines)


def test_short_export_prints_no_progress(db, rowfold):
    rowfold.configure({"item": db.create_items(3)})
    lines = split_lines(rowfold.run("export").stderr)
    assert not [line for line in lines if "documents/s" in line and "left" in line]
