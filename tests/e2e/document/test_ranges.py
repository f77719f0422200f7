"""Children joined on the root key are read by range, including orphans and children whose key equals the
root key but is not byte-identical."""

import pytest

ROOT_COUNT = 150
ROOT_JOIN_PATTERN = "STRAIGHT_JOIN [(]SELECT self.`[a-z]+` _rowfold_0"
# Name: (root key type, root key expression, child key type, child key expression)
KEY_CASES = {
    "case": ("VARCHAR(9) COLLATE utf8mb4_general_ci", "CONCAT('é', n)",
             "VARCHAR(9) COLLATE utf8mb4_general_ci", "CONCAT(ELT(1 + copy, 'é', 'E', 'É'), n)"),
    "padding": ("CHAR(9) CHARSET latin1", "CONCAT('k', n)",
                "VARCHAR(12) CHARSET latin1", "CONCAT('k', n, SPACE(copy))"),
    "scale": ("DECIMAL(8,1) ZEROFILL", "n", "DECIMAL(9,3)", "n"),
    "fraction": ("DATETIME", "FROM_UNIXTIME(n)", "DATETIME(3)", "FROM_UNIXTIME(n)"),
    "float": ("FLOAT", "n / 7", "FLOAT", "n / 7"),
    "binary": ("BINARY(16)", "UNHEX(MD5(n))", "VARBINARY(16)", "UNHEX(MD5(n))"),
}


def configure_unmatched_children(db, rowfold, case_name, key_definition="PRIMARY KEY (k)", join=None):
    """Every ninth root is deleted, and `where` excludes every tenth. Both tables have a column `n`."""
    root_type, root_key, child_type, child_key = KEY_CASES[case_name]
    join = join or {"k": "k"}
    db.execute(f"CREATE TABLE root (k {root_type} NOT NULL, tenant INT NOT NULL, n INT, {key_definition});"
               f"CREATE TABLE child (id CHAR(32) PRIMARY KEY, k {child_type}, tenant INT, n INT,"
               f" KEY ({', '.join(join)}))")
    db.fill_table("root", ROOT_COUNT, f"{root_key}, n % 2, n")
    db.execute("DELETE FROM root WHERE n % 9 = 0")
    for copy_index in range(3):
        db.fill_table("child", ROOT_COUNT,
                      f"MD5(CONCAT(n, '/{copy_index}')), {child_key.replace('copy', str(copy_index))}, n % 2,"
                      f" n + {copy_index}")
    children = {"many": "child", "join": join}
    rowfold.configure({"root": {"table": "root", "key": list(join), "where": "n % 10 > 0", "fields": [
        "k", "tenant",
        {"all": children | {"where": "n % 4 > 0", "fields": ["id", {"twice": {"sql": "2 * n"}}]}},
        {"last": children | {"order": ["n desc"], "limit": 2, "value": "id"}},
        {"sum": children | {"aggregate": "SUM(n)"}}]}})


def export_and_count_joins(db, rowfold):
    db.log_statements()
    run = rowfold.export()
    join_count = db.count_statements(ROOT_JOIN_PATTERN)
    run.assert_documents_equal(rowfold.build_expected())
    assert all(len(document["last"]) == 2 for document in run.parse_documents())
    return join_count


@pytest.mark.parametrize("case_name", KEY_CASES)
@pytest.mark.parametrize("derived_merge", ["on", "off"])
def test_server_join_resolves_unmatched_children(db, rowfold, case_name, derived_merge):
    configure_unmatched_children(db, rowfold, case_name)
    db.set_global("optimizer_switch", f"derived_merge={derived_merge}")
    assert export_and_count_joins(db, rowfold) >= 3


def test_server_join_resolves_unmatched_children_of_composite_key(db, rowfold):
    configure_unmatched_children(db, rowfold, "case", "PRIMARY KEY (tenant, k)",
                                 {"tenant": "tenant", "k": "k"})
    assert export_and_count_joins(db, rowfold) >= 3


def test_roots_without_unique_index_are_not_joined(db, rowfold):
    configure_unmatched_children(db, rowfold, "case", "PRIMARY KEY (n)")
    assert export_and_count_joins(db, rowfold) == 0


def export_with_extra_rows(db, rowfold, root_type, child_type, insert_sql, where="TRUE"):
    """Runs `insert_sql` after inserting enough roots for a range read. Returns the non-empty child lists by
    root key."""
    db.execute(f"CREATE TABLE root (k {root_type} PRIMARY KEY);"
               f"CREATE TABLE child (id INT PRIMARY KEY, k {child_type}, KEY (k))")
    db.fill_table("root", 40, "CONCAT('k', LPAD(n, 2, '0'))")
    db.execute(insert_sql)
    # With `limit` the server sorts the rows, and no index provides this order.
    children = {"many": "child", "join": {"k": "k"}, "order": ["id desc"], "limit": 9, "value": "id"}
    rowfold.configure({"root": {"table": "root", "where": where, "fields": ["k", {"children": children}]}})
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    return {document["k"]: document["children"] for document in run.parse_documents() if document["children"]}


@pytest.mark.parametrize("collation", ["latin7_general_ci", "cp1250_czech_cs"])
def test_child_order_is_preserved_when_equal_keys_sort_differently(db, rowfold, collation):
    sql_type = f"VARCHAR(12) COLLATE {collation}"
    insert_sql = "INSERT INTO child VALUES (1, 'k05 '), (2, 'k05'), (3, 'k05 ')"
    assert export_with_extra_rows(db, rowfold, sql_type, sql_type, insert_sql) == {"k05": [3, 2, 1]}


def test_char_root_matches_varchar_children_under_no_pad_collation(db, rowfold):
    collation = "utf8mb4_unicode_nopad_ci" if db.flavor == "mariadb" else "utf8mb4_0900_ai_ci"
    insert_sql = ("INSERT INTO root VALUES ('k05ß');"
                  "INSERT INTO child VALUES (1, 'k05ß'), (2, 'k05ss'), (3, 'K05ß'), (4, 'k05ß ')")
    sql_types = (f"{name}(12) COLLATE {collation}" for name in ("CHAR", "VARCHAR"))
    assert export_with_extra_rows(db, rowfold, *sql_types, insert_sql) == {"k05ß": [3, 2, 1]}


def test_children_of_excluded_root_with_same_unicode_key_are_omitted(db, rowfold):
    sql_type = "VARCHAR(12) COLLATE cp932_bin"
    included_key, excluded_key = "_cp932 0x6B303581E0", "_cp932 0x6B30358790"
    insert_sql = (f"INSERT INTO root VALUES ({included_key}), ({excluded_key});"
                  f"INSERT INTO child VALUES (1, {included_key}), (2, {excluded_key})")
    assert export_with_extra_rows(db, rowfold, sql_type, sql_type, insert_sql,
                                  f"k <> {excluded_key}") == {"k05≒": [1]}
