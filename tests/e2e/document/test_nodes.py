"""The exact output of every node and field kind. Each case also checks the reference builder."""

import pytest
import yaml

from harness.database import Database

SCHEMA_SQL = """
    CREATE TABLE album (id INT PRIMARY KEY, title VARCHAR(20), area_id INT, code VARCHAR(9));
    INSERT INTO album VALUES (1, 'One', 10, 'abc'), (2, '', 99, 'x'), (3, NULL, NULL, NULL);
    CREATE TABLE area (id INT PRIMARY KEY, name VARCHAR(20), code VARCHAR(9), UNIQUE (code));
    INSERT INTO area VALUES (10, 'North', 'ABC'), (20, 'South', NULL);
    CREATE TABLE video (id INT PRIMARY KEY, album_id INT, episode INT, kind VARCHAR(9), area_id INT,
                        KEY (album_id));
    INSERT INTO video VALUES (11, 1, 2, 'a', 99), (12, 1, 1, 'A', 20), (13, 1, 2, 'a', 10),
                             (14, 1, NULL, NULL, NULL), (21, 2, 1, 'b"', 99), (90, NULL, 1, 'c', 10);
    CREATE TABLE price (album_id INT, area_id INT, amount DECIMAL(4,2), PRIMARY KEY (album_id, area_id));
    INSERT INTO price VALUES (1, 20, 2), (1, 10, 1.5), (2, 10, 3)
"""
DICTIONARIES = """
    area: {table: area, value: name}
    area_row: {table: area, fields: [id, name]}
    area_by_code: {table: area, key: code, value: name}
    south: {table: area, where: id = 20, value: name}
    price: {table: price, value: amount}
    area_videos: {table: area, value: {many: video, join: {area_id: id}, value: id}}
"""
VIDEOS_NODE = "many: video, join: {album_id: id}"
AREA_NODE = "one: area, join: {id: area_id}"

# Name: (field definition, expected JSON for albums 1, 2 and 3). None means that the album is dropped.
CASES = {
    "null_and_empty_text": ("column: title", ['"One"', '""', "null"]),
    "sql": ("sql: 'self.id * 10 + area_id'", ["20", "119", "null"]),
    "sql_with_as": ("sql: 'id > 1', as: boolean", ["false", "true", "true"]),
    "sql_with_subquery": ("sql: '(SELECT MAX(id) FROM video WHERE album_id = self.id)'",
                          ["14", "21", "null"]),
    "sql_with_placeholder_characters": ("sql: \"CONCAT('?%s', id)\"", ['"?%s1"', '"?%s2"', '"?%s3"']),
    "nested_object": ("fields: {a: id, b: {fields: [area_id]}}", [
        '{"a":1,"b":{"area_id":10}}', '{"a":2,"b":{"area_id":99}}', '{"a":3,"b":{"area_id":null}}']),
    "lookup": ("lookup: area, by: area_id", ['"North"', "null", "null"]),
    "lookup_of_an_object": ("lookup: area_row, by: area_id", ['{"id":10,"name":"North"}', "null", "null"]),
    "lookup_follows_the_collation": ("lookup: area_by_code, by: code", ['"North"', "null", "null"]),
    "lookup_by_two_columns": ("lookup: price, by: [id, area_id]", ["1.50", "null", "null"]),
    "lookup_with_children": ("lookup: area_videos, by: area_id", ["[13,90]", "null", "null"]),
    "lookup_with_where": (f"{VIDEOS_NODE}, value: {{lookup: south, by: area_id}}",
                          ['[null,"South",null,null]', "[null]", "[]"]),
    "lookup_required": ("lookup: area, by: area_id, required: true", ['"North"', None, None]),
    "one": (AREA_NODE, ['{"id":10,"name":"North","code":"ABC"}', "null", "null"]),
    "one_with_where": (f"{AREA_NODE}, where: id <> 10, value: name", ["null", "null", "null"]),
    "one_follows_the_collation": ("one: area, join: {code: code}, value: id", ["10", "null", "null"]),
    "one_by_two_columns": ("one: price, join: {album_id: id, area_id: area_id}, value: amount",
                           ["1.50", "null", "null"]),
    "one_selected_by_order": ("one: video, join: {album_id: id}, order: [episode desc], value: id",
                              ["11", "21", "null"]),
    "one_required": (f"{AREA_NODE}, required: true, value: name", ['"North"', None, None]),
    "required_accepts_a_null_value": (f"{AREA_NODE}, required: true, value: {{sql: 'NULL'}}",
                                      ["null", None, None]),
    "required_in_a_nested_object": (f"fields: {{a: {{{AREA_NODE}, required: true, value: id}}}}",
                                    ['{"a":10}', None, None]),
    "many_in_primary_key_order": (f"{VIDEOS_NODE}, value: id", ["[11,12,13,14]", "[21]", "[]"]),
    "many_of_objects": ("many: price, join: {album_id: id}, fields: ['*'], omit: [album_id]", [
        '[{"area_id":10,"amount":1.50},{"area_id":20,"amount":2.00}]',
        '[{"area_id":10,"amount":3.00}]', "[]"]),
    "many_ordered": (f"{VIDEOS_NODE}, order: [episode], value: id", ["[14,12,11,13]", "[21]", "[]"]),
    "many_ordered_by_two_columns": (f"{VIDEOS_NODE}, order: [episode, id desc], value: id",
                                    ["[14,12,13,11]", "[21]", "[]"]),
    "many_limited_for_each_parent": (f"{VIDEOS_NODE}, limit: 2, value: id", ["[11,12]", "[21]", "[]"]),
    "many_where_with_or": (f"{VIDEOS_NODE}, where: id = 12 OR self.id > 20, value: id",
                           ["[12]", "[21]", "[]"]),
    "many_by_nullable_column": ("many: video, join: {area_id: area_id}, value: id",
                                ["[13,90]", "[11,21]", "[]"]),
    "many_self_join": ("many: album, join: {id: id}, value: id", ["[1]", "[2]", "[3]"]),
    "dropped_rows_do_not_count_for_limit": (
        f"{VIDEOS_NODE}, limit: 2, value: {{{AREA_NODE}, required: true, value: id}}",
        ["[20,10]", "[]", "[]"]),
    "dropped_rows_do_not_count_for_one": (
        "one: video, join: {album_id: id}, order: [id], value: {lookup: area, by: area_id, required: true}",
        ['"South"', "null", "null"]),
    "dropped_rows_do_not_count_for_keyed_by": (
        f"{VIDEOS_NODE}, keyed_by: kind, value: {{lookup: area, by: area_id, required: true}}",
        ['{"A":"South","a":"North"}', "{}", "{}"]),
    "keyed_by": (f"{VIDEOS_NODE}, keyed_by: kind, value: id", ['{"a":11,"A":12}', r'{"b\"":21}', "{}"]),
    "keyed_by_a_number": (f"{VIDEOS_NODE}, keyed_by: episode, order: [id desc], value: id",
                          ['{"2":13,"1":12}', '{"1":21}', "{}"]),
    "keyed_by_a_lookup": (f"{VIDEOS_NODE}, keyed_by: {{lookup: area, by: area_id}}, value: id",
                          ['{"South":12,"North":13}', "{}", "{}"]),
    "grouped_by": (f"{VIDEOS_NODE}, grouped_by: kind, value: id",
                   ['{"a":[11,13],"A":[12]}', r'{"b\"":[21]}', "{}"]),
    "count": (f"{VIDEOS_NODE}, aggregate: 'COUNT(*)'", ["4", "1", "0"]),
    "sum_with_where": (f"{VIDEOS_NODE}, where: id < 20, aggregate: 'SUM(episode)'", ["5", "null", "null"]),
    "aggregate_of_no_rows": (f"{VIDEOS_NODE}, aggregate: 'COALESCE(MAX(id), -1)'", ["14", "21", "-1"]),
}


@pytest.fixture(autouse=True)
def album_tables(db):
    db.execute(SCHEMA_SQL)


def export_lines(rowfold, datasets, dictionaries=None):
    rowfold.configure(datasets, dictionaries)
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    return run.lines


@pytest.mark.parametrize("case_name", CASES)
def test_field_renders_expected_json(rowfold, case_name):
    field, expected_values = CASES[case_name]
    used_dictionaries = {name: node for name, node in yaml.safe_load(DICTIONARIES).items()
                         if f"lookup: {name}," in field}
    lines = export_lines(rowfold, f"album: {{table: album, fields: {{id: id, v: {{{field}}}}}}}",
                         used_dictionaries)
    assert lines == [f'{{"id":{n},"v":{value}}}' for n, value in enumerate(expected_values, 1) if value]


def test_omitted_fields_select_all_columns(rowfold):
    assert export_lines(rowfold, "album: {table: album, where: id = 1}") == [
        '{"id":1,"title":"One","area_id":10,"code":"abc"}']


def test_output_order_follows_definition_order(rowfold):
    dataset = """
        album: {table: album, where: id = 1, omit: [code, title], fields: [code, {z: id, a: title}, '*']}
    """
    assert export_lines(rowfold, dataset) == ['{"code":"abc","z":1,"a":"One","id":1,"area_id":10}']


def test_special_characters_in_names_are_quoted_in_sql_and_json(db, rowfold):
    db.execute("CREATE TABLE `order` (`key` INT PRIMARY KEY, `a``b\"é` INT);"
               "INSERT INTO `order` VALUES (1, 2)")
    assert export_lines(rowfold, "orders: {table: order}") == [r'{"key":1,"a`b\"é":2}']


def test_view_with_explicit_key_is_exported(db, rowfold):
    db.execute("CREATE VIEW titled AS SELECT id, title FROM album WHERE title IS NOT NULL")
    assert export_lines(rowfold, "titled: {table: titled, key: id, shards: 2}") == [
        '{"id":1,"title":"One"}', '{"id":2,"title":""}']


def test_table_in_another_database_can_be_joined(server, rowfold):
    with Database(server) as other_database:
        other_database.execute(
            "CREATE TABLE area (id INT PRIMARY KEY, remote INT); INSERT INTO area VALUES (10, 7)")
        field = {"one": f"{other_database.name}.area", "join": {"id": "area_id"}, "value": "remote"}
        dataset = {"table": "album", "where": "id = 1", "fields": ["id", {"remote": field}]}
        assert export_lines(rowfold, {"album": dataset}) == ['{"id":1,"remote":7}']


def test_nodes_nest_to_depth_16(rowfold):
    field = "title"
    for _ in range(15):
        field = {"many": "album", "join": {"id": "id"}, "value": field}
    dataset = {"table": "album", "where": "id = 1", "fields": {"id": "id", "v": field}}
    assert export_lines(rowfold, {"album": dataset}) == ['{"id":1,"v":' + "[" * 15 + '"One"' + "]" * 15 + "}"]


def test_text_joins_and_lookups_follow_server_collation(db, rowfold):
    db.execute("""
        CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(9)) COLLATE utf8mb4_unicode_ci;
        CREATE TABLE c (code VARCHAR(9) PRIMARY KEY, n INT) COLLATE utf8mb4_unicode_ci;
        INSERT INTO p VALUES (1, 'abc'), (2, 'Àbc'), (3, 'ss'), (4, ' abc');
        INSERT INTO c VALUES ('ABC ', 7), ('ß', 8)""")
    lines = export_lines(rowfold, """
        p:
          table: p
          fields: {id: id, m: {many: c, join: {code: code}, value: n}, d: {lookup: c, by: code}}
    """, "c: {table: c, value: n}")
    assert lines == ['{"id":1,"m":[7],"d":7}', '{"id":2,"m":[7],"d":7}', '{"id":3,"m":[8],"d":8}',
                     '{"id":4,"m":[],"d":null}']


def test_signed_and_unsigned_with_the_same_bits_do_not_join(db, rowfold):
    db.execute("""
        CREATE TABLE p (id BIGINT PRIMARY KEY); INSERT INTO p VALUES (-1), (1);
        CREATE TABLE c (id BIGINT UNSIGNED PRIMARY KEY); INSERT INTO c VALUES (1), (18446744073709551615)""")
    lines = export_lines(rowfold, """
        p: {table: p, fields: {id: id, m: {many: c, join: {id: id}, value: id}, d: {lookup: c, by: id}}}
    """, "c: {table: c, value: id}")
    assert lines == ['{"id":-1,"m":[],"d":null}', '{"id":1,"m":[1],"d":1}']
