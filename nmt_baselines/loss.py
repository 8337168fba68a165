"""Fused output projection and cross-entropy, in chunks, so that the logits of a whole batch are never materialized."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmt_baselines.batches import Batch
from nmt_baselines.hardware import get_matmul_dtype
from nmt_baselines.models.base import LOGIT_BLOCK_SIZE, Model
from nmt_baselines.vocabulary import EOS_ID, PAD_ID, UNK_ID

# On a CPU, the logits of a chunk should fit the cache. A GPU is fastest with few, large kernels.
_CHUNK_TOKENS = {"cpu": 512, "cuda": 8192}


class ModelWithLoss(nn.Module):
    """A model and its loss, which DistributedDataParallel must wrap together.

    The output is the batch's summed negative log-likelihood. Its gradient is that of the label-smoothed loss.
    With `consistency`, training runs each pair twice under different dropout masks (R-Drop). The loss is then the mean
    of both passes, plus `consistency` times the mean of the two KL divergences between their predictions.
    """

    def __init__(
        self, model: Model, label_smoothing: float, word_dropout: float = 0.0, consistency: float = 0.0
    ) -> None:
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing
        self.word_dropout = word_dropout
        self.consistency = consistency

    def forward(self, batch: Batch) -> Tensor:
        pass_count = 2 if self.training and self.consistency else 1
        state = self.model.encode(self._apply_word_dropout(batch.source_ids.repeat(pass_count, 1)))
        features, _ = self.model.decode(self._apply_word_dropout(batch.decoder_input_ids.repeat(pass_count, 1)), state)
        weight, bias = self.model.get_output_layer()
        return (
            _ChunkedCrossEntropy.apply(
                features.reshape(pass_count, -1, features.shape[-1]).transpose(0, 1).flatten(0, 1),
                weight,
                bias,
                batch.target_ids.reshape(-1, 1).repeat(1, pass_count).flatten(),
                self.consistency if pass_count == 2 else 0.0,
                self.label_smoothing,
                torch.is_grad_enabled(),
            )
            / pass_count
        )

    def _apply_word_dropout(self, ids: Tensor) -> Tensor:
        """In training, replace each non-special id with UNK with probability `word_dropout`."""
        if not self.training or not self.word_dropout:
            return ids
        is_dropped = torch.rand(ids.shape, device=ids.device) < self.word_dropout
        return ids.masked_fill(is_dropped & (ids > EOS_ID), UNK_ID)


class _ChunkedCrossEntropy(torch.autograd.Function):
    """The forward pass also computes the gradients, while each chunk's logits exist. The backward pass scales them."""

    @staticmethod
    def forward(
        context: Any,
        features: Tensor,  # [tokens, width]
        weight: Tensor,  # [vocabulary size, width]
        bias: Tensor | None,  # [vocabulary size]
        target_ids: Tensor,  # [tokens]
        consistency: float,  # if set, rows 2i and 2i + 1 are two passes over one token
        label_smoothing: float,
        needs_gradients: bool,
    ) -> Tensor:
        device_type, dtype = features.device.type, get_matmul_dtype(weight)
        loss = weight.new_zeros(())
        vocabulary_size, padding = len(weight), -len(weight) % LOGIT_BLOCK_SIZE
        weight = functional.pad(weight, (0, 0, 0, padding))
        bias = None if bias is None else functional.pad(bias, (0, padding))
        feature_gradient, weight_gradient = torch.empty_like(features), torch.zeros_like(weight)
        bias_gradient = None if bias is None else torch.zeros_like(bias)
        features, weight, bias = features.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
        with torch.autocast(device_type, enabled=False):
            for start in range(0, len(target_ids), _CHUNK_TOKENS[device_type]):
                rows = slice(start, start + _CHUNK_TOKENS[device_type])
                chunk_ids = target_ids[rows, None]
                token_mask = (chunk_ids != PAD_ID).to(dtype)
                logits = functional.linear(features[rows], weight, bias)
                logit_differences = logits[::2] - logits[1::2] if consistency else None
                logits[:, vocabulary_size:] = -torch.inf
                probabilities = torch.softmax(logits, -1, out=logits)
                target_probabilities = probabilities.gather(1, chunk_ids).to(loss.dtype)
                loss -= (target_probabilities.clamp(min=1e-37).log() * token_mask).sum()
                if not needs_gradients:
                    continue
                uniform_mass = label_smoothing / vocabulary_size
                target_gradient = (target_probabilities - uniform_mass - 1 + label_smoothing).to(dtype)
                divergence_gradient = None
                if logit_differences is not None:
                    divergence_gradient = _compute_divergence_gradient(probabilities, logit_differences)
                logit_gradient = probabilities.sub_(uniform_mass).scatter_(1, chunk_ids, target_gradient)
                if divergence_gradient is not None:
                    logit_gradient.add_(divergence_gradient, alpha=consistency)
                feature_gradient[rows] = (logit_gradient @ weight) * token_mask
                weight_gradient += logit_gradient.T @ (features[rows] * token_mask)
                if bias_gradient is not None:
                    bias_gradient += (token_mask.T @ logit_gradient)[0]
        context.gradients = (
            feature_gradient,
            weight_gradient[:vocabulary_size],
            None if bias_gradient is None else bias_gradient[:vocabulary_size],
        )
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if gradient is None else gradient * scale for gradient in context.gradients), *[None] * 4


def _compute_divergence_gradient(probabilities: Tensor, logit_differences: Tensor) -> Tensor:
    """Return the gradient of KL(p ‖ q) + KL(q ‖ p) with respect to the logits, for the row pairs p and q.

    With d = logits of p - logits of q, it is p · (1 + d - E_p[d]) - q for p, and the same with -d for q.
    """
    gradient = torch.empty_like(probabilities)
    for index, sign in enumerate((1, -1)):
        own, other = probabilities[index::2], probabilities[1 - index :: 2]
        weighted = torch.mul(own, logit_differences, out=gradient[index::2])
        weighted.addcmul_(own, sign - weighted.sum(1, keepdim=True)).mul_(sign).sub_(other)
    return gradient
