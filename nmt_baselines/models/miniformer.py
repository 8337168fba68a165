"""Wu and Xing's Mini-Former: despite its name, a bidirectional LSTM encoder and an LSTM decoder with attention."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nmt_baselines.models.base import DecoderState, Model
from nmt_baselines.models.layers import Lstm, apply_dropout, build_padding_mask, compute_cross_attention


@dataclass(frozen=True)
class MiniFormerConfig:
    embedding: int = 128  # embedding width
    width: int = 256  # hidden width
    dropout: float = 0.0  # on the embeddings and the input of the output layer

    def build_model(self, vocabulary_size: int, target_vocabulary_size: int) -> Model:
        return MiniFormer(self, vocabulary_size, target_vocabulary_size)


class MiniFormer(Model):
    def __init__(self, config: MiniFormerConfig, vocabulary_size: int, target_vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embedding = nn.Embedding(vocabulary_size, config.embedding)
        self.forwards = Lstm(config.embedding, width)
        self.backwards = Lstm(config.embedding, width)
        # The encoder's learned initial states: [direction, hidden or cell, 1, width].
        self.initial = nn.Parameter(torch.empty(2, 2, 1, width).uniform_(-0.01, 0.01))
        self.bridge_hidden = nn.Linear(2 * width, width, bias=False)
        self.bridge_cell = nn.Linear(2 * width, width, bias=False)
        self.decoder = Lstm(config.embedding, width)
        self.key = nn.Linear(2 * width, width)
        self.combine = nn.Linear(3 * width, width)
        self.output = nn.Linear(width, target_vocabulary_size)

    def encode(self, source_ids: Tensor) -> DecoderState:
        embedded = self._apply_dropout(self.embedding(source_ids))
        initial = self.initial.expand(-1, -1, len(source_ids), -1)
        forward = self.forwards.encode_sequence(embedded, source_ids, initial[0, 0], initial[0, 1])
        backward = self.backwards.encode_sequence(embedded, source_ids, initial[1, 0], initial[1, 1], reverse=True)
        values, hidden, cell = (torch.cat(directions, -1) for directions in zip(forward, backward, strict=True))
        keys = self.key(values) * values.shape[-1] ** -0.5
        encoder_outputs = {"keys": keys, "values": values, "mask": build_padding_mask(source_ids)}
        return DecoderState(encoder_outputs, {"hidden": self.bridge_hidden(hidden), "cell": self.bridge_cell(cell)})

    def decode(self, decoder_input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        embedded = self._apply_dropout(self.embedding(decoder_input_ids))
        previous = state.recurrent_state
        hidden, cell = self.decoder.decode_sequence(embedded, previous["hidden"], previous["cell"])
        context = compute_cross_attention(hidden, state)
        features = self.combine(torch.cat([context, hidden], -1)).tanh()
        recurrent_state = {"hidden": hidden[:, -1], "cell": cell}
        position = state.position + decoder_input_ids.shape[1]
        return self._apply_dropout(features), DecoderState(state.encoder_outputs, recurrent_state, position)

    def get_output_layer(self) -> tuple[Tensor, Tensor]:
        return self.output.weight, self.output.bias

    def _apply_dropout(self, values: Tensor) -> Tensor:
        return apply_dropout(values, self.config.dropout, self.training)
