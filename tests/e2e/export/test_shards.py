"""The distribution of documents across parts."""

import pytest

PARENT_DATASET = """
    parent:
      table: parent
      shards: 20
      fields: [id, {children: {many: child, join: {parent_id: id}, value: body}}]
"""


def create_parent_and_child_tables(db, parent_count, child_count, parent_id_expression):
    db.execute("CREATE TABLE parent (id INT PRIMARY KEY);"
               "CREATE TABLE child (id INT PRIMARY KEY, parent_id INT, body TEXT, KEY (parent_id))")
    db.fill_table("parent", parent_count, "n")
    db.fill_table("child", child_count, f"n, {parent_id_expression}, MD5(n)")


def test_large_roots_at_low_keys_do_not_unbalance_shards(db, rowfold):
    create_parent_and_child_tables(db, 2000, 30_000, "IF(n % 4, 1 + n % 61, 1 + n DIV 4 % 2000)")
    rowfold.configure(PARENT_DATASET)
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    assert len(run.parts) == 20
    run.assert_parts_balanced()


def test_root_larger_than_mean_shard_size_has_a_dedicated_shard(db, rowfold):
    create_parent_and_child_tables(db, 1000, 20_000, "IF(n % 2, 500, 1 + n DIV 2 % 1000)")
    rowfold.configure(PARENT_DATASET)
    run = rowfold.export()
    assert [len(part) for part in run.parts if any(line.startswith('{"id":500,') for line in part)] == [1]
    run.assert_parts_balanced()


def test_grandchildren_count_toward_root_size(db, rowfold):
    create_parent_and_child_tables(db, 1000, 1000, "n")
    db.execute("CREATE TABLE leaf (id INT PRIMARY KEY, child_id INT, body TEXT, KEY (child_id))")
    db.fill_table("leaf", 20_000, "n, 1 + n % 100, MD5(n)")
    leaf_field = "value: {many: leaf, join: {child_id: id}, value: body}"
    rowfold.configure(PARENT_DATASET.replace("value: body", leaf_field))
    run = rowfold.export()
    assert sum(len(document["children"][0]) for document in run.parse_documents()) == 20_000
    run.assert_parts_balanced()


def test_rows_excluded_by_where_do_not_count_toward_shard_size(db, rowfold):
    rowfold.configure({"item": db.create_items(10_000) | {"where": "id > 9000", "shards": 10}})
    run = rowfold.export()
    assert (len(run.lines), len(run.parts)) == (1000, 10)
    run.assert_parts_balanced()


def test_fewer_documents_than_shards_produce_one_part_per_document(db, rowfold):
    rowfold.configure({"item": db.create_items(3) | {"shards": 8}})
    assert [len(part) for part in rowfold.export().parts] == [1, 1, 1]


def test_small_dataset_is_one_part_by_default(db, rowfold):
    rowfold.configure({"item": db.create_items(1000)})
    assert [len(part) for part in rowfold.export().parts] == [1000]


def test_default_shard_count_uses_all_threads_for_large_dataset(db, rowfold):
    rowfold.configure({"item": db.create_items(20_000, "REPEAT(MD5(n), 32)")}, threads=2)
    assert 4 <= len(rowfold.export().parts) <= 16


def test_empty_table_produces_a_finished_run_of_one_empty_part(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    rowfold.configure("t: {table: t, shards: 8}")
    assert rowfold.export().parts == [[]]


@pytest.mark.parametrize("key_expression, where", [("n", None), ("2 * n", None), ("n - 50000", "id > 20000"),
                                                   ("n + IF(n > 9000, 90000, 0)", "id % 3 = 0"),
                                                   ("n", "id % 5000 = 0")])
def test_large_narrow_table_is_split_evenly_by_sampling(db, rowfold, key_expression, where):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, n INT)")
    db.fill_table("item", 100_000, f"{key_expression}, n")
    rowfold.configure({"item": {"table": "item", "shards": 10, "where": where}})
    document_counts = [entry["documents"] for entry in rowfold.export().manifest["files"]]
    [(expected_count,)] = db.execute(f"SELECT COUNT(*) FROM item WHERE {where or 'TRUE'}")
    assert (len(document_counts), sum(document_counts)) == (10, expected_count)
    assert max(document_counts) < 1.5 * expected_count / 10


def test_large_root_among_many_small_children_has_a_dedicated_shard(db, rowfold):
    db.execute("CREATE TABLE parent (id INT PRIMARY KEY, body TEXT);"
               "CREATE TABLE child (parent_id INT, n INT, PRIMARY KEY (parent_id, n))")
    db.fill_table("parent", 60_000, "n, REPEAT(MD5(n), 3)")
    db.fill_table("child", 300_000, "IF(n % 5 < 2, 33333, 1 + n DIV 5), n")
    db.execute("ANALYZE TABLE parent, child")
    rowfold.configure({"parent": {"table": "parent", "shards": 32, "fields": [
        "id", "body", {"children": {"many": "child", "join": {"parent_id": "id"}, "value": "n"}}]}})
    run = rowfold.export()
    assert [len(part) for part in run.parts if any(line.startswith('{"id":33333,') for line in part)] == [1]
    run.assert_parts_balanced()


def test_skewed_grandchild_table_does_not_unbalance_shards(db, rowfold):
    create_parent_and_child_tables(db, 20_000, 20_000, "n")
    db.execute("CREATE TABLE leaf (id INT PRIMARY KEY, child_id INT, body TEXT, KEY (child_id))")
    db.fill_table("leaf", 80_000, "n, 1 + n % 8000, MD5(n)")
    db.execute("ANALYZE TABLE parent, child, leaf")
    leaf_field = "value: {many: leaf, join: {child_id: id}, value: body}"
    rowfold.configure(PARENT_DATASET.replace("value: body", leaf_field))
    rowfold.export().assert_parts_balanced()


def test_planning_terminates_when_one_nested_row_contains_most_bytes(db, rowfold):
    create_parent_and_child_tables(db, 18_000, 18_000, "n")
    db.execute("CREATE TABLE leaf (id INT PRIMARY KEY, child_id INT, body VARCHAR(250), KEY (child_id))")
    db.fill_table("leaf", 60_000, "n, 7, REPEAT('y', 250)")
    leaf_field = "value: {many: leaf, join: {child_id: id}, value: body}"
    rowfold.configure(PARENT_DATASET.replace("value: body", leaf_field).replace("shards: 20", ""), threads=2)
    run = rowfold.export()
    assert [len(part) for part in run.parts if any(line.startswith('{"id":7,') for line in part)] == [1]


def test_expression_error_on_excluded_rows_does_not_fail_planning(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT UNSIGNED, b INT UNSIGNED);"
               "INSERT INTO t VALUES (1, 5, 2), (2, 1, 3)")
    rowfold.configure("t: {table: t, where: a >= b, fields: [id, {difference: {sql: a - b}}]}")
    assert rowfold.export().lines == ['{"id":1,"difference":3}']


def test_digests_file_is_independent_of_shard_count(db, rowfold):
    dataset, digest_files = db.create_items(3000), []
    for shard_count in (1, 7, 100):
        rowfold.configure({"item": dataset | {"shards": shard_count}}, threads=8)
        digest_files.append((rowfold.export().directory / "_digests").read_bytes())
    assert len(digest_files[0]) > 3000 and digest_files == 3 * digest_files[:1]
