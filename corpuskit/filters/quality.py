"""A pair's `score`, the probability that it is a full translation, and the `low_score` filter.

The adequacy classifier knows unrelated and truncated pairs. Real noise is mostly divergent instead: the sides share a
template or a topic, but differ in a name, a number or a clause. A logistic regression that was fitted to labeled
corpora detects that. Its output is centered on each corpus, since its features depend on the language pair.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np

from corpuskit.filters.adequacy import CUT_OFF, MISALIGNED, compute_similarities
from corpuskit.filters.batch import Batch, Filter
from corpuskit.filters.classifier import compute_logit, compute_sigmoid, multiply_matrices
from corpuskit.filters.language import PARTIAL
from corpuskit.filters.noise_prior import compute_link_log_odds
from corpuskit.filters.quality_features import extract_embedding_features, extract_quality_features
from corpuskit.filters.state import FilterState

WEIGHTS_PATH = Path(__file__).with_name("quality_weights.json")  # written by scripts/fit_score_weights.py
_MIN_DIVERGENCE_RATE, _MAX_DIVERGENCE_RATE = 0.01, 0.5
_PRIOR_DIVERGENCE_RATE, _PRIOR_PAIRS = 0.02, 30  # a beta prior, which matters in tiny samples
_EM_STEPS = 15
# Centering absorbs part of the noise, so EM finds about half of the labeled rate. Without embeddings, free translations
# look divergent too, and the rate is not corrected.
_RATE_CORRECTION = 2.0


class Regression(TypedDict):
    bias: float
    weights: dict[str, float]  # by feature name


def score_pairs(batch: Batch, filter_scores: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return `score`. `filter_scores` has the computed filters' scores by name."""
    log_odds = _compute_log_odds(batch, uses_embeddings=False)
    if batch.state.similarity:
        rows, _ = batch.get_or_compute(compute_similarities)
        log_odds[rows] = _compute_log_odds(batch, uses_embeddings=True)[rows]
    scores = compute_sigmoid(-log_odds - compute_link_log_odds(batch)) * compute_related_probability(batch)
    for name in ("empty", "copied", "encoding"):
        scores *= 1 - filter_scores.get(name, 0)
    scores *= 1 - filter_scores.get("wrong_language", 0) ** 3
    return scores / (1 + (filter_scores.get("partial", 0) / (1.2 * PARTIAL.threshold)) ** 8)


def score_low_score(batch: Batch) -> np.ndarray:
    """Return 1 - `score`, for a batch of scored pairs."""
    return 1 - batch.pairs["score"].to_numpy()


def compute_related_probability(batch: Batch) -> np.ndarray:
    """Return the probability that each pair is neither misaligned nor truncated."""
    return (1 - batch.get_or_compute(MISALIGNED.score)) * (1 - batch.get_or_compute(CUT_OFF.score))


def get_regression_name(state: FilterState, uses_embeddings: bool) -> str:
    """Return the key in WEIGHTS_PATH for the evidence that is available."""
    if uses_embeddings and state.similarity:
        return "static" if state.similarity.model.is_static else "encoder"
    return "lexical" if state.lexicon else "surface"


def collect_features(batch: Batch, uses_embeddings: bool) -> dict[str, np.ndarray]:
    features = batch.get_or_compute(extract_quality_features)
    return features | extract_embedding_features(batch) if uses_embeddings else features


def calibrate_quality(sample: Batch) -> dict[str, float]:
    """Return FilterState.quality_offsets: minus the sample's mean output, plus the log odds of its divergence rate."""
    offsets = {}
    weights = compute_related_probability(sample) + 1e-6
    for uses_embeddings in (False, True) if sample.state.similarity else (False,):
        name = get_regression_name(sample.state, uses_embeddings)
        outputs = _apply_weights(sample, uses_embeddings)
        offset = load_regressions()[name]["bias"] - float(np.average(outputs, weights=weights))
        rate = _estimate_divergence_rate(outputs + offset, weights) if sample.state.scores_adequacy else 0
        rate *= _RATE_CORRECTION if uses_embeddings else 1
        offsets[name] = offset + float(compute_logit(np.clip(rate, _MIN_DIVERGENCE_RATE, _MAX_DIVERGENCE_RATE)))
    return offsets


def _estimate_divergence_rate(log_ratios: np.ndarray, weights: np.ndarray) -> float:
    """Estimate the mixture proportion by EM."""
    rate = 0.1
    for _ in range(_EM_STEPS):
        count = (weights * compute_sigmoid(log_ratios + compute_logit(rate))).sum()
        rate = (count + _PRIOR_DIVERGENCE_RATE * _PRIOR_PAIRS) / (weights.sum() + _PRIOR_PAIRS)
    return rate


@cache
def load_regressions() -> dict[str, Regression]:
    return json.loads(WEIGHTS_PATH.read_bytes())


def _apply_weights(batch: Batch, uses_embeddings: bool) -> np.ndarray:
    weights = load_regressions()[get_regression_name(batch.state, uses_embeddings)]["weights"]
    features = collect_features(batch, uses_embeddings)
    columns = np.array([features[name] for name in weights], np.float32)
    return multiply_matrices(columns.T, np.array(list(weights.values()))[:, None])[:, 0]


def _compute_log_odds(batch: Batch, uses_embeddings: bool) -> np.ndarray:
    """Return the log odds of divergence; only the prior, if the sample had no usable pair."""
    offset = batch.state.quality_offsets.get(get_regression_name(batch.state, uses_embeddings))
    if offset is None:
        return np.full(len(batch), compute_logit(_PRIOR_DIVERGENCE_RATE), np.float32)
    return _apply_weights(batch, uses_embeddings) + np.float32(offset)


LOW_SCORE = Filter(
    "low_score", score_low_score, 0.65, "Probability that the pair is not a full translation: 1 - score."
)
