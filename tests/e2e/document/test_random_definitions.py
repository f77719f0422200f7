"""For random schemas, definitions and rows, the output equals that of the reference builder.

ROWFOLD_SEEDS sets the number of seeds.
"""

import os

import pytest

from harness.random_case import HMAC_KEY, RandomCase
from harness.runs import split_lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROWFOLD_SEEDS", 24))))
def test_export_and_show_match_reference_builder(db, rowfold, seed):
    case = RandomCase(seed)
    case.load(db)
    rowfold.configure(case.datasets, case.dictionaries, threads=1 + seed % 3, hmac_key=HMAC_KEY)
    expected = rowfold.build_expected()

    run = rowfold.export()
    run.assert_documents_equal(expected)

    lines_by_key = run.get_lines_by_key()
    keys = case.rng.sample(list(lines_by_key), min(8, len(lines_by_key)))
    if keys:
        assert split_lines(rowfold.run("show", "root", "--", *keys).stdout) == [lines_by_key[key]
                                                                                for key in keys]
