"""Stored datasets and alignment records for the export tests."""

import json

import polars as pl
from support.stored_corpus import make_shard, write_corpus


def write_dataset(directory, splits_by_config):
    """Write a dataset from a mapping such as `{"en-vi": {"train": pairs}}`."""
    for config, splits in splits_by_config.items():
        langs = config.split("-")
        shards = {split: [make_shard(pairs, langs)] for split, pairs in splits.items()}
        write_corpus(directory / config, shards, langs=langs)
    stats = {"format": "corpuskit-dataset", "format_version": 1, "configs": list(splits_by_config), "card_sha256": ""}
    (directory / "stats.json").write_text(json.dumps(stats), encoding="utf-8")
    return directory


def write_alignments(directory, **columns):
    """Write a `documents.parquet` with one record, for the default documents of `make_shard`."""
    record = {"document": "film.en.srt", "target_document": "film.vi.srt", "method": "time", "paired_share": 0.9}
    overrides = {"gap_positions": pl.List(pl.Int64)} if "gap_positions" in columns else None
    pl.DataFrame([record | columns], schema_overrides=overrides).write_parquet(directory / "documents.parquet")
