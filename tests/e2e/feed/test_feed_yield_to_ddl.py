"""A long query of the feed releases its metadata locks to a waiting schema change, and loses nothing."""

import pytest

from harness.blocking import close_gate, create_gate_field, execute_with_lock_timeout, wait_until_stalled

pytestmark = pytest.mark.skip_if_trait("replica", "the test alters the server that rowfold reads")


@pytest.mark.parametrize("changes", ["binlog", pytest.param("sweep", marks=pytest.mark.extended)])
def test_long_query_of_a_batch_or_sweep_yields(db, feed, changes):
    dataset = db.create_items(5) | {"fields": ["id", "body", create_gate_field(db, 3)]}
    feed.initialize({"item": dataset}, changes=changes)
    with close_gate(db):
        db.execute("UPDATE item SET body = 'changed' WHERE id = 3")
        process = feed.spawn_process("--once")
        wait_until_stalled(db)
        execute_with_lock_timeout(db, "ALTER TABLE item COMMENT 'altered'")
    process.wait()
    assert feed.read_new_messages()["3"].document == {"id": 3, "body": "changed", "gate": 1}
