"""Renders a schema shape as SQL tables, a rowfold configuration, read baseline scans or a JSON query."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from read_baseline import TableScan
from shapes import Table

JOIN_INDEX = "by_parent"


def walk_tables(root: Table) -> Iterator[Table]:
    """Yields `root` and its descendants in preorder."""
    yield root
    for child in root.children:
        yield from walk_tables(child)


def build_numbers_sql(row_count: int) -> str:
    """Returns SQL that creates the table `numbers`, with the values 1 to `row_count` in column `n`."""
    exponents = range(len(str(row_count - 1)))
    value = " + ".join(f"d{exponent}.n * {10**exponent}" for exponent in exponents)
    digit_tables = ", ".join(f"digits d{exponent}" for exponent in exponents)
    return ("CREATE TABLE digits (n INT); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7),"
            " (8), (9); CREATE TABLE numbers (n BIGINT PRIMARY KEY);"
            f"INSERT INTO numbers SELECT 1 + {value} FROM {digit_tables}"
            f" WHERE {value} < {row_count} ORDER BY 1;")


def build_table_sql(table: Table) -> str:
    """Returns SQL that creates and populates `table`."""
    columns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in table.columns.items())
    index = "" if table.joins_on_key_prefix else f", KEY {JOIN_INDEX} ({', '.join(table.join)})"
    values = ", ".join(value for _, value in table.columns.values())
    return (f"CREATE TABLE {table.name} ({columns}, PRIMARY KEY ({table.key}){index}) CHARSET utf8mb4;"
            f"INSERT INTO {table.name} SELECT {values} FROM numbers WHERE n <= {table.row_count};"
            f"ANALYZE TABLE {table.name};")


def get_output_columns(table: Table) -> list[str]:
    return [name for name in table.columns if name not in table.join]


def build_field(child: Table) -> dict[str, Any]:
    if child.kind == "lookup":
        return {"lookup": child.name, "by": list(child.join.values())}
    return {child.kind: child.name, "join": child.join, **build_node(child)}


def build_node(table: Table) -> dict[str, Any]:
    return {"fields": [*get_output_columns(table),
                       *({child.name: build_field(child)} for child in table.children)]}


def build_config(root: Table, socket: Path, database: str, data_dir: Path) -> str:
    """Returns the configuration as JSON, which is a subset of YAML."""
    dictionaries = {table.name: {"table": table.name, **build_node(table)}
                    for table in walk_tables(root) if table.kind == "lookup"}
    return json.dumps({
        "source": {"socket": str(socket), "user": "root", "database": database}, "data_dir": str(data_dir),
        "compression": "none", **({"dictionaries": dictionaries} if dictionaries else {}),
        "datasets": {root.name: {"table": root.name, **build_node(root)}}}, indent=1)


def build_scans(root: Table) -> list[TableScan]:
    """Returns one full scan per table, starting with `root`."""
    return [TableScan(table.name, ", ".join(table.columns), next(iter(table.join or table.key.split(", "))),
                      "PRIMARY" if table.joins_on_key_prefix else JOIN_INDEX) for table in walk_tables(root)]


def build_json_expression(table: Table, flavor: str) -> str:
    """Returns the SQL expression of a document. Arrays are not sorted, which favors the server."""
    members = [f"'{name}', TO_BASE64({table.name}.{name})" if "BLOB" in table.columns[name][0]
               else f"'{name}', {table.name}.{name}" for name in get_output_columns(table)]
    for child in table.children:
        value = build_json_expression(child, flavor)
        condition = " AND ".join(f"{child.name}.{child_column} = {table.name}.{parent_column}"
                                 for child_column, parent_column in child.join.items())
        query = (f"(SELECT {f'JSON_ARRAYAGG({value})' if child.kind == 'many' else value}"
                 f" FROM {child.name} WHERE {condition})")
        # MariaDB loses the JSON type of a subquery's result, and would quote it as a string.
        members += [f"'{child.name}'", f"JSON_EXTRACT({query}, '$')" if flavor == "mariadb" else query]
    return f"JSON_OBJECT({', '.join(members)})"
