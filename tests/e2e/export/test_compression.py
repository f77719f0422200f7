"""Every compression format stores the same lines."""

import pytest

pytestmark = pytest.mark.any_server

FILE_EXTENSIONS = {"gzip": ".jsonl.gz", "gzip:1": ".jsonl.gz", "gzip:9": ".jsonl.gz", "zstd": ".jsonl.zst",
                   "none": ".jsonl"}


@pytest.mark.parametrize("compression", FILE_EXTENSIONS)
def test_parts_have_compression_extension_and_contain_the_documents(db, rowfold, compression):
    # One document is far larger than any buffer.
    dataset = db.create_items(3000, "REPEAT(MD5(n), IF(n = 7, 100000, 20))") | {"shards": 2}
    rowfold.configure({"item": dataset}, compression=compression)
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    assert [entry["name"] for entry in run.files] == [f"part-0000{n}{FILE_EXTENSIONS[compression]}"
                                                      for n in (0, 1)]
    assert all((entry["bytes"] < entry["raw_bytes"] / 2) == (compression != "none") for entry in run.files)


@pytest.mark.parametrize("compression", FILE_EXTENSIONS)
def test_empty_part_is_a_valid_file(db, rowfold, compression):
    rowfold.configure({"item": db.create_items(1) | {"where": "id = 0"}}, compression=compression)
    assert rowfold.export().parts == [[]]
