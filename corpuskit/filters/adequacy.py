"""The `misaligned` and `cut_off` filters: posteriors of the classifiers that `fitting` trains on the corpus itself."""

from typing import NamedTuple

import numpy as np

from corpuskit.corpus.schema import DocumentKind
from corpuskit.filters.batch import Batch, Filter
from corpuskit.filters.classifier import CLASS_COUNT, TRUNCATED, UNRELATED, compute_sigmoid
from corpuskit.filters.features import LENGTH_FEATURE_COUNT, extract_features
from corpuskit.filters.noise_prior import compute_link_log_odds, compute_prior_log_odds
from corpuskit.filters.similarity import FEATURE_NAMES

_MAX_ENCODED_PAIRS = 2500  # in a larger batch, a neural encoder sees only the uncertain pairs
_UNCERTAIN_LOG_RATIO = 5.0  # nats
_MAX_TIMED_LOG_RATIO = 5.0  # nats
_LEXICAL_MARGIN = 1.0  # nats; with no other evidence, a lexicon takes free translations for noise
_DEFAULT_NOISE_RATE = 0.05
_CLASSIFIER_SIMILARITIES = [
    FEATURE_NAMES.index(name)
    for name in (
        "sentence", "min_weighted_mean", "min_mean", "min_inexact_mean", "min_worst_window", "max_weighted_mean",
        "max_mean",
    )
]  # fmt: skip
_EMBEDDING_BATCH_PAIRS = 2500


class Adequacy(NamedTuple):
    """Each array is [pairs]. Ratios and odds are against a full translation."""

    unrelated_log_ratios: np.ndarray
    truncated_log_ratios: np.ndarray
    unrelated_log_odds: np.ndarray
    truncated_log_odds: np.ndarray


def score_misaligned(batch: Batch) -> np.ndarray:
    if not batch.state.has_translations:
        return np.ones(len(batch), np.float32)
    return compute_sigmoid(batch.get_or_compute(predict_adequacy).unrelated_log_odds) * batch.state.scores_adequacy


def score_cut_off(batch: Batch) -> np.ndarray:
    adequacy = batch.get_or_compute(predict_adequacy)
    log_odds = adequacy.truncated_log_odds - np.logaddexp(0, adequacy.unrelated_log_odds)
    return compute_sigmoid(log_odds) * (batch.state.lexical_classifier is not None and batch.state.has_translations)


def predict_adequacy(batch: Batch) -> Adequacy:
    unrelated, truncated, noise_rate = batch.get_or_compute(compute_log_ratios)
    classifier = batch.state.lexical_classifier
    truncated_odds = classifier.priors[TRUNCATED].sum() / (1 - classifier.priors.sum()) if classifier else 0.01
    prior_log_odds = compute_prior_log_odds(batch, unrelated, noise_rate)
    truncated_prior = np.float32(np.log(truncated_odds)) + compute_link_log_odds(batch)
    if not batch.state.similarity and "link" not in batch.pairs:
        prior_log_odds, truncated_prior = prior_log_odds - _LEXICAL_MARGIN, truncated_prior - _LEXICAL_MARGIN
    # Dialogue is often translated so freely that it looks unrelated. The cap lets a high `link` posterior dominate.
    is_timed = "link" in batch.pairs and (batch.pairs["kind"] == DocumentKind.SUBTITLES).all()
    limit = _MAX_TIMED_LOG_RATIO if is_timed else np.inf
    return Adequacy(
        unrelated,
        truncated,
        np.minimum(unrelated, limit) + prior_log_odds,
        np.minimum(truncated, limit) + truncated_prior,
    )


def compute_log_ratios(batch: Batch) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the log-likelihood ratios of misalignment and of truncation, and the noise rate of the corpus."""
    unrelated, truncated = np.zeros((2, len(batch)), np.float32)
    noise_rate = _DEFAULT_NOISE_RATE
    if classifier := batch.state.lexical_classifier:
        log_ratios = batch.get_or_compute(compute_lexical_log_ratios)
        unrelated, truncated = (classifier.mix_log_ratios(log_ratios, classes) for classes in (UNRELATED, TRUNCATED))
        noise_rate = classifier.noise_rate
    if classifier := batch.state.similarity_classifier:
        rows, similarities = batch.get_or_compute(compute_similarities)
        features = join_similarity_features(batch, similarities, rows)
        unrelated[rows] = classifier.mix_log_ratios(classifier.compute_log_ratios(features), UNRELATED)
        noise_rate = classifier.noise_rate
    return unrelated, truncated, noise_rate


def compute_lexical_log_ratios(batch: Batch) -> np.ndarray:
    """Return [pairs, classes]; zeros without a lexical classifier."""
    if classifier := batch.state.lexical_classifier:
        return classifier.compute_log_ratios(batch.get_or_compute(extract_features))
    return np.zeros((len(batch), CLASS_COUNT), np.float32)


def compute_similarities(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that the embedding model scores, and their [rows, similarity features]."""
    similarity = batch.state.similarity
    rows = np.arange(len(batch) if similarity else 0)
    if similarity and not similarity.model.is_static and len(batch) > _MAX_ENCODED_PAIRS:
        log_ratios = batch.get_or_compute(compute_lexical_log_ratios)[:, UNRELATED].max(axis=1)
        rows = np.flatnonzero(np.abs(log_ratios) < _UNCERTAIN_LOG_RATIO)
    features = np.zeros((len(rows), len(FEATURE_NAMES)), np.float32)
    for start in range(0, len(rows), _EMBEDDING_BATCH_PAIRS):
        assert similarity is not None
        part = slice(start, start + _EMBEDDING_BATCH_PAIRS)
        features[part] = similarity.compute_features(batch.pairs[rows[part]])
    return rows, features


def join_similarity_features(batch: Batch, similarities: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the input of the similarity classifier for `rows` of `batch`, whose features are `similarities`."""
    features = batch.get_or_compute(extract_features)[rows]
    lexical = batch.get_or_compute(compute_lexical_log_ratios)[rows, UNRELATED]
    log_length = features[:, 1:2] - 5
    selected = similarities[:, _CLASSIFIER_SIMILARITIES]
    # Cosines vary more in short pairs.
    return np.column_stack([features[:, :LENGTH_FEATURE_COUNT], lexical, selected, selected[:, :2] * log_length])


MISALIGNED = Filter("misaligned", score_misaligned, 0.65, "Probability that the two sides are unrelated.")
CUT_OFF = Filter("cut_off", score_cut_off, 0.65, "Probability that one side is truncated.")
