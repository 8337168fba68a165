"""Support for numba kernels that scan text: arrays of code points, and lookup tables indexed by code point.

The kernels use unsigned indexes, for which numba emits no check for negative values.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile

_BLOCK_BITS = 7  # a CharacterTable is initialized in blocks of 2**_BLOCK_BITS code points
_BLOCK_COUNT = sys.maxunicode + 1 >> _BLOCK_BITS
# The code point bits of each UTF-8 byte: ASCII, continuation bytes, and the lead bytes of 2, 3 and 4 bytes.
_PAYLOADS = (np.arange(256) & np.repeat([127, 63, 31, 15, 7], [128, 64, 32, 16, 16])).astype(np.uint8)
_IS_LEAD = (np.arange(256) >> 6 != 2).astype(np.int64)


class CodePoints(NamedTuple):
    """A decoded string column. Row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray  # [characters], uint32
    offsets: np.ndarray  # [rows + 1], uint64
    used_blocks: np.ndarray  # [_BLOCK_COUNT]: whether `values` has a code point of the block


class CharacterTable:
    """A lazily initialized table of `compute_value(character)`, of shape [code points, *value_shape]."""

    def __init__(self, compute_value: Callable[[str], Any], dtype: type, *value_shape: int) -> None:
        self._compute_value = compute_value
        self._values: np.ndarray = np.zeros((sys.maxunicode + 1, *value_shape), dtype)
        self._initialized_blocks = np.zeros(_BLOCK_COUNT, np.bool_)

    def get_values(self, text: CodePoints) -> np.ndarray:
        """Return the table, initialized for at least the characters of `text`."""
        for block in np.flatnonzero(text.used_blocks & ~self._initialized_blocks).tolist():
            start, stop = block << _BLOCK_BITS, (block + 1) << _BLOCK_BITS
            self._values[start:stop] = [self._compute_value(chr(code_point)) for code_point in range(start, stop)]
            self._initialized_blocks[block] = True
        return self._values


def concatenate_utf8(text: pl.Series) -> np.ndarray:
    """Return the concatenated UTF-8 bytes of the rows of `text`."""
    return np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)


def decode_code_points(text: pl.Series) -> CodePoints:
    """Decode `text`, which has no nulls."""
    data, byte_counts = concatenate_utf8(text), text.str.len_bytes().to_numpy(writable=True)
    values, offsets = np.empty(len(data), np.uint32), np.zeros(len(text) + 1, np.uint64)
    used_blocks = np.zeros(_BLOCK_COUNT, np.bool_)
    _decode_utf8(data, byte_counts, values, offsets, used_blocks)
    return CodePoints(values[: offsets[-1]], offsets, used_blocks)


@jit_compile()
def _decode_utf8(
    data: np.ndarray, byte_counts: np.ndarray, values: np.ndarray, offsets: np.ndarray, used_blocks: np.ndarray
) -> None:
    """Assumes valid UTF-8, as polars ensures."""
    used_blocks[0] = True
    start = np.uint64(0)
    for row, byte_count in enumerate(byte_counts):
        first, all_bits = offsets[row], np.uint8(0)
        for offset in range(np.uint64(byte_count)):
            values[first + offset] = data[start + offset]
            all_bits |= data[start + offset]
        end = first + byte_count
        if all_bits >= 0x80:  # not ASCII
            index, code_point = np.int64(first) - 1, 0
            for offset in range(start, start + byte_count):
                byte = data[offset]
                index += _IS_LEAD[byte]
                code_point = code_point << 6 & _IS_LEAD[byte] - 1 | _PAYLOADS[byte]
                values[np.uint64(index)] = code_point
            end = np.uint64(index + 1)
            for offset in range(first, end):
                used_blocks[np.uint64(values[offset] >> _BLOCK_BITS)] = True
        offsets[row + 1] = end
        start += byte_count
