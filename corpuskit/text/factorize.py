"""Factorization: map keys to the consecutive IDs 0, 1, 2... in order of first occurrence."""

import numpy as np

from corpuskit.jit import jit_compile

_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class StringIndex:
    """Maps distinct strings to their indexes. For many lookups it is faster than a dict, which misses the CPU cache."""

    def __init__(self, strings: list[str]) -> None:
        self._strings = strings
        self._hashes = hash_strings(strings)

    def __reduce__(self) -> tuple[type[StringIndex], tuple[list[str]]]:
        return StringIndex, (self._strings,)  # another process has other hashes

    def find_indexes(self, strings: list[str]) -> np.ndarray:
        """Return the index of each of `strings`, or the number of indexed strings if it is not among them."""
        ids, _ = factorize_keys(np.concatenate([self._hashes, hash_strings(strings)]), mostly_distinct=True)
        return np.minimum(ids[len(self._hashes) :], len(self._hashes))


def hash_strings(strings: list[str]) -> np.ndarray:
    """Return int64 hashes, which vary between processes."""
    return np.fromiter(map(hash, strings), np.int64, len(strings))


def factorize_strings(strings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Apply `factorize_keys` to the hashes of `strings`. The IDs are the same in every process."""
    return factorize_keys(hash_strings(strings), mostly_distinct=True)


def factorize_keys(keys: np.ndarray, mostly_distinct: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the ID of each 64-bit key, [keys], and the index of each ID's first occurrence, [distinct keys]."""
    ids = np.empty(len(keys), np.intp)
    # A small table fits in the CPU cache, so start from an estimate and retry with a larger table on overflow.
    capacity = 1 << max(2 * len(keys) if mostly_distinct else len(keys) // 16, min(len(keys), 4096), 4).bit_length()
    while True:
        table = np.full((capacity, 2), -1, np.int64)
        first_indices = np.empty(capacity // 2, np.int64)
        if (distinct_count := _insert_keys(keys, table, ids, first_indices)) >= 0:
            return ids, first_indices[:distinct_count]
        capacity *= 4


@jit_compile()
def _insert_keys(keys: np.ndarray, table: np.ndarray, ids: np.ndarray, first_indices: np.ndarray) -> int:
    """Insert `keys` with linear probing. Return the distinct count, or -1 if it exceeds `len(first_indices)`.

    A row of `table` holds a key and its ID, which is -1 in an empty slot.
    """
    distinct_count, mask = 0, np.uint64(len(table) - 1)
    for index, key in enumerate(keys):
        slot = (np.uint64(key) * _FIBONACCI_MULTIPLIER) >> np.uint64(32) & mask
        while table[slot, 0] != key and table[slot, 1] >= 0:
            slot = (slot + np.uint64(1)) & mask
        if table[slot, 1] < 0:
            if distinct_count == len(first_indices):
                return -1
            table[slot, 0] = key
            table[slot, 1] = distinct_count
            first_indices[distinct_count] = index
            distinct_count += 1
        ids[index] = table[slot, 1]
    return distinct_count
