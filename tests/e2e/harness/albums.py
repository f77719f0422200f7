"""A small fixed schema with cascading foreign keys, for the feed's tests.

    owner <- studio <- video        label <- album <- video <- stream, video_tag

Each arrow is a cascading foreign key. No dataset reads `owner`, `studio` or `label`.
"""

import random
from dataclasses import dataclass

import yaml

from harness.random_schema import Column, Table

DICTIONARIES = {"tag": {"table": "tag", "value": "name"}}
ALBUM_DATASET = yaml.safe_load("""
table: album
where: status = 1
fields:
  id: id
  title: title
  artist: {one: artist, join: {id: artist_id}, value: name}
  genre: {lookup: tag, by: tag_id}
  videos:
    many: video
    join: {album_id: id}
    where: status = 1
    order: [episode]
    fields:
      id: id
      title: title
      tags: {many: video_tag, join: {video_id: id}, value: {lookup: tag, by: tag_id}}
      streams: {many: stream, join: {video_id: id}, fields: [id, url]}
""")
VIDEO_DATASET = yaml.safe_load("""
table: video
fields:
  id: id
  title: title
  album: {one: album, join: {id: album_id}, value: title}
  streams: {many: stream, join: {video_id: id}, aggregate: COUNT(*)}
""")
# Album 4 has no videos, and `where` excludes album 5 and video 31.
FIXED_ROWS_SQL = """
INSERT INTO owner (id) VALUES (1), (2);
INSERT INTO studio (id, owner_id) VALUES (1, 1), (2, 2);
INSERT INTO label (id) VALUES (1), (2);
INSERT INTO artist (id, name) VALUES (1, 'Ann'), (2, 'Bo');
INSERT INTO tag (id, name) VALUES (1, 'jazz'), (2, 'live'), (3, 'unused');
INSERT INTO album (id, label_id, artist_id, tag_id, title, status) VALUES
  (1, 1, 1, 1, 'one', 1), (2, 1, 1, NULL, 'two', 1), (3, 2, 2, NULL, 'three', 1),
  (4, 2, NULL, 9, 'four', 1), (5, 2, NULL, NULL, 'five', 0);
INSERT INTO video (id, album_id, studio_id, episode, title, status) VALUES
  (10, 1, 1, 1, 'a', 1), (11, 1, 2, 2, 'b', 1), (20, 2, 1, 1, 'c', 1), (30, 3, 2, 1, 'd', 1),
  (31, 3, 2, 2, 'e', 0);
INSERT INTO stream (id, video_id, url) VALUES (100, 10, 'u'), (200, 20, 'v'), (300, 30, 'w');
INSERT INTO video_tag (video_id, tag_id) VALUES (20, 2), (30, 1)
"""
TEXT_LITERALS = [f"'word {n}'" for n in range(50)]
STATUS_LITERALS = ["1", "1", "1", "0"]
UNUSED_TABLES = ("owner", "studio", "label")


@dataclass
class CascadingTable(Table):
    def build_create_sql(self):
        foreign_keys = "".join(f", FOREIGN KEY ({column.name}) REFERENCES {target.name} (id)"
                               " ON DELETE CASCADE ON UPDATE CASCADE" for [column], target in self.references)
        return f"{super().build_create_sql()[:-1]}{foreign_keys})"


def _define_table(name, insert_count, /, cascades_from=(), refers_to=(), key=("id",), **column_literals):
    table = CascadingTable(name, insert_count)
    if "id" in key:
        table.columns.append(
            Column("id", "INT", [str(n) for n in range(1, insert_count + 1)], nullable=False))
    for target in (*cascades_from, *refers_to):
        column = Column(f"{target.name}_id", "INT", target.key[0].literals, f"{target.name}_id" not in key)
        table.columns.append(column)
        table.indexes.append([column.name])
        if target in cascades_from:
            table.references.append(([column], target))
    for column_name, literals in column_literals.items():
        table.columns.append(
            Column(column_name, "VARCHAR(200)" if literals is TEXT_LITERALS else "INT", literals))
    table.key = [column for column in table.columns if column.name in key]
    return table


class AlbumCase:
    """The album schema, with the same interface as RandomCase."""

    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        owner, label = _define_table("owner", 4), _define_table("label", 6)
        studio = _define_table("studio", 6, [owner])
        artist = _define_table("artist", 10, name=TEXT_LITERALS)
        tag = _define_table("tag", 10, name=TEXT_LITERALS)
        album = _define_table("album", 25, [label], [artist, tag], title=TEXT_LITERALS,
                              status=STATUS_LITERALS, note=TEXT_LITERALS)
        video = _define_table("video", 60, [album, studio], episode=["1", "2", "3"], title=TEXT_LITERALS,
                              status=STATUS_LITERALS, note=TEXT_LITERALS)
        self.tables = [owner, studio, label, artist, tag, album, video,
                       _define_table("stream", 80, [video], url=TEXT_LITERALS),
                       _define_table("video_tag", 30, [video], [tag], key=("video_id", "tag_id"))]
        self.datasets = {"album": ALBUM_DATASET}
        self.dictionaries = DICTIONARIES

    def load(self, database):
        for table in self.tables:
            database.execute(
                f"{table.build_create_sql()}; {table.build_insert_sql(self.rng, table.insert_count * 3)}")

    def load_fixed_rows(self, database):
        database.execute(";".join([*(table.build_create_sql() for table in self.tables), FIXED_ROWS_SQL]))
