"""The prior odds that a pair is misaligned: from the corpus, its neighbors, its repeated sides and its timing."""

import numpy as np
import polars as pl

from corpuskit.filters.batch import Batch
from corpuskit.filters.classifier import compute_logit, compute_sigmoid
from corpuskit.jit import jit_compile
from corpuskit.text.factorize import factorize_keys

_MIN_BOILERPLATE_PARTNERS = 4  # distinct sentences on the other side
_MIN_RELATIVE_LENGTH_DEVIATION = 0.4  # of the partners, as a fraction of the deviation of all lines
_REGIME_PRIORS = np.array([0.04, 0.94, 0.02])  # cleaner than the corpus, like the corpus, mostly misaligned
_REGIME_SWITCH_PROBABILITY = 0.01  # per pair, of drawing the regime again
_MAX_NEIGHBOR_LOG_RATIO = 3.0  # nats
_GROUP_EM_STEPS = 8


def compute_prior_log_odds(batch: Batch, log_ratios: np.ndarray, noise_rate: float) -> np.ndarray:
    """Return [pairs]. `log_ratios` are each pair's log-likelihood ratio of misalignment against translation."""
    link_log_odds = compute_link_log_odds(batch)
    boilerplate_log_odds = _estimate_boilerplate_log_odds(batch, log_ratios + link_log_odds)
    regime_rates = np.array([noise_rate / 5, noise_rate, 1 - 0.15 * (1 - noise_rate)])
    evidence = np.clip(log_ratios, -_MAX_NEIGHBOR_LOG_RATIO, _MAX_NEIGHBOR_LOG_RATIO) * (boilerplate_log_odds < 0)
    document_ids = batch.pairs["document"].rle_id().to_numpy().astype(np.int64)
    rates = _smooth_noise_rates(np.exp(evidence, dtype=np.float64), document_ids, regime_rates, _REGIME_PRIORS)
    log_odds = compute_logit(rates)
    np.maximum(log_odds, boilerplate_log_odds, out=log_odds, where=boilerplate_log_odds > 0)
    return log_odds.astype(np.float32) + link_log_odds


def compute_link_log_odds(batch: Batch) -> np.ndarray:
    """Return the evidence of noise from the aligner's posterior, which includes the timing; zeros for bitext."""
    if "link" not in batch.pairs:
        return np.zeros(len(batch), np.float32)
    # Most of a link's uncertainty is about its boundaries, so only a very uncertain link suggests a wrong partner.
    return np.log(0.02 + 1.5 * (1 - batch.pairs["link"].to_numpy()) ** 3)


def find_boilerplate_candidates(batch: Batch) -> np.ndarray:
    """Return [sides, pairs]: whether the side has many distinct partners, whose lengths vary like unrelated lines."""
    masks = np.zeros((2, len(batch)), np.bool_)
    for mask, side, other in zip(masks, batch.sides, batch.sides[::-1], strict=True):
        group_ids, _ = factorize_keys(side.hashes.to_numpy().view(np.int64).copy(), mostly_distinct=True)
        is_repeated = np.bincount(group_ids)[group_ids] >= _MIN_BOILERPLATE_PARTNERS
        if not is_repeated.any():
            continue
        log_lengths = np.log(other.character_counts + 8)
        rows = pl.DataFrame({"hash": side.hashes, "partner": other.hashes, "length": log_lengths}).with_row_index()
        candidates = rows.filter(is_repeated).filter(
            pl.col("partner").n_unique().over("hash") >= _MIN_BOILERPLATE_PARTNERS,
            pl.col("length").std().over("hash") >= _MIN_RELATIVE_LENGTH_DEVIATION * pl.lit(rows["length"].std()),
        )
        mask[candidates["index"].to_numpy()] = True
    return masks


def _estimate_boilerplate_log_odds(batch: Batch, log_ratios: np.ndarray) -> np.ndarray:
    """Estimate by EM the noise rate among the pairs of each boilerplate candidate; -inf for other pairs.

    It is near 1 for a cookie notice paired with arbitrary sentences, and low for "Yes." with its usual translations.
    """
    log_odds = np.full(len(batch), -np.inf)
    for side, is_candidate in zip(batch.sides, find_boilerplate_candidates(batch), strict=True):
        rows = np.flatnonzero(is_candidate)
        _, groups, sizes = np.unique(side.hashes.to_numpy()[rows], return_inverse=True, return_counts=True)
        group_log_odds = np.zeros(len(rows))
        for _ in range(_GROUP_EM_STEPS):
            noise_counts = np.bincount(groups, compute_sigmoid(log_ratios[rows] + group_log_odds))
            group_log_odds = compute_logit((noise_counts + 0.2) / (sizes + 2.2))[groups]
        log_odds[rows] = np.maximum(log_odds[rows], group_log_odds)
    return log_odds


@jit_compile()
def _smooth_noise_rates(
    likelihood_ratios: np.ndarray, document_ids: np.ndarray, regime_rates: np.ndarray, regime_priors: np.ndarray
) -> np.ndarray:
    """Return each pair's expected noise rate given all other pairs, by forward-backward over a hidden Markov model.

    A state is a regime with its own noise rate. The chain restarts in each document.
    """
    pair_count, regime_count = len(likelihood_ratios), len(regime_rates)
    beliefs = np.ones((pair_count, regime_count))
    state = np.empty(regime_count)
    for step in (1, -1):
        first = 0 if step == 1 else pair_count - 1
        for pair in range(first, first + step * pair_count, step):
            is_start = pair == first or document_ids[pair] != document_ids[pair - step]
            switch = 1.0 if is_start else _REGIME_SWITCH_PROBABILITY
            total = 0.0
            for regime in range(regime_count):
                predicted = (
                    regime_priors[regime] if is_start else (1 - switch) * state[regime] + switch * regime_priors[regime]
                )
                beliefs[pair, regime] *= predicted
                state[regime] = predicted * (1 + regime_rates[regime] * (likelihood_ratios[pair] - 1))
                total += state[regime]
            for regime in range(regime_count):
                state[regime] /= total
    rates = np.empty(pair_count)
    for pair in range(pair_count):
        total = expected_rate = 0.0
        for regime in range(regime_count):
            posterior = beliefs[pair, regime] / regime_priors[regime]  # both passes included the prior
            total += posterior
            expected_rate += posterior * regime_rates[regime]
        rates[pair] = expected_rate / total
    return rates
