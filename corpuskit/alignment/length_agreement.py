"""A length-based test of whether synchronous sentences are translations. Timestamps can be copied onto any text."""

import numpy as np

_MIN_PAIRS = 8
_MIN_CORRELATION_PAIRS = 200  # below this, a few free translations can dominate the correlation
_LENGTH_SMOOTHING = 5  # characters; the length ratio of very short sentences is noisy
_TRANSLATION_VARIANCE = 0.2**2  # of the log length ratio
_OUTLIER_PROBABILITY = 0.1  # that a translation's length is independent of its source's


def compute_length_log_odds(lengths: np.ndarray) -> float:
    """Return the log odds that the sentences with `lengths` [2, pairs] are translations; infinity if undecidable."""
    pair_count = lengths.shape[1]
    if pair_count < _MIN_PAIRS:
        return np.inf
    if pair_count < _MIN_CORRELATION_PAIRS:
        return 1 + _compute_log_likelihood_ratio(lengths)
    log_lengths = np.log(lengths)
    if log_lengths.std(axis=1).min() < 0.15:
        return np.inf
    # Translations have a correlation of 0.8 or more. Text that is shifted against its timestamps stays below 0.5.
    return float((np.corrcoef(log_lengths)[0, 1] - 0.55) * np.sqrt(pair_count) * 3 + 1.5)


def _compute_log_likelihood_ratio(lengths: np.ndarray) -> float:
    """Compare two Gaussian models of the log length ratio: translations with outliers, and independent sentences."""
    log_lengths = np.log(lengths * lengths.mean() / lengths.mean(axis=1, keepdims=True) + _LENGTH_SMOOTHING)
    log_ratios = log_lengths[0] - log_lengths[1]
    squared_deviations = (log_ratios - np.median(log_ratios)) ** 2
    null_variance = max(log_lengths.var(axis=1).sum(), _TRANSLATION_VARIANCE)
    exponents = -squared_deviations / 2 * (1 / _TRANSLATION_VARIANCE - 1 / null_variance)
    density_ratios = np.sqrt(null_variance / _TRANSLATION_VARIANCE) * np.exp(exponents)
    return float(np.log(_OUTLIER_PROBABILITY + (1 - _OUTLIER_PROBABILITY) * density_ratios).sum())
