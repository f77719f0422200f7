"""Writes seeds/binlog/ from the binary logs of real servers.

Run it from the repository root, with ROWFOLD_MYSQLD set:

    PYTHONPATH=scripts/lib scripts/with-tools python tests/fuzz/record_binlog_seeds.py
"""

import tempfile
from pathlib import Path

from servers import Server

SEED_DIRECTORY = Path(__file__).parent / "seeds" / "binlog"
SEPARATOR = b"\n@@\n"
HEADER_SIZE, CHECKSUM_SIZE, BINLOG_IN_USE_FLAG = 19, 4, 1


def build_change_sql(columns, row_values):
    return (f"CREATE TABLE item (id INT PRIMARY KEY, {columns}); FLUSH BINARY LOGS;"
            f"INSERT item VALUES (1, {row_values}); UPDATE item SET id = 2; DELETE FROM item;")


TEXT_SQL = build_change_sql("a TEXT", "REPEAT('ab', 90)")
TEMPORAL_SQL = build_change_sql(
    "a DATE, b TIME, c TIME(3), d DATETIME, e DATETIME(6), f TIMESTAMP(1) NULL, g YEAR",
    "'2024-02-29', '-838:59:59', '-1:02:03.4', '2024-02-29', '2024-02-29', '2024-02-29', 2024")
COMMON_CASES = {
    "numbers": build_change_sql(
        "a TINYINT, b SMALLINT, c MEDIUMINT, d BIGINT, e DECIMAL(30,11), f FLOAT, g DOUBLE, h BIT(9)",
        "-1, 2, NULL, -4, -1234567890.5, 0.1, 1e15, 258"),
    "times": TEMPORAL_SQL,
    "strings": build_change_sql(
        "a BINARY(6), b CHAR(99), c VARCHAR(300), d BLOB, e ENUM('a', 'b'), f SET('a', 'b'), g POINT",
        "'a', 'b', 'c', 'd', 2, 3, POINT(1, 2)"),
    "minimal": "SET binlog_row_image = MINIMAL;" + TEXT_SQL,
    "statements": """CREATE TABLE item (id INT); FLUSH BINARY LOGS; /*!40000 TRUNCATE `item` */;
        XA START 'x'; INSERT item VALUES (1); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
        SET binlog_format = STATEMENT; DELETE FROM item; DROP DATABASE IF EXISTS other;
        CREATE TABLE copy AS SELECT 'a' a; ANALYZE TABLE item;""",
}
FLAVOR_CASES = {
    "mariadb": {
        "types": build_change_sql("a UUID, b INET6, c INET4, d TEXT COMPRESSED, e VARCHAR(300) COMPRESSED",
                                  "REPEAT('12', 16), '::1', '192.0.2.0', REPEAT('ab', 90), 'e'"),
        "old-times": "SET GLOBAL mysql56_temporal_format = 0;" + build_change_sql(
            "a TIME, b DATETIME, c TIMESTAMP", "'-1:02:03', '2024-02-29', '2024-02-29'"),
        "compressed": f"SET GLOBAL log_bin_compress = 1, GLOBAL log_bin_compress_min_len = 10; {TEXT_SQL}"
                      "SET STATEMENT max_statement_time = 9 FOR ALTER TABLE item ADD b INT;",
    },
    "mysql": {
        "partial-json": """CREATE TABLE item (a JSON, b JSON, KEY ((CAST(b->'$.n' AS CHAR(9) ARRAY))));
            FLUSH BINARY LOGS; INSERT item VALUES (JSON_OBJECT('n', 1, 'pad', REPEAT('x', 40)), '{}');
            SET binlog_row_value_options = PARTIAL_JSON; UPDATE item SET a = JSON_SET(a, '$.n', 2);""",
        "compressed": "SET binlog_transaction_compression = 1;" + TEXT_SQL,
    },
}


def parse_events(binlog):
    """Yields each event of `binlog` as its type byte, low flags byte and body, without the checksum."""
    offset = 4
    while offset < len(binlog):
        event_size = int.from_bytes(binlog[offset + 9:offset + 13], "little")
        event_type, flags = binlog[offset + 4], binlog[offset + 17] & ~BINLOG_IN_USE_FLAG
        yield bytes([event_type, flags]) + binlog[offset + HEADER_SIZE:offset + event_size - CHECKSUM_SIZE]
        offset += event_size


def record_seeds(flavor, server_directory):
    with Server(server_directory, flavor) as server:
        for name, statements in {**COMMON_CASES, **FLAVOR_CASES[flavor]}.items():
            server.run_sql(f"DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop; {statements}")
            binlog = max((server_directory / "data").glob("binlog.0*"))
            events = parse_events(binlog.read_bytes())
            (SEED_DIRECTORY / f"{flavor}-{name}").write_bytes(SEPARATOR.join(events))
        server.run_sql("FLUSH BINARY LOGS; DROP DATABASE shop; FLUSH BINARY LOGS")
        binlogs = sorted((server_directory / "data").glob("binlog.0*"))[-2:]
        rotation_events = [event for binlog in binlogs for event in parse_events(binlog.read_bytes())]
        (SEED_DIRECTORY / f"{flavor}-rotation").write_bytes(SEPARATOR.join(rotation_events))


if __name__ == "__main__":
    for server_flavor in FLAVOR_CASES:
        with tempfile.TemporaryDirectory() as temporary_directory:
            record_seeds(server_flavor, Path(temporary_directory))
