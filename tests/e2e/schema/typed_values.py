"""Converts documents to the typed values that a table should hold, and reads Parquet with two readers."""

import base64
import datetime
import decimal
import json
import struct

import duckdb
import jsonschema
import pyarrow.parquet

from harness.runs import JsonNumber, parse_json

_DECODER = json.JSONDecoder()


def split_members(text):
    """Returns the (name, text) pairs of a compact object, or the (None, text) pairs of a compact array."""
    members, offset = [], 1
    while offset < len(text) - 1:
        name = None
        if text[0] == "{":
            name, offset = _DECODER.raw_decode(text, offset)
            offset += 1
        _, end = _DECODER.raw_decode(text, offset)
        members.append((name, text[offset:end]))
        offset = end + 1
    return members


def _parse_date(parser, text):
    try:
        return parser.fromisoformat(text)
    except ValueError:
        return None


def convert_value(node, text):
    """Returns the value of the JSON `text` as pyarrow represents the type of the manifest's schema `node`."""
    if text == "null":
        assert node["nullable"], f"{node} has a null"
        return None
    match node["type"]:
        case "struct":
            members = split_members(text)
            assert [name for name, _ in members] == [field["name"] for field in node["fields"]]
            return {name: convert_value(field, value)
                    for field, (name, value) in zip(node["fields"], members)}
        case "list":
            return [convert_value(node["element"], value) for _, value in split_members(text)]
        case "map":
            return [(name, convert_value(node["value"], value)) for name, value in split_members(text)]
        case "json" | "geometry":
            return text
        case "number":
            assert isinstance(parse_json(text), JsonNumber)
            return text
        case "decimal":
            return decimal.Decimal(text)
        case "double":
            return float(text)
        case "float":
            return struct.unpack("f", struct.pack("f", float(text)))[0]
        case "bytes":
            return base64.b64decode(json.loads(text), validate=True)
        case "date":
            return _parse_date(datetime.date, json.loads(text))
        case "datetime" | "timestamp":
            return _parse_date(datetime.datetime, json.loads(text))
    return json.loads(text)


def convert_documents(run):
    return [convert_value(run.manifest["schema"], line) for line in run.lines]


def push_run(rowfold, run, *options):
    """Delivers `run` to the destination `lake`, and returns the directory of its partition."""
    rowfold.run("push", run.directory, "--to", rowfold.directory / "lake", *options)
    [partition] = (rowfold.directory / "lake" / run.manifest["dataset"]).glob("dt=*")
    return partition


def push_parquet(rowfold, run, *options):
    return sorted(push_run(rowfold, run, "--format", "parquet", *options).glob("part-*.parquet"))


def read_with_pyarrow(paths):
    return [row for path in paths for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()]


def read_with_duckdb(paths, condition="true", parameters=()):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        query = f"SELECT * FROM read_parquet(?, hive_partitioning = false) WHERE {condition}"
        return connection.sql(query, params=[list(map(str, paths)), *parameters]).to_arrow_table().to_pylist()


def assert_round_trip(rowfold, run, *options):
    """Asserts that both readers get the documents of `run` from Parquet. Returns the files."""
    paths, expected = push_parquet(rowfold, run, *options), convert_documents(run)
    assert read_with_pyarrow(paths) == expected
    assert read_with_duckdb(paths) == expected
    return paths


def create_validator(rowfold, run):
    schema = json.loads(rowfold.run("schema", run.directory, "--format", "json-schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def assert_documents_are_valid(rowfold, run):
    validator = create_validator(rowfold, run)
    for document in run.parse_documents():
        validator.validate(document)
