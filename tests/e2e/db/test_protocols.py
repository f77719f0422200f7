"""The binary protocol and the text protocol fallback produce identical output."""

import math
import random
import struct

from harness.runs import compute_checksum

COLUMNS = ("tiny_value TINYINT, small_value SMALLINT UNSIGNED, medium_value MEDIUMINT, big_value BIGINT,"
           " unsigned_value BIGINT UNSIGNED, float_value FLOAT, double_value DOUBLE, date_value DATE,"
           " datetime_value DATETIME, datetime6_value DATETIME(6), timestamp_value TIMESTAMP(3) NULL,"
           " time_value TIME, time4_value TIME(4), text_value TEXT")


def generate_float(rng, struct_format, max_exponent):
    """Returns a random bit pattern, a short decimal of any magnitude, or a neighbor of a power of two."""
    byte_count = struct.calcsize(struct_format)
    power = struct.pack(struct_format, 2.0 ** rng.randint(-3 * max_exponent, 3 * max_exponent))
    neighbor = int.from_bytes(power, "little") + rng.randint(-1, 1)
    bits = rng.choice([rng.getrandbits(8 * byte_count), neighbor])
    [value] = struct.unpack(struct_format, bits.to_bytes(byte_count, "little"))
    short_decimal = float(f"{rng.randint(-10**rng.randint(1, 17), 999)}e{rng.randint(-35, 18)}")
    return rng.choice([value if math.isfinite(value) else -0.0, short_decimal])


def generate_row(rng, key):
    def generate_time(max_hours, fraction_digits):
        time_text = f"{rng.randint(0, max_hours)}:{rng.randint(0, 59)}:{rng.randint(0, 59)}"
        return rng.choice(["0:0:0", time_text,
                           f"{time_text}.{rng.randint(0, 10**fraction_digits - 1):0{fraction_digits}}"
                           if fraction_digits else time_text])

    def generate_date(min_year, max_year):
        return f"{rng.randint(min_year, max_year):04}-{rng.randint(1, 12)}-{rng.randint(1, 28)}"

    def generate_integer(bit_count, signed):
        return rng.getrandbits(rng.randint(1, bit_count - signed)) * rng.choice([1, -1 if signed else 1])

    values = [generate_integer(8, True), generate_integer(16, False), generate_integer(24, True),
              generate_integer(64, True), generate_integer(64, False),
              generate_float(rng, "<f", 38), generate_float(rng, "<d", 308),
              rng.choice([generate_date(1, 9999), "2020-00-00"]),
              f"{generate_date(1, 9999)} {generate_time(23, 0)}",
              f"{generate_date(1, 9999)} {generate_time(23, 6)}",
              f"{generate_date(1971, 2037)} {generate_time(23, 3)}",
              rng.choice("- ") + generate_time(837, 0), rng.choice("- ") + generate_time(837, 4),
              "x" * rng.choice([0, 1, 250, 251, 252, 300])]
    return [key, *(None if rng.random() < 0.05 else value for value in values)]


def count_prepared_executions(db):
    [(_, count)] = db.execute_on_source("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'")
    return int(count)


def test_text_protocol_fallback_produces_identical_output(db, rowfold):
    rng = random.Random(1)
    db.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {COLUMNS})")
    rows = [generate_row(rng, key) for key in range(6000)]
    placeholders = f"({', '.join(['%s'] * len(rows[0]))})"
    db.execute(f"INSERT INTO t VALUES {', '.join([placeholders] * len(rows))}",
               [value for row in rows for value in row])
    rowfold.configure(
        {"t": {"table": "t", "fields": ["*", {"float_text": {"column": "float_value", "as": "string"}}]}})
    initial_count = count_prepared_executions(db)
    binary_lines = rowfold.export().lines
    assert count_prepared_executions(db) > initial_count

    db.set_global("max_prepared_stmt_count", 0)
    text_lines = rowfold.export().lines
    assert [pair for pair in zip(text_lines, binary_lines) if pair[0] != pair[1]][:3] == []
    assert (len(text_lines), compute_checksum(text_lines)) == (len(rows), compute_checksum(binary_lines))


def test_value_truncated_in_where_fails_the_export(db, rowfold):
    db.set_global("max_allowed_packet", 1 << 20)
    rowfold.configure({"item": db.create_items(100) | {"where": "LENGTH(REPEAT(body, 40000 * id)) > 0"}})
    assert "max_allowed_packet" in rowfold.run("export", status=1).stderr
