"""Marks the words of a pair that have no counterpart on the other side, with a lexicon trained on the corpus."""

import re

import numpy as np
import polars as pl

from corpuskit.filters.batch import Batch, BatchSide
from corpuskit.filters.features import score_tokens
from corpuskit.filters.state import FilterState
from corpuskit.language.lexicon import MAX_TOKENS, train_lexicon
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.tokenization import tokenize_words

type Segments = list[tuple[str, bool]]  # consecutive parts of a sentence, and whether each is an unmatched word

_MAX_TRAINING_PAIRS = 30_000
_MAX_TRAINING_CHARACTERS = 6_000_000
# The absence of a counterpart is evidence only for a word that usually has one.
_MIN_LINK_PROBABILITY = 0.3


class WordMatcher:
    def __init__(self, pairs: pl.DataFrame, langs: LanguagePair) -> None:
        """Train on a sample of the kept rows of `pairs`, which has `source`, `target` and `reason`."""
        indexes = pairs["reason"].is_null().arg_true()
        sample = pairs.select("source", "target")[indexes.shuffle(seed=0).head(_MAX_TRAINING_PAIRS)]
        lengths = pl.col("source").str.len_chars().cast(pl.Int64) + pl.col("target").str.len_chars()
        sample = sample.filter(lengths.cum_sum() <= _MAX_TRAINING_CHARACTERS)
        source, target = tokenize_words(sample["source"]), tokenize_words(sample["target"])
        self._langs = langs
        self._state = FilterState(lexicon=train_lexicon(source, target) if source.forms and target.forms else None)
        self.mark_words("", "")  # compiles the kernels, which the first request would wait for

    def mark_words(self, source: str, target: str) -> list[Segments]:
        """Return the segments of the two sides."""
        batch = Batch(pl.DataFrame({"source": [source], "target": [target]}), self._langs, self._state)
        segments = []
        for side, scores, is_shared in zip(batch.sides, score_tokens(batch), batch.shared_token_masks, strict=True):
            is_expected = (scores.link_probabilities >= _MIN_LINK_PROBABILITY) | side.is_number
            is_unmatched = is_expected & (scores.log_ratios <= 0) & ~is_shared & (side.token_positions < MAX_TOKENS)
            segments.append(_split_at_words(side, is_unmatched))
        return segments


def _split_at_words(side: BatchSide, is_unmatched: np.ndarray) -> Segments:
    text, segments = side.text[0], []
    segment_start = end = 0
    for form_id, is_marked in zip(side.words.ids.tolist(), is_unmatched.tolist(), strict=True):
        word = side.words.forms[form_id]
        if side.words.is_number[form_id]:  # 1,000 and 1000 are one form, so this token's separators may differ
            word = re.compile("[.,]?".join(filter(str.isdecimal, word))).findall(text, end)[0]
        start = text.index(word, end)
        end = start + len(word)
        if is_marked:
            segments += [(text[segment_start:start], False), (word, True)]
            segment_start = end
    return [segment for segment in (*segments, (text[segment_start:], False)) if segment[0]]
