"""The training loop, which is the same for all architectures."""

import logging
import math
import time
from collections.abc import MutableMapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from nmt_baselines.averaging import SnapshotStore
from nmt_baselines.batches import Batch, BatchSampler, EncodedSentences, copy_to_device
from nmt_baselines.config import Budget, DecodingConfig, TrainingConfig
from nmt_baselines.cuda_graphs import CudaGraphRunner
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.loss import ModelWithLoss
from nmt_baselines.optimizers import RATE_FACTOR_KEY, build_optimizers
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.records import LossRecord, PreprocessingRecord, TrainingRecord, ValidationRecord
from nmt_baselines.schedule import LearningRateSchedule
from nmt_baselines.storage import read_checkpoint, write_checkpoint
from nmt_baselines.translator import Translator
from nmt_baselines.vocabulary import UNK_ID

MODEL_FILE = "model.pt"
BEST_FILE = "best.pt"  # the best single checkpoint, if the final model is an average
STATE_FILE = "state.pt"
SNAPSHOT_DIRECTORY = "snapshots"

_LOSS_INTERVAL_STEPS = 25  # reading the loss synchronizes the host with the GPU
# A killed run loses at most `_SAVE_INTERVAL_SECONDS`. The interval grows if saves between validations would otherwise
# take more than `_MAX_SAVE_TIME_FRACTION` of the time.
_SAVE_INTERVAL_SECONDS = 30
_MAX_SAVE_TIME_FRACTION = 0.02


class _PrefixedLogger(logging.LoggerAdapter):
    def __init__(self, prefix: str) -> None:
        super().__init__(logging.getLogger(__name__))
        self._prefix = prefix

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[str, MutableMapping[str, Any]]:
        return f"{self._prefix}{msg}", kwargs


@dataclass(frozen=True)
class TrainingJob:
    dataset: PreparedDataset
    languages: tuple[str, str]  # source, target
    config: TrainingConfig
    budget: Budget
    seed: int = 1
    run_name: str = ""  # the prefix of log messages

    @property
    def logger(self) -> logging.LoggerAdapter:
        return _PrefixedLogger(f"{self.run_name}: " if self.run_name else "")

    def count_planned_steps(self) -> int:
        """Return the total number of steps. The budget must not be in minutes."""
        source, target, _ = self.dataset.load_training_pairs(self.languages, self.config)
        steps_per_epoch = len(BatchSampler(source, target, self.config, self.seed))
        return LearningRateSchedule(self.config, self.budget, steps_per_epoch).total_steps


@dataclass
class TrainerState:
    """With the weights and optimizer states, all that resuming needs. The field names are keys in `state.pt`."""

    steps: int = 0
    seconds: float = 0.0  # including validation and checkpointing
    step_seconds: float = 0.0  # excluding them
    target_tokens: int = 0
    best: float = -math.inf  # validation BLEU, or the negated validation loss
    best_step: int = 0
    validations_without_gain: int = 0
    unread_loss: float = 0.0  # accumulated since the last entry of `losses`
    unread_tokens: int = 0
    losses: list[LossRecord] = field(default_factory=list)
    validations: list[ValidationRecord] = field(default_factory=list)


class Trainer:
    """Trains `job` in `run_directory`, and resumes from its `state.pt` if that exists."""

    def __init__(self, job: TrainingJob, run_directory: Path, hardware: Hardware) -> None:
        self.job, self.run_directory, self.hardware, self.logger = job, run_directory, hardware, job.logger
        self.config = config = job.config
        dataset = job.dataset
        source, target, vocabulary = dataset.load_training_pairs(job.languages, config)
        self.sampler = BatchSampler(source, target, config, job.seed)
        self.schedule = LearningRateSchedule(config, job.budget, len(self.sampler))
        self.snapshots = SnapshotStore(run_directory / SNAPSHOT_DIRECTORY, config.averages, len(self.sampler))
        hardware.set_seed(job.seed)
        self.model = config.model_config.build_model(len(vocabulary), vocabulary.target_size).to(hardware.device)
        preprocessing = PreprocessingRecord(languages=list(job.languages), codes=dataset.codes, forms=dataset.forms)
        self.translator = Translator(self.model, config, vocabulary, preprocessing)
        self.optimizers = build_optimizers(self.model, config, hardware.precision)
        self.state = TrainerState()
        if (run_directory / STATE_FILE).exists():
            self._load_state()
        self.model_with_loss = ModelWithLoss(self.model, config.smoothing, config.word_dropout, config.consistency)
        self.ddp_model = DistributedDataParallel(self.model_with_loss) if hardware.world_size > 1 else None
        # DDP's gradient all-reduce is driven from Python, so a CUDA graph cannot capture it.
        self._uses_cuda_graphs = hardware.device.type == "cuda" and not self.ddp_model
        self._run_micro_batch = (
            CudaGraphRunner(self._accumulate_gradients) if self._uses_cuda_graphs else self._accumulate_gradients
        )
        self._device_loss = torch.zeros((), dtype=torch.float64, device=hardware.device)
        self._best_path = run_directory / (BEST_FILE if config.averages else MODEL_FILE)
        self._last_saved_step = self.state.steps
        self._next_save_seconds = self.state.seconds + _SAVE_INTERVAL_SECONDS

    def train(self) -> TrainingRecord:
        """Train until the budget or the patience is exhausted, and write the final model to the run directory."""
        state = self.state
        self.logger.info(f"{self.model.count_parameters():,} parameters, {len(self.sampler):,} steps per epoch")
        start_time = time.monotonic() - state.seconds
        while not self._is_finished():
            previous_progress, step_start_time = self._progress, time.monotonic()
            self._run_step()
            state.seconds = self.hardware.broadcast_scalar(time.monotonic() - start_time)
            should_validate = self._is_validation_due(previous_progress)
            should_save = should_validate or state.seconds >= self._next_save_seconds
            should_record_loss = should_validate or state.steps % _LOSS_INTERVAL_STEPS == 0
            if should_save or should_record_loss or state.steps == 1:
                self._read_loss(should_record_loss)
            state.step_seconds += time.monotonic() - step_start_time
            if should_validate:
                self._run_validation()
            if self.config.averages and self.hardware.is_main_process:
                self._update_snapshots()
            if should_save and not self._is_finished():
                self._save_state()
        return self._finish_training()

    @property
    def _progress(self) -> float:
        """The used fraction of the budget."""
        return self.schedule.compute_progress(self.state.steps, self.state.seconds)

    @property
    def _tokens_per_second(self) -> float:
        return self.state.target_tokens / max(self.state.step_seconds, 1e-9)

    def _run_step(self) -> None:
        """Run one optimizer step. The ranks partition one global batch, so the update is independent of their count."""
        hardware, device, config, state = self.hardware, self.hardware.device, self.config, self.state
        # A seed per step reproduces the dropout masks after resuming, without a stored generator state.
        hardware.set_seed(int(np.random.SeedSequence([self.job.seed, state.steps, hardware.rank]).generate_state(1)[0]))
        rows = self.sampler.get_rows(state.steps)
        reverse = state.steps % 2 == 1 and self._progress < config.bidirectional_fraction
        token_count = self.sampler.count_target_tokens(rows, reverse)
        if len(local_rows := rows[hardware.rank :: hardware.world_size]):
            micro_batches = np.array_split(local_rows, min(config.accumulate, len(local_rows)))
            loss_scale = hardware.world_size / (token_count if config.loss_per == "token" else len(rows))
        else:
            # A rank without sentences must still take part in the gradient all-reduce.
            micro_batches, loss_scale = [rows[:1]], 0.0
        self.model_with_loss.train()
        for micro_batch in micro_batches:
            with self.ddp_model.no_sync() if self.ddp_model and micro_batch is not micro_batches[-1] else nullcontext():
                scale = copy_to_device(np.array(loss_scale, np.float32), device)
                self._run_micro_batch(scale, *self.sampler.load_batch(micro_batch, device, reverse))
        if config.clip:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), config.clip, foreach=True)
        learning_rate = self.schedule.compute_learning_rate(state.steps, state.seconds)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get(RATE_FACTOR_KEY, 1)
            optimizer.step()
            # A CUDA graph accumulates into the gradient tensors that it captured.
            optimizer.zero_grad(set_to_none=not self._uses_cuda_graphs)
        state.steps += 1
        state.target_tokens += token_count
        state.unread_tokens += token_count

    def _accumulate_gradients(self, loss_scale: Tensor, *batch: Tensor) -> None:
        """Backpropagate the loss times `loss_scale`, and add the loss to `_device_loss` unless the scale is 0."""
        with self.hardware.autocast(self.hardware.precision):
            loss = (self.ddp_model or self.model_with_loss)(Batch(*batch))
        (loss * loss_scale).backward()
        self._device_loss += loss.detach() * loss_scale.sign()

    def _is_finished(self) -> bool:
        return self._progress >= 1 or 0 < self.config.patience <= self.state.validations_without_gain

    def _is_validation_due(self, previous_progress: float) -> bool:
        progress, validation_count = self._progress, self.config.validate_times
        if progress >= 1 or int(progress * validation_count + 1e-9) > int(previous_progress * validation_count + 1e-9):
            return True
        interval = self.config.validate_steps or (0 if validation_count else len(self.sampler))
        return interval > 0 and self.state.steps % interval == 0

    def _read_loss(self, should_record: bool) -> None:
        """Move `_device_loss` of all ranks into the state. With `should_record`, append the mean to `losses`."""
        state = self.state
        state.unread_loss += self.hardware.all_reduce_sum(self._device_loss)
        self._device_loss.zero_()
        self._require_finite_loss(state.unread_loss)
        if should_record:
            state.losses.append(LossRecord(step=state.steps, loss=state.unread_loss / state.unread_tokens))
            state.unread_loss, state.unread_tokens = 0.0, 0

    def _require_finite_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise BaselineError(
                f"training of {self.config.name} diverged: the loss is not finite at step {self.state.steps}. "
                f"Try a learning rate below {self.config.rate:g} with --set rate=R, or --precision fp32"
            )

    def _run_validation(self) -> None:
        hardware, state = self.hardware, self.state
        loss = hardware.broadcast_scalar(self._compute_validation_loss() if hardware.is_main_process else 0)
        self._require_finite_loss(loss)
        bleu = hardware.broadcast_scalar(self._compute_validation_bleu() if hardware.is_main_process else 0)
        state.validations.append(ValidationRecord(step=state.steps, seconds=state.seconds, bleu=bleu, loss=loss))
        score = bleu if self.config.select_by == "bleu" else -loss
        # Early in training, BLEU stays at 0 while the loss falls, so the loss breaks ties.
        has_lowest_loss = loss <= min(validation["loss"] for validation in state.validations)
        if score > state.best or (score == state.best and has_lowest_loss):
            state.best, state.best_step, state.validations_without_gain = score, state.steps, 0
            if hardware.is_main_process:
                self.translator.save(self._best_path)
        else:
            state.validations_without_gain += 1
        self.logger.info(
            f"{min(self._progress, 1):4.0%}  step {state.steps:,}, epoch {state.steps / len(self.sampler):.1f}, "
            f"{self._tokens_per_second:,.0f} tokens/s, loss {state.losses[-1]['loss']:.2f}; "
            f"{self.job.dataset.validation}: loss {loss:.2f}, greedy BLEU {bleu:.2f}"
        )

    @torch.no_grad()
    def _compute_validation_loss(self) -> float:
        """Return the mean negative log-likelihood per target token. Long pairs are truncated, never dropped."""
        vocabulary, lines = self.translator.vocabulary, self.job.dataset.sets[self.job.dataset.validation]
        source, target = (list(map(vocabulary.encode_subwords, lines[language])) for language in self.job.languages)
        target = [[index if index < vocabulary.target_size else UNK_ID for index in line] for line in target]
        config = replace(self.config, long_pairs="truncate")
        sampler = BatchSampler(EncodedSentences.from_lists(source), EncodedSentences.from_lists(target), config, seed=0)
        self.model_with_loss.eval()
        loss, token_count = 0.0, 0
        with self.hardware.autocast(self.hardware.precision):
            for rows in map(sampler.get_rows, range(len(sampler))):
                loss += self.model_with_loss(sampler.load_batch(rows, self.hardware.device)).item()
                token_count += sampler.count_target_tokens(rows)
        return loss / token_count

    def _compute_validation_bleu(self) -> float:
        dataset, (source, target) = self.job.dataset, self.job.languages
        lines = dataset.sets[dataset.validation][source]
        translations = self.translator.translate_subwords(lines, DecodingConfig(beam=1), self.hardware)
        return dataset.compute_bleu(dataset.validation, target, [translation.text for translation in translations])

    def _update_snapshots(self) -> None:
        state = self.state
        may_stop_early = self.config.patience and state.validations_without_gain + 2 >= self.config.patience
        remaining_steps = 0 if may_stop_early else state.steps * (1 / max(self._progress, 1e-9) - 1)
        if self._is_finished() or self.snapshots.is_snapshot_due(state.steps, remaining_steps):
            self.snapshots.save_snapshot(self.model, state.steps)
            self.snapshots.prune_snapshots(state.steps, self._last_saved_step + 1)

    def _save_state(self) -> None:
        start_time = time.monotonic()
        if self.hardware.is_main_process:
            checkpoint = {
                "weights": self.model.state_dict(),
                "optimisers": [optimizer.state_dict() for optimizer in self.optimizers],
                "progress": asdict(self.state),
            }
            write_checkpoint(self.run_directory / STATE_FILE, checkpoint)
        save_seconds = self.hardware.broadcast_scalar(time.monotonic() - start_time)
        self._last_saved_step = self.state.steps
        interval_seconds = max(_SAVE_INTERVAL_SECONDS, save_seconds / _MAX_SAVE_TIME_FRACTION)
        self._next_save_seconds = self.state.seconds + interval_seconds

    def _load_state(self) -> None:
        checkpoint = read_checkpoint(self.run_directory / STATE_FILE)
        self.model.load_state_dict(checkpoint["weights"])
        for optimizer, optimizer_state in zip(self.optimizers, checkpoint["optimisers"], strict=True):
            optimizer.load_state_dict(optimizer_state)
        self.state = TrainerState(**checkpoint["progress"])
        self.logger.info(f"resuming after step {self.state.steps:,}")

    def _finish_training(self) -> TrainingRecord:
        """Write the averaged models, the first as `model.pt`, and return the record of the run."""
        state = self.state
        averaged_steps = {}
        for index, averaging in enumerate(self.config.averages if self.hardware.is_main_process else ()):
            averaged_steps[str(averaging)] = steps = self.snapshots.list_steps(averaging, state.steps)
            if len(steps) < averaging.count:
                self.logger.warning("%s: only %d checkpoint(s) are available to average", averaging, len(steps))
            self.snapshots.load_average(self.model, steps)
            self.translator.save(self.run_directory / (f"{averaging}.pt" if index else MODEL_FILE))
        return TrainingRecord(
            parameters=self.model.count_parameters(),
            hardware=self.hardware.description,
            steps=state.steps,
            epochs=state.steps / len(self.sampler),
            seconds=state.seconds,
            target_tokens_per_second=self._tokens_per_second,
            long_pairs_dropped=self.sampler.dropped_pair_count,
            stopped_early=self._progress < 1,
            best_step=state.best_step,
            averaged_steps=averaged_steps,
            losses=state.losses,
            validations=state.validations,
        )
