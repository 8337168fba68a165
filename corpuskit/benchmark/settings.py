"""The parsed options of a benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from corpuskit.text.language_codes import LanguagePair
from nmt_baselines.config import AveragingConfig, Budget, DecodingConfig, TrainingConfig


@dataclass(frozen=True)
class BenchmarkSettings:
    data: Sequence[str]  # several corpora are compared
    directions: Sequence[LanguagePair]
    models: Sequence[str]
    output_directory: Path
    budget: Budget = field(default_factory=Budget)
    evals: Sequence[str] = ()
    validation: str | None = None
    overrides: Sequence[str] = ()  # of each training config, such as `dropout=0.3`
    seeds: Sequence[int] = (1,)
    averages: Sequence[AveragingConfig] = ()
    beams: Sequence[int] = ()
    length_penalties: Sequence[str] = ()
    sentence_scores: bool = False

    @property
    def cache_directory(self) -> Path:
        return self.output_directory / "prepared"

    def list_decoding_configs(self, config: TrainingConfig) -> list[DecodingConfig]:
        """Return each beam size with each length penalty. `config.decoding` supplies the defaults."""
        beams: Sequence[int | None] = self.beams or [None]
        penalties: Sequence[str | None] = self.length_penalties or [None]
        decodings = (config.decoding.with_overrides(beam, penalty) for beam in beams for penalty in penalties)
        return list(dict.fromkeys(decodings))


def build_budget(minutes: float | None, steps: int | None, epochs: float | None) -> Budget:
    """Convert `minutes` and `epochs` to floats, since 4 and 4.0 would give different run fingerprints."""
    return Budget(None if minutes is None else float(minutes), steps, None if epochs is None else float(epochs))
