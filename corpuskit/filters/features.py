"""The features from which the adequacy classifier tells translations from misaligned and truncated pairs."""

from typing import NamedTuple

import numpy as np

from corpuskit.filters.batch import Batch, BatchSide
from corpuskit.filters.heuristics import compute_length_z_score
from corpuskit.filters.numbers import match_numbers
from corpuskit.filters.punctuation import INNER_MARKS, classify_boundaries, count_marks
from corpuskit.jit import jit_compile
from corpuskit.language.lexicon import MAX_TOKENS, TokenEvidence

LENGTH_FEATURE_COUNT = 4  # the first features: 1, the log length, the length z-score and its absolute value

_RARE_WORD_COUNT = 20
_SHARED_TOKEN_RATIO, _MAX_RATIO = np.float32(np.exp(3)), np.float32(np.exp(5))


class TokenScores(NamedTuple):
    """How well the other side of its pair explains each token of one side. Each array is [tokens]."""

    log_ratios: np.ndarray  # log-likelihood ratio of a translation against an unrelated sentence
    link_probabilities: np.ndarray  # that the word has a known counterpart in a true pair
    is_rare_copy: np.ndarray


def extract_features(batch: Batch) -> np.ndarray:
    """Return [pairs, features]. The first feature is the constant 1."""
    z_score = np.clip(compute_length_z_score(batch), -8, 8)
    log_length = np.log(batch.source.character_counts + batch.target.character_counts + 10)
    features = [np.ones(len(batch)), log_length, z_score, np.abs(z_score), np.maximum(np.abs(z_score) - 2, 0)]
    features += [z_score * log_length, np.maximum(z_score - 2, 0)]
    lexical = batch.get_or_compute(extract_lexical_features)
    for side, side_features, numbers in zip(batch.sides, lexical, batch.get_or_compute(match_numbers), strict=True):
        features += [*side_features.values(), np.log1p(numbers.unmatched_counts), np.log(side.character_counts + 5)]
    log_ratio = lexical[0]["log_ratio"] + lexical[1]["log_ratio"]
    features += [np.tanh(log_ratio), np.tanh(log_ratio / 3 - 1), log_ratio * log_length]

    source, target = batch.get_or_compute(classify_boundaries)
    features += [*(source & ~target), *(target & ~source), source[0] & target[0], source[1] & target[1]]
    for source, target in batch.get_or_compute(count_marks)[INNER_MARKS]:
        features += [
            np.log1p(np.maximum(source - target, 0)),
            np.log1p(np.maximum(target - source, 0)),
            np.minimum(source, target) > 0,
        ]
    return np.array(features, np.float32).T


def score_tokens(batch: Batch) -> list[TokenScores]:
    """Score each side's tokens with the lexicon. Without a lexicon, only copied tokens and numbers are evidence."""
    if lexicon := batch.state.lexicon:
        evidence = lexicon.compute_evidence(batch.source.words, batch.target.words)
    else:
        source, target = (TokenEvidence(*np.zeros((3, len(side.words.ids)), np.float32)) for side in batch.sides)
        evidence = source, target
    equivalent_masks = [numbers.is_equivalent for numbers in batch.get_or_compute(match_numbers)]
    return list(map(_score_side_tokens, batch.sides, evidence, batch.shared_token_masks, equivalent_masks, strict=True))


def _score_side_tokens(
    side: BatchSide, evidence: TokenEvidence, is_shared: np.ndarray, is_equivalent_number: np.ndarray
) -> TokenScores:
    words = side.words
    scores = TokenScores(*(np.empty(len(words.ids), dtype) for dtype in (np.float32, np.float32, np.bool_)))
    is_distinctive = (words.is_number | words.is_capitalized | (words.form_lengths > 3)).take(words.ids)
    for row in np.flatnonzero(words.lengths > MAX_TOKENS).tolist():  # the lexicon has ignored these tokens
        evidence.aligned_counts[words.offsets[row] + MAX_TOKENS : words.offsets[row + 1]] = -1
    _compute_token_ratios(
        evidence.likelihood_ratios, evidence.word_counts, evidence.aligned_counts, is_shared & is_distinctive,
        is_equivalent_number, *scores,
    )  # fmt: skip
    np.log(scores.log_ratios, out=scores.log_ratios)
    return scores


@jit_compile(error_model="numpy")
def _compute_token_ratios(
    likelihood_ratios: np.ndarray,
    word_counts: np.ndarray,
    aligned_counts: np.ndarray,
    is_copy: np.ndarray,
    is_equivalent_number: np.ndarray,
    ratios: np.ndarray,
    link_probabilities: np.ndarray,
    is_rare_copy: np.ndarray,
) -> None:
    """Fill the fields of TokenScores, but with ratios in place of their logarithms. A negative count is no evidence."""
    zero, one = np.float32(0), np.float32(1)
    for token in range(len(ratios)):
        # A missing counterpart costs little for a word that is rare or rarely linked.
        count = word_counts[token]
        link_rate = (aligned_counts[token] + np.float32(0.1)) / (count + one)
        probability = np.float32(0.9) * min(max(link_rate, zero), one) * count / (count + one)
        ratio = min(one - probability + probability * likelihood_ratios[token] / link_rate, _MAX_RATIO)
        is_rare_copy[token] = is_rare = is_copy[token] & (count < _RARE_WORD_COUNT)
        ratios[token] = max(ratio, _SHARED_TOKEN_RATIO * np.float32(is_rare | is_equivalent_number[token]))
        link_probabilities[token] = probability


def extract_lexical_features(batch: Batch) -> list[dict[str, np.ndarray]]:
    """For each side, return named [pairs] summaries of its TokenScores."""
    return list(
        map(_summarize_side, batch.sides, batch.get_or_compute(score_tokens), batch.shared_token_masks, strict=True)
    )


def _summarize_side(side: BatchSide, scores: TokenScores, is_shared: np.ndarray) -> dict[str, np.ndarray]:
    words = side.words
    sums = np.empty((9, len(words)), np.float32)
    _sum_token_scores(words.offsets, *scores, side.is_name, is_shared, sums)
    log_ratio, negative_log_ratio, covered_count, expected_count, expected_covered_count, slope, *counts = sums
    lengths = np.maximum(words.lengths, 1).astype(np.float32)
    return {
        "log_ratio": log_ratio / np.sqrt(lengths),
        "mean_log_ratio": log_ratio / lengths,
        "negative_log_ratio": negative_log_ratio / np.sqrt(lengths),
        "coverage": covered_count / lengths,
        "expected_word_coverage": (expected_covered_count + 0.25) / (expected_count + 0.5),
        "expected_coverage": expected_count / lengths,
        "covered_count": np.log1p(covered_count),
        "coverage_slope": slope / np.sqrt(lengths),
        "rare_copy_count": np.log1p(counts[0]),
        "unmatched_name_count": np.log1p(counts[1]),
        "shared_name_count": np.log1p(counts[2]),
    }


@jit_compile(error_model="numpy")
def _sum_token_scores(
    offsets: np.ndarray,
    log_ratios: np.ndarray,
    link_probabilities: np.ndarray,
    is_rare_copy: np.ndarray,
    is_name: np.ndarray,
    is_shared: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums`, [9, sentences], in the order in which `_summarize_side` unpacks them."""
    zero, one = np.float32(0), np.float32(1)
    for sentence in range(len(offsets) - 1):
        total = negative = covered = expected = expected_covered = slope = zero
        rare_copies = unmatched_names = shared_names = 0
        step = np.float32(2) / np.float32(offsets[sentence + 1] - offsets[sentence])
        position = step / np.float32(2) - one  # relative, from -1 to 1
        for token in range(np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])):
            log_ratio = log_ratios[token]
            coverage = max(min(log_ratio, one), zero)
            total += log_ratio
            negative += min(log_ratio, zero)
            covered += coverage
            expected += link_probabilities[token]
            expected_covered += coverage * link_probabilities[token]
            slope += min(log_ratio, one) * position
            position += step
            rare_copies += is_rare_copy[token]
            if is_name[token]:
                unmatched_names += ~is_shared[token] & (log_ratio < 1)
                shared_names += is_shared[token]
        for index, value in enumerate((total, negative, covered, expected, expected_covered, slope)):
            sums[index, sentence] = value
        sums[6, sentence], sums[7, sentence], sums[8, sentence] = rare_copies, unmatched_names, shared_names
