"""BPE-dropout (Provilkov et al., 2020) on token ids.

The paper skips merges while it segments each word. Here merges are undone from the last one down, each with the dropout
probability, which needs only array lookups and yields only subwords of the vocabulary.
"""

import numpy as np

from nmt_baselines.vocabulary import Vocabulary


class MergeTable:
    """For each id of a vocabulary, the ids that remain when its last merge is undone."""

    def __init__(self, symbols: list[str], codes: str) -> None:
        """`codes` are BPE merges in subword-nmt's format, where `</w>` marks the end of a word."""
        merges: dict[str, list[str]] = {}
        for line in codes.split("\n")[1:]:
            operands = [operand.replace("</w>", " ") for operand in line.split(" ")]
            if len(operands) == 2:
                merges.setdefault("".join(operands), operands)
        known_symbols = set(symbols)

        def split_symbol(symbol: str) -> list[str]:
            """An operand that is not in the vocabulary is split further."""
            if symbol not in merges:
                return [symbol]
            return [
                part
                for operand in merges[symbol]
                for part in ([operand] if operand in known_symbols else split_symbol(operand))
            ]

        encode_subwords = Vocabulary(symbols).encode_subwords
        parts = [
            encode_subwords(split if known_symbols.issuperset(split := split_symbol(symbol)) else [symbol])
            for symbol in symbols
        ]
        self._part_counts = np.array(list(map(len, parts)), np.int32)
        self._part_offsets = np.cumsum(self._part_counts) - self._part_counts
        self._part_ids = np.concatenate(parts).astype(np.int32)

    def include_parts(self, is_included: np.ndarray) -> np.ndarray:
        """Return the mask `is_included` over all ids, extended to every id that dropout can produce from it."""
        while not is_included[part_ids := self._part_ids[is_included.repeat(self._part_counts)]].all():
            is_included = is_included.copy()
            is_included[part_ids] = True
        return is_included

    def sample_segmentation(
        self, ids: np.ndarray, lengths: np.ndarray, probability: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated ids and the sentence lengths after each merge is undone with `probability`."""
        sentence_ends = np.cumsum(lengths, dtype=np.int64)
        candidates = np.flatnonzero(self._part_counts[ids] > 1)
        while len(positions := candidates[rng.random(len(candidates)) < probability]):
            counts = self._part_counts[ids[positions]]
            added_counts = np.concatenate([[0], np.cumsum(counts - 1)])
            part_indexes = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
            part_ids = self._part_ids[self._part_offsets[ids[positions]].repeat(counts) + part_indexes]
            part_positions = (positions + added_counts[:-1]).repeat(counts) + part_indexes
            ids = np.insert(ids, positions.repeat(counts - 1), 0)
            ids[part_positions] = part_ids
            sentence_ends += added_counts[np.searchsorted(positions, sentence_ends)]
            candidates = part_positions[self._part_counts[part_ids] > 1]
        return ids, np.diff(sentence_ends, prepend=0).astype(np.int32)
