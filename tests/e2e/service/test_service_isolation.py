"""A lock, a broken definition or a stalled topic delays only its own dataset."""

import contextlib
import os
import shutil

import pytest

from harness.sources import FLAVORS

# More than the publisher has workers.
LOCKED_DATASETS = [f"locked{index}" for index in range(5)]
requires_primary = pytest.mark.skip_if_trait("replica", "writes under a table lock on the source")


@pytest.fixture
def datasets(db):
    """`item` reads `item`, `part` and `tag`. `other` shares no table with it."""
    db.execute("""CREATE TABLE item (id INT PRIMARY KEY, name TEXT);
                  CREATE TABLE part (id INT PRIMARY KEY, item_id INT, KEY (item_id));
                  CREATE TABLE tag (id INT PRIMARY KEY, body TEXT, updated_at TIMESTAMP DEFAULT NOW()
                                    ON UPDATE NOW(), KEY (updated_at));
                  CREATE TABLE other LIKE tag;
                  INSERT INTO item VALUES (1, 'a'), (2, 'b'); INSERT INTO part VALUES (1, 1), (2, 2);
                  INSERT INTO tag (id) VALUES (1), (2); INSERT INTO other (id) VALUES (1)""")
    tag = {"one": "tag", "join": {"id": "id"}, "value": "body"}
    parts = {"many": "part", "join": {"item_id": "id"}, "fields": ["id", {"tag": tag}]}
    return {"item": {"table": "item", "fields": ["id", "name", {"parts": parts}]},
            "other": {"table": "other", "fields": ["id", "body"]}}


@contextlib.contextmanager
def lock_table(db, table):
    with db.connect_to_source() as connection:
        connection.query(f"LOCK TABLES {table} WRITE")
        yield connection


def assert_other_is_published(db, service, body):
    db.execute(f"UPDATE other SET body = '{body}'")
    service.wait_for(lambda: body in service.replay_messages("other")["1"], f"`other` with body {body}")


def get_faults(service, dataset):
    return {fault["kind"]: fault["message"] for fault in service.get_status()["faults"]
            if fault.get("dataset") == dataset}


@requires_primary
@pytest.mark.parametrize("flavor", FLAVORS)
@pytest.mark.parametrize("changes", ["binlog", pytest.param("poll", marks=pytest.mark.extended)])
def test_locked_table_delays_only_the_datasets_that_read_it(db, service, datasets, changes):
    datasets |= {name: datasets["item"] for name in LOCKED_DATASETS}
    service.initialize(datasets, changes=changes, feed={"stuck_after": "1s"})
    service.start()
    assert_other_is_published(db, service, "started")
    with lock_table(db, "part"):
        # The first change blocks at its build, and the second at the lookup of its root key.
        db.execute("UPDATE item SET name = 'new' WHERE id = 1")
        service.wait_for_log("`item`.*`part` is locked")
        db.execute("UPDATE tag SET body = 'new' WHERE id = 2")
        assert_other_is_published(db, service, "first")
        service.wait_for(lambda: "one of its tables is locked" in service.send_request("GET", "/healthz")
                         .body.decode(), "the reason in /healthz")
        assert "`part` is locked" in get_faults(service, "item")["table_locked"]
        assert "`part` is locked" in service.get("/documents/item/1", status=503).json["error"]
        assert_other_is_published(db, service, "second")
        service.wait_for(lambda: not get_faults(service, "other"), "no fault of `other`")
    if changes == "poll":  # `item` has no timestamp column
        for name in datasets:
            service.post(f"/resend/{name}?ids=1")
    service.wait_for_replay_match()
    service.wait_until_healthy()
    assert changes == "poll" or not service.find_sweep_log_lines()


@pytest.mark.extended
@requires_primary
@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_change_that_a_lock_deferred_survives_a_restart_under_the_lock(db, service, datasets):
    service.initialize(datasets)
    service.start()
    assert_other_is_published(db, service, "started")
    with lock_table(db, "part"):
        db.execute("UPDATE tag SET body = 'new' WHERE id = 2")
        assert_other_is_published(db, service, "first")
        service.stop()
        service.start()
        assert_other_is_published(db, service, "second")
    service.wait_for_replay_match()


@pytest.mark.extended
@requires_primary
def test_locked_table_does_not_delay_the_sweeps_of_other_datasets(db, service, datasets):
    service.initialize(datasets, changes="sweep", feed={"sweep": "100ms"})
    with lock_table(db, "part"):
        service.start()
        db.execute("UPDATE item SET name = 'new'")
        service.wait_for_log("cannot sweep `item`.*`part` is locked")
        assert_other_is_published(db, service, "swept")
    service.wait_for_replay_match()


def test_renamed_column_blocks_only_its_dataset_across_a_restart(db, service, datasets):
    service.initialize(datasets, feed={"stuck_after": "1s"})
    db.execute("ALTER TABLE item RENAME COLUMN name TO title; UPDATE item SET title = 'new'")
    db.execute("UPDATE other SET body = 'once'")
    assert "`name`" in service.run_once(status=2).stderr
    assert "once" in service.replay_messages("other")["1"]

    service.start()
    assert_other_is_published(db, service, "served")
    service.wait_for_critical_fault("definition of `item`.*`name`")
    service.wait_for(lambda: not get_faults(service, "other"), "no fault of `other`")
    assert service.reload().startswith("keeping the old configuration")
    db.execute("ALTER TABLE item RENAME COLUMN title TO name")
    service.wait_for_replay_match()
    service.wait_until_healthy()


@pytest.mark.parametrize("command", ["serve", "feed"])
def test_start_fails_if_no_dataset_can_be_bound(db, service, command):
    service.configure({"first": {"table": "missing1"}, "second": {"table": "missing2"}})
    assert "no table `missing1`" in service.rowfold.run(command, status=2).stderr


@pytest.mark.extended
def test_scheduled_export_leaves_out_blocked_datasets(db, service, datasets):
    datasets["broken"] = {"table": "missing"}
    service.configure({name: dataset | {"schedule": "0 0 1 1 *", "topic": False}
                       for name, dataset in datasets.items()})
    for name in datasets:  # served since 1970, so each run is due at the start
        marker = service.rowfold.get_dataset_directory(name) / ".first-served"
        marker.parent.mkdir(parents=True)
        marker.touch()
        os.utime(marker, (1, 1))
    with lock_table(db, "part"):
        service.start("off").wait_for_run(1, "other")
        assert "`part` is locked" in get_faults(service, "item")["export_failing"]
        assert "no table `missing`" in get_faults(service, "broken")["export_failing"]


@pytest.mark.extended
def test_leaderless_partition_stalls_only_its_dataset(db, kafka, service, datasets):
    service.initialize(datasets)
    service.start()
    assert_other_is_published(db, service, "started")
    for partition in range(3):
        kafka.set_partition_leader("item", partition, False)
    for key in (1, 2):  # each batch would occupy a worker
        db.execute(f"UPDATE item SET name = 'old' WHERE id = {key}")
        assert_other_is_published(db, service, f"body{key}")
    db.execute("UPDATE item SET name = 'new'")
    service.wait_for_log("cannot publish `item`.*leader")
    service.wait_for(lambda: "publish_failing" in get_faults(service, "item"), "the fault of `item`")
    assert_other_is_published(db, service, "last")
    assert not get_faults(service, "other") and not get_faults(service, None)
    for partition in range(3):
        kafka.set_partition_leader("item", partition, True)
    service.wait_for_replay_match()
    service.wait_for(lambda: not get_faults(service, "item"), "the end of the fault")


@pytest.mark.extended
@pytest.mark.parametrize("flavor", FLAVORS[:1])
@pytest.mark.parametrize("failover", ["manual", "auto"])
def test_unavailable_topic_delays_only_its_dataset_at_the_first_start(db, kafka, service, datasets, failover):
    service.initialize(datasets, changes="sweep")
    db.execute("UPDATE item SET name = 'published' WHERE id = 1")
    service.run_once()
    # This row equals the run again, so only the unread message shows that its key must be published.
    db.execute("UPDATE item SET name = 'a' WHERE id = 1")
    shutil.rmtree(service.rowfold.data_dir / "state")
    kafka.create_topic("item.control", 1)
    service.configure(datasets, changes="sweep", feed={"failover": failover, "sweep": "500ms"})
    kafka.set_partition_leader("item", 0, False)
    service.start()
    assert_other_is_published(db, service, "started")
    service.wait_for(lambda: "publish_failing" in get_faults(service, "item"), "the fault of `item`")
    kafka.set_partition_leader("item", 0, True)
    service.wait_for_replay_match()


@pytest.mark.extended
@pytest.mark.skip_if_trait("select-only", "requires the binary log")
def test_bulk_update_is_published_after_a_crash_between_its_slices(db, service):
    service.initialize({"item": db.create_items(40_000)})
    service.start()
    db.execute("UPDATE item SET body = 'new'")
    service.wait_for(lambda: service.get_dataset_status()["feed"]["in"], "the first slice")
    service.process.kill()
    service.start().wait_for_replay_match()
