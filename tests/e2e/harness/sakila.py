"""Oracle's Sakila sample database, read from outside the repository, and its documents' checksums."""

import contextlib
import gzip

import pytest
import yaml

from harness import REPOSITORY
from harness.database import Database

DIRECTORY = REPOSITORY.parent / "shared" / "sakila"
CHECKSUMS = {
    "film": "db0153d55885600f8fdd3d684abdbaffcdbdd75415c282f2dadbb5d39adc7a03",
    "customer": "a116e8982d4da525e39390fd3a0e7f76d88f34301a344d3b0594b904e9b99d2b",
}


@contextlib.contextmanager
def load_database(server):
    """Yields the loaded Database and its rowfold configuration."""
    if not DIRECTORY.is_dir():
        pytest.skip(f"Sakila is not in {DIRECTORY}")
    with Database(server, "sakila") as database:
        database.primary.run_sql(
            gzip.decompress((DIRECTORY / "sakila.sql.gz").read_bytes()).decode(), "sakila")
        yield database, yaml.safe_load((DIRECTORY / "sakila.yaml").read_text())
