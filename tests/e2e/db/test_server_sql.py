"""SQL that the server evaluates for rowfold uses indexes and is correct, or fails with the cause."""

import pytest

ROW_COUNT = 6000


@pytest.mark.parametrize("parent_type, child_type, key_expression", [
    ("VARCHAR(32) COLLATE utf8mb4_unicode_ci", None, "MD5(n)"),
    ("CHAR(32) CHARSET latin1", "VARCHAR(32)", "MD5(n)"),
    ("VARCHAR(32) COLLATE utf8mb4_general_ci", "VARCHAR(32) CHARSET utf8mb3", "MD5(n)"),
    ("BINARY(16)", None, "UNHEX(MD5(n))"),
    ("DATETIME", None, "'2020-01-01' + INTERVAL n DIV 3 SECOND"),
    ("ENUM('z', 'a', 'm')", None, "ELT(1 + n % 3, 'z', 'a', 'm')"),
], ids=["collated", "widened", "narrowed", "binary", "datetime", "enum"])
def test_keys_and_joins_of_any_type_use_indexes(db, rowfold, parent_type, child_type, key_expression):
    if db.flavor == "mysql" and "utf8mb3" in (child_type or ""):
        pytest.skip("only MariaDB can search a utf8mb3 index for utf8mb4 text")
    db.execute(f"CREATE TABLE p (k {parent_type}, n INT, PRIMARY KEY (k, n));"
               f"CREATE TABLE c (id INT PRIMARY KEY, k {child_type or parent_type}, n INT, KEY (k, n))")
    db.fill_table("p", ROW_COUNT, f"{key_expression}, n")
    db.fill_table("c", ROW_COUNT, f"n, {key_expression}, n")
    rowfold.configure("p: {table: p, shards: 60, fields: ['*', c: {many: c, join: {k: k, n: n}, value: id}]}")
    initial_rows_read = db.count_rows_read()
    documents = rowfold.export().parse_documents()
    # A scan of either table for each shard would add 60 reads per row.
    assert db.count_rows_read() - initial_rows_read < 25 * ROW_COUNT
    assert len(documents) == ROW_COUNT and all(document["c"] == [document["n"]] for document in documents)


def test_join_of_incompatible_collations_reports_config_line(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a CHAR(9) COLLATE utf8mb4_general_ci,"
               "b CHAR(9) COLLATE utf8mb4_unicode_ci)")
    rowfold.configure("t: {table: t, fields: [id, same: {many: t, join: {b: a}}]}")
    error = rowfold.run("export", status=2).stderr
    assert "rowfold.yaml:" in error and "t.same.join" in error and "collation" in error


def test_window_function_is_rejected_outside_a_subquery(db, rowfold):
    dataset = db.create_items(3)
    rowfold.configure({"item": dataset | {"fields": ["id", {"n": {"sql": "ROW_NUMBER() OVER ()"}}]}})
    assert "window function" in rowfold.run("export", status=2).stderr
    count_subquery = "SELECT COUNT(*) OVER () FROM item LIMIT 1"
    rowfold.configure({"item": dataset | {"fields": ["id", {"n": {"sql": count_subquery}}]}})
    assert rowfold.run("show", "item", 2).stdout == '{"id":2,"n":3}\n'


def test_value_over_max_allowed_packet_fails_the_export(db, rowfold):
    dataset = db.create_items(3)
    db.set_global("max_allowed_packet", 1 << 20)
    rowfold.configure({"item": dataset | {"fields": ["id", {"big": {"sql": "REPEAT(body, id * 20000)"}}]}})
    assert "max_allowed_packet" in rowfold.run("export", status=1).stderr
    rowfold.assert_nothing_published()


def test_conversion_warning_does_not_fail_the_export(db, rowfold):
    dataset = db.create_items(1, "'12 kg'")
    rowfold.configure({"item": dataset | {"fields": ["id", {"weight": {"sql": "body + 0"}}]}})
    assert rowfold.export().lines == ['{"id":1,"weight":12}']
