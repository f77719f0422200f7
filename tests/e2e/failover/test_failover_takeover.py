"""A takeover between rowfold hosts that coincides with a failover of the database."""

import pytest

from harness.host_pair import HostPair
from harness.rowfold import BINARY
from kafka import MockKafka

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("loses_transactions", [False, True])
def test_successor_resumes_on_the_new_primary(failover, db, tmp_path, loses_transactions):
    source = {"host": "127.0.0.1", "port": failover.address.port, "user": "reader", "tls": "off"}
    with MockKafka(BINARY.with_name("mock_kafka")) as kafka, HostPair(tmp_path, db) as hosts:
        for topic in ("item", "item.control"):
            kafka.create_topic(topic, 3)
        hosts.configure(failover.datasets, kafka.address, source=source)
        publisher, standby = hosts.start()
        hosts.wait_until_idle()
        failover.pair.wait_for_replica()
        if loses_transactions:
            failover.pair.stop_replication()
        failover.update_item(1, "published by the first host")
        publisher.wait_for_replay_match()
        standby.post("/feed/pause")  # So that the takeover follows the failover.
        publisher.process.kill()
        if loses_transactions:
            failover.promote_replica()
        else:
            failover.switch_over()
        failover.update_item(2, "written to the new primary")
        standby.post("/feed/resume")
        hosts.wait_for_replay_match(standby)
        assert ("first host" in standby.replay_messages()["1"]) != loses_transactions
        assert loses_transactions or "by GTID" in standby.log
        standby.stop()
