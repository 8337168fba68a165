"""Overlap with test sets, regardless of tokenization, case, escaping and sentence segmentation.

    OverlapIndex(test_sets).find_matches(batch)  # `batch` needs only `source` and `target`

Text is compared as normalized symbols (see `corpuskit.text.sentence_hash`). These exclude spaces, so unspaced scripts
need no special case. The test lines are concatenated, so a common substring may cross line boundaries. Substrings are
found by seed-and-extend over a chained hash table of the test text's n-grams. All lengths are in symbols.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.testsets.loading import TestSet
from corpuskit.text.entities import unescape_html
from corpuskit.text.sentence_hash import NormalizedText, normalize_batches, normalize_for_matching

# Minimum lengths of a common substring. A containment covers the whole query sentence or a whole test sentence.
_MIN_SUBSTRING_LENGTH = 50  # any substring; about eleven English words
_MIN_CONTAINMENT_LENGTH = 24  # a containment on one side
_MIN_TWO_SIDED_LENGTH = 20  # a containment on both sides, at the same test line
_MIN_DISTINCTIVE_LENGTH = 32  # too long for a stock phrase, so it is evidence against the whole document

# With this stride, every common substring of the minimum length contains a whole seed.
_SEED_LENGTH = 14
_SEED_STRIDE = _MIN_TWO_SIDED_LENGTH - _SEED_LENGTH + 1

# Escaped punctuation, also when escaped twice or tokenized afterwards, and the Penn Treebank's brackets.
_ESCAPED_PUNCTUATION = r"(?i)& ?(?:amp ?; ?)*(?:amp|apos|quot|lt|gt|# ?(?:34|39|91|93|124)) ?;|-[LR][RSC]B-"


class _SeedTables(NamedTuple):
    symbols: np.ndarray  # every source line, then every target line
    sentence_ends: np.ndarray  # by offset: the end of the next sentence that is long enough for a containment
    bucket_heads: np.ndarray  # by hash bucket: the last offset whose seed is in the bucket, or -1
    previous_offsets: np.ndarray  # by offset: the previous offset in the same bucket, or -1


class OverlapIndex:
    def __init__(self, test_sets: Sequence[TestSet]) -> None:
        self.test_sets = list(test_sets)

    def __reduce__(self) -> tuple[Any, ...]:
        return OverlapIndex, (self.test_sets,)  # rebuilding the tables is faster than pickling them

    def find_matches(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return `test_set`, `line` and `distinctive` for each pair of `batch`.

        `test_set` names the overlapping set and `line` is an index into `lines`; both are null without an overlap.
        `distinctive` is false for a short phrase such as "Thank you.", which may occur in any document.
        """
        sides = [self._match_side(batch[side]).rename(f"{side}_{{}}".format) for side in ("source", "target")]
        has_short_match_on_both_sides = (pl.col("source_short") - pl.col("target_short")).abs() <= 1
        distinctive = pl.coalesce(
            "source_long", "target_long", pl.when(has_short_match_on_both_sides).then("source_short")
        )
        matches = (
            sides[0]
            .hstack(sides[1])
            .select(
                line=pl.coalesce(distinctive, "source_whole", "target_whole", "source_contained", "target_contained"),
                distinctive=distinctive.is_not_null(),
            )
        )
        return matches.insert_column(0, self.lines["test_set"].gather(matches["line"]))

    @cached_property
    def lines(self) -> pl.DataFrame:
        """The lines of all sets, in order. A set without document names is a single `test_document`."""
        rows = [
            (test_set.name, *line)
            for test_set in self.test_sets
            for line in zip(
                test_set.documents or [""] * len(test_set.source), test_set.source, test_set.target, strict=True
            )
        ]
        return pl.DataFrame(
            rows, dict.fromkeys(("test_set", "test_document", "source", "target"), pl.String), orient="row"
        )

    @cached_property
    def _normalized_lines(self) -> NormalizedText:
        return normalize_for_matching(_unescape_text(pl.concat([self.lines["source"], self.lines["target"]])))

    @cached_property
    def _tables(self) -> _SeedTables:
        symbols, bounds = self._normalized_lines.symbols, self._normalized_lines.bounds
        is_long_enough = np.diff(bounds) >= _MIN_TWO_SIDED_LENGTH
        next_sentence = np.searchsorted(bounds[:-1][is_long_enough], np.arange(len(symbols)))
        sentence_ends = np.append(bounds[1:][is_long_enough], len(symbols) + 1).astype(np.int32)[next_sentence]
        bucket_heads = np.full(2 << len(symbols).bit_length(), -1, np.int32)
        tables = _SeedTables(symbols, sentence_ends, bucket_heads, np.full(len(symbols), -1, np.int32))
        _index_seeds(symbols, bucket_heads, tables.previous_offsets)
        return tables

    def _match_side(self, text: pl.Series) -> pl.DataFrame:
        """Return each sentence's equal test line (`whole`), and the line of its match in each length class."""
        hashes, offsets, lengths = np.zeros(len(text), np.uint64), *np.zeros((2, len(text)), np.int64)
        row_count = 0
        for normalized in normalize_batches(_unescape_text(text)):
            rows = slice(row_count, row_count := row_count + len(normalized.hashes))
            hashes[rows] = normalized.hashes
            _find_common_substrings(normalized.symbols, normalized.bounds, *self._tables, offsets[rows], lengths[rows])
        line_count = max(len(self.lines), 1)
        nonempty_lines = np.flatnonzero(np.diff(self._normalized_lines.bounds))
        test_hashes, first_indexes = np.unique(self._normalized_lines.hashes[nonempty_lines], return_index=True)
        lines = (np.searchsorted(self._normalized_lines.bounds, offsets, side="right") - 1) % line_count
        return pl.DataFrame({"hash": hashes, "line": lines, "length": lengths}).select(
            whole=pl.col("hash").replace_strict(
                pl.Series(test_hashes),
                pl.Series(nonempty_lines[first_indexes] % line_count),
                default=None,
                return_dtype=pl.Int64,
            ),
            long=pl.when(pl.col("length") >= _MIN_DISTINCTIVE_LENGTH).then("line"),
            contained=pl.when(pl.col("length") >= _MIN_CONTAINMENT_LENGTH).then("line"),
            short=pl.when(pl.col("length") > 0).then("line"),
        )


def _unescape_text(text: pl.Series) -> pl.Series:
    text = text.cast(pl.String).str.replace_all(_ESCAPED_PUNCTUATION, " ")
    rows = text.str.contains(r"&#?[0-9A-Za-z]+;").arg_true()
    return text.scatter(rows, [unescape_html(line) for line in text.gather(rows)]) if len(rows) else text


@jit_compile(inline="always")
def _hash_seed(symbols: np.ndarray, start: int, bucket_count: int) -> int:
    value = np.uint64(0)
    for offset in range(_SEED_LENGTH):
        value = value * np.uint64(65599) + np.uint64(symbols[start + offset])
    return int(np.int64(value * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32))) & (bucket_count - 1)


@jit_compile()
def _index_seeds(symbols: np.ndarray, bucket_heads: np.ndarray, previous_offsets: np.ndarray) -> None:
    for test_offset in range(len(symbols) - _SEED_LENGTH + 1):
        bucket = _hash_seed(symbols, test_offset, len(bucket_heads))
        previous_offsets[test_offset] = bucket_heads[bucket]
        bucket_heads[bucket] = test_offset


@jit_compile()
def _find_common_substrings(
    symbols: np.ndarray,
    bounds: np.ndarray,
    test_symbols: np.ndarray,
    sentence_ends: np.ndarray,
    bucket_heads: np.ndarray,
    previous_offsets: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Write each sentence's longest containment or first long substring to `lengths`, and its midpoint to `offsets`."""
    for row in range(len(bounds) - 1):
        start, end = bounds[row], bounds[row + 1]
        if end - start < _MIN_TWO_SIDED_LENGTH:
            continue
        for seed in range(start, end - _SEED_LENGTH + 1, _SEED_STRIDE):
            test_offset = np.int64(bucket_heads[_hash_seed(symbols, seed, len(bucket_heads))])
            while test_offset >= 0 and lengths[row] < _MIN_SUBSTRING_LENGTH:
                after = before = 0
                max_extension = min(end - seed, len(test_symbols) - test_offset)
                while after < max_extension and symbols[seed + after] == test_symbols[test_offset + after]:
                    after += 1
                if after >= _SEED_LENGTH:
                    max_extension = min(seed - start, test_offset)
                    while (
                        before < max_extension and symbols[seed - before - 1] == test_symbols[test_offset - before - 1]
                    ):
                        before += 1
                    length = before + after
                    is_containment = length == end - start or sentence_ends[test_offset - before] <= test_offset + after
                    if length > lengths[row] and (is_containment or length >= _MIN_SUBSTRING_LENGTH):
                        lengths[row] = length
                        offsets[row] = test_offset - before + length // 2
                test_offset = np.int64(previous_offsets[test_offset])
