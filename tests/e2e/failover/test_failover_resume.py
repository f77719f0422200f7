"""On another server, the feed resumes by GTID if that is provably correct, and otherwise sweeps once."""

import time

import pytest

from failover_fixture import LONG_DELAY_SECONDS
from harness import wait_until

# Each statement makes the session's later transactions use another GTID sequence.
GTID_SEQUENCE_SQL = {"mariadb": "SET gtid_domain_id = {}", "mysql": "SET gtid_next = 'AUTOMATIC:tag{}'"}
LOST_WRITES_SQL = ("UPDATE item SET body = 'lost' WHERE id = 1; DELETE FROM item WHERE id = 2;"
                   "INSERT INTO item VALUES (100, 'lost')")


def commit_rows_on_new_primary(failover):
    """Commits more transactions than were lost, so that MariaDB reuses their sequence numbers."""
    for item_id in range(10, 20):
        failover.update_item(item_id, "new primary")


def assert_feed_converges(failover, sweep_count):
    """Runs the feed twice, to show that the position it stores on the new server is valid too."""
    failover.service.run_once_and_verify()
    failover.update_item(20, "second start")
    assert list(failover.service.run_once_and_verify()) == ["20"]
    assert failover.count_sweeps() == sweep_count, failover.service.log


def test_stopped_feed_resumes_by_gtid(failover, service):
    failover.initialize()
    failover.update_item(1, "old primary")
    failover.switch_over()
    commit_rows_on_new_primary(failover)
    assert_feed_converges(failover, sweep_count=0)
    assert "resuming `item` by GTID" in service.log


def test_feed_resumes_with_several_domains_or_tags(db, flavor, failover, service):
    def write_in_two_sequences(first_item_id):
        for sequence_id in (1, 2):
            db.execute(GTID_SEQUENCE_SQL[flavor].format(sequence_id))
            failover.update_item(first_item_id + sequence_id, "changed")

    write_in_two_sequences(30)
    failover.initialize()
    write_in_two_sequences(33)
    service.run_once_and_verify()
    write_in_two_sequences(36)
    failover.switch_over()
    write_in_two_sequences(39)
    assert_feed_converges(failover, sweep_count=0)
    assert "resuming `item` by GTID" in service.log


def test_purged_logs_trigger_one_sweep(db, pair, failover):
    failover.initialize()
    failover.update_item(1, "purged")
    failover.switch_over()
    db.execute("FLUSH BINARY LOGS")
    newest_log = db.execute("SHOW BINARY LOGS")[-1][0]
    # MariaDB keeps a log until its checkpoint is written, which is asynchronous.
    wait_until(lambda: len(db.execute(f"PURGE BINARY LOGS TO '{newest_log}'; SHOW BINARY LOGS")) == 1,
               "the purge")
    commit_rows_on_new_primary(failover)
    assert_feed_converges(failover, sweep_count=1)


@pytest.mark.parametrize("uses_gtids", [False])
def test_switchover_without_gtids_triggers_one_sweep(failover, service):
    failover.start_service()
    failover.switch_over()
    commit_rows_on_new_primary(failover)
    service.wait_for_replay_match()
    failover.update_item(20, "after the sweep")
    service.wait_for_replay_match()
    assert failover.count_sweeps() == 1


def test_lost_transactions_are_retracted(db, pair, failover, service):
    failover.start_service()
    pair.stop_replication()
    db.execute(LOST_WRITES_SQL)
    service.wait_for_replay_match()
    failover.promote_replica()
    commit_rows_on_new_primary(failover)
    service.wait_for_replay_match()
    assert failover.get_deleted_keys() == {"2", "100"}
    assert failover.count_sweeps() == 1


@pytest.mark.parametrize("is_restarted", [False, True], ids=["running", "restarted"])
def test_lost_transactions_after_stored_position_are_retracted(db, pair, failover, service, is_restarted):
    """The new primary has the stored position, but not everything that the published documents reflect."""
    failover.start_service()
    pair.stop_replication()
    assert failover.address.list_binlog_connections()
    failover.address.blackhole_binlog_connections()
    db.execute(LOST_WRITES_SQL)
    assert service.post("/resend/item?ids=1,2,100").json == {"sent": 2, "deleted": ["2"]}
    if is_restarted:
        service.process.kill()
    failover.promote_replica()
    commit_rows_on_new_primary(failover)
    if is_restarted:
        service.start()
    service.wait_for_replay_match()
    assert failover.count_sweeps() == 1


def test_change_whose_root_lookup_read_lost_transaction_is_published(db, pair, failover, service):
    """The item's change is replicated, but a lost transaction deleted its part before the root key lookup."""
    item_field = {"one": "item", "join": {"id": "item_id"}, "value": "body"}
    failover.datasets = {"part": {"table": "part", "fields": ["id", {"item": item_field}]}}
    failover.start_service()
    # The stored GTID set is sampled periodically. After this delay, it includes the next transaction.
    time.sleep(0.5)
    failover.address.block_query(1, "`item_id` IN")
    failover.update_item(1, "survives")
    service.wait_for(lambda: failover.address.blocked_connection, "the lookup of root keys")
    pair.wait_for_replica()
    pair.stop_replication()
    failover.address.blackhole_binlog_connections()
    db.execute("DELETE FROM part WHERE id = 1")
    failover.address.release_query()
    failover.promote_replica()
    service.wait_for_replay_match()


def test_lost_transactions_in_run_are_retracted(db, pair, rowfold, failover, service):
    """Only a run reflects the lost transactions: the feed was stopped before they were committed."""
    failover.initialize()
    oldest_run = rowfold.read_latest_run()
    pair.stop_replication()
    db.execute(LOST_WRITES_SQL)
    rowfold.run("export")
    failover.promote_replica()
    commit_rows_on_new_primary(failover)
    service.run_once()
    service.assert_replay_matches_database(oldest_run)


def test_first_feed_start_resumes_from_run_of_old_primary(rowfold, failover):
    failover.configure()
    rowfold.run("export")
    failover.update_item(1, "old primary")
    failover.switch_over()
    commit_rows_on_new_primary(failover)
    assert_feed_converges(failover, sweep_count=0)


def test_crash_of_the_same_server_triggers_one_sweep(pair, failover, service):
    """Without full durability, a crash can lose transactions that were read and published."""
    failover.initialize()
    pair.primary.restart()
    pair.primary.set_read_only(False)
    service.run_once()
    assert failover.count_sweeps() == 0
    pair.primary.kill()
    pair.primary.start()
    pair.primary.set_read_only(False)
    assert "crash" in service.run_once().stderr
    service.run_once()
    assert failover.count_sweeps() == 1


def test_unreplicated_transaction_of_rejoined_primary_is_published(db, pair, failover, service):
    """The old primary rejoins without a restore, so it has a transaction before the feed's position."""
    failover.initialize()
    pair.stop_replication()
    is_mariadb = pair.flavor == "mariadb"
    common_gtids = pair.primary.run_sql("SELECT @@gtid_binlog_pos").strip() if is_mariadb else None
    failover.update_item(1, "only on the old primary")
    failover.promote_replica()
    for item_id in (2, 3, 4):
        failover.update_item(item_id, "new primary")
    service.run_once_and_verify()
    pair.start_replication()
    if is_mariadb:
        pair.replica.run_sql(f"STOP REPLICA; SET GLOBAL gtid_slave_pos = '{common_gtids}'; START REPLICA")
    failover.switch_over()
    service.run_once()
    service.assert_replay_matches_database()
    assert service.read_new_messages()["1"].document["body"] == "only on the old primary"


def test_lagging_replica_is_awaited_instead_of_swept(db, pair, failover, service):
    failover.initialize()
    pair.stop_replication()
    pair.start_replication(LONG_DELAY_SECONDS)
    db.execute("INSERT INTO item VALUES (100, 'not yet applied')")
    service.run_once()
    failover.address.move_to(pair.replica)
    assert "has not yet applied" in service.run_once(status=1).stderr
    pair.stop_replication()
    pair.start_replication()
    pair.wait_for_replica()
    service.run_once()
    assert failover.get_deleted_keys() == set() and failover.count_sweeps() == 0


def test_export_from_demoted_server_warns(pair, rowfold, failover):
    failover.configure()
    assert "does not replicate" not in rowfold.run("export").stderr
    pair.primary.set_read_only(True)
    assert "is read-only and does not replicate" in rowfold.run("export").stderr
