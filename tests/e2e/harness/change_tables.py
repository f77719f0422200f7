"""Reads the tables that a destination with `changes` has, and computes the current table from them."""

import gzip
import io
import json

import pyarrow.parquet

from harness.feed import diff_documents
from harness.service import backdate_run, edit_manifest


def _read_rows(destination, directory, prefix):
    """Returns the rows of the files that a query engine reads, and whose names start with `prefix`."""
    rows = []
    for path in destination.list_files(directory):
        if not path.rpartition("/")[2].startswith(prefix):
            continue
        content = destination.read_file(f"{directory}/{path}")
        if path.endswith(".parquet"):
            rows += pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist()
        else:
            text = gzip.decompress(content) if path.endswith(".gz") else content
            rows += map(json.loads, text.splitlines())
    return rows


def read_changes(destination, dataset="item"):
    return _read_rows(destination, f"{dataset}_changes", "changes-")


def read_run_rows(destination, dataset="item"):
    return _read_rows(destination, f"{dataset}_runs", "run.json")


def read_current_table(destination, dataset="item"):
    """Returns the documents by key, for a dataset whose key is `id`."""
    run_rows = read_run_rows(destination, dataset)
    if not run_rows:
        return {}
    run = run_rows[-1]
    documents = {str(row["id"]): row
                 for row in _read_rows(destination, f"{dataset}/dt={run['run'][:10]}", "part-")}
    for row in sorted(read_changes(destination, dataset), key=lambda row: row["version"]):
        if row["version"] >= run["min_version"]:
            documents[row["key"]] = row["document"]
    return {key: document for key, document in documents.items() if document is not None}


def diff_current_table(destination, expected):
    """`expected` is a result of Rowfold.build_expected, for documents of integers and text."""
    documents = {key: json.dumps(document, separators=(",", ":"), ensure_ascii=False)
                 for key, document in read_current_table(destination).items()}
    return diff_documents(documents, expected)


def assert_current_table(rowfold, destination):
    assert diff_current_table(destination, rowfold.build_expected()) == {}


def wait_for_current_table(feed, destination):
    """Waits until the tables of `item` equal the database, while `feed.process` runs."""
    expected = feed.rowfold.build_expected()

    def is_current():
        try:
            return not diff_current_table(destination, expected)
        except FileNotFoundError:  # The partition is being replaced.
            return False
    feed.wait_for(is_current, "the destination to equal the database")


def move_run(rowfold, date, days):
    """Makes the newest run one of `date`, which started `days` ago."""
    directory = rowfold.read_latest_run().directory.resolve()
    backdate_run(directory, days)
    with edit_manifest(directory) as manifest:
        manifest["run"] = date
    directory.rename(directory.with_name(date))
