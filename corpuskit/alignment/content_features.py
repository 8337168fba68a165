"""The CRF's content features. They apply to documents without timing, and to any documents with embeddings."""

from collections import namedtuple
from typing import Any

import numpy as np

from corpuskit.alignment import content as column
from corpuskit.alignment.content import CHANNELS, ContentEvidence, ContentSide
from corpuskit.alignment.features import IMPOSSIBLE_SCORE, LINK_TYPES, NULL_LINK_TYPE_COUNT
from corpuskit.alignment.lattice import LENGTH_SUM, LOG_COUNT_RATIO, TIMING_RELIABLE, AlignmentLattice
from corpuskit.alignment.token_evidence import HEAD, TAIL
from corpuskit.jit import jit_compile

_CHANNEL_FEATURES = ("evidence", "sqrt_evidence", "weakest_evidence", "head_evidence", "tail_evidence", "null_evidence")
CONTENT_FEATURE_NAMES = (
    *(f"{channel}_{name}" for name in _CHANNEL_FEATURES for channel in CHANNELS),
    *("cosine", "length_cosine", "best_cosine", "weakest_cosine", "sentence_cosine", "null_cosine"),
    *("null_anchor_distance", "null_word_fraction", "null_length", "log_length_ratio"),
    *("both_paragraph_ends", "merged_paragraphs", "quote_opening_mismatch", "quote_closing_mismatch"),
    *("quote_mismatch", "merged_quote_opening", "merged_quote_closing", "many_to_many", "merged_sentences"),
    "count_ratio",
)
_FEATURE: Any = namedtuple("_FEATURE", CONTENT_FEATURE_NAMES)(*range(len(CONTENT_FEATURE_NAMES)))
_CHANNEL_COUNT = len(CHANNELS)


def add_content_scores(
    lattice: AlignmentLattice, content: ContentEvidence, weights: np.ndarray, scores: np.ndarray
) -> None:
    """Add the content features, with `weights` [modes, content features], to the `scores` of `score_links`."""
    _score_links(lattice, content, LINK_TYPES, weights, scores, np.zeros((0, weights.shape[1]), np.float32))


def extract_content_features(lattice: AlignmentLattice, content: ContentEvidence, scores: np.ndarray) -> np.ndarray:
    """Return [links, content features] for the links that are possible in `scores` after the call, in flat order."""
    features = np.zeros((np.count_nonzero(scores > IMPOSSIBLE_SCORE), len(CONTENT_FEATURE_NAMES)), np.float32)
    return features[: _score_links(lattice, content, LINK_TYPES, np.zeros((2, features.shape[1])), scores, features)]


_compile_kernel = jit_compile(fastmath=True, error_model="numpy", inline="always")


@_compile_kernel
def _add_side_features(
    side: ContentSide, start: int, end: int, other_start: int, other_end: int, values: np.ndarray
) -> None:
    """Add the features of the sentences start:end as one side of a link."""
    bases, attributes, evidence = side.windows.bases, side.attributes, side.evidence
    for channel in range(_CHANNEL_COUNT):
        weakest = 1e9
        for index in range(start, end):
            value = evidence[channel, bases[index] + other_end - 1, other_end - other_start - 1]
            root = np.copysign(np.sqrt(abs(value)), value)
            values[_FEATURE.word_evidence + channel] += value
            values[_FEATURE.word_sqrt_evidence + channel] += root
            weakest = min(weakest, root)
        values[_FEATURE.word_weakest_evidence + channel] += weakest
        values[_FEATURE.word_head_evidence + channel] += evidence[channel, bases[start] + other_start, HEAD]
        values[_FEATURE.word_tail_evidence + channel] += evidence[channel, bases[end - 1] + other_end - 1, TAIL]
    for index in range(start, end):
        values[_FEATURE.best_cosine] += attributes[index, column.BEST_COSINE] / (end - start)
    for index in range(start, end - 1):
        values[_FEATURE.merged_paragraphs] += attributes[index, column.PARAGRAPH_END]
        values[_FEATURE.merged_quote_closing] += attributes[index, column.CLOSES_QUOTE]
        values[_FEATURE.merged_quote_opening] += attributes[index + 1, column.OPENS_QUOTE]


@_compile_kernel
def _set_pair_features(content: ContentEvidence, i0: int, i: int, j0: int, j: int, values: np.ndarray) -> None:
    """Set the features that compare the source sentences i0:i with the target sentences j0:j."""
    source, target, bases = content.source.attributes, content.target.attributes, content.source.windows.bases
    source_scale = content.source.inverse_norms[i - 1, i - i0 - 1]
    target_scale = content.target.inverse_norms[j - 1, j - j0 - 1]
    weakest, source_quotes, target_quotes = 1.0, 0.0, 0.0
    for row in range(i0, i):
        cosine = 0.0
        for index in range(j0, j):
            cosine += content.cosines[bases[row] + index] * target[index, column.VECTOR_WEIGHT] * target_scale
        values[_FEATURE.cosine] += cosine * source[row, column.VECTOR_WEIGHT] * source_scale
        values[_FEATURE.sentence_cosine] += cosine
        weakest, source_quotes = min(weakest, cosine), max(source_quotes, source[row, column.HAS_QUOTE])
    for index in range(j0, j):
        cosine = 0.0
        for row in range(i0, i):
            cosine += content.cosines[bases[row] + index] * source[row, column.VECTOR_WEIGHT] * source_scale
        values[_FEATURE.sentence_cosine] += cosine
        weakest, target_quotes = min(weakest, cosine), max(target_quotes, target[index, column.HAS_QUOTE])
    values[_FEATURE.weakest_cosine] = weakest
    values[_FEATURE.quote_mismatch] = abs(source_quotes - target_quotes)
    values[_FEATURE.quote_opening_mismatch] = abs(source[i0, column.OPENS_QUOTE] - target[j0, column.OPENS_QUOTE])
    source_last, target_last = i - 1, j - 1
    closing_difference = source[source_last, column.CLOSES_QUOTE] - target[target_last, column.CLOSES_QUOTE]
    values[_FEATURE.quote_closing_mismatch] = abs(closing_difference)
    paragraph_ends = source[source_last, column.PARAGRAPH_END], target[target_last, column.PARAGRAPH_END]
    values[_FEATURE.both_paragraph_ends] = min(paragraph_ends)
    values[_FEATURE.many_to_many] = min(i - i0, j - j0) > 1
    values[_FEATURE.merged_sentences] = min(i - i0 + j - j0 - 2, 1)


@_compile_kernel
def _set_null_features(attributes: np.ndarray, index: int, length: float, values: np.ndarray) -> None:
    for channel in range(_CHANNEL_COUNT):
        values[_FEATURE.word_null_evidence + channel] = attributes[index, column.BEST_EVIDENCE + channel]
    values[_FEATURE.null_cosine] = attributes[index, column.BEST_COSINE]
    values[_FEATURE.null_anchor_distance] = attributes[index, column.ANCHOR_DISTANCE]
    values[_FEATURE.null_word_fraction] = attributes[index, column.LOG_WORD_FRACTION]
    values[_FEATURE.null_length] = min(length / 100, 4)


@jit_compile(fastmath=True, error_model="numpy")
def _score_links(
    lattice: AlignmentLattice,
    content: ContentEvidence,
    link_types: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    features: np.ndarray,
) -> int:
    """Update `scores`, and fill `features` unless it is empty. Return the number of possible links."""
    source, target, windows = lattice.source_table, lattice.target_table, content.source.windows
    values, link_count = np.zeros(weights.shape[1]), 0
    for i in range(len(lattice.min_columns)):
        mode = int(source[max(i - 1, 0), TIMING_RELIABLE])
        for j in range(lattice.min_columns[i], lattice.max_columns[i] + 1):
            node = lattice.row_offsets[i] + j - lattice.min_columns[i]
            for link_type in range(len(link_types)):
                if scores[node, link_type] <= IMPOSSIBLE_SCORE:
                    continue
                i0, j0 = i - link_types[link_type, 0], j - link_types[link_type, 1]
                source_length = source[i, LENGTH_SUM] - source[i0, LENGTH_SUM]
                target_length = target[j, LENGTH_SUM] - target[j0, LENGTH_SUM]
                values[:] = 0
                if link_type < NULL_LINK_TYPE_COUNT:
                    if i0 < i:
                        _set_null_features(content.source.attributes, i0, source_length, values)
                    else:
                        _set_null_features(content.target.attributes, j0, target_length, values)
                elif j0 < windows.starts[i - 1] or j > windows.ends[i0]:
                    scores[node, link_type] = IMPOSSIBLE_SCORE
                    continue
                else:
                    _add_side_features(content.source, i0, i, j0, j, values)
                    _add_side_features(content.target, j0, j, i0, i, values)
                    _set_pair_features(content, i0, i, j0, j, values)
                    values[_FEATURE.count_ratio] = np.sign(i - i0 - j + j0) * source[i0, LOG_COUNT_RATIO]
                    size = min(np.sqrt(source_length + target_length) / 10, 4)
                    values[_FEATURE.length_cosine] = values[_FEATURE.cosine] * size
                    values[_FEATURE.log_length_ratio] = abs(np.log((source_length + 10) / (target_length + 10)))
                for feature in range(len(values)):
                    scores[node, link_type] += weights[mode, feature] * values[feature]
                if len(features):
                    for feature in range(len(values)):
                        features[link_count, feature] = values[feature]
                link_count += 1
    return link_count
