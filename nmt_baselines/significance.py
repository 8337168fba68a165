"""Significance of a BLEU difference: paired bootstrap resampling over sentences, and a t-test over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import numpy as np
from sacrebleu.metrics import BLEU

from nmt_baselines.metrics import RESAMPLE_COUNT, bootstrap_score, compute_confidence_interval

MIN_SEEDS = 3
SIGNIFICANCE_LEVEL = 0.05
# Two-sided 5% critical values of Student's t by degrees of freedom. Between entries, the larger value applies.
_CRITICAL_T_VALUES = {4: 2.776, 6: 2.447, 8: 2.306, 10: 2.228, 14: 2.145, 18: 2.101, 30: 2.042}


@dataclass(frozen=True)
class SignificanceResult:
    baseline_scores: list[float]  # BLEU per seed
    candidate_scores: list[float]
    bleu_delta: float  # the candidate's mean minus the baseline's
    interval: list[float]  # 95% bootstrap interval of `bleu_delta`
    p_value: float  # two-sided, from the paired bootstrap
    t_test_significant: bool | None  # None with fewer than `MIN_SEEDS` seeds

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL and bool(self.t_test_significant)


def compare_systems(
    baseline: Sequence[Sequence[str]], candidate: Sequence[Sequence[str]], references: Sequence[str], bleu: BLEU
) -> SignificanceResult:
    """Each system is a list of hypotheses per seed, with equal seed counts. All lists get the same resamples."""
    systems = [[bootstrap_score(bleu, lines, references) for lines in system] for system in (baseline, candidate)]
    baseline_scores, candidate_scores = ([score for score, _ in system] for system in systems)
    baseline_resamples, candidate_resamples = (np.mean([scores for _, scores in system], axis=0) for system in systems)
    bleu_delta = fmean(candidate_scores) - fmean(baseline_scores)
    resampled_deltas = candidate_resamples - baseline_resamples
    extreme_count = int((np.abs(resampled_deltas - resampled_deltas.mean()) >= abs(bleu_delta)).sum())
    return SignificanceResult(
        baseline_scores=baseline_scores,
        candidate_scores=candidate_scores,
        bleu_delta=bleu_delta,
        interval=compute_confidence_interval(resampled_deltas),
        p_value=(extreme_count + 1) / (RESAMPLE_COUNT + 1),
        t_test_significant=_run_t_test(baseline_scores, candidate_scores) if len(baseline) >= MIN_SEEDS else None,
    )


def _run_t_test(first: list[float], second: list[float]) -> bool:
    """Return whether a two-sample t-test rejects equal means for two samples of equal size."""
    critical_value = min(value for degrees, value in _CRITICAL_T_VALUES.items() if degrees <= 2 * len(first) - 2)
    standard_error = ((variance(first) + variance(second)) / len(first)) ** 0.5
    return abs(fmean(first) - fmean(second)) > critical_value * standard_error
