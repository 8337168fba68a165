"""A two-layer LSTM encoder-decoder with a bidirectional first layer and Luong's scaled multiplicative attention."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from nmt_baselines.models.base import DecoderState, Model
from nmt_baselines.models.layers import Lstm, apply_dropout, build_padding_mask, compute_cross_attention


@dataclass(frozen=True)
class RnnConfig:
    width: int
    dropout: float = 0.0
    # Input feeding passes each attention output to the next step, so the decoder trains one position at a time.
    input_feeding: bool = True
    embedding_range: float = 0.1  # embeddings are initialized uniformly in [-embedding_range, embedding_range]

    def build_model(self, vocabulary_size: int, target_vocabulary_size: int) -> Model:
        return Rnn(self, vocabulary_size, target_vocabulary_size)


class Rnn(Model):
    def __init__(self, config: RnnConfig, vocabulary_size: int, target_vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.forwards = Lstm(width, width)
        self.backwards = Lstm(width, width)
        self.encoder_top = Lstm(2 * width, width)
        self.decoder_bottom = Lstm(2 * width if config.input_feeding else width, width)
        self.decoder_top = Lstm(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width, bias=False)
        self.output = nn.Linear(width, target_vocabulary_size, bias=False)
        for name, parameter in self.named_parameters():
            if "weight" in name:
                bound = config.embedding_range if parameter is self.embedding.weight else 0.1
                nn.init.uniform_(parameter, -bound, bound)
            else:
                nn.init.zeros_(parameter)
                if name.endswith("bias_ih"):
                    nn.init.ones_(parameter[width : 2 * width])  # the forget gate
        self.score_scale = nn.Parameter(torch.ones(()))

    def encode(self, source_ids: Tensor) -> DecoderState:
        embedded = self.embedding(source_ids)
        zeros = embedded.new_zeros(len(source_ids), self.config.width)

        def run_layer(layer: Lstm, inputs: Tensor, reverse: bool = False) -> tuple[Tensor, Tensor, Tensor]:
            return layer.encode_sequence(self._apply_dropout(inputs), source_ids, zeros, zeros, reverse)

        forward_outputs, _, _ = run_layer(self.forwards, embedded)
        backward_outputs, hidden1, cell1 = run_layer(self.backwards, embedded, reverse=True)
        values, hidden2, cell2 = run_layer(self.encoder_top, torch.cat([forward_outputs, backward_outputs], -1))
        return DecoderState(
            {"keys": self.key(values) * self.score_scale, "values": values, "mask": build_padding_mask(source_ids)},
            {"hidden1": hidden1, "cell1": cell1, "hidden2": hidden2, "cell2": cell2, "input_feed": zeros},
        )

    def decode(self, decoder_input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        embedded = self.embedding(decoder_input_ids)
        position = state.position + decoder_input_ids.shape[1]
        state = replace(state, recurrent_state=dict(state.recurrent_state), position=position)
        if not self.config.input_feeding:
            return self._run_decoder(embedded, state), state
        outputs = [
            self._run_decoder(torch.cat([embedding, state.recurrent_state["input_feed"][:, None]], -1), state)
            for embedding in embedded.split(1, 1)
        ]
        return torch.cat(outputs, 1), state

    def get_output_layer(self) -> tuple[Tensor, None]:
        return self.output.weight, None

    def _run_decoder(self, inputs: Tensor, state: DecoderState) -> Tensor:
        """Return the attentional states of `inputs`, [N, T, width], and update `state.recurrent_state` in place."""
        recurrent = state.recurrent_state
        bottom, recurrent["cell1"] = self.decoder_bottom.decode_sequence(
            self._apply_dropout(inputs), recurrent["hidden1"], recurrent["cell1"]
        )
        top, recurrent["cell2"] = self.decoder_top.decode_sequence(
            self._apply_dropout(bottom), recurrent["hidden2"], recurrent["cell2"]
        )
        hidden = top + bottom  # a residual connection, on the only layer with equal input and output widths
        context = compute_cross_attention(hidden, state)
        features = self.combine(torch.cat([context, hidden], -1)).tanh()
        recurrent.update(hidden1=bottom[:, -1], hidden2=top[:, -1], input_feed=features[:, -1])
        return features

    def _apply_dropout(self, values: Tensor) -> Tensor:
        return apply_dropout(values, self.config.dropout, self.training)
