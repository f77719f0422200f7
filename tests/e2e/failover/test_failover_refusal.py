"""Without exactly one usable server, rowfold publishes nothing, reports the reason, and later recovers."""

import contextlib

import pytest


@contextlib.contextmanager
def demote_configured_server(failover):
    failover.pair.switch_over()
    yield "is read-only and does not replicate"
    failover.pair.start_replication()


@contextlib.contextmanager
def make_both_hosts_writable(failover):
    failover.pair.replica.set_read_only(False)
    yield "more than one writable server"
    failover.pair.replica.set_read_only(True)


@contextlib.contextmanager
def make_both_hosts_read_only(failover):
    failover.pair.primary.set_read_only(True)
    yield "no writable server"
    failover.pair.switch_over()


@contextlib.contextmanager
def fail_identity_query(failover):
    failover.address.failing_substring = "@@hostname"
    yield "cannot identify the database server"
    failover.address.failing_substring = None


ROUTING_BY_FAULT = {demote_configured_server: "address", make_both_hosts_writable: "host_list",
                    make_both_hosts_read_only: "host_list", fail_identity_query: "address"}


def wait_for_feed_error(service, reason):
    service.wait_for(lambda: reason in (service.get_status()["feed"]["problem"] or ""), repr(reason))


@pytest.mark.parametrize("inject_fault", ROUTING_BY_FAULT)
def test_running_feed_stops_publishing_and_recovers(failover, service, inject_fault):
    failover.start_service(ROUTING_BY_FAULT[inject_fault], feed={"stuck_after": "1s"})
    messages = service.read_messages()
    with inject_fault(failover) as reason:
        wait_for_feed_error(service, reason)
        failover.update_item(1, "written during the fault")
        service.wait_for_critical_fault(reason)
        assert service.read_messages() == messages
    service.wait_for_replay_match()
    service.wait_until_healthy()
    assert not service.get_status()["feed"]["problem"]
    assert failover.count_sweeps() == 0


@pytest.mark.parametrize("inject_fault", ROUTING_BY_FAULT)
def test_keys_remain_pending(failover, service, inject_fault):
    failover.start_service(ROUTING_BY_FAULT[inject_fault])
    messages = service.read_messages()
    service.post("/feed/pause")
    service.post("/resend/item?ids=2", status=202)
    # The response to /feed/resume is not read, because it is delayed while the feed cannot start.
    with contextlib.closing(service.connect()) as connection, inject_fault(failover) as reason:
        connection.request("POST", "/feed/resume")
        wait_for_feed_error(service, reason)
        assert service.get_dataset_status()["feed"]["pending"] == 1
        assert service.read_messages() == messages
    service.wait_for(lambda: "2" in service.read_new_messages(), "the pending key")


@pytest.mark.parametrize("inject_fault", [make_both_hosts_writable, make_both_hosts_read_only])
def test_commands_fail_unless_exactly_one_host_is_writable(rowfold, failover, service, inject_fault):
    failover.initialize("host_list")
    messages, runs = service.read_messages(), rowfold.list_visible_runs()
    failover.update_item(1, "not published")
    with inject_fault(failover) as reason:
        assert reason in service.run_once(status=1).stderr
        assert reason in rowfold.run("export", status=1).stderr
    assert (service.read_messages(), rowfold.list_visible_runs()) == (messages, runs)
