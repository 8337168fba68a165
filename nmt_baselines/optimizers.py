"""The optimizers of the papers' presets, and Muon for the automatic configs."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from nmt_baselines.config import TrainingConfig
from nmt_baselines.models.base import Model

# Keller Jordan's quintic Newton-Schulz iteration, which moves every singular value to about 1 in five iterations.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
RATE_FACTOR_KEY = "rate_factor"  # an optional key of a parameter group, which multiplies its learning rate
_ADAM_UPDATE_RMS = 0.2  # Muon's update is scaled to Adam's typical RMS, so that both use one learning rate


def build_optimizers(model: Model, config: TrainingConfig, precision: str) -> list[torch.optim.Optimizer]:
    """Return optimizers that together hold each parameter of `model` exactly once."""
    parameters = dict(model.named_parameters())
    if config.optimiser in ("sgd", "nesterov"):
        nesterov = config.optimiser == "nesterov" and config.momentum > 0
        momentum = config.momentum if nesterov else 0.0
        options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": config.weight_decay}
        return [torch.optim.SGD(parameters.values(), config.rate, fused=True, **options)]  # type: ignore[arg-type]
    optimizers: list[torch.optim.Optimizer] = []
    if config.optimiser == "muon":
        embedding_names = [name for name, module in model.named_modules() if isinstance(module, nn.Embedding)]
        adam_prefixes = tuple(f"{name}." for name in (*embedding_names, "output"))
        hidden_matrix_names = [
            name for name, value in parameters.items() if _is_matrix(value) and not name.startswith(adam_prefixes)
        ]
        optimizers.append(Muon([parameters.pop(name) for name in hidden_matrix_names], config, precision))
    groups = [
        {
            "params": [value for value in parameters.values() if _is_matrix(value)],
            "weight_decay": config.weight_decay,
            RATE_FACTOR_KEY: config.embedding_rate_factor if config.optimiser == "muon" else 1.0,
        },
        {"params": [value for value in parameters.values() if not _is_matrix(value)], "weight_decay": 0.0},
    ]
    return [
        *optimizers,
        torch.optim.AdamW(groups, config.rate, (config.momentum, config.beta2), config.epsilon, fused=True),
    ]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with an orthogonalized update for each matrix. Matrices of one shape are batched.

    PyTorch's implementation always computes in bf16, which many CPUs lack, and processes one matrix at a time.
    """

    def __init__(self, matrices: list[nn.Parameter], config: TrainingConfig, precision: str) -> None:
        matrices_by_shape = defaultdict(list)
        for matrix in matrices:
            matrices_by_shape[matrix.shape].append(matrix)
        defaults = {"lr": config.rate, "momentum": config.momentum, "weight_decay": config.weight_decay}
        super().__init__([{"params": group} for group in matrices_by_shape.values()], defaults)
        self._dtype = torch.bfloat16 if precision == "bf16" else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["velocity"] = torch.zeros_like(gradients)
            state["velocity"].lerp_(gradients, 1 - group["momentum"])
            updates = _orthogonalize_matrices(gradients.lerp_(state["velocity"], group["momentum"]).to(self._dtype))
            step_size = group["lr"] * _ADAM_UPDATE_RMS * max(matrices[0].shape) ** 0.5
            if group["weight_decay"]:
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates.float().unbind(), alpha=-step_size)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Apply the Newton-Schulz iteration to [count, rows, columns], with the Gram matrix of the smaller dimension."""
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrices.shape[1] > matrices.shape[2]
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrices.mT @ matrices if is_tall else matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        matrices = matrices @ factor if is_tall else factor @ matrices
    return matrices


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and min(parameter.shape) > 1
