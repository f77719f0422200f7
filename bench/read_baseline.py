"""The read baseline of an export: reads its rows by ranges of their join column, and discards them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import workload
from measure import CONNECTION_COUNT, Command
from testbed import Testbed

RANGES_PER_CONNECTION = 4
MIN_ROWS_PER_RANGE = 1000


@dataclass(frozen=True)
class TableScan:
    table: str
    columns: str
    range_column: str  # the first column of `index`
    index: str = "PRIMARY"
    where: str = "TRUE"


def compute_range_conditions(testbed: Testbed, scan: TableScan, range_count: int) -> list[str]:
    """Returns SQL conditions that split the table into about `range_count` equal ranges. Not measured."""
    row_count = testbed.query_integer(f"SELECT COUNT(*) FROM {scan.table}")
    rows_per_range = max(row_count // range_count + 1, MIN_ROWS_PER_RANGE)
    column = scan.range_column
    bounds: list[str] = []
    while True:
        condition = f"{column} > {bounds[-1]}" if bounds else f"{column} IS NOT NULL"
        bound = testbed.run_sql(f"SELECT QUOTE({column}) FROM {scan.table} FORCE INDEX (`{scan.index}`)"
                                f" WHERE {condition} ORDER BY {column} LIMIT {rows_per_range}, 1").strip()
        if not bound:
            break
        bounds.append(bound)
    lower_conditions = ["TRUE", *(f"{column} >= {bound}" for bound in bounds)]
    upper_conditions = [*(f"{column} < {bound}" for bound in bounds), "TRUE"]
    return [f"{lower} AND {upper}" for lower, upper in zip(lower_conditions, upper_conditions)]


def prepare_command(testbed: Testbed, scans: Sequence[TableScan], output_directory: Path) -> Command:
    range_count = RANGES_PER_CONNECTION * CONNECTION_COUNT
    statements = [f"SELECT {scan.columns} FROM {scan.table} FORCE INDEX (`{scan.index}`)"
                  f" WHERE {condition} AND {scan.where} -- {scan_index}\n"
                  for scan_index, scan in enumerate(scans)
                  for condition in compute_range_conditions(testbed, scan, range_count)]
    statements_path = output_directory / "statements"
    statements_path.write_text("".join(statements))
    program = workload.BUILD_DIRECTORY / "bench" / "read_baseline"
    return Command([program, testbed.socket, testbed.database, str(CONNECTION_COUNT), statements_path],
                   stdout=output_directory / "counts")


def count_rows(output_directory: Path, scan_index: int) -> int:
    """Returns the number of rows that the command from prepare_command read for `scans[scan_index]`."""
    statements = (output_directory / "statements").read_text().splitlines()
    row_counts = (output_directory / "counts").read_text().splitlines()
    return sum(int(row_count) for statement, row_count in zip(statements, row_counts, strict=True)
               if statement.endswith(f" -- {scan_index}"))
