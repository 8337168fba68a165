"""Punctuation features: counts of marks, and how a sentence starts and ends."""

import numpy as np
import polars as pl

from corpuskit.filters.batch import Batch, BatchSide
from corpuskit.jit import jit_compile
from corpuskit.text.characters import CharacterTable
from corpuskit.text.factorize import factorize_keys
from corpuskit.text.language_codes import get_base_language

INNER_MARKS, SYMBOLS = slice(0, 3), 3  # the rows of `count_marks`: commas, sentence breaks and brackets, then symbols

_FINAL_MARKS = (r"[?？؟]", r"[!！]", r"[.。।۔]", r"[,;:，、]", r"[\pL\pM\pN]")
_COMMA, _STOP, _BRACKET, _SYMBOL, _UNSPACED_STOP, _CLOSER = (1 << bit for bit in range(6))
_CHARACTERS_BY_FLAG = {
    _COMMA: ",，、",
    _STOP: ".!?",  # a sentence break if a space follows
    _BRACKET: '"“”«»()',
    _SYMBOL: "!#$%&()*+/:;<=>?@[]^{|}~•–—»©®™€£",
    _UNSPACED_STOP: "。！？",  # a sentence break if anything follows
    _CLOSER: "\"'”’»)」 ",  # can follow the final mark
}
_SPACE = ord(" ")
_MARK_FLAGS = _COMMA | _STOP | _BRACKET | _SYMBOL | _UNSPACED_STOP
_FLAGS = CharacterTable(
    lambda character: sum(flag for flag, characters in _CHARACTERS_BY_FLAG.items() if character in characters), np.uint8
)


def count_marks(batch: Batch) -> np.ndarray:
    """Return [kinds of mark, sides, pairs]."""
    counts = np.empty((2, 4, len(batch)), np.float32)
    for side, side_counts in zip(batch.sides, counts, strict=True):
        text = side.code_points
        _count_marks(text.values, text.offsets, _FLAGS.get_values(text), side_counts)
    return counts.swapaxes(0, 1)


def classify_boundaries(batch: Batch) -> np.ndarray:
    """Return [sides, classes, pairs]: each of _FINAL_MARKS, a final ellipsis, a lowercase start, an initial dash."""
    return np.array(list(map(_classify_side_boundaries, batch.sides)))


def _classify_side_boundaries(side: BatchSide) -> np.ndarray:
    """Match the patterns once for each distinct start and ending."""
    text, keys = side.code_points, np.empty((2, len(side.text)), np.int64)
    _pack_boundaries(text.values, text.offsets, _FLAGS.get_values(text), keys)
    (start_ids, start_rows), (ending_ids, ending_rows) = map(factorize_keys, keys)
    line = pl.first()
    ending = line.str.strip_chars_end(_CHARACTERS_BY_FLAG[_CLOSER]).str.tail(2)
    if get_base_language(side.language) == "el":
        ending = ending.str.replace(";", "?", literal=True)
    patterns = [*(f"{marks}$" for marks in _FINAL_MARKS), r"\.\.|…|--"]
    endings = side.text.gather(ending_rows).to_frame().select(ending)
    ending_masks = endings.select(line.str.contains(pattern).alias(pattern) for pattern in patterns)
    starts = side.text.gather(start_rows).to_frame()
    start_masks = starts.select(lowercase=line.str.contains(r"^\p{Ll}"), dash=line.str.starts_with("-"))
    return np.concatenate(
        [ending_masks.to_numpy().T.take(ending_ids, axis=1), start_masks.to_numpy().T.take(start_ids, axis=1)]
    )


@jit_compile()
def _count_marks(code_points: np.ndarray, offsets: np.ndarray, flags: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(offsets) - 1):
        commas = breaks = brackets = symbols = 0
        end, consumed_offset = np.int64(offsets[row + 1]), np.int64(-1)
        for index in range(offsets[row], offsets[row + 1]):
            flag = flags[code_points[index]]
            if flag & _MARK_FLAGS:
                offset = np.int64(index)
                commas += flag & _COMMA != 0
                brackets += flag & _BRACKET != 0
                symbols += flag & _SYMBOL != 0
                if offset + 1 < end and offset != consumed_offset:
                    breaks += (flag & _STOP != 0) & (code_points[offset + 1] == _SPACE)
                    if flag & _UNSPACED_STOP:  # "！？" is one break
                        breaks, consumed_offset = breaks + 1, offset + 1
        counts[0, row], counts[1, row], counts[2, row], counts[3, row] = commas, breaks, brackets, symbols


@jit_compile()
def _pack_boundaries(code_points: np.ndarray, offsets: np.ndarray, flags: np.ndarray, keys: np.ndarray) -> None:
    """Fill `keys`, [2, rows], with each row's first character, and with its last two before any closers."""
    for row in range(len(offsets) - 1):
        start, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        keys[0, row] = np.int64(code_points[start]) if start < end else -1
        while end > start and flags[code_points[end - 1]] & _CLOSER:
            end -= 1
        keys[1, row] = 1
        for offset in range(max(start, end - 2), end):
            keys[1, row] = keys[1, row] << 21 | code_points[offset]
