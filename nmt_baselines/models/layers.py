"""Dropout, attention, feed-forward and LSTM layers for all architectures. `base` defines the shape letters."""

import warnings
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmt_baselines.hardware import has_native_bf16
from nmt_baselines.models.base import DecoderState
from nmt_baselines.vocabulary import PAD_ID

_GATE_SATURATION = 1e4  # a pre-activation at which a sigmoid is exactly 0 or 1
_WIDTH_ALIGNMENT = 8  # GPU matrix multiplication is fastest when widths are multiples of this


def apply_dropout(values: Tensor, dropout_probability: float, training: bool) -> Tensor:
    if not training or not dropout_probability:
        return values
    if values.is_cuda:
        return functional.dropout(values, dropout_probability)
    return values * _sample_keep_mask(values, dropout_probability).mul_(1 / (1 - dropout_probability))


def apply_feed_forward(hidden: Tensor, expand: nn.Linear, contract: nn.Linear, dropout_probability: float) -> Tensor:
    """Compute `contract(dropout(relu(expand(hidden))))`, with dropout and ReLU in place."""
    activations, weight = expand(hidden.flatten(0, -2)), contract.weight
    if dropout_probability:
        # The mask can bypass autograd, since the ReLU passes no gradient through a zero.
        activations.detach().mul_(_sample_keep_mask(activations, dropout_probability))
        weight = weight / (1 - dropout_probability)
    return functional.linear(activations.relu_(), weight, contract.bias).view(hidden.shape)


def _sample_keep_mask(values: Tensor, dropout_probability: float) -> Tensor:
    """Return a tensor like `values` whose elements are 0 with `dropout_probability`, and otherwise 1."""
    if values.is_cuda:
        return torch.empty_like(values).bernoulli_(1 - dropout_probability)
    # PyTorch samples one number per element on a single core. One byte from NumPy's SFC64 is much faster.
    rng = np.random.Generator(np.random.SFC64(torch.randint(2**62, (1,)).numpy()))
    random_bytes = torch.from_numpy(rng.bit_generator.random_raw(-(-values.numel() // 8))).view(torch.uint8)
    # Stochastic rounding of the threshold makes the expected probability exact.
    max_kept_byte = 255 - min(int(dropout_probability * 256 + rng.random()), 255)
    return random_bytes[: values.numel()].view(values.shape).le_(max_kept_byte).to(values.dtype)


def build_padding_mask(source_ids: Tensor) -> Tensor:
    """Return an additive attention mask, [B, 1, S], that is -inf at padding."""
    return torch.where(source_ids == PAD_ID, -torch.inf, 0.0)[:, None]


def compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout_probability: float = 0.0
) -> Tensor:
    """Compute `softmax(queries · keys + mask) · values` over the last two dimensions. The caller scales `queries`."""
    if queries.is_cuda and queries.ndim == 4:
        mask = None if mask is None else mask.to(queries.dtype)
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_probability, scale=1.0)
    # At sentence lengths, PyTorch's fused CPU kernel is no faster in fp32 and four times slower in bf16.
    scores = queries @ keys.transpose(-1, -2)
    if mask is not None:
        scores = scores + mask  # also promotes to fp32, in which a short softmax is several times faster
    return apply_dropout(scores.softmax(-1), dropout_probability, training=True) @ values


def compute_cross_attention(queries: Tensor, state: DecoderState) -> Tensor:
    """Single-head attention of `queries`, [N, T, width], over the encoder outputs `keys`, `values` and `mask`."""
    keys, values, mask = (state.encoder_outputs[name] for name in ("keys", "values", "mask"))
    return state.map_by_sentence(lambda folded: compute_attention(folded, keys, values, mask), queries)


class Lstm(nn.LSTMCell):
    """One unidirectional layer of width H. Sequences run in the fused kernels of cuDNN or oneDNN."""

    def decode_sequence(self, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Run over `inputs`, [N, T, input width]. Return the outputs, [N, T, H], and the last cell state, [N, H]."""
        if inputs.shape[1] == 1:
            hidden, cell = self(inputs[:, 0], (hidden, cell))
            return hidden[:, None], cell
        return self._run_fused_kernel(inputs, hidden, cell, self.weight_ih)

    def encode_sequence(
        self, inputs: Tensor, source_ids: Tensor, hidden: Tensor, cell: Tensor, reverse: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run over the unpadded part of `inputs`, [B, S, input width].

        Return the outputs, [B, S, H], and the final hidden and cell states, each [B, H].

        Packed sequences would halve the speed on a CPU and synchronize a GPU. Instead, an extra input at padded
        positions saturates the input gate at 0 and the forget gate at 1, which preserves the cell state.
        """
        is_padding = source_ids == PAD_ID
        rows = torch.arange(len(source_ids), device=source_ids.device)
        last_positions = (~is_padding).sum(1) - 1
        if reverse:
            positions = torch.arange(source_ids.shape[1], device=source_ids.device)
            reversed_positions = torch.where(is_padding, positions, last_positions[:, None] - positions)[..., None]
            inputs = inputs.gather(1, reversed_positions.expand_as(inputs))
        padding_weight = self.weight_ih.new_zeros(4, self.hidden_size, _WIDTH_ALIGNMENT)  # input, forget, cell, output
        padding_weight[0], padding_weight[1] = -_GATE_SATURATION, _GATE_SATURATION
        inputs = torch.cat([inputs, is_padding[..., None].expand(-1, -1, _WIDTH_ALIGNMENT).to(inputs.dtype)], -1)
        input_weight = torch.cat([self.weight_ih, padding_weight.flatten(0, 1)], 1)
        outputs, cell = self._run_fused_kernel(inputs, hidden, cell, input_weight)
        hidden = outputs[rows, last_positions]
        return outputs.gather(1, reversed_positions.expand_as(outputs)) if reverse else outputs, hidden, cell

    def _run_fused_kernel(
        self, inputs: Tensor, hidden: Tensor, cell: Tensor, input_weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights = [input_weight, self.weight_hh, self.bias_ih, self.bias_hh]
        initial_state = [state[None].to(input_weight.dtype).contiguous() for state in (hidden, cell)]
        # Autocast can pass fp16 to cuDNN, whose small gradients underflow without loss scaling. With fp32 it uses TF32.
        # oneDNN has no bf16 LSTM for older CPUs.
        use_fp32 = inputs.is_cuda or not has_native_bf16(inputs.device)
        precision_context = torch.autocast(inputs.device.type, enabled=False) if use_fp32 else nullcontext()
        with warnings.catch_warnings(), precision_context:
            # cuDNN copies the weights into one buffer on each call, which is cheap compared with a batch.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
            inputs = inputs.to(input_weight.dtype)
            outputs, _, cells = torch.lstm(
                inputs, initial_state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, True
            )
        return outputs, cells[0]
