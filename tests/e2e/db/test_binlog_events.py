"""Binlog decoding against real servers, observed through tests/tools/binlog_dump.c."""

import itertools
import json
import subprocess

import pytest

from harness import wait_until
from harness.rowfold import BINARY, Process
from servers import Server

CREATE_ITEM_SQL = "CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), body TEXT)"
ROW_EVENT_KINDS = ("insert", "update", "delete")


def build_dump_command(server, *arguments, user="root", password=""):
    return [BINARY.parent / "binlog_dump", server.socket, user, password, *map(str, arguments)]


def run_binlog_dump(server, *arguments, **account):
    result = subprocess.run(build_dump_command(server, *arguments, **account), capture_output=True,
                            check=False, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    return [json.loads(line) for line in result.stdout.splitlines()]


def get_binlog_end(server):
    status_query = "SHOW MASTER STATUS" if server.flavor == "mariadb" else "SHOW BINARY LOG STATUS"
    binlog_file, offset = server.run_sql(status_query).split("\t")[:2]
    return [binlog_file, int(offset)]


def execute_and_read_events(db, statements):
    start_position = get_binlog_end(db.server)
    db.execute(statements)
    events = run_binlog_dump(db.server, "read", *start_position)
    assert "error" not in events[-1], events[-1]
    return events


def get_event_kinds(events):
    return [event["kind"] for event in events if event["kind"] != "no_change"]


def get_row_changes(events):
    def decode_cells(cells):
        return cells and [cell if cell in (None, "absent", "unreadable") else bytes.fromhex(cell).decode()
                          for cell in cells]
    return [(decode_cells(before), decode_cells(after))
            for event in events if event["kind"] in ROW_EVENT_KINDS for before, after in event["rows"]]


def skip_unless_flavor(db, flavor):
    if db.flavor != flavor:
        pytest.skip(f"requires {flavor}")


def assert_binlog_values_match_select(db, literals_by_type):
    columns = ", ".join(f"c{index} {sql_type} NULL" for index, sql_type in enumerate(literals_by_type))
    db.execute(f"SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    rows = itertools.zip_longest(*(values.split("|") for values in literals_by_type.values()),
                                 fillvalue="NULL")
    inserts = [f"INSERT INTO t VALUES ({index}, {', '.join(row)})" for index, row in enumerate(rows)]
    events = execute_and_read_events(db, ";".join(inserts))
    binlog_rows = [after for event in events if event["kind"] == "insert" for _, after in event["rows"]]
    selected_rows = [line["row"] for line in run_binlog_dump(db.server, "select", db.name, "t")]
    for index, sql_type in enumerate(literals_by_type, 1):
        assert [row[index] for row in binlog_rows] == [row[index] for row in selected_rows], sql_type


def test_numeric_values_match_select(db):
    integer_literals = "0|1|-1|100|-1e30|1e30"
    decimal_literals = "0|1|-1|0.5|-0.05|1000000000.000000001|-123456789012345678.987654321|-1e70|1e70"
    float_literals = ("0|-0e0|0.1|-1.5|16777216|1e15|1e14|1234567890123456.8|1.2345678901234567e-7|"
                      "1e-16|5e-324|1.7e308")
    assert_binlog_values_match_select(db, {
        **{f"{size_specifier}INT {sign}": integer_literals
           for size_specifier in ("TINY", "SMALL", "MEDIUM", "", "BIG")
           for sign in ("", "UNSIGNED", "ZEROFILL")},
        **{f"DECIMAL({size_specifier})": decimal_literals
           for size_specifier in ("1,0", "5,5", "9,0", "10,2", "18,9", "30,11", "65,30", "65,0")},
        "DECIMAL(8,3) ZEROFILL": decimal_literals,
        **{sql_type: float_literals
           for sql_type in ("FLOAT", "DOUBLE", "FLOAT(9,2)", "DOUBLE(20,4)", "DOUBLE ZEROFILL")},
        **{f"BIT({bit_count})": "0|1|258|18446744073709551615" for bit_count in (1, 8, 9, 33, 64)},
        "YEAR": "0|1901|2000|2155",
    })


TIME_LITERALS = ("'00:00:00'|'-00:00:00.000001'|'-00:00:00.5'|'-01:02:03.456789'|"
                 "'838:59:59'|'-838:59:59'|'9:08:07.06'")
DATETIME_LITERALS = (
    "'0000-00-00'|'0001-01-01'|'2020-00-00'|'1970-01-01 00:00:01'|'2024-02-29 13:14:15.012345'|"
    "'2038-01-19 03:14:07'|'9999-12-31 23:59:59'|'1970-01-01 00:00:00.5'")


def test_temporal_values_match_select(db):
    db.set_global("time_zone", "+08:00")
    assert_binlog_values_match_select(db, {
        "DATE": DATETIME_LITERALS,
        **{f"TIME({n})": TIME_LITERALS for n in range(7)},
        **{f"{sql_type}({n})": DATETIME_LITERALS for sql_type in ("DATETIME", "TIMESTAMP") for n in range(7)},
    })


def test_string_values_match_select(db):
    text_literals = "''|'a'|'pad  '|' é€'|'日本語😀'|'[a\\0b]'|REPEAT('x', 300)"
    binary_literals = "''|X'00'|X'61002000'|X'ff20'|REPEAT('x', 300)"
    charsets = ("utf8mb4", "utf8mb3", "latin1", "ascii", "sjis", "gbk", "ucs2",
                "utf16", "utf16le", "utf32", "swe7")
    members = ",".join(f"'m{n}'" for n in range(300))
    assert_binlog_values_match_select(db, {
        **{f"{sql_type} CHARACTER SET {charset}": text_literals
           for sql_type in ("CHAR(10)", "VARCHAR(300)", "TEXT") for charset in charsets},
        **{sql_type: text_literals
           for sql_type in ("CHAR(255)", "CHAR(0)", "VARCHAR(63)", "VARCHAR(64)", "TINYTEXT", "LONGTEXT")},
        **{sql_type: binary_literals
           for sql_type in ("BINARY(6)", "BINARY(255)", "VARBINARY(255)", "BLOB", "MEDIUMBLOB")},
        "ENUM('a', 'it''s', 'é', 'b\\\\c') CHARACTER SET latin1": "1|2|3|4|'invalid'",
        f"ENUM({members})": "1|300",
        "SET('a', 'b', 'é')": "0|1|6|7",
        f"SET({','.join(members.split(',')[:64])})": "'m0,m63'|'m32'",
    })


def test_mariadb_type_values_match_select(db):
    skip_unless_flavor(db, "mariadb")
    long_literals = "''|'short'|REPEAT('é', 255)|REPEAT('ab', 40000)"
    db.set_global("mysql56_temporal_format", 0)
    assert_binlog_values_match_select(db, {
        "UUID": "'123e4567-e89b-12d3-a456-426655440000'|"
                "'f47ac10b-58cc-4372-a567-0e02b2c3d479'|REPEAT('0', 32)",
        "INET6": "'::'|'::1'|'2001:db8::'|'1:0:2:3:4:5:6:7'|'::ffff:192.0.2.1'",
        "INET4": "'0.0.0.0'|'192.0.2.0'|'255.255.255.255'",
        "JSON": "'{\"a\": 1}'",
        "TIME": TIME_LITERALS, "DATETIME": DATETIME_LITERALS, "TIMESTAMP": DATETIME_LITERALS,
        **{sql_type: long_literals
           for sql_type in ("TEXT COMPRESSED", "LONGBLOB COMPRESSED", "VARCHAR(300) COMPRESSED",
                            "VARCHAR(255) COMPRESSED CHARACTER SET latin1",
                            "VARBINARY(254) COMPRESSED")},
    })


def test_undecodable_values_do_not_affect_other_columns(db):
    db.execute("CREATE TABLE t (location POINT, label ENUM('😀', 'calm'), id INT)")
    events = execute_and_read_events(db, "INSERT INTO t VALUES (POINT(1, 2), 1, 7), (NULL, 2, 8)")
    assert get_row_changes(events) == [(None, ["unreadable", "unreadable", "7"]), (None, [None, "calm", "8"])]


@pytest.mark.parametrize("required_flavor, settings", [
    (None, {}),
    (None, {"binlog_checksum": "NONE"}),
    (None, {"binlog_row_metadata": "FULL"}),
    ("mariadb", {"log_bin_compress": 1, "log_bin_compress_min_len": 10}),
    ("mysql", {"binlog_transaction_compression": 1}),
    ("mysql", {"binlog_transaction_compression": 1, "binlog_checksum": "NONE"}),
    ("mysql", {"binlog_rows_query_log_events": 1}),
], ids=str)
def test_binlog_options_yield_identical_changes_from_every_resume_point(db, required_flavor, settings):
    skip_unless_flavor(db, required_flavor or db.flavor)
    start_position = get_binlog_end(db.server)
    for name, value in settings.items():
        db.set_global(name, value)
    db.server.run_sql(f"""{CREATE_ITEM_SQL}; BEGIN;
        INSERT INTO item VALUES (1, 'a', REPEAT('x', 9000)), (2, NULL, '');
        SAVEPOINT s; UPDATE item SET id = 3 WHERE id = 2; COMMIT; FLUSH BINARY LOGS;
        DELETE FROM item WHERE id = 3""", db.name)
    events = run_binlog_dump(db.server, "read", *start_position)
    assert get_event_kinds(events).count("transaction") == 3
    assert [bytes.fromhex(event["statement"]).decode()
            for event in events if event["statement"]] == [CREATE_ITEM_SQL]
    assert get_row_changes(events) == [(None, ["1", "a", "x" * 9000]), (None, ["2", None, ""]),
                                       (["2", None, ""], ["3", None, ""]), (["3", None, ""], None)]
    positions = [start_position] + [event["position"] for event in events]
    assert positions == sorted(positions)
    for index, event in enumerate(events):
        if index and event["resume_point"] != events[index - 1]["resume_point"]:
            resumed_events = run_binlog_dump(db.server, "read", *event["resume_point"])
            assert get_event_kinds(resumed_events) == get_event_kinds(events[index + 1:])
            assert get_row_changes(resumed_events) == get_row_changes(events[index + 1:])


@pytest.mark.skip_if_trait("replica", "a replica logs applied events with its own binlog settings")
def test_minimal_and_noblob_images_mark_cells_absent(db):
    db.execute(
        f"{CREATE_ITEM_SQL}; INSERT INTO item VALUES (1, 'a', 'text'); CREATE TABLE t (n INT DEFAULT 5)")
    assert get_row_changes(execute_and_read_events(db, """
        SET binlog_row_image = NOBLOB; UPDATE item SET name = 'b';
        SET binlog_row_image = MINIMAL; UPDATE item SET name = NULL; DELETE FROM item""")) == [
        (["1", "a", "absent"], ["1", "b", "absent"]),
        (["1", "absent", "absent"], ["absent", None, "absent"]),
        (["1", "absent", "absent"], None)]
    assert len(get_row_changes(execute_and_read_events(db, "INSERT INTO t VALUES ()"))) == 1


def test_partial_json_update_preserves_later_columns(db):
    skip_unless_flavor(db, "mysql")
    db.execute("""CREATE TABLE t (a JSON, b JSON, id INT PRIMARY KEY);
        SET @big = JSON_OBJECT('n', 1, 'pad', REPEAT('x', 200));
        INSERT INTO t VALUES (@big, @big, 1), (@big, @big, 2);
        SET binlog_row_value_options = PARTIAL_JSON""")
    events = execute_and_read_events(
        db, "UPDATE t SET a = JSON_REMOVE(a, '$.none'), b = JSON_SET(b, '$.n', 2), id = id + 10")
    assert [after for _, after in get_row_changes(events)] == [["absent", "unreadable", n]
                                                               for n in ("11", "12")]


def test_rows_with_hidden_index_columns_are_decoded(db):
    indexes = {"mariadb": "UNIQUE (a), UNIQUE (b)",
               "mysql": "KEY ((id + 1)), KEY ((CAST(CAST(b AS JSON) AS CHAR(9) ARRAY)))"}
    db.execute(f"CREATE TABLE t (id INT, a TEXT, b TEXT, {indexes[db.flavor]})")
    row = ["1", "a", '["b"]']
    events = execute_and_read_events(db, """INSERT INTO t VALUES (1, 'a', '["b"]'), (2, NULL, NULL);
        DELETE FROM t WHERE id = 1""")
    assert get_row_changes(events) == [(None, row), (None, ["2", None, None]), (row, None)]


@pytest.mark.parametrize("alter_clause",
                         ["ADD n INT", "DROP body", "MODIFY id BIGINT", "MODIFY name CHAR(20)"])
def test_rows_logged_before_alter_do_not_match_schema(db, alter_clause):
    events = execute_and_read_events(
        db, f"{CREATE_ITEM_SQL}; INSERT INTO item VALUES (1, 'a', 'b'); ALTER TABLE item {alter_clause}")
    assert [event["rows"] for event in events if event["kind"] == "insert"] == [None]


def test_rows_with_hidden_system_versioning_columns_do_not_match_schema(db):
    skip_unless_flavor(db, "mariadb")
    events = execute_and_read_events(
        db, f"{CREATE_ITEM_SQL} WITH SYSTEM VERSIONING; INSERT INTO item VALUES (1, 'a', 'b')")
    assert [event["rows"] for event in events if event["kind"] == "insert"] == [None]


def test_multi_table_update_produces_changes_for_each_table(db):
    db.execute("CREATE TABLE a (n INT); CREATE TABLE b (s CHAR(1)); "
               "INSERT a VALUES (1); INSERT b VALUES ('x')")
    events = execute_and_read_events(db, "UPDATE a, b SET n = 2, s = 'y'")
    assert sorted(get_row_changes(events)) == [(["1"], ["2"]), (["x"], ["y"])]
    first_update = next(event for event in events if event["kind"] == "update")
    assert first_update["resume_point"][1] < first_update["position"][1]


def test_event_larger_than_a_packet_is_decoded(db):
    db.execute("CREATE TABLE t (body LONGTEXT, id INT)")
    events = execute_and_read_events(db, "INSERT INTO t VALUES (REPEAT('x', 17000000), 7)")
    assert get_row_changes(events)[0][1][1] == "7"


@pytest.mark.skip_if_trait("replica", "a replica logs applied events with its own binlog settings")
def test_statements_are_classified_by_kind(db, tmp_path):
    db.execute(CREATE_ITEM_SQL)
    db.execute("XA START 'x'; INSERT INTO item (id) VALUES (1); XA END 'x'")
    events = execute_and_read_events(db, "XA PREPARE 'x'; XA COMMIT 'x'")
    assert get_event_kinds(events) == ["transaction", "insert", "xa_prepare", "transaction", "xa_commit"]

    start_position = get_binlog_end(db.server)
    db.create_account()
    db.execute("ANALYZE TABLE item; OPTIMIZE TABLE item; FLUSH PRIVILEGES")
    assert set(get_event_kinds(run_binlog_dump(db.server, "read", *start_position))) == {"transaction"}

    db.execute("SET binlog_format = STATEMENT")
    for statement in ("/* CREATE */ INSERT INTO item (id) VALUES (2)", "/*!99999 FLUSH */ DELETE FROM item"):
        assert get_event_kinds(execute_and_read_events(db, statement)) == ["transaction", "statement"]
    assert get_event_kinds(execute_and_read_events(db, "/*!40000 TRUNCATE item */")) == ["transaction", "ddl"]

    (tmp_path / "rows").write_text("5\ta\tb\n")
    for binlog_format, expected_kind in (("STATEMENT", "untraced"), ("ROW", "insert")):
        start_position = get_binlog_end(db.server)
        db.server.run_sql(f"SET binlog_format = {binlog_format};"
                          f"LOAD DATA LOCAL INFILE '{tmp_path}/rows' REPLACE INTO TABLE item;"
                          "SET sql_log_bin = 0; DELETE FROM item", db.name)
        assert get_event_kinds(run_binlog_dump(db.server, "read", *start_position)) == ["transaction",
                                                                                        expected_kind]


def test_check_reports_a_hint_for_each_missing_prerequisite(db):
    account = db.create_account()

    def get_check_error():
        [line] = run_binlog_dump(db.server, "check", **account)
        assert line["error"] == "unsupported"
        return line["message"]

    assert ("BINLOG MONITOR" if db.flavor == "mariadb" else "REPLICATION CLIENT") in get_check_error()
    db.execute(f"GRANT REPLICATION CLIENT ON *.* TO {account['user']}")
    assert "GRANT REPLICATION SLAVE" in get_check_error()
    db.execute(f"GRANT REPLICATION SLAVE ON *.* TO {account['user']}")
    assert run_binlog_dump(db.server, "check", **account) == []
    db.set_global("binlog_format", "MIXED")
    assert "MIXED; set it to ROW" in get_check_error()


def test_reader_handles_rotation_restart_purge_and_reset(tmp_path, flavor):
    is_mysql = flavor == "mysql"
    options = ["--gtid-mode=ON", "--enforce-gtid-consistency"] if is_mysql else []
    with Server(tmp_path, flavor, options) as server:
        reset_statement = "RESET BINARY LOGS AND GTIDS" if is_mysql else "RESET MASTER"
        server.run_sql(f"CREATE DATABASE d; USE d; {CREATE_ITEM_SQL}; {reset_statement};"
                       "INSERT INTO item (id) VALUES (1)")
        resume_point = run_binlog_dump(server, "read", "binlog.000001", 4)[-1]["resume_point"]

        follower = Process(build_dump_command(server, "follow", *resume_point), tmp_path, "follow", {})

        def read_followed_events():
            return [json.loads(line) for line in follower.stdout.split("\n")[:-1]]

        wait_until(lambda: len(read_followed_events()) > 2, "heartbeats")
        assert {(event["kind"], *event["position"])
                for event in read_followed_events()} == {("no_change", *resume_point[:2])}
        server.run_sql("FLUSH BINARY LOGS")
        wait_until(lambda: read_followed_events()[-1]["position"] == get_binlog_end(server),
                   "the binlog rotation")
        server.restart()
        follower.wait()
        assert read_followed_events()[-1]["error"] == "unavailable"
        assert run_binlog_dump(server, "read", *resume_point)[-1]["position"] == get_binlog_end(server)

        tag_statement = "SET gtid_next = 'AUTOMATIC:tag';" if is_mysql else ""
        server.run_sql(f"{tag_statement} INSERT INTO d.item (id) VALUES (2)")
        assert get_event_kinds(run_binlog_dump(server, "read", *resume_point)) == ["transaction", "insert"]

        def purge_binlogs():
            server.run_sql(f"PURGE BINARY LOGS TO '{get_binlog_end(server)[0]}'")
            return "binlog.000001" not in server.run_sql("SHOW BINARY LOGS")

        wait_until(purge_binlogs, "the purge")
        assert run_binlog_dump(server, "read", *resume_point)[0]["error"] == "position_lost"

        server.run_sql(reset_statement)
        assert run_binlog_dump(server, "read", *resume_point)[0]["error"] == "position_lost"
        # Writes different events at the same offsets as before the reset.
        server.run_sql("SET timestamp = 1000; USE d; INSERT INTO item (id) VALUES (3)")
        assert get_binlog_end(server) == resume_point[:2]
        assert "reset or truncated" in run_binlog_dump(server, "read", *resume_point)[0]["message"]
        assert run_binlog_dump(server, "read", resume_point[0],
                               resume_point[1] - 9)[-1]["error"] == "position_lost"
