"""Resolution of a model name to a training config: a paper's preset, or one sized for the hardware and the budget."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from nmt_baselines.config import Budget, DecodingConfig, TrainingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.models import (
    ARCHITECTURES,
    ConvS2SConfig,
    MiniFormerConfig,
    ModelConfig,
    RnnConfig,
    TransformerConfig,
)
from nmt_baselines.presets import PRESETS, get_preset

DEFAULT_BUDGET = Budget(minutes=10)  # for automatic configs; a preset has its own number of epochs


class _ModelSize(NamedTuple):
    model_config: ModelConfig
    relative_cost: float  # CPU time per token, relative to the smallest Transformer


class _SizeTier(NamedTuple):
    min_tokens: float  # with fewer training tokens in the budget, a smaller model scores higher
    batch_tokens: int
    learning_rate_factor: float  # multiplies the architecture's learning rate


def _make_transformer_config(layers: int, width: int, feed_forward: int) -> TransformerConfig:
    return TransformerConfig(layers, layers, width, max(4, width // 64), feed_forward, position_scale=3.0)


def _make_rnn_config(width: int) -> RnnConfig:
    return RnnConfig(width, input_feeding=False, embedding_range=1.0)


def _make_convs2s_config(encoder_layers: int, decoder_layers: int, width: int) -> ConvS2SConfig:
    return ConvS2SConfig(((encoder_layers, width, 3),), ((decoder_layers, width, 3),), width, width)


_SIZE_TIERS = (
    _SizeTier(0, 1500, 1.0),
    _SizeTier(6e6, 3000, 0.7),
    _SizeTier(20e6, 6000, 0.5),
    _SizeTier(50e6, 12_000, 0.4),  # GPU only
)
_LEARNING_RATES = {"transformer": 5e-3, "rnn": 8e-3, "convs2s": 5e-3, "miniformer": 8e-3}
# One size per tier.
_MODEL_SIZES = {
    "transformer": (
        _ModelSize(_make_transformer_config(2, 128, 384), 1),
        _ModelSize(_make_transformer_config(3, 192, 576), 2.3),
        _ModelSize(_make_transformer_config(4, 256, 1024), 5),
        _ModelSize(_make_transformer_config(6, 512, 1024), 19),
    ),
    "rnn": (
        _ModelSize(_make_rnn_config(128), 1),
        _ModelSize(_make_rnn_config(256), 2.6),
        _ModelSize(_make_rnn_config(384), 5),
        _ModelSize(_make_rnn_config(512), 8),
    ),
    "convs2s": (
        _ModelSize(_make_convs2s_config(3, 2, 128), 1),
        _ModelSize(_make_convs2s_config(4, 3, 192), 2.2),
        _ModelSize(_make_convs2s_config(6, 4, 256), 4.4),
        _ModelSize(_make_convs2s_config(8, 6, 384), 11),
    ),
    "miniformer": (
        _ModelSize(MiniFormerConfig(128, 128), 0.8),
        _ModelSize(MiniFormerConfig(128, 256), 1.6),
        _ModelSize(MiniFormerConfig(256, 384), 3.4),
        _ModelSize(MiniFormerConfig(256, 512), 5),
    ),
}

# Throughputs are nominal, not measured at run time, so that a command always selects the same config and can resume.
_CORE_TOKENS_PER_SECOND = {"bf16": 16_000, "fp32": 5000}  # target tokens, at a relative cost of 1
_MAX_EFFECTIVE_CORES = 16
_GPU_TOKENS_PER_SECOND = 9.6e6  # the same on an H100, including padding
_MAX_GPU_STEPS_PER_SECOND = 80  # small models are bound by kernel launches
_MIN_STEPS_PER_EPOCH = 100  # limits the growth of the batch size on a GPU
_MAX_EFFECTIVE_EPOCHS = 30  # further epochs over a small corpus do not justify a larger model
_LARGE_CORPUS_TOKENS = 20e6  # from this many training tokens, rare words are frequent enough for a larger vocabulary
# (minimum epochs in the budget, dropout). Until the data repeats, dropout only slows learning.
_DROPOUT_BY_EPOCHS = ((0, 0.0), (3, 0.1), (12, 0.2), (30, 0.3))
_MEDIUM_CORPUS_TOKENS = 150_000  # from about 6,000 pairs, frequent words are learned faster as single subwords
# (minimum epochs in the budget, overrides of the Transformer's base config)
_REGULARIZATION_BY_EPOCHS = (
    (0, ""),
    (12, "dropout=0.1 word_dropout=0.1 weight_decay=0.3"),
    (30, "dropout=0.2 word_dropout=0.1 weight_decay=0.3 bidirectional_fraction=0.6"),
)
_NAME_ALIASES = {"RNN": "RNN_paper"}  # case-sensitive; a directory `RNN` would collide with `rnn` on macOS and Windows


def resolve_training_config(
    model_name: str, direction: str, budget: Budget, hardware: Hardware, corpus_tokens: int
) -> tuple[TrainingConfig, Budget]:
    """Return the newest of `list_config_versions`, and `budget` or its default."""
    configs, budget = list_config_versions(model_name, direction, budget, hardware, corpus_tokens)
    return configs[0], budget


def list_config_versions(
    model_name: str, direction: str, budget: Budget, hardware: Hardware, corpus_tokens: int
) -> tuple[list[TrainingConfig], Budget]:
    """Return the config for `model_name`, then any that stored runs of the same request can have, and the budget.

    `direction` is a string such as `en-vi`. `corpus_tokens` is the token count of the training data's longer side.
    """
    canonical_names = {name.lower(): name for name in (*ARCHITECTURES, *PRESETS)}
    if (name := _NAME_ALIASES.get(model_name) or canonical_names.get(model_name.lower())) is None:
        raise BaselineError(f"unknown model {model_name!r}: use {', '.join(canonical_names.values())}")
    if name in PRESETS:
        return [get_preset(name, direction)], budget
    budget = budget or DEFAULT_BUDGET
    base_config, epochs = _build_base_config(name, budget, hardware, corpus_tokens)
    return [_tune_config(base_config, epochs, corpus_tokens), base_config], budget


def _tune_config(config: TrainingConfig, epochs: float, corpus_tokens: int) -> TrainingConfig:
    """Add the settings that were selected on tst2012, for a budget of about `epochs` epochs."""
    overrides = ["embedding_rate_factor=3"]
    if corpus_tokens >= _MEDIUM_CORPUS_TOKENS:
        overrides.append(f"subwords={max(config.subwords, 8000)}")
    if config.architecture == "transformer":
        config = replace(config, decoding=replace(config.decoding, beam_threshold=1.5))
        overrides += ["distance_bias=1", "diagonal_bias=0.5"]
        overrides += next(
            text for min_epochs, text in reversed(_REGULARIZATION_BY_EPOCHS) if epochs >= min_epochs
        ).split()
    return config.with_overrides(overrides)


def _build_base_config(
    architecture: str, budget: Budget, hardware: Hardware, corpus_tokens: int
) -> tuple[TrainingConfig, float]:
    """Select the largest model size that `budget` trains on at least its tier's `min_tokens`, and estimate its epochs.

    Stored runs have this config without `_tune_config`, so a change here would train them again.
    """
    tiers: Sequence[_SizeTier] = _SIZE_TIERS[:-1]
    if hardware.device.type == "cuda":
        batch_tokens = min(_SIZE_TIERS[-1].batch_tokens * hardware.world_size, corpus_tokens // _MIN_STEPS_PER_EPOCH)
        tiers = [tier._replace(batch_tokens=max(tier.batch_tokens, batch_tokens)) for tier in _SIZE_TIERS]
    candidates = [
        (size, tier, _estimate_training_tokens(budget, size, tier, hardware, corpus_tokens))
        for size, tier in zip(_MODEL_SIZES[architecture], tiers, strict=False)
    ]
    size, tier, training_tokens = next(
        (size, tier, training_tokens)
        for size, tier, training_tokens in reversed(candidates)
        if min(training_tokens, _MAX_EFFECTIVE_EPOCHS * corpus_tokens) >= tier.min_tokens
    )
    epochs = training_tokens / corpus_tokens
    dropout = max(probability for min_epochs, probability in _DROPOUT_BY_EPOCHS if epochs >= min_epochs)
    config = TrainingConfig(
        name=architecture,
        model_config=replace(size.model_config, dropout=dropout),
        decoding=DecodingConfig(beam=5, penalty="f1", alpha=1.0),
        optimiser="muon",
        schedule="linear",
        rate=round(_LEARNING_RATES[architecture] * tier.learning_rate_factor, 6),
        epochs=1,
        batch_tokens=tier.batch_tokens,
        round_lengths=hardware.precision == "bf16",
        weight_decay=0.1,
        clip=1.0,
        smoothing=0.1,
        subwords=16_000 if min(training_tokens, corpus_tokens) >= _LARGE_CORPUS_TOKENS else 4000,
        target_side_only=True,
        max_length=100,
        validate_times=min(max(round(epochs / 5), 3), 10),
    )
    return config, epochs


def _estimate_training_tokens(
    budget: Budget, size: _ModelSize, tier: _SizeTier, hardware: Hardware, corpus_tokens: int
) -> float:
    """Estimate the number of tokens that a model of `size` processes within `budget`."""
    if not budget.minutes:
        return budget.steps * tier.batch_tokens if budget.steps else (budget.epochs or 0) * corpus_tokens
    seconds = 60 * budget.minutes
    if hardware.device.type == "cuda":
        compute_bound_throughput = _GPU_TOKENS_PER_SECOND * hardware.world_size / size.relative_cost
        return seconds * min(_MAX_GPU_STEPS_PER_SECOND * tier.batch_tokens, compute_bound_throughput)
    core_count = min(torch.get_num_threads() * hardware.world_size, _MAX_EFFECTIVE_CORES)
    return seconds * _CORE_TOKENS_PER_SECOND[hardware.precision] * core_count / size.relative_cost
