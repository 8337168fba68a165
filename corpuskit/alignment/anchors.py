"""Anchor chaining: a monotonic sequence of sentence pairs that share rare words or have similar embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpuskit.alignment.word_matches import WordMatches
from corpuskit.jit import jit_compile

_MAX_SENTENCE_FREQUENCY = 10  # a more frequent word does not locate a sentence
_MIN_MATCH_SCORE = 0.3
_MAX_ANCHOR_SCORE = 9.0  # nats; the words of a name or a phrase are not independent
_NEIGHBOR_PRECISION = 0.6  # the probability that mutual nearest neighbors in parallel documents are translations
_MAX_PREDECESSORS = 300  # candidates that each step of the dynamic program considers


@dataclass(frozen=True)
class AnchorChain:
    source_indexes: np.ndarray  # [anchors]: increasing sentence indexes
    target_indexes: np.ndarray  # [anchors]
    covered_mask: np.ndarray  # [source sentences]: whether it lies within a contiguous segment of the chain
    log_likelihood_ratio: float  # nats, against unrelated documents
    coverage: float  # the covered fraction of the source or of the target, whichever is greater


class AnchorCandidates(NamedTuple):
    """Pairs of sentences, sorted by source index and then by target index."""

    rows: np.ndarray
    columns: np.ndarray
    scores: np.ndarray  # nats
    cumulative_miss_costs: np.ndarray  # [source sentences]: the cost of finding none of the expected matches so far


def find_anchor_chain(
    candidates: AnchorCandidates, source_positions: np.ndarray, target_positions: np.ndarray
) -> AnchorChain:
    """Return the highest-scoring chain.

    `source_positions` and `target_positions` give the length of the text before each sentence's midpoint, in units of
    the mean sentence length.
    """
    source_count, target_count = len(source_positions), len(target_positions)
    rows, columns, scores, cumulative_miss_costs = candidates
    chain_scores, backpointers = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    starts_segment = np.zeros(len(rows), np.bool_)
    restart_cost = np.log(source_count * target_count) + 2
    candidate = _chain_candidates(
        rows, columns, source_positions[rows], target_positions[columns], cumulative_miss_costs[rows], scores,
        restart_cost, chain_scores, backpointers, starts_segment, np.full(target_count + 1, -1),
    )  # fmt: skip
    log_likelihood_ratio = float(chain_scores[candidate]) if candidate >= 0 else 0.0
    chain = []
    while candidate >= 0:
        chain.append(candidate)
        candidate = backpointers[candidate]
    chain.reverse()
    rows, columns, is_contiguous = rows[chain], columns[chain], ~starts_segment[chain][1:]
    depth_changes = np.bincount(rows[:-1][is_contiguous], minlength=source_count + 1)
    depth_changes -= np.bincount(rows[1:][is_contiguous] + 1, minlength=source_count + 1)
    covered_mask = np.cumsum(depth_changes)[:-1] > 0
    coverage = max(covered_mask.mean(), np.diff(columns)[is_contiguous].sum() / target_count)
    return AnchorChain(rows, columns, covered_mask, log_likelihood_ratio, float(coverage))


def find_anchor_candidates(
    matches: WordMatches, neighbors: tuple[np.ndarray, np.ndarray, int] | None
) -> AnchorCandidates:
    """Score the sentence pairs that share a rare word, or are among `neighbors` from `find_mutual_neighbors`."""
    source, target = matches.source, matches.target
    source_frequency = source.sentence_frequency[matches.source_ids]
    target_frequency = target.sentence_frequency[matches.target_ids]
    is_usable = (
        (np.diff(matches.source_ids, prepend=-1) > 0)  # only the best match of each stem
        & (matches.scores >= _MIN_MATCH_SCORE)
        & (source_frequency <= _MAX_SENTENCE_FREQUENCY)
        & (target_frequency <= _MAX_SENTENCE_FREQUENCY)
    )
    translation_ids = np.full(source.stem_count, -1)
    translation_ids[matches.source_ids[is_usable]] = matches.target_ids[is_usable]
    # P(the translation of a sentence contains the stem's match | the sentence contains the stem)
    probabilities = np.zeros(source.stem_count)
    frequency_ratios = np.minimum(target_frequency / source_frequency, 1)
    probabilities[matches.source_ids[is_usable]] = 0.6 * (matches.scores * frequency_ratios)[is_usable]

    has_translation = translation_ids[source.stem_ids] >= 0
    rows, stem_ids = source.sentence_ids[has_translation], source.stem_ids[has_translation]
    probabilities, translation_ids = probabilities[stem_ids], translation_ids[stem_ids]
    miss_costs = np.bincount(rows, -np.log1p(-probabilities), source.sentence_count).astype(np.float64)
    counts = target.sentence_frequency[translation_ids]
    word_scores = np.log1p(probabilities / (1 - probabilities) * target.sentence_count / counts)
    postings = target.sentence_ids[np.argsort(target.stem_ids, kind="stable")]
    posting_offsets = (np.cumsum(target.sentence_frequency) - target.sentence_frequency)[translation_ids]
    columns = postings[np.repeat(posting_offsets - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
    keys, scores = np.repeat(rows, counts) << 32 | columns, np.repeat(word_scores, counts)
    if neighbors:
        rows, columns, compared_count = neighbors
        neighbor_score = np.log1p(_NEIGHBOR_PRECISION / (1 - _NEIGHBOR_PRECISION) * compared_count)
        keys, scores = np.append(keys, rows << 32 | columns), np.append(scores, np.full(len(rows), neighbor_score))
        miss_costs[rows] -= np.log1p(-_NEIGHBOR_PRECISION)
    candidates, candidate_ids = np.unique(keys, return_inverse=True)
    scores = np.minimum(np.bincount(candidate_ids, scores), _MAX_ANCHOR_SCORE).astype(np.float64)
    return AnchorCandidates(candidates >> 32, candidates & 0xFFFFFFFF, scores, np.cumsum(miss_costs))


@jit_compile(fastmath=True)
def _chain_candidates(
    rows: np.ndarray,
    columns: np.ndarray,
    source_positions: np.ndarray,
    target_positions: np.ndarray,
    miss_costs: np.ndarray,
    scores: np.ndarray,
    restart_cost: float,
    chain_scores: np.ndarray,
    backpointers: np.ndarray,
    starts_segment: np.ndarray,
    tree: np.ndarray,
) -> int:
    """Find the best chain that ends at each candidate. Return the last candidate of the best chain overall, or -1.

    The deviation from the diagonal between two consecutive anchors has a Laplace distribution. A new segment
    continues the best chain that ends before it, which `tree`, a Fenwick tree over the columns filled with -1, finds.
    """
    best, inserted_count = -1, 0
    for current in range(len(rows)):
        best_score, backpointer, is_restart = -restart_cost, -1, True
        while rows[inserted_count] < rows[current]:
            node = columns[inserted_count] + 1
            while node < len(tree):
                if tree[node] < 0 or chain_scores[inserted_count] > chain_scores[tree[node]]:
                    tree[node] = inserted_count
                node += node & -node
            inserted_count += 1
        node = columns[current]
        while node > 0:
            if tree[node] >= 0 and chain_scores[tree[node]] - restart_cost > best_score:
                best_score, backpointer = chain_scores[tree[node]] - restart_cost, tree[node]
            node -= node & -node
        for previous in range(current - 1, max(current - _MAX_PREDECESSORS, 0) - 1, -1):
            score = chain_scores[previous] - (miss_costs[current] - miss_costs[previous])
            if score <= best_score or columns[previous] >= columns[current] or rows[previous] == rows[current]:
                continue
            distance = source_positions[current] - source_positions[previous]
            scale = 0.7 + 0.5 * distance**0.5 + 0.05 * distance
            score -= abs(target_positions[current] - target_positions[previous] - distance) / scale
            if score > best_score and score - np.log(2 * scale) > best_score:
                best_score, backpointer, is_restart = score - np.log(2 * scale), previous, False
        chain_scores[current] = best_score + scores[current]
        backpointers[current], starts_segment[current] = backpointer, is_restart
        if chain_scores[current] > (chain_scores[best] if best >= 0 else 0.0):
            best = current
    return best
