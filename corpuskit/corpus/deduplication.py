"""Deduplication: drops each pair whose two sentence hashes equal those of an earlier kept pair.

A pair that is already in a held-out split counts as earlier than all others.

`corpuskit.corpus.shards` describes the step's interface.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from corpuskit.corpus.partitions import (
    HashRange,
    compute_hash_ranges,
    compute_row_ids,
    hash_pairs,
    load_range,
    load_shard_rows,
    save_table,
)
from corpuskit.corpus.shards import HELD_OUT_SPLITS, IS_KEPT, MapFunction, ScoredShard, create_step_paths, reject_rows

DUPLICATE_REASON = "duplicate"
EXCLUDED_REASON = "excluded"
_SPLIT_RANKS = {split: rank for rank, split in enumerate(HELD_OUT_SPLITS)}


def mark_duplicates(shards: Sequence[ScoredShard], map_function: MapFunction, directory: Path) -> list[ScoredShard]:
    return _mark_selected_pairs(shards, _save_duplicate_ids, DUPLICATE_REASON, map_function, directory)


def mark_excluded_pairs(
    shards: Sequence[ScoredShard], excluded_tables: Sequence[Path], map_function: MapFunction, directory: Path
) -> list[ScoredShard]:
    """Drop the pairs whose `hash_pairs` value is in `excluded_tables`, which `save_table` wrote."""
    save_ids = partial(_save_excluded_ids, excluded_tables)
    return _mark_selected_pairs(shards, save_ids, EXCLUDED_REASON, map_function, directory)


def _mark_selected_pairs(
    shards: Sequence[ScoredShard],
    save_ids: Callable[[Sequence[Path], HashRange, Path], Path],
    reason: str,
    map_function: MapFunction,
    directory: Path,
) -> list[ScoredShard]:
    """Group the kept pairs by hash, and drop those whose row IDs `save_ids` selects."""
    indexes, hash_ranges = range(len(shards)), compute_hash_ranges(len(shards))
    paths = create_step_paths(directory, "pair-hashes", shards)
    hash_tables = list(map_function(_save_pair_hashes, shards, indexes, paths))
    paths = create_step_paths(directory, "dropped-ids", hash_ranges)
    id_tables = list(map_function(partial(save_ids, hash_tables), hash_ranges, paths))
    paths = create_step_paths(directory, "deduplicated", shards)
    return list(map_function(partial(_mark_shard_rows, id_tables, reason), shards, indexes, paths))


def _save_pair_hashes(shard: ScoredShard, shard_index: int, path: Path) -> Path:
    rows = shard.read_columns("source_hash", "target_hash").with_row_index("row").filter(IS_KEPT)
    ranks = rows["split"].replace_strict(_SPLIT_RANKS, default=len(_SPLIT_RANKS), return_dtype=pl.UInt64)
    return save_table(path, hash_pairs(rows), ranks.to_numpy(), compute_row_ids(shard_index, rows["row"].to_numpy()))


def _save_duplicate_ids(hash_tables: Sequence[Path], hash_range: HashRange, path: Path) -> Path:
    rows = pl.DataFrame(dict(zip(("hash", "rank", "row_id"), load_range(hash_tables, hash_range), strict=True)))
    repeated = rows.filter(pl.col("hash").is_duplicated()).sort("rank", "row_id")
    return save_table(path, repeated.filter(~pl.col("hash").is_first_distinct())["row_id"].to_numpy())


def _save_excluded_ids(
    excluded_tables: Sequence[Path], hash_tables: Sequence[Path], hash_range: HashRange, path: Path
) -> Path:
    hashes, _, row_ids = load_range(hash_tables, hash_range)
    is_excluded = pl.Series(hashes).is_in(pl.Series(load_range(excluded_tables, hash_range)[0]).implode())
    return save_table(path, row_ids[is_excluded.to_numpy()])


def _mark_shard_rows(
    id_tables: Sequence[Path], reason: str, shard: ScoredShard, shard_index: int, path: Path
) -> ScoredShard:
    rows = shard.read_columns()
    is_dropped = np.zeros(len(rows), bool)
    is_dropped[load_shard_rows(id_tables, shard_index)[0]] = True
    return shard.with_status(rows.with_columns(reason=reject_rows(pl.lit(pl.Series(is_dropped)), reason)), path)
