"""The schema in a manifest, and `rowfold schema`."""

import json

import pytest
import yaml

import typed_table
from harness import REPOSITORY
from harness.sources import FLAVORS
from typed_values import assert_documents_are_valid, assert_round_trip, create_validator

FORMATS_DIRECTORY = REPOSITORY / "tests" / "e2e" / "formats"
ITEM_SQL = "CREATE TABLE item (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(9) NOT NULL, created DATETIME)"
single_flavor = pytest.mark.parametrize("flavor", FLAVORS[:1])


def describe_type(node):
    """Returns a schema node in a short notation, in which `?` means nullable."""
    text = node["type"]
    if text == "decimal":
        text += f"({node['precision']},{node['scale']})"
    elif text == "struct":
        text = "{%s}" % ", ".join(f"{field['name']}: {describe_type(field)}" for field in node["fields"])
    elif text in ("list", "map"):
        text += f"<{describe_type(node.get('element') or node['value'])}>"
    return text + "?" * node["nullable"]


def test_manifest_and_spark_table_have_the_type_of_each_column(db, rowfold):
    typed_table.create_tables(db)
    rowfold.configure({"typed": typed_table.DATASET})
    run = rowfold.export()
    types = {field["name"]: field["type"] for field in run.manifest["schema"]["fields"]}
    process = rowfold.run("schema", "typed", "--format", "spark")
    ddl = process.stdout
    assert "Spark before 4.0 can lose digits of values such as those in `integer65`" in process.stderr
    assert rowfold.run("schema", run.directory, "--format", "spark", "--as", "parquet").stderr == ""
    for name, (_, expected_type, spark_type, _) in typed_table.COLUMNS.items():
        assert types[name] == expected_type
        assert f"\n  `{name}` {spark_type},\n" in ddl
    assert rowfold.run("schema", run.directory, "--format", "spark", "-c", "absent.yaml").stdout == ddl
    assert_documents_are_valid(rowfold, run)


def test_manifest_has_the_type_and_nullability_of_each_field_kind(db, rowfold):
    db.execute("CREATE TABLE t (a INT, b VARCHAR(9), note TEXT, created DATE NOT NULL, PRIMARY KEY (b, a));"
               "CREATE VIEW v AS SELECT a, b FROM t")
    join = {"join": {"a": "a"}}
    fields = {
        "a": ("a", "int32"), "b": ("b", "string"), "note": ("note", "string?"),
        "created": ("created", "date?"),
        "boolean": ({"column": "a", "as": "boolean"}, "boolean"),
        "text_boolean": ({"column": "b", "as": "boolean"}, "boolean?"),
        "number": ({"column": "b", "as": "number"}, "number?"),
        "json": ({"column": "b", "as": "json"}, "json?"),
        "uuid": ({"column": "b", "as": "uuid"}, "string?"),
        "hmac": ({"column": "created", "as": "hmac"}, "string"),
        "sql": ({"sql": "a + 1"}, "int64?"),
        "quotient": ({"sql": "a / 3"}, "decimal(38,4)?"),
        "wide": ({"sql": "CAST(a AS DECIMAL(39,0))"}, "number?"),
        "widest_decimal": ({"sql": "CAST(a AS DECIMAL(38,2))"}, "decimal(38,2)?"),
        "object": ({"fields": ["a"]}, "{a: int32}"),
        "lookup": ({"lookup": "entry", "by": ["b", "a"]}, "int32?"),
        "required": ({"one": "t", **join, "order": ["b"], "required": True, "value": "b"}, "string"),
        "view": ({"many": "v", **join, "value": "a"}, "list<int64?>"),
        "keyed": ({"many": "t", **join, "keyed_by": "a", "value": "note"}, "map<string?>"),
        "grouped": ({"many": "t", **join, "grouped_by": "b", "fields": ["a"]}, "map<list<{a: int32}>>"),
        "count": ({"many": "t", **join, "aggregate": "COUNT(*)"}, "int64?"),
        "constant": ({"constant": {"a": [1, 2], "b": 1.5, "c": None, "d": [1, "x"], "e": {}, "f": True}},
                     "{a: list<int64>, b: decimal(38,1), c: string?, d: json, e: json, f: boolean}"),
    }
    rowfold.configure({"t": {"table": "t", "fields": {name: field for name, (field, _) in fields.items()}}},
                      {"entry": {"table": "t", "value": "a"}}, hmac_key="secret")
    actual = rowfold.export().manifest["schema"]["fields"]
    assert [(field["name"], describe_type(field)) for field in actual] == [
        (name, expected) for name, (_, expected) in fields.items()]
    assert {field["name"]: field["key"] for field in actual if "key" in field} == {"b": 1, "a": 2}


def test_expressions_conversions_and_shapes_match_their_schema(db, rowfold):
    db.execute((FORMATS_DIRECTORY / "types.sql").read_text())
    config = yaml.safe_load((FORMATS_DIRECTORY / "types.yaml").read_text())
    names = ("expressions", "conversions", "field_kinds", "node_shapes")
    rowfold.configure({name: config["datasets"][name] for name in names}, config["dictionaries"])
    rowfold.run("export")
    for run in map(rowfold.read_latest_run, names):
        assert_round_trip(rowfold, run)
        assert_documents_are_valid(rowfold, run)


@single_flavor
def test_json_schema_rejects_other_documents(db, rowfold):
    db.execute(ITEM_SQL)
    rowfold.configure({"item": {"table": "item"}})
    validator = create_validator(rowfold, rowfold.export())
    document = {"id": 2 ** 64 - 1, "name": "a", "created": None}
    assert validator.is_valid(document)
    for change in ({"id": 2 ** 64}, {"id": -1}, {"name": None}, {"created": "2020-01-31"}, {"other": 1}):
        assert not validator.is_valid(document | change), change
    assert not validator.is_valid({"id": 1, "name": "a"})


@single_flavor
def test_tables_quote_names_and_location(db, rowfold):
    db.execute(ITEM_SQL)
    fields = {"a` b": "id", "select": {"fields": ["created"]}}
    rowfold.configure({"my-item": {"table": "item", "fields": fields}})
    options = ("--as", "parquet", "--location", "hdfs://nn/it's;${x}\\/")
    assert rowfold.run("schema", "my-item", "--format", "hive", *options).stdout == r"""
CREATE EXTERNAL TABLE `my_item` (
  `a`` b` DECIMAL(20,0),
  `select` STRUCT<`created`: TIMESTAMP>
)
PARTITIONED BY (`dt` STRING)
STORED AS PARQUET
LOCATION 'hdfs://nn/it\047s\073\044{x}\134/my-item'
TBLPROPERTIES ('discover.partitions' = 'true');
MSCK REPAIR TABLE `my_item` SYNC PARTITIONS;
""".lstrip()


@single_flavor
def test_name_that_a_dialect_cannot_hold_is_an_error(db, rowfold):
    db.execute(ITEM_SQL)
    nested = {"many": "item", "join": {"id": "id"}}
    cases = [
        ("spark", {"ID": "name"}, "`id` and `ID` of `case0` differ only by case"),
        ("hive", {"n": nested | {"fields": {"a": "id", "A": "id"}}}, "`n.a` and `n.A`"),
        ("spark", {"Dt": "name"}, "the partition column"),
        ("spark", {"a;b": "name"}, "`a;b`"),
        ("spark", {"_corrupt_record": "name"}, "the JSON reader reserves it"),
        ("hive", {"a.b": "name"}, "`a.b`"),
        ("hive", {"n": nested | {"fields": {"a-b": "id"}}}, "`n.a-b`"),
        ("opensearch", {"_id": "name"}, "a metadata field"),
        ("opensearch", {"id.x": "name"}, "the name of another field"),
        ("opensearch", {"a..b": "name"}, "a blank part"),
    ]
    rowfold.configure({f"case{index}": {"table": "item", "fields": {"id": "id", **fields}}
                       for index, (_, fields, _) in enumerate(cases)})
    for index, (dialect, _, message) in enumerate(cases):
        process = rowfold.run("schema", f"case{index}", "--format", dialect, status=2)
        assert message in process.stderr and process.stdout == ""


@single_flavor
def test_mapping_types_every_field(db, rowfold):
    typed_table.create_tables(db)
    rowfold.configure({"typed": typed_table.DATASET})
    mappings = json.loads(rowfold.run("schema", "typed", "--format", "opensearch").stdout)["mappings"]
    expected = {"double": "double", "uint64": "unsigned_long", "uint32": "long", "set": "text",
                "date": "date"}
    assert {name: mappings["properties"][name]["type"] for name in expected} == expected
    assert mappings["dynamic_templates"][0] == {
        "keyed.*": {"path_match": "keyed.*", "mapping": {"type": "double"}}}


@single_flavor
def test_bad_arguments_and_run_without_schema_are_errors(rowfold):
    released_run = FORMATS_DIRECTORY / "v1" / "full" / "item" / "2025-01-02"
    for options, status, message in [
        ((), 2, "--format is missing"),
        (("--format", "avro"), 2, "--format is `avro`"),
        (("--format", "hive", "--as", "orc"), 2, "--as is `orc`"),
        (("--format", "opensearch", "--location", "/x"), 2, "--location applies to"),
        (("--format", "hive"), 1, "has no schema in its manifest"),
    ]:
        assert message in rowfold.run("schema", released_run, *options, status=status).stderr


def test_resume_starts_over_if_a_column_became_narrower(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, amount BIGINT)")
    db.fill_table("t", 400, "n, 1 << 40")
    datasets = {"t": {"table": "t", "shards": 8}}
    rowfold.configure(datasets, source={"max_rows_per_second": 200}, threads=1)
    rowfold.start_export_and_wait_for_parts(1).kill()
    db.execute("UPDATE t SET amount = 1; ALTER TABLE t MODIFY amount TINYINT")
    rowfold.configure(datasets)
    assert_documents_are_valid(rowfold, rowfold.export("--resume"))
