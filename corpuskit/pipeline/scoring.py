"""The steps that fit the filters to a sample of each domain, and give every pair each filter's score."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl

from corpuskit.corpus.schema import DocumentKind
from corpuskit.corpus.shards import read_layers, write_layer
from corpuskit.corpus.stats import EmbeddingsRecord, NoiseEstimate
from corpuskit.errors import CorpuskitError
from corpuskit.filters.adequacy import MISALIGNED
from corpuskit.filters.batch import Batch
from corpuskit.filters.fitting import MIN_EMBEDDED_PAIRS, MIN_LEXICON_PAIRS, fit_filter_state
from corpuskit.filters.line_shift import SLIPPED, describe_line_shifts
from corpuskit.filters.presets import BUILT_IN_FILTERS, LEXICAL_FILTER_NAMES, PRESETS
from corpuskit.filters.quality import LOW_SCORE, score_pairs
from corpuskit.filters.state import load_filter_state
from corpuskit.inputs.pair_repair import repair_pairs
from corpuskit.language.embeddings import DEFAULT_STATIC_MODEL, EmbeddingModel, resolve_model
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.config import CleanConfig
from corpuskit.pipeline.ingestion import RawShard
from corpuskit.pipeline.sampling import sample_pairs
from corpuskit.text.language_codes import LanguagePair

MAX_AUTOMATIC_EMBEDDING_PAIRS = 2500
_LAYER_FILE = "layer.parquet"
_FITTING_STEP = "Fitting the filters"
_MIN_CONCURRENT_REPAIR_PAIRS = 50_000  # for fewer, starting a worker process takes longer than it saves
_SAMPLE_PAIRS_WITHOUT_LEXICON = 30_000


@dataclass(frozen=True)
class ScoringResult:
    layer_paths: list[tuple[Path, ...]]  # for each shard: its pairs, their repairs, if any, and their scores
    state_directories: list[Path]  # the saved FilterState of each shard
    noise_estimates: list[NoiseEstimate]
    embeddings: EmbeddingsRecord
    notes: list[str]


@dataclass(frozen=True)
class _FitJob:
    shards: list[RawShard]
    auxiliary_shards: list[RawShard]
    langs: LanguagePair
    scores_adequacy: bool
    embedding_model: EmbeddingModel | None


class _FitResult(TypedDict):
    label: str  # names the domain for the user
    pair_count: int
    scores_adequacy: bool
    uses_embeddings: bool
    has_translations: bool


class _ShardResult(TypedDict):
    noise_count: float  # the expected number of pairs that are not full translations
    notes: list[str]


def score_shards(
    shards: list[RawShard],
    auxiliary_shards: list[RawShard],
    langs: LanguagePair,
    config: CleanConfig,
    cache: StepCache,
    has_other_pairs: bool = False,
) -> ScoringResult:
    """Score `shards`. Thresholds are not part of the cache key, so a run with other thresholds reuses the scores.

    Shards without translations are an error, unless `has_other_pairs` says that the corpus does not depend on them.
    """
    names = _list_scored_filters(config)
    scores_adequacy = bool(shards and LEXICAL_FILTER_NAMES.intersection(names))
    # By the standard of literal lectures, most film dialogue looks misaligned. So each domain has its own state.
    domains: dict[str, list[RawShard]] = {}
    for shard in shards:
        domains.setdefault(shard.domain, []).append(shard)
    models, notes = (
        _choose_embedding_models(domains, shards + auxiliary_shards, config) if scores_adequacy else ({}, [])
    )
    fit_jobs = [
        _FitJob(
            domain_shards,
            [shard for shard in shards if shard.domain != domain] + auxiliary_shards,
            langs,
            scores_adequacy,
            models.get(domain),
        )
        for domain, domain_shards in domains.items()
    ]
    fit_results, text_layers = _fit_and_repair(fit_jobs, shards, langs, cache)
    fit_outcomes = dict(zip(domains, fit_results, strict=True))
    fits = {domain: fit for domain, (_, fit) in fit_outcomes.items()}
    if scores_adequacy:
        notes += _check_fits(fits, models, config, has_other_pairs)

    state_directories = [fit_outcomes[shard.domain][0] for shard in shards]
    score_jobs = [(paths, langs, state, names) for paths, state in zip(text_layers, state_directories, strict=True)]
    outcomes = cache.map_cached("Scoring pairs", _score_shard, score_jobs)
    noise_counts = dict.fromkeys(domains, 0.0)
    for shard, (_, result) in zip(shards, outcomes, strict=True):
        noise_counts[shard.domain] += result["noise_count"]
        notes += result["notes"]

    estimates = [
        NoiseEstimate(input=fit["label"], pairs=pair_count, noise_rate=round(noise_counts[domain] / pair_count, 4))
        for domain, fit in fits.items()
        if fit["scores_adequacy"] and (pair_count := sum(shard.row_count for shard in domains[domain]))
    ]
    used_model = next((models[domain] for domain, fit in fits.items() if fit["uses_embeddings"]), None)
    layers = [(*paths, directory / _LAYER_FILE) for paths, (directory, _) in zip(text_layers, outcomes, strict=True)]
    return ScoringResult(layers, state_directories, estimates, _record_model(used_model), [*dict.fromkeys(notes)])


def _fit_and_repair(
    fit_jobs: list[_FitJob], shards: list[RawShard], langs: LanguagePair, cache: StepCache
) -> tuple[list[tuple[Path, _FitResult]], list[tuple[Path, ...]]]:
    """Return the outcome of each fit, and the layers of each shard's repaired text.

    A fit is a single task, so the other workers meanwhile repair the shards, which does not depend on it.
    """
    unrepaired = [shard for shard in shards if shard.needs_repair]
    fit_calls = [(_fit_domain, job) for job in fit_jobs]
    repair_calls = [(_repair_shard, (shard.path, langs)) for shard in unrepaired]
    if sum(shard.row_count for shard in unrepaired) > _MIN_CONCURRENT_REPAIR_PAIRS:
        outcomes = cache.map_cached_calls(_FITTING_STEP, [*fit_calls, *repair_calls])
    else:
        outcomes = cache.map_cached_calls(_FITTING_STEP, fit_calls)
        outcomes += cache.map_cached_calls("Repairing text", repair_calls)
    layers: dict[RawShard, tuple[Path, ...]] = {
        shard: (shard.path, directory / _LAYER_FILE)
        for shard, (directory, _) in zip(unrepaired, outcomes[len(fit_jobs) :], strict=True)
    }
    return outcomes[: len(fit_jobs)], [layers.get(shard, (shard.path,)) for shard in shards]


def _list_scored_filters(config: CleanConfig) -> list[str]:
    """`low_score` also needs the filters that are off, to exempt the pairs that those would have dropped."""
    names = [rule.name for rule in config.get_active_filters() if rule.name in BUILT_IN_FILTERS]
    return list(dict.fromkeys([*(rule.name for rule in PRESETS[config.preset] if LOW_SCORE.name in names), *names]))


def _choose_embedding_models(
    domains: dict[str, list[RawShard]], all_shards: list[RawShard], config: CleanConfig
) -> tuple[dict[str, EmbeddingModel], list[str]]:
    """Return the model of each domain that uses one, and notes."""
    if config.semantic:
        return dict.fromkeys(domains, resolve_model(config.semantic, is_static=False)), []
    if config.embeddings == "none":
        return {}, []
    if config.embeddings:
        return dict.fromkeys(domains, resolve_model(config.embeddings, is_static=True)), []
    if not MIN_EMBEDDED_PAIRS <= sum(shard.row_count for shard in all_shards) < MAX_AUTOMATIC_EMBEDDING_PAIRS:
        return {}, []
    untimed_domains = [domain for domain, shards in domains.items() if not all(map(_has_timing, shards))]
    if not untimed_domains:
        return {}, []
    try:
        return dict.fromkeys(untimed_domains, resolve_model(DEFAULT_STATIC_MODEL, is_static=True)), []
    except CorpuskitError as error:
        return {}, [f"Meaning was not checked with embeddings: {error}. To work offline, pass --embeddings DIRECTORY."]


def _has_timing(shard: RawShard) -> bool:
    return (pl.read_parquet(shard.path, columns=["kind"], glob=False)["kind"] == DocumentKind.SUBTITLES).all()


def _describe_domain(shards: list[RawShard]) -> str:
    """Return "subtitles", or the names of the first and the last document."""
    if _has_timing(shards[0]):
        return "subtitles"
    first, last = (pl.read_parquet(shards[end].path, columns=["document"], glob=False)[end, 0] for end in (0, -1))
    return first if first == last else f"{first} to {last}"


def _check_fits(
    fits: dict[str, _FitResult], models: dict[str, EmbeddingModel], config: CleanConfig, has_other_pairs: bool
) -> list[str]:
    """Return notes on the domains whose meaning was not checked. Raise CorpuskitError if none has translations."""
    notes = []
    for domain, fit in fits.items():
        if not fit["has_translations"]:
            notes.append(
                f"{fit['label']}: no translations were detected: the pairs match no better than shuffled ones. "
                "Check that both sides come from one corpus and have the same line order."
            )
        elif not fit["scores_adequacy"] and domain in models and fit["pair_count"] >= MIN_EMBEDDED_PAIRS:
            notes.append(
                f"Meaning was not checked: {Path(models[domain].name).name} cannot tell the {fit['pair_count']:,} "
                "usable pairs from shuffled ones, and may lack these languages. Pass more data with --lexicon PATH."
            )
        elif not fit["scores_adequacy"]:
            notes.append(
                f"Meaning was not checked, so misaligned and cut_off were skipped: {fit['pair_count']:,} usable pairs, "
                f"minimum {MIN_LEXICON_PAIRS}. Pass more data with --lexicon PATH, or a model with --embeddings NAME."
            )
    drops_all = any(rule.name == MISALIGNED.name and rule.threshold < 1 for rule in config.get_active_filters())
    has_translations = has_other_pairs or any(fit["has_translations"] for fit in fits.values())
    if drops_all and not (config.score_only or config.decisions or has_translations):
        raise CorpuskitError(f"{notes[0]} To keep them anyway, pass --off misaligned.")
    return notes


def _record_model(model: EmbeddingModel | None) -> EmbeddingsRecord:
    """A directory is recorded by its base name, since a corpus may be published."""
    name = None if model is None else Path(model.name).name if Path(model.name).is_dir() else model.name
    return {"model": None, "encoder": name} if model and not model.is_static else {"model": name, "encoder": None}


def _fit_domain(job: _FitJob, directory: Path) -> _FitResult:
    max_pairs = None if job.scores_adequacy else _SAMPLE_PAIRS_WITHOUT_LEXICON
    sample = sample_pairs(job.shards, job.auxiliary_shards, job.langs, max_pairs)
    state = fit_filter_state(sample, job.langs, job.scores_adequacy, job.embedding_model)
    state.save(directory)
    return {
        "label": _describe_domain(job.shards),
        "pair_count": state.pair_count,
        "scores_adequacy": state.scores_adequacy,
        "uses_embeddings": state.similarity is not None,
        "has_translations": state.has_translations,
    }


def _repair_shard(job: tuple[Path, LanguagePair], directory: Path) -> None:
    """Write a layer that has only the changed values of `source` and `target`."""
    path, langs = job
    pairs = read_layers([path], ["source", "target"])
    changes = (pl.when(side != pairs[side.name]).then(side).alias(side.name) for side in repair_pairs(pairs, langs))
    write_layer(pl.select(changes), directory / _LAYER_FILE)


def _score_shard(job: tuple[tuple[Path, ...], LanguagePair, Path, list[str]], directory: Path) -> _ShardResult:
    layer_paths, langs, state_directory, names = job
    batch = Batch(read_layers(layer_paths), langs, load_filter_state(state_directory))
    filter_scores = {
        name: np.asarray(batch.get_or_compute(BUILT_IN_FILTERS[name].score), np.float32)
        for name in names
        if name != LOW_SCORE.name
    }
    scores = score_pairs(batch, filter_scores).astype(np.float32)
    batch.pairs = batch.pairs.with_columns(score=scores)
    if LOW_SCORE.name in names:
        filter_scores[LOW_SCORE.name] = LOW_SCORE.score(batch)
    hashes = {"source_hash": batch.source.hashes, "target_hash": batch.target.hashes}
    write_layer(pl.DataFrame({"score": scores, **filter_scores, **hashes}), directory / _LAYER_FILE)
    notes = describe_line_shifts(batch) if SLIPPED.name in names else []
    return {"noise_count": float((1 - scores).sum(dtype=np.float64)), "notes": notes}
