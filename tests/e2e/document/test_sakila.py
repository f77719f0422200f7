"""The Sakila export has known checksums, which also validate the reference builder."""

import pytest

from harness import sakila
from harness.reference import ReferenceBuilder
from harness.rowfold import Rowfold
from harness.runs import Run, compute_checksum


def test_export_matches_known_checksums(server, tmp_path):
    with sakila.load_database(server) as (database, _), Rowfold(tmp_path, database) as rowfold:
        rowfold.run("export", "-c", sakila.DIRECTORY / "sakila.yaml",
                    environment={"DB_SOCKET": str(server.socket), "DATA_DIR": str(rowfold.data_dir)})
    runs = {name: Run(rowfold.get_dataset_directory(name) / "latest") for name in sakila.CHECKSUMS}
    assert {name: compute_checksum(run.lines) for name, run in runs.items()} == sakila.CHECKSUMS
    assert [len(run.parts) for run in runs.values()] == [8, 8]


@pytest.mark.extended
@pytest.mark.any_server
def test_reference_builder_matches_known_checksums(server):
    with sakila.load_database(server) as (database, config), ReferenceBuilder(database, config) as builder:
        actual = {name: compute_checksum(builder.build_documents(name).values()) for name in sakila.CHECKSUMS}
    assert actual == sakila.CHECKSUMS
