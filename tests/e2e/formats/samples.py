"""Connects a copy of a sample data_dir to the test's database server."""

import contextlib
import json
import sqlite3
from pathlib import Path

import yaml

from harness.feed import Feed
from harness.runs import Run

SAMPLE_DIRECTORY = Path(__file__).parent
# The database name is an input of the definition fingerprint.
DATABASE_NAME = "formats"


def configure_feed(rowfold, config_name):
    settings = yaml.safe_load((SAMPLE_DIRECTORY / config_name).read_text())
    del settings["source"]
    feed = Feed(rowfold)
    feed.configure(**settings)
    return feed


@contextlib.contextmanager
def open_state(rowfold):
    with contextlib.closing(sqlite3.connect(rowfold.data_dir / "state" / "feed.db")) as state, state:
        yield state


def read_fingerprints(rowfold):
    """Maps (kind, name) of each dataset and dictionary to the fingerprint in the state."""
    with open_state(rowfold) as state:
        rows = state.execute("SELECT kind, scopes.name, value FROM facts JOIN scopes ON id = scope "
                             "WHERE facts.name = 'definition'")
        return {(kind, name): fingerprint for kind, name, fingerprint in rows}


def rebase_binlog_positions(rowfold):
    """Points each stored position at the end of the test server's binlog. Its fingerprints are kept."""
    dataset = next(iter(rowfold.config["datasets"]))
    (rowfold.directory / "probe.yaml").write_text(f"{rowfold.config_path.read_text()}data_dir: probe")
    rowfold.run("export", dataset, "-c", "probe.yaml")
    current_position = Run(rowfold.directory / "probe/full" / dataset / "latest").manifest["source_position"]
    replacement = {name: current_position[name] for name in ("server", "file", "offset")}
    for plan_path in rowfold.data_dir.glob("full/*/.unfinished/_plan.json"):
        plan = json.loads(plan_path.read_text())
        plan["source_position"] |= replacement
        plan_path.write_text(json.dumps(plan))
    replacement |= {"anchor_offset": 0, "anchor_hash": 0}
    with open_state(rowfold) as state:
        rows = state.execute("SELECT scope, value FROM facts WHERE name = 'binlog'").fetchall()
        for scope, position_json in rows:
            state.execute("UPDATE facts SET value = ? WHERE name = 'binlog' AND scope = ?",
                          [json.dumps(json.loads(position_json) | replacement).encode(), scope])
