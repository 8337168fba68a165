"""The input of a filter: a batch of pairs, whose derived arrays are computed at most once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.text.characters import CodePoints, decode_code_points
from corpuskit.text.factorize import factorize_strings
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.sentence_hash import hash_sentences
from corpuskit.text.tokenization import TokenizedText, tokenize_code_points
lazy from corpuskit.filters.state import FilterState


@dataclass(frozen=True)
class BatchSide:
    """One side of a batch."""

    text: pl.Series
    language: str

    @cached_property
    def code_points(self) -> CodePoints:
        return decode_code_points(self.text)

    @cached_property
    def words(self) -> TokenizedText:
        return tokenize_code_points(self.code_points)

    @cached_property
    def character_counts(self) -> np.ndarray:
        """[pairs]"""
        return np.diff(self.code_points.offsets).astype(np.float32)

    @cached_property
    def hashes(self) -> pl.Series:
        return hash_sentences(self.text, self.code_points)

    @cached_property
    def token_positions(self) -> np.ndarray:
        """[tokens]: the index within the sentence."""
        starts = np.repeat(self.words.offsets[:-1].astype(np.int32), self.words.lengths)
        return np.arange(len(starts), dtype=np.int32) - starts

    @cached_property
    def is_name(self) -> np.ndarray:
        """[tokens]: capitalized, and not after punctuation or at the start."""
        return self.words.is_capitalized.take(self.words.ids) & ~self.words.after_symbol

    @cached_property
    def is_number(self) -> np.ndarray:
        """[tokens]"""
        return self.words.is_number.take(self.words.ids)


class Batch:
    """`pairs` has `source` and `target`, and in `clean` also the other columns of the corpus."""

    def __init__(self, pairs: pl.DataFrame, langs: LanguagePair, state: FilterState) -> None:
        self.pairs = pairs
        self.langs = langs
        self.state = state
        self.source, self.target = BatchSide(pairs["source"], langs.source), BatchSide(pairs["target"], langs.target)
        self.sides = self.source, self.target
        self._results: dict[Callable[..., Any], Any] = {}

    def __len__(self) -> int:
        return len(self.pairs)

    def set_state(self, state: FilterState) -> None:
        """Replace the state, and discard the results that depend on it."""
        self.state = state
        self._results.clear()

    def get_or_compute[Result](self, function: Callable[[Batch], Result]) -> Result:
        """Return `function(self)`, memoized for the filters that share it."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    @cached_property
    def shared_token_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """[tokens] for each side: whether the pair's other side has the same stem, or the same digits but for zeros."""
        source, target = self.source.words, self.target.words
        keys = source.stems + target.stems
        for index in np.flatnonzero(np.append(source.is_number, target.is_number)).tolist():
            keys[index] = keys[index].strip("0")
        numbers, _ = factorize_strings(keys)
        numbers = numbers.astype(np.uint32)
        masks = np.empty(len(source.ids), np.bool_), np.empty(len(target.ids), np.bool_)
        _mark_shared_tokens(
            source.ids, source.offsets, numbers[: len(source.forms)], masks[0],
            target.ids, target.offsets, numbers[len(source.forms) :], masks[1], np.full((len(keys), 2), -1, np.int32),
        )  # fmt: skip
        return masks


@dataclass(frozen=True)
class Filter:
    """A pair is dropped, with the filter's name as the reason, when its score is above the threshold."""

    name: str
    score: Callable[[Batch], Any]  # a number for each pair; higher is worse
    threshold: float
    description: str = ""


@jit_compile()
def _mark_shared_tokens(
    source_ids: np.ndarray,
    source_offsets: np.ndarray,
    source_keys: np.ndarray,
    source_mask: np.ndarray,
    target_ids: np.ndarray,
    target_offsets: np.ndarray,
    target_keys: np.ndarray,
    target_mask: np.ndarray,
    last_pairs: np.ndarray,
) -> None:
    """Fill the masks, [tokens]. The keys are by form, and `last_pairs` is scratch space, [keys, sides]."""
    for pair in range(len(source_offsets) - 1):
        source_tokens = range(np.uint64(source_offsets[pair]), np.uint64(source_offsets[pair + 1]))
        for token in source_tokens:
            last_pairs[source_keys[np.uint64(source_ids[token])], 0] = pair
        for token in range(np.uint64(target_offsets[pair]), np.uint64(target_offsets[pair + 1])):
            key = target_keys[np.uint64(target_ids[token])]
            target_mask[token], last_pairs[key, 1] = last_pairs[key, 0] == pair, pair
        for token in source_tokens:
            source_mask[token] = last_pairs[source_keys[np.uint64(source_ids[token])], 1] == pair
