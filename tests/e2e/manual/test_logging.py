"""--log-level filters log lines by severity, and rejects an unknown level."""

import json

import pytest

from harness.sources import FLAVORS


@pytest.fixture
def flavor():
    return FLAVORS[0]


@pytest.fixture(autouse=True)
def configure_item_dataset(db, rowfold):
    db.create_items(5)
    rowfold.configure({"item": {"table": "item"}})


def get_logged_levels(process):
    return {json.loads(line)["level"] for line in process.stderr.splitlines()}


@pytest.mark.parametrize("options, expected_levels", [
    (["--log-level", "debug"], {"debug", "info"}),
    (["--log-level", "info"], {"info"}),
    ([], {"info"}),
    (["--log-level", "warning"], set()),
    (["--log-level=error"], set()),
], ids=["debug", "info", "default", "warning", "error"])
def test_log_level_filters_lower_severities(rowfold, options, expected_levels):
    assert get_logged_levels(rowfold.run("export", "--log-format", "json", *options)) == expected_levels


def test_error_level_before_command_still_logs_errors(rowfold):
    process = rowfold.run("--log-level", "error", "show", "item", 999, "--log-format", "json", status=1)
    assert get_logged_levels(process) == {"error"}


def test_unknown_log_level_is_usage_error(rowfold):
    process = rowfold.run("export", "--log-level", "verbose", status=2)
    assert "--log-level must be debug, info, warning or error, not `verbose`" in process.stderr
    assert not rowfold.data_dir.exists()
