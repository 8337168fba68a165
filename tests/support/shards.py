"""Scored shards for testing the corpus-wide steps."""

import polars as pl

from corpuskit.corpus.document_kind import add_kind_column
from corpuskit.corpus.shards import ScoredShard
from corpuskit.text.sentence_hash import hash_sentences

COLUMNS = {"source": pl.String, "target": pl.String, "document": pl.String, "start_ms": pl.Int64, "reason": pl.String}


def make_bitext_rows(pairs, document="corpus", reason=None):
    return [(source, target, document, None, reason) for source, target in pairs]


def make_subtitle_rows(pairs, document):
    return [(source, target, document, 0, None) for source, target in pairs]


def write_shards(directory, rows, shard_size):
    pairs = add_kind_column(pl.DataFrame(rows, COLUMNS, orient="row"), ["corpus"])
    pairs = pairs.with_columns(source_hash=hash_sentences(pairs["source"]), target_hash=hash_sentences(pairs["target"]))
    shards = []
    for start in range(0, max(len(rows), 1), shard_size):
        path = directory / f"scored [{start}].parquet"
        pairs.slice(start, shard_size).write_parquet(path)
        shards.append(ScoredShard(path, path))
    return shards


def read_statuses(shards):
    return pl.concat(shard.read_columns("source", "target", "document") for shard in shards)
