"""Encoding, line endings and alternative value notations do not change how a configuration is parsed."""

import pytest

from harness.sources import FLAVORS

CANONICAL_CONFIG = """\
source:
  socket: ${DB_SOCKET}
  user: root
  database: ${DB_NAME}
  timeout: 10m
max_document: 4000000
compression: gzip
timezone: UTC
feed:
  standby: true
datasets:
  item:
    table: item
    shards: 2
    where: |
      id < 5
      AND id <> 2
    fields:
      id: id
      body: body
      lines: {sql: "'a\\\\nb'"}
"""
# Variant name: (text replacements, keyword arguments of Path.write_text).
CONFIG_VARIANTS = {
    "crlf": ({}, {"newline": "\r\n"}),
    "bom": ({}, {"encoding": "utf-8-sig"}),
    "bom_and_crlf": ({}, {"encoding": "utf-8-sig", "newline": "\r\n"}),
    "utf16_from_powershell": ({}, {"encoding": "utf-16", "newline": "\r\n"}),
    "alternative_notation": ({"4000000": "4 MB", "10m": "10 min", "true": "Yes", "gzip": "GZIP"}, {}),
}
# (canonical text, ambiguous replacement, expected fragments of the error message)
AMBIGUOUS_CASES = [
    ("10m", "10", ["source.timeout", "specify a unit"]),
    ("10m", "1 month", ["source.timeout", "`1 month` is not a duration"]),
    ("4000000", "4,5 MB", ["max_document", "`4,5 MB` is not a size"]),
    ("shards: 2", "shards: 1.000", ["shards", "not an integer"]),
    ("true", "y", ["feed.standby", "neither true nor false"]),
    ("UTC", "UTC+8", ["timezone", "east or west"]),
]


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture
def environment(db):
    db.create_items(5)
    return {"DB_SOCKET": str(db.server.socket), "DB_NAME": db.name}


def export_and_get_checksums(db, rowfold, environment):
    """Asserts that `max_document` and `feed.standby` apply, and returns each part's name and SHA-256."""
    rowfold.run("export", environment=environment)
    assert "standby" in rowfold.run("feed", "--once", status=1, environment=environment).stderr
    # The second size is over 4 MB and under 4 MiB.
    for size, exit_status in ((3_990_000, 0), (4_010_000, 1)):
        db.execute(f"UPDATE item SET body = REPEAT('x', {size}) WHERE id = 1")
        rowfold.run("show", "item", 1, status=exit_status, environment=environment)
    db.execute("UPDATE item SET body = MD5('1') WHERE id = 1")
    return [(entry["name"], entry["sha256"]) for entry in rowfold.read_latest_run("item").files]


@pytest.mark.parametrize("variant", CONFIG_VARIANTS)
def test_variant_is_equivalent_to_canonical_config(db, rowfold, environment, variant):
    rowfold.config_path.write_text(CANONICAL_CONFIG)
    expected = export_and_get_checksums(db, rowfold, environment)
    replacements, write_options = CONFIG_VARIANTS[variant]
    text = CANONICAL_CONFIG
    for canonical_text, variant_text in replacements.items():
        text = text.replace(canonical_text, variant_text)
    rowfold.config_path.write_text(text, **write_options)
    assert export_and_get_checksums(db, rowfold, environment) == expected


@pytest.mark.parametrize("canonical_text, ambiguous_text, expected_fragments", AMBIGUOUS_CASES,
                         ids=[case[1] for case in AMBIGUOUS_CASES])
def test_ambiguous_value_error_reports_line_and_cause(rowfold, environment, canonical_text, ambiguous_text,
                                                      expected_fragments):
    rowfold.config_path.write_text(CANONICAL_CONFIG.replace(canonical_text, ambiguous_text),
                                   encoding="utf-8-sig", newline="\r\n")
    line_number = 1 + CANONICAL_CONFIG[:CANONICAL_CONFIG.index(canonical_text)].count("\n")
    error = rowfold.run("export", status=2, environment=environment).stderr
    for fragment in (f"rowfold.yaml:{line_number}:", *expected_fragments):
        assert fragment in error


def test_legacy_encoding_is_rejected(rowfold, environment):
    rowfold.config_path.write_text(CANONICAL_CONFIG + "# 专辑\n", encoding="gbk")
    assert "save the file as UTF-8" in rowfold.run("export", status=2, environment=environment).stderr
