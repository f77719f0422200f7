"""`as: hmac` and `constant` fields. The random definitions cover their positions in a document."""

import hmac
import json

import pytest

from harness.feed import Feed
from harness.service import Service

HMAC_KEY = "s3cret-pepper-é"
BODY_HMAC = {"column": "body", "as": "hmac"}


def compute_hmac(message, key=HMAC_KEY):
    return hmac.new(key.encode(), message, "sha256").hexdigest()


def build_datasets(**fields):
    return {"item": {"table": "item", "fields": {"id": "id", **fields}}}


def configure_yaml_field(rowfold, field_yaml):
    rowfold.configure(build_datasets(v="FIELD"))
    rowfold.config_path.write_text(rowfold.config_path.read_text().replace("FIELD", field_yaml))


def test_hmac_is_computed_over_the_text_of_each_type(db, rowfold):
    db.execute("CREATE TABLE item (id INT PRIMARY KEY, t TEXT CHARSET latin1, e TEXT, b BLOB, f FLOAT,"
               " d DOUBLE, n INT(5) ZEROFILL, dt DATETIME, missing INT);"
               "INSERT INTO item VALUES (1, 'é', '', X'FF00', 0.1, 1e21, 42, '2020-01-31 08:00:00', NULL)")
    texts = {"t": "é".encode(), "e": b"", "b": b"\xff\0", "f": b"0.1", "d": b"1e21", "n": b"42",
             "dt": b"2020-01-31 08:00:00"}
    fields = {name: {"column": name, "as": "hmac"} for name in [*texts, "missing"]}
    rowfold.configure(build_datasets(**fields), hmac_key=HMAC_KEY)
    expected = {"id": 1, **{name: compute_hmac(text) for name, text in texts.items()}, "missing": None}
    assert rowfold.export().parse_documents() == [expected]
    assert json.loads(rowfold.run("show", "item", 1).stdout) == expected


def test_spooled_children_ordered_and_keyed_by_a_hashed_column_have_no_plaintext(db, rowfold):
    db.create_items(3000)
    db.execute("CREATE TABLE child (id INT PRIMARY KEY, item_id INT, body VARCHAR(20), n INT,"
               " KEY (item_id))")
    db.fill_table("child", 30_000, "n, 1 + n * 7919 % 3000, CONCAT('plain', n), -n")
    children = {"many": "child", "join": {"item_id": "id"}, "order": ["n"], "keyed_by": BODY_HMAC,
                "value": {"column": "n", "as": "hmac"}}
    datasets = build_datasets(children=children)
    datasets["child"] = {"table": "child", "fields": {"id": "id", "item_id": "item_id", "body": BODY_HMAC,
                                                      "n": {"column": "n", "as": "hmac"}}}
    rowfold.configure(datasets, hmac_key=HMAC_KEY)
    db.log_statements()
    rowfold.run("export")
    assert db.count_statements("^SELECT [^(]*`body`.* WHERE .*`item_id` (IN|>=)") == 0
    expected_children = {compute_hmac(b"plain%d" % n): compute_hmac(b"-%d" % n)
                         for n in range(30_000, 0, -3000)}
    assert rowfold.read_latest_run("item").lines[0] == json.dumps(
        {"id": 1, "children": expected_children}, separators=(",", ":"))
    for dataset in datasets:
        assert "plain" not in "".join(rowfold.read_latest_run(dataset).lines)


def test_hmac_key_is_in_no_statement_log_output_or_file(db, rowfold):
    db.create_items(3)
    db.log_statements()
    service = Service(rowfold)
    service.configure(build_datasets(body=BODY_HMAC), hmac_key=HMAC_KEY)
    outputs = []
    for command in (["check"], ["export"], ["show", "item", 1], ["feed", "--once"]):
        process = rowfold.run(*command, "--log-level", "debug")
        outputs += [process.stdout, process.stderr]
    service.start()
    outputs.append(json.dumps(service.get_status()))
    service.stop()
    outputs.append(service.log)
    outputs += [path.read_text("latin1") for path in rowfold.data_dir.rglob("*") if path.is_file()]
    assert compute_hmac(db.execute("SELECT body FROM item WHERE id = 1")[0][0].encode()) in "".join(outputs)
    assert "s3cret" not in "".join(outputs)
    assert db.count_statements("`body`") > 0
    assert db.count_statements("s3cret") == 0


def test_changed_key_or_constant_republishes_only_the_datasets_that_use_it(db, rowfold):
    plain_dataset = db.create_items(2)
    feed = Feed(rowfold)

    def build_all_datasets(constant):
        return build_datasets(body=BODY_HMAC, version={"constant": constant}) | {"plain": plain_dataset}

    feed.initialize(build_all_datasets(1), hmac_key="first")
    fingerprints = {dataset: {rowfold.read_latest_run(dataset).manifest["definition"]}
                    for dataset in ("item", "plain")}
    for hmac_key, constant in [("second", 1), ("second", "1")]:
        feed.configure(build_all_datasets(constant), hmac_key=hmac_key)
        assert feed.run_once_and_verify().keys() == {"1", "2"}
        rowfold.run("export")
        for dataset, distinct_fingerprints in fingerprints.items():
            distinct_fingerprints.add(rowfold.read_latest_run(dataset).manifest["definition"])
    assert (len(fingerprints["item"]), len(fingerprints["plain"])) == (3, 1)
    assert feed.read_messages("plain") == []


def test_invalid_hmac_or_constant_field_is_a_usage_error(db, rowfold):
    db.create_items(1)
    self_join = {"many": "item", "join": {"id": "id"}}
    cases = [
        (build_datasets(v=BODY_HMAC), None, "needs the top-level `hmac_key`"),
        (build_datasets(v={"sql": "body", "as": "hmac"}), "", "needs the top-level `hmac_key`"),
        (build_datasets(v=BODY_HMAC), [HMAC_KEY], "hmac_key: expected one value"),
        (build_datasets(id={"column": "id", "as": "hmac"}), HMAC_KEY, "key column `id` cannot have"),
        (build_datasets(v={"column": "ID", "as": "hmac"}), HMAC_KEY, "key column `ID` cannot have"),
        ({"item": {"table": "item", "fields": ["*", {"hash": BODY_HMAC}]}}, HMAC_KEY,
         "would publish the plain value of `body`"),
        (build_datasets(v=self_join | {"keyed_by": BODY_HMAC}), HMAC_KEY,
         "would publish the plain value of `body`"),
        (build_datasets(v=self_join | {"grouped_by": {"constant": "a"}}), None, "every row the same name"),
        (build_datasets(v={"constant": 1, "as": "hmac"}), HMAC_KEY, "unknown key `as`"),
        (build_datasets(v={"constant": [float("inf")]}), None, "JSON has no number `.inf`"),
        (build_datasets(id={"constant": 1}), None, "the key column `id` must be a top-level field"),
    ]
    for datasets, hmac_key, expected_message in cases:
        rowfold.configure(datasets, hmac_key=hmac_key)
        stderr = rowfold.run("export", status=2).stderr
        assert expected_message in stderr and "rowfold.yaml:" in stderr
        assert "s3cret" not in stderr


@pytest.mark.parametrize("constant_yaml, expected_json", [
    ("", "null"),
    ("[~, Null, true, FALSE, yes, off, tRue, 2020-01-31, 1_000, 1:30, 0b1, 0x, -0x1, 1e, é]",
     '[null,null,true,false,"yes","off","tRue","2020-01-31","1_000","1:30","0b1","0x","-0x1","1e","é"]'),
    ("[+007, -.50, 1., 1E400, 0o17, 0x0, 0xFFFFFFFFFFFFFFFFFF, 123456789012345678901234567890.10]",
     f"[7,-0.50,1,1E400,15,0,{2 ** 72 - 1},123456789012345678901234567890.10]"),
    ("""{1: '1', null: "null", e: '', t: !!str true, i: !!int "5", '*': '*', n: {column: ["\\n"]}}""",
     '{"1":"1","null":"null","e":"","t":"true","i":5,"*":"*","n":{"column":["\\n"]}}'),
], ids=["null", "words", "numbers", "strings"])
def test_constant_is_typed_by_the_yaml_core_schema(db, rowfold, constant_yaml, expected_json):
    db.create_items(1)
    configure_yaml_field(rowfold, f"{{constant: {constant_yaml}}}")
    assert rowfold.run("show", "item", 1).stdout == f'{{"id":1,"v":{expected_json}}}\n'
