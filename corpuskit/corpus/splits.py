"""Sampling of a held-out split from the pairs whose sentences occur nowhere else.

The sampling unit is a document, or a single pair of a bitext without documents. Its ID is a seeded hash of its name or
text, and units are sampled in ID order. `corpuskit.corpus.shards` describes the step's interface.
"""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.corpus.deduplication import DUPLICATE_REASON
from corpuskit.corpus.partitions import (
    HashRange,
    compute_hash_ranges,
    compute_row_ids,
    hash_pairs,
    load_range,
    load_shard_rows,
    mix_bits,
    save_table,
)
from corpuskit.corpus.schema import DocumentKind
from corpuskit.corpus.shards import IS_KEPT, TRAIN, MapFunction, ScoredShard, create_step_paths, reject_rows

type SplitKeys = set[str | int]  # the file names of documents, and the sentence hashes of single pairs

SPLIT_OVERLAP_REASON = "split_overlap"
_DOCUMENT_COLUMNS, _HASH_COLUMNS = ["document", "target_document"], ["source_hash", "target_hash"]
_MAX_OVERSHOOT = 1.1  # whole documents may fill a split to this multiple of its size, unless none is small enough

# A pair's sharing level: its sentences occur in no other unit, only in later units, or in an earlier unit.
_UNSHARED, _SHARED_FIRST, _SHARED_LATER = range(3)

# A document's duplicates are lines that it shares with another document, such as the opening of a series.
_IS_UNIT_ROW = IS_KEPT | (pl.col("is_document") & (pl.col("reason") == DUPLICATE_REASON))


class _Eligibility(NamedTuple):
    """Which pairs may be held out."""

    max_level: int
    includes_train: bool  # pairs that a stored corpus has in its training split

    @property
    def is_candidate(self) -> pl.Expr:
        return pl.col("split").fill_null(TRAIN) == TRAIN if self.includes_train else pl.col("split").is_null()

    @property
    def is_usable(self) -> pl.Expr:
        return IS_KEPT & self.is_candidate & (pl.col("level") <= self.max_level)


# In order of preference. Models may have seen stored training pairs. Unshared pairs cost no training data, but shared
# pairs are needed if most sentences have two translations.
_ELIGIBILITIES = _Eligibility(_UNSHARED, False), _Eligibility(_UNSHARED, True), _Eligibility(_SHARED_FIRST, True)


def sample_split(
    shards: Sequence[ScoredShard], split: str, size: int, seed: int, map_function: MapFunction, directory: Path
) -> list[ScoredShard] | None:
    """Add `size` pairs to `split`, or more to keep a document whole. Return None if there are too few."""
    unit_paths = _compute_units(shards, seed, map_function, directory)
    for eligibility in _ELIGIBILITIES:
        units = _list_candidate_units(unit_paths, eligibility, size, map_function)
        if unit_ids := _sample_units(units, size, eligibility):
            task = partial(_hold_out_units, split, unit_ids, eligibility)
            return list(map_function(task, shards, unit_paths, create_step_paths(directory, "sampled", shards)))
    return None


def extend_documents(
    shards: Sequence[ScoredShard], split: str, documents: Sequence[str], map_function: MapFunction, directory: Path
) -> list[ScoredShard]:
    """Add the remaining pairs of `documents` to `split`, as if those documents had been sampled."""
    unit_ids = _compute_unit_ids(np.array(list(map(_hash_name, documents)), np.uint64), 0).tolist()
    return _extend_units(shards, split, unit_ids, _Eligibility(_UNSHARED, True), map_function, directory)


def collect_split_keys(shards: Sequence[ScoredShard], split: str, map_function: MapFunction) -> SplitKeys:
    """Return what identifies the units of `split` in the corpus of another language pair."""
    return set().union(*map_function(partial(_collect_shard_keys, split), shards))


def extend_related_units(
    shards: Sequence[ScoredShard], split: str, keys: SplitKeys, map_function: MapFunction, directory: Path
) -> list[ScoredShard]:
    """Add the units without a split that share a file or a sentence with `keys` to `split`."""
    unit_ids = [unit for units in map_function(partial(_find_related_units, keys), shards) for unit in units]
    if not unit_ids:
        return list(shards)
    return _extend_units(shards, split, unit_ids, _Eligibility(_UNSHARED, False), map_function, directory)


def _collect_shard_keys(split: str, shard: ScoredShard) -> SplitKeys:
    rows = shard.read_columns(*_DOCUMENT_COLUMNS, *_HASH_COLUMNS, "kind").filter(IS_KEPT, split=split)
    is_single = pl.col("kind") == DocumentKind.BITEXT
    columns = [*rows.filter(~is_single).select(_DOCUMENT_COLUMNS), *rows.filter(is_single).select(_HASH_COLUMNS)]
    return {key for column in columns for key in column.drop_nulls().unique()}


def _find_related_units(keys: SplitKeys, shard: ScoredShard) -> list[int]:
    names = pl.Series([key for key in keys if isinstance(key, str)], dtype=pl.String).implode()
    hashes = pl.Series([key for key in keys if isinstance(key, int)], dtype=pl.UInt64).implode()
    rows = _read_units(shard, 0).hstack(shard.read_columns(*_DOCUMENT_COLUMNS).select(_DOCUMENT_COLUMNS))
    is_related = (
        pl.when("is_document")
        .then(pl.any_horizontal(pl.col(_DOCUMENT_COLUMNS).is_in(names)))
        .otherwise(pl.any_horizontal(pl.col(_HASH_COLUMNS).is_in(hashes)))
    )
    return rows.filter(IS_KEPT, pl.col("split").is_null(), is_related)["unit"].unique().to_list()


def _extend_units(
    shards: Sequence[ScoredShard],
    split: str,
    unit_ids: list[int],
    eligibility: _Eligibility,
    map_function: MapFunction,
    directory: Path,
) -> list[ScoredShard]:
    """`unit_ids` are for seed 0."""
    unit_paths = _compute_units(shards, 0, map_function, directory)
    task = partial(_hold_out_units, split, unit_ids, eligibility)
    return list(map_function(task, shards, unit_paths, create_step_paths(directory, "extended", shards)))


def _compute_units(shards: Sequence[ScoredShard], seed: int, map_function: MapFunction, directory: Path) -> list[Path]:
    """Write a file per shard with each row's status, `unit`, `is_document` and sharing `level`."""
    indexes, hash_ranges = range(len(shards)), compute_hash_ranges(len(shards))
    paths = create_step_paths(directory, "sentences", shards)
    sentence_tables = list(map_function(partial(_save_sentence_hashes, seed), shards, indexes, paths))
    paths = create_step_paths(directory, "sharing-levels", hash_ranges)
    level_tables = list(map_function(partial(_save_sharing_levels, sentence_tables), hash_ranges, paths))
    paths = create_step_paths(directory, "units", shards)
    return list(map_function(partial(_save_units, seed, level_tables), shards, indexes, paths))


def _read_units(shard: ScoredShard, seed: int) -> pl.DataFrame:
    rows = shard.read_columns("source_hash", "target_hash")
    documents = shard.read_document_names()
    names = documents.drop_nulls().unique()
    name_hashes = pl.Series([_hash_name(name) for name in names], dtype=pl.UInt64)
    hashes = documents.replace_strict(names, name_hashes, default=None, return_dtype=pl.UInt64)
    units = _compute_unit_ids(hashes.fill_null(pl.Series(hash_pairs(rows))).to_numpy(), seed)
    return rows.with_columns(unit=pl.Series(units), is_document=documents.is_not_null())


def _compute_unit_ids(hashes: np.ndarray, seed: int) -> np.ndarray:
    return mix_bits(hashes ^ np.uint64(_hash_name(str(seed))))


def _hash_name(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())


def _save_sentence_hashes(seed: int, shard: ScoredShard, shard_index: int, path: Path) -> Path:
    rows = _read_units(shard, seed).with_row_index("row").filter(_IS_UNIT_ROW)
    hashes = np.concatenate([rows["source_hash"].to_numpy(), rows["target_hash"].to_numpy()])
    row_ids = compute_row_ids(shard_index, rows["row"].to_numpy())
    is_kept = rows["reason"].is_null().cast(pl.UInt64).to_numpy()
    return save_table(path, hashes, *(np.tile(column, 2) for column in (rows["unit"].to_numpy(), row_ids, is_kept)))


def _save_sharing_levels(tables: Sequence[Path], hash_range: HashRange, path: Path) -> Path:
    """Save the row ID and the sharing level of each kept pair with a sentence that occurs in several units."""
    unit = pl.col("unit")
    level = pl.when(unit == unit.min().over("hash")).then(_SHARED_FIRST).otherwise(_SHARED_LATER).cast(pl.UInt64)
    shared = (
        pl.DataFrame(dict(zip(("hash", "unit", "row_id", "is_kept"), load_range(tables, hash_range), strict=True)))
        .filter(pl.col("hash").is_duplicated())
        .filter(unit.min().over("hash") != unit.max().over("hash"))
        .filter(is_kept=1)
        .with_columns(level=level)
    )
    return save_table(path, shared["row_id"].to_numpy(), shared["level"].to_numpy())


def _save_units(seed: int, level_tables: Sequence[Path], shard: ScoredShard, shard_index: int, path: Path) -> Path:
    rows = _read_units(shard, seed).drop("source_hash", "target_hash")
    levels = np.full(len(rows), _UNSHARED, np.uint64)
    np.maximum.at(levels, *load_shard_rows(level_tables, shard_index))
    rows.with_columns(level=pl.Series(levels)).write_parquet(path, compression="lz4")
    return path


def _list_candidate_units(
    unit_paths: Sequence[Path], eligibility: _Eligibility, max_pairs: int, map_function: MapFunction
) -> pl.DataFrame:
    """Return all documents and the first `max_pairs` single pairs in ID order, with `pairs` and `usable` counts."""
    units = pl.DataFrame()
    for shard_units in map_function(partial(_list_shard_units, eligibility, max_pairs), unit_paths):
        units = _select_first_units(pl.concat([units, shard_units]), max_pairs)
    return units.filter(pl.col("usable") > 0)


def _list_shard_units(eligibility: _Eligibility, max_pairs: int, path: Path) -> pl.DataFrame:
    rows = pl.read_parquet(path, glob=False).filter(_IS_UNIT_ROW)
    counts = rows.select("unit", "is_document", pairs=pl.lit(1, pl.Int64), usable=eligibility.is_usable.cast(pl.Int64))
    return _select_first_units(counts, max_pairs)


def _select_first_units(units: pl.DataFrame, max_pairs: int) -> pl.DataFrame:
    units = units.group_by("unit", "is_document").sum()
    singles = units.filter(~pl.col("is_document"), pl.col("usable") > 0).bottom_k(max_pairs, by="unit")
    return pl.concat([units.filter("is_document"), singles]).sort("unit")


def _sample_units(units: pl.DataFrame, size: int, eligibility: _Eligibility) -> list[int]:
    """Return the IDs of units with at least `size` usable pairs in total, or no IDs if there are too few."""
    if eligibility.max_level == _UNSHARED:
        # A mostly shared document is another release of a film in training, so even its unique lines would leak.
        units = units.filter(2 * pl.col("usable") >= pl.col("pairs"))
    sampled, remaining, count = [], {}, 0
    for unit, usable_count in units.select("unit", "usable").iter_rows():
        if count < size and count + usable_count <= size * _MAX_OVERSHOOT:
            sampled.append(unit)
            count += usable_count
        else:
            remaining[unit] = usable_count
    if count >= size:
        return sampled
    return [*sampled, min(remaining, key=remaining.__getitem__)] if remaining else []  # each of them is large enough


def _hold_out_units(
    split: str, unit_ids: list[int], eligibility: _Eligibility, shard: ScoredShard, unit_path: Path, path: Path
) -> ScoredShard:
    """Move the usable pairs of the units to `split`, and drop their shared pairs."""
    is_sampled = pl.col("unit").is_in(pl.Series(unit_ids, dtype=pl.UInt64).implode())
    rows = pl.read_parquet(unit_path, glob=False).with_columns(
        split=pl.when(is_sampled & eligibility.is_usable).then(pl.lit(split)).otherwise("split"),
        reason=reject_rows(is_sampled & eligibility.is_candidate & ~eligibility.is_usable, SPLIT_OVERLAP_REASON),
    )
    return shard.with_status(rows, path)
