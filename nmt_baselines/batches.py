"""Sentences as flat arrays of token ids, and length-bucketed batches."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmt_baselines.bpe_dropout import MergeTable
from nmt_baselines.config import MAX_SOURCE_LENGTH, TrainingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.vocabulary import BOS_ID, EOS_ID, PAD_ID


class EncodedSentences:
    """The concatenated token ids of sentences, and the length of each."""

    def __init__(
        self, ids: np.ndarray, lengths: np.ndarray, id_map: np.ndarray | None = None, merges: MergeTable | None = None
    ) -> None:
        """`ids` may be memory-mapped, so `id_map` (stored id to model id) is applied only to the rows that are read."""
        self._ids = ids
        self._offsets = np.cumsum(lengths, dtype=np.int64) - lengths
        self._id_map = id_map
        self._merges = merges
        self.lengths = lengths

    @classmethod
    def from_lists(cls, sentences: Sequence[Sequence[int]]) -> "EncodedSentences":
        ids = np.fromiter(chain(*sentences, [PAD_ID]), np.int32)  # the sentinel keeps the array non-empty
        return cls(ids, np.array([len(sentence) for sentence in sentences], np.int32))

    def apply_bpe_dropout(self, probability: float, rng: np.random.Generator) -> "EncodedSentences":
        if self._merges is None:
            return self
        return EncodedSentences(
            *self._merges.sample_segmentation(self._ids, self.lengths, probability, rng), self._id_map
        )

    def pad_rows(self, rows: np.ndarray, max_length: int, round_lengths: bool = False) -> np.ndarray:
        """Return [len(rows), positions]: at most `max_length` ids of each sentence, then EOS, then padding."""
        lengths = np.minimum(self.lengths[rows], max_length)[:, None]
        positions = np.arange(int(_compute_padded_lengths(lengths.max(), round_lengths)))
        ids = self._ids.take(self._offsets[rows, None] + positions, mode="clip")
        if self._id_map is not None:
            ids = self._id_map[ids]
        return np.where(positions < lengths, ids, np.where(positions == lengths, EOS_ID, PAD_ID)).astype(np.int64)


class Batch(NamedTuple):
    source_ids: Tensor  # [B, S]
    decoder_input_ids: Tensor  # [B, T]: `target_ids` shifted right, starting with BOS
    target_ids: Tensor  # [B, T]


class BatchSampler:
    """The batch of a step depends only on `seed` and the step number, so resuming needs no sampler state."""

    def __init__(self, source: EncodedSentences, target: EncodedSentences, config: TrainingConfig, seed: int) -> None:
        self._sides = source, target
        self._config = config
        # BPE-dropout lengthens sentences, which must not truncate a pair that is within `config.max_length`.
        self._max_length = config.max_length if config.long_pairs == "truncate" else MAX_SOURCE_LENGTH
        self._seed = seed
        pair_lengths = np.maximum(source.lengths, target.lengths)
        self._rows = np.flatnonzero((pair_lengths <= config.max_length) | (config.long_pairs == "truncate"))
        self.dropped_pair_count = len(pair_lengths) - len(self._rows)
        if not len(self._rows):
            raise BaselineError(
                f"every pair has more than {config.max_length} subwords: raise the limit with --set max_length=N"
            )
        # All epochs use the first one's batch sizes, so that they have equally many steps.
        self._boundaries = compute_batch_boundaries(
            np.sort(self._segment_epoch(0))[::-1], config.batch_tokens, config.batch_sentences
        )
        self._epoch = -1

    def __len__(self) -> int:
        """The number of steps per epoch."""
        return len(self._boundaries) - 1

    def get_rows(self, step: int) -> np.ndarray:
        """Return the indexes of the pairs in the batch of the 0-based `step`, and switch to that step's epoch."""
        epoch, step_in_epoch = divmod(step, len(self))
        if epoch != self._epoch:
            self._segment_epoch(epoch)
            rng = np.random.default_rng([self._seed, epoch])
            shuffled = rng.permutation(len(self._rows))
            self._sorted_rows = self._rows[shuffled[np.argsort(self._sort_keys[shuffled], kind="stable")]]
            self._batch_order = rng.permutation(len(self))
            self._epoch = epoch
        batch_index = self._batch_order[step_in_epoch]
        return self._sorted_rows[self._boundaries[batch_index] : self._boundaries[batch_index + 1]]

    def count_target_tokens(self, rows: np.ndarray, reverse: bool = False) -> int:
        """Count the target tokens of `rows`, including EOS and excluding padding."""
        target = self._segmented_sides[0 if reverse else 1]
        return int(np.minimum(target.lengths[rows], self._max_length).sum()) + len(rows)

    def load_batch(self, rows: np.ndarray, device: torch.device, reverse: bool = False) -> Batch:
        """With `reverse`, the two sides are swapped."""
        source_ids, target_ids = (
            side.pad_rows(rows, self._max_length, self._config.round_lengths)
            for side in self._segmented_sides[:: -1 if reverse else 1]
        )
        decoder_input_ids = np.concatenate([np.full((len(rows), 1), BOS_ID), target_ids[:, :-1]], axis=1)
        return Batch(*(copy_to_device(ids, device) for ids in (source_ids, decoder_input_ids, target_ids)))

    def _segment_epoch(self, epoch: int) -> np.ndarray:
        """Set the segmentation and the sort keys of `epoch`. Return the padded length of each pair's longer side."""
        config, rng = self._config, np.random.default_rng([self._seed, epoch, 1])
        self._segmented_sides = [side.apply_bpe_dropout(config.bpe_dropout, rng) for side in self._sides]
        source_lengths, target_lengths = (
            _compute_padded_lengths(np.minimum(side.lengths[self._rows], self._max_length), config.round_lengths)
            for side in self._segmented_sides
        )
        padded_lengths = np.maximum(source_lengths, target_lengths)
        # Sort by descending length, then by the other side's length, to minimize padding on both sides.
        length_differences = np.clip(target_lengths - source_lengths, -511, 511)
        ranks = np.unique(padded_lengths, return_inverse=True)[1]
        self._sort_keys = -1024 * padded_lengths + np.where(ranks % 2, length_differences, -length_differences)
        return padded_lengths


def _compute_padded_lengths(lengths: np.ndarray, round_lengths: bool) -> np.ndarray:
    """Return `lengths` plus 1 for EOS. `round_lengths` rounds them up to 4, 8, ... 32, 40, ... 64, 80, ..."""
    multiple = 2 ** (np.log2(np.maximum(lengths, 16)).astype(np.int64) - 2) if round_lengths else np.int64(1)
    return (lengths // multiple + 1) * multiple


def compute_batch_boundaries(lengths: np.ndarray, batch_tokens: int, batch_sentences: int = 0) -> list[int]:
    """Return the offsets of batches in the descending `lengths`, from 0 to `len(lengths)`.

    A batch has `batch_sentences` sentences if that is set, and otherwise as many as fit `batch_tokens`, at least one.
    """
    boundaries = [0]
    while (start := boundaries[-1]) < len(lengths):
        batch_size = batch_sentences or max(1, batch_tokens // int(lengths[start]))
        boundaries.append(min(len(lengths), start + batch_size))
    return boundaries


def copy_to_device(values: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    # A host-to-device copy is asynchronous only from pinned memory.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
