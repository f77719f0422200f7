"""`show` prints the documents of the requested keys."""

import pytest

from harness.runs import split_lines


@pytest.fixture
def item_dataset(db, rowfold):
    rowfold.configure({"item": db.create_items(3000, "n") | {"where": "id <> 5"}})


def format_item_line(key):
    return f'{{"id":{key},"body":"{key}"}}'


def test_documents_are_printed_in_requested_order(rowfold, item_dataset):
    keys = [7, 2, *range(3000, 10, -1)]
    assert split_lines(rowfold.run("show", "item", *keys).stdout) == [format_item_line(key) for key in keys]
    rowfold.assert_nothing_published()


@pytest.mark.parametrize("missing_key", ["4242", "5"], ids=["absent", "excluded_by_where"])
def test_missing_key_is_reported_and_others_are_printed(rowfold, item_dataset, missing_key):
    process = rowfold.run("show", "item", 3, missing_key, 1, status=1)
    assert split_lines(process.stdout) == [format_item_line(3), format_item_line(1)]
    assert missing_key in process.stderr


@pytest.mark.parametrize("key_argument", ["abc", "1x", "1 OR 1=1", "[1,2]", ""])
def test_non_integer_key_is_a_usage_error(rowfold, item_dataset, key_argument):
    process = rowfold.run("show", "item", key_argument, status=2)
    assert process.stdout == "" and key_argument in process.stderr


def test_text_keys_are_escaped_and_compared_bytewise(db, rowfold):
    db.execute("CREATE TABLE t (k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY);"
               "INSERT INTO t VALUES ('abc'), (%s)", ["it's \\ \"é\""])
    rowfold.configure("t: {table: t}")
    assert rowfold.run("show", "t", "it's \\ \"é\"").stdout == '{"k":"it\'s \\\\ \\"é\\""}\n'
    assert rowfold.run("show", "t", "ABC", "abc ", "' OR ''='", status=1).stdout == ""


def test_composite_key_is_a_json_array(db, rowfold):
    db.execute("CREATE TABLE t (a VARCHAR(9), b BIGINT UNSIGNED, PRIMARY KEY (a, b));"
               "INSERT INTO t VALUES ('x,y', 18446744073709551615), ('x,y', 18446744073709551614)")
    rowfold.configure("t: {table: t}")
    process = rowfold.run("show", "t", '["x,y",18446744073709551615]')
    assert process.stdout == '{"a":"x,y","b":18446744073709551615}\n'
    for key_argument in ("x", '["x,y"]', '["x,y",1,2]', '["x,y",1'):
        rowfold.run("show", "t", key_argument, status=2)


def test_unknown_dataset_suggests_closest_name(rowfold, item_dataset):
    assert "item" in rowfold.run("show", "itme", 1, status=2).stderr


def test_missing_key_argument_is_a_usage_error(rowfold, item_dataset):
    assert rowfold.run("show", "item", status=2).stderr


def test_non_unique_key_is_an_error(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, k INT); INSERT INTO t VALUES (1, 7), (2, 7)")
    rowfold.configure("t: {table: t, key: k}")
    process = rowfold.run("show", "t", 7, status=1)
    assert process.stdout == "" and "not unique" in process.stderr
