"""A running service follows a switchover, with no sweep and no false delete."""

from failover_fixture import LONG_DELAY_SECONDS


def test_feed_follows_moved_address_while_connections_remain_open(db, failover, service):
    failover.start_service()
    failover.switch_over()
    db.execute("UPDATE item SET body = 'new primary'; INSERT INTO item VALUES (100, 'inserted')")
    service.wait_for_replay_match()
    assert service.post("/resend/item?ids=100").json == {"sent": 1, "deleted": []}
    service.wait_until_healthy()
    assert failover.get_deleted_keys() == set()
    assert failover.count_sweeps() == 0


def test_binlog_connection_alone_reconnects_while_old_primary_lags(db, pair, failover, service):
    failover.start_service()
    failover.switch_over()
    pair.start_replication(LONG_DELAY_SECONDS)
    assert failover.address.list_binlog_connections()
    failover.address.close_binlog_connections()
    db.execute("UPDATE item SET body = 'new primary' WHERE id < 9; INSERT INTO item VALUES (100, 'inserted')")
    service.wait_for_replay_match()
    assert failover.get_deleted_keys() == set()
    assert failover.count_sweeps() == 0


def test_host_list_follows_switchover_with_no_sweep(pair, failover, service):
    failover.start_service("host_list")
    pair.switch_over()
    pair.start_replication()
    failover.update_item(1, "new primary")
    service.wait_for_replay_match()
    service.wait_until_healthy()
    assert "resuming `item` by GTID" in service.log
    assert failover.count_sweeps() == 0


def test_document_route_and_resend_follow_switchover(db, failover, service):
    failover.start_service()
    service.get("/documents/item/1")
    service.post("/resend/item?ids=1")
    failover.switch_over()
    db.execute("INSERT INTO item VALUES (100, 'inserted')")
    # Sent before the feed can have detected the switchover. The old primary has no such row.
    response = service.send_request("POST", "/resend/item?ids=100")
    assert (response.status, response.json) in [(200, {"sent": 1, "deleted": []}), (202, {"queued": 1})]
    service.wait_for_replay_match()
    assert service.get("/documents/item/100").json["body"] == "inserted"
    assert failover.get_deleted_keys() == set()
