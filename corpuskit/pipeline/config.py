"""The configuration of `clean`, merged from keyword arguments and a TOML file. An unknown key is an error."""

import glob
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from corpuskit.corpus.deduplication import DUPLICATE_REASON, EXCLUDED_REASON
from corpuskit.corpus.provenance import sanitize_origin
from corpuskit.corpus.schema import PAIR_COLUMNS
from corpuskit.errors import CorpuskitError
from corpuskit.filters.adequacy import MISALIGNED
from corpuskit.filters.batch import Filter
from corpuskit.filters.presets import BUILT_IN_FILTERS, PRESETS
from corpuskit.filters.quality import LOW_SCORE
from corpuskit.language.chinese_script import ScriptName
from corpuskit.language.embeddings import validate_model_options
from corpuskit.pipeline.validation import convert_fields, read_toml, validate_names

_RESERVED_FILTER_NAMES = {
    *PAIR_COLUMNS,
    *BUILT_IN_FILTERS,
    DUPLICATE_REASON,
    EXCLUDED_REASON,
    *("translation", "score", "reason", "split", "test_set", "link", "input_split"),
}
_PATH_KEYS = ("eval", "exclude", "lexicon", "decisions", "semantic", "embeddings")
# Changing one of these changes what the filters drop.
_FILTER_KEYS = ("preset", "thresholds", "off", "filters", "min_score", "score_only", "embeddings", "semantic")
_LIST_KEYS = ("eval", "exclude", "lexicon", "off")  # a single value is accepted for these

_Columns = Annotated[tuple[str, str] | None, Meta(description="two column names or numbers, as in SOURCE,TARGET")]
_Segmentation = Annotated[Literal["sentences", "lines"] | None, Meta(description='"sentences" or "lines"')]
_Script = Annotated[ScriptName | None, Meta(description='"simplified" or "traditional"')]
_Flag = Annotated[bool, Meta(description="true or false")]
_Count = Annotated[int, Meta(ge=0, description="a non-negative whole number")]
_OptionalString = Annotated[str | None, Meta(description="a string")]
_OptionalProbability = Annotated[Annotated[float, Meta(ge=0, le=1)] | None, Meta(description="a number from 0 to 1")]
_Strings = Annotated[Sequence[str], Meta(description="a list of strings")]


@dataclass(frozen=True)
class CleanConfig:
    """The field names are the keys of the TOML file and the keyword arguments of `clean`."""

    columns: _Columns = None  # the source and the target column of tables; None infers them
    segmentation: _Segmentation = None  # makes every plain-text input a document
    chinese_script: _Script = None  # None converts nothing
    license: _OptionalString = None  # of the pairs that have none
    origin: _OptionalString = None
    preset: Annotated[str, Meta(description="a string")] = "default"
    thresholds: Annotated[Mapping[str, int | float], Meta(description="a table of numbers")] = field(
        default_factory=dict
    )
    off: _Strings = ()  # filter names, or `duplicate`
    filters: Sequence[Filter] = ()  # custom filters, which run after the preset's; not a TOML key
    min_score: _OptionalProbability = None  # None selects the default
    score_only: _Flag = False
    keep_scores: _Flag = False
    refilter: _Flag = False
    embeddings: _OptionalString = None  # a model name, a directory or "none"; None selects automatically
    semantic: _OptionalString = None
    lexicon: _Strings = ()
    decisions: _OptionalString = None
    eval: _Strings = ()
    exclude: _Strings = ()
    validation: _Count = 0
    test: _Count = 0
    seed: _Count = 0

    def get_active_filters(self) -> list[Filter]:
        """Return the preset's and the custom filters that are not off, with the configured thresholds.

        Unless it has a threshold of its own, `low_score` is turned off and loosened along with `misaligned`.
        """
        thresholds, filters = dict(self.thresholds), PRESETS[self.preset]
        if self.min_score is not None:
            thresholds[LOW_SCORE.name] = round(1 - self.min_score, 9)
            filters = filters if LOW_SCORE in filters else [*filters, LOW_SCORE]
        off = (
            {*self.off, LOW_SCORE.name}
            if MISALIGNED.name in self.off and LOW_SCORE.name not in thresholds
            else self.off
        )
        if thresholds.get(MISALIGNED.name, 0) > MISALIGNED.threshold:
            thresholds.setdefault(LOW_SCORE.name, thresholds[MISALIGNED.name])
        return [
            replace(rule, threshold=thresholds.get(rule.name, rule.threshold))
            for rule in (*filters, *self.filters)
            if rule.name not in off
        ]

    @property
    def labels(self) -> dict[str, str]:
        """The values that replace an unknown `origin` and `license`, by column name."""
        labels = {"origin": self.origin and sanitize_origin(self.origin), "license": self.license}
        return {name: value.strip() for name, value in labels.items() if value}

    @property
    def drops_duplicates(self) -> bool:
        return self.preset != "paper" and DUPLICATE_REASON not in self.off and not self.score_only

    @property
    def refilters_stored_pairs(self) -> bool:
        """Whether `refilter` or any filter option is set. Turning off deduplication is not a filter option."""
        filter_config = replace(self, off=[name for name in self.off if name != DUPLICATE_REASON])
        return self.refilter or not filter_config.has_same_filters({})

    def has_same_filters(self, settings: Mapping[str, Any]) -> bool:
        """Compare the filter options with `settings`, a result of `to_record`. A missing key has its default."""
        own_settings, other_settings = self.to_record(), CleanConfig().to_record() | dict(settings)
        return all(own_settings[key] == other_settings[key] for key in _FILTER_KEYS)

    def to_record(self) -> dict[str, Any]:
        """Return `settings` of stats.json. Paths are reduced to their base names, since a corpus may be published."""
        values = {**vars(self), "filters": [rule.name for rule in self.filters]}
        values |= {"thresholds": dict(self.thresholds), "off": list(self.off)} | self.labels
        values["columns"] = self.columns and list(self.columns)
        for key in _PATH_KEYS:
            value = values[key]
            values[key] = [Path(item).name for item in value] if key in _LIST_KEYS else value and Path(value).name
        return values


def load_config(config_path: str | Path | None, overrides: Mapping[str, Any]) -> CleanConfig:
    """Merge `overrides` into the file's values: None is ignored, `thresholds` and `off` are added, others replace."""
    values = _read_config_file(Path(config_path)) if config_path else {}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    filters = overrides.pop("filters", ())
    for key, value in _convert_settings(overrides).items():
        if key == "thresholds":
            value = values.get(key, {}) | value
        elif key == "off":
            value = values.get(key, []) + value
        values[key] = value
    config = CleanConfig(**values, filters=list(filters) if isinstance(filters, Iterable) else [filters])
    _validate_config(config)
    return config


def _convert_settings(values: Mapping[str, Any], path: Path | None = None) -> dict[str, Any]:
    single_values = {key: [values[key]] for key in _LIST_KEYS if isinstance(values.get(key), str | os.PathLike)}
    values = {**values, **single_values}
    columns = values.get("columns")
    if isinstance(columns, str):
        columns = columns.split(",")
    if isinstance(columns, list | tuple):
        values["columns"] = [str(column).strip() for column in columns]
    return convert_fields(values, CleanConfig, "setting", path)


def _read_config_file(path: Path) -> dict[str, Any]:
    def resolve_path(name: str) -> str:
        """Prefer a file, directory or stem beside the config file. A model or dataset name is returned unchanged."""
        if "\0" in name:
            raise CorpuskitError(f"{path}: {name!r} is not a valid path")
        candidate = str(path.parent / name)
        exists = any(glob.glob(glob.escape(candidate) + suffix) for suffix in ("", ".*"))  # noqa: PTH207
        return candidate if exists and name != "none" else name

    values = _convert_settings(read_toml(path), path)
    for key in values.keys() & _PATH_KEYS:
        values[key] = list(map(resolve_path, values[key])) if key in _LIST_KEYS else resolve_path(values[key])
    return values


def _validate_config(config: CleanConfig) -> None:
    """Check the constraints that involve filter names or several fields."""
    if config.columns and len(set(config.columns) - {""}) != 2:
        raise CorpuskitError(f"columns must name two different columns, not {','.join(config.columns)!r}")
    for name, value in (("license", config.license), ("origin", config.origin)):
        if value is not None and not (value.strip() and " ".join(value.split()).isprintable() and "\n" not in value):
            raise CorpuskitError(f"{name} must be one line of text, not {value!r}")
    validate_names("preset", [config.preset], PRESETS)
    if not all(isinstance(rule, Filter) for rule in config.filters):
        raise CorpuskitError('each item of filters must be a Filter("name", function, threshold)')
    custom_names = [rule.name for rule in config.filters]
    for name in custom_names:
        if name in _RESERVED_FILTER_NAMES or custom_names.count(name) > 1 or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise CorpuskitError(f"invalid filter name {name!r}: expected an unused name in lower_snake_case")
    names = [rule.name for rule in PRESETS[config.preset]] + custom_names
    validate_names("filter", config.thresholds, names)
    validate_names("filter", config.off, [*names, DUPLICATE_REASON])
    for name, threshold in config.thresholds.items():
        if not math.isfinite(threshold):
            raise CorpuskitError(f"the threshold of {name} must be a finite number, not {threshold!r}")
    if config.score_only and (config.eval or config.validation or config.test):
        raise CorpuskitError("--score-only drops no pairs, so it cannot be used with --eval, --validation or --test")
    if config.score_only and config.exclude:
        raise CorpuskitError("--score-only drops no pairs, so it cannot be used with --exclude")
    if config.min_score is not None and LOW_SCORE.name in (*config.thresholds, *config.off):
        raise CorpuskitError("--min-score sets the threshold of low_score, so --threshold and --off cannot name it too")
    validate_model_options(config.embeddings, config.semantic)
