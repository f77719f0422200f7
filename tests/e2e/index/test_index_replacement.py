"""When `index` replaces an index, keeps it or returns to it, and what it does with rejected changes."""

import signal

import pytest

from harness import wait_until
from harness.service import edit_manifest

KEYWORD_MAPPING = {"properties": {"body": {"type": "keyword"}}}


def stop_follower(process, expected_status=0):
    process.send_signal(signal.SIGTERM)
    return process.wait(expected_status)


def wait_for_database_match(rowfold, cluster):
    wait_until(lambda: cluster.get_documents("item") == rowfold.build_expected(), "the expected documents")


def test_alias_moves_only_within_max_rejected(rowfold, item_feed, cluster, indexer):
    indexer.start().wait()
    first_index = cluster.aliases["item"]
    cluster.item_fault = lambda key: 400 if key in ("2", "3") else None
    assert "key `2`" in indexer.start("--max-rejected", 1, mapping=KEYWORD_MAPPING).wait(1).stderr
    assert list(cluster.indexes) == [first_index] == [cluster.aliases["item"]]
    indexer.start("--max-rejected", 2, mapping=KEYWORD_MAPPING).wait()
    assert list(cluster.indexes) == [first_index, cluster.aliases["item"]]
    assert cluster.get_documents("item").keys() == {"1", "4", "5"}


def test_alias_of_another_dataset_is_refused(db, rowfold, feed, cluster, indexer):
    feed.initialize({"item": db.create_items(5), "tag": db.create_items(2, "n", "tag")})
    indexer.start().wait()
    process = rowfold.run("index", "tag", "--url", cluster.url, "--alias", "item", status=2)
    assert "holds the dataset `item`" in process.stderr
    assert len(cluster.indexes) == 1 and len(cluster.get_documents("item")) == 5


def test_metadata_field_name_is_refused_before_any_write(db, feed, cluster, indexer):
    feed.initialize({"item": {**db.create_items(5), "fields": {"id": "id", "_id": "body"}}})
    assert "rename the field" in indexer.start().wait(2).stderr
    assert cluster.indexes == {}


def test_rejected_change_is_listed_and_retried_after_restart(db, rowfold, item_feed, cluster, indexer):
    indexer.start().wait()
    cluster.item_fault = lambda key: 400 if key in ("2", "3") else None
    db.execute("UPDATE item SET body = 'new'")
    item_feed.run_once()
    indexer.start().wait(1)
    assert [entry["key"] for entry in cluster.get_metadata("item")["rejected"]] == ["2", "3"]
    assert "has rejected 2 of" in indexer.start().wait(1).stderr
    cluster.item_fault = lambda key: None
    db.execute("DELETE FROM item WHERE id = 3")
    item_feed.run_once()
    indexer.start().wait()
    assert cluster.get_documents("item") == rowfold.build_expected()
    assert cluster.get_metadata("item")["rejected"] == [] and len(cluster.indexes) == 1
    assert not list((rowfold.data_dir / "index").glob("*.rejected/*"))


def test_live_index_follows_during_rebuild_and_after_rollback(db, rowfold, item_feed, cluster, indexer):
    def update_items(body):
        db.execute("UPDATE item SET body = %s", [body])
        item_feed.run_once()
        wait_for_database_match(rowfold, cluster)

    indexer.start().wait()
    assert "no previous index" in indexer.start("--rollback").wait(1).stderr
    first_index = cluster.aliases["item"]
    cluster.is_index_overloaded = lambda name: name != first_index
    process = indexer.start_follower(mapping=KEYWORD_MAPPING, expected_log="will keep trying")
    update_items("during the load")
    assert cluster.aliases["item"] == first_index
    cluster.is_index_overloaded = lambda name: False
    wait_until(lambda: cluster.aliases["item"] != first_index, "the new index")
    update_items("before the rollback")

    indexer.start("--rollback").wait()
    assert cluster.aliases["item"] == first_index
    assert cluster.get_documents("item") == rowfold.build_expected()
    update_items("after the rollback")
    assert "was rolled back" in stop_follower(process).stderr
    assert cluster.aliases["item"] == first_index and len(cluster.indexes) == 2


def install_released_index(rowfold, cluster):
    """Creates the index that 0.2.0 creates for the latest run, without --mapping."""
    manifest = rowfold.read_latest_run().manifest
    name = f"item-{manifest['run']}-1a2b3c4d5e6"
    record = {"alias": "item", "index": name, "feed_position": manifest["feed_position"],
              "origin": {"dataset": "item", "run": manifest["run"], "started": manifest["started"],
                         "mapping": "cad2ed0896487480567f34f23576ad1b80e18d99ba601d156bb1729868346e06"},
              "rejected_in_load": 0}
    cluster.indexes[name] = {"mappings": {"_meta": {"rowfold": record}},
                             "documents": {key: (0, text) for key, text in rowfold.build_expected().items()}}
    cluster.aliases["item"] = name
    return name


def test_index_of_0_2_0_is_followed_until_definition_changes(db, rowfold, item_feed, cluster, indexer):
    released_index = install_released_index(rowfold, cluster)
    rowfold.export()
    process = indexer.start_follower()
    db.execute("UPDATE item SET body = 'new'")
    item_feed.run_once()
    wait_for_database_match(rowfold, cluster)
    assert list(cluster.indexes) == [released_index]
    item_feed.initialize({"item": {"table": "item", "fields": {"id": "id", "text": "body"}}})
    wait_until(lambda: cluster.aliases["item"] != released_index, "the new index")
    wait_for_database_match(rowfold, cluster)
    stop_follower(process)


def test_run_without_schema_is_loaded_with_warning(rowfold, item_feed, cluster, indexer):
    with edit_manifest(rowfold.read_latest_run().directory) as manifest:
        del manifest["schema"]
    assert "has no schema" in indexer.start().wait().stderr
    assert cluster.get_documents("item") == rowfold.build_expected()


def test_small_parts_share_bulk_requests(db, rowfold, feed, cluster, indexer):
    feed.initialize({"item": {**db.create_items(300), "shards": 30}})
    bodies = []
    cluster.bulk_fault = bodies.append
    indexer.start().wait()
    assert len(bodies) <= 2 and cluster.get_documents("item") == rowfold.build_expected()


@pytest.mark.extended
def test_load_stops_early_if_most_documents_are_rejected(db, feed, cluster, indexer):
    feed.initialize({"item": {**db.create_items(20000, "REPEAT(MD5(n), 50)"), "shards": 10}})
    cluster.item_fault = lambda key: 400
    log = indexer.start("--connections", 1).wait(1).stderr
    assert 1000 < log.count("rejected key") < 20000 and cluster.indexes == {}
