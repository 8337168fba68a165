"""Matching of the numbers on the two sides of a pair, across notations, and the `numbers` filter."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from corpuskit.filters.batch import Batch, BatchSide, Filter
from corpuskit.language.number_words import MAX_SPELLED_NUMBER, spell_number
from corpuskit.text.factorize import StringIndex
from corpuskit.text.tokenization import TokenizedText

_MAX_SEARCHED_TOKENS = 200  # per side; longer pairs are matched by their digits only
_MAX_GROUPS = 4  # digit groups in one number, as in "1 250 000" or "2万3千"
_CJK_MULTIPLIERS = frozenset("十百千万萬億亿兆십백천만억조")
_BUDDHIST_ERA_OFFSET = 543
# Translators convert these units, and write times of day, decades and dates in their own way.
_CONVERTED_NUMBER = (
    r"(?i)\d[ -]?(?:feet|foot|ft|inch|mile|mph|yard|acre|pound|lb|ounce|oz|gallon|degree|°"
    r"|[ap]\.?m(?:$|\PL)|[mb]illion)|\d:\d|\d0'?s|\d\.\d\d?\.\d{4}"
    r"|\dm\d|half past|quarter (?:past|to)|\d(?:st|nd|rd|th) floor|明治|大正|昭和|平成|令和|民[國国]"
)

type _Equivalents = dict[str, list[tuple[str, ...]]]


class NumberMatches(NamedTuple):
    """The result of `match_numbers` for one side."""

    is_equivalent: np.ndarray  # [tokens]: digits or number words that the other side has in another notation
    is_unmatched: np.ndarray  # [tokens]: digits that the other side has in no notation
    unmatched_counts: np.ndarray  # [pairs]
    counts: np.ndarray  # [pairs]: all numbers in digits


def score_number_mismatch(batch: Batch) -> np.ndarray:
    """Return the fraction of unmatched numbers, on the side where it is lower."""
    source, target = (
        side.unmatched_counts / np.maximum(side.counts, 1) for side in batch.get_or_compute(match_numbers)
    )
    scores = np.minimum(source, target)
    rows = np.flatnonzero(scores)
    scores[rows[has_converted_number(batch, rows)]] = 0
    return scores


def has_converted_number(batch: Batch, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, return whether a side has a unit, time or date whose digits a translation may change."""
    source, target = (side.text.gather(rows).str.contains(_CONVERTED_NUMBER) for side in batch.sides)
    return (source | target).to_numpy()


def match_numbers(batch: Batch) -> list[NumberMatches]:
    """Match numbers by their digits, and search the remaining pairs one by one for other notations."""
    unmatched_masks = [
        side.is_number & ~is_shared for side, is_shared in zip(batch.sides, batch.shared_token_masks, strict=True)
    ]
    equivalent_masks = [np.zeros_like(mask) for mask in unmatched_masks]
    for own, other in ((0, 1), (1, 0)):
        unmatched_tokens = np.flatnonzero(unmatched_masks[own])
        for token, span in _find_equivalents(batch.sides[own], unmatched_tokens, batch.sides[other]):
            equivalent_masks[own][token] = equivalent_masks[other][span] = True
    matches = []
    for side, is_unmatched, is_equivalent in zip(batch.sides, unmatched_masks, equivalent_masks, strict=True):
        is_unmatched &= ~is_equivalent
        counts = (
            np.bincount(side.words.find_sentences(np.flatnonzero(mask)), minlength=len(batch)).astype(np.float32)
            for mask in (is_unmatched, side.is_number)
        )
        matches.append(NumberMatches(is_equivalent, is_unmatched, *counts))
    return matches


def _find_equivalents(own: BatchSide, tokens: np.ndarray, other: BatchSide) -> Iterator[tuple[int, slice]]:
    """Yield each of the number `tokens` that has an equivalent in `other`, and the tokens of its first one there."""
    rows = own.words.find_sentences(tokens)
    is_searched = np.maximum(own.words.lengths[rows], other.words.lengths[rows]) <= _MAX_SEARCHED_TOKENS
    tokens, rows = tokens[is_searched], rows[is_searched]
    numbers = [own.words.stems[form] for form in own.words.ids[tokens].tolist()]
    equivalents = {digits: _list_equivalents(digits, other.language) for digits in set(numbers)}
    sequences = (sequence for entry in equivalents.values() for group in entry.values() for sequence in group)
    forms = _select_number_forms(other.words, _CJK_MULTIPLIERS.union(*sequences))
    starts, ends = other.words.offsets[rows].tolist(), other.words.offsets[rows + 1].tolist()
    for token, digits, start, end in zip(tokens.tolist(), numbers, starts, ends, strict=True):
        sentence = forms.take(other.words.ids[start:end]).tolist()
        if span := _search_sentence(digits, equivalents[digits], sentence):
            yield token, slice(start + span[0], start + span[1])


def _select_number_forms(words: TokenizedText, number_words: frozenset[str]) -> np.ndarray:
    """Return [forms]: a number's ASCII digits, one of `number_words` in lower case, or else an empty string."""
    forms, vocabulary = np.full(len(words.forms), "", object), list(number_words)
    indexes = StringIndex(vocabulary).find_indexes(words.lowercase_forms)
    for form in np.flatnonzero(words.is_number | (indexes < len(vocabulary))).tolist():
        forms[form] = words.stems[form] if words.is_number[form] else words.lowercase_forms[form]
    return forms


def _search_sentence(digits: str, equivalents: _Equivalents, tokens: list[str]) -> tuple[int, int] | None:
    """Return the start and the end of the first equivalent of `digits` in `tokens`."""
    for start in compress(range(len(tokens)), tokens):
        candidates = equivalents.get(tokens[start], ())
        ends = (start + len(words) for words in candidates if tuple(tokens[start : start + len(words)]) == words)
        if candidates and (end := next(ends, None)):
            return start, end
        if (candidates or tokens[start].isdecimal()) and (end := _match_digit_groups(digits, tokens, start)):
            return start, end
    return None


@lru_cache(maxsize=4096)
def _list_equivalents(digits: str, language: str) -> _Equivalents:
    """Return the token sequences that may stand for `digits` in `language`, by first token, the longest first."""
    if len(digits) > 15:
        return {}
    number = int(digits)
    # A round number such as 3,000 is matched by the words for its significant digits.
    significant = number if number <= MAX_SPELLED_NUMBER else int(digits.rstrip("0"))
    sequences = set(spell_number(significant, language)) if significant <= MAX_SPELLED_NUMBER else set()
    if 13 <= number <= 24:  # an hour of the 24-hour clock
        sequences |= {(str(number - 12),), *spell_number(number - 12, language)}
    if 1000 <= number <= 2100:  # a year, abbreviated or in the Buddhist era
        sequences |= {(digits[2:],), (str(number + _BUDDHIST_ERA_OFFSET),)}
        if number % 100 == 0:  # "the 1800s" is the 19th century
            sequences |= {(str(number // 100 + 1),), *spell_number(number // 100 + 1, language)}
    by_first_token: _Equivalents = {}
    for sequence in sorted(sequences, key=len, reverse=True):
        by_first_token.setdefault(sequence[0], []).append(sequence)
    return by_first_token


def _match_digit_groups(digits: str, tokens: list[str], start: int) -> int | None:
    """Return the end of the digit groups from `start` that join to `digits`, ignoring zeros, or None."""
    expected, joined, group_count = digits.replace("0", ""), "", 0
    for end in range(start, min(start + 2 * _MAX_GROUPS, len(tokens))):
        if tokens[end].isdecimal():
            joined += tokens[end].replace("0", "")
            group_count += 1
            if joined == expected and group_count > 1:
                return end + 1
        elif tokens[end] not in _CJK_MULTIPLIERS:
            break
    return None


NUMBERS = Filter("numbers", score_number_mismatch, 0.9, "Fraction of numbers that disagree, if both sides have some.")
