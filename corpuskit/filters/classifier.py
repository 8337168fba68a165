"""Logistic regression from unlabeled pairs and synthetic negatives, with an estimate of the noise rate.

The real pairs are a mixture of translations and noise. Fitting alternates between a logistic regression for each class
of negatives, with each real pair weighted by its probability of being a translation, and mixture proportion estimation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from corpuskit.jit import jit_compile

# The classes of negatives: three of unrelated pairs (see `draw_unrelated_rows`), then truncated targets and sources.
# A classifier has the first three or all five.
UNRELATED, TRUNCATED = slice(0, 3), slice(3, 5)
CLASS_COUNT = 5

MIN_NOISE_RATE, MAX_NOISE_RATE = 0.005, 0.995
_MIN_CLASS_SIZE = 10
_IMPOSSIBLE_LOG_RATIO = -10.0
_MIN_TRAINING_ODDS = 0.1  # prior odds of each class, for excluding real pairs from the positives
_TAIL_FRACTION = 0.4
_SIGNAL_QUANTILE = 0.03
_EM_STEPS, _LIKELIHOOD_EM_STEPS = 200, 15
_PRIOR_NOISE_RATE, _PRIOR_PAIRS = 0.05, 20  # a beta prior, which matters in tiny samples
# Newton steps and the L2 penalty of each round. The penalty is high while noise is still weighted as translations.
_ROUNDS = ((3, 100.0), (2, 30.0), (2, 10.0), (2, 3.0), (2, 1.0))
_PENALTY_REFERENCE_SIZE = 4000  # real pairs; the penalty shrinks for fewer


@dataclass(frozen=True)
class NoiseClassifier:
    weights: np.ndarray  # [features, classes]: log-likelihood ratios of each class against a translation
    priors: np.ndarray  # [classes]: estimated fraction of the real pairs
    signal_z_score: float  # standard errors by which the real pairs differ from unrelated ones

    @property
    def noise_rate(self) -> float:
        """The estimated fraction of misaligned pairs."""
        return float(self.priors[UNRELATED].sum())

    def compute_log_ratios(self, features: np.ndarray) -> np.ndarray:
        """Return [pairs, classes]."""
        return multiply_matrices(features, self.weights)

    def adapt_priors(self, features: np.ndarray) -> NoiseClassifier:
        """Return the classifier with the priors that best explain the pairs with these `features`."""
        priors = _maximize_likelihood(self.compute_log_ratios(features), self.priors)
        return replace(self, priors=priors.astype(np.float32))

    def mix_log_ratios(self, log_ratios: np.ndarray, classes: slice) -> np.ndarray:
        """Return [pairs]: the log-likelihood ratio of the mixture of `classes`."""
        terms = log_ratios[:, classes] + np.log(self.priors[classes] / self.priors[classes].sum())
        return reduce(np.logaddexp, terms.T)


def fit_noise_classifier(
    real: np.ndarray, negatives: Sequence[np.ndarray], real_weights: np.ndarray
) -> NoiseClassifier:
    """Fit to the [examples, features] of the `real` pairs and of each class. The first feature is the constant 1.

    `real_weights` is the initial probability that each real pair is a translation.
    """
    features = np.concatenate([real, *negatives])
    means, scales = features.mean(axis=0), features.std(axis=0) + 0.05
    means[0], scales[0] = 0, 1
    real, negatives = (real - means) / scales, [(examples - means) / scales for examples in negatives]
    weights = np.zeros((real.shape[1], len(negatives)), np.float32)
    log_ratios = np.full((len(real), len(negatives)), _IMPOSSIBLE_LOG_RATIO, np.float32)
    penalty_scale = min(len(real) / _PENALTY_REFERENCE_SIZE, 1) ** 0.5
    for step_count, penalty in _ROUNDS:
        for index, examples in enumerate(negatives):
            if len(examples) < _MIN_CLASS_SIZE:  # such as truncated pairs, in a list of single words
                weights[0, index] = _IMPOSSIBLE_LOG_RATIO
                continue
            weights[:, index], log_ratios[:, index] = _fit_logistic_regression(
                real, real_weights, examples, weights[:, index], penalty * penalty_scale, step_count
            )
        negative_log_ratios = [examples @ weights for examples in negatives]
        priors = _estimate_priors(log_ratios, negative_log_ratios)
        # The tail estimate is robust but imprecise. Maximum likelihood is precise, but too low while the positives
        # still contain noise. So training takes the higher estimate, and the result is the maximum-likelihood one.
        likelihood_priors = _maximize_likelihood(log_ratios, priors)
        priors *= max(likelihood_priors.sum() / priors.sum(), 1)
        real_weights = np.maximum(1 - _match_posteriors(log_ratios, priors).sum(axis=1), 0)
        # Rare noise would otherwise stay among the positives, and be memorized.
        exclusion_log_odds = np.logaddexp.reduce(log_ratios, axis=1) + np.float32(np.log(_MIN_TRAINING_ODDS))
        np.minimum(real_weights, exclusion_log_odds < 0, out=real_weights)
    weights /= scales[:, None]
    weights[0] -= means @ weights
    signal_z_score = _test_signal(log_ratios, negative_log_ratios)
    return NoiseClassifier(weights, likelihood_priors.astype(np.float32), signal_z_score)


def compute_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def compute_logit(probability: np.ndarray | float) -> np.ndarray:
    return np.log(probability) - np.log1p(-np.asarray(probability))


def multiply_matrices(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `features @ weights` in float32. Unlike BLAS, the result does not depend on the number of threads."""
    product = np.zeros((weights.shape[1], len(features)), np.float32)
    _accumulate_product(
        np.ascontiguousarray(features.T, np.float32), np.ascontiguousarray(weights, np.float32), product
    )
    return product.T


@jit_compile()
def _accumulate_product(columns: np.ndarray, weights: np.ndarray, product: np.ndarray) -> None:
    for start in range(0, columns.shape[1], 512):  # a block stays in the L1 cache
        for feature in range(len(columns)):
            block = columns[feature, start : start + 512]
            for output in range(len(product)):
                weight, sums = weights[feature, output], product[output, start : start + 512]
                for row in range(len(block)):
                    sums[row] += weight * block[row]


def _fit_logistic_regression(
    real: np.ndarray,
    real_weights: np.ndarray,
    negatives: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    step_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Improve `weights` by Newton's method, with the same total weight for both classes.

    Also return the approximate leave-one-out log ratios of the `real` pairs. In a small sample, the regression
    memorizes the noise among them, and their in-sample ratios would never reveal it.
    """
    features = np.concatenate([real, negatives])
    labels = np.arange(len(features)) >= len(real)
    negative_weight = (real_weights.sum() + 1) / len(negatives)
    example_weights = np.append(real_weights, np.full(len(negatives), negative_weight)).astype(np.float32)
    for _ in range(step_count):
        probabilities = compute_sigmoid(features @ weights)
        gradient = features.T @ (example_weights * (probabilities - labels)) + penalty * weights
        curvatures = example_weights * (probabilities * (1 - probabilities) + 1e-3)
        scaled = features * np.sqrt(curvatures)[:, None]
        covariance = np.linalg.inv(scaled.T @ scaled + penalty * np.eye(len(weights))).astype(np.float32)
        weights = weights - covariance @ gradient
    log_ratios, variances = real @ weights, ((real @ covariance) * real).sum(axis=1)
    leverages = np.minimum(curvatures[: len(real)] * variances, 0.9)
    return weights, log_ratios + variances * real_weights * compute_sigmoid(log_ratios) / (1 - leverages)


def _estimate_priors(real: np.ndarray, negatives: list[np.ndarray]) -> np.ndarray:
    """Estimate each class's fraction of the real pairs from [examples, classes] log ratios.

    Almost no translation scores as high as the worst _TAIL_FRACTION of a class of negatives. Each example is binned by
    the tails that it is in, and EM finds the mixture of the classes' histograms that explains the real pairs' one.
    """
    limits = np.array(
        [np.quantile(scores[:, i], 1 - _TAIL_FRACTION) if len(scores) else np.inf for i, scores in enumerate(negatives)]
    )
    bit_values = 1 << np.arange(UNRELATED.stop)
    observed, *histograms = (
        np.bincount((scores > limits)[:, UNRELATED] @ bit_values, minlength=1 << UNRELATED.stop) / len(scores)
        for scores in (real, *negatives[UNRELATED])
    )
    components = np.array([np.arange(len(observed)) == 0, *histograms]) + 1e-9  # translations are in no tail
    mixture = np.full(len(components), 1 / len(components))
    for _ in range(_EM_STEPS):
        mixture *= components @ (observed / (mixture @ components))
    noise_rate = (mixture[1:].sum() * len(real) + _PRIOR_NOISE_RATE * _PRIOR_PAIRS) / (len(real) + _PRIOR_PAIRS)
    noise_rate = np.clip(noise_rate, MIN_NOISE_RATE, MAX_NOISE_RATE)
    proportions = mixture[1:] + 0.01
    estimates = list(noise_rate * proportions / proportions.sum())
    related_weights = 1 - _match_posteriors(real[:, UNRELATED], np.array(estimates)).sum(axis=1) + 1e-4
    for index in range(UNRELATED.stop, len(negatives)):
        rate = np.average(real[:, index] > limits[index], weights=related_weights) / _TAIL_FRACTION
        estimates.append((1 - noise_rate) * np.clip(rate, MIN_NOISE_RATE, 0.3))
    return np.array(estimates)


def _test_signal(real: np.ndarray, negatives: list[np.ndarray]) -> float:
    """Return the z-score of the excess of real pairs that look better than nearly all unrelated examples."""
    real_scores, *class_scores = (scores[:, UNRELATED].mean(axis=1) for scores in (real, *negatives[UNRELATED]))
    limit = min(np.quantile(scores, _SIGNAL_QUANTILE) for scores in class_scores if len(scores))
    variance = _SIGNAL_QUANTILE * (1 / len(real) + 1 / len(class_scores[0]))
    return float((np.mean(real_scores < limit) - _SIGNAL_QUANTILE) / np.sqrt(variance))


def _maximize_likelihood(log_ratios: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the class priors that best explain the real pairs' [examples, classes] `log_ratios`, by EM."""
    ratios = np.exp(np.clip(log_ratios, -30, 30), dtype=np.float64)
    pseudocounts = np.full(len(priors), _PRIOR_NOISE_RATE * _PRIOR_PAIRS / UNRELATED.stop)
    max_truncated_priors = priors[TRUNCATED]
    for _ in range(_LIKELIHOOD_EM_STEPS):
        counts = priors * (1 / (ratios @ priors + 1 - priors.sum()) @ ratios)
        estimates = np.maximum((counts + pseudocounts) / (len(ratios) + _PRIOR_PAIRS), MIN_NOISE_RATE / UNRELATED.stop)
        # The regressions for truncation never saw unrelated pairs, and would claim some of them.
        estimates[TRUNCATED] = np.minimum(estimates[TRUNCATED], max_truncated_priors)
        priors = estimates
        priors *= min(MAX_NOISE_RATE / priors.sum(), 1)
    return priors


def _match_posteriors(log_ratios: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return [examples, classes] posteriors, with the log odds raised until their mean is at least `priors.sum()`.

    Log ratios are too low while the classifier's positives still contain noise.
    """
    odds = np.exp(np.clip(log_ratios, -30, 30)) * (priors / (1 - priors.sum())).astype(np.float32)
    total_odds = odds.sum(axis=1)
    low, high = 0.0, 8.0
    for _ in range(12):
        shift = (low + high) / 2
        low, high = (
            (shift, high) if np.mean(total_odds / (total_odds + np.exp(-shift))) < priors.sum() else (low, shift)
        )
    return (odds / (total_odds + np.exp(-low))[:, None]).astype(np.float32)
