"""Runs that `push` converts to Parquet, read with pyarrow and DuckDB."""

import json
import os
import random

import pyarrow
import pyarrow.parquet
import pytest

import typed_table
from harness.random_case import HMAC_KEY, RandomCase
from typed_values import (assert_documents_are_valid, assert_round_trip, convert_documents, push_parquet,
                          read_with_duckdb, read_with_pyarrow)

DEFAULT_SEED_COUNT = 8
SEEDS = [pytest.param(seed, marks=pytest.mark.extended if seed >= DEFAULT_SEED_COUNT else ())
         for seed in range(int(os.environ.get("ROWFOLD_SEEDS", 24)))]
ARROW_TYPES = {
    "int8": "int8", "uint8": "uint8", "int16": "int16", "uint16": "uint16", "int32": "int32",
    "uint32": "uint32", "int64": "int64", "uint64": "uint64", "decimal38": "decimal128(38, 8)",
    "decimal65": "string", "float": "float", "double": "double", "json": "string", "bytes": "binary",
    "geometry": "string", "date": "date32[day]", "time": "string", "datetime": "timestamp[us]",
    "timestamp": "timestamp[us, tz=UTC]", "flag": "bool", "set": "list<element: string not null>"}


def get_chunks(path, column_path):
    metadata = pyarrow.parquet.read_metadata(path)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [group.column(index) for group in row_groups for index in range(group.num_columns)
            if group.column(index).path_in_schema == column_path]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_definition_round_trips(db, rowfold, seed):
    case = RandomCase(seed)
    case.load(db)
    rowfold.configure(case.datasets, case.dictionaries, hmac_key=HMAC_KEY)
    run = rowfold.export()
    assert_round_trip(rowfold, run)
    assert_documents_are_valid(rowfold, run)


@pytest.mark.parametrize("codec", ["zstd", "snappy"])
def test_every_type_round_trips(db, rowfold, codec):
    typed_table.create_tables(db)
    rowfold.configure({"typed": typed_table.DATASET})
    [path] = assert_round_trip(rowfold, rowfold.export(), "--compression", codec)
    schema = pyarrow.parquet.read_schema(path)
    assert {name: str(schema.field(name).type) for name in ARROW_TYPES} == ARROW_TYPES
    assert get_chunks(path, "id")[0].compression == codec.upper()
    manifest = json.loads((path.parent / "_manifest.json").read_text())
    assert manifest["invalid_dates"] == typed_table.PARTLY_ZERO_DATE_COUNT


def test_statistics_bound_the_values_of_every_type(db, rowfold):
    typed_table.create_tables(db)
    rowfold.configure({"typed": typed_table.DATASET})
    run = rowfold.export()
    [path], rows = push_parquet(rowfold, run), convert_documents(run)
    for name in typed_table.COLUMNS.keys() - {"set"} | {"flag"}:
        values = [row[name] for row in rows if row[name] is not None]
        statistics = get_chunks(path, name)[0].statistics
        assert statistics.null_count == len(rows) - len(values), name
        if name in ("text", "bytes", "integer65", "decimal65"):  # These have values over 64 bytes.
            assert statistics.min <= min(values) and max(values) < statistics.max, name
            assert max(len(statistics.min_raw), len(statistics.max_raw)) <= 64
        else:
            assert (statistics.min, statistics.max) == (min(values), max(values)), name
    longest_text = max(row["text"] or "" for row in rows)
    assert [row["text"] for row in read_with_duckdb([path], "text = ?", [longest_text])] == [longest_text]


def test_empty_dataset_has_a_file_with_its_schema(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    rowfold.configure({"t": {"table": "t"}})
    [path] = assert_round_trip(rowfold, rowfold.export())
    assert pyarrow.parquet.read_schema(path) == pyarrow.schema([("id", pyarrow.int32(), False)])


def test_dictionary_is_used_until_it_is_ineffective_or_full(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, repeated TEXT, is_unique TEXT, growing TEXT, sparse INT)")
    db.fill_table("t", 6000, "n, CONCAT('v', n % 5), REPEAT(MD5(n), 3),"
                             " CONCAT(IF(n < 2000, 0, n), REPEAT('x', 600)), IF(n > 5990, n % 2, NULL)")
    rowfold.configure({"t": {"table": "t", "shards": 3}})
    [path] = assert_round_trip(rowfold, rowfold.export())
    chunks = {name: get_chunks(path, name)[0] for name in ("id", "repeated", "is_unique", "growing")}
    assert {name for name, chunk in chunks.items() if chunk.has_dictionary_page} == {"repeated", "growing"}
    assert len(read_with_duckdb([path], "growing = ?", ["5999" + "x" * 600])) == 1


def test_lone_surrogate_in_map_key_is_replaced(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, name TEXT)")
    db.execute("INSERT INTO t VALUES (1, %s)", (r'"a\ud800한"',))
    names = {"many": "t", "join": {"id": "id"}, "keyed_by": {"column": "name", "as": "json"}, "value": "id"}
    rowfold.configure({"t": {"table": "t", "fields": {"id": "id", "names": names}}})
    assert read_with_duckdb(push_parquet(rowfold, rowfold.export())) == [
        {"id": 1, "names": [("a\ufffd한", 1)]}]


def test_row_spans_pages(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0), (1), (2);"
               "CREATE TABLE child (id INT PRIMARY KEY, t_id INT, body TEXT, KEY (t_id))")
    db.fill_table("child", 6000, "n, n > 3, IF(n % 7, REPEAT(MD5(n), 12), NULL)")
    rowfold.configure("t: {table: t, fields: {id: id, children: {many: child, join: {t_id: id}}}}")
    assert_round_trip(rowfold, rowfold.export())


@pytest.mark.extended
def test_large_run_has_several_row_groups(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, body MEDIUMBLOB)")
    rows = [{"id": index, "body": random.Random(index).randbytes(1 << 20)} for index in range(34)]
    for row in rows:
        db.execute("INSERT INTO t VALUES (%s, UNHEX(%s))", (row["id"], row["body"].hex()))
    rowfold.configure({"t": {"table": "t", "shards": 1}}, compression="none")
    [path] = push_parquet(rowfold, rowfold.export())
    assert [(chunk.statistics.min, chunk.statistics.max) for chunk in get_chunks(path, "id")] == [
        (0, 31), (32, 33)]
    assert read_with_pyarrow([path]) == read_with_duckdb([path]) == rows
