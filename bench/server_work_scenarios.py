"""The schemas and definitions whose server work is compared at two sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Definitions = dict[str, Any]

LOOKUP = {"lookup": "label0", "by": "label_id"}


@dataclass(frozen=True)
class Writes:
    """Each statement changes at least one document, every time that it runs."""

    change_sql: str
    dictionary_sql: str = "UPDATE label0 SET name = CONCAT(name, 'x') WHERE id = 1"
    dictionary_name: str = "label0"


@dataclass(frozen=True)
class Scenario:
    setup_sql: str
    datasets: Definitions
    dictionaries: Definitions
    writes: Writes


CATALOGUE_WRITES = Writes("SELECT id INTO @id FROM video WHERE status = 1 ORDER BY id LIMIT 1;"
                          "UPDATE video_stat SET plays = plays + 1 WHERE video_id = @id",
                          "UPDATE tag SET name = CONCAT(name, 'x') WHERE id = 30", "tag")


def format_table_sql(table: str, columns: str, row_count: int, select_list: str) -> str:
    """`select_list` can use `n`, the 1-based row number."""
    return (f"CREATE TABLE {table} (id INT PRIMARY KEY AUTO_INCREMENT, {columns});"
            f"INSERT INTO {table} WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s"
            f" WHERE n < {row_count}) SELECT n, {select_list} FROM s; ANALYZE TABLE {table};")


def format_labels_sql(dictionary_count: int) -> str:
    return "".join(format_table_sql(f"label{index}", "name TEXT", 10, "n")
                   for index in range(dictionary_count))


def define_labels(dictionary_count: int) -> Definitions:
    return {f"label{index}": {"table": f"label{index}", "value": "name"} for index in range(dictionary_count)}


def create_children_scenario(child_count: int) -> Scenario:
    """Each of 10 videos shows its three newest comments, out of `child_count`."""
    sql = (format_labels_sql(1) + format_table_sql("video", "label_id INT", 10, "n")
           + format_table_sql("comment", "video_id INT, created INT, KEY (video_id, created)",
                              10 * child_count, "1 + n % 10, n DIV 50"))
    newest = {"many": "comment", "join": {"video_id": "id"}, "order": ["created desc"], "limit": 3}
    fields = ["id", {"label": LOOKUP}, {"newest": newest}]
    return Scenario(sql, {"video": {"table": "video", "fields": fields}}, define_labels(1),
                    Writes("INSERT INTO comment VALUES (NULL, 1, UNIX_TIMESTAMP())"))


def create_shared_parent_scenario(video_count: int) -> Scenario:
    """Each video shows the number of videos in its channel, of which there are 10."""
    sql = (format_labels_sql(1) + format_table_sql("channel", "name TEXT", 10, "n")
           + format_table_sql("video", "channel_id INT, label_id INT, plays INT, KEY (channel_id)",
                              video_count, "1 + n % 10, 1 + n % 10, 0"))
    count = {"many": "video", "join": {"channel_id": "id"}, "aggregate": "COUNT(*)"}
    channel = {"one": "channel", "join": {"id": "channel_id"}, "fields": ["name", {"videos": count}]}
    fields = ["id", "plays", {"label": LOOKUP}, {"channel": channel}]
    return Scenario(sql, {"video": {"table": "video", "fields": fields}}, define_labels(1),
                    Writes("UPDATE video SET plays = plays + 1 WHERE id = 1"))


def create_lookup_scenario(dataset_count: int, dictionary_count: int, lookup_count: int) -> Scenario:
    """Each dataset has its own table, and uses `lookup_count` of the dictionaries."""
    sql, datasets = format_labels_sql(dictionary_count), {}
    for index in range(dataset_count):
        sql += format_table_sql(f"item{index}", "label_id INT, plays INT", 10, "n, 0")
        names = [f"label{(index + offset) % dictionary_count}" for offset in range(lookup_count)]
        datasets[f"item{index}"] = {"table": f"item{index}", "fields": [
            "id", "plays", *({name: LOOKUP | {"lookup": name}} for name in names)]}
    return Scenario(sql, datasets, define_labels(dictionary_count),
                    Writes("UPDATE item0 SET plays = plays + 1 WHERE id = 1"))


# Each function takes the scale factor.
SCENARIOS: dict[str, Callable[[int], Scenario]] = {
    "children": lambda factor: create_children_scenario(10_000 * factor),
    "shared-parent": lambda factor: create_shared_parent_scenario(20_000 * factor),
    "datasets": lambda factor: create_lookup_scenario(20 * factor, 5, 1),
    "dictionaries": lambda factor: create_lookup_scenario(5, 5 * factor, 5 * factor),
    "datasets-and-dictionaries": lambda factor: create_lookup_scenario(20 * factor, 5 * factor, 1),
}
