"""Builders of test inputs, and a corpus reader that is independent of the product's."""

import json
import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
from support.grammar import generate_sentence_pairs

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
CASES_DIRECTORY = Path(__file__).parents[1] / "data" / "cases"


class Cue(NamedTuple):
    start_ms: float
    end_ms: float
    text: str


class Film(NamedTuple):
    """One sentence per cue. The two tracks' timestamps differ slightly, as if timed independently."""

    en: list[Cue]
    vi: list[Cue]

    @property
    def pairs(self):
        return [(en.text, vi.text) for en, vi in zip(self.en, self.vi, strict=True)]

    def write(self, directory, name="film"):
        write_srt(directory / f"{name}.en.srt", self.en)
        write_srt(directory / f"{name}.vi.srt", self.vi)
        return directory


def make_film(seed, sentences=60):
    rng = random.Random(f"film {seed}")
    film, start_ms = Film([], []), rng.randrange(60_000, 90_000)
    for english, vietnamese in generate_sentence_pairs(sentences, f"dialogue {seed}"):
        end_ms = start_ms + 700 + 40 * len(english) + rng.randrange(500)
        film.en.append(Cue(start_ms, end_ms, english))
        film.vi.append(Cue(start_ms + rng.randrange(-100, 100), end_ms + rng.randrange(-100, 100), vietnamese))
        start_ms = end_ms + 250 + int(rng.expovariate(1 / 2500))
    return film


def retime_cues(cues, time_map):
    """Apply `time_map` to each cue's start. The end uses the local slope, so a cue never spans a discontinuity."""
    return [
        Cue(time_map(start), time_map(start) + (end - start) * (time_map(start + 1) - time_map(start)), text)
        for start, end, text in cues
    ]


def format_srt(cues):
    def format_timestamp(ms):
        seconds, ms = divmod(round(ms), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{ms:03}"

    return "".join(
        f"{number}\n{format_timestamp(start)} --> {format_timestamp(end)}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_srt(path, cues):
    return write_file(path, format_srt(cues))


def write_moses(directory, pairs, stem="text", langs=("en", "vi")):
    for side, language in enumerate(langs):
        write_file(directory / f"{stem}.{language}", "".join(f"{pair[side]}\n" for pair in pairs))
    return directory


def snapshot_directory(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def compute_recall(actual, expected):
    return len(set(actual) & set(expected)) / len(set(expected))


class CorpusOutput:
    """A snapshot of a corpus directory. The constructor asserts that its counts are consistent."""

    def __init__(self, directory):
        self.directory = directory
        self.stats = json.loads((directory / "stats.json").read_bytes())
        self.splits = {split: self._read_rows(f"data/{split}-*") for split in ("train", "validation", "test")}
        self.kept = [row for rows in self.splits.values() for row in rows]
        self.dropped = self._read_rows("rejected/pairs-*")
        self.skipped = {row["document"]: row for row in self._read_rows("rejected/files*")}

        files, pairs = self.stats["files"], self.stats["pairs"]
        assert pairs["kept"] == len(self.kept)
        assert pairs["rejected"] == Counter(row["reason"] for row in self.dropped)
        assert pairs["found"] == len(self.kept) + len(self.dropped)
        assert self.stats["splits"] == {split: len(rows) for split, rows in self.splits.items() if rows}
        assert files["rejected"] == Counter(row["reason"] for row in self.skipped.values())
        assert files["found"] == files["used"] + len(self.skipped)

    @property
    def pairs(self):
        """The (source, target) texts of the kept rows."""
        return list(map(self.get_texts, self.kept))

    @property
    def reasons(self):
        """The reject reason by (source, target) texts."""
        return {self.get_texts(row): row["reason"] for row in self.dropped}

    @property
    def pairings(self):
        return {row["document"]: row["target_document"] for row in self.kept + self.dropped}

    @property
    def notes(self):
        return "\n".join(self.stats["notes"])

    def get_texts(self, row):
        return tuple(row["translation"][language] for language in self.stats["langs"])

    def _read_rows(self, pattern):
        return [row for path in sorted(self.directory.glob(pattern)) for row in pq.read_table(path).to_pylist()]
