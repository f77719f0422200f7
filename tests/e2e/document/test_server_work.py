"""The server's work is proportional to the documents: `limit` by index, shared parents, and wide tables."""

import pytest

from harness.feed import Feed

CHILD_COUNT = 6000
PARENT_COUNT = 16
# Name: (join column type, its value for the number %s, indexes of `child`, order)
LIMIT_CASES = {
    "identity": ("INT", "%s", "PRIMARY KEY (id), KEY (k)", []),
    "newest": ("INT", "%s", "PRIMARY KEY (id), KEY (k), KEY (k, created)", ["created desc"]),
    "ties": ("INT", "%s", "PRIMARY KEY (id), KEY (k, state)", ["state desc"]),
    "partly_covered": ("INT", "%s", "PRIMARY KEY (id), KEY (k, state, created)",
                       ["state", "created", "score desc"]),
    "descending_index": ("INT", "%s", "PRIMARY KEY (id), KEY (k, score DESC, created)",
                         ["score desc", "created"]),
    "three_nullable_terms": ("INT", "%s", "PRIMARY KEY (id), KEY (k, created, state, score)",
                             ["created desc", "state desc", "score desc"]),
    "text": ("VARCHAR(9) CHARSET latin1", "CONCAT('é''', %s)", "PRIMARY KEY (k, id)", ["id desc"]),
}


def count_rows_read(db, action):
    initial_count = db.count_rows_read()
    action()
    return db.count_rows_read() - initial_count


def create_children(db, key_type, key_value, indexes):
    """Parents 1 and 2 have thousands of children, and the others a few or none."""
    db.execute(f"CREATE TABLE parent (k {key_type} PRIMARY KEY);"
               f"CREATE TABLE child (id INT NOT NULL, k {key_type} NOT NULL, created DATETIME,"
               f" state ENUM('z', 'a', 'm'), score FLOAT, {indexes})")
    db.fill_table("parent", PARENT_COUNT, key_value % "n")
    parent_number = "IF(n > 100, 1 + n % 2, 3 + n * n % 13)"
    db.fill_table("child", CHILD_COUNT,
                  f"n, {key_value % parent_number}, IF(n % 499 = 0, NULL, FROM_UNIXTIME(n DIV 16)),"
                  " 1 + n % 3, n % 1009 / 7")


def define_parent(order):
    children = {"many": "child", "join": {"k": "k"}} | ({"order": order} if order else {})
    fields = ["id", "created", "state", "score", {"third": {"sql": "id / 3"}}]
    return {"parent": {"table": "parent", "fields": [
        "k", {"first": children | {"limit": 3, "where": "id % 5 > 0", "fields": fields}}]}}


@pytest.mark.parametrize("case_name", LIMIT_CASES)
def test_limit_reads_few_children_of_a_large_parent(db, rowfold, case_name):
    key_type, key_value, indexes, order = LIMIT_CASES[case_name]
    create_children(db, key_type, key_value, indexes)
    rowfold.configure(define_parent(order))
    db.log_statements()
    run = rowfold.export()
    assert db.count_statements("[)] UNION [(]SELECT") > 0
    run.assert_documents_equal(rowfold.build_expected())
    key, line = next(iter(run.get_lines_by_key().items()))
    shown = []
    row_count = count_rows_read(db, lambda: shown.append(rowfold.run("show", "parent", key)))
    assert shown[0].stdout == line + "\n"
    assert row_count < CHILD_COUNT / 5


def test_limit_reads_further_when_rows_lack_a_required_child(db, rowfold):
    key_type, key_value, indexes, order = LIMIT_CASES["newest"]
    create_children(db, key_type, key_value, indexes)
    db.execute("CREATE TABLE approval (id INT PRIMARY KEY) SELECT id FROM child WHERE id % 13 < 2")
    datasets = define_parent(order)
    datasets["parent"]["fields"][1]["first"]["fields"].append(
        {"approval": {"one": "approval", "join": {"id": "id"}, "required": True}})
    rowfold.configure(datasets)
    rowfold.export().assert_documents_equal(rowfold.build_expected())
    assert count_rows_read(db, lambda: rowfold.run("show", "parent", 1)) < CHILD_COUNT / 4


@pytest.mark.parametrize("order, deleted_condition", [(["score"], "FALSE"), ([], "id > 100")],
                         ids=["no_fitting_index", "few_children"])
def test_limit_uses_one_query_where_seeks_save_nothing(db, rowfold, order, deleted_condition):
    create_children(db, *LIMIT_CASES["identity"][:3])
    db.execute(f"DELETE FROM child WHERE {deleted_condition}")
    rowfold.configure(define_parent(order))
    db.log_statements()
    run = rowfold.export()
    assert db.count_statements("[)] UNION [(]SELECT") == 0
    run.assert_documents_equal(rowfold.build_expected())


def configure_channels(db, feed, video_count):
    db.execute("CREATE TABLE channel (id INT PRIMARY KEY, name VARCHAR(9));"
               "CREATE TABLE video (id INT PRIMARY KEY, channel_id INT, region VARCHAR(9), body TEXT,"
               " KEY (channel_id), KEY (region))")
    db.fill_table("channel", 4, "n, CONCAT('c', n)")
    db.fill_table("video", video_count, "n, NULLIF(n % 6, 0), ELT(1 + n % 3, 'a', 'A', 'b'), MD5(n)")
    videos = {"many": "video", "join": {"channel_id": "id"}}
    feed.configure({"video": {"table": "video", "shards": 12, "fields": [
        "id",
        {"region_sum": {"many": "video", "join": {"region": "region"}, "aggregate": "SUM(id + 0)"}},
        {"channel": {"one": "channel", "join": {"id": "channel_id"}, "fields": [
            "name", {"videos": videos | {"aggregate": "COUNT(*)"}},
            {"top": videos | {"order": ["body"], "limit": 2, "fields": ["id", "body"]}}]}}]}})


def test_a_shared_parent_is_read_once_in_an_export(db, rowfold):
    configure_channels(db, Feed(rowfold), 300)
    db.log_statements()
    run = rowfold.export()
    # Each statement reads at least one of the 4 channels; there are at least 12 windows.
    assert 1 <= db.count_statements("GROUP BY self.`channel_id`") <= 4
    run.assert_documents_equal(rowfold.build_expected())


def test_the_feed_reads_a_shared_parent_again_after_a_change(db, rowfold):
    feed = Feed(rowfold)
    configure_channels(db, feed, 30)
    rowfold.run("export")
    feed.start()
    for video_id in (31, 32):
        db.execute(f"INSERT INTO video VALUES ({video_id}, 1, 'a', '-{video_id}')")
        feed.wait_for_replay_match()
    feed.stop()


@pytest.mark.parametrize("column_type, engine, column_count",
                         [("INT", "InnoDB", 1016), ("TEXT", "MyISAM", 2000)])
def test_wide_tables_are_exported(db, rowfold, column_type, engine, column_count):
    columns = ", ".join(f"c{index} {column_type} DEFAULT NULL" for index in range(column_count))
    db.execute(f"CREATE TABLE wide (id INT PRIMARY KEY, {columns}) ENGINE = {engine};"
               f"INSERT INTO wide (id, c0, c{column_count - 1}) VALUES (1, 2, 3), (4, 5, 6)")
    rowfold.configure({"wide": {"table": "wide", "fields": [
        "*", {"copy": {"many": "wide", "join": {"id": "id"}}}]}}, threads=1)
    rowfold.export().assert_documents_equal(rowfold.build_expected())
