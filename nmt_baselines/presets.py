"""Presets from Phan-Vu et al. (2019) and from Wu and Xing. docs/models.md lists how ambiguities are resolved."""

from dataclasses import replace

from nmt_baselines.config import AveragingConfig, DecodingConfig, TrainingConfig
from nmt_baselines.models import ConvS2SConfig, MiniFormerConfig, RnnConfig, TransformerConfig
from nmt_baselines.models.convs2s import BlockSpecs

_RNN = TrainingConfig(
    name="RNN_paper",
    model_config=RnnConfig(width=1024, dropout=0.15),
    decoding=DecodingConfig(beam=10),
    optimiser="sgd",
    schedule="anneal",
    rate=1.0,
    anneal_after=10,
    anneal_factor=0.5,
    epochs=32,
    batch_tokens=1280,
    clip=5.0,
    loss_per="sentence",
    long_pairs="truncate",
    validate_steps=1000,
)

_B_BASE = TrainingConfig(
    name="B_base",
    model_config=ConvS2SConfig(((4, 256, 3),), ((3, 256, 3),), embedding=256, output_width=256, dropout=0.1),
    decoding=DecodingConfig(beam=10, penalty="f2", alpha=1.0),
    optimiser="nesterov",
    momentum=0.99,
    schedule="anneal",
    rate=0.25,
    anneal_after=24,
    anneal_factor=0.1,
    min_rate=1e-5,
    epochs=32,
    batch_tokens=4000,
    clip=0.1,
    smoothing=0.1,
    validate_steps=1000,
)

_MINI_FORMER = TrainingConfig(
    name="Mini-Former",
    model_config=MiniFormerConfig(),
    decoding=DecodingConfig(beam=5),
    optimiser="adam",
    beta2=0.999,
    epsilon=1e-8,
    schedule="constant",
    rate=0.001,
    epochs=10,
    batch_sentences=32,
    clip=5.0,
    max_length=32,
    select_by="loss",
    patience=5,
)


def _make_convs2s_preset(name: str, blocks: BlockSpecs, embedding: int, output_width: int) -> TrainingConfig:
    model_config = ConvS2SConfig(blocks, blocks, embedding, output_width, dropout=0.15)
    return replace(
        _B_BASE, name=name, model_config=model_config, rate=0.5, anneal_after=50, anneal_factor=0.2, epochs=64
    )


def _make_transformer_preset(
    name: str, layers: int, width: int, heads: int, dropout: float, warmup_steps: int, batch_tokens: int
) -> TrainingConfig:
    return TrainingConfig(
        name=name,
        model_config=TransformerConfig(layers, layers, width, heads, 4 * width, dropout, inner_dropout=0.1),
        decoding=DecodingConfig(beam=5, penalty="f1", alpha=0.6),
        optimiser="adam",
        schedule="inverse_sqrt",
        rate=(width * warmup_steps) ** -0.5,
        warmup_steps=warmup_steps,
        epochs=64,
        batch_tokens=batch_tokens,
        smoothing=0.1,
        validate_steps=1000,
    )


_C2 = _make_transformer_preset(
    "C2", layers=8, width=1024, heads=16, dropout=0.15, warmup_steps=16_000, batch_tokens=2048
)

PRESETS = {
    config.name: config
    for config in (
        _RNN,
        _B_BASE,
        _make_convs2s_preset("B1", ((4, 512, 3), (2, 1024, 3), (1, 2048, 1)), 384, 384),
        _make_convs2s_preset("B2", ((9, 512, 3), (4, 1024, 3), (2, 2048, 1)), 768, 512),
        _make_convs2s_preset("B3", ((8, 512, 3), (4, 1024, 3), (2, 2048, 1), (1, 4096, 1)), 768, 768),
        _make_transformer_preset(
            "C_base", layers=2, width=256, heads=4, dropout=0.1, warmup_steps=4000, batch_tokens=4096
        ),
        _make_transformer_preset(
            "C1", layers=6, width=512, heads=16, dropout=0.15, warmup_steps=16_000, batch_tokens=4096
        ),
        _C2,
        replace(_C2, name="Combined", decoding=DecodingConfig(5, "f1", 1.5), averages=(AveragingConfig(8, 3.0),)),
        _MINI_FORMER,
    )
}


def get_preset(name: str, direction: str) -> TrainingConfig:
    """Return the preset `name`. The paper trains its RNN for fewer epochs in the vi-en `direction`."""
    if name == _RNN.name and direction == "vi-en":
        return replace(_RNN, epochs=20)
    return PRESETS[name]
