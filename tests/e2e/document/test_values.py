"""The exact output of every value rule. Each case also checks the reference builder."""

import json
import random
import struct

import pytest

from harness.feed import Feed
from harness.reference_values import format_shortest_float32

UUID = "00112233-4455-6677-8899-aabbccddeeff"

# Name: (column type, `as`, {SQL literal: JSON text}). NULL is added to each.
CASES = {
    "tinyint": ("TINYINT", None, {"-128": "-128", "0": "0", "127": "127"}),
    "boolean_is_a_number": ("BOOLEAN", None, {"TRUE": "1"}),
    "mediumint": ("MEDIUMINT", None, {"-8388608": "-8388608", "8388607": "8388607"}),
    "int_unsigned": ("INT UNSIGNED", None, {"4294967295": "4294967295"}),
    "bigint": ("BIGINT", None, {str(n): str(n) for n in (-2 ** 63, 2 ** 53 + 1, 2 ** 63 - 1)}),
    "bigint_unsigned": ("BIGINT UNSIGNED", None, {str(n): str(n) for n in (2 ** 63, 2 ** 64 - 1)}),
    "zerofill": ("INT(6) ZEROFILL", None, {"42": "42", "0": "0"}),
    "bit": ("BIT(1)", None, {"0": "0", "1": "1"}),
    "wide_bit": ("BIT(64)", None, {"258": "258", "0xFFFFFFFFFFFFFFFF": "18446744073709551615"}),
    "year": ("YEAR", None, {"2155": "2155", "0": "0"}),
    "decimal_preserves_scale": ("DECIMAL(6,2)", None, {"1.5": "1.50", "-0.05": "-0.05", "0": "0.00"}),
    "decimal_with_38_digits": ("DECIMAL(38,0)", None, {"9" * 38: "9" * 38, "-" + "9" * 38: "-" + "9" * 38}),
    "decimal_zerofill": ("DECIMAL(6,2) ZEROFILL", None, {"1.5": "1.50", "0.5": "0.50"}),
    "text": ("VARCHAR(40)", None, {
        "''": '""', "'null'": '"null"', "' a '": '" a "', "'é中🎬'": '"é中🎬"',
        r"""'"\\/'""": r'"\"\\/"', "X'080C0A0D09'": r'"\b\f\n\r\t"', "X'00011F'": r'"\u0000\u0001\u001f"',
        "X'7FE280A8'": '"\x7f\u2028"'}),
    "char_padding_is_stripped": ("CHAR(5)", None, {"'a  '": '"a"'}),
    "binary_collation_is_text": ("VARCHAR(5) COLLATE utf8mb4_bin", None, {"'é'": '"é"'}),
    "latin1": ("TEXT CHARSET latin1", None, {"X'E980'": '"é€"'}),
    "gbk": ("VARCHAR(9) CHARSET gbk", None, {"X'D6D0CEC4'": '"中文"', "X'D55C'": '"誠"'}),
    "utf16": ("VARCHAR(9) CHARSET utf16", None, {"'a🎬'": '"a🎬"'}),
    "enum": ("ENUM('b','1','é')", None, {"'é'": '"é"', "'1'": '"1"'}),
    "set": ("SET('b','a','\"')", None, {"''": "[]", "'a'": '["a"]', "'a,\",b'": r'["b","a","\""]'}),
    "uuid": ("UUID", None, {f"'{UUID}'": f'"{UUID}"'}),
    "inet6": ("INET6", None, {"'2001:db8::1'": '"2001:db8::1"'}),
    "date": ("DATE", None, {"'2020-01-31'": '"2020-01-31"', "'0001-01-01'": '"0001-01-01"',
                            "'0000-00-00'": "null"}),
    "time": ("TIME", None, {f"'{time_text}'": f'"{time_text}"'
                            for time_text in ("-838:59:59", "00:00:00", "08:05:01", "100:00:00")}),
    "time_fraction": ("TIME(2)", None, {"'-00:00:00.5'": '"-00:00:00.50"'}),
    "datetime": ("DATETIME", None, {"'2020-01-31 08:00:00'": '"2020-01-31T08:00:00"',
                                    "'0000-00-00 00:00:00'": "null"}),
    "datetime_fraction": ("DATETIME(4)", None, {"'2020-01-31 08:00:00'": '"2020-01-31T08:00:00.0000"',
                                                "'2020-01-31 08:00:00.012'": '"2020-01-31T08:00:00.0120"',
                                                "'0000-00-00 00:00:00'": "null"}),
    "timestamp": ("TIMESTAMP", None, {"'2020-01-31 08:00:00'": '"2020-01-31T08:00:00Z"',
                                      "'0000-00-00 00:00:00'": "null"}),
    "timestamp_fraction": ("TIMESTAMP(6)", None, {"'1970-01-01 00:00:01'": '"1970-01-01T00:00:01.000000Z"'}),
    "json": ("JSON", None, {
        r"""'{ "a" : [1,\n\t2.5, null],\r\n "b": " x \\" y " }'""": r'{"a":[1,2.5,null],"b":" x \" y "}',
        "'18446744073709551615'": "18446744073709551615", "'\"é\"'": '"é"', "' [ ] '": "[]"}),
    "binary": ("VARBINARY(9)", None, {
        "X''": '""', "X'00'": '"AA=="', "X'FFFE'": '"//4="', "'abc'": '"YWJj"'}),
    "binary_padding_is_preserved": ("BINARY(3)", None, {"'a'": '"YQAA"'}),
    "long_blob_is_one_line": ("BLOB", None, {"REPEAT('abc', 999)": '"%s"' % ("YWJj" * 999)}),
    "as_string_integer": ("BIGINT UNSIGNED", "string", {str(2 ** 64 - 1): f'"{2 ** 64 - 1}"'}),
    "as_string_decimal": ("DECIMAL(6,2)", "string", {"1.5": '"1.50"'}),
    "as_string_datetime": ("DATETIME", "string", {"'0000-00-00 00:00:00'": '"0000-00-00 00:00:00"',
                                                  "'2020-01-31 08:00:00'": '"2020-01-31 08:00:00"'}),
    "as_string_set": ("SET('a','b')", "string", {"'a,b'": '"a,b"'}),
    "as_string_json": ("JSON", "string", {"'[1, 2]'": '"[1, 2]"'}),
    "as_string_binary": ("BLOB", "string", {"X'C3A922'": r'"é\""'}),
    "as_number": ("VARCHAR(60)", "number", {
        "'12'": "12", "' -1.50 '": "-1.50", "'+007'": "7", "'000'": "0", "'.5'": "0.5", "'-.5'": "-0.5",
        "'5.'": "5", "'1e3'": "1e3", f"'{'9' * 50}'": "9" * 50,
        **{f"'{text}'": "null" for text in ("", "x", "12x", "1 2", "-", ".", "1e", "0x1F", "NaN", "1,5")}}),
    "as_boolean_number": ("INT", "boolean", {"0": "false", "1": "true", "-7": "true"}),
    "as_boolean_decimal": ("DECIMAL(3,2)", "boolean", {"0": "false", "0.01": "true"}),
    "as_boolean_bit": ("BIT(1)", "boolean", {"0": "false", "1": "true"}),
    "as_boolean_text": ("VARCHAR(9)", "boolean", {
        "'1'": "true", "'0'": "false", "' Yes '": "true", "'NO'": "false", "'true'": "true",
        "'False'": "false", "''": "null", "'2'": "null", "'y'": "null"}),
    "as_boolean_enum": ("ENUM('no','yes')", "boolean", {"'no'": "false", "'yes'": "true"}),
    "as_json_preserves_source_text": ("TEXT", "json", {
        r"""'{"b": 1.50, "a": [1E5, "\\u00e9"], "b": 2}'""": r'{"b":1.50,"a":[1E5,"\u00e9"],"b":2}'}),
    "as_json_invalid_is_a_string": ("TEXT", "json", {
        f"'{text}'": json.dumps(text)
        for text in ("", '{"a":1.}', "[1,]", "[1 2]", "01", "{} x", "tru", "NaN", '"open', '"a\nb"', "[[]")}),
    "as_hex": ("VARBINARY(9)", "hex", {"X'00ABFF'": '"00abff"', "X''": '""'}),
    "as_uuid_bytes": ("VARBINARY(20)", "uuid", {f"X'{UUID.replace('-', '')}'": f'"{UUID}"', "X'01'": "null"}),
    "as_uuid_text": ("VARCHAR(40)", "uuid", {f"'{UUID}'": f'"{UUID}"', "'no uuid'": "null"}),
}
MARIADB_ONLY_CASES = ("uuid", "inet6")


def export_values(db, rowfold, sql_type, literals, conversion=None):
    """Returns the exported JSON text of each of `literals`."""
    rows = ", ".join(f"({n}, {literal})" for n, literal in enumerate(literals))
    db.execute(f"CREATE TABLE t (id INT PRIMARY KEY, v {sql_type} NULL); INSERT INTO t VALUES {rows}")
    field = {"column": "v", "as": conversion} if conversion else "v"
    rowfold.configure({"t": {"table": "t", "fields": {"id": "id", "v": field}}})
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    return [line.partition('"v":')[2][:-1] for line in run.lines]


@pytest.mark.parametrize("case_name", CASES)
def test_value_renders_expected_json(db, rowfold, case_name):
    if case_name in MARIADB_ONLY_CASES and db.flavor != "mariadb":
        pytest.skip("requires MariaDB")
    sql_type, conversion, values = CASES[case_name]
    assert export_values(db, rowfold, sql_type, [*values, "NULL"], conversion) == [*values.values(), "null"]


def test_float_uses_shortest_round_trip_text(db, rowfold):
    shortest_literals = ["0", "0.1", "16777216", "1.2345678", "-3.4e38", "1e-38"]
    assert (list(map(float, export_values(db, rowfold, "FLOAT", shortest_literals)))
            == list(map(float, shortest_literals)))


def test_float_uses_shortest_text_across_its_range(db, rowfold):
    rng = random.Random(1)
    values = [struct.unpack("f", struct.pack("I", rng.randrange(0x7F000000)))[0] for _ in range(2000)]
    actual = export_values(db, rowfold, "FLOAT", [f"{value:.17e}" for value in values])
    assert list(map(float, actual)) == [float(format_shortest_float32(value)) for value in values]


def test_double_uses_shortest_round_trip_text(db, rowfold):
    shortest_literals = ["0.1", "3", "1e21", "0.30000000000000004", "-1.7976931348623157e308", "5e-324"]
    actual = export_values(db, rowfold, "DOUBLE", shortest_literals)
    assert list(map(float, actual)) == list(map(float, shortest_literals))
    assert actual[0] == "0.1"


def test_characters_are_escaped_at_every_offset(db, rowfold):
    # Covers the block boundaries of the vectorized scan.
    texts = ["a" * prefix_length + special_character + "é" * suffix_length
             for special_character in '"\\\n\x1f' for prefix_length in range(70) for suffix_length in (0, 17)]
    actual = export_values(db, rowfold, "TEXT", [f"X'{text.encode().hex()}'" for text in texts])
    assert actual == [json.dumps(text, ensure_ascii=False) for text in texts]


def test_binary_as_string_replaces_invalid_utf8(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v BLOB); INSERT INTO t VALUES (1, X'61FF62E4')")
    rowfold.configure("t: {table: t, fields: [id, {v: {column: v, as: string}}]}")
    assert rowfold.export().parse_documents() == [{"id": 1, "v": "a\ufffdb\ufffd"}]


def test_geometry_is_geojson(db, rowfold):
    geometries = ["POINT(1, 2.5)", "ST_GeomFromText('LINESTRING(0 0, 1 1)')", "NULL"]
    assert list(map(json.loads, export_values(db, rowfold, "GEOMETRY", geometries))) == [
        {"type": "Point", "coordinates": [1, 2.5]},
        {"type": "LineString", "coordinates": [[0, 0], [1, 1]]},
        None,
    ]


def test_timestamp_is_utc_and_datetime_is_unchanged_in_any_time_zone(db, rowfold):
    db.execute("""CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP NULL, dt DATETIME);
                  SET time_zone = '+08:00';
                  INSERT INTO t VALUES (1, '2020-01-31 08:00:00', '2020-01-31 08:00:00')""")
    db.set_global("time_zone", "+08:00")
    rowfold.configure("t: {table: t, fields: ['*', {hour: {sql: HOUR(ts)}}]}", timezone="America/Lima")
    expected_line = '{"id":1,"ts":"2020-01-31T00:00:00Z","dt":"2020-01-31T08:00:00","hour":0}'
    assert rowfold.export().lines == [expected_line]
    assert rowfold.run("show", "t", "1", environment={"TZ": "Asia/Tokyo"}).stdout == expected_line + "\n"


def test_vector_is_an_array_of_floats_in_export_show_and_feed(db, rowfold):
    if db.flavor != "mysql" or int(db.execute("SELECT VERSION()")[0][0].partition(".")[0]) < 9:
        pytest.skip("requires MySQL 9")
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(3), n INT);"
               "INSERT INTO t VALUES (1, STRING_TO_VECTOR('[0.1, -2, 3e20]'), 7), (2, NULL, 8)")
    feed = Feed(rowfold)
    # Only a select list of plain columns uses the binary protocol.
    feed.initialize({"t": {"table": "t"}, "expression": {"table": "t", "fields": [
        "id", {"v": {"sql": "COALESCE(v)"}, "text": {"column": "v", "as": "string"}}]}})
    expected_lines = ['{"id":1,"v":[0.1,-2,3e20],"n":7}', '{"id":2,"v":null,"n":8}']
    assert rowfold.read_latest_run("t").lines == expected_lines
    assert rowfold.run("show", "t", 1, 2).stdout.splitlines() == expected_lines
    assert rowfold.read_latest_run("expression").lines[0] == (
        '{"id":1,"v":[0.1,-2,3e20],"text":"[0.1,-2,3e20]"}')

    db.execute("UPDATE t SET v = STRING_TO_VECTOR('[1.5]') WHERE id = 2")
    feed.run_once()
    assert [message.text for message in feed.read_messages("t")] == ['{"id":2,"v":[1.5],"n":8}']

    rowfold.configure("t: {table: t, key: v}")
    assert "the vector `v` cannot be a key or a join" in rowfold.run("export", status=2).stderr
    assert feed.find_sweep_log_lines() == []
