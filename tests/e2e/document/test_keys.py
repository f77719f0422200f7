"""Keys of every type are split into shards without missing rows, duplicates or repeated scans."""

import pytest


def test_outlier_key_does_not_unbalance_shards(db, rowfold):
    db.execute("CREATE TABLE t (id BIGINT PRIMARY KEY); INSERT INTO t VALUES (1800000000000000000)")
    db.fill_table("t", 1_000_000, "n")
    rowfold.configure("t: {table: t, shards: 16}")
    run = rowfold.export()
    assert run.lines == [f'{{"id":{n}}}' for n in [*range(1, 1_000_001), 1800000000000000000]]
    assert len(run.parts) == 16
    run.assert_parts_balanced()


def test_unsigned_keys_above_int64_max_are_exact(db, rowfold):
    keys = [start + n for start in (0, 2 ** 63 - 50, 2 ** 64 - 100) for n in range(100)]
    db.execute("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY);"
               "INSERT INTO t VALUES " + ",".join(f"({key})" for key in keys))
    rowfold.configure("t: {table: t, shards: 12, fields: [id, {same: {many: t, join: {id: id}, value: id}}]}")
    assert rowfold.export().parse_documents() == [{"id": key, "same": [key]} for key in keys]


@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_bin"])
def test_mixed_case_hex_keys_are_exported_once(db, rowfold, collation):
    db.execute(f"CREATE TABLE t (id CHAR(32) COLLATE {collation} PRIMARY KEY)")
    db.fill_table("t", 5000, "IF(n % 2, UPPER(MD5(n)), MD5(n))")
    rowfold.configure("t: {table: t, shards: 16}")
    run = rowfold.export()
    assert list(run.get_lines_by_key()) == [key for key, in db.execute("SELECT id FROM t ORDER BY id")]
    run.assert_parts_balanced()


def test_composite_key_is_split_on_all_columns_using_the_index(db, rowfold):
    row_count = 30_000
    db.execute("CREATE TABLE t (tenant VARCHAR(9), id INT, body INT, PRIMARY KEY (tenant, id))")
    db.fill_table("t", row_count, "IF(n % 100, 'big', 'Small'), n, n")
    rowfold.configure("t: {table: t, shards: 60}")
    initial_rows_read = db.count_rows_read()
    run = rowfold.export()
    # A scan for each shard would read the table at least 30 times.
    assert db.count_rows_read() - initial_rows_read < 10 * row_count
    run.assert_documents_equal(rowfold.build_expected())
    assert run.manifest["key"] == ["tenant", "id"]
    assert len(run.parts) == 60
    run.assert_parts_balanced()


@pytest.mark.parametrize("sql_type, key_expression", [
    ("VARBINARY(16)", "UNHEX(MD5(n))"),
    ("DATETIME(6)", "'2020-01-01' + INTERVAL n * 300000 MICROSECOND"),
    ("TIME", "SEC_TO_TIME(n * 5000 - 150000)"),
    ("DECIMAL(38,1)", "1000000000000000000000000000000000000 + n / 10"),
    ("FLOAT", "n / 7"),
    ("DOUBLE", "n / 7e0"),
    ("BIT(16)", "n * 200"),
    ("VARCHAR(9) CHARSET gbk", "CHAR(0xD55C + n % 2 * 0x100, 0xB0A0 + n USING gbk)"),
    ("ENUM(%s)" % ",".join(f"'{n}'" for n in range(60, 0, -1)), "n"),
], ids=lambda text: text[:9])
def test_key_of_any_type_can_be_a_shard_boundary(db, rowfold, sql_type, key_expression):
    db.execute(f"CREATE TABLE t (k {sql_type} PRIMARY KEY, n INT)")
    db.fill_table("t", 60, f"{key_expression}, n")
    rowfold.configure("t: {table: t, shards: 7}")
    run = rowfold.export()
    assert [document["n"] for document in run.parse_documents()] == [
        n for n, in db.execute("SELECT n FROM t ORDER BY k")]
    assert len(run.parts) == 7


def test_non_primary_key_orders_the_run_and_uses_its_output_name(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, slug VARCHAR(9) NOT NULL);"
               "INSERT INTO t VALUES (1, 'c'), (2, 'a'), (3, 'b')")
    rowfold.configure("t: {table: t, key: slug, shards: 2, fields: {name: slug}}")
    run = rowfold.export()
    assert run.lines == ['{"name":"a"}', '{"name":"b"}', '{"name":"c"}']
    assert run.manifest["key"] == ["name"]


@pytest.mark.parametrize("last_key, expected_causes", [("2", "duplicate|unique|twice"), ("NULL", "null")])
@pytest.mark.parametrize("shard_count", [1, 4])
def test_unindexed_key_with_a_duplicate_or_null_fails_the_export(db, rowfold, last_key, expected_causes,
                                                                 shard_count):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, k INT);"
               f"INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, {last_key})")
    rowfold.configure({"t": {"table": "t", "key": "k", "shards": shard_count}})
    error = rowfold.run("export", status=1).stderr.lower()
    assert any(cause in error for cause in expected_causes.split("|")), error
    rowfold.assert_nothing_published()


@pytest.mark.parametrize("sql_type, value_count", [("ENUM", 3), ("SET", 7)])
def test_labels_that_information_schema_cannot_encode_can_be_shard_boundaries(db, rowfold, sql_type,
                                                                              value_count):
    db.execute(f"CREATE TABLE t (k {sql_type}('😀a', '😁b', 'why?') COLLATE utf8mb4_bin, n INT,"
               "PRIMARY KEY (k, n))")
    db.fill_table("t", 300, f"1 + n % {value_count}, n")
    rowfold.configure("t: {table: t, shards: 5}")
    assert [document["n"] for document in rowfold.export().parse_documents()] == [
        n for n, in db.execute("SELECT n FROM t ORDER BY k, n")]


def test_key_with_ambiguous_unicode_mapping_fails_the_export(db, rowfold):
    db.execute("CREATE TABLE t (k VARCHAR(5) CHARSET cp932 PRIMARY KEY);"
               "INSERT INTO t VALUES (0x8790), (0x81E0), ('a')")
    rowfold.configure("t: {table: t, shards: 3}")
    assert "0x8790" in rowfold.run("export", status=1).stderr
    rowfold.assert_nothing_published()


@pytest.mark.parametrize("mutation_sql", ["", "UPDATE child SET code = UPPER(code) WHERE n % 50 = 0",
                                          "DELETE FROM parent WHERE part = 3"])
@pytest.mark.parametrize("sql_type, code_expression",
                         [("INT", "n DIV 10"), ("VARCHAR(40)", "CONCAT('k', n DIV 10)")])
def test_range_read_on_composite_key_matches_server_join(db, rowfold, sql_type, code_expression,
                                                         mutation_sql):
    db.execute(f"CREATE TABLE parent (code {sql_type}, part INT, PRIMARY KEY (code, part));"
               f"CREATE TABLE child (part INT, code {sql_type}, n INT, PRIMARY KEY (code, part, n))")
    db.fill_table("parent", 400, f"{code_expression}, n % 10")
    for offset in (0, 1000):
        db.fill_table("child", 400, f"n % 10, {code_expression}, n + {offset}")
    db.execute(mutation_sql or "DO 0")
    join = {"many": "child", "join": {"part": "part", "code": "code"}}
    fields = ["*", {"all": {**join, "value": "n"}, "sum": {**join, "aggregate": "SUM(n)"},
                    "last": {**join, "order": ["n desc"], "limit": 1}}]
    rowfold.configure({"parent": {"table": "parent", "shards": 2, "fields": fields}})
    assert rowfold.export().get_lines_by_key() == rowfold.build_expected()


def test_two_digit_year_is_valid_as_value_but_not_as_key_or_join(db, rowfold):
    if db.flavor != "mariadb":
        pytest.skip("requires MariaDB")
    db.execute(
        "CREATE TABLE season (start_year YEAR(2) PRIMARY KEY, id INT); INSERT INTO season VALUES (2005, 1)")
    dataset_with_join = {"key": "id",
                         "fields": ["id", {"same": {"many": "season", "join": {"start_year": "start_year"}}}]}
    for dataset in ({}, dataset_with_join):
        rowfold.configure({"season": {"table": "season", **dataset}})
        assert "YEAR(2) `start_year` cannot be a key or a join" in rowfold.run("export", status=2).stderr
    rowfold.configure({"season": {"table": "season", "key": "id"}})
    assert rowfold.export().lines == ['{"start_year":5,"id":1}']
