"""The configuration of training and decoding.

Field names are `--set` names and keys of `run.json` and `model.pt`. The run fingerprint hashes them, so renaming a
field would retrain every stored run.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from nmt_baselines.errors import BaselineError
from nmt_baselines.models import ARCHITECTURES, ModelConfig
from nmt_baselines.records import BudgetRecord, SerializedConfig

# The longest translation of a source of this length still fits the position embeddings of ConvS2S.
MAX_SOURCE_LENGTH = 500
_DEFAULT_AVERAGING_PERCENT = 3  # as in Phan-Vu et al.
# The values that disable these settings. They are not serialized, so that the fingerprints of stored runs stay valid.
_OMITTED_VALUES = {
    "bpe_dropout": 0,
    "consistency": 0,
    "bidirectional_fraction": 0,
    "embedding_rate_factor": 1,
    "distance_bias": 0,
    "diagonal_bias": 0,
    "beam_threshold": 0,
}


@dataclass(frozen=True)
class Budget:
    """The training duration of one model. If no field is set, the training config determines it."""

    minutes: float | None = None
    steps: int | None = None
    epochs: float | None = None

    def __post_init__(self) -> None:
        values = [value for value in (self.minutes, self.steps, self.epochs) if value is not None]
        if len(values) > 1:
            raise BaselineError("pass only one of --minutes, --steps and --epochs")
        if values and not 0 < values[0] < math.inf:
            raise BaselineError(f"--minutes, --steps and --epochs must be positive and finite, got {values[0]}")

    def __bool__(self) -> bool:
        return bool(self.minutes or self.steps or self.epochs)

    def to_record(self) -> BudgetRecord:
        return BudgetRecord(minutes=self.minutes, steps=self.steps, epochs=self.epochs)


@dataclass(frozen=True)
class DecodingConfig:
    beam: int = 5  # beam size
    penalty: Literal["f1", "f2"] = "f1"  # length penalty function
    alpha: float = 0.0  # length penalty exponent
    beam_threshold: float = 0.0  # prune hypotheses whose log-probability is this far below the best; 0 disables it

    def __post_init__(self) -> None:
        if not 1 <= self.beam <= 1000:
            raise BaselineError(f"the beam size must be 1 to 1000, got {self.beam}")
        if self.penalty not in ("f1", "f2") or not 0 <= self.alpha <= 10:
            raise BaselineError("the length penalty must be f1:ALPHA or f2:ALPHA, with ALPHA from 0 to 10")

    def __str__(self) -> str:
        return f"beam{self.beam}-{self.penalty}-{self.alpha:g}"

    def compute_length_penalty(self, length: Any) -> Any:
        """Return the divisor of a hypothesis's log-probability. `length` is a number or a tensor, and includes EOS.

        The paper's f2 is (1 + |Y|) ^ α with |Y| excluding EOS, as in fairseq. Its f1 includes EOS, as in tensor2tensor.
        """
        return ((5 + length) / 6 if self.penalty == "f1" else length) ** self.alpha

    def with_overrides(self, beam: int | None = None, length_penalty: str | None = None) -> "DecodingConfig":
        """`length_penalty` is `f1:0.6`, `f2:1`, or only an exponent, which keeps the current function."""
        overrides: dict[str, Any] = {} if beam is None else {"beam": beam}
        if length_penalty is not None:
            function, _, alpha = length_penalty.strip().rpartition(":")
            try:
                overrides |= {"penalty": function or self.penalty, "alpha": float(alpha)}
            except ValueError:
                raise BaselineError(f"invalid length penalty {length_penalty!r}: expected f1:0.6 or f2:1") from None
        return replace(self, **overrides)


@dataclass(frozen=True)
class AveragingConfig:
    """Average the weights of the last `count` checkpoints, at an interval of `percent` of an epoch."""

    count: int
    percent: float

    def __str__(self) -> str:
        return f"average{self.count}@{self.percent:g}"

    def compute_interval(self, steps_per_epoch: int) -> int:
        """Return the number of steps between checkpoints."""
        return max(1, round(self.percent / 100 * steps_per_epoch))

    @classmethod
    def from_string(cls, text: str) -> "AveragingConfig":
        """Parse `8@3`, `8@3%`, or `8`, which has the default interval."""
        count, _, percent = text.strip().removesuffix("%").partition("@")
        try:
            averaging = cls(int(count), float(percent or _DEFAULT_AVERAGING_PERCENT))
            if averaging.count >= 2 and 0 < averaging.percent < math.inf:
                return averaging
        except ValueError:
            pass
        raise BaselineError(f"invalid averaging {text!r}: expected a value such as 8@3 (8 checkpoints, 3% of an epoch)")


@dataclass(frozen=True)
class TrainingConfig:
    name: str
    model_config: ModelConfig  # stored under the key `shape`
    decoding: DecodingConfig
    optimiser: Literal["sgd", "nesterov", "adam", "muon"]
    schedule: Literal["constant", "anneal", "inverse_sqrt", "linear"]
    rate: float  # peak learning rate
    epochs: int  # training duration if there is no budget
    batch_tokens: int = 0  # sentence count × padded length of the longer side
    batch_sentences: int = 0  # overrides `batch_tokens` if set
    # Pad to a few fixed lengths. oneDNN compiles a bf16 kernel per shape, which can take longer than a small matmul.
    round_lengths: bool = False
    accumulate: int = 1  # micro-batches per step (gradient accumulation)
    warmup_steps: int = 1  # inverse_sqrt schedule
    warmup_share: float = 0.05  # linear schedule: warmup as a fraction of the budget
    anneal_after: int = 0  # anneal schedule: each later epoch multiplies the learning rate by `anneal_factor`
    anneal_factor: float = 1.0
    min_rate: float = 0.0  # anneal schedule: training ends before the learning rate falls below this
    momentum: float = 0.9
    beta2: float = 0.98
    epsilon: float = 1e-9
    weight_decay: float = 0.0
    clip: float = 0.0  # maximum gradient norm; 0 disables clipping
    smoothing: float = 0.0  # label smoothing
    word_dropout: float = 0.0  # probability of replacing an encoder or decoder input with UNK
    bpe_dropout: float = 0.0  # probability of undoing each BPE merge, resampled at each epoch
    consistency: float = 0.0  # R-Drop: the weight of the symmetric KL divergence between two passes
    bidirectional_fraction: float = 0.0  # in this first fraction of the budget, every other batch is reversed
    embedding_rate_factor: float = 1.0  # Muon only: multiplies the learning rate of embeddings and the output layer
    loss_per: Literal["token", "sentence"] = "token"  # loss normalization
    subwords: int = 20_000  # BPE vocabulary size
    target_side_only: bool = False  # compute logits only for subwords that occur in the target side
    max_length: int = 70  # in subwords
    long_pairs: Literal["drop", "truncate"] = "drop"
    # Validation runs every `validate_steps` steps and `validate_times` times per budget; if both are 0, every epoch.
    validate_steps: int = 0
    validate_times: int = 0
    select_by: Literal["bleu", "loss"] = "bleu"  # validation metric for checkpoint selection
    patience: int = 0  # early stopping after this many validations without improvement; 0 disables it
    averages: tuple[AveragingConfig, ...] = ()  # the first, if any, is the final model

    def __post_init__(self) -> None:
        if not (self.batch_tokens or self.batch_sentences):
            raise ValueError("batch_tokens or batch_sentences must be set")
        if self.max_length > MAX_SOURCE_LENGTH:
            raise ValueError(f"max_length must be at most {MAX_SOURCE_LENGTH}")

    @property
    def architecture(self) -> str:
        return next(name for name, config_type in ARCHITECTURES.items() if isinstance(self.model_config, config_type))

    def to_dict(self) -> SerializedConfig:
        values = {"shape" if name == "model_config" else name: value for name, value in asdict(self).items()}
        for section in (values, values["shape"], values["decoding"]):
            for name, omitted_value in _OMITTED_VALUES.items():
                if section.get(name) == omitted_value:
                    del section[name]
        return {"architecture": self.architecture, **values}

    @classmethod
    def from_dict(cls, serialized: SerializedConfig) -> "TrainingConfig":
        values = dict(serialized)
        config_type = ARCHITECTURES[values.pop("architecture")]
        model_values = {name: _convert_lists_to_tuples(value) for name, value in values.pop("shape").items()}
        values["model_config"] = config_type(**model_values)
        values["decoding"] = DecodingConfig(**values["decoding"])
        values["averages"] = tuple(AveragingConfig(**averaging) for averaging in values["averages"])
        return cls(**values)

    def get_setting_types(self) -> dict[str, Any]:
        """Return the type of each field that `with_overrides` accepts."""
        excluded = ("name", "model_config", "decoding", "averages")
        training_fields = [field for field in fields(self) if field.name not in excluded]
        return {field.name: field.type for field in (*fields(self.model_config), *training_fields)}

    def with_overrides(self, assignments: Sequence[str]) -> "TrainingConfig":
        """Return a copy with `assignments`, such as `dropout=0.3`, applied to it or to its `model_config`."""
        setting_types = self.get_setting_types()
        overrides = {}
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            if name not in setting_types:
                raise BaselineError(f"{self.name} has no setting {name!r}; it has {', '.join(setting_types)}")
            overrides[name] = _parse_setting(name, text, setting_types[name])
        model_overrides = {
            field.name: overrides.pop(field.name) for field in fields(self.model_config) if field.name in overrides
        }
        try:
            return replace(self, model_config=replace(self.model_config, **model_overrides), **overrides)
        except (TypeError, ValueError) as error:
            raise BaselineError(f"invalid settings for {self.name}: {error}") from error


_FRACTION_SETTINGS = {"dropout", "inner_dropout", "word_dropout", "smoothing", "momentum", "beta2", "warmup_share"}
_FRACTION_SETTINGS |= {"bpe_dropout", "bidirectional_fraction"}
# Integer settings that 0 disables.
_OPTIONAL_SETTINGS = {"batch_tokens", "batch_sentences", "anneal_after", "validate_steps", "validate_times", "patience"}


def _parse_setting(name: str, text: str, setting_type: Any) -> Any:
    if get_origin(setting_type) is Literal:
        if text not in get_args(setting_type):
            raise BaselineError(f"{name} must be one of {', '.join(get_args(setting_type))}, got {text!r}")
        return text
    try:
        value = _convert_lists_to_tuples(json.loads(text.lower()))
    except ValueError:
        value = None
    if setting_type is int:
        minimum = 0 if name in _OPTIONAL_SETTINGS else 1
        is_valid, expected = type(value) is int and value >= minimum, f"an integer of at least {minimum}"
    elif setting_type is float:
        limit = 1 if name in _FRACTION_SETTINGS else math.inf
        is_valid, expected = type(value) in (int, float) and 0 <= value < limit, f"at least 0 and below {limit}"
    elif setting_type is bool:
        is_valid, expected = type(value) is bool, "true or false"
    else:
        is_valid, expected = type(value) is tuple, "a list"
    if not is_valid:
        raise BaselineError(f"{name} must be {expected}, got {text!r}")
    return float(value) if setting_type is float else value


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list | tuple) else value
