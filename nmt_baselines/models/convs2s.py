"""ConvS2S: gated convolutions with attention in every decoder layer, scaled and initialized as in fairseq."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from nmt_baselines.models.base import DecoderState, Model
from nmt_baselines.models.layers import apply_dropout, build_padding_mask, compute_cross_attention
from nmt_baselines.vocabulary import PAD_ID

_MAX_POSITIONS = 1024
_SQRT_HALF = 0.5**0.5  # preserves the variance of a sum of two terms

BlockSpecs = tuple[tuple[int, int, int], ...]  # (layer count, channels, kernel width) of each block


@dataclass(frozen=True)
class ConvS2SConfig:
    encoder: BlockSpecs
    decoder: BlockSpecs
    embedding: int  # embedding width
    output_width: int  # input width of the output layer
    dropout: float = 0.0

    def __post_init__(self) -> None:
        for blocks in (self.encoder, self.decoder):
            has_valid_sizes = all(type(size) is int and size > 0 for block in blocks for size in block)
            if not blocks or not has_valid_sizes or any(len(block) != 3 or block[2] % 2 == 0 for block in blocks):
                raise ValueError("encoder and decoder must be [[layers, channels, odd kernel width], ...]")

    def build_model(self, vocabulary_size: int, target_vocabulary_size: int) -> Model:
        return ConvS2S(self, vocabulary_size, target_vocabulary_size)


class ConvS2S(Model):
    def __init__(self, config: ConvS2SConfig, vocabulary_size: int, target_vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        keep_probability = 1 - config.dropout
        encoder_sizes, decoder_sizes = _list_layer_sizes(config.encoder), _list_layer_sizes(config.decoder)
        self.source_embedding = _Embedding(vocabulary_size, config)
        self.encoder_input = _build_linear(config.embedding, config.encoder[0][1], keep_probability)
        self.encoder = nn.ModuleList(_GatedConvolution(*sizes, config.dropout) for sizes in encoder_sizes)
        self.encoder_output = _build_linear(config.encoder[-1][1], config.embedding)
        self.target_embedding = _Embedding(target_vocabulary_size, config)
        self.decoder_input = _build_linear(config.embedding, config.decoder[0][1], keep_probability)
        self.decoder = nn.ModuleList(_GatedConvolution(*sizes, config.dropout) for sizes in decoder_sizes)
        self.queries = nn.ModuleList(_build_linear(channels, config.embedding) for _, channels, _ in decoder_sizes)
        self.contexts = nn.ModuleList(_build_linear(config.embedding, channels) for _, channels, _ in decoder_sizes)
        self.decoder_output = _build_linear(config.decoder[-1][1], config.output_width)
        self.output = _build_linear(config.output_width, target_vocabulary_size, keep_probability)

    def encode(self, source_ids: Tensor) -> DecoderState:
        embedded = self.source_embedding(source_ids, 0)
        hidden = self.encoder_input(embedded)
        token_mask = (source_ids != PAD_ID)[..., None].to(hidden.dtype)
        for layer in self.encoder:
            gated, residual, _ = layer(hidden * token_mask, causal=False)
            hidden = (gated + residual) * _SQRT_HALF
        keys = self.encoder_output(hidden) * token_mask
        if keys.requires_grad:
            # Every decoder layer backpropagates into the encoder, so the sum is scaled down by the layer count.
            keys.register_hook(lambda gradient: gradient / (2 * len(self.decoder)))
        lengths = (source_ids != PAD_ID).sum(1)[:, None, None]
        values = ((keys + embedded) * (_SQRT_HALF * lengths.sqrt())).to(keys.dtype)
        return DecoderState({"keys": keys, "values": values, "mask": build_padding_mask(source_ids)})

    def decode(self, decoder_input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        embedded = self.target_embedding(decoder_input_ids, state.position)
        hidden = self.decoder_input(embedded)
        embedded = embedded.to(hidden.dtype)
        recurrent_state = {}
        for index, (layer, query, context) in enumerate(zip(self.decoder, self.queries, self.contexts, strict=True)):
            input_buffer = state.recurrent_state.get(f"inputs{index}")
            gated, residual, recurrent_state[f"inputs{index}"] = layer(hidden, causal=True, input_buffer=input_buffer)
            attended = context(compute_cross_attention((query(gated) + embedded) * _SQRT_HALF, state))
            hidden = ((attended + gated) * _SQRT_HALF + residual) * _SQRT_HALF
        features = apply_dropout(self.decoder_output(hidden), self.config.dropout, self.training)
        position = state.position + decoder_input_ids.shape[1]
        return features, DecoderState(state.encoder_outputs, recurrent_state, position)

    def get_output_layer(self) -> tuple[Tensor, Tensor]:
        return self.output.weight, self.output.bias


class _Embedding(nn.Module):
    """The sum of token embeddings and learned position embeddings."""

    def __init__(self, vocabulary_size: int, config: ConvS2SConfig) -> None:
        super().__init__()
        self.dropout_probability = config.dropout
        self.words = nn.Embedding(vocabulary_size, config.embedding, padding_idx=PAD_ID)
        self.positions = nn.Embedding(_MAX_POSITIONS, config.embedding)
        nn.init.normal_(self.words.weight, std=0.1)
        nn.init.zeros_(self.words.weight[PAD_ID])
        nn.init.normal_(self.positions.weight, std=0.1)

    def forward(self, token_ids: Tensor, start_position: int) -> Tensor:
        positions = self.positions.weight[start_position : start_position + token_ids.shape[1]]
        return apply_dropout(self.words(token_ids) + positions, self.dropout_probability, self.training)


class _GatedConvolution(nn.Module):
    """A convolution with a GLU, as one matmul over unfolded windows, which is also efficient for a single position."""

    def __init__(self, input_channels: int, channels: int, kernel_width: int, dropout_probability: float) -> None:
        super().__init__()
        self.kernel_width = kernel_width
        self.dropout_probability = dropout_probability
        self.window = _build_linear(kernel_width * input_channels, 2 * channels, 4 * (1 - dropout_probability))
        self.shortcut = nn.Identity() if input_channels == channels else _build_linear(input_channels, channels)

    def forward(
        self, hidden: Tensor, causal: bool, input_buffer: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Convolve `hidden`, [N, T, input channels].

        Return the output and the residual, each [N, T, channels], and the last `kernel_width - 1` inputs, which are
        the `input_buffer` of the next causal call.
        """
        length, residual = hidden.shape[1], self.shortcut(hidden)
        hidden = apply_dropout(hidden, self.dropout_probability, self.training)
        if input_buffer is not None:
            padded = torch.cat([input_buffer, hidden], 1)
        else:
            right_padding = 0 if causal else self.kernel_width // 2
            padded = functional.pad(hidden, (0, 0, self.kernel_width - 1 - right_padding, right_padding))
        windows = torch.cat([padded[:, offset : offset + length] for offset in range(self.kernel_width)], -1)
        return functional.glu(self.window(windows)), residual, padded[:, length:]


def _list_layer_sizes(blocks: BlockSpecs) -> list[tuple[int, int, int]]:
    """Return the input channels, output channels and kernel width of each layer."""
    layers = [(channels, kernel_width) for layer_count, channels, kernel_width in blocks for _ in range(layer_count)]
    return [(layers[max(index - 1, 0)][0], *layer) for index, layer in enumerate(layers)]


def _build_linear(input_width: int, output_width: int, gain: float = 1.0) -> nn.Linear:
    """Return a weight-normalized linear layer whose initial weights have variance `gain / input_width`."""
    linear = nn.Linear(input_width, output_width)
    nn.init.normal_(linear.weight, std=(gain / input_width) ** 0.5)
    nn.init.zeros_(linear.bias)
    return weight_norm(linear)
