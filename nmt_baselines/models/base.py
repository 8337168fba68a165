"""The interface between an architecture and the trainer and beam search.

Shapes: B sentences, N hypotheses (those of a sentence in adjacent rows), S source and T target positions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from nmt_baselines.hardware import get_matmul_dtype

LOGIT_BLOCK_SIZE = 32  # the output projection is fastest when the number of logits is a multiple of this


@dataclass(frozen=True)
class DecoderState:
    encoder_outputs: dict[str, Tensor]  # each [B, ...], common to all hypotheses of a sentence
    recurrent_state: dict[str, Tensor] = field(default_factory=dict)  # each [N, ...], of fixed size
    position: int = 0  # the number of decoded tokens
    # Each [rows, heads, position, head width]. The KV cache is large, so it is reordered lazily, when it is extended.
    kv_cache: dict[str, Tensor] = field(default_factory=dict)
    kv_cache_rows: Tensor | None = None  # [N]: each hypothesis's row in `kv_cache`; None is the identity
    # [N]: each hypothesis's index in a [B × `beam_size`] grid. None means that all sentences have equally many.
    beam_slots: Tensor | None = None
    beam_size: int = 1

    def reorder(self, hypothesis_rows: Tensor, sentence_rows: Tensor | None = None) -> "DecoderState":
        """Select `hypothesis_rows` of the decoder's tensors and, if given, `sentence_rows` of `encoder_outputs`."""
        return DecoderState(
            self.encoder_outputs if sentence_rows is None else _select_rows(self.encoder_outputs, sentence_rows),
            _select_rows(self.recurrent_state, hypothesis_rows),
            self.position,
            self.kv_cache,
            hypothesis_rows if self.kv_cache_rows is None else self.kv_cache_rows[hypothesis_rows],
        )

    def map_by_sentence(self, function: Callable[[Tensor], Tensor], queries: Tensor) -> Tensor:
        """Apply `function` to `queries`, [N, T, width], folded to [B, hypotheses per sentence × T, width].

        Cross-attention then uses each sentence's keys and values without a copy per hypothesis.
        """
        sentence_count = len(self.encoder_outputs["mask"])
        if self.beam_slots is not None:
            grid = queries.new_zeros(sentence_count * self.beam_size, *queries.shape[1:])
            queries = grid.index_copy_(0, self.beam_slots, queries)
        outputs = function(queries.reshape(sentence_count, -1, queries.shape[-1])).view(*queries.shape[:2], -1)
        return outputs if self.beam_slots is None else outputs.index_select(0, self.beam_slots)

    def extend_kv_cache(self, name: str, new_entries: Tensor) -> Tensor:
        """Return each hypothesis's `kv_cache[name]` followed by `new_entries`, [N, heads, T, head width]."""
        if name not in self.kv_cache:
            return new_entries
        row_count, head_count, length, head_width = new_entries.shape
        rows = torch.arange(row_count, device=new_entries.device) if self.kv_cache_rows is None else self.kv_cache_rows
        extended = new_entries.new_empty(row_count, head_count, self.position + length, head_width)
        torch.index_select(self.kv_cache[name], 0, rows, out=extended[:, :, : self.position])
        extended[:, :, self.position :] = new_entries
        return extended


class Model(nn.Module, ABC):
    @abstractmethod
    def encode(self, source_ids: Tensor) -> DecoderState:
        """Encode right-padded `source_ids`, [B, S]. The returned state has one hypothesis per sentence."""

    @abstractmethod
    def decode(self, decoder_input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """Decode `decoder_input_ids`, [N, T]. Return the input of the output layer, [N, T, width], and a new state.

        T is 1 if a sentence has several hypotheses.
        """

    @abstractmethod
    def get_output_layer(self) -> tuple[Tensor, Tensor | None]:
        """Return the weight, [target vocabulary size, width], and the bias. The loss applies them in chunks."""

    @torch.no_grad()
    def decode_step(self, token_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """Return the logits that follow `token_ids`, [N], padded with -inf to a multiple of `LOGIT_BLOCK_SIZE`."""
        features, state = self.decode(token_ids[:, None], state)
        weight, bias = self.get_output_layer()
        vocabulary_size, dtype = len(weight), get_matmul_dtype(weight)
        logits = weight.new_empty(len(features), vocabulary_size + -vocabulary_size % LOGIT_BLOCK_SIZE, dtype=dtype)
        torch.mm(features[:, 0].to(dtype), weight.T.to(dtype), out=logits[:, :vocabulary_size])
        if bias is not None:
            logits[:, :vocabulary_size] += bias
        logits[:, vocabulary_size:] = -torch.inf
        return logits, state

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def _select_rows(tensors: dict[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    return {name: tensor.index_select(0, rows) for name, tensor in tensors.items()}
