"""Heuristic filters on lengths, characters and repetition, which need no lexicon."""

from dataclasses import replace

import numpy as np
import polars as pl

from corpuskit.filters.batch import Batch, BatchSide, Filter
from corpuskit.filters.state import FilterState
from corpuskit.text.encoding_damage import has_encoding_damage

_MIN_LENGTH_MODEL_PAIRS = 50
_MIN_LENGTH_DEVIATION = 0.12
_MAX_REPEATED_PHRASE_WORDS = 4
_URL_OR_EMAIL = r"(?:https?://|www\.)\S+|\S@\S+\.\w+"


def score_empty(batch: Batch) -> np.ndarray:
    return np.minimum(batch.source.words.lengths, batch.target.words.lengths) == 0


def score_too_long(batch: Batch) -> np.ndarray:
    return np.maximum(batch.source.character_counts, batch.target.character_counts)


def score_copied(batch: Batch) -> pl.Series:
    return batch.source.hashes == batch.target.hashes


def score_encoding_damage(batch: Batch) -> pl.Series:
    source, target = (has_encoding_damage(side.text, side.language) for side in batch.sides)
    return source | target


def score_non_text(batch: Batch) -> np.ndarray:
    return np.maximum(*map(_compute_non_text_ratio, batch.sides))


def score_repetition(batch: Batch) -> np.ndarray:
    lower_counts, higher_counts = np.sort([_count_repeated_words(side) for side in batch.sides], axis=0)
    return np.maximum(higher_counts - 3 * lower_counts, 0)


def score_length_ratio(batch: Batch) -> np.ndarray:
    return np.abs(compute_length_z_score(batch))


def compute_length_z_score(batch: Batch) -> np.ndarray:
    """Return the z-score of each pair's log length ratio; positive if the target is longer than expected."""
    if not batch.state.length_deviation:
        return np.zeros(len(batch), np.float32)
    return _compute_scaled_log_ratio(batch, batch.state.length_ratio) / batch.state.length_deviation


def fit_length_model(sample: Batch) -> FilterState:
    if len(sample) < _MIN_LENGTH_MODEL_PAIRS:
        return sample.state
    ratio = float(np.median(sample.target.character_counts / sample.source.character_counts))
    # The median absolute deviation is robust to the noise. The floor keeps a very literal corpus from a stricter limit.
    deviation = float(1.48 * np.median(np.abs(_compute_scaled_log_ratio(sample, ratio))))
    return replace(sample.state, length_ratio=ratio, length_deviation=max(deviation, _MIN_LENGTH_DEVIATION))


def _compute_scaled_log_ratio(batch: Batch, ratio: float) -> np.ndarray:
    """Return the log length ratio relative to `ratio`, scaled so that short and long pairs have equal variance."""
    source, target = batch.source.character_counts * max(ratio, 1), batch.target.character_counts * max(1 / ratio, 1)
    return np.log((target + 4) / (source + 4)) * (np.minimum(source + target, 400) / 120) ** 0.25


def _compute_non_text_ratio(side: BatchSide) -> np.ndarray:
    words = side.words
    letters = np.where(words.is_number, 0, words.form_lengths)
    word_character_counts = words.sum_form_values(letters) + words.lengths
    rows = side.text.str.contains(r"://|www\.|@").arg_true()
    url_lengths = side.text.gather(rows).str.extract_all(_URL_OR_EMAIL).list.join("").str.len_chars()
    word_character_counts[rows.to_numpy()] -= url_lengths.to_numpy()
    return np.clip(1 - (word_character_counts + 2) / (side.character_counts + 2), 0, 1)


def _count_repeated_words(side: BatchSide) -> np.ndarray:
    """Return the maximum, over short periods, of the tokens in periodic runs of at least three."""
    words = side.words
    max_counts = np.zeros(len(words), np.float32)
    ids = words.ids.astype(np.int32)
    for distance in range(1, _MAX_REPEATED_PHRASE_WORDS + 1):
        is_repeat = ids[distance:] == ids[:-distance]
        starts = np.flatnonzero(is_repeat[2:] & is_repeat[1:-1] & is_repeat[:-2])
        sentences = words.find_sentences(starts)
        is_within_sentence = starts + distance + 2 < words.offsets[sentences + 1]
        counts = np.bincount(sentences[is_within_sentence], minlength=len(words))
        max_counts = np.maximum(max_counts, counts + 2 * (counts > 0))
    return max_counts


EMPTY = Filter("empty", score_empty, 0.5, "A side has no letter or digit.")
TOO_LONG = Filter("too_long", score_too_long, 1500, "Characters in the longer side.")
COPIED = Filter("copied", score_copied, 0.5, "The two sides are equal, ignoring case and punctuation.")
ENCODING = Filter("encoding", score_encoding_damage, 0.5, "Letters were lost to a wrong encoding.")
JUNK = Filter("junk", score_non_text, 0.65, "Fraction of a side that is symbols, digits or URLs.")
REPETITION = Filter("repetition", score_repetition, 6, "Words that one side repeats in a loop and the other does not.")
LENGTH_RATIO = Filter(
    "length_ratio", score_length_ratio, 6, "Standard deviations from the corpus's usual length ratio."
)
