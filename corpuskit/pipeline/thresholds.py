"""The step that applies thresholds, custom filters and decisions to scored shards."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from corpuskit.corpus.shards import create_step_paths, read_layers
from corpuskit.errors import CorpuskitError
from corpuskit.filters.batch import Batch, Filter
from corpuskit.filters.presets import BUILT_IN_FILTERS, PRESETS
from corpuskit.filters.quality import LOW_SCORE
from corpuskit.filters.state import load_filter_state
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.config import CleanConfig
from corpuskit.pipeline.decisions import DECISION_REASON, Decisions
from corpuskit.text.language_codes import LanguagePair


def apply_thresholds(
    layer_paths: list[tuple[Path, ...]],
    langs: LanguagePair,
    state_directories: list[Path],
    config: CleanConfig,
    decisions: Decisions,
    cache: StepCache,
    scratch_directory: Path,
) -> tuple[list[Path], list[str]]:
    """Return a status file per shard, with `reason` and the custom filters' scores, and notes on unmatched decisions.

    `state_directories` has the saved FilterState of each shard in `layer_paths`.
    """
    status_paths = create_step_paths(scratch_directory, "thresholds", layer_paths)
    task = partial(
        _write_shard_status,
        langs,
        config.get_active_filters(),
        _list_relaxed_filters(config),
        config.score_only,
        decisions,
    )
    matched_indexes = cache.map_tasks(task, layer_paths, state_directories, status_paths, step="Applying thresholds")
    return status_paths, decisions.describe_unmatched_entries(set().union(*matched_indexes))


def _list_relaxed_filters(config: CleanConfig) -> list[Filter]:
    """Return the filters that are off or loosened, with their default thresholds, if `low_score` is on."""
    thresholds = {rule.name: rule.threshold for rule in config.get_active_filters()}
    return [
        rule
        for rule in PRESETS[config.preset]
        if LOW_SCORE.name in thresholds and rule is not LOW_SCORE and thresholds.get(rule.name, np.inf) > rule.threshold
    ]


def _write_shard_status(
    langs: LanguagePair,
    filters: Sequence[Filter],
    relaxed_filters: Sequence[Filter],
    score_only: bool,
    decisions: Decisions,
    layer_paths: tuple[Path, ...],
    state_directory: Path,
    status_path: Path,
) -> set[int]:
    """Return the indexes of the decisions that matched a pair."""
    custom_filters = [rule for rule in filters if rule.name not in BUILT_IN_FILTERS]
    names = dict.fromkeys(rule.name for rule in (*filters, *relaxed_filters))
    columns = None if custom_filters or decisions.entries else ["score", *names]
    pairs = read_layers(layer_paths, columns).drop("link", strict=False)
    if custom_filters:
        batch = Batch(pairs, langs, load_filter_state(state_directory))
        pairs = pairs.with_columns(_compute_custom_scores(rule, batch) for rule in custom_filters)
    conditions = {rule.name: pl.col(rule.name) > rule.threshold for rule in filters if not score_only}
    if LOW_SCORE.name in conditions:
        for rule in relaxed_filters:  # the user chose to keep what these would drop
            conditions[LOW_SCORE.name] &= pl.col(rule.name) <= rule.threshold
    reason = pl.coalesce(
        *(pl.when(condition).then(pl.lit(name)) for name, condition in conditions.items()),
        pl.lit(None, pl.String),
    )
    matched_indexes: set[int] = set()
    if decisions.entries and not score_only:
        keep, matched_indexes = decisions.match_pairs(pairs)
        reason = pl.when(keep.is_null()).then(reason).when(~keep).then(pl.lit(DECISION_REASON))
    status = pairs.with_columns(reason=reason).select("reason", *(rule.name for rule in custom_filters))
    status.write_parquet(status_path)
    return matched_indexes


def _compute_custom_scores(rule: Filter, batch: Batch) -> pl.Series:
    scores = rule.score(batch)
    if isinstance(scores, pl.Expr):
        scores = batch.pairs.select(scores).to_series()
    scores = np.asarray(scores)
    if scores.shape != (len(batch),) or scores.dtype.kind not in "biuf" or np.isnan(scores).any():
        raise CorpuskitError(f"filter {rule.name} must return one number, not NaN, for each of {len(batch):,} pairs")
    return pl.Series(rule.name, scores.astype(np.float32))
