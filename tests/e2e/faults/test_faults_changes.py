"""Kills and failed calls while changes are delivered, at the destination and in the local checkpoint."""

import random

import pytest

from fault_fixture import ROUND_COUNT, SEED
from harness.change_tables import assert_current_table, read_changes
from harness.destinations import PathDestination
from harness.feed import Feed
from harness.file_faults import FAULT_KINDS, FileFault

SAMPLE_COUNT = 4 * ROUND_COUNT


@pytest.mark.parametrize(("kind", "file_format"), [
    ("kill", "parquet"), pytest.param("kill", "jsonl", marks=pytest.mark.extended),
    pytest.param("full disk", "jsonl", marks=pytest.mark.extended)])
def test_no_change_is_lost(db, rowfold, record_property, kind, file_format):
    lake, feed = PathDestination(rowfold.directory / "lake"), Feed(rowfold)
    feed.initialize({"item": db.create_items(5)},
                    destinations={"lake": {"url": lake.url, "format": file_format, "changes": "1m"}})

    def inject_fault(call_number):
        db.execute("INSERT INTO item SELECT MAX(id) + 1, 'new' FROM item")
        db.execute("DELETE FROM item ORDER BY id LIMIT 1")
        fault = FileFault(rowfold, [lake.directory, rowfold.get_dataset_directory() / ".deliveries"], kind,
                          FAULT_KINDS[kind][0], call_number)
        fault.run(["feed", "--once"])
        read_changes(lake)  # This fails on a partial file.
        feed.run_once()
        assert_current_table(rowfold, lake)
        return fault

    inject_fault(0)  # This creates the partition, which later runs do not.
    call_numbers = range(1, len(inject_fault(0).read_calls()) + 1)
    rng = random.Random(f"{SEED} {kind}")
    for call_number in rng.sample(call_numbers, min(SAMPLE_COUNT, len(call_numbers))):
        assert inject_fault(call_number).get_faulted_call()
        record_property("fault", kind)
    assert {(row["key"], row["version"]) for row in read_changes(lake)} == {
        (message.key, message.version) for message in feed.read_messages()}
    assert [path for path in lake.list_files("item_changes") if "/.changes-" in path] == []
