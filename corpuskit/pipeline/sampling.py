"""A bounded random sample of pairs, for training the lexicon and the filters."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from corpuskit.pipeline.ingestion import RawShard
from corpuskit.text.language_codes import LanguagePair

# Training costs the product of a pair's two lengths, so the sum of those products is bounded too.
_SAMPLE_PAIRS = 120_000
_SAMPLE_WORD_PAIRS = 24_000_000
_CHARACTERS_PER_WORD = 5
_MAX_SAMPLED_CHARACTERS = 600
_MAX_SAMPLED_SHARDS = 24
_BUDGET_MARGIN = 1.1  # repairs can shorten pairs, or make them equal
_BLOCK_ROWS = 8  # consecutive pairs that are sampled together

_LENGTHS = [pl.col(side).str.len_chars() for side in ("source", "target")]
_IS_TRAINABLE = pl.all_horizontal(
    *(length.is_between(1, _MAX_SAMPLED_CHARACTERS) for length in _LENGTHS),
    (pl.col("source").hash(1) ^ pl.col("target").hash(2)).is_first_distinct(),
)
_TRAINING_COST = (_LENGTHS[0] / _CHARACTERS_PER_WORD) * (_LENGTHS[1] / _CHARACTERS_PER_WORD)


def sample_pairs(
    in_domain_shards: Sequence[RawShard],
    auxiliary_shards: Sequence[RawShard],
    langs: LanguagePair,
    max_pairs: int | None = None,
) -> pl.DataFrame:
    """Return training pairs with `source`, `target`, `input_order` and `is_in_domain`. In-domain pairs come first."""
    max_pairs = max_pairs or _SAMPLE_PAIRS
    samples = [
        _sample_shards(shards, langs, max_pairs).with_columns(is_in_domain=shards is in_domain_shards)
        for shards in (in_domain_shards, auxiliary_shards)
        if shards
    ]
    return prepare_sample(pl.concat(samples)).head(max_pairs)


def prepare_sample(pairs: pl.DataFrame) -> pl.DataFrame:
    """Drop empty, very long and repeated pairs, and those beyond the training budget."""
    return pairs.filter(_IS_TRAINABLE).filter(_TRAINING_COST.cum_sum() <= _SAMPLE_WORD_PAIRS)


def _sample_shards(shards: Sequence[RawShard], langs: LanguagePair, pair_count: int) -> pl.DataFrame:
    """Return about `pair_count` pairs of evenly spaced `shards`, or fewer if those exhaust the training budget."""
    random = np.random.default_rng(0)
    shards = shards[:: len(shards) // _MAX_SAMPLED_SHARDS + 1]
    sampling_rate = min(pair_count / max(sum(shard.row_count for shard in shards), 1), 1)
    parts = []
    for index, shard in enumerate(shards):
        is_sampled = np.repeat(random.random(shard.row_count // _BLOCK_ROWS + 1) < sampling_rate, _BLOCK_ROWS)
        pairs = pl.read_parquet(shard.path, columns=["source", "target"], glob=False)
        parts.append(pairs.filter(is_sampled[: shard.row_count]).with_columns(shard=index))
    sample = shuffle_blocks(pl.concat(parts, rechunk=True)).with_row_index("rank")
    sample = sample.filter((_TRAINING_COST * _IS_TRAINABLE).cum_sum() <= _BUDGET_MARGIN * _SAMPLE_WORD_PAIRS)
    # A repair takes its evidence from the other rows of a shard.
    parts = sample.sort("input_order").partition_by("shard")
    repaired = [shards[part["shard"][0]].repair_pairs(part, langs) for part in parts]
    return pl.concat(repaired or [sample]).sort("rank").drop("rank", "shard")


def shuffle_blocks(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add `input_order` and shuffle the rows in blocks, so that any prefix is a sample that has adjacent rows."""
    block_ranks = np.random.default_rng(0).permutation(len(pairs) // _BLOCK_ROWS + 1)
    order = np.argsort(np.repeat(block_ranks, _BLOCK_ROWS)[: len(pairs)], kind="stable")
    return pairs.with_row_index("input_order")[order]
