"""Checks a model on a GPU against the CPU, then trains it (9 minutes by default), times it and scores it.

It requires only PyTorch, NumPy and sacreBLEU: run `python -m benchmarks.gpu` from the repository root.
Without a GPU, it runs the same steps on the CPU.
"""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from nmt_baselines.batches import Batch, BatchSampler
from nmt_baselines.cuda_graphs import CudaGraphRunner
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.loss import ModelWithLoss
from nmt_baselines.standalone import run_command, train_and_score
from nmt_baselines.training import MODEL_FILE, TrainingJob
from nmt_baselines.translator import Translator

CPU = Hardware(torch.device("cpu"), "fp32")
CHECKED_PAIR_COUNT = 16
CHECKED_LINE_COUNT = 32
# The fp32 tolerance allows for cuDNN's TF32, which has a 10-bit mantissa. bf16 has 7 bits.
MAX_RELATIVE_ERRORS = {"fp32": 0.01, "bf16": 0.1}
# Rounding changes a near-tie in a few lines, whereas a bug in the search changes almost all lines.
MIN_AGREEMENT_RATIO = 0.5


def check_train_and_score(job: TrainingJob, run_directory: Path, hardware: Hardware) -> dict[str, object]:
    if hardware.world_size > 1:
        raise BaselineError("this benchmark measures one device: run it without torchrun")
    errors_by_precision = {
        precision: compute_relative_errors(job, replace(hardware, requested_precision=precision))
        for precision in dict.fromkeys(("fp32", hardware.precision))
    }
    for precision, errors in errors_by_precision.items():
        if not all(error <= MAX_RELATIVE_ERRORS[precision] for error in errors.values()):
            raise BaselineError(f"in {precision}, {hardware.device} differs from the CPU by {errors}")
    results = train_and_score(job, run_directory, hardware)
    agreement_ratio = compute_agreement_ratio(job, run_directory, hardware)
    if agreement_ratio < MIN_AGREEMENT_RATIO:
        raise BaselineError(f"only {agreement_ratio:.0%} of the translations on {hardware.device} equal the CPU's")
    return results | {"relative_errors": errors_by_precision, "translations_as_on_cpu": agreement_ratio}


def compute_relative_errors(job: TrainingJob, hardware: Hardware) -> dict[str, float]:
    """Compare the loss and the gradient with the CPU's, for the same initial weights and pairs, without dropout."""
    dropout_names = [name for name in job.config.get_setting_types() if name.endswith("dropout")]
    config = job.config.with_overrides([f"{name}=0" for name in dropout_names])
    source, target, vocabulary = job.dataset.load_training_pairs(job.languages, config)
    # Pairs from several batches differ in length, so padding is checked too.
    sampler = BatchSampler(source, target, config, job.seed)
    rows = np.array([sampler.get_rows(step)[0] for step in range(CHECKED_PAIR_COUNT)])
    CPU.set_seed(job.seed)
    model = config.model_config.build_model(len(vocabulary), vocabulary.target_size)

    def compute_loss_and_gradient(backend: Hardware) -> tuple[Tensor, Tensor]:
        model_with_loss = ModelWithLoss(deepcopy(model), config.smoothing, consistency=config.consistency).to(
            backend.device
        )
        static_loss = torch.zeros((), device=backend.device)

        def compute_gradients(*batch: Tensor) -> None:
            model_with_loss.zero_grad(set_to_none=False)
            with backend.autocast(backend.precision):
                loss = model_with_loss(Batch(*batch))
            loss.backward()
            static_loss.copy_(loss.detach())

        run_step = CudaGraphRunner(compute_gradients) if backend.device.type == "cuda" else compute_gradients
        batch = sampler.load_batch(rows, backend.device)
        # As in training, the measured step replays a graph that was captured on other sentences.
        for source_ids in (batch.source_ids.flip(0), batch.source_ids.flip(0), batch.source_ids):
            run_step(*batch._replace(source_ids=source_ids))
        gradient = parameters_to_vector(parameter.grad for parameter in model_with_loss.parameters())
        return static_loss.cpu(), gradient.cpu()

    values = zip(("loss", "gradient"), compute_loss_and_gradient(CPU), compute_loss_and_gradient(hardware), strict=True)
    return {name: float((actual - expected).norm() / expected.norm()) for name, expected, actual in values}


def compute_agreement_ratio(job: TrainingJob, run_directory: Path, hardware: Hardware) -> float:
    """Return the fraction of the first validation lines whose translations on `hardware` and the CPU are equal."""
    lines = job.dataset.sets[job.dataset.validation][job.languages[0]][:CHECKED_LINE_COUNT]
    model_path = run_directory / MODEL_FILE
    expected, actual = (
        Translator.load(model_path, backend.device).translate_subwords(lines, job.config.decoding, backend)
        for backend in (CPU, hardware)
    )
    return sum(first == second for first, second in zip(expected, actual, strict=True)) / len(lines)


if __name__ == "__main__":
    run_command(check_train_and_score, "python -m benchmarks.gpu", __doc__, default_minutes=9)
