"""A feed that reads a replica loses no changes, and is unhealthy while replication is delayed."""

import pytest

ROOT_ACCOUNT = {"user": "root"}
SKIP_LOG_UPDATES_OPTION = "--skip-log-slave-updates"
SHORT_INTERVALS = {"sweep": "200ms", "stuck_after": "1s"}


def get_fault_kinds(service):
    return [fault["kind"] for fault in service.get_status()["faults"]]


def create_timestamped_items(db):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, body TEXT, updated_at DATETIME, KEY (updated_at))")
    db.fill_table("item", 3, "n, '', '2020-01-01'")
    return {"item": {"table": "item"}}


@pytest.mark.parametrize("changes, fault", [
    ("binlog", "stopped"), ("binlog", "disconnected"), ("binlog", "lagging"), ("poll", "lagging"),
    ("sweep", "stopped")])
def test_delayed_changes_are_reported_as_lag_then_published(db, service, replication_control, changes, fault):
    service.initialize(create_timestamped_items(db), changes=changes, feed=SHORT_INTERVALS,
                       source=ROOT_ACCOUNT)
    service.start().wait_until_healthy()
    replication_control.delay_replication(fault)
    # Backdated as after a long replication delay, so that polling cannot detect the update.
    db.execute("UPDATE item SET body = 'new', updated_at = NOW() - INTERVAL 1 HOUR WHERE id = 1;"
               "DELETE FROM item WHERE id = 2")
    service.wait_for_critical_fault("replica")
    if fault != "lagging":
        service.wait_for_log("not replicating")
        service.wait_for(lambda: "replica_stopped" in get_fault_kinds(service), "the fault replica_stopped")
    replication_control.resume_replication()
    service.wait_for_replay_match()
    service.wait_for(lambda: not get_fault_kinds(service), "every fault to clear")
    service.stop()


class TestLogSlaveUpdatesDisabled:
    @pytest.fixture
    def server(self, dedicated_replica):
        return dedicated_replica

    def restart_replica(self, server, log_updates):
        options = [option for option in server.options if option != SKIP_LOG_UPDATES_OPTION]
        server.options = tuple(options if log_updates else [*options, SKIP_LOG_UPDATES_OPTION])
        server.restart()

    @pytest.mark.parametrize("dedicated_replica", [[SKIP_LOG_UPDATES_OPTION]], indirect=True)
    def test_auto_selects_poll_and_binlog_mode_fails(self, db, service):
        datasets = create_timestamped_items(db)
        service.initialize(datasets, changes="auto", source=ROOT_ACCOUNT)
        db.execute("UPDATE item SET body = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2")
        assert service.run_once_and_verify().keys() == {"1", "2"}
        assert "following changes by poll" in service.log
        service.configure(datasets, changes="binlog", source=ROOT_ACCOUNT)
        assert "log_slave_updates" in service.run_once(status=1).stderr

    def test_disabling_while_feed_runs_loses_no_changes(self, server, db, service):
        service.initialize(create_timestamped_items(db), changes="auto", feed=SHORT_INTERVALS,
                           source=ROOT_ACCOUNT)
        service.start()
        self.restart_replica(server, log_updates=False)
        db.execute("DELETE FROM item WHERE id = 1")
        service.wait_for_log("log_slave_updates")
        service.wait_for_replay_match()
        service.wait_for_critical_fault("stuck")
        self.restart_replica(server, log_updates=True)
        db.execute("DELETE FROM item WHERE id = 2")
        service.wait_for_replay_match()
        service.wait_until_healthy()
        service.stop()

    def test_saved_position_is_discarded_after_unlogged_period(self, server, db, service):
        service.initialize(create_timestamped_items(db), changes="auto", source=ROOT_ACCOUNT)
        self.restart_replica(server, log_updates=False)
        service.run_once()
        db.execute("DELETE FROM item WHERE id = 1")
        self.restart_replica(server, log_updates=True)
        assert service.run_once_and_verify().keys() == {"1"}
