"""The CRF's feature functions. A link's score is their weighted sum; scripts/fit_link_weights.py fits the weights."""

from collections import namedtuple
from typing import Any

import numpy as np

from corpuskit.alignment import lattice as column
from corpuskit.alignment.lattice import BAND_MARGIN, QUESTION_MARK, AlignmentLattice
from corpuskit.jit import jit_compile
from corpuskit.subtitles.sentences import BoundaryType

# The number of source and target sentences in a link. The null links, which leave a sentence unaligned, come first.
LINK_TYPES = np.array([(1, 0), (0, 1), *((m, n) for m in range(1, 9) for n in range(1, 9) if m * n <= 8), (3, 3)])
NULL_LINK_TYPE_COUNT = 2
IMPOSSIBLE_SCORE = -1e9
_MAX_TIME_DIFFERENCE_SECONDS = 7.0  # between the starts, or the ends, of a link's two sides
_MAX_MERGED_STOPS = 4

FEATURE_NAMES = (
    *("bias", "time_difference", "sqrt_time_difference", "time_gap", "length_deviation", "squared_length_deviation"),
    *("similarity", "sqrt_similarity", "max_similarity", "unmatched_words", "first_clause_ratio", "last_clause_ratio"),
    *("same_end_mark", "question_mismatch", "both_ambiguous_boundary", "both_merged", "stop_for_comma"),
    *("merged_pause", "merged_in_cue", "merged_repeat", *(f"merged_{kind.name.lower()}" for kind in BoundaryType)),
    *("null_log_length", "null_inverse_length", "null_max_similarity", "null_in_cue", "null_count_ratio"),
    *(f"null_{kind.name.lower()}" for kind in BoundaryType),
)
_FEATURE: Any = namedtuple("_FEATURE", FEATURE_NAMES)(*range(len(FEATURE_NAMES)))  # indexes, as numba constants
_AMBIGUOUS_BOUNDARY_RANGE = int(BoundaryType.OPEN), int(BoundaryType.WEAK)


def score_links(lattice: AlignmentLattice, weights: np.ndarray) -> np.ndarray:
    """Return the log potential [nodes, link types] of the link of each type that ends at each node."""
    scores = np.full((lattice.node_count, len(LINK_TYPES)), IMPOSSIBLE_SCORE)
    _score_nodes(*lattice, LINK_TYPES, weights, np.empty((2, BAND_MARGIN)), scores)
    return scores


_compile_kernel = jit_compile(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)  # no reference counting


@_compile_kernel
def _score_null_link(table: np.ndarray, index: int, weights: np.ndarray) -> float:
    length = table[index + 1, column.LENGTH_SUM] - table[index, column.LENGTH_SUM]
    max_similarity = abs(table[index + 1, column.MAX_SIMILARITY_SUM] - table[index, column.MAX_SIMILARITY_SUM])
    return (
        weights[_FEATURE.null_turn + int(table[index, column.BOUNDARY])]
        + weights[_FEATURE.null_log_length] * np.log(length)
        + weights[_FEATURE.null_inverse_length] * 6 / (3 + length)
        + weights[_FEATURE.null_max_similarity] * max_similarity**0.5
        + weights[_FEATURE.null_in_cue] * max(table[index, column.START_ESTIMATED], table[index, column.END_ESTIMATED])
        + weights[_FEATURE.null_count_ratio] * table[index, column.LOG_COUNT_RATIO]
    )


@_compile_kernel
def _score_link_side(table: np.ndarray, start: int, end: int, similarity: np.ndarray, weights: np.ndarray) -> float:
    """Score the sentences start:end as one side of a link. `similarity` has that of each to the link's other side."""
    score = 0.0
    for index in range(start, end):
        maximum = table[index + 1, column.MAX_SIMILARITY_SUM] - table[index, column.MAX_SIMILARITY_SUM]
        score += weights[_FEATURE.max_similarity] * maximum
        score += weights[_FEATURE.unmatched_words] * maximum / (1 + maximum) / (1 + 2 * similarity[index - start])
        if index < end - 1:
            score += (
                weights[_FEATURE.merged_turn + int(table[index, column.BOUNDARY])]
                + weights[_FEATURE.merged_pause] * table[index, column.LOG_PAUSE]
                + weights[_FEATURE.merged_in_cue] * table[index, column.END_ESTIMATED]
                + weights[_FEATURE.merged_repeat] * table[index, column.PREFIX_REPEATED]
            )
    return score


@_compile_kernel
def _score_surface_features(
    source: np.ndarray, target: np.ndarray, i0: int, i: int, j0: int, j: int, weights: np.ndarray
) -> float:
    """Score the timing, lengths and punctuation of the link between the table rows source[i0:i] and target[j0:j]."""
    source_length = source[i, column.LENGTH_SUM] - source[i0, column.LENGTH_SUM]
    target_length = target[j, column.LENGTH_SUM] - target[j0, column.LENGTH_SUM]
    source_stops = source[i - 1, column.STOP_SUM] - source[i0, column.STOP_SUM]
    target_stops = target[j - 1, column.STOP_SUM] - target[j0, column.STOP_SUM]
    min_length = min(source_length, target_length)
    if source_stops + target_stops > _MAX_MERGED_STOPS or max(source_length, target_length) > 4 * min_length + 30:
        return IMPOSSIBLE_SCORE
    score = weights[_FEATURE.bias]
    if source[i - 1, column.TIMING_RELIABLE] * source[i0, column.TIMING_RELIABLE] > 0:
        source_start, target_start = source[i0, column.START], target[j0, column.START]
        source_end, target_end = source[i - 1, column.END], target[j - 1, column.END]
        start_difference, end_difference = abs(source_start - target_start), abs(source_end - target_end)
        time_gap = max(max(source_start, target_start) - min(source_end, target_end), 0.0)
        if (
            max(start_difference, end_difference) > _MAX_TIME_DIFFERENCE_SECONDS + min_length / 50
            or time_gap > _MAX_TIME_DIFFERENCE_SECONDS / 2
        ):
            return IMPOSSIBLE_SCORE
        score += weights[_FEATURE.time_difference] * (start_difference + end_difference)
        score += weights[_FEATURE.sqrt_time_difference] * (start_difference**0.5 + end_difference**0.5)
        score += weights[_FEATURE.time_gap] * time_gap / (1 + time_gap)

    # The length difference over the square root of the length, as in Gale and Church's aligner.
    deviation = abs(source_length - target_length) / (source_length + target_length + 20) ** 0.5 / 2
    score += weights[_FEATURE.length_deviation] * deviation
    score += weights[_FEATURE.squared_length_deviation] * deviation**2 / (1 + deviation)
    first_ratio = source[i0, column.LOG_FIRST_CLAUSE_LENGTH] - target[j0, column.LOG_FIRST_CLAUSE_LENGTH]
    last_ratio = source[i - 1, column.LOG_LAST_CLAUSE_LENGTH] - target[j - 1, column.LOG_LAST_CLAUSE_LENGTH]
    score += weights[_FEATURE.first_clause_ratio] * min(abs(first_ratio), 1.5)
    score += weights[_FEATURE.last_clause_ratio] * min(abs(last_ratio), 1.5)
    score += weights[_FEATURE.both_merged] * min(source_stops, target_stops)
    # A full stop on one side often corresponds to a comma on the other.
    source_commas = source[i, column.COMMA_SUM] - source[i0, column.COMMA_SUM]
    target_commas = target[j, column.COMMA_SUM] - target[j0, column.COMMA_SUM]
    extra_stops = source_stops - target_stops
    score += weights[_FEATURE.stop_for_comma] * max(min(extra_stops, target_commas), min(-extra_stops, source_commas))
    boundary = min(source[i - 1, column.BOUNDARY], target[j - 1, column.BOUNDARY])
    if _AMBIGUOUS_BOUNDARY_RANGE[0] <= boundary <= _AMBIGUOUS_BOUNDARY_RANGE[1]:
        score += weights[_FEATURE.both_ambiguous_boundary]
    source_mark, target_mark = source[i - 1, column.END_MARK], target[j - 1, column.END_MARK]
    if source_mark == target_mark:
        score += weights[_FEATURE.same_end_mark] * min(source_mark, 1.0)
    elif source_mark == QUESTION_MARK or target_mark == QUESTION_MARK:
        score += weights[_FEATURE.question_mismatch]
    return score


@_compile_kernel
def _score_nodes(
    source: np.ndarray,
    target: np.ndarray,
    min_columns: np.ndarray,
    max_columns: np.ndarray,
    row_offsets: np.ndarray,
    similarity: np.ndarray,
    link_types: np.ndarray,
    weights_by_mode: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    source_similarity, target_similarity = scratch[0], scratch[1]
    for i in range(len(min_columns)):
        weights = weights_by_mode[int(source[max(i - 1, 0), column.TIMING_RELIABLE])]
        for j in range(min_columns[i], max_columns[i] + 1):
            node = row_offsets[i] + j - min_columns[i]
            if i > 0 and j <= max_columns[i - 1]:
                scores[node, 0] = _score_null_link(source, i - 1, weights)
            if j > min_columns[i]:
                scores[node, 1] = _score_null_link(target, j - 1, weights)
            for link_type in range(NULL_LINK_TYPE_COUNT, len(link_types)):
                i0, j0 = i - link_types[link_type, 0], j - link_types[link_type, 1]
                if i0 < 0 or not min_columns[i0] <= j0 <= max_columns[i0]:
                    continue
                score = _score_surface_features(source, target, i0, i, j0, j, weights)
                if score <= IMPOSSIBLE_SCORE:
                    continue
                for index in range(j - j0):
                    target_similarity[index] = 0
                link_similarity = 0.0
                for row in range(i0, i):
                    row_base, row_similarity = row_offsets[row] - min_columns[row] + (2 * row + 1) * BAND_MARGIN, 0.0
                    first_index = max(j0, min_columns[row] - BAND_MARGIN)
                    for index in range(first_index, min(j, max_columns[row] + BAND_MARGIN + 1)):
                        row_similarity += similarity[row_base + index]
                        target_similarity[index - j0] += similarity[row_base + index]
                    source_similarity[row - i0] = row_similarity
                    # Clipped: a frequent word may occur in several target sentences, but translates only one word.
                    maximum = abs(source[row + 1, column.MAX_SIMILARITY_SUM] - source[row, column.MAX_SIMILARITY_SUM])
                    link_similarity += min(row_similarity, 1.5 * maximum)
                score += weights[_FEATURE.similarity] * link_similarity
                score += weights[_FEATURE.sqrt_similarity] * link_similarity**0.5
                score += _score_link_side(source, i0, i, source_similarity, weights)
                scores[node, link_type] = score + _score_link_side(target, j0, j, target_similarity, weights)
