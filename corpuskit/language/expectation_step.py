"""The E-step of the lexicon's model: IBM model 1 with a diagonal prior, in both directions at once."""

from typing import NamedTuple

import numpy as np

from corpuskit.jit import jit_compile

_DIAGONAL_TENSION = 3.0  # decay rate of the prior with the distance between two relative positions
_UNIFORM_PRIOR_WEIGHT = 0.08  # the component of the prior that does not depend on position
_PRIOR_BINS = 256
# The E-step's values for a token: its relative position in bins, 1 / (length * word count), and its probability.
_SOURCE_BIN, _SOURCE_SCALE, _SOURCE_SUM, _TARGET_BIN, _TARGET_SCALE, _TARGET_SUM = range(6)
_TOKEN_COLUMNS = 8


def _compute_diagonal_prior() -> np.ndarray:
    """Return the prior by quantized distance of relative positions, [_PRIOR_BINS + 1], with an expected value of 1."""
    bins = np.arange(_PRIOR_BINS + 1)
    prior = _UNIFORM_PRIOR_WEIGHT + np.exp(-_DIAGONAL_TENSION * bins / _PRIOR_BINS)
    return (prior / np.average(prior, weights=bins[::-1])).astype(np.float32)


_DIAGONAL_PRIOR = _compute_diagonal_prior()


class Side(NamedTuple):
    """The E-step's arrays for one side of the sentence pairs."""

    ids: np.ndarray  # [tokens]: stem IDs
    offsets: np.ndarray  # [sentences + 1]
    word_counts: np.ndarray  # [tokens]: the count of the token's stem
    probabilities: np.ndarray  # [tokens]: the null-alignment term, to which the E-step adds P(token | other side)


class LinkTable(NamedTuple):
    """Link counts in CSR layout, by source stem."""

    offsets: np.ndarray  # [source stems + 1]
    targets: np.ndarray  # [entries]
    counts: np.ndarray  # [entries]
    target_stem_count: int


def build_link_table(
    sources: np.ndarray, targets: np.ndarray, counts: np.ndarray, source_stem_count: int, target_stem_count: int
) -> LinkTable:
    offsets = np.append(0, np.cumsum(np.bincount(sources, minlength=source_stem_count))).astype(np.uint32)
    return LinkTable(offsets, targets.view(np.uint32), counts, target_stem_count)


def run_expectation_step(
    sides: list[Side], table: LinkTable, pairs: np.ndarray, max_tokens: int, collect_counts: bool
) -> np.ndarray:
    """Update the `probabilities` of both `sides` in place, for the sentence pairs at the indexes `pairs`.

    Tokens after the first `max_tokens` of a sentence are ignored.
    Return the expected link counts, [entries], or an empty array without `collect_counts`.
    """
    expected_counts = np.zeros(len(table.counts) * collect_counts, np.float32)
    _accumulate_posteriors(
        pairs, *sides[0], *sides[1], table.offsets, table.targets, table.counts, expected_counts,
        np.full(table.target_stem_count, -1, np.int16), np.empty(max_tokens, np.int16),
        *np.empty((3, max_tokens**2 + 1), np.uint32), np.empty(max_tokens**2 + 1, np.float32),
        np.empty(max_tokens * _TOKEN_COLUMNS, np.float32),
    )  # fmt: skip
    return expected_counts


@jit_compile(fastmath=True, error_model="numpy")
def _accumulate_posteriors(
    pair_indices: np.ndarray,
    source_ids: np.ndarray,
    source_offsets: np.ndarray,
    source_counts: np.ndarray,
    source_probabilities: np.ndarray,
    target_ids: np.ndarray,
    target_offsets: np.ndarray,
    target_counts: np.ndarray,
    target_probabilities: np.ndarray,
    entry_offsets: np.ndarray,
    entry_targets: np.ndarray,
    link_counts: np.ndarray,
    expected_counts: np.ndarray,
    last_position: np.ndarray,
    previous_position: np.ndarray,
    link_sources: np.ndarray,
    link_targets: np.ndarray,
    link_entries: np.ndarray,
    weights: np.ndarray,
    token_values: np.ndarray,
) -> None:
    """Run the E-step on the sentence pairs at `pair_indices`. The last seven arrays are scratch space.

    A candidate link has a source position, a target position, an entry and a weight. Iterating over a stem's few
    entries is faster than looking up every token pair. `last_position` and `previous_position` form a linked list of
    each target stem's tokens. A candidate is always written and then conditionally counted, which avoids a branch.
    """
    max_tokens = len(previous_position)
    tokens = token_values.reshape(max_tokens, _TOKEN_COLUMNS)
    one = np.uint64(1)  # numba would add an unsigned and a signed integer as floats
    for pair in pair_indices:
        source_start, target_start = np.uint64(source_offsets[pair]), np.uint64(target_offsets[pair])
        source_length = np.uint64(min(source_offsets[pair + 1] - source_offsets[pair], max_tokens))
        target_length = np.uint64(min(target_offsets[pair + 1] - target_offsets[pair], max_tokens))
        for j in range(target_length):
            stem = np.uint32(target_ids[target_start + j])
            previous_position[j], last_position[stem] = last_position[stem], j
            tokens[j, _TARGET_BIN] = (np.int64(j) + 0.5) * (_PRIOR_BINS / target_length)
            tokens[j, _TARGET_SCALE] = np.float32(1) / (np.float32(target_length) * target_counts[target_start + j])
            tokens[j, _TARGET_SUM] = target_probabilities[target_start + j]
        link_count = np.uint64(0)
        for i in range(source_length):
            tokens[i, _SOURCE_BIN] = (np.int64(i) + 0.5) * (_PRIOR_BINS / source_length)
            tokens[i, _SOURCE_SCALE] = np.float32(1) / (np.float32(source_length) * source_counts[source_start + i])
            tokens[i, _SOURCE_SUM] = source_probabilities[source_start + i]
            stem = np.uint32(source_ids[source_start + i])
            for entry in range(np.uint64(entry_offsets[stem]), np.uint64(entry_offsets[stem + one])):
                link_sources[link_count], link_entries[link_count] = i, entry
                link_count += np.uint64(last_position[entry_targets[entry]] >= 0)
        for index in range(link_count):  # in a separate loop, these cache misses overlap
            link_targets[index] = last_position[entry_targets[link_entries[index]]]
            weights[index] = link_counts[link_entries[index]]
        link = np.uint64(0)
        while link < link_count:
            source, target, weight = link_sources[link], link_targets[link], weights[link]
            if previous_position[target] >= 0:
                link_sources[link_count], link_targets[link_count] = source, previous_position[target]
                link_entries[link_count], weights[link_count] = link_entries[link], weight
                link_count += one
            distance = abs(tokens[source, _SOURCE_BIN] - tokens[target, _TARGET_BIN])
            weights[link] = weight = weight * _DIAGONAL_PRIOR[np.uint32(distance)]
            tokens[target, _TARGET_SUM] += weight * tokens[source, _SOURCE_SCALE]
            tokens[source, _SOURCE_SUM] += weight * tokens[target, _TARGET_SCALE]
            link += one
        for i in range(source_length):
            source_probabilities[source_start + i] = tokens[i, _SOURCE_SUM]
        for j in range(target_length):
            target_probabilities[target_start + j] = tokens[j, _TARGET_SUM]
            last_position[np.uint32(target_ids[target_start + j])] = -1
        if len(expected_counts):
            # The geometric mean of the two directions' posteriors has one factor for each token.
            for i in range(source_length):
                tokens[i, _SOURCE_SCALE] = np.sqrt(tokens[i, _SOURCE_SCALE] / tokens[i, _SOURCE_SUM])
            for j in range(target_length):
                tokens[j, _TARGET_SCALE] = np.sqrt(tokens[j, _TARGET_SCALE] / tokens[j, _TARGET_SUM])
            for index in range(link_count):
                scale = tokens[link_sources[index], _SOURCE_SCALE] * tokens[link_targets[index], _TARGET_SCALE]
                expected_counts[link_entries[index]] += weights[index] * scale
