"""Corpus BLEU and chrF from sacreBLEU with bootstrap intervals, and Wu and Xing's sentence-level BLEU and ROUGE."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from sacrebleu.metrics import BLEU
from sacrebleu.metrics.base import Metric

RESAMPLE_COUNT = 1000
_SACREBLEU_SEED = 12345


def create_bleu(tokenizer: str, lowercase: bool = False) -> BLEU:
    """Return the BLEU metric for a sacreBLEU `tokenizer` name, without the warning about tokenized input."""
    return BLEU(lowercase=lowercase, tokenize=tokenizer, force=True)


def bootstrap_score(metric: Metric, hypotheses: Sequence[str], references: Sequence[str]) -> tuple[float, np.ndarray]:
    """Return the corpus score, and the scores of `RESAMPLE_COUNT` resamples that depend only on the line count.

    The resamples are those of `sacrebleu --confidence`. Its implementation fails if only some resamples score zero,
    and cannot pair means over seeds.
    """
    statistics = np.array(metric._extract_corpus_statistics(hypotheses, [references]))
    rng, line_count = np.random.default_rng(_SACREBLEU_SEED), len(statistics)
    # A resample's total is its count of each line times the statistics. float64 has BLAS, and is exact for integers.
    matrix = statistics.astype(np.float64)
    line_weights = (
        np.bincount(rng.integers(line_count, size=line_count), minlength=line_count) for _ in range(RESAMPLE_COUNT)
    )
    totals = np.array([weights.astype(np.float64) @ matrix for weights in line_weights], dtype=statistics.dtype)
    score, *resampled = (metric._compute_score_from_stats(row.tolist()).score for row in (statistics.sum(0), *totals))
    return score, np.array(resampled)


def compute_confidence_interval(resampled_scores: np.ndarray) -> list[float]:
    """Return the bounds of the 95% percentile interval."""
    tail_size = len(resampled_scores) // 40
    return np.sort(resampled_scores)[[tail_size, -tail_size - 1]].tolist()


def compute_sentence_means(
    hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Return Wu and Xing's mean sentence scores of token lists, from 0 to 1. BLEU-n uses only n-grams of order n."""
    scores = [_score_sentence(*pair) for pair in zip(hypotheses, references, strict=True)]
    return {name: fmean(sentence[name] for sentence in scores) for name in scores[0]}


def _score_sentence(hypothesis: Sequence[str], reference: Sequence[str]) -> dict[str, float]:
    brevity_penalty = min(1.0, math.exp(1 - len(reference) / len(hypothesis))) if hypothesis else 0.0
    counts = {}  # matches, hypothesis size, reference size
    for order in range(1, 5):
        hypothesis_ngrams, reference_ngrams = _count_ngrams(hypothesis, order), _count_ngrams(reference, order)
        matches = (hypothesis_ngrams & reference_ngrams).total()
        counts[str(order)] = matches, hypothesis_ngrams.total(), reference_ngrams.total()
    scores = {f"BLEU-{order}": brevity_penalty * matches / max(size, 1) for order, (matches, size, _) in counts.items()}
    counts["L"] = _compute_lcs_length(hypothesis, reference), len(hypothesis), len(reference)
    for variant in ("1", "2", "L"):
        matches, hypothesis_size, reference_size = counts[variant]
        scores[f"ROUGE-{variant}-P"] = matches / max(hypothesis_size, 1)
        scores[f"ROUGE-{variant}-R"] = matches / max(reference_size, 1)
        scores[f"ROUGE-{variant}-F"] = 2 * matches / max(hypothesis_size + reference_size, 1)
    return scores


def _count_ngrams(tokens: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(tokens[offset:] for offset in range(order)), strict=False))


def _compute_lcs_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the longest common subsequence, by dynamic programming over two rows."""
    row = [0] * (len(second) + 1)
    for first_token in first:
        previous_row, row = row, [0]
        for index, second_token in enumerate(second):
            is_match = first_token == second_token
            row.append(previous_row[index] + 1 if is_match else max(previous_row[index + 1], row[index]))
    return row[-1]
