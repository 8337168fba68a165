"""Monotonic sentence alignment with a semi-Markov conditional random field (CRF).

An alignment is a path through the lattice whose edges are links (1:1, 1:2, 1:0 and so on). The forward-backward
algorithm gives each link's posterior probability. Posterior decoding then selects the path with the maximum expected
accuracy, which is a Viterbi pass over those posteriors.
"""

from typing import NamedTuple

import numpy as np

from corpuskit.alignment.content import ContentEvidence
from corpuskit.alignment.content_features import add_content_scores
from corpuskit.alignment.features import FEATURE_NAMES, IMPOSSIBLE_SCORE, LINK_TYPES, NULL_LINK_TYPE_COUNT, score_links
from corpuskit.alignment.lattice import AlignmentLattice
from corpuskit.jit import jit_compile

MIN_LINK_POSTERIOR = 0.3  # a link below this lowers the expected F1, so its sentences stay unaligned
_TRAINING_MERGE_ODDS = 0.6  # merged links per 1:1 link in the reference documents
_PRIOR_LINKS = 3
_PRUNING_THRESHOLD = 15  # nats below the best incoming link of a node


class Links(NamedTuple):
    spans: np.ndarray  # [links, 4]: half-open sentence ranges (source start, source end, target start, target end)
    posteriors: np.ndarray  # [links]


def compute_link_posteriors(lattice: AlignmentLattice, scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the posteriors [nodes, link types] for the log potentials `scores`, and the log partition function."""
    log_alphas, posteriors = np.zeros(len(scores)), np.zeros_like(scores)
    _run_forward_backward(_compute_predecessors(lattice), scores, log_alphas, np.zeros(len(scores)), posteriors)
    return posteriors, log_alphas[-1]


def decode_posteriors(lattice: AlignmentLattice, posteriors: np.ndarray) -> Links:
    """Return the non-null links of the path that maximizes the sum of max(posterior - MIN_LINK_POSTERIOR, 0)."""
    rows, columns = lattice.get_node_coordinates()
    path = np.zeros(len(lattice.source_table) + len(lattice.target_table), np.int64)
    backpointers = np.zeros(len(rows), np.int64)
    path_length = _run_viterbi(_compute_predecessors(lattice), posteriors, np.zeros(len(rows)), backpointers, path)
    nodes = path[:path_length][::-1]
    nodes = nodes[posteriors[nodes, backpointers[nodes]] > MIN_LINK_POSTERIOR]
    nodes = nodes[backpointers[nodes] >= NULL_LINK_TYPE_COUNT]
    source_counts, target_counts = LINK_TYPES[backpointers[nodes]].T
    spans = np.stack([rows[nodes] - source_counts, rows[nodes], columns[nodes] - target_counts, columns[nodes]], axis=1)
    return Links(spans, posteriors[nodes, backpointers[nodes]])


def predict_links(
    lattice: AlignmentLattice, content: ContentEvidence | None, weights: np.ndarray, adapts_prior: bool = False
) -> tuple[Links, float]:
    """Run CRF inference with `weights` [modes, features]. Return the links and the log partition function.

    With `adapts_prior`, one EM step lowers the score of merged links if these documents have fewer than the training
    data. In a literal translation, a sentence without a counterpart is then omitted instead of merged.
    """
    surface_weights, content_weights = (part.copy() for part in np.hsplit(weights, [len(FEATURE_NAMES)]))
    scores = score_links(lattice, surface_weights)
    if content:
        add_content_scores(lattice, content, content_weights, scores)
    posteriors, log_partition = compute_link_posteriors(lattice, scores)
    if adapts_prior:
        counts, is_merged = posteriors.sum(axis=0), LINK_TYPES.max(axis=1) > 1
        merged_count = counts[is_merged].sum() + _PRIOR_LINKS * _TRAINING_MERGE_ODDS / (1 + _TRAINING_MERGE_ODDS)
        merge_odds = merged_count / (counts[NULL_LINK_TYPE_COUNT:].sum() + _PRIOR_LINKS - merged_count)
        if merge_odds < _TRAINING_MERGE_ODDS:
            scores += is_merged * np.log(merge_odds / _TRAINING_MERGE_ODDS)
            posteriors, _ = compute_link_posteriors(lattice, scores)
    return decode_posteriors(lattice, posteriors), log_partition


def _compute_predecessors(lattice: AlignmentLattice) -> np.ndarray:
    """Return the start node [nodes, link types] of each link. It is undefined where the link is impossible."""
    rows, columns = lattice.get_node_coordinates()
    start_rows = np.maximum(np.arange(len(lattice.min_columns))[:, None] - LINK_TYPES[:, 0], 0)
    row_bases = (lattice.row_offsets[:-1] - lattice.min_columns)[start_rows]
    return (row_bases - LINK_TYPES[:, 1])[rows] + columns[:, None]


@jit_compile(fastmath=True)
def _run_forward_backward(
    predecessors: np.ndarray,
    scores: np.ndarray,
    log_alphas: np.ndarray,
    node_posteriors: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Fill the zeroed arrays `log_alphas` [nodes], `node_posteriors` [nodes] and `posteriors` [nodes, link types]."""
    for node in range(1, len(scores)):
        max_score = IMPOSSIBLE_SCORE
        for link_type in range(scores.shape[1]):
            if scores[node, link_type] > IMPOSSIBLE_SCORE:
                max_score = max(max_score, log_alphas[predecessors[node, link_type]] + scores[node, link_type])
        normalizer = 1e-30
        for link_type in range(scores.shape[1]):
            if scores[node, link_type] > IMPOSSIBLE_SCORE:
                relative_score = log_alphas[predecessors[node, link_type]] + scores[node, link_type] - max_score
                if relative_score > -_PRUNING_THRESHOLD:
                    posteriors[node, link_type] = np.exp(relative_score)
                    normalizer += posteriors[node, link_type]
        log_alphas[node] = max_score + np.log(normalizer)
        for link_type in range(scores.shape[1]):
            posteriors[node, link_type] /= normalizer
    # The forward pass leaves P(link | the path visits its end node). The backward pass multiplies it by P(end node).
    node_posteriors[-1] = 1
    for node in range(len(scores) - 1, 0, -1):
        for link_type in range(scores.shape[1]):
            if posteriors[node, link_type] > 0:
                posteriors[node, link_type] = max(posteriors[node, link_type] * node_posteriors[node], 1e-30)
                node_posteriors[predecessors[node, link_type]] += posteriors[node, link_type]


@jit_compile()
def _run_viterbi(
    predecessors: np.ndarray,
    posteriors: np.ndarray,
    path_gains: np.ndarray,
    backpointers: np.ndarray,
    path: np.ndarray,
) -> int:
    """Fill `backpointers` with each node's best incoming link type, and `path` with the best path's nodes in reverse.

    Returns the number of nodes in `path`.
    """
    for node in range(1, len(path_gains)):
        path_gains[node] = IMPOSSIBLE_SCORE
        for link_type in range(posteriors.shape[1]):
            if posteriors[node, link_type] > 0:
                gain = path_gains[predecessors[node, link_type]]
                if link_type >= NULL_LINK_TYPE_COUNT:
                    gain += max(posteriors[node, link_type] - MIN_LINK_POSTERIOR, 0.0)
                if gain > path_gains[node]:
                    path_gains[node], backpointers[node] = gain, link_type
    path_length, node = 0, len(path_gains) - 1
    while node > 0:
        path[path_length] = node
        node = predecessors[node, backpointers[node]]
        path_length += 1
    return path_length
