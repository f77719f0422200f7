"""The export of the benchmark catalog equals the documents that MariaDB builds from documents.sql."""

import json

import pytest

from harness.catalog import CATALOG_DIRECTORY, generate_catalog, load_catalog
from harness.database import Database
from harness.runs import Run, split_lines


def parse_ordered_json(line):
    """Parses `line`, preserving member order and the digits of decimals."""
    return json.loads(line, object_pairs_hook=list, parse_float=lambda text: ("decimal", text))


@pytest.fixture(scope="module")
def generated_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("catalog")
    generate_catalog(directory, 10_000)
    return directory


@pytest.fixture(scope="module")
def expected_documents(server_factory, generated_directory):
    with Database(server_factory("mariadb")) as database:
        load_catalog(database, generated_directory)
        lines = split_lines(
            database.primary.run_sql((CATALOG_DIRECTORY / "documents.sql").read_text(), database.name))
    documents = sorted(map(parse_ordered_json, lines), key=lambda members: members[0])
    return {"video": [members for members in documents if members[1][0] == "album_id"],
            "album": [members for members in documents if members[1][0] != "album_id"]}


def test_catalog_export_equals_documents_sql(db, rowfold, generated_directory, expected_documents):
    load_catalog(db, generated_directory)
    rowfold.run("export", "-c", CATALOG_DIRECTORY / "catalogue.yaml", environment={
        "DB_SOCKET": str(db.server.socket), "DB_NAME": db.name, "DATA_DIR": str(rowfold.data_dir)})
    for name, shard_count in (("video", 600), ("album", 440)):
        run = Run(rowfold.get_dataset_directory(name) / "latest")
        assert len(run.lines) == len(expected_documents[name]) > shard_count
        for line, members in zip(run.lines, expected_documents[name]):
            assert parse_ordered_json(line) == members
        assert len(run.parts) == shard_count
        assert run.manifest["snapshot"] == "single"
