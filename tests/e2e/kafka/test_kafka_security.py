"""TLS, SASL and ACLs on one real broker. ROWFOLD_LIBRDKAFKA is the conda prefix of the latest librdkafka."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness.brokers import requires_kafka
from harness.feed import parse_messages
from harness.rowfold import BINARY
from kafka_fixture import PASSWORD, USER

pytestmark = [requires_kafka, pytest.mark.xdist_group("single_broker")]

ACL_HINT_PATTERN = re.compile(r"kafka-acls.sh --add .* --operation (\w+) --([\w-]+) '([^']+)'")


@pytest.fixture
def kafka(single_broker):
    return single_broker


@pytest.fixture
def properties(kafka):
    return {"bootstrap.servers": kafka.get_address("SECURE"), "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(kafka.certificate_path), "sasl.mechanism": "PLAIN",
            "sasl.username": USER, "sasl.password": PASSWORD}


@pytest.fixture
def scram_properties(kafka, properties):
    kafka.client.set_scram_password(USER, PASSWORD)
    return properties | {"sasl.mechanism": "SCRAM-SHA-512"}


def allow_operations(feed, *operations, is_allowed=True):
    for operation in operations:
        feed.cluster.client.set_acl(USER, operation, "TOPIC", feed.topic, is_allowed=is_allowed)


def find_acl_hints(text):
    return set(ACL_HINT_PATTERN.findall(text))


def test_topic_acls_suffice_outside_a_group(rowfold, kafka, feed, properties):
    feed.create_topic()
    allow_operations(feed, "READ", "WRITE")
    run = feed.initialize_items(5, properties)
    feed.publish("UPDATE item SET body = 'new'")
    feed.publish("DELETE FROM item WHERE id = 1")
    feed.assert_replay_matches_database()
    assert feed.find_java_differences(run) == {}

    group = f"{feed.topic}-readers"
    arguments = ("tail", "item", "--group", group, "--exit")
    assert find_acl_hints(rowfold.run(*arguments, status=1).stderr) == {("Read", "group", group)}
    kafka.client.set_acl(USER, "READ", "GROUP", group)
    assert len(parse_messages(rowfold.run(*arguments).stdout)) == len(feed.read_records())


@pytest.mark.parametrize("allowed, missing, status", [
    ([], ["Read"], 1),
    (["WRITE", "DESCRIBE_CONFIGS"], ["Read"], 1),
    (["READ"], ["Write", "DescribeConfigs"], 1),
    (["READ", "WRITE"], ["DescribeConfigs"], 0),
    (["READ", "WRITE", "DESCRIBE_CONFIGS"], [], 0),
], ids=["none", "write_only", "read_only", "no_settings", "all"])
def test_check_tries_each_permission_and_writes_nothing(rowfold, feed, properties, allowed, missing, status):
    feed.create_topic()
    allow_operations(feed, *allowed)
    feed.configure_items(1, properties)
    report = rowfold.run("check", status=status).stdout
    assert find_acl_hints(report) == {(operation, "topic", feed.topic) for operation in missing}
    assert feed.read_records() == []


def test_automatic_failover_names_its_acls_and_needs_no_others(rowfold, kafka, feed, properties):
    control_topic = f"{feed.topic}.control"
    feed.create_topic()
    allow_operations(feed, "READ", "WRITE", "DESCRIBE_CONFIGS")
    feed.configure_items(3, properties, feed={"failover": "auto"})
    for operation in ("READ", "WRITE"):
        kafka.client.set_acl(USER, operation, "TOPIC", control_topic)
    assert find_acl_hints(rowfold.run("check", status=1).stdout) == {
        ("Create", "topic", control_topic), ("Write", "transactional-id", f"rowfold.{feed.topic}"),
        ("Write", "transactional-id", f"rowfold.{control_topic}")}

    kafka.client.set_acl(USER, "CREATE", "TOPIC", control_topic)
    assert ("Write", "transactional-id", f"rowfold.{control_topic}") in find_acl_hints(
        feed.run_once(status=1).stderr)
    kafka.client.set_acl(USER, "WRITE", "TRANSACTIONAL_ID", f"rowfold.{feed.topic}", pattern_type="PREFIXED")
    rowfold.run("check")
    feed.run_once()
    assert feed.find_java_differences() == {}


@pytest.mark.parametrize("operation", ["Write", "Read"])
def test_refused_permission_is_named_and_keys_stay_pending(db, feed, properties, operation):
    feed.create_topic()
    allow_operations(feed, "READ", "WRITE")
    run = feed.initialize_items(5, properties)
    feed.publish("UPDATE item SET body = 'first'")
    allow_operations(feed, operation.upper(), is_allowed=False)
    db.execute("UPDATE item SET body = 'second'")
    feed.process = feed.spawn_process()
    feed.wait_for(lambda: (operation, "topic", feed.topic) in find_acl_hints(feed.process.stderr), "the hint")
    allow_operations(feed, operation.upper())
    feed.wait_for_java_match(run)
    assert feed.stop()["item"].failed == 0


def test_refused_permission_delays_only_its_dataset(db, rowfold, kafka, feed, properties):
    denied_topic = f"{feed.topic}-denied"
    feed.create_topic()
    kafka.create_topic(denied_topic, 1)
    allow_operations(feed, "READ", "WRITE")
    item = db.create_items(5) | {"topic": feed.topic}
    feed.configure({"copy": item | {"topic": denied_topic}, "item": item},
                   kafka=feed.build_properties(properties))
    assert ("Read", "topic", denied_topic) in find_acl_hints(feed.run_once(status=1).stderr)
    assert len(feed.read_records()) == 5
    feed.start()
    for operation in ("READ", "WRITE"):
        kafka.client.set_acl(USER, operation, "TOPIC", denied_topic)
    feed.wait_for(lambda: len({record.key for record in kafka.read_topic(denied_topic)}) == 5,
                  "the messages of `copy`")
    feed.stop()


@pytest.mark.parametrize("overrides, expected_text", [
    ({"sasl.password": "incorrect-password"}, "Invalid username or password"),
    ({"ssl.ca.location": "/etc/ssl/certs"}, "certificate"),
], ids=["password", "certificate"])
def test_check_names_the_cause_of_a_refused_connection(rowfold, feed, properties, overrides, expected_text):
    feed.configure_items(1, properties | overrides)
    process = rowfold.run("check", status=1)
    assert expected_text in process.stdout
    assert "-password" not in process.stdout + process.stderr


def test_scram_failure_names_the_required_librdkafka(rowfold, feed, scram_properties):
    feed.create_topic()
    allow_operations(feed, "READ", "WRITE")
    feed.configure_items(1, scram_properties)
    process = rowfold.start("check").wait(0, 1)
    if process.status == 0:
        pytest.skip("the system's librdkafka supports SCRAM on Kafka 4")
    assert "needs librdkafka 2.6.1 or later" in process.stdout


@pytest.fixture
def librdkafka_prefix():
    if not os.environ.get("ROWFOLD_LIBRDKAFKA"):
        pytest.skip("needs the latest librdkafka; run scripts/test --all")
    return Path(os.environ["ROWFOLD_LIBRDKAFKA"])


def test_sources_compile_with_latest_librdkafka(tmp_path, librdkafka_prefix):
    (tmp_path / "librdkafka").symlink_to(librdkafka_prefix / "include/librdkafka")
    entries = [entry for entry in json.loads(BINARY.with_name("compile_commands.json").read_text())
               if re.search(r"(?<!/tests)/export/transport/kafka/", entry["file"])]
    arguments = shlex.split(entries[0]["command"])
    command = [*arguments[:arguments.index("-o")], "-fsyntax-only", "-Werror", "-isystem", tmp_path]
    subprocess.run([*command, *(entry["file"] for entry in entries)], check=True)


def test_latest_librdkafka_publishes_and_reads_with_scram(monkeypatch, rowfold, feed, scram_properties,
                                                          librdkafka_prefix):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(librdkafka_prefix / "lib"))
    feed.create_topic()
    allow_operations(feed, "READ", "WRITE", "DESCRIBE_CONFIGS")
    feed.initialize_items(5, scram_properties)
    assert "may read and write" in rowfold.run("check").stdout
    feed.publish("UPDATE item SET body = 'new'")
    run = rowfold.export()
    feed.publish("DELETE FROM item WHERE id = 1")
    feed.assert_replay_matches_database()
    feed.recreate_topic()
    feed.run_tail(run, status=1)
    feed.run_once()
    assert feed.find_java_differences(run) == {}
