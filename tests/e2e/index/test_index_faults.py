"""`index` against a mock cluster that is overloaded, unavailable or rejects documents."""

import collections
import shutil
import signal
import socket

import pytest

from harness import wait_until
from mock_opensearch import DISCONNECT, MockOpenSearch


def test_overload_and_outage_responses_are_retried(rowfold, item_feed, cluster, indexer):
    faults = [429, 502, DISCONNECT, 503, 504]
    cluster.bulk_fault = lambda body: faults and faults.pop()
    assert "will keep trying" in indexer.start().wait().stderr
    assert not faults
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_only_items_rejected_with_429_are_retried(db, rowfold, feed, cluster, indexer):
    feed.initialize({"item": db.create_items(300)})
    attempt_counts = collections.Counter()

    def reject_first_attempts(key):
        attempt_counts[key] += 1
        return 429 if attempt_counts[key] <= int(key) % 3 else None
    cluster.item_fault = reject_first_attempts
    indexer.start().wait()
    assert cluster.get_documents("item") == rowfold.build_expected()
    assert attempt_counts == {str(n): n % 3 + 1 for n in range(1, 301)}


def test_413_splits_batches_and_rejects_oversized_document(db, rowfold, feed, cluster, indexer):
    feed.initialize({"item": db.create_items(300, "REPEAT('x', IF(n = 7, 9000, 100))")})
    cluster.bulk_fault = lambda body: 413 if len(body) > 5000 else None
    assert "rejected key `7`: the document is larger" in indexer.start("--max-rejected", 1).wait().stderr
    assert cluster.get_documents("item") == {
        key: text for key, text in rowfold.build_expected().items() if key != "7"}


@pytest.mark.parametrize("fault, expected_error", [
    ("outage", "timed out after"), ("write_block", "status 403"),
    ("all_rejected", "has rejected 5 of the documents"), ("corrupt_part", "part-")])
def test_failed_load_leaves_alias_unchanged(db, rowfold, item_feed, cluster, indexer, fault, expected_error):
    indexer.start().wait()
    state_before = cluster.get_documents("item"), list(cluster.indexes)
    db.execute("UPDATE item SET body = 'new'")
    run = rowfold.export()
    cluster.bulk_fault = lambda body: 503 if fault == "outage" else None
    cluster.item_fault = lambda key: {"write_block": 403, "all_rejected": 400}.get(fault)
    if fault == "corrupt_part":
        part = run.directory / run.manifest["files"][0]["name"]
        part.write_bytes(part.read_bytes()[:-1])
    assert expected_error in indexer.start("--patience", 1).wait(1).stderr
    assert (cluster.get_documents("item"), list(cluster.indexes)) == state_before


def test_partial_index_of_killed_load_is_replaced(rowfold, item_feed, cluster, indexer):
    cluster.bulk_fault = lambda body: 429
    process = indexer.start()
    wait_until(lambda: "will keep trying" in process.stderr, "the first retry")
    process.kill()
    [partial_index] = cluster.indexes
    cluster.bulk_fault = lambda body: None
    indexer.start().wait()
    assert partial_index not in cluster.indexes
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_replay_does_not_restore_deleted_document(db, rowfold, item_feed, cluster, indexer):
    indexer.start().wait()
    position = cluster.get_metadata("item")["feed_position"]
    # More than two batches separate the update from the delete.
    for statement in ["UPDATE item SET body = 'old' WHERE id = 1",
                      "UPDATE item SET body = REPEAT('x', 4500000) WHERE id > 1",
                      "DELETE FROM item WHERE id = 1"]:
        db.execute(statement)
        item_feed.run_once()
    indexer.start().wait()
    cluster.get_metadata("item")["feed_position"] = position
    cluster.writes.clear()
    indexer.start().wait()
    assert [text for _, text in cluster.writes if text] == []
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_lost_feed_position_triggers_load_of_newest_run(db, rowfold, item_feed, cluster, indexer):
    db.execute("UPDATE item SET body = REPEAT('x', 1000)")
    item_feed.run_once()
    indexer.start().wait()
    shutil.rmtree(rowfold.data_dir / "feed" / "item")
    db.execute("DELETE FROM item WHERE id = 2")
    rowfold.export()
    assert "loading the newest run" in indexer.start_follower(expected_log="now points at").stderr
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_rejection_in_follow_mode_sets_exit_status(db, item_feed, cluster, indexer):
    process = indexer.start_follower()
    cluster.item_fault = lambda key: 400 if key == "2" else None
    db.execute("UPDATE item SET body = 'new'")
    item_feed.run_once()
    wait_until(lambda: "rejected key `2`" in process.stderr and "new" in cluster.get_documents("item")["5"],
               "key 2 to be rejected and key 5 to be updated")
    process.send_signal(signal.SIGTERM)
    process.wait(1)


def test_second_writer_to_alias_is_rejected(item_feed, indexer):
    process = indexer.start_follower()
    assert "another `rowfold index`" in indexer.start().wait(1).stderr
    process.send_signal(signal.SIGTERM)
    process.wait()


def test_follower_exits_when_index_is_deleted(db, item_feed, cluster, indexer):
    process = indexer.start_follower()
    cluster.indexes.clear()
    db.execute("UPDATE item SET body = 'new'")
    item_feed.run_once()
    assert "was removed" in process.wait(1).stderr


def test_credentials_are_sent_and_never_logged(rowfold, item_feed, cluster, indexer):
    cluster.credentials = "ann:se/cret"

    def run_with_password(password, exit_status):
        return rowfold.run("index", "item", "--url", cluster.url.replace("//", f"//ann:{password}@"),
                           status=exit_status)
    environment = {"ROWFOLD_INDEX_USER": "ann", "ROWFOLD_INDEX_PASSWORD": "se/cret"}
    processes = [run_with_password("se%2Fcret", 0), run_with_password("wrong-cret", 1),
                 run_with_password("se/cret", 2), indexer.start(environment=environment).wait()]
    assert "status 401" in processes[1].stderr
    assert not any("cret" in process.stderr for process in processes)


def test_dataset_without_feed_can_be_loaded_but_not_followed(db, rowfold, cluster, indexer):
    rowfold.configure({"item": {**db.create_items(5), "topic": False}})
    assert "no finished run" in indexer.start().wait(1).stderr
    rowfold.export()
    indexer.start("--follow").wait(2)
    indexer.start().wait()
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_invalid_options_create_no_index(rowfold, item_feed, cluster, indexer):
    for text in ["{", "[]", '{"mappings": 1}', '{"settings": {}, "properties": {}}', '{"_meta": 1}']:
        (rowfold.directory / "mapping.json").write_text(text)
        assert "--mapping" in indexer.start("--mapping", "mapping.json").wait(2).stderr
    for option, value in [("--mapping", "absent"), ("--alias", "a*"), ("--ca", "absent"),
                          ("--connections", 0), ("--patience", -1), ("--max-rejected", -1)]:
        assert option in indexer.start(option, value).wait(2).stderr
    assert "--url" in rowfold.run("index", "item", status=2).stderr
    assert cluster.indexes == {}


def test_api_key_is_sent_and_never_logged(item_feed, cluster, indexer):
    cluster.api_key = "c2VjcmV0"
    for api_key, exit_status in [("c2VjcmV0", 0), ("c2VjcmV0wrong", 1), ("c2VjcmV0\n", 2)]:
        log = indexer.start(environment={"ROWFOLD_INDEX_API_KEY": api_key}).wait(exit_status).stderr
        assert "c2VjcmV0" not in log and ("ROWFOLD_INDEX_API_KEY" in log) == bool(exit_status)


@pytest.mark.parametrize("credentials", [{"ROWFOLD_INDEX_API_KEY": "c2VjcmV0"},
                                         {"ROWFOLD_INDEX_USER": "ann", "ROWFOLD_INDEX_PASSWORD": "secret"}])
def test_credentials_bypass_http_proxy(rowfold, item_feed, cluster, indexer, credentials):
    with MockOpenSearch() as proxy:
        environment = {**credentials, "http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        indexer.start(environment=environment).wait()
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_connection_closed_during_tls_handshake_is_retried(rowfold, item_feed):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        process = rowfold.start("index", "item", "--follow", "--url",
                                f"https://127.0.0.1:{listener.getsockname()[1]}")
        for _ in range(3):
            with listener.accept()[0] as connection:
                connection.recv(65536)
        assert process.status is None, process.stderr
