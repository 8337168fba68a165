"""Retention of the sampled splits of the corpus that a rerun replaces."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from corpuskit.corpus.partitions import hash_pairs
from corpuskit.corpus.read import Corpus
from corpuskit.corpus.shards import HELD_OUT_SPLITS, MapFunction, ScoredShard
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.config import CleanConfig
from corpuskit.pipeline.stored_corpora import read_stored_pairs
from corpuskit.text.language_codes import LanguagePair

logger = logging.getLogger(__name__)

_MIN_RENAMED_FRACTION = 0.5  # of a held-out document's pairs, for a document of another name to count as the same


@dataclass(frozen=True)
class PreviousSplits:
    pairs: pl.DataFrame  # `source`, `target`, `document`, `pair_hash` and `previous_split` of the held-out pairs
    has_same_filters: bool
    documents: dict[str, str] = field(default_factory=dict)  # held-out document of this run -> split

    def find_splits(self, shard: ScoredShard) -> pl.Series:
        """Return the previous split of each pair of `shard`, or null if the pair was not held out."""
        rows = _read_pair_hashes(shard)
        splits = self.pairs.unique("pair_hash", keep="first").select("pair_hash", "previous_split")
        rows = rows.join(splits, on="pair_hash", how="left", maintain_order="left")
        # A pair that also occurs in another document must not pull that document into the split.
        document_split = pl.col("document").replace_strict(self.documents, default=None, return_dtype=pl.String)
        is_same_pair = pl.col("document").is_null() | (document_split == pl.col("previous_split"))
        return rows.select(pl.when(is_same_pair).then("previous_split")).to_series()


def load_previous_splits(
    corpus: Corpus, langs: LanguagePair, config: CleanConfig, shards: Sequence[ScoredShard], map_function: MapFunction
) -> PreviousSplits | None:
    """Return the held-out pairs of `corpus`, if it was sampled with the seed and sizes of `config`."""
    name, settings = corpus.directory.name, corpus.stats["settings"]
    splits = [split for split in HELD_OUT_SPLITS if settings.get(split) and split in corpus.shards]
    if not splits:
        return None
    if any(settings.get(key) != getattr(config, key) for key in ("seed", *HELD_OUT_SPLITS)):
        logger.warning("--seed, --validation or --test changed, so the held-out pairs of %s may now be in train", name)
        return None
    try:
        pairs = pl.concat(
            read_stored_pairs(path, corpus.langs, langs).with_columns(previous_split=pl.lit(split))
            for split in splits
            for path in corpus.shards[split]
        )
    except CorpuskitError as error:
        logger.warning("the splits are sampled again, since %s", error)
        return None
    pairs = pairs.select("source", "target", "document", "previous_split", pair_hash=pl.Series(hash_pairs(pairs)))
    matches = pl.concat(map_function(partial(_count_matches, pairs.drop("source", "target")), shards))
    if matches.is_empty():
        return None
    logger.info("keeping the %s split of %s; change --seed to sample again", " and the ".join(splits), name)
    return PreviousSplits(pairs, config.has_same_filters(settings), _match_documents(matches, pairs))


def _read_pair_hashes(shard: ScoredShard) -> pl.DataFrame:
    hashes = hash_pairs(shard.read_columns("source_hash", "target_hash"))
    return pl.DataFrame({"document": shard.read_document_names(), "pair_hash": hashes})


def _count_matches(previous_pairs: pl.DataFrame, shard: ScoredShard) -> pl.DataFrame:
    """Count the shared pairs by `document` and `previous_document`. Equal names have a row even without any."""
    rows, previous_pairs = _read_pair_hashes(shard).unique(), previous_pairs.rename({"document": "previous_document"})
    shared_pairs = rows.join(previous_pairs, on="pair_hash").select("document", "previous_document", count=1)
    equal_names = rows.filter(pl.col("document").is_in(previous_pairs["previous_document"].unique().implode()))
    equal_names = equal_names.select("document", previous_document="document", count=0)
    return pl.concat([shared_pairs, equal_names]).group_by("document", "previous_document").sum()


def _match_documents(matches: pl.DataFrame, previous_pairs: pl.DataFrame) -> dict[str, str]:
    """Map each previously held-out document to its split. One whose name is gone is identified by its pairs."""
    previous_documents = previous_pairs.group_by(previous_document="document").agg(
        pl.col("previous_split").min(), size=pl.len()
    )
    has_same_name = pl.col("document") == pl.col("previous_document")
    is_renamed = ~has_same_name.any().over("previous_document") & (
        pl.col("count") > _MIN_RENAMED_FRACTION * pl.col("size")
    )
    documents = (
        matches.drop_nulls("document")
        .group_by("document", "previous_document")
        .sum()
        .join(previous_documents, on="previous_document")
        .filter(has_same_name | is_renamed)
        .sort("previous_split", descending=True)  # `test` comes last, and so takes precedence
    )
    return dict(documents.select("document", "previous_split").iter_rows())
