#!/usr/bin/env python3
"""Writes a synthetic video catalogue as one tab-separated file per table, plus load.sql.

    generate.py DIR [--videos N] [--seed N]
    cd DIR && mariadb --local-infile DATABASE < load.sql

There is one album per ten videos. One album in 1,000 is large (over 1,000 videos; the largest has 30,000
or 3% of all videos), and the large albums are clustered at low IDs. An album's videos are distributed
over the range of video IDs, like episodes that are added over several years.
"""

import argparse
import contextlib
import datetime
import itertools
import random
from pathlib import Path

TABLES = ("category", "area", "tag", "album", "video", "video_stat", "video_tag", "video_stream")
NULL = r"\N"
TAG_COUNT = 20_000


class TextGenerator:
    """Generates Chinese and Latin text with Zipf word frequencies, which compresses like natural text."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        han_characters = [chr(0x4E00 + rng.randrange(20_000)) for _ in range(2_500)]
        self.words = [
            "".join(rng.choices(han_characters, k=rng.randint(1, 3)))
            if rng.random() < 0.6
            else "".join(rng.choices("eeettaaooiinnsshrdlcumwfgypb", k=rng.randint(2, 8))) + " "
            for _ in range(30_000)
        ]
        self.words[40:44] = ['"', r"\n", "\U0001F3AC", r"\\"]
        self.cumulative_weights = list(
            itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))

    def __call__(self, min_word_count: int, max_word_count: int) -> str:
        word_count = self.rng.randint(min_word_count, max_word_count)
        return "".join(self.rng.choices(self.words, cum_weights=self.cumulative_weights, k=word_count))


def assign_albums(rng: random.Random, video_count: int) -> list[int]:
    """Returns the album ID of each video."""
    album_count = video_count // 10
    large_album_ids = rng.sample(range(1, album_count // 20 + 1), max(1, album_count // 1000))
    album_ids = [large_album_ids[0]] * min(30_000, video_count * 3 // 100)
    for album_id in large_album_ids[1:]:
        album_ids += [album_id] * min(10_000, int(1_001 * rng.paretovariate(2.5)))
    while len(album_ids) < video_count:
        album_ids += [rng.randint(1, album_count)] * min(200, int(rng.paretovariate(1.3)))
    del album_ids[video_count:]
    rng.shuffle(album_ids)
    return album_ids


def generate_catalogue(output_directory: Path, video_count: int, seed: int) -> None:
    rng = random.Random(seed)
    generate_text = TextGenerator(rng)
    epoch = datetime.datetime(2020, 1, 1)

    def generate_timestamp() -> datetime.datetime:
        return epoch + datetime.timedelta(seconds=rng.randrange(150_000_000))

    def make_nullable(value: object) -> object:
        """Replaces `value` with NULL with a probability of 10%."""
        return value if rng.random() < 0.9 else NULL

    with contextlib.ExitStack() as stack:
        files = {table: stack.enter_context(open(output_directory / f"{table}.tsv", "w", encoding="utf-8"))
                 for table in TABLES}

        def write_row(table: str, *values: object) -> None:
            files[table].write("\t".join(map(str, values)) + "\n")

        for table, row_count in (("category", 40), ("area", 200), ("tag", TAG_COUNT)):
            for key in range(1, row_count + 1):
                write_row(table, key, generate_text(1, 2))
        for album_id in range(1, video_count // 10 + 1):
            write_row("album", album_id, generate_text(2, 6), make_nullable(generate_text(20, 160)),
                      rng.randint(1, 40), make_nullable(rng.randint(1, 200)),
                      make_nullable(rng.randint(10, 99) / 10), make_nullable(generate_timestamp().date()),
                      generate_timestamp())
        video_id, episode_counts = 0, [0] * (video_count // 10 + 1)
        for album_id in assign_albums(rng, video_count):
            video_id += 1 if rng.random() < 0.999 else rng.randint(2, 2_000)
            episode_counts[album_id] += 1
            asset_id = f"{rng.getrandbits(64):016x}"
            write_row("video", video_id, album_id, episode_counts[album_id], generate_text(3, 9),
                      make_nullable(generate_text(20, 160)),
                      f"https://img.example.com/poster/{asset_id[:2]}/{asset_id}.jpg", rng.randint(20, 7_200),
                      rng.randint(1, 40), make_nullable(rng.randint(1, 200)), int(rng.random() < 0.97),
                      generate_timestamp())
            if rng.random() < 0.95:
                play_count = int(rng.paretovariate(0.7) * 50) % 10**10
                write_row("video_stat", video_id, play_count, rng.randrange(5_000), generate_timestamp())
            for tag_id in sorted({int(TAG_COUNT ** rng.random()) for _ in range(rng.randint(0, 6))}):
                write_row("video_tag", video_id, tag_id)
            for height in (360, 720, 1080)[: rng.randint(1, 3)]:
                write_row("video_stream", video_id, height, rng.randrange(10**6, 10**9),
                          f"https://cdn.example.com/stream/{asset_id}/{height}p/index.m3u8")

    statements = [
        Path(__file__).with_name("schema.sql").read_text(encoding="utf-8"),
        *(f"LOAD DATA LOCAL INFILE '{table}.tsv' INTO TABLE {table} CHARACTER SET utf8mb4;"
          for table in TABLES),
        f"ANALYZE TABLE {', '.join(TABLES)};\n"]
    (output_directory / "load.sql").write_text("\n".join(statements), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path, metavar="DIR")
    parser.add_argument("--videos", type=int, default=1_000_000, help="number of videos, at least 1000")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    generate_catalogue(args.output_directory, args.videos, args.seed)
