"""Typed records of stored files. Their keys are part of the file format, and fingerprints hash them."""

from typing import Any, NotRequired, TypedDict

# The output of `TrainingConfig.to_dict`, which `TrainingConfig.from_dict` parses. Its keys depend on the architecture.
SerializedConfig = dict[str, Any]


class BudgetRecord(TypedDict):
    minutes: float | None
    steps: int | None
    epochs: float | None


class LossRecord(TypedDict):
    step: int
    loss: float  # mean negative log-likelihood per target token since the previous record


class ValidationRecord(TypedDict):
    step: int
    seconds: float
    bleu: float  # with greedy decoding
    loss: float


class TrainingSummary(TypedDict):
    """The `training` value of a run in `results.json`."""

    hardware: str
    steps: int
    epochs: float
    seconds: float  # includes validation and checkpointing
    target_tokens_per_second: float  # excludes padding, validation and checkpointing
    long_pairs_dropped: int
    stopped_early: bool
    best_step: int
    averaged_steps: dict[str, list[int]]  # by averaging label, such as `average8@3`
    losses: list[LossRecord]
    validations: list[ValidationRecord]


class TrainingRecord(TrainingSummary):
    """The `training` value of `run.json`."""

    parameters: int


class RunSettings(TypedDict):
    """The inputs of a run's fingerprint."""

    data: str  # the fingerprint of the prepared dataset
    languages: list[str]  # source, target
    recipe: SerializedConfig
    budget: BudgetRecord
    seed: int
    precision: str


class RunRecord(RunSettings):
    """The content of `run.json`."""

    fingerprint: str
    training: NotRequired[TrainingRecord]  # present once training has finished


class TextFormatRecord(TypedDict):
    """The normalization of one language's training text. This package stores it and never interprets it."""

    language: str
    tokenised: bool
    escaped: bool
    truecased: bool
    tones: Any  # corpuskit's name for a Vietnamese tone placement, or None


class PreprocessingRecord(TypedDict):
    """The `text` value of `model.pt`."""

    languages: list[str]  # source, target
    codes: str  # BPE merges in subword-nmt's format
    forms: dict[str, TextFormatRecord]  # by language
