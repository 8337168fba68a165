"""Detection and correction of swapped source and target sides, by language identification."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.language.identification import get_profile_columns, score_sentences, score_word_types
from corpuskit.text.characters import concatenate_utf8
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.rows import count_by_group
from corpuskit.text.tokenization import tokenize_words

_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 200  # per sentence
_MIN_SWAPPED_FRACTION = 0.8  # of the sampled rows, for swapping a whole bitext
# Thresholds in nats for swapping one row, which needs stronger evidence than a majority vote.
_MIN_SIDE_LOG_RATIO = 2.0
_MIN_ROW_LOG_RATIO = 8.0
_MIN_LANGUAGE_MARGIN = -4.0
_BIGRAM_COUNT = 1 << 16
_OPPOSITE_COLUMNS = {
    "source": "target",
    "target": "source",
    "document": "target_document",
    "target_document": "document",
}


@dataclass
class SideCorrector:
    """Corrects the batches of one bitext. Language identification overrides file names and column order."""

    langs: LanguagePair
    is_reversed: bool | None = None  # whether the whole bitext is swapped, as detected in its first batch
    swapped_row_count: int = 0  # rows that are opposite to the rest of the bitext

    def correct_batch(self, pairs: pl.DataFrame) -> pl.DataFrame:
        if not _can_distinguish(self.langs):
            return pairs
        sample = pairs.select("source", "target").gather_every(len(pairs) // _SAMPLE_ROWS + 1)
        log_ratios, _ = _score_orientation(sample, self.langs)
        if self.is_reversed is None:
            self.is_reversed = bool(_find_reversed_groups(log_ratios, None)[0])
        if self.is_reversed:
            pairs = swap_sides(pairs)
        is_swapped = np.zeros(len(pairs), bool)
        candidates = _find_candidate_rows(pairs, _swap_rows(sample, log_ratios.sum(axis=0) > 0))
        if len(candidates):
            is_swapped[candidates] = _find_swapped_rows(*_score_orientation(pairs[candidates], self.langs))
        self.swapped_row_count += int(is_swapped.sum())
        return _swap_rows(pairs, is_swapped) if is_swapped.any() else pairs


def correct_small_bitexts(
    pairs: pl.DataFrame, groups: np.ndarray, langs: LanguagePair
) -> tuple[pl.DataFrame, list[SideCorrector]]:
    """Correct many bitexts at once, given the index of each row's bitext. Also return the outcome for each."""
    if not _can_distinguish(langs):
        return pairs, [SideCorrector(langs)] * (groups.max() + 1)
    log_ratios, margins = _score_orientation(pairs, langs)
    is_reversed = _find_reversed_groups(log_ratios, groups)
    # After a reversal, the expected language of each side is the opposite one.
    is_swapped = np.where(
        is_reversed[groups],
        _find_swapped_rows(-log_ratios, margins - log_ratios),
        _find_swapped_rows(log_ratios, margins),
    )
    mask, opposite = pl.Series(is_reversed[groups]), swap_sides(pairs)
    pairs = pairs.with_columns(opposite[name].zip_with(mask, pairs[name]) for name in _OPPOSITE_COLUMNS)
    outcomes = zip(is_reversed.tolist(), count_by_group(is_swapped, groups).astype(int).tolist(), strict=True)
    return _swap_rows(pairs, is_swapped), [SideCorrector(langs, *outcome) for outcome in outcomes]


def swap_sides(pairs: pl.DataFrame) -> pl.DataFrame:
    """Exchange `source` with `target`, and `document` with `target_document`."""
    return pairs.rename(_OPPOSITE_COLUMNS).select(pairs.columns)


def compute_language_margins(text: pl.Series, langs: LanguagePair) -> np.ndarray:
    """Return [rows, 2]: the log-likelihood of each of `langs` minus that of the most probable language.

    The margin is NaN for a language without a profile.
    """
    words = tokenize_words(text.str.head(_SAMPLE_CHARACTERS))
    scores = score_sentences(words, score_word_types(words))
    scores -= scores.max(axis=1, keepdims=True)
    margins = np.full((len(text), 2), np.nan)
    for side, columns in enumerate(map(get_profile_columns, langs)):
        if columns:
            margins[:, side] = scores[:, columns].max(axis=1)
    return margins


def _can_distinguish(langs: LanguagePair) -> bool:
    source_columns, target_columns = map(get_profile_columns, langs)
    return bool(source_columns and target_columns) and source_columns != target_columns


def _find_reversed_groups(log_ratios: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return whether most rows of each group have their sides in the opposite order."""
    is_opposite = (log_ratios > 0).all(axis=0)
    opposite_counts = count_by_group(is_opposite, groups)
    decisive_counts = opposite_counts + count_by_group((log_ratios < 0).all(axis=0), groups)
    min_counts = np.maximum(_MIN_SWAPPED_FRACTION * decisive_counts, count_by_group(~is_opposite, groups))
    return np.asarray(opposite_counts > min_counts)


def _find_swapped_rows(log_ratios: np.ndarray, margins: np.ndarray) -> np.ndarray:
    return np.asarray(
        (log_ratios.min(axis=0) >= _MIN_SIDE_LOG_RATIO)
        & (log_ratios.sum(axis=0) >= _MIN_ROW_LOG_RATIO)
        & (margins.min(axis=0) >= _MIN_LANGUAGE_MARGIN)
    )


def _score_orientation(pairs: pl.DataFrame, langs: LanguagePair) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays [2 sides, rows]: the opposite language's log ratio to the expected one, and its margin."""
    source, target = np.split(compute_language_margins(pl.concat([pairs["source"], pairs["target"]]), langs), 2)
    opposite, expected = np.stack([source[:, 1], target[:, 0]]), np.stack([source[:, 0], target[:, 1]])
    return opposite - expected, opposite


def _swap_rows(pairs: pl.DataFrame, is_swapped: np.ndarray) -> pl.DataFrame:
    """Exchange the texts of the rows in `is_swapped`. The documents stay, so that a bitext remains one document."""
    mask, source, target = pl.Series(is_swapped), pairs["source"], pairs["target"]
    return pairs.with_columns(source=target.zip_with(mask, source), target=source.zip_with(mask, target))


def _find_candidate_rows(pairs: pl.DataFrame, oriented_sample: pl.DataFrame) -> np.ndarray:
    """Return the indexes of the rows of `pairs` that may be swapped.

    Language identification of all rows would be slow. A naive Bayes classifier over byte bigrams, trained on the two
    sides of `oriented_sample`, preselects them in one pass.
    """
    if len(pairs) <= _SAMPLE_ROWS:
        return np.arange(len(pairs))
    log_probabilities = []
    for side in ("source", "target"):
        data = concatenate_utf8(oriented_sample[side]).astype(np.int64)
        counts = np.bincount(data[:-1] << 8 | data[1:], minlength=_BIGRAM_COUNT)
        log_probabilities.append(np.log(counts / max(len(data) - 1, 1) + 1e-5))
    target_log_ratios = (log_probabilities[1] - log_probabilities[0]).astype(np.float32)
    scores = np.zeros((2, len(pairs)), np.float32)
    for side, side_scores in zip(("source", "target"), scores, strict=True):
        end_offsets = np.cumsum(pairs[side].str.len_bytes().to_numpy(), dtype=np.int64)
        _sum_bigram_weights(concatenate_utf8(pairs[side]), end_offsets, target_log_ratios, side_scores)
    return np.flatnonzero(scores[0] > scores[1])


@jit_compile()
def _sum_bigram_weights(data: np.ndarray, end_offsets: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Set `sums[row]` to the sum of `weights` over the byte bigrams in the first _SAMPLE_CHARACTERS bytes of a row."""
    start = 0
    for row, end in enumerate(end_offsets):
        total = np.float32(0)
        for offset in range(start + 1, min(end, start + _SAMPLE_CHARACTERS)):
            total += weights[np.uint16(data[np.uint64(offset - 1)] << 8 | data[np.uint64(offset)])]
        sums[row] = total
        start = end
