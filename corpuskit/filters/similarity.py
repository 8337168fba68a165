"""Sentence-level and token-level cosine similarity of pairs, from multilingual embeddings.

Vectors are centered per language. Token-level similarity is greedy matching, as in BERTScore: each token takes its
best cosine on the other side.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.language.embeddings import MAX_EMBEDDED_TOKENS, EmbeddedText, EmbeddingModel
from corpuskit.text.tokenization import TokenizedText

# Statistics of one side's best cosines. Each becomes two features: the lower and the higher of the two sides.
_TOKEN_STATISTICS = ("weighted_mean", "mean", "inexact_mean", "worst_window", "first_tokens", "last_tokens", "low_mean")
FEATURE_NAMES = ("sentence", *(f"{bound}_{name}" for bound in ("min", "max") for name in _TOKEN_STATISTICS))
_STATISTIC_COUNT = len(_TOKEN_STATISTICS)
_WINDOW_TOKENS = 4
_IDENTICAL_COSINE = 0.9
_CENTERING_PRIOR_SENTENCES = 5  # shrinks the center of a tiny sample, which would cancel the sentences themselves


class Centers(NamedTuple):
    sentence: np.ndarray
    token: np.ndarray


class EmbeddedSide(NamedTuple):
    """EmbeddedText after centering, with unit vectors."""

    sentence_vectors: np.ndarray
    token_vectors: np.ndarray
    token_weights: np.ndarray  # [distinct tokens]: the norms. Static models give function words short vectors.
    token_ids: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class SimilarityModel:
    """An embedding model, calibrated on a corpus."""

    model: EmbeddingModel
    centers: tuple[Centers, Centers]
    null_means: np.ndarray  # [features]: of unrelated pairs
    separation: float  # standard deviations by which words that are not copies match better than in unrelated pairs

    def compute_features(self, pairs: pl.DataFrame) -> np.ndarray:
        """Return [pairs, features], scaled to 0 for unrelated sentences and 1 for identical ones."""
        source, target = (
            _center_side(self.model.embed_sentences(pairs[side].to_list()), centers)
            for side, centers in zip(("source", "target"), self.centers, strict=True)
        )
        rows = np.arange(len(pairs))
        return self.scale_features(compare_sentences(source, rows, target, rows))

    def scale_features(self, features: np.ndarray) -> np.ndarray:
        return (features - self.null_means) / np.maximum(1 - self.null_means, 0.05)


def calibrate_similarity(model: EmbeddingModel, pairs: pl.DataFrame) -> tuple[SimilarityModel, list[EmbeddedSide]]:
    """Fit the centers and null means to `pairs`. Also return their embeddings."""
    embedded = [model.embed_sentences(pairs[side].to_list()) for side in ("source", "target")]
    centers = _compute_centers(embedded[0]), _compute_centers(embedded[1])
    source, target = map(_center_side, embedded, centers, strict=True)
    rows = np.arange(len(pairs))
    real, null = (compare_sentences(source, rows, target, np.roll(rows, shift)) for shift in (0, len(rows) // 2))
    column = FEATURE_NAMES.index("min_inexact_mean")
    separation = (np.quantile(real[:, column], 0.7) - np.quantile(null[:, column], 0.7)) / (
        null[:, column].std() + 1e-6
    )
    return SimilarityModel(model, centers, null.mean(axis=0), float(separation)), [source, target]


def compare_sentences(
    source: EmbeddedSide, source_rows: np.ndarray, target: EmbeddedSide, target_rows: np.ndarray
) -> np.ndarray:
    """Return [pairs, FEATURE_NAMES] for the pairs of `source_rows` and `target_rows`."""
    statistics = np.zeros((2, len(source_rows), _STATISTIC_COUNT), np.float32)
    _match_tokens(*source[1:], source_rows, *target[1:], target_rows, statistics)
    cosines = np.einsum("pd,pd->p", source.sentence_vectors[source_rows], target.sentence_vectors[target_rows])
    return np.column_stack([cosines, statistics.min(axis=0), statistics.max(axis=0)])


def compute_word_cosines(model: EmbeddingModel, source: TokenizedText, target: TokenizedText) -> list[np.ndarray]:
    """Return for each side [tokens]: the word's best cosine on the other side. Words are embedded without context."""
    arguments, cosines = [], []
    for words in (source, target):
        vectors = _normalize_rows(model.embed_sentences(words.lowercase_forms).sentence_vectors)
        cosines.append(np.zeros(len(words.ids), np.float32))
        arguments += [_normalize_rows(vectors - vectors.mean(axis=0)), words.ids, words.offsets, cosines[-1]]
    _match_words(*arguments)
    return cosines


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _compute_centers(text: EmbeddedText) -> Centers:
    sentence_count = len(text.sentence_vectors)
    shrinkage = sentence_count / (sentence_count + _CENTERING_PRIOR_SENTENCES)
    counts = np.bincount(text.token_ids, minlength=len(text.token_vectors)).astype(np.float32)
    token_center = np.einsum("t,td->d", counts / max(len(text.token_ids), 1), _normalize_rows(text.token_vectors))
    return Centers(shrinkage * _normalize_rows(text.sentence_vectors).mean(axis=0), shrinkage * token_center)


def _center_side(text: EmbeddedText, centers: Centers) -> EmbeddedSide:
    return EmbeddedSide(
        _normalize_rows(_normalize_rows(text.sentence_vectors) - centers.sentence),
        _normalize_rows(_normalize_rows(text.token_vectors) - centers.token),
        np.linalg.norm(text.token_vectors, axis=1) + np.float32(1e-6),
        text.token_ids,
        text.offsets,
    )


@jit_compile()
def _summarize_cosines(cosines: np.ndarray, weights: np.ndarray, statistics: np.ndarray) -> None:
    """Write _TOKEN_STATISTICS of one side's best `cosines` into `statistics`."""
    count, window = len(cosines), min(_WINDOW_TOKENS, len(cosines))
    statistics[0] = (cosines * weights).sum() / weights.sum()
    statistics[1] = cosines.mean()
    inexact_weights = weights * (cosines < _IDENTICAL_COSINE)
    statistics[2] = ((cosines * inexact_weights).sum() + 0.5 * weights.mean()) / (
        inexact_weights.sum() + weights.mean()
    )
    statistics[3] = 1
    for start in range(count - window + 1):
        window_weights = weights[start : start + window]
        statistics[5] = (cosines[start : start + window] * window_weights).sum() / window_weights.sum()
        statistics[3] = min(statistics[3], statistics[5])
        if start == 0:
            statistics[4] = statistics[5]
    deficits = np.maximum(statistics[0] - cosines, 0)
    statistics[6] = statistics[0] - np.sqrt((deficits * deficits * weights).sum() / weights.sum())


@jit_compile(fastmath=True)
def _find_best_cosines(
    source_vectors: np.ndarray,
    source_ids: np.ndarray,
    source_best: np.ndarray,
    target_vectors: np.ndarray,
    target_ids: np.ndarray,
    target_best: np.ndarray,
) -> None:
    """Raise each token's entry in `source_best` or `target_best` to its best cosine on the other side of one pair."""
    for i in range(len(source_ids)):
        for j in range(len(target_ids)):
            source_vector, target_vector = source_vectors[source_ids[i]], target_vectors[target_ids[j]]
            cosine = np.float32(0)
            for dimension in range(len(source_vector)):
                cosine += source_vector[dimension] * target_vector[dimension]
            source_best[i], target_best[j] = max(source_best[i], cosine), max(target_best[j], cosine)


@jit_compile()
def _match_words(
    source_vectors: np.ndarray,
    source_ids: np.ndarray,
    source_offsets: np.ndarray,
    source_best: np.ndarray,
    target_vectors: np.ndarray,
    target_ids: np.ndarray,
    target_offsets: np.ndarray,
    target_best: np.ndarray,
) -> None:
    for pair in range(len(source_offsets) - 1):
        source = slice(source_offsets[pair], min(source_offsets[pair + 1], source_offsets[pair] + MAX_EMBEDDED_TOKENS))
        target = slice(target_offsets[pair], min(target_offsets[pair + 1], target_offsets[pair] + MAX_EMBEDDED_TOKENS))
        _find_best_cosines(
            source_vectors,
            source_ids[source],
            source_best[source],
            target_vectors,
            target_ids[target],
            target_best[target],
        )


@jit_compile()
def _match_tokens(
    source_vectors: np.ndarray,
    source_weights: np.ndarray,
    source_ids: np.ndarray,
    source_offsets: np.ndarray,
    source_rows: np.ndarray,
    target_vectors: np.ndarray,
    target_weights: np.ndarray,
    target_ids: np.ndarray,
    target_offsets: np.ndarray,
    target_rows: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Fill `statistics`, [2, pairs, _TOKEN_STATISTICS]. A pair with an empty side keeps zeros."""
    for pair in range(len(source_rows)):
        source = source_ids[source_offsets[source_rows[pair]] : source_offsets[source_rows[pair] + 1]]
        target = target_ids[target_offsets[target_rows[pair]] : target_offsets[target_rows[pair] + 1]]
        if len(source) == 0 or len(target) == 0:
            continue
        source_best, target_best = np.full(len(source), -1, np.float32), np.full(len(target), -1, np.float32)
        _find_best_cosines(source_vectors, source, source_best, target_vectors, target, target_best)
        _summarize_cosines(source_best, source_weights[source], statistics[0, pair])
        _summarize_cosines(target_best, target_weights[target], statistics[1, pair])
