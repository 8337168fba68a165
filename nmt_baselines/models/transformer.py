"""The Transformer, with tied source embeddings, target embeddings and output layer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from nmt_baselines.models.base import DecoderState, Model
from nmt_baselines.models.layers import apply_dropout, apply_feed_forward, build_padding_mask, compute_attention

# Takes "keys" or "values" and a layer's new entries. Returns the entries of all positions so far.
_KvCacheUpdater = Callable[[str, Tensor], Tensor]
_SLOPE_RANGE = 256  # as in ALiBi, the slopes of the heads decrease geometrically over this ratio


@dataclass(frozen=True)
class TransformerConfig:
    encoder_layers: int
    decoder_layers: int
    width: int
    heads: int
    feed_forward: int  # inner width of the feed-forward sublayer
    dropout: float = 0.0  # on the embeddings and each sublayer's output
    inner_dropout: float = 0.0  # on the attention weights and the ReLU's output
    pre_norm: bool = True
    # At a high learning rate, embeddings soon dominate unscaled positional encodings, and word order is learned late.
    position_scale: float = 1.0
    # Linear attention biases (ALiBi): the first head's penalty per position of distance. Each further head gets less.
    distance_bias: float = 0.0  # self-attention
    diagonal_bias: float = 0.0  # cross-attention, by the distance between the source and target positions

    def __post_init__(self) -> None:
        if self.heads < 1 or self.width % self.heads or self.width % 2:
            raise ValueError("width must be even, and a multiple of heads")

    def build_model(self, vocabulary_size: int, target_vocabulary_size: int) -> Model:
        return Transformer(self, vocabulary_size, target_vocabulary_size)


class Transformer(Model):
    def __init__(self, config: TransformerConfig, vocabulary_size: int, target_vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.target_vocabulary_size = target_vocabulary_size
        self.embedding = nn.Embedding(vocabulary_size, config.width)
        nn.init.normal_(self.embedding.weight, std=config.width**-0.5)
        self.encoder = nn.ModuleList(_Layer(config, has_cross_attention=False) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(_Layer(config, has_cross_attention=True) for _ in range(config.decoder_layers))
        self.source_projections = nn.ModuleList(_build_projection(config.width, 2) for _ in self.decoder)
        self.encoder_norm = _build_layer_norm(config) if config.pre_norm else nn.Identity()
        self.decoder_norm = _build_layer_norm(config) if config.pre_norm else nn.Identity()

    def encode(self, source_ids: Tensor) -> DecoderState:
        outputs = {"mask": build_padding_mask(source_ids)[:, None]}
        hidden = self._embed_tokens(source_ids, 0)
        positions = torch.arange(source_ids.shape[1], device=source_ids.device)
        mask = self._add_distance_bias(outputs["mask"], positions, self.config.distance_bias)
        for layer in self.encoder:
            hidden = layer(hidden, mask)
        hidden = self.encoder_norm(hidden)
        for index, projection in enumerate(self.source_projections):
            outputs[f"keys{index}"], outputs[f"values{index}"] = _split_heads(projection(hidden), self.config)
        return DecoderState(outputs)

    def decode(self, decoder_input_ids: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        length, device = decoder_input_ids.shape[1], decoder_input_ids.device
        end_position = state.position + length
        encoder_outputs = state.encoder_outputs
        positions = torch.arange(state.position, end_position, device=device)
        causal_mask = torch.full((length, end_position), -torch.inf, device=device).triu(state.position + 1)
        causal_mask = self._add_distance_bias(causal_mask, positions, self.config.distance_bias)
        source_mask = self._add_distance_bias(encoder_outputs["mask"], positions, self.config.diagonal_bias)
        hidden = self._embed_tokens(decoder_input_ids, state.position)
        kv_cache = {}

        def update_kv_cache(layer_index: int, name: str, new_entries: Tensor) -> Tensor:
            kv_cache[f"{name}{layer_index}"] = entries = state.extend_kv_cache(f"{name}{layer_index}", new_entries)
            return entries

        for index, layer in enumerate(self.decoder):
            source = encoder_outputs[f"keys{index}"], encoder_outputs[f"values{index}"], source_mask, state
            hidden = layer(hidden, causal_mask, partial(update_kv_cache, index), source)
        return self.decoder_norm(hidden), DecoderState(encoder_outputs, position=end_position, kv_cache=kv_cache)

    def get_output_layer(self) -> tuple[Tensor, None]:
        return self.embedding.weight[: self.target_vocabulary_size], None

    def _add_distance_bias(self, mask: Tensor, query_positions: Tensor, first_slope: float) -> Tensor:
        """Subtract each head's slope times the query-key distance from `mask`, [..., key positions]."""
        if not first_slope:
            return mask
        head_count, device = self.config.heads, mask.device
        slopes = first_slope * _SLOPE_RANGE ** (torch.arange(head_count, device=device) / -head_count)
        distances = (query_positions[:, None] - torch.arange(mask.shape[-1], device=device)).abs()
        return mask - slopes[:, None, None] * distances

    def _embed_tokens(self, token_ids: Tensor, start_position: int) -> Tensor:
        """Return scaled embeddings plus sinusoidal positional encodings, [N, T, width]."""
        width, device = self.config.width, token_ids.device
        positions = torch.arange(start_position, start_position + token_ids.shape[1], device=device)
        angles = positions[:, None] * 10000 ** (torch.arange(0, width, 2, device=device) / -width)
        positional_encodings = torch.stack([angles.sin(), angles.cos()], -1).flatten(1) * self.config.position_scale
        embedded = positional_encodings.add(self.embedding(token_ids), alpha=width**0.5)
        return apply_dropout(embedded, self.config.dropout, self.training)


class _Layer(nn.Module):
    def __init__(self, config: TransformerConfig, has_cross_attention: bool) -> None:
        super().__init__()
        self.config = config
        self.query_scale = (config.width // config.heads) ** -0.5
        self.self_norm = _build_layer_norm(config)
        self.self_input = _build_projection(config.width, 3)
        self.self_output = _build_projection(config.width)
        if has_cross_attention:
            self.source_norm = _build_layer_norm(config)
            self.source_query = _build_projection(config.width)
            self.source_output = _build_projection(config.width)
        self.feed_norm = _build_layer_norm(config)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        for linear in (self.expand, self.contract):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)

    def forward(
        self,
        hidden: Tensor,
        mask: Tensor,
        update_kv_cache: _KvCacheUpdater | None = None,
        source: tuple[Tensor, Tensor, Tensor, DecoderState] | None = None,
    ) -> Tensor:
        """Transform `hidden`, [N, T, width], with the additive self-attention `mask`.

        Only a decoder layer gets `update_kv_cache` and `source`: the encoder's keys and values, each
        [B, heads, S, head width], the additive cross-attention mask, and the decoder's state.
        """
        hidden = self._apply_sublayer(hidden, self.self_norm, partial(self._run_self_attention, mask, update_kv_cache))
        if source:
            hidden = self._apply_sublayer(hidden, self.source_norm, partial(self._run_cross_attention, *source))
        return self._apply_sublayer(hidden, self.feed_norm, self._run_feed_forward)

    @property
    def _inner_dropout(self) -> float:
        return self.config.inner_dropout if self.training else 0.0

    def _apply_sublayer(self, hidden: Tensor, norm: nn.Module, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        """Wrap `sublayer` in dropout, a residual connection and pre-norm or post-norm."""
        if self.config.pre_norm:
            return hidden + apply_dropout(sublayer(norm(hidden)), self.config.dropout, self.training)
        return norm(hidden + apply_dropout(sublayer(hidden), self.config.dropout, self.training))

    def _run_self_attention(self, mask: Tensor, update_kv_cache: _KvCacheUpdater | None, hidden: Tensor) -> Tensor:
        queries, keys, values = _split_heads(self.self_input(hidden), self.config)
        if update_kv_cache:
            keys, values = update_kv_cache("keys", keys), update_kv_cache("values", values)
        return self.self_output(self._compute_attention(queries, keys, values, mask))

    def _run_cross_attention(
        self, keys: Tensor, values: Tensor, mask: Tensor, state: DecoderState, hidden: Tensor
    ) -> Tensor:
        def attend(folded_queries: Tensor) -> Tensor:
            (queries,) = _split_heads(folded_queries, self.config)
            return self._compute_attention(queries, keys, values, mask)

        return self.source_output(state.map_by_sentence(attend, self.source_query(hidden)))

    def _compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """Return scaled dot-product attention with the heads concatenated, [N, T, width]."""
        heads = compute_attention(queries * self.query_scale, keys, values, mask, self._inner_dropout)
        return heads.transpose(1, 2).flatten(2)

    def _run_feed_forward(self, hidden: Tensor) -> Tensor:
        return apply_feed_forward(hidden, self.expand, self.contract, self._inner_dropout)


def _split_heads(projected: Tensor, config: TransformerConfig) -> tuple[Tensor, ...]:
    """Split [N, T, projections × width] into one [N, heads, T, head width] tensor per projection."""
    unflattened = projected.unflatten(-1, (-1, config.heads, config.width // config.heads))
    return unflattened.permute(2, 0, 3, 1, 4).contiguous().unbind()


def _build_projection(width: int, projection_count: int = 1) -> nn.Linear:
    """Return `projection_count` square projections, fused into one linear layer and initialized separately."""
    linear = nn.Linear(width, projection_count * width, bias=False)
    for weight in linear.weight.detach().chunk(projection_count):
        nn.init.xavier_uniform_(weight)
    return linear


def _build_layer_norm(config: TransformerConfig) -> nn.LayerNorm:
    return nn.LayerNorm(config.width, eps=1e-6)
