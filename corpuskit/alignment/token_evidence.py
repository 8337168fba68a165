"""Token-level evidence for links: how well each span of nearby sentences explains a sentence's tokens.

The model is IBM model 1 with an affinity between token types in place of a translation table. A token's likelihood
ratio is its mean affinity to the span, divided by its mean affinity to all nearby sentences. Adding an unrelated
sentence to a span therefore lowers the ratio, and a frequent token has a ratio near 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corpuskit.jit import jit_compile

MAX_SPAN = 8  # sentences
# Columns of the evidence. Column n < MAX_SPAN is for the span of n + 1 sentences that ends with the cell's sentence.
HEAD, TAIL = MAX_SPAN, MAX_SPAN + 1  # for only the first, or the last, tokens of the cell's two sentences
_EDGE_TOKENS = 5  # they are compared with twice as many tokens of the other sentence
_UNALIGNED_PROBABILITY = 0.5  # that a token has no counterpart in a translation
_PRIOR_TOKENS = 100  # pseudo-tokens with an affinity of 1 in the background
_BLOCK_SENTENCES = 24

# Maps the other document's types [m] and this document's types [n] to affinities [m, n], about 1 if unrelated.
type Affinity = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Windows(NamedTuple):
    """For each sentence, the range of the other document's sentences that a link may join it to."""

    starts: np.ndarray  # [sentences], ascending
    ends: np.ndarray  # [sentences], ascending
    bases: np.ndarray  # [sentences]: sentence i and the other document's sentence j have the cell bases[i] + j

    @property
    def cell_count(self) -> int:
        return int(self.bases[-1] + self.ends[-1])


class Tokens(NamedTuple):
    ids: np.ndarray  # [tokens]: sentence i has the types ids[offsets[i]:offsets[i + 1]]
    offsets: np.ndarray  # [sentences + 1]


def build_windows(starts: np.ndarray, ends: np.ndarray) -> Windows:
    return Windows(starts, ends, np.cumsum(ends - starts) - ends)


def compute_token_evidence(own: Tokens, other: Tokens, windows: Windows, compute_affinity: Affinity) -> np.ndarray:
    """Return the log likelihood ratios [cells, MAX_SPAN + 2] of the sentences of `own`."""
    evidence = np.zeros((windows.cell_count, TAIL + 1), np.float32)
    for start in range(0, len(windows.starts), _BLOCK_SENTENCES):
        block = slice(start, min(start + _BLOCK_SENTENCES, len(windows.starts)))
        other_start = windows.starts[start]
        own_types, own_block = _slice_tokens(own, start, block.stop)
        other_types, other_block = _slice_tokens(other, other_start, windows.ends[block.stop - 1])
        _accumulate_evidence(
            compute_affinity(other_types, own_types), *own_block, *other_block, windows.starts[block] - other_start,
            windows.ends[block] - other_start, windows.bases[block] + other_start, evidence,
        )  # fmt: skip
    return evidence


def _slice_tokens(tokens: Tokens, start: int, end: int) -> tuple[np.ndarray, Tokens]:
    """Return the distinct types of the sentences start:end, and their tokens as indexes into those types."""
    offsets = tokens.offsets[start : end + 1]
    types, ids = np.unique(tokens.ids[offsets[0] : offsets[-1]], return_inverse=True)
    return types, Tokens(ids, offsets - offsets[0])


@jit_compile(fastmath=True, error_model="numpy")
def _accumulate_evidence(
    affinity: np.ndarray,
    own_ids: np.ndarray,
    own_offsets: np.ndarray,
    other_ids: np.ndarray,
    other_offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    bases: np.ndarray,
    evidence: np.ndarray,
) -> None:
    # sums[part, j, type]: the affinity of a type to all, the first and the last tokens of the other sentence j
    sums = np.zeros((3, len(other_offsets) - 1, affinity.shape[1]), np.float32)
    for j in range(len(other_offsets) - 1):
        for token in range(other_offsets[j], other_offsets[j + 1]):
            distances = (0, token - other_offsets[j], other_offsets[j + 1] - 1 - token)
            for part in range(3):
                if distances[part] < 2 * _EDGE_TOKENS:
                    row, total = affinity[other_ids[token]], sums[part, j]
                    for index in range(len(row)):
                        total[index] += row[index]
    for i in range(len(starts)):
        types = own_ids[own_offsets[i] : own_offsets[i + 1]]
        ratios = np.zeros((ends[i] - starts[i] + 1, len(types)))  # prefix sums over the window
        for j in range(starts[i], ends[i]):
            for token in range(len(types)):
                ratios[j - starts[i] + 1, token] = ratios[j - starts[i], token] + sums[0, j, types[token]]
        background_count = other_offsets[ends[i]] - other_offsets[starts[i]] + _PRIOR_TOKENS
        scales = (1 - _UNALIGNED_PROBABILITY) * background_count / (ratios[-1] + _PRIOR_TOKENS)
        ratios *= scales
        for j in range(starts[i], ends[i]):
            for span in range(min(MAX_SPAN, j - starts[i] + 1)):
                weight = 1 / max(other_offsets[j + 1] - other_offsets[j - span], 1)
                last, first = ratios[j - starts[i] + 1], ratios[j - starts[i] - span]
                for chunk in range(0, len(types), 48):  # one logarithm for as many factors as cannot overflow
                    product, last_chunk, first_chunk = 1.0, last[chunk : chunk + 48], first[chunk : chunk + 48]
                    for token in range(len(last_chunk)):
                        product *= _UNALIGNED_PROBABILITY + (last_chunk[token] - first_chunk[token]) * weight
                    evidence[bases[i] + j, span] += np.log(product)
            weight = 1 / max(min(other_offsets[j + 1] - other_offsets[j], 2 * _EDGE_TOKENS), 1)
            head = tail = 1.0
            for token in range(min(len(types), _EDGE_TOKENS)):
                head *= _UNALIGNED_PROBABILITY + sums[1, j, types[token]] * scales[token] * weight
                tail *= _UNALIGNED_PROBABILITY + sums[2, j, types[-1 - token]] * scales[-1 - token] * weight
            evidence[bases[i] + j, HEAD], evidence[bases[i] + j, TAIL] = np.log(head), np.log(tail)
