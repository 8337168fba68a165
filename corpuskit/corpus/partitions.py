"""A file-based shuffle that groups equal hashes across shards, so that no process holds every pair.

A map task saves a table of uint64 columns, sorted by the first column. A reduce task reads one range of that column
from every table. The first column is a hash when grouping, and a row ID when results are sent back to the shards.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

_SHARDS_PER_PARTITION = 10
_MAX_PARTITIONS = 128  # each partition reads from every shard, so the number of reads would grow quadratically
_ROW_INDEX_BITS = 32

HashRange = tuple[int, int]  # both bounds are inclusive


def compute_hash_ranges(shard_count: int) -> list[HashRange]:
    """Divide the 64-bit hash space into equal partitions."""
    count = min(-(-shard_count // _SHARDS_PER_PARTITION), _MAX_PARTITIONS)
    return [((index << 64) // count, (index + 1 << 64) // count - 1) for index in range(count)]


def compute_row_ids(shard_index: int, row_indexes: np.ndarray) -> np.ndarray:
    """A row ID has the shard index in its high bits and the row index in its low bits."""
    return row_indexes.astype(np.uint64) + np.uint64(shard_index << _ROW_INDEX_BITS)


def save_table(path: Path, *columns: np.ndarray) -> Path:
    with path.open("wb") as file:
        np.save(file, np.stack(columns).take(np.argsort(columns[0]), axis=1))
    return path


def load_range(paths: Sequence[Path], key_range: HashRange) -> np.ndarray:
    """Return the rows whose first column is in `key_range`, in arbitrary order, with shape (columns, rows)."""
    low, high = map(np.uint64, key_range)
    parts = []
    for path in paths:
        table = np.load(path, mmap_mode="r")
        start, end = table[0].searchsorted(low), table[0].searchsorted(high, "right")
        parts.append(np.array(table[:, start:end]))  # copied, so that the memory map is closed
    return np.concatenate(parts, axis=1)


def load_shard_rows(paths: Sequence[Path], shard_index: int) -> np.ndarray:
    """Like `load_range` for the row IDs of one shard, which are converted to row indexes."""
    first_id = shard_index << _ROW_INDEX_BITS
    table = load_range(paths, (first_id, first_id + (1 << _ROW_INDEX_BITS) - 1))
    table[0] -= np.uint64(first_id)
    return table


def hash_pairs(rows: pl.DataFrame) -> np.ndarray:
    """Combine the `source_hash` and `target_hash` columns."""
    return mix_bits(mix_bits(rows["source_hash"].to_numpy()) + rows["target_hash"].to_numpy())


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finalizer to uint64 `values`. Split assignment depends on it, so it must never change."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
