"""Transactions on real brokers: rejected records, unwritable topics and fencing."""

import json

import pytest

from harness.brokers import requires_kafka
from harness.sources import FLAVORS

pytestmark = [requires_kafka, pytest.mark.xdist_group("takeover-kafka")]


@pytest.fixture
def flavor():
    return FLAVORS[0]


def test_rejected_record_and_unwritable_topic_affect_nothing_else(db, pair, brokers):
    cluster, topics = brokers.cluster, {name: f"{db.name}-{name}" for name in ("item", "blocked")}
    cluster.create_topic(topics["item"], 1, {"max.message.bytes": 20_000})
    cluster.create_topic(topics["blocked"], 1)
    datasets = {name: {**db.create_items(20, table=name), "topic": topic} for name, topic in topics.items()}
    datasets["item"]["message"] = {"upsert": {"action": "$op", "id": "$key", "data": "$document"}}
    pair.configure(datasets, cluster.address, kafka={"compression.codec": "none"})
    host = pair.hosts[0]
    host.rowfold.run("export")
    host.start()
    pair.wait_until_idle(host)

    # The rejection aborts the transaction that has the other documents.
    db.execute("UPDATE item SET body = IF(id = 7, REPEAT('x', 50000), REPEAT('y', 2000))")
    host.wait_for_replay_match()
    pair.wait_until_idle(host)
    committed = cluster.client.read_topic(topics["item"], {"isolation.level": "read_committed"})
    assert {value["id"]: value["action"] for value in (json.loads(record.value) for record in committed)} == {
        key: "ref" if key == 7 else "upsert" for key in range(1, 21)}

    cluster.delete_topic(topics["blocked"])
    for round_number in range(4):  # More batches than there are workers.
        db.execute(f"UPDATE blocked SET body = 'waiting' WHERE id = {round_number + 1};"
                   f"UPDATE item SET body = 'round {round_number}' WHERE id = 1")
        host.wait_for(lambda: f"round {round_number}" in host.replay_messages("item")["1"],
                      "the other dataset")
    assert host.get_dataset_status("blocked")["feed"]["pending"]
    cluster.create_topic(topics["blocked"], 1)
    host.wait_for(lambda: len([record for record in cluster.read_topic(topics["blocked"])
                               if b"waiting" in record.value]) >= 4, "the pending keys")
    host.stop()


def test_key_that_is_rejected_even_as_a_ref_blocks_no_other_key(db, pair, brokers):
    topic = f"{db.name}-item"
    brokers.cluster.create_topic(topic, 1, {"max.message.bytes": 230})
    pair.configure({"item": {**db.create_items(6), "topic": topic}}, brokers.cluster.address,
                   kafka={"compression.codec": "none"})
    host = pair.hosts[0]
    host.rowfold.run("export")
    db.execute("UPDATE item SET body = IF(id = 4, REPEAT('x', 300), 'short')")
    assert "even as a ref" in host.run_once(status=1).stderr
    committed = brokers.cluster.client.read_topic(topic, {"isolation.level": "read_committed"})
    assert {int(record.key) for record in committed} == {1, 2, 3, 5, 6}


def test_check_tries_the_transactional_ids_without_fencing_the_publisher(db, pair, brokers):
    topic = f"{db.name}-item"
    brokers.cluster.create_topic(topic, 1)
    pair.configure({"item": {**db.create_items(5), "topic": topic}}, brokers.cluster.address,
                   feed={"failover_timeout": "30s"})
    publisher, other_host = pair.hosts
    assert "will create the control topic" in other_host.rowfold.start("check").wait(0, 1).stdout
    assert f"{topic}.control" not in brokers.cluster.client.list_topics()
    assert publisher.start().post("/resend/item?ids=1").json["sent"] == 1
    report = other_host.rowfold.start("check").wait(0, 1).stdout
    assert report.count("may use transactions") == 2, report
    assert publisher.post("/resend/item?ids=1").json["sent"] == 1
    assert "fenced" not in publisher.log
    assert publisher.log.count("this host was elected to publish the feed") == 1
    publisher.stop()
