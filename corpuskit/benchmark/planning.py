"""Planning of a benchmark: prepare all data, and derive the training jobs from the settings."""

import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from corpuskit.benchmark.data.encoding import encode_training_texts
from corpuskit.benchmark.data.evaluation_sets import EvaluationSet, collect_evaluation_sets
from corpuskit.benchmark.data.sources import DataSource, open_data_source
from corpuskit.benchmark.data.stored_runs import match_stored_runs
from corpuskit.benchmark.data.training_text import TrainingText, prepare_training_text
from corpuskit.benchmark.results import CorpusSummary
from corpuskit.benchmark.settings import BenchmarkSettings
from corpuskit.filesystem import TEMPORARY_PREFIX
from corpuskit.testsets.loading import describe_unchecked_sets
from corpuskit.text.language_codes import LanguagePair
from nmt_baselines.auto_config import list_config_versions
from nmt_baselines.config import Budget, TrainingConfig
from nmt_baselines.hardware import Hardware
from nmt_baselines.runs import select_stored_config
from nmt_baselines.training import TrainingJob

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchmarkTask:
    """One model in one direction, on each corpus."""

    jobs: dict[str, TrainingJob]  # by corpus name
    evaluation_sets: list[EvaluationSet]

    @property
    def first_job(self) -> TrainingJob:
        return next(iter(self.jobs.values()))


def plan_tasks(settings: BenchmarkSettings, hardware: Hardware) -> tuple[list[BenchmarkTask], list[CorpusSummary]]:
    """Prepare all data before any training, so that errors in it surface early. The output directory must be locked."""
    for direction in settings.directions:
        _resolve_configs(settings, direction, hardware, corpus_tokens=1)  # validates the options before reading data
    if hardware.is_main_process:
        for stale_directory in settings.cache_directory.glob(f"{TEMPORARY_PREFIX}*"):  # left by a killed process
            shutil.rmtree(stale_directory, ignore_errors=True)
    tasks, summaries = [], []
    # Both directions of a language pair use the same prepared data.
    for langs in dict.fromkeys(LanguagePair(*sorted(direction)) for direction in settings.directions):
        sources = _open_sources(settings, langs)
        evaluation_sets = collect_evaluation_sets(sources, settings.evals, settings.validation, langs)
        evaluation_sets, notes = match_stored_runs(evaluation_sets, sources, langs, settings)
        test_sets = [evaluation_set.to_test_set(langs) for evaluation_set in evaluation_sets]
        notes += describe_unchecked_sets([*settings.data, *settings.evals], test_sets)
        texts = [prepare_training_text(source, evaluation_sets, langs, settings.cache_directory) for source in sources]
        for source, text in zip(sources, texts, strict=True):
            summaries.append(_summarize_corpus(source, text, langs, evaluation_sets[0].name, notes))
            _log_summary(summaries[-1])
        for direction in (direction for direction in settings.directions if set(direction) == set(langs)):
            build_task = partial(_build_task, sources, texts, evaluation_sets, direction, settings)
            for configs, budget in _resolve_configs(settings, direction, hardware, texts[0].token_count):
                run_path = get_run_path(settings, sources[0].name, configs[0].name, str(direction))
                config = select_stored_config(
                    configs,
                    lambda config: build_task(config, budget).first_job,  # noqa: B023
                    settings.output_directory / run_path,
                    hardware,
                )
                tasks.append(build_task(config, budget))
    return tasks, summaries


def get_run_path(settings: BenchmarkSettings, corpus: str, model: str, direction: str, seed: int = 1) -> Path:
    """Return the run directory, relative to the output directory."""
    return Path(corpus if len(settings.data) > 1 else "", model, direction if seed == 1 else f"{direction}.seed{seed}")


def _build_task(
    sources: Sequence[DataSource],
    texts: Sequence[TrainingText],
    evaluation_sets: list[EvaluationSet],
    direction: LanguagePair,
    settings: BenchmarkSettings,
    config: TrainingConfig,
    budget: Budget,
) -> BenchmarkTask:
    """Compared corpora all get the step count of the first, unless `budget` is in minutes."""
    datasets = encode_training_texts(texts, evaluation_sets, config.subwords, settings.cache_directory)
    languages = direction.source, direction.target
    if len(datasets) > 1 and not budget.minutes:
        budget = Budget(steps=TrainingJob(datasets[0], languages, config, budget).count_planned_steps())
    jobs = {
        source.name: TrainingJob(dataset, languages, config, budget)
        for source, dataset in zip(sources, datasets, strict=True)
    }
    return BenchmarkTask(jobs, evaluation_sets)


def _resolve_configs(
    settings: BenchmarkSettings, direction: LanguagePair, hardware: Hardware, corpus_tokens: int
) -> list[tuple[list[TrainingConfig], Budget]]:
    """Return the config versions, newest first, and the budget of each distinct model."""
    resolved = {}
    for model_name in settings.models:
        configs, budget = list_config_versions(model_name, str(direction), settings.budget, hardware, corpus_tokens)
        resolved[configs[0].name] = [_apply_settings(config, settings) for config in configs], budget
    return list(resolved.values())


def _apply_settings(config: TrainingConfig, settings: BenchmarkSettings) -> TrainingConfig:
    config = config.with_overrides(settings.overrides)
    if settings.averages:
        config = replace(config, averages=tuple(dict.fromkeys(settings.averages)))
    if len(settings.data) > 1:
        config = replace(config, patience=0)  # early stopping would give the corpora unequal step counts
    settings.list_decoding_configs(config)  # raises for an invalid beam size or length penalty
    return config


def _open_sources(settings: BenchmarkSettings, langs: LanguagePair) -> list[DataSource]:
    """Open each DATA argument under a name that is unique, and valid for a sibling of the cache directory."""
    output_directory, cache_directory = settings.output_directory, settings.cache_directory
    sources = [open_data_source(data, langs, output_directory, cache_directory) for data in settings.data]
    names = [re.sub(r"[^\w.-]+", "_", source.name).strip(".") or "data" for source in sources]
    used_names = [cache_directory.name, *(name.lower() for name in names)]
    return [
        replace(source, name=name if used_names.count(name.lower()) == 1 else f"{name}-{number}")
        for number, (source, name) in enumerate(zip(sources, names, strict=True), 1)
    ]


def _summarize_corpus(
    source: DataSource, text: TrainingText, langs: LanguagePair, validation_name: str, notes: Sequence[str]
) -> CorpusSummary:
    summary = text.summary
    skipped_files = [f"{file.document}: {file.detail}" for file in source.rejected_files] + summary["unreadable"]
    return CorpusSummary(
        corpus=source.name,
        languages=list(langs),
        pairs_read=summary["pairs_read"],
        overlap_removed=summary["overlap_removed"],
        empty_or_overlong=summary["empty_or_overlong"],
        pairs=summary["pairs"],
        words=summary["words"],
        validation=validation_name,
        notes=[*notes, *(f"skipped {file}" for file in skipped_files)],
    )


def _log_summary(summary: CorpusSummary) -> None:
    logger.info(f"{summary['corpus']}: {summary['pairs']:,} training pairs; validation on {summary['validation']}")
    for note in summary["notes"]:
        logger.info("%s: %s", summary["corpus"], note)
