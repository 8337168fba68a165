"""Corpus directories written directly, without running `clean`."""

import json
from collections import Counter
from pathlib import Path

import polars as pl

FORMAT_V1_CORPUS = Path(__file__).parents[1] / "data" / "format_v1" / "corpus"


def make_stats(**overrides):
    return {
        "format": "corpuskit-corpus",
        "format_version": 1,
        "langs": ["en", "vi"],
        "files": {"found": 2, "used": 2, "rejected": {}},
        "pairs": {"found": 3, "kept": 3, "rejected": {}},
        "splits": {"train": 3},
        "sources": [],
        "settings": {},
        "filters": {},
        "score_columns": [],
        "test_sets": [],
        "notes": [],
    } | overrides


def write_stats(directory, **overrides):
    (directory / "stats.json").write_text(json.dumps(make_stats(**overrides)), encoding="utf-8")


def make_shard(pairs, langs=("en", "vi"), **columns):
    """Build the stored columns for `pairs`. Each of `columns` is a list of values, or one value for all rows."""
    columns = {
        "translation": [dict(sorted(zip(langs, pair, strict=True))) for pair in pairs],
        "document": "film.en.srt",
        "target_document": "film.vi.srt",
        "position": list(range(1, len(pairs) + 1)),
        "start_ms": 1000,
        "end_ms": 1900,
        "score": 0.5,
        "origin": "https://free.example/a.srt",
        "license": "cc-by-4.0",
    } | columns
    values = {name: value if isinstance(value, list) else [value] * len(pairs) for name, value in columns.items()}
    return pl.DataFrame(values).cast({"score": pl.Float32})


def write_corpus(directory, shards, **stats):
    """Write `shards`, a list of frames for each split. `stats` overrides keys of stats.json."""
    (directory / "data").mkdir(parents=True)
    split_counts = Counter()
    for split, frames in shards.items():
        for index, frame in enumerate(frames):
            frame.write_parquet(directory / "data" / f"{split}-{index:05}.parquet")
            split_counts[split] += len(frame)
    write_stats(directory, splits=split_counts, **stats)
    return directory
