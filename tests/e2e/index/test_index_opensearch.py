"""`index` against a real OpenSearch server. Skipped unless ROWFOLD_OPENSEARCH is set."""

import contextlib
import itertools
import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest

from feed.test_feed_random_histories import ER_FOREIGN_DUPLICATE_KEY
from harness import wait_until
from harness.albums import UNUSED_TABLES, AlbumCase
from harness.random_writes import RandomWrites
from opensearch import OpenSearch
from schema import typed_table

pytestmark = [pytest.mark.skipif(not os.environ.get("ROWFOLD_OPENSEARCH"), reason="needs scripts/test --all"),
              pytest.mark.xdist_group("opensearch")]


@pytest.fixture(scope="session")
def opensearch():
    with OpenSearch() as server:
        yield server


@pytest.fixture
def cluster(opensearch):
    yield opensearch
    for name in list_indexes(opensearch):
        opensearch.send_request("DELETE", f"/{name}")


def list_indexes(cluster, pattern="*"):
    return sorted(cluster.send_request("GET", f"/{pattern}/_alias"))


def fetch_documents(cluster, alias):
    hits = cluster.send_request("GET", f"/{alias}/_search?size=10000")["hits"]["hits"]
    return {hit["_id"]: hit["_source"] for hit in hits}


def build_expected_documents(rowfold):
    return {key: json.loads(str(text)) for key, text in rowfold.build_expected().items()}


def test_index_matches_database_after_random_writes_and_kills(db, rowfold, transport, feed, cluster, indexer):
    case = AlbumCase(5)
    case.load(db)
    writes = RandomWrites(case.rng, [table for table in case.tables if table.name not in UNUSED_TABLES])

    def run_transactions(count):
        for _ in range(count):
            try:
                db.execute(writes.generate_transaction())
            except pymysql.OperationalError as error:
                assert error.args[0] == ER_FOREIGN_DUPLICATE_KEY
                db.execute("ROLLBACK")
            time.sleep(case.rng.random() / 20)
    feed.initialize(case.datasets, case.dictionaries)
    feed.start()
    run_transactions(5)
    process = indexer.start("--follow")
    wait_until(lambda: "following the feed" in process.stderr or process.status is not None,
               "the initial load")
    initial_indexes = list_indexes(cluster, "album")
    for _ in range(4):
        run_transactions(12)
        assert process.status is None, process.stderr
        process.kill()
        run_transactions(3)
        process = indexer.start("--follow")
    wait_until(lambda: "following the feed" in process.stderr, "the restart")
    run_transactions(5)
    feed.stop()
    feed.run_once()
    expected_documents = build_expected_documents(rowfold)
    assert expected_documents and rowfold.build_expected() != rowfold.read_latest_run().get_lines_by_key()
    wait_until(lambda: fetch_documents(cluster, "album") == expected_documents,
               "OpenSearch to equal the database")
    process.send_signal(signal.SIGTERM)
    process.wait()
    assert list_indexes(cluster) == initial_indexes


def test_newer_run_replaces_alias_and_deletes_only_own_indexes(db, rowfold, item_feed, cluster, indexer):
    cluster.send_request("PUT", "/item-external", {"aliases": {"item": {}}})
    indexer.start("--alias", "item-copy").wait()
    other_indexes = list_indexes(cluster)
    indexer.start().wait()
    [first_index] = list_indexes(cluster, "item")
    db.execute("DELETE FROM item WHERE id = 1")
    item_feed.run_once()
    indexer.start().wait()
    assert list_indexes(cluster, "item") == [first_index]
    assert fetch_documents(cluster, "item") == build_expected_documents(rowfold)

    rowfold.export()
    db.execute("DELETE FROM item WHERE id = 2; UPDATE item SET body = 'after the run' WHERE id = 3")
    item_feed.run_once()
    indexer.start().wait()
    [second_index] = list_indexes(cluster, "item")
    assert second_index != first_index and list_indexes(cluster) == sorted(
        [*other_indexes, first_index, second_index])
    assert fetch_documents(cluster, "item") == build_expected_documents(rowfold)
    index_settings = cluster.send_request("GET", "/item/_settings")[second_index]["settings"]["index"]
    assert "refresh_interval" not in index_settings
    assert "is an index" in indexer.start("--alias", "item-external").wait(2).stderr


def test_mapping_and_settings_are_preserved(item_feed, cluster, indexer):
    mappings = {"dynamic": "strict", "_meta": {"owner": "search"}, "_source": {"excludes": ["body"]},
                "properties": {"id": {"type": "integer"}, "body": {"type": "keyword"}}}
    for mapping in [mappings, {"settings": {"refresh_interval": "7s"}, "mappings": mappings}]:
        indexer.start(mapping=mapping).wait()
        [created_index] = cluster.send_request("GET", "/item").values()
        del created_index["mappings"]["_meta"]["rowfold"]
        assert created_index["mappings"] == mappings
    assert created_index["settings"]["index"]["refresh_interval"] == "7s"
    indexes_before = list_indexes(cluster)
    assert "nonsense" in indexer.start(mapping={"properties": {"id": {"type": "nonsense"}}}).wait(2).stderr
    assert list_indexes(cluster) == indexes_before


def test_rejected_document_is_logged_and_others_are_indexed(db, rowfold, feed, cluster, indexer):
    feed.initialize({"item": db.create_items(50, "IF(n = 7, 'seven', n)")})
    mapping = {"properties": {"body": {"type": "integer"}}}
    log = indexer.start("--max-rejected", 1, mapping=mapping).wait().stderr
    assert "rejected key `7`: mapper_parsing_exception" in log
    assert "key `7`: mapper_parsing_exception" in indexer.start(mapping=mapping).wait(1).stderr
    assert fetch_documents(cluster, "item").keys() == build_expected_documents(rowfold).keys() - {"7"}


@pytest.mark.parametrize("key_columns", ["name", "name, n"])
def test_run_and_feed_use_same_document_ids(db, rowfold, feed, cluster, indexer, key_columns):
    db.execute(f"CREATE TABLE t (name VARCHAR(600) COLLATE utf8mb4_bin, n INT, v INT,"
               f" PRIMARY KEY ({key_columns}))")
    for name in ["abc", "ABC", 'q"uo\\te', "a/b?c#d %", "line\nbreak", "Zoë 🎵", "007", "x" * 600]:
        db.execute("INSERT INTO t VALUES (%s, 1, 0)", [name])
    feed.initialize({"Things": {"table": "t"}})
    db.execute("DELETE FROM t WHERE name IN ('abc', 'Zoë 🎵') OR LENGTH(name) > 512; UPDATE t SET v = 1")
    feed.run_once()
    assert "1 to 512 bytes" in indexer.start().wait().stderr
    assert fetch_documents(cluster, "things") == build_expected_documents(rowfold)


def test_multi_batch_load_rejects_only_oversized_document(db, rowfold, feed, cluster, indexer):
    feed.initialize(
        {"item": {**db.create_items(3000, "REPEAT(MD5(n), IF(n = 9, 300000, 200))"), "shards": 2}})
    process = indexer.start("--max-rejected", 1, mapping={"dynamic": False}).wait()
    assert "rejected key `9`: the document is larger" in process.stderr
    assert fetch_documents(cluster, "item") == {
        key: value for key, value in build_expected_documents(rowfold).items() if key != "9"}


def test_default_mapping_accepts_every_value_and_types_each_field(db, rowfold, cluster, indexer):
    typed_table.create_tables(db)
    db.execute("UPDATE typed SET `double` = 4 + id / 10 WHERE id < 2;"
               "UPDATE child SET amount = 4 WHERE id = 1")
    rowfold.configure({"typed": {**typed_table.DATASET, "topic": False}})
    rowfold.export()
    indexer.start(mapping={"properties": {"keyed": {"type": "object"}, "grouped": {"enabled": True}}}).wait()

    def search_ids(query):
        hits = cluster.send_request("POST", "/typed/_search", {"query": query})["hits"]["hits"]
        return sorted(hit["_id"] for hit in hits)

    assert len(search_ids({"match_all": {}})) == typed_table.ROW_COUNT
    assert search_ids({"range": {"double": {"gt": 4.05}}}) == ["1"]
    assert search_ids({"term": {"uint64": 2 ** 64 - 1}}) == ["0"]
    assert search_ids({"range": {"timestamp": {"gt": "2030-01-01"}}}) == ["1"]
    [created_index] = cluster.send_request("GET", "/typed/_mapping").values()
    properties = created_index["mappings"]["properties"]
    assert properties["keyed"]["properties"]["a"] == {"type": "double"}
    assert properties["grouped"]["properties"]["b"]["properties"] == {"id": {"type": "integer"},
                                                                      "amount": {"type": "double"}}


def test_default_mapping_accepts_wide_and_irregular_documents(db, rowfold, feed, cluster, indexer):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, amount DECIMAL(30, 2), total DECIMAL(65, 0), day DATE,"
               " body MEDIUMTEXT, extra TEXT);"
               "CREATE TABLE label (t_id INT, name VARCHAR(20), text TEXT, PRIMARY KEY (t_id, name))")
    db.execute("SET sql_mode = ''; INSERT INTO t VALUES"
               " (1, 1234567890123456789012.01, REPEAT('9', 65), '0000-00-00', REPEAT('x', 100000), '1'),"
               " (2, 1234567890123456789012.02, 1, '2020-00-00', 'short', '{\"\": [1, {\"a\": \"b\"}]}')")
    names = ["", ".", "a", "a.b", *(f"name{number}" for number in range(1200))]
    db.execute("INSERT INTO label VALUES " + ", ".join(["(1, %s, 'text')"] * len(names)), names)
    fields = {**{name: name for name in ("id", "amount", "total", "day", "body")},
              "extra": {"column": "extra", "as": "json"},
              "labels": {"many": "label", "join": {"t_id": "id"}, "keyed_by": "name", "value": "text"},
              **{f"copy{number}": "id" for number in range(1100)}}
    feed.initialize({"t": {"table": "t", "fields": fields}})
    assert "`extra`, `labels`" in indexer.start().wait().stderr
    assert fetch_documents(cluster, "t") == build_expected_documents(rowfold)
    query = {"query": {"term": {"amount.keyword": "1234567890123456789012.02"}}}
    assert [hit["_id"] for hit in cluster.send_request("POST", "/t/_search", query)["hits"]["hits"]] == ["2"]


@contextlib.contextmanager
def search_and_write_continuously(db, cluster):
    """Writes items, and fails if a search of `item` fails or counts fewer than an earlier one."""
    stop_event = threading.Event()

    def search_until_stopped():
        counts = []
        while not stop_event.wait(0.01):
            response = cluster.send_request("GET", "/item/_count")
            assert response["_shards"]["failed"] == 0, response
            counts.append(response["count"])
        return counts

    def write_until_stopped():
        with contextlib.closing(db.connect()) as connection, connection.cursor() as cursor:
            for number in itertools.count(1):
                cursor.execute("INSERT INTO item (id, body) VALUES (%s, 'inserted')", [1000 + number])
                cursor.execute("UPDATE item SET body = %s WHERE id = %s", [f"text {number}", number % 100])
                if stop_event.wait(0.05):
                    return

    with ThreadPoolExecutor() as executor:
        searcher, writer = executor.submit(search_until_stopped), executor.submit(write_until_stopped)
        try:
            yield
        finally:
            stop_event.set()
    writer.result()
    counts = searcher.result()
    assert counts == sorted(counts) and counts[0] < counts[-1]


def test_searches_see_no_gap_in_wrong_mapping_new_definition_or_rollback(db, rowfold, cluster, service):
    db.create_items(100, "IF(n = 1, 1, CONCAT('text ', n))")

    def configure_service(mappings, body_field="body"):
        (rowfold.directory / "mapping.json").write_text(
            json.dumps({"settings": {"refresh_interval": "100ms"}, "mappings": mappings}))
        service.configure({"item": {"table": "item", "fields": {"id": "id", "body": body_field},
                                    "index": {"url": cluster.url, "mapping": "mapping.json"}}})

    def get_index_status():
        return service.get_dataset_status()["index"]

    def wait_for_new_index(old_name):
        service.wait_for(lambda: get_index_status()["index"] not in (None, old_name), "a new index")
        return get_index_status()["index"]

    def wait_for_problem(text):
        service.wait_for(lambda: text in (get_index_status()["problem"] or ""), text)

    def wait_for_next_write():
        written_count = cluster.send_request("GET", "/item/_count")["count"]
        service.wait_for(lambda: cluster.send_request("GET", "/item/_count")["count"] > written_count,
                         "the alias to follow the feed")

    configure_service({})
    service.start()
    first_index = wait_for_new_index(None)
    with search_and_write_continuously(db, cluster):
        for field_type, problem in [("integer", "`index.max_rejected` is 0"), ("txet", "txet")]:
            configure_service({"properties": {"body": {"type": field_type}}})
            service.reload()
            wait_for_problem(problem)
            wait_for_next_write()
            assert list_indexes(cluster) == [first_index]

        object_field = {"fields": {"text": "body"}}
        configure_service({}, object_field)
        service.reload()
        second_index = wait_for_new_index(first_index)
        assert "cannot roll back" in rowfold.run("index", "item", "--rollback", status=1).stderr

        configure_service({"properties": {"body.text": {"type": "keyword"}}}, object_field)
        service.reload()
        third_index = wait_for_new_index(second_index)
        wait_for_next_write()
        rowfold.run("index", "item", "--rollback")
        wait_for_problem("rolled back")
        wait_for_next_write()
    service.wait_for(lambda: fetch_documents(cluster, "item") == build_expected_documents(rowfold),
                     "OpenSearch to equal the database")
    assert list_indexes(cluster, "item") == [second_index]
    assert list_indexes(cluster) == sorted([second_index, third_index])
    assert len(service.list_runs()) == 2
