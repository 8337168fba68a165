"""The forward-backward and Viterbi kernels of the CRF, against enumeration of all paths."""

from collections import Counter

import numpy as np
import pytest

from corpuskit.alignment.crf import MIN_LINK_POSTERIOR, compute_link_posteriors, decode_posteriors
from corpuskit.alignment.features import IMPOSSIBLE_SCORE, LINK_TYPES
from corpuskit.alignment.lattice import AlignmentLattice


def generate_problem(seed):
    """Return a random banded lattice, its scores, and its edges: {(start node, end node): index into the scores}."""
    rng = np.random.default_rng(seed)
    source_count, target_count = rng.integers(1, 6, 2)
    min_columns = np.append(0, np.sort(rng.integers(0, target_count, source_count)))
    min_max_columns = np.append(min_columns[1:], target_count)
    max_columns = np.maximum.accumulate(min_max_columns + rng.integers(0, 4, source_count + 1)).clip(max=target_count)
    row_offsets = np.append(0, np.cumsum(max_columns - min_columns + 1))
    tables = np.zeros((source_count + 1, 1)), np.zeros((target_count + 1, 1))
    lattice = AlignmentLattice(*tables, min_columns, max_columns, row_offsets, np.zeros(0))

    nodes = [(i, j) for i in range(source_count + 1) for j in range(min_columns[i], max_columns[i] + 1)]
    scores, edges = np.full((len(nodes), len(LINK_TYPES)), IMPOSSIBLE_SCORE), {}
    for index, (i, j) in enumerate(nodes):
        for link_type, (m, n) in enumerate(LINK_TYPES.tolist()):
            if (i - m, j - n) in nodes and (m * n == 0 or rng.random() < 0.8):
                scores[index, link_type] = rng.normal(1 if m * n else -1, 1.2)
                edges[(i - m, j - n), (i, j)] = index, link_type
    return lattice, scores, edges


def enumerate_paths(edges, end):
    if end == (0, 0):
        return [[]]
    return [[*path, edge] for edge in edges if edge[1] == end for path in enumerate_paths(edges, edge[0])]


def list_complete_paths(edges):
    return enumerate_paths(edges, max(end for _, end in edges))


@pytest.mark.parametrize("seed", range(25))
def test_forward_backward_equals_the_sum_over_all_paths(seed):
    lattice, scores, edges = generate_problem(seed)
    paths = list_complete_paths(edges)
    weights = np.exp([sum(scores[edges[edge]] for edge in path) for path in paths])
    expected = np.zeros_like(scores)
    for path, weight in zip(paths, weights, strict=True):
        for edge in path:
            expected[edges[edge]] += weight / weights.sum()

    posteriors, log_partition = compute_link_posteriors(lattice, scores)
    assert log_partition == pytest.approx(np.log(weights.sum()), abs=1e-5)
    np.testing.assert_allclose(posteriors, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_posterior_decoding_finds_the_path_with_the_maximum_gain(seed):
    lattice, scores, edges = generate_problem(seed)
    posteriors, _ = compute_link_posteriors(lattice, scores)
    gains = Counter(
        {
            (start, end): max(posteriors[index] - MIN_LINK_POSTERIOR, 0)
            for (start, end), index in edges.items()
            if start[0] < end[0] and start[1] < end[1]
        }
    )
    best_path = max(list_complete_paths(edges), key=lambda path: sum(gains[edge] for edge in path))
    expected = [edge for edge in best_path if gains[edge] > 0]

    links = decode_posteriors(lattice, posteriors)
    assert [((i0, j0), (i, j)) for i0, i, j0, j in links.spans.tolist()] == expected
    assert links.posteriors.tolist() == [posteriors[edges[edge]] for edge in expected]
