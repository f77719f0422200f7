"""Configuration loading. An error reports the file, the line and a hint, and exits with status 2."""

import pytest

from harness.runs import Run

VALID_CONFIG = """\
source:
  socket: ${DB_SOCKET}
  user: ${DB_USER:-root}
  database: ${DB_NAME}
threads: 2
dictionaries:
  area: {table: area, value: name}
datasets:
  album:
    table: album
    shards: 2
    fields:
      id: id
      title: title
      area: {lookup: area, by: area_id}
      videos: {many: video, join: {album_id: id}, order: [episode], value: id}
"""
DEEPLY_NESTED_FIELD = "{many: album, join: {id: id}, value: " * 20 + "id" + "}" * 20

# Name: (valid text, replacement, substrings expected in the error). The error is on the last changed line.
ERROR_CASES = {
    "unknown_key": ("threads:", "treads:", ["treads", "threads"]),
    "unknown_source_key": ("  user:", "  usr:", ["usr", "user"]),
    "unknown_dataset_key": ("shards:", "shard:", ["shards"]),
    "unknown_field_key": ("order:", "ordr:", ["ordr", "order"]),
    "duplicate_key": ("threads: 2", "threads: 2\nthreads: 3", ["threads"]),
    "duplicate_field": ("title: title", "title: title\n      title: id", ["title"]),
    "invalid_yaml": ("threads: 2", "threads: 2: 3", []),
    "no_break_space": ("threads: 2", "threads:\u00a02", ["no-break space"]),
    "nul": ("${DB_USER:-root}", '"root\\0x"', ["NUL"]),
    "not_a_number": ("threads: 2", "threads: many", ["threads"]),
    "zero_threads": ("threads: 2", "threads: 0", ["threads"]),
    "zero_shards": ("shards: 2", "shards: 0", ["shards"]),
    "unknown_compression": ("threads: 2", "compression: zip", ["gzip"]),
    "gzip_level": ("threads: 2", "compression: gzip:10", ["gzip:9"]),
    "invalid_size": ("threads: 2", "max_document: huge", ["max_document"]),
    "unknown_zone": ("threads: 2", "timezone: Mars/Olympus", ["Mars/Olympus"]),
    "unknown_tls": ("user: ${DB_USER:-root}", "tls: maybe", ["verify"]),
    "unset_variable": ("${DB_USER:-root}", "${UNSET_VARIABLE}", ["UNSET_VARIABLE"]),
    "unknown_table": ("table: album", "table: albun", ["albun", "album"]),
    "unknown_child_table": ("many: video", "many: vidoe", ["vidoe", "`video`"]),
    "unknown_column": ("title: title", "name: titel", ["titel", "title"]),
    "unknown_join_column": ("{album_id: id}", "{album: id}", ["album_id"]),
    "unknown_order_column": ("[episode]", "[episod desc]", ["episode"]),
    "unknown_by_column": ("by: area_id", "by: areaid", ["area_id"]),
    "unknown_dictionary": ("area: {lookup: area", "region: {lookup: aera", ["aera", "area"]),
    "unknown_dictionary_column": ("value: name", "value: nmae", ["nmae", "name"]),
    "unknown_conversion": ("title: title", "title: {column: title, as: bool}", ["boolean"]),
    "by_length_mismatch": ("by: area_id", "by: [area_id, id]", ["by"]),
    "missing_join": ("join: {album_id: id}, ", "", ["join"]),
    "fields_and_value": ("value: id}", "value: id, fields: [id]}", ["fields", "value"]),
    "conflicting_field_kinds": ("title: title", "title: {column: title, sql: '1'}", ["column", "sql"]),
    "ambiguous_one": ("many: video, join: {album_id: id}, order: [episode]",
                      "one: video, join: {album_id: id}", ["order"]),
    "invalid_sql": ("title: title", "title: {sql: 'nonexistent + 1'}", ["nonexistent"]),
    "invalid_where": ("shards: 2", "where: nonexistent = 1", ["nonexistent"]),
    "too_deep": ("title: title", f"deep: {DEEPLY_NESTED_FIELD}", ["16"]),
}
# These errors apply to an entire dataset, so any of its lines may be reported.
DATASET_ERROR_CASES = {
    "key_not_in_fields": ("      id: id\n", "", ["key", "id"]),
    "view_without_key": ("table: album", "table: album_view", ["key"]),
    "missing_table": ("    table: album\n", "", ["table"]),
}


@pytest.fixture
def environment(db):
    db.execute("""
        CREATE TABLE area (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE album (id INT PRIMARY KEY, title TEXT, area_id INT);
        CREATE TABLE video (id INT PRIMARY KEY, album_id INT, episode INT, KEY (album_id));
        CREATE VIEW album_view AS SELECT * FROM album;
        INSERT INTO album VALUES (1, 'One', NULL)""")
    return {"DB_SOCKET": str(db.server.socket), "DB_NAME": db.name}


def export_with_invalid_config(rowfold, environment, valid_text, invalid_text, expected_substrings):
    assert VALID_CONFIG.count(valid_text) == 1
    rowfold.config_path.write_text(VALID_CONFIG.replace(valid_text, invalid_text))
    export = rowfold.run("export", status=2, environment=environment)
    assert [substring for substring in expected_substrings if substring not in export.stderr] == [], (
        export.stderr)
    assert export.stdout == ""
    rowfold.assert_nothing_published("album")
    return export.stderr


@pytest.mark.parametrize("case_name", ERROR_CASES)
def test_config_error_reports_file_line_and_hint(rowfold, environment, case_name):
    valid_text, invalid_text, expected_substrings = ERROR_CASES[case_name]
    line_number = 1 + (VALID_CONFIG[:VALID_CONFIG.index(valid_text)] + invalid_text).count("\n")
    assert f"rowfold.yaml:{line_number}:" in export_with_invalid_config(rowfold, environment, valid_text,
                                                                        invalid_text, expected_substrings)


@pytest.mark.parametrize("case_name", DATASET_ERROR_CASES)
def test_dataset_error_reports_a_line_of_the_dataset(rowfold, environment, case_name):
    error = export_with_invalid_config(rowfold, environment, *DATASET_ERROR_CASES[case_name])
    assert any(f"rowfold.yaml:{line_number}:" in error for line_number in range(9, 17)), error


def test_variables_are_expanded_and_paths_are_relative_to_config_file(rowfold, environment):
    directory = rowfold.directory / "subdirectory"
    directory.mkdir()
    (directory / "other.yaml").write_text(VALID_CONFIG + "data_dir: out/${DB_NAME}-${UNSET_VARIABLE:-runs}\n")
    rowfold.run("export", "-c", "subdirectory/other.yaml", environment=environment)
    run = Run(directory / "out" / f"{environment['DB_NAME']}-runs" / "full" / "album" / "latest")
    assert run.lines == ['{"id":1,"title":"One","area":null,"videos":[]}']


def test_missing_config_file_is_reported(rowfold):
    assert "absent.yaml" in rowfold.run("export", "-c", "absent.yaml", status=2).stderr


@pytest.mark.parametrize("text", ["", "- a list\n", "source: {socket: absent.socket}\n"])
def test_config_without_datasets_is_rejected(rowfold, text):
    rowfold.config_path.write_text(text)
    assert "rowfold.yaml" in rowfold.run("export", status=2).stderr


@pytest.mark.parametrize("arguments", [["exprot"], ["export", "--nonexistent"], ["export", "nonexistent"]],
                         ids=" ".join)
def test_usage_error_reports_the_argument(rowfold, environment, arguments):
    rowfold.config_path.write_text(VALID_CONFIG)
    assert arguments[-1] in rowfold.run(*arguments, status=2, environment=environment).stderr
