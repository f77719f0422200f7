"""A large child table joined on a secondary index is scanned once into a spool, with identical output."""

import pytest

from harness.file_faults import FileFault

PARENT_COUNT, CHILD_COUNT = 3000, 30_000
CHILD_LOOKUP_PATTERN = "^SELECT [^(]*`body`.* WHERE .*`parent_id` (IN|>=)"
# Only the query of the `children` field selects `ratio` directly after `id`.
CHILD_READ_PATTERN = "^SELECT self.`id`, [^,]*`ratio`"
CHILD_DATASET = {"table": "child", "where": "ordinal <> 3", "shards": 5,
                 "fields": ["id", "parent_id", "ordinal", "body", "ratio"]}


def configure_parent_dataset(db, rowfold, key_type="BIGINT", index_clause=", KEY (parent_id)", first_key=1,
                             other_datasets=None,
                             **settings):
    db.execute(f"CREATE TABLE parent (id {key_type} PRIMARY KEY, visible BOOL);"
               f"CREATE TABLE child (id INT PRIMARY KEY, parent_id {key_type}, ordinal INT, ratio FLOAT,"
               f" body MEDIUMTEXT{index_clause})")
    db.fill_table("parent", PARENT_COUNT, f"{first_key}.0 + (n - 1), n % 10 > 0")
    # Some children have no parent, and one is larger than a block of the spool.
    db.fill_table("child", CHILD_COUNT,
                  f"n * 3, IF(n % 50, {first_key}.0 + n * 7919 % {PARENT_COUNT + 100}, NULL), n % 7,"
                  " n / 7, IF(n % 11, REPEAT('x', IF(n = 4321, 70000, n % 300)), NULL)")
    children = {"many": "child", "join": {"parent_id": "id"}, "where": "ordinal <> 3",
                "order": ["ordinal desc"],
                "fields": ["id", "ratio", "body"]}
    rowfold.configure({"parent": {"table": "parent", "where": "visible", "shards": 7,
                                  "fields": ["id", {"children": children}]}, **(other_datasets or {})},
                      **settings)


@pytest.fixture(scope="module")
def expected_by_flavor():
    return {}


@pytest.fixture
def default_parent_verifier(db, rowfold, expected_by_flavor):
    """A function that checks the `parent` run of the default schema. The expected documents are cached."""
    def verify_parent_run():
        if db.flavor not in expected_by_flavor:
            expected_by_flavor[db.flavor] = rowfold.build_expected("parent")
        rowfold.read_latest_run("parent").assert_documents_equal(expected_by_flavor[db.flavor])
    return verify_parent_run


def export_and_count_queries(db, rowfold, pattern=CHILD_LOOKUP_PATTERN, **options):
    """Runs `export`. Returns the process and the number of its statements that match `pattern`."""
    db.log_statements()
    return rowfold.run("export", **options), db.count_statements(pattern)


@pytest.mark.parametrize("schema_options", [{}, {"index_clause": ""}, {"first_key": -1500},
                                            {"key_type": "BIGINT UNSIGNED", "first_key": 2**63 - 1500}],
                         ids=["indexed", "unindexed", "negative", "unsigned"])
def test_spooled_children_are_grouped_by_parent_in_order(db, rowfold, schema_options):
    configure_parent_dataset(db, rowfold, **schema_options)
    _, lookup_count = export_and_count_queries(db, rowfold)
    assert lookup_count == 0
    if "index_clause" in schema_options:
        db.execute("ALTER TABLE child ADD KEY (parent_id)")  # Speeds up the reference builder.
    rowfold.read_latest_run().assert_documents_equal(rowfold.build_expected())


@pytest.mark.parametrize("overrides, is_scan_shared", [
    ({}, True), ({"where": "ordinal <> 2"}, False),
    ({"fields": ["id", "parent_id", "ordinal", "ratio"]}, False),
    ({"fields": [*CHILD_DATASET["fields"], {"twice": {"sql": "2 * ordinal"}}]}, True),
], ids=["same rows", "other rows", "missing column", "with an expression"])
def test_children_share_the_scan_of_another_dataset(db, rowfold, default_parent_verifier, overrides,
                                                    is_scan_shared):
    configure_parent_dataset(db, rowfold, other_datasets={"child": CHILD_DATASET | overrides})
    _, read_count = export_and_count_queries(db, rowfold, CHILD_READ_PATTERN)
    assert (read_count == 0) == is_scan_shared
    default_parent_verifier()


def test_retried_shared_scan_does_not_duplicate_children(db, rowfold):
    """Large notes overflow a window, and a rename fails after a part has been read completely."""
    notes = {"many": "note", "join": {"child_id": "id"}, "value": "body"}
    configure_parent_dataset(db, rowfold, other_datasets={
        "child": CHILD_DATASET | {"fields": [*CHILD_DATASET["fields"], {"notes": notes}]}})
    db.execute("CREATE TABLE note (child_id INT PRIMARY KEY, body MEDIUMTEXT)")
    db.fill_table("note", 40, "45000 + 3 * n, REPEAT('n', 600000)")
    db.execute("UPDATE child SET ordinal = 0 WHERE id BETWEEN 45000 AND 45200")
    fault = FileFault(rowfold, [rowfold.get_dataset_directory("child")], "failed rename", "rename", 3)
    process, read_count = export_and_count_queries(db, rowfold, CHILD_READ_PATTERN,
                                                   environment=fault.environment)
    assert "of `child` again" in process.stderr and read_count == 0
    rowfold.read_latest_run("parent").assert_documents_equal(rowfold.build_expected("parent"))


def test_spool_write_failure_falls_back_to_lookups(db, rowfold, default_parent_verifier):
    configure_parent_dataset(db, rowfold)
    file_size_wrapper = ["bash", "-c", "trap '' XFSZ; ulimit -f 300; exec \"$@\"", "-"]
    process, lookup_count = export_and_count_queries(db, rowfold, wrapper=file_size_wrapper)
    assert "cannot write a spool" in process.stderr
    assert lookup_count > 0
    default_parent_verifier()


def test_large_dictionary_handles_matches_nulls_and_required(db, rowfold):
    db.create_items(110_000, "n", table="word")
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
    db.fill_table("t", 500, "n, IF(n % 9, n * 263, NULL), IF(n % 7, n DIV 2 + 1, -n)")
    rowfold.configure("t: {table: t, fields: [id, {a: {lookup: word, by: a}},"
                      " {b: {lookup: word, by: b, required: true}}]}", "word: {table: word, value: body}")
    assert rowfold.export().parse_documents() == [
        {"id": n, "a": str(n * 263) if n % 9 and n * 263 <= 110_000 else None, "b": str(n // 2 + 1)}
        for n in range(1, 501) if n % 7]
